#!/usr/bin/python3
"""Show with llvm-mca what the address-generation pass does to the short inner loops of x86-64 programs."""

import argparse
import json
import re
import statistics
import subprocess
from collections.abc import Iterator

CORES = ("cortex-a53", "cortex-a55", "neoverse-n1")
LONGEST_LOOP = 40
BRANCH = re.compile(r"^((?:b|b\.\w+|cbn?z|tbn?z) (?:.*, )?)(0x[0-9a-f]+|0)$")
LEAVES = re.compile(r"^(bl|blr|br|ret|brk|adrp|stlxr[bh]?)\b|<function>")
Loop = list[str]


def output_of(*command: str, text: str | None = None) -> str:
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def host_code(transomctl: str, file: str, address: str, *options: str) -> list[str]:
    listing = json.loads(output_of(transomctl, "inspect", file, "0x" + address, "--level=crypto", "--json", *options))
    return [re.sub(r" \(-?[\d.]+\)", "", line["text"]) for line in listing["host"]]


def inner_loops(code: list[str]) -> Iterator[slice]:
    """Runs that end in a conditional branch to their start, have an access, and hold no other loop and no jump."""
    after_last = 0
    for end, text in enumerate(code):
        branch = BRANCH.match(text)
        if not branch:
            continue
        start = int(branch[2], 16) // 4
        body = code[start:end]
        if (after_last <= start < end < start + LONGEST_LOOP and not text.startswith("b ")
                and any("[" in line for line in body) and not any(LEAVES.search(line) for line in body)):
            yield slice(start, end + 1)
        if start <= end or text.startswith("b "):
            after_last = end + 1


def cycles(loops: list[Loop], core: str) -> list[int]:
    regions = ("# LLVM-MCA-BEGIN\n" + "".join(BRANCH.sub(r"\1.", line) + "\n" for line in loop) + "# LLVM-MCA-END\n"
               for loop in loops)
    report = output_of("llvm-mca-19", "-mtriple=aarch64", f"-mcpu={core}", "--instruction-info=false",
                       "--resource-pressure=false", text="".join(regions))
    return [int(count) for count in re.findall(r"^Total Cycles: +(\d+)", report, re.MULTILINE)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transomctl")
    parser.add_argument("files", nargs="+")
    args = parser.parse_args()
    with_pass: list[Loop] = []
    without: list[Loop] = []
    for file in args.files:
        frames = output_of("readelf", "--debug-dump=frames,no-follow-links", file)
        for address in re.findall(r"FDE .*pc=(\w+)\.\.", frames):
            code = host_code(args.transomctl, file, address)
            if loops := list(inner_loops(code)):
                # The pass moves nothing between blocks, so both listings have their loops in the same places.
                plain = host_code(args.transomctl, file, address, "--no-address-pass")
                with_pass += [code[loop] for loop in loops]
                without += [plain[loop] for loop in loops]
    for core in CORES:
        ratios = [new / old for new, old in zip(cycles(with_pass, core), cycles(without, core), strict=True)]
        print(f"{core}: {len(ratios)} loops take {statistics.geometric_mean(ratios):.3f} x the cycles; "
              f"{sum(ratio < 0.99 for ratio in ratios)} are faster and {sum(ratio > 1.01 for ratio in ratios)} slower")


if __name__ == "__main__":
    main()
