workspace(name = "transom")

load("//tools/bazel:repositories.bzl", "arm_kernel_repository", "libraries_repository", "offline_stubs")

offline_stubs()

libraries_repository(name = "libraries")

arm_kernel_repository(name = "arm_kernel")

register_toolchains(
    "//tools/bazel:x86_64_toolchain",
    "//tools/bazel:aarch64_toolchain",
)
