"""Count the AArch64 instructions that Transom spends on real x86-64 programs, under qemu-user.

Each workload runs on this machine's processor, for the right output; under Transom, to fill an empty cache; and,
once the daemon is idle, again to be counted. The count covers every process, the daemon included.
"""

import argparse
import json
import os
import platform
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
BUILT = (ROOT / "bazel-bin").resolve()
COUNTERS = ("instructions", "ordered", "barriers", "indirect", "syscalls")
KINDS = ("steady", "further", "threads", "launch")
ENVIRONMENT = {"LC_ALL": "C", "PYTHONHASHSEED": "0", "PERL_HASH_SEED": "0", "PATH": "/usr/bin:/bin"} | {
    name: value for name, value in os.environ.items() if name in ("HOME", "TRANSOM_TEST_QEMU")
}
Counts = dict[str, int]


class Failed(Exception):
    pass


@dataclass
class Bench:
    args: argparse.Namespace
    scratch: Path

    def output_of(self, command: list[str], **settings: str) -> bytes:
        environment = ENVIRONMENT | {"TRANSOM_CACHE_DIR": str(self.args.cache or self.scratch / "cache")} | settings
        # Files, not pipes: a daemon that the command starts may outlive it.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
            status = subprocess.run(["/usr/bin/timeout", str(self.args.timeout), *command],
                                    cwd=self.scratch / "work", env=environment, stdin=subprocess.DEVNULL, stdout=out,
                                    stderr=errors).returncode
            out.seek(0)
            errors.seek(0)
            if status != 0:
                raise Failed(f"exit status {status}: {errors.read()[-300:].decode(errors='replace').strip()}")
            return out.read()

    def in_box(self, command: list[str], **settings: str) -> bytes:
        return self.output_of([str(BUILT / "tests/support/armbox"), self.args.core, *command], **settings)

    def control(self, verb: str) -> None:
        self.output_of([str(BUILT / "tools/bin/transomctl"), verb])

    def report(self, verb: str, *arguments: str) -> str:
        return self.output_of([str(BUILT / "tests/bench/report"), verb, str(self.scratch / "trace"),
                               *arguments]).decode()

    def translated(self, words: list[str]) -> list[str]:
        translator = shlex.split(self.args.translator) if self.args.translator else [str(self.scratch / "bin/transom")]
        return translator + on_this_machine(words)

    def count(self, words: list[str], expected: bytes) -> Counts:
        plugin = f"{BUILT}/tests/bench/plugin.so,trace={self.scratch}/trace"
        self.report("reset")
        if root := self.args.native:
            self.in_box(words, QEMU_PLUGIN=plugin, QEMU_LD_PREFIX=root, PATH=f"{root}/usr/bin:{root}/bin")
        elif self.in_box(self.translated(words), QEMU_PLUGIN=plugin) != expected:
            raise Failed("wrong output")
        counts: Counts = json.loads(self.report("totals"))
        return counts

    def warm_with_host_daemon(self, commands: list[list[str]]) -> None:
        for words in commands:
            self.in_box(self.translated(words))
        self.control("wait")

    def build(self, targets: list[str]) -> None:
        if targets:
            self.output_of(["make", "-f", "programs.mk", f"ARCH={'aarch64' if self.args.native else 'x86_64'}",
                            *targets])

    def measure(self, kind: str, template: str) -> Counts:
        sizes = (1,) if kind == "launch" or self.args.profile else (1, 2)
        commands = [shlex.split(template.replace("{n}", str(size))) for size in sizes]
        self.build([word for word in commands[0] if word.startswith("./")])
        runs = [(words, b"" if self.args.native else self.output_of(on_this_machine(words))) for words in commands]
        first_run = {}
        try:
            if self.args.host_daemon:
                self.warm_with_host_daemon(commands)
            elif not self.args.native:
                first_run["first_run"] = [self.count(*run) for run in runs][0]["instructions"]
                self.control("wait")
            warm = [self.count(*run) for run in runs]
            if self.args.profile:
                print(self.report("profile", str(self.args.blocks)))
        finally:
            self.control("stop")
            (self.scratch / "trace").unlink(missing_ok=True)
            if not self.args.host_daemon:
                shutil.rmtree(self.scratch / "cache", ignore_errors=True)
        result = Counter(warm[-1])
        if len(warm) == 2:
            result.subtract(warm[0])
        return {**result, **first_run}


def on_this_machine(words: list[str]) -> list[str]:
    program = words[0] if "/" in words[0] else shutil.which(words[0], path=ENVIRONMENT["PATH"])
    if not program:
        raise Failed(f"{words[0]} is missing")
    return [program, *words[1:]]


