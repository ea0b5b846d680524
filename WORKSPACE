workspace(name = "transom")

load("//tools/bazel:repositories.bzl", "offline_stubs", "vixl_repository")

offline_stubs()

vixl_repository(name = "vixl")

register_toolchains(
    "//tools/bazel:x86_64_toolchain",
    "//tools/bazel:aarch64_toolchain",
)
