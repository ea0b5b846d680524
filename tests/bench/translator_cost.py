"""What translating a whole module costs, and how large the images are."""

import re
from pathlib import Path

from subjects import THIS_MACHINE
from workbench import BUILT, Counts, Results, Workbench, build_targets, programs_of

MODULES = {
    "lua5.4": "/usr/bin/lua5.4",
    "libm": "/lib/x86_64-linux-gnu/libm.so.6",
    "libc": "/lib/x86_64-linux-gnu/libc.so.6",
    "libmp3lame": "/usr/lib/x86_64-linux-gnu/libmp3lame.so.0",
    "libcrypto": "/usr/lib/x86_64-linux-gnu/libcrypto.so.3",
    "libmvec": "/lib/x86_64-linux-gnu/libmvec.so.1",
    "python3.11": "/usr/bin/python3.11",
    "cc1": "/usr/lib/gcc/x86_64-linux-gnu/12/cc1",
    "function-10000": "./function-10000.so",
    "function-100000": "./function-100000.so",
}
# Below this, an image is a page or two whatever is in it.
LEAST_CODE = 16 << 10


def sizes_in(output: bytes) -> list[Counts]:
    lines = re.findall(rb"(\d+) instructions, (\d+) bytes of code, (\d+) of image", output)
    return [dict(zip(("guest_instructions", "code", "image"), map(int, line))) for line in lines]


def costs(bench: Workbench) -> dict[str, Counts]:
    """The AArch64 build's instructions, less those of starting it."""
    def count(*files: str) -> tuple[Counts, bytes]:
        try:
            return bench.count(bench.boxed([str(BUILT / "tests/bench/aarch64_translate"), *files]), "x86_64", {})
        finally:
            bench.stop()

    start = count()[0]["instructions"]
    rows = {}
    for name, path in MODULES.items():
        bench.make("x86_64", THIS_MACHINE, [path])
        counts, output = count(path)
        row = rows[name] = sizes_in(output)[0] | {"instructions": counts["instructions"] - start}
        print(f"{name:20}{row['guest_instructions']:12,} instructions, "
              f"{row['instructions'] // row['guest_instructions']:,} for each", flush=True)
    return rows


def is_module(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.read(20)
    return header.startswith(b"\x7fELF\x02") and header[16:] in (b"\2\0\x3e\0", b"\3\0\x3e\0")


def image_sizes(bench: Workbench) -> dict[str, Counts]:
    """Of every module that the workloads' packages bring."""
    files = sorted(filter(is_module, programs_of("launch", "amd64").rglob("*")))
    translate = str(BUILT / "tests/bench/translate")
    solo = sizes_in(bench.output_of([translate, *map(str, files)]))
    ordered = sizes_in(bench.output_of([translate, "--ordered", *map(str, files)]))
    return {file.name: {"code": one["code"], "solo": one["image"], "ordered": other["image"]}
            for file, one, other in zip(files, solo, ordered, strict=True) if one["code"] >= LEAST_CODE}


def measure(bench: Workbench) -> Results:
    build_targets("//tests/bench:translate", "//tests/bench:aarch64_translate")
    images = image_sizes(bench)
    for name, row in sorted(images.items(), key=lambda item: item[1]["ordered"] / item[1]["code"])[-12:]:
        print(f"{name:36} solo {row['solo'] / row['code']:.2f} x its code, ordered {row['ordered'] / row['code']:.2f}")
    return {"images": images, "translator": costs(bench)}
