"""Rewrites loader/launch_order.ld from the functions that the shipped loader runs in warm launches."""

import bisect
import subprocess
from collections import defaultdict

from subjects import THIS_MACHINE, Trial, Workload, install_transom, transom
from workbench import ROOT, WORKLOADS, Results, Workbench

ROWS = {name: WORKLOADS["launch"][name] for name in ("ls", "bash", "git", "pipeline")} | {"1-thread": "./workers 1"}
# The rest of a mangled name is mostly its parameters, which change more often.
KEPT_LENGTH = 64
SCRIPT = """\
/* Puts what a warm launch runs at the start of the file: the kernel maps 64 KiB at each page fault, and that is a
   large part of a launch's cost. `tests/bench/run launch-order` writes this file. A stale name only costs time. */
SECTIONS {{
  .rodata : {{ *(.rodata .rodata.*) }}
  .text.launch : {{
    *(.text)
{}  }}
}} INSERT BEFORE .init;
"""


def functions_by_address(bench: Workbench) -> dict[int, list[str]]:
    listing = subprocess.check_output(["aarch64-linux-gnu-nm", "--defined-only", bench.scratch / "bin/transom"],
                                      text=True)
    functions = defaultdict(list)
    for address, kind, name in map(str.split, listing.splitlines()):
        if kind in "tTwW":
            functions[int(address, 16)].append(name)
    return functions


def measure(bench: Workbench) -> Results:
    install_transom(bench, False)
    functions = functions_by_address(bench)
    starts = sorted(functions)
    names: set[str] = set()
    for row, command in ROWS.items():
        trial = Trial(bench, transom(bench, THIS_MACHINE), Workload("launch", row, command), (1,))
        trial.prepare()
        trial.fill_cache()
        trial.count(1)
        for offset in bench.report("offsets", "transom").split():
            names.update(functions[starts[bisect.bisect(starts, int(offset)) - 1]])
        bench.stop()
    patterns = sorted({name.split(".")[0][:KEPT_LENGTH] for name in names})
    lines = "".join(f"    *(.text*.{pattern}*)\n" for pattern in patterns)
    (ROOT / "loader/launch_order.ld").write_text(SCRIPT.format(lines))
    return {}
