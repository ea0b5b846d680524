"""Debian's <triple>-gcc, which exists under that name both natively and as a cross compiler."""

load("@bazel_tools//tools/cpp:cc_toolchain_config_lib.bzl", "feature", "flag_group", "flag_set", "tool_path")

_CXX = ["c++-compile"]
_COMPILE = _CXX + ["c-compile", "assemble", "preprocess-assemble"]
_LINK = ["c++-link-executable", "c++-link-dynamic-library", "c++-link-nodeps-dynamic-library"]

def _flags(name, actions, flags, enabled = True):
    return feature(name = name, enabled = enabled, flag_sets = [flag_set(actions = actions, flag_groups = [flag_group(flags = flags)])])

def _config(ctx):
    triple = ctx.attr.cpu + "-linux-gnu"
    tools = {t: t for t in ["ar", "cpp", "gcov", "ld", "nm", "objcopy", "objdump", "strip"]}
    tools["gcc"] = "g++"
    return cc_common.create_cc_toolchain_config_info(
        ctx = ctx,
        toolchain_identifier = triple,
        host_system_name = "local",
        target_system_name = triple,
        target_cpu = ctx.attr.cpu,
        target_libc = "glibc",
        compiler = "gcc",
        abi_version = "local",
        abi_libc_version = "local",
        tool_paths = [tool_path(name = k, path = "/usr/bin/%s-%s" % (triple, v)) for k, v in tools.items()],
        cxx_builtin_include_directories = ["/usr/include", "/usr/lib/gcc", "/usr/lib/gcc-cross", "/usr/%s/include" % triple],
        features = [
            _flags("base", _COMPILE, ["-O2", "-Wall", "-Wextra", "-Werror", "-fPIE", "-fno-canonical-system-headers"]),
            _flags("cxx20", _CXX, ["-std=c++20"]),
            _flags("link", _LINK, ["-Wl,-z,relro,-z,now"]),
            # The linker mends these in assembly and in static libraries too.
            _flags("cortex_a53_errata", _LINK, ["-Wl,--fix-cortex-a53-835769,--fix-cortex-a53-843419"], enabled = ctx.attr.cpu == "aarch64"),
            _flags("assertions", _CXX, ["-DTRANSOM_ASSERTIONS"], enabled = False),
            _flags("whole_program", _CXX + _LINK, ["-O3", "-flto=auto"], enabled = False),
        ],
    )

gcc_config = rule(_config, attrs = {"cpu": attr.string()}, provides = [CcToolchainConfigInfo])

def gcc_toolchain(name):
    gcc_config(name = name + "_config", cpu = name)
    native.cc_toolchain(
        name = name + "_cc",
        toolchain_config = name + "_config",
        **{k + "_files": ":empty" for k in ["all", "compiler", "dwp", "linker", "objcopy", "strip"]}
    )
    native.toolchain(
        name = name + "_toolchain",
        target_compatible_with = ["@platforms//os:linux", "@platforms//cpu:" + name],
        toolchain = name + "_cc",
        toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
    )
