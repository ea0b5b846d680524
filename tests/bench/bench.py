"""Measure Transom on real x86-64 programs.

On an x86-64 machine it counts the AArch64 instructions of every process, the daemon included, under qemu-user. Each
workload runs on this machine's processor, for the right output; under Transom, to fill the cache; and
again to be counted. On an AArch64 machine it times each beside the machine's own program.
"""

import argparse
import contextlib
import json
import shlex
import sys
import tempfile
from pathlib import Path

import container_cost
import cycles
import kernel_cost
import launch_order
import tables
import translator_cost
import wine
from printers import COUNTERS, CyclePrinter, Printer
from subjects import (COUNTED_WHOLE, LEVELS, THIS_MACHINE, Subject, Trial, Workload, i386_subjects, install_transom,
                      live_peers, native, transom, x86)
from workbench import ON_ARM, PACKAGES, WORKLOADS, Counts, Failed, Results, Unfinished, Workbench, programs_of

SURVEYS = {"launch-order": launch_order.measure, "translator": translator_cost.measure, "kernel": kernel_cost.measure,
           "containers": container_cost.measure, "containers-qemu": container_cost.measure_qemu}


def subjects_for(workload: Workload, bench: Workbench, args: argparse.Namespace) -> list[Subject]:
    """The one that the others are compared with comes first."""
    if args.native:
        return [native(args.native)]
    if workload.is_32_bit:
        return i386_subjects(bench, workload.kind, args.live)
    is_unpacked = args.time or workload.words(1)[0] in PACKAGES["unpacked"].split()
    guests = programs_of(workload.kind, "amd64") if is_unpacked else THIS_MACHINE
    if args.translator:
        chosen = [Subject("other", guests, shlex.split(args.translator))]
    else:
        chosen = [transom(bench, guests)]
    if workload.baseline == "x86":
        return [x86(guests), *chosen]
    if args.live or args.time or args.cycles and not tables.modelled_native(workload.name):
        chosen.insert(0, native(THIS_MACHINE if ON_ARM else programs_of(workload.kind, "arm64")))
    return chosen + (live_peers() if args.live and not args.time and not args.cycles else [])


def show_profile(bench: Workbench, args: argparse.Namespace, title: str) -> None:
    if args.profile:
        print(f"{title}:", bench.report("profile", str(args.blocks)).decode(), sep="\n")


def measure(bench: Workbench, subject: Subject, workload: Workload, args: argparse.Namespace) -> Counts:
    sizes = (1,) if workload.kind in COUNTED_WHOLE or args.profile else (1, 2)
    trial: Trial = (cycles.ModelledTrial if args.cycles else Trial)(bench, subject, workload, sizes)
    is_ours = subject.name == "transom"
    prewarmed = is_ours and workload.kind == "prewarmed"
    first_run: Counts = {}
    trial.prepare()
    if is_ours and workload.kind == "launch" and not (args.host_daemon or args.time or args.cycles):
        with bench.empty_cache():
            first_run["first_run"] = trial.count(1)["instructions"]
            show_profile(bench, args, "The first run")
    with bench.empty_cache() if prewarmed else contextlib.nullcontext():
        try:
            if is_ours:
                trial.prewarm() if prewarmed else trial.fill_cache()
            elif subject.name == "native":
                trial.run(1)  # Python, for one, compiles its library
            counts = trial.times() if args.time else trial.counts()
            if subject.is_for_arm:
                show_profile(bench, args, "A warm run")
        finally:
            bench.stop()
    return counts | first_run


