"""guest_program: an x86-64 or i386 program or library for tests to run, built on either kind of host."""

_HEADERS = (".h", ".inc", ".ld", ".map")

# Its libraries are those that come with the cross compiler, so the host needs no multiarch.
_I386_ROOT = "/usr/i686-linux-gnu/lib"
_I386_FLAGS = "-Wl,--dynamic-linker={0}/ld-linux.so.2,-rpath,{0},--disable-new-dtags".format(_I386_ROOT)

def guest_program(name, srcs, flags = [], libraries = [], compiler = None, i386 = False, **kwargs):
    """Compiles and links `srcs` (C, C++ or assembly, and their headers) into the file `name`.

    Args:
      name: the target and its one output.
      srcs: sources and headers; includes count from the workspace root.
      flags: for the compiler and linker, such as "-static", "-nostdlib", "-shared" or "-lm".
      libraries: other guest_programs of the same package, built with "-shared", to link against.
      compiler: replaces Debian's x86-64 GCC.
      i386: builds it for that architecture.
      **kwargs: as for genrule.
    """
    is_cxx = any([source.endswith(".cc") for source in srcs])
    words = [compiler or ("i686" if i386 else "x86_64") + "-linux-gnu-" + ("g++ -std=c++20" if is_cxx else "gcc")]
    words += ["-O2 -Wall -Wextra -Werror -D_GNU_SOURCE -I. -o $@"]
    words += ["$(location %s)" % source for source in srcs if not source.endswith(_HEADERS)]
    if i386 and "-static" not in flags:
        words.append(_I386_FLAGS)
    if libraries:
        words += ["-L$(@D) '-Wl,-rpath,$$ORIGIN'"] + ["-l:" + library.lstrip(":") for library in libraries]
    native.genrule(
        name = name + "_build",
        srcs = srcs + libraries,
        outs = [name],
        cmd = " ".join(words + flags),
        testonly = True,
        **kwargs
    )
