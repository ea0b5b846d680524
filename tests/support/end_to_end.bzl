"""end_to_end_test: a doctest program that runs guests through tests/support/machine.h."""

load("//tools/bazel:unit_test.bzl", "unit_test")

def end_to_end_test(name, srcs, guests = [], deps = [], data = [], **kwargs):
    unit_test(
        name = name,
        srcs = srcs,
        data = guests + data + ["//tests/support:programs"],
        deps = deps + ["//tests/support:machine", "//tests/support:same_as_native"],
        **kwargs
    )