def run_workloads(bench: Workbench, workloads: list[Workload], args: argparse.Namespace, results: Results) -> bool:
    """Says whether all ran. A live peer that cannot run one is only left out."""
    if not args.native and not args.translator:
        install_transom(bench, args.host_daemon)
    printer = CyclePrinter() if args.cycles else Printer(("microseconds",) if args.time else COUNTERS)
    all_ran = True
    for workload in workloads:
        for subject in subjects_for(workload, bench, args):
            try:
                with wine.server(bench) if workload.needs_wine else contextlib.nullcontext():
                    results.setdefault(subject.name, {})[workload.name] = measure(bench, subject, workload, args)
                printer.add(workload, subject.name, results, workload.kind in COUNTED_WHOLE or not args.profile)
            except Failed as failure:
                printer.show(workload.name, subject.name, f"FAILED: {failure}")
                all_ran &= subject.name in tables.LIVE_PEERS
    printer.finish()
    return all_ran


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tests/bench/run", description=__doc__)
    subject = parser.add_mutually_exclusive_group()
    subject.add_argument("--host-daemon", action="store_true",
                         help="translate with the x86-64 daemon, uncounted: much quicker, for tuning")
    subject.add_argument("--translator", metavar="COMMAND", help="count another AArch64 translator instead")
    subject.add_argument("--native", metavar="ROOT", type=Path, help="count the arm64 builds in ROOT instead")
    parser.add_argument("--live", action="store_true", help="also count Debian's arm64 programs, box64 and qemu-user")
    parser.add_argument("--time", action="store_true", default=ON_ARM, help="time, as on an AArch64 machine")
    parser.add_argument("--cycles", action="store_true", help="model the cycles of three Arm cores")
    parser.add_argument("--profile", action="store_true", help="show where one whole run's instructions go")
    parser.add_argument("--blocks", type=int, default=20, help="how many of the hottest blocks a profile lists")
    parser.add_argument("--command", help="measure this command, as a launch, instead of workloads")
    parser.add_argument("--cache", type=lambda text: Path(text).resolve(), help="use and keep this cache")
    parser.add_argument("--core", choices=LEVELS, help="the emulated core: neoverse-n2, or neoverse-n1 for --cycles")
    parser.add_argument("--timeout", type=int, default=1800, help="seconds for one run")
    parser.add_argument("--json", type=Path, help="write every count here")
    parser.add_argument("--record", action="store_true",
                        help="put the counts in results.json, and rewrite the tables of docs/performance.md")
    parser.add_argument("only", nargs="*", help="names of workloads, or " + ", ".join([*WORKLOADS, *SURVEYS]))
    args = parser.parse_args()
    if args.record and (args.host_daemon or args.translator or args.time or args.profile or args.command
                        or args.cache or args.core):
        parser.error("--record takes counts only from the standard set-up")
    args.core = args.core or ("neoverse-n1" if args.cycles else "neoverse-n2")
    if args.cycles and (args.time or args.profile or SURVEYS.keys() & args.only):
        parser.error("--cycles models workloads, on an x86-64 machine: it takes no --time, --profile or survey")
    if args.time and (args.profile or SURVEYS.keys() & args.only):
        parser.error("profiles and the surveys count instructions, on an x86-64 machine")
    return args


def chosen_workloads(args: argparse.Namespace) -> list[Workload]:
    if args.command:
        return [Workload("launch", "command", args.command)]
    known = [Workload(kind, name, template) for kind, rows in WORKLOADS.items() for name, template in rows.items()]
    if unknown := set(args.only) - {*WORKLOADS, *SURVEYS, *(workload.name for workload in known)}:
        sys.exit(f"No such workload: {', '.join(sorted(unknown))}")
    needs_native = args.time or args.native or args.cycles
    if not args.only:
        return [workload for workload in known if (workload.baseline == "native" or not needs_native)
                and (workload.kind in cycles.KINDS or not args.cycles)]
    chosen = [workload for workload in known if {workload.kind, workload.name} & set(args.only)]
    if needs_native and any(workload.baseline != "native" for workload in chosen):
        sys.exit("Some of these workloads have no arm64 build, which --time, --native and --cycles need")
    return chosen


def main() -> int:
    args = parse_arguments()
    chosen = chosen_workloads(args)
    results: Results = {}
    with tempfile.TemporaryDirectory(prefix="transom-bench.") as folder:
        bench = Workbench(Path(folder), args.cache or Path(folder, "cache"), args.core, args.timeout, args.cycles)
        all_ran = not chosen or run_workloads(bench, chosen, args, results)
        for name, survey in SURVEYS.items():
            if name in args.only or args.record and not args.only and not args.cycles:
                try:
                    results |= survey(bench)
                except Failed as failure:
                    print(f"{name}: FAILED: {failure}")
                    results |= failure.so_far if isinstance(failure, Unfinished) else {}
                    all_ran = False
    if args.cycles:
        results = {f"cycles-{subject}": rows for subject, rows in results.items()}
    if args.json:
        args.json.write_text(json.dumps(results, indent=1) + "\n")
    if args.record:
        tables.record(results)
    return int(not all_ran)


if __name__ == "__main__":
    sys.exit(main())
