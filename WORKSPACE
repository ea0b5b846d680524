workspace(name = "transom")

load("//tools/bazel:repositories.bzl", "arm_kernel_repository", "libraries_repository", "offline_stubs", "servers_repository")

offline_stubs()

libraries_repository(name = "libraries")

arm_kernel_repository(name = "arm_kernel")

servers_repository(name = "servers")

register_toolchains(
    "//tools/bazel:x86_64_toolchain",
    "//tools/bazel:aarch64_toolchain",
)
