"""External repositories: Debian's vixl and arm64 kernel, and stand-ins for those that Bazel would download."""

_VIXL_LIBRARY = """
cc_library(
    name = "{cpu}",
    srcs = ["{cpu}/libvixl.so.5"],
    hdrs = glob(["{cpu}/include/**"]),
    includes = ["{cpu}/include"],
    defines = {defines},
)
exports_files(["{cpu}/libvixl.so.5"])
"""

_VIXL_CHOICE = """
cc_library(
    name = "vixl",
    deps = select({choices}),
    visibility = ["//visibility:public"],
)
"""

def _vixl(ctx):
    # vixl cannot be installed for two architectures at once, so tools/setup unpacks the other one.
    roots = ["", ctx.os.environ["HOME"] + "/.cache/transom-build/vixl"]
    build = ""
    choices = {}
    for cpu in ["x86_64", "aarch64"]:
        for root in roots:
            lib = "%s/usr/lib/%s-linux-gnu" % (root, cpu)
            if not ctx.path(lib + "/pkgconfig/vixl.pc").exists:
                continue
            words = ctx.read(lib + "/pkgconfig/vixl.pc").replace("\n", " ").split(" ")
            ctx.symlink(root + "/usr/include/vixl", cpu + "/include")
            ctx.symlink(lib + "/libvixl.so.5", cpu + "/libvixl.so.5")
            build += _VIXL_LIBRARY.format(cpu = cpu, defines = [w[2:] for w in words if w.startswith("-D")])
            choices["@platforms//cpu:" + cpu] = [":" + cpu]
            break
    ctx.file("BUILD.bazel", build + _VIXL_CHOICE.format(choices = choices))

vixl_repository = repository_rule(_vixl, environ = ["HOME"], local = True)

def _arm_kernel(ctx):
    names = ["busybox", "initrd", "vmlinuz"]
    for name in names:
        ctx.symlink(ctx.os.environ["HOME"] + "/.cache/transom-build/kernel-4k/" + name, name)
    ctx.file("BUILD.bazel", 'filegroup(name = "files", srcs = %s, visibility = ["//visibility:public"])' % names)

# What tools/fetch_kernel unpacks.
arm_kernel_repository = repository_rule(_arm_kernel, environ = ["HOME"], local = True)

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
