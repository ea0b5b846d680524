"""source_digest: 16 hexadecimal digits that change with any source of some libraries, on every platform alike."""

_Sources = provider("The workspace's own source files under a target.", fields = ["files"])

def _collect(_target, ctx):
    own = []
    for name in ["srcs", "hdrs", "textual_hdrs"]:
        own += [f for f in getattr(ctx.rule.files, name, []) if f.is_source and not f.owner.workspace_name]
    return [_Sources(files = depset(own, transitive = [d[_Sources].files for d in getattr(ctx.rule.attr, "deps", [])]))]

_sources = aspect(_collect, attr_aspects = ["deps"])

def _impl(ctx):
    files = depset(transitive = [library[_Sources].files for library in ctx.attr.libraries])
    out = ctx.actions.declare_file(ctx.label.name + ".txt")
    ctx.actions.run_shell(
        inputs = files,
        outputs = [out],
        arguments = [out.path] + sorted([f.path for f in files.to_list()]),
        command = 'set -o pipefail; sha256sum "${@:2}" | sha256sum | cut -c1-16 >"$1"',
        use_default_shell_env = True,
    )
    return [DefaultInfo(files = depset([out]))]

source_digest = rule(_impl, attrs = {"libraries": attr.label_list(aspects = [_sources])})
