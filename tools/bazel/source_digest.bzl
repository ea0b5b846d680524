"""Digests of sources, which are the same on every platform."""

_Sources = provider("This workspace's sources under a target.", fields = ["files"])

def _collect(target, ctx):
    # Other projects' libraries are built differently on each platform. Their versions stand for them.
    if target.label.workspace_name:
        return [_Sources(files = depset())]
    own = []
    for name in ["hdrs", "textual_hdrs", "srcs"]:
        own += getattr(ctx.rule.files, name, [])
    return [_Sources(files = depset(own, transitive = [d[_Sources].files for d in getattr(ctx.rule.attr, "deps", [])]))]

_sources = aspect(_collect, attr_aspects = ["deps"])

_WRITE_MANIFEST = """
set -e -o pipefail
out=$1 status=$2
shift 2
{
  # A path must not name the platform.
  sha256sum "$@" | sed -E 's#  bazel-out/[^/]+/bin/#  #' | LC_ALL=C sort -k2
  [[ -z $status ]] || sed -n 's/^STABLE_LIBRARY_//p' "$status" | LC_ALL=C sort | grep .
} >"$out"
"""

def _manifest(ctx):
    files = depset(ctx.files.srcs, transitive = [library[_Sources].files for library in ctx.attr.libraries]).to_list()
    status = [ctx.info_file] if ctx.attr.library_versions else []
    out = ctx.actions.declare_file(ctx.label.name + ".txt")
    ctx.actions.run_shell(
        inputs = files + status,
        outputs = [out],
        arguments = [out.path, status[0].path if status else ""] + [f.path for f in files],
        command = _WRITE_MANIFEST,
        use_default_shell_env = True,
    )
    return [DefaultInfo(files = depset([out]), runfiles = ctx.runfiles([out]))]

# A line with the SHA-256 and the path of each file.
source_manifest = rule(_manifest, attrs = {
    "libraries": attr.label_list(aspects = [_sources], doc = "With all that they depend on."),
    "library_versions": attr.bool(doc = "Adds the lines of tools/bazel/library_versions."),
    "srcs": attr.label_list(allow_files = True),
})

def source_digest(name, visibility = None, **kwargs):
    """16 hexadecimal digits that change with the source_manifest NAME_manifest, which takes `kwargs`."""
    source_manifest(name = name + "_manifest", visibility = visibility, **kwargs)
    native.genrule(
        name = name,
        srcs = [name + "_manifest"],
        outs = [name + ".txt"],
        cmd = "sha256sum <$< | cut -c1-16 >$@",
        visibility = visibility,
    )
