"""External repositories: Debian's vixl, Zydis and arm64 kernel, and stand-ins for those that Bazel would download."""

# AArch64 builds compile these two from Debian's sources, since the daemon inside the loader must be static.
_LIBRARIES = """
package(default_visibility = ["//visibility:public"])

[
    cc_library(name = name, deps = select({{
        "@platforms//cpu:aarch64": [name + "_from_source"],
        "//conditions:default": [name + "_installed"],
    }}))
    for name in ["vixl", "zydis"]
]

cc_library(name = "zydis_installed", linkopts = ["-lZydis"])

cc_library(
    name = "zydis_from_source",
    srcs = glob(["zydis/src/*.c", "zycore-c/src/*.c"]),
    textual_hdrs = glob(["zydis/src/Generated/*"]),
    copts = ["-xc", "-w", "-DNDEBUG", "-ffunction-sections", "-fdata-sections", "-Iexternal/libraries/zydis/src"],
    features = ["-whole_program"],
)

cc_library(
    name = "vixl_installed",
    hdrs = glob(["installed_vixl/**"]),
    includes = ["installed_vixl"],
    defines = {defines},
    linkopts = ["-lvixl"],
)

cc_library(
    name = "vixl_from_source",
    srcs = glob(["vixl/src/*.cc"]) + [
        "vixl/src/aarch64/%s-aarch64.cc" % name
        for name in ["assembler", "assembler-sve", "decoder", "disasm", "instructions", "operands", "registers"]
    ],
    hdrs = glob(["vixl/src/**/*.h"]),
    includes = ["vixl/src"],
    defines = {defines},
    copts = ["-w", "-std=c++17", "-DNDEBUG", "-ffunction-sections", "-fdata-sections"],
    # What is not used of these files refers to the rest of vixl.
    linkopts = ["-Wl,--gc-sections"],
    features = ["-whole_program"],
)
"""

def _libraries(ctx):
    for name in ["vixl", "zycore-c", "zydis"]:
        ctx.symlink(ctx.os.environ["HOME"] + "/.cache/transom-build/sources/" + name, name)
    ctx.symlink("/usr/include/vixl", "installed_vixl")

    # As Debian builds it.
    defines = ["VIXL_INCLUDE_TARGET_" + name for name in ["A32", "T32", "A64"]] + ["VIXL_CODE_BUFFER_MMAP"]
    ctx.file("BUILD.bazel", _LIBRARIES.format(defines = defines))

# What tools/fetch_sources unpacks, beside what is installed.
libraries_repository = repository_rule(_libraries, environ = ["HOME"], local = True)

def _arm_kernel(ctx):
    names = ["busybox", "initrd", "vmlinuz"]
    for name in names:
        ctx.symlink(ctx.os.environ["HOME"] + "/.cache/transom-build/kernel-4k/" + name, name)
    ctx.file("BUILD.bazel", 'filegroup(name = "files", srcs = %s, visibility = ["//visibility:public"])' % names)

# What tools/fetch_kernel unpacks.
arm_kernel_repository = repository_rule(_arm_kernel, environ = ["HOME"], local = True)

def _servers(ctx):
    names = ["docker-registry", "promtool"]
    for name in names:
        ctx.symlink(ctx.os.environ["HOME"] + "/.cache/transom-build/servers/" + name, name)
    ctx.file("BUILD.bazel", "exports_files(%s)" % names)

# What tools/fetch_servers unpacks.
servers_repository = repository_rule(_servers, environ = ["HOME"], local = True)

def _stub(ctx):
    for path, text in ctx.attr.files.items():
        ctx.file(path, text)

_stub_repo = repository_rule(_stub, attrs = {"files": attr.string_dict()})

def _forward(names):
    return "".join(["def %s(**kw):\n    native.%s(**kw)\n" % (n, n) for n in names])

def offline_stubs():
    """Stand-ins for the repositories that Bazel would otherwise download."""
    _stub_repo(name = "rules_cc", files = {
        "cc/BUILD": "",
        "cc/defs.bzl": _forward(["cc_library", "cc_binary", "cc_test", "cc_toolchain", "cc_toolchain_suite"]),
    })
    _stub_repo(name = "remote_coverage_tools", files = {
        "BUILD": "".join(['filegroup(name="%s", srcs=["no.sh"], visibility=["//visibility:public"])\n' % n for n in ["coverage_report_generator", "lcov_merger"]]),
        "no.sh": "#!/bin/sh\nexit 1\n",
    })
    _stub_repo(name = "rules_java", files = {
        "java/BUILD": "",
        "java/defs.bzl": _forward(["java_binary", "java_import", "java_library", "java_runtime", "java_toolchain"]),
    })

    # Only Bazel 7 needs these two.
    _stub_repo(name = "bazel_skylib", files = {
        "BUILD": "",
        "rules/BUILD": "",
        "rules/common_settings.bzl": "",
        "lib/BUILD": "",
        "lib/paths.bzl": "paths = struct()\n",
        "bzl_library.bzl": "def bzl_library(**kw):\n    pass\n",
    })
    _stub_repo(name = "rules_python", files = {
        "python/BUILD": "",
        "python/defs.bzl": _forward(["py_binary", "py_library", "py_test"]),
    })
