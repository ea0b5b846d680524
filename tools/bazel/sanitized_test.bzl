"""sanitized_test: a doctest program that is built, with all that it depends on, under ASan and UBSan."""

load(":rebuilt.bzl", "rebuilt_rule")
load(":unit_test.bzl", "unit_test")

_SANITIZERS = "-fsanitize=address,undefined"
_OPTIONS = ["//command_line_option:copt", "//command_line_option:linkopt"]

def _sanitize(_settings, _attr):
    # Without optimisation GCC compiles instrumented code several times faster.
    return dict(zip(_OPTIONS, [[_SANITIZERS, "-fno-sanitize-recover=all", "-O0", "-D_GLIBCXX_ASSERTIONS"], [_SANITIZERS]]))

_transition = transition(implementation = _sanitize, inputs = [], outputs = _OPTIONS)

_sanitized_test = rebuilt_rule(_transition, test = True)

def sanitized_test(name, srcs, **kwargs):
    unit_test(name = name + "_plain", srcs = srcs, tags = ["manual"], **kwargs)
    _sanitized_test(name = name, binary = name + "_plain")
