"""shipped_program: a cc_binary, and static_NAME, the same code linked statically."""

def shipped_program(name, **kwargs):
    native.cc_library(name = name + "_main", alwayslink = True, **kwargs)
    native.cc_binary(name = name, visibility = ["//visibility:public"], deps = [name + "_main"])
    native.cc_binary(
        name = "static_" + name,
        linkopts = ["-static-pie", "-Wl,--gc-sections"],
        tags = ["manual"],
        visibility = ["//tools:__pkg__"],
        deps = [name + "_main"],
    )
