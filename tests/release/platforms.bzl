"""on_both_platforms: copies of a one-file target as each platform builds it, NAME.x86_64 and NAME.aarch64."""

_PLATFORMS = "//command_line_option:platforms"

def _split(_settings, _attr):
    return {
        "aarch64": {_PLATFORMS: "//tools/bazel:linux_aarch64"},
        "x86_64": {_PLATFORMS: "//tests/release:linux_x86_64"},
    }

def _impl(ctx):
    outs = []
    for cpu, target in ctx.split_attr.target.items():
        outs.append(ctx.actions.declare_file(ctx.label.name + "." + cpu))
        ctx.actions.symlink(output = outs[-1], target_file = target.files.to_list()[0])
    return [DefaultInfo(files = depset(outs), runfiles = ctx.runfiles(outs))]

on_both_platforms = rule(_impl, attrs = {
    "target": attr.label(cfg = transition(implementation = _split, inputs = [], outputs = [_PLATFORMS])),
    "_allowlist_function_transition": attr.label(default = "@bazel_tools//tools/allowlists/function_transition_allowlist"),
})
