"""package_sources: the filegroup `sources`, for a package that holds the build digest and must be covered by it."""

def package_sources():
    native.filegroup(
        name = "sources",
        srcs = native.glob(["*.cc", "*.h"], exclude = ["*_test.cc"]),
    )
