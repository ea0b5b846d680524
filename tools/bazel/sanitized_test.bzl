"""sanitized_test: a doctest program that is built, with all that it depends on, under ASan and UBSan."""

load(":unit_test.bzl", "unit_test")

_SANITIZERS = "-fsanitize=address,undefined"
_OPTIONS = ["//command_line_option:copt", "//command_line_option:linkopt"]

def _sanitize(_settings, _attr):
    # Without optimisation GCC compiles instrumented code several times faster.
    return dict(zip(_OPTIONS, [[_SANITIZERS, "-fno-sanitize-recover=all", "-O0", "-D_GLIBCXX_ASSERTIONS"], [_SANITIZERS]]))

_transition = transition(implementation = _sanitize, inputs = [], outputs = _OPTIONS)

def _impl(ctx):
    out = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.symlink(output = out, target_file = ctx.executable.binary, is_executable = True)
    return [DefaultInfo(executable = out, runfiles = ctx.attr.binary[0][DefaultInfo].default_runfiles)]

_sanitized_test = rule(_impl, test = True, attrs = {
    "binary": attr.label(cfg = _transition, executable = True),
    "_allowlist_function_transition": attr.label(default = "@bazel_tools//tools/allowlists/function_transition_allowlist"),
})

def sanitized_test(name, srcs, **kwargs):
    unit_test(name = name + "_plain", srcs = srcs, tags = ["manual"], **kwargs)
    _sanitized_test(name = name, binary = name + "_plain")
