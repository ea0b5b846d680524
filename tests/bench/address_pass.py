#!/usr/bin/python3
"""Show with llvm-mca what the address-generation pass does to the hot loops of the steady workloads.

Callgrind finds the loops, on the x86-64 programs themselves.
"""

import argparse
import bisect
import functools
import json
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import tomllib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
CORES = ("cortex-a53", "cortex-a55", "neoverse-n1")
LONGEST_LOOP = 120  # host instructions
LEAST_SHARE = 0.005  # of a workload's instructions
MOST_LOOPS = 6  # of one workload
BRANCH = re.compile(r"^((?:b|b\.\w+|cbn?z|tbn?z) (?:.*, )?)(0x[0-9a-f]+|0)$")
LEAVES = re.compile(r"^(b|bl|blr|br|ret|brk|stlxr[bh]?)( |$)|<function>")
Heat = Counter[tuple[str, int]]  # executions, by file and guest address


@dataclass
class Loop:
    name: str
    share: float
    with_pass: list[str]
    without: list[str]


def output_of(*command: str, text: str | None = None) -> str:
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def heat_of(work: Path, name: str, command: str) -> Heat:
    if not list(work.glob(f"{name}.heat.*")):
        subprocess.run(["valgrind", "-q", "--tool=callgrind", "--trace-children=yes", "--dump-instr=yes",
                        "--dump-line=no", "--compress-pos=no", "--compress-strings=no",
                        f"--callgrind-out-file={name}.heat.%p", *shlex.split(command.replace("{n}", "1"))],
                       cwd=work, env={"PATH": "/usr/bin:/bin", "LC_ALL": "C"}, stdout=subprocess.DEVNULL, check=True)
    heat: Heat = Counter()
    for profile in work.glob(f"{name}.heat.*"):
        file = previous = ""
        for line in profile.read_text().splitlines():
            if line.startswith("ob="):
                file = line[3:]
            elif line.startswith("0x") and not previous.startswith("calls="):
                address, count = line.split()
                heat[file, int(address, 16)] += int(count)
            previous = line
    return heat


@functools.cache
def function_starts(file: str) -> list[int]:
    frames = output_of("readelf", "--debug-dump=frames,no-follow-links", file)
    return sorted(int(address, 16) for address in re.findall(r"FDE .*pc=(\w+)\.\.", frames))


def hot_functions(heat: Heat) -> list[tuple[str, int]]:
    functions: Heat = Counter()
    for (file, address), count in heat.items():
        if Path(file).is_file() and (index := bisect.bisect(function_starts(file), address)):
            functions[file, function_starts(file)[index - 1]] += count
    least = LEAST_SHARE * heat.total()
    return [function for function, count in functions.items() if count >= least]


def host_code(transomctl: str, file: str, address: int, *options: str) -> list[tuple[int, str]]:
    listing = json.loads(output_of(transomctl, "inspect", file, hex(address), "--level=crypto", "--json", *options))
    return [(line["guest"], re.sub(r" \(-?[\d.]+\)", "", line["text"])) for line in listing["host"]]


def inner_loops(code: list[str]) -> Iterator[slice]:
    """Runs that end in a branch to their start, have an access, and hold no other loop, no jump and no call."""
    after_last = 0
    for end, text in enumerate(code):
        branch = BRANCH.match(text)
        if not branch:
            continue
        start = int(branch[2], 16) // 4
        body = code[start:end]
        if (after_last <= start < end < start + LONGEST_LOOP and any("[" in line for line in body)
                and not any(LEAVES.search(line) for line in body)):
            yield slice(start, end + 1)
            after_last = end + 1


def hot_loops(transomctl: str, workload: str, heat: Heat) -> list[Loop]:
    loops = []
    for file, address in hot_functions(heat):
        code = host_code(transomctl, file, address)
        # The pass moves nothing between blocks, so both listings have their loops in the same places.
        plain = host_code(transomctl, file, address, "--no-address-pass")
        for run in inner_loops([text for _, text in code]):
            counts = {guest: heat[file, guest] for guest, _ in code[run]}
            share = sum(counts.values()) / heat.total()
            # llvm-mca follows no branch, so most of the body must run on most rounds.
            is_straight = 2 * statistics.median(counts.values()) >= max(counts.values())
            # Callgrind cannot tell which of a string instruction's loops is the hot one.
            if share >= LEAST_SHARE and is_straight and len(counts) > 1:
                loops.append(Loop(f"{workload} {Path(file).name}+{plain[run.start][0]:x}", share,
                                  [text for _, text in code[run]], [text for _, text in plain[run]]))
    return sorted(loops, key=lambda loop: -loop.share)[:MOST_LOOPS]


def cycles(bodies: list[list[str]], core: str) -> list[int]:
    def source(line: str) -> str:
        line = re.sub(r"#nzcv", "#0", line, flags=re.IGNORECASE)  # vixl spells out a mask of flags
        return re.sub(r"^(adrp \w+), .*", r"\1, .", BRANCH.sub(r"\1.", line)) + "\n"

    regions = ("# LLVM-MCA-BEGIN\n" + "".join(map(source, body)) + "# LLVM-MCA-END\n" for body in bodies)
    report = output_of("llvm-mca-19", "-mtriple=aarch64", f"-mcpu={core}", "--instruction-info=false",
                       "--resource-pressure=false", text="".join(regions))
    return [int(count) for count in re.findall(r"^Total Cycles: +(\d+)", report, re.MULTILINE)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transomctl")
    parser.add_argument("work", type=Path, help="a folder for the inputs and the profiles, which later runs reuse")
    parser.add_argument("--show", action="store_true", help="print each loop without the pass and with it")
    args = parser.parse_args()
    if not args.work.exists():
        shutil.copytree(HERE / "inputs", args.work)
        subprocess.run([sys.executable, HERE / "generate.py"], cwd=args.work, check=True)
    workloads = tomllib.loads((HERE / "workloads.toml").read_text())["steady"]
    loops = [loop for name, command in workloads.items()
             for loop in hot_loops(args.transomctl, name, heat_of(args.work, name, command))]
    before = [cycles([loop.without for loop in loops], core) for core in CORES]
    after = [cycles([loop.with_pass for loop in loops], core) for core in CORES]
    print(f"{'Cycles for 100 rounds, without and with':44} share" + "".join(f"{core:>16}" for core in CORES))
    for index, loop in enumerate(loops):
        print(f"{loop.name:44}{loop.share:6.1%}"
              + "".join(f"{old[index]:10}{new[index]:6}" for old, new in zip(before, after)))
        if args.show:
            print("".join(f"    {old:44}{new}\n" for old, new in zip(loop.without, loop.with_pass)))
    for core, olds, news in zip(CORES, before, after):
        ratios = [new / old for new, old in zip(news, olds, strict=True)]
        print(f"{core}: {len(ratios)} loops take {statistics.geometric_mean(ratios):.3f} x the cycles; "
              f"{sum(ratio < 0.99 for ratio in ratios)} are faster and {sum(ratio > 1.01 for ratio in ratios)} slower")


if __name__ == "__main__":
    main()
