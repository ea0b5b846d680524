workspace(name = "transom")

load("//tools/bazel:repositories.bzl", "arm_kernel_repository", "offline_stubs", "vixl_repository")

offline_stubs()

vixl_repository(name = "vixl")

arm_kernel_repository(name = "arm_kernel")

register_toolchains(
    "//tools/bazel:x86_64_toolchain",
    "//tools/bazel:aarch64_toolchain",
)
