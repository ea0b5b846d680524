"""rebuilt_rule: makes a rule whose program is its `binary`, built in another configuration."""

def _impl(ctx):
    out = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.symlink(output = out, target_file = ctx.executable.binary, is_executable = True)
    return [DefaultInfo(executable = out, runfiles = ctx.attr.binary[0][DefaultInfo].default_runfiles)]

def rebuilt_rule(change, attrs = {}, **kwargs):
    return rule(_impl, attrs = dict(
        attrs,
        binary = attr.label(cfg = change, executable = True),
        _allowlist_function_transition = attr.label(default = "@bazel_tools//tools/allowlists/function_transition_allowlist"),
    ), **kwargs)