def generated_inputs() -> Path:
    folder = Path.home() / ".cache/transom-build/bench-inputs"
    if not folder.exists():
        draft = tempfile.mkdtemp(dir=folder.parent)
        subprocess.run([sys.executable, HERE / "generate.py"], cwd=draft, check=True)
        os.rename(draft, folder)
    return folder


def prepare(bench: Bench) -> None:
    for inputs in (generated_inputs(), HERE / "inputs"):
        shutil.copytree(inputs, bench.scratch / "work", dirs_exist_ok=True)
    if bench.args.host_daemon:
        shutil.copytree(BUILT / "tools/bin", bench.scratch / "bin")
        daemon = bench.scratch / "bin/transomd"
        daemon.chmod(0o755)
        with daemon.open("r+b") as file:
            file.seek(15)
            file.write(b"\1")  # lets it run in the box: see copy_exempt in tests/support/arm_box.h
    elif not bench.args.native:
        subprocess.run([ROOT / "tools/install", "--keep-symbols", bench.scratch], check=True, stdout=sys.stderr)


def best_peer(name: str, peers: dict[str, dict[str, Counts]]) -> tuple[int, str] | None:
    """The lowest count among the peers that gave the right output."""
    return min(((results[name]["instructions"], peer) for peer, results in peers.items()
                if peer != "native" and name in results and not results[name]["wrong"]), default=None)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tests/bench/run", description=__doc__)
    subject = parser.add_mutually_exclusive_group()
    subject.add_argument("--host-daemon", action="store_true",
                         help="translate with the x86-64 daemon, uncounted: much quicker, for tuning")
    subject.add_argument("--translator", metavar="COMMAND", help="count another AArch64 translator instead")
    subject.add_argument("--native", metavar="ROOT", help="count the arm64 builds unpacked in ROOT instead")
    parser.add_argument("--profile", action="store_true", help="show where one whole warm run's instructions go")
    parser.add_argument("--blocks", type=int, default=20, help="how many of the hottest blocks a profile lists")
    parser.add_argument("--command", help="measure this command, as a launch, instead of workloads")
    parser.add_argument("--cache", type=lambda text: Path(text).resolve(), help="use and keep this cache")
    parser.add_argument("--core", default="neoverse-n2", choices=("cortex-a53", "neoverse-n1", "neoverse-n2"))
    parser.add_argument("--timeout", type=int, default=900, help="seconds for one run")
    parser.add_argument("--json", type=Path, help="write every count here")
    parser.add_argument("only", nargs="*", help="names of workloads, or " + ", ".join(KINDS))
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    if platform.machine() != "x86_64":
        sys.exit("The benchmark needs an x86-64 machine, for the programs and their right output.")
    workloads = tomllib.loads((HERE / "workloads.toml").read_text())
    peers = json.loads((HERE / "peers.json").read_text())
    rows = [(kind, name, template) for kind in KINDS for name, template in workloads[kind].items()]
    if unknown := set(args.only) - {word for row in rows for word in row[:2]}:
        sys.exit(f"No such workload: {', '.join(sorted(unknown))}")
    chosen = [row for row in rows if not args.only or set(row[:2]) & set(args.only)]
    if args.command:
        chosen = [("launch", "command", args.command)]

    results: dict[str, Counts] = {}
    ratios: dict[tuple[str, str], list[float]] = {}
    with tempfile.TemporaryDirectory(prefix="transom-bench.") as folder:
        bench = Bench(args, Path(folder))
        prepare(bench)
        print(f"{'':14}" + "".join(f"{counter:>14}" for counter in COUNTERS) + "  x native  x best peer", flush=True)
        for kind, name, template in chosen:
            try:
                counts = results[name] = bench.measure(kind, template)
            except Failed as failure:
                print(f"{name:14}FAILED: {failure}", flush=True)
                continue
            row = f"{name:14}" + "".join(f"{counts[counter]:14,}" for counter in COUNTERS)
            if name in peers["native"] and (kind == "launch" or not args.profile):
                ratio = counts["instructions"] / peers["native"][name]["instructions"]
                ratios.setdefault((kind, "native"), []).append(ratio)
                row += f"{ratio:10.2f}"
                if best := best_peer(name, peers):
                    ratio = counts["instructions"] / best[0]
                    ratios.setdefault((kind, "best peer"), []).append(ratio)
                    row += f"{ratio:13.3f} ({best[1]})"
            print(row, flush=True)

    if args.json:
        args.json.write_text(json.dumps(results, indent=1) + "\n")
    for (kind, measure), column in ratios.items():
        print(f"{kind}: geometric mean of {len(column)}: {statistics.geometric_mean(column):.3f} x {measure}")
    return int(len(results) < len(chosen))


if __name__ == "__main__":
    sys.exit(main())
