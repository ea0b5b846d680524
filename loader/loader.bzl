"""loader_library: freestanding code that runs while the guest's vector registers are live."""

load("//tools/bazel:unit_test.bzl", "unit_test")

_FREESTANDING = [
    "-fno-exceptions",
    "-fno-rtti",
    "-fno-threadsafe-statics",
    "-fno-stack-protector",
    "-fno-asynchronous-unwind-tables",
    "-fno-unwind-tables",
    "-ffunction-sections",
    "-fdata-sections",
    # Most of them run once, so padding between them would only add pages to a launch.
    "-falign-functions=4",
    "-fvisibility=hidden",
    "-U_FORTIFY_SOURCE",
]

LOADER_COPTS = _FREESTANDING + select({
    "@platforms//cpu:aarch64": ["-mgeneral-regs-only", "-mno-outline-atomics"],
    "//conditions:default": [],
})

AARCH64_ONLY = ["@platforms//cpu:aarch64"]

# The folders of loader/, from the bottom up. Each sees only those before it, and loader/abi.
_LAYERS = ["base", "x87", "helpers", "cache", "space", "code", "memory", "elf", "runtime", "linux", "main"]

def layers_above():
    """The packages that may use the calling one."""
    packages = ["loader/" + layer for layer in _LAYERS] + ["loader"]
    if native.package_name() not in packages:
        return []
    return ["//%s:__pkg__" % name for name in packages[packages.index(native.package_name()) + 1:]]

def loader_library(name, portable = False, copts = [], tested_by = [], **kwargs):
    """A cc_library of the loader. A portable one also builds for x86-64, for unit tests.

    Only the layers above see it, and the packages under tests/ that `tested_by` names.
    """
    native.cc_library(
        name = name,
        copts = LOADER_COPTS + copts,
        target_compatible_with = [] if portable else AARCH64_ONLY,
        visibility = layers_above() + ["//tests/%s:__pkg__" % name for name in tested_by],
        **kwargs
    )

def loader_test(name, **kwargs):
    """A unit test that builds the loader's sources with assertions, and defines mock_system_call for them."""
    unit_test(name = name, local_defines = ["TRANSOM_ASSERTIONS", "TRANSOM_MOCK_KERNEL"], **kwargs)

def loader_binary(name, deps, **kwargs):
    """The loader, with `deps` for what loader/base only declares."""
    native.cc_binary(
        name = name,
        # Its RELRO, which nothing here would enforce, pads the file to a multiple of 64 KiB.
        features = ["-link"],
        linkopts = [
            "-static-pie",
            "-nostdlib",
            "-Wl,--gc-sections,--sort-section=name,-z,norelro,-z,text",
            "-Wl,-T,$(location //loader:launch_order.ld)",
            "-lgcc",
        ],
        target_compatible_with = AARCH64_ONLY,
        deps = ["//loader:launch_order.ld", "//loader/main"] + deps,
        **kwargs
    )
