"""unit_test: a doctest program."""

def unit_test(name, srcs, deps = [], **kwargs):
    native.cc_test(
        name = name,
        srcs = srcs,
        # Test bodies are long and run once: optimising them costs more than it saves.
        copts = ["-O0"] + kwargs.pop("copts", []),
        deps = deps + ["//tools/bazel:doctest_main"],
        **kwargs
    )
