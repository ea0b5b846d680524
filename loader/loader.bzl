"""loader_library: freestanding code that runs while the guest's vector registers are live."""

_FREESTANDING = [
    "-fno-exceptions",
    "-fno-rtti",
    "-fno-threadsafe-statics",
    "-fno-stack-protector",
    "-fno-asynchronous-unwind-tables",
    "-fno-unwind-tables",
    "-ffunction-sections",
    "-fdata-sections",
    "-fvisibility=hidden",
    "-U_FORTIFY_SOURCE",
]

LOADER_COPTS = _FREESTANDING + select({
    "@platforms//cpu:aarch64": ["-mgeneral-regs-only", "-mno-outline-atomics"],
    "//conditions:default": [],
})

AARCH64_ONLY = ["@platforms//cpu:aarch64"]

def loader_library(name, portable = False, copts = [], visibility = ["//loader:__subpackages__", "//tests/runtime:__pkg__"], **kwargs):
    """A cc_library of the loader. A portable one also builds for x86-64, for unit tests."""
    native.cc_library(
        name = name,
        copts = LOADER_COPTS + copts,
        target_compatible_with = [] if portable else AARCH64_ONLY,
        visibility = visibility,
        **kwargs
    )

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
            "-lgcc",
        ],
        target_compatible_with = AARCH64_ONLY,
        deps = ["//loader/main"] + deps,
        **kwargs
    )
