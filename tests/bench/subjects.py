"""What can run a workload, and how each is counted or timed."""

import json
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import wine
from workbench import ENVIRONMENT, ON_ARM, POOL_SETTINGS, ROOT, Counts, Failed, Workbench, debian_tree, programs_of

COUNTED_WHOLE = ("launch", "unusual", "prewarmed", "hosted", "i386-launch")
LEVELS = {"cortex-a53": "crypto", "neoverse-n1": "v8.2", "neoverse-n2": "v8.5"}
THIS_MACHINE = Path("/")


@dataclass
class Workload:
    kind: str
    name: str
    template: str

    @property
    def is_32_bit(self) -> bool:
        return self.kind.startswith("i386")

    @property
    def baseline(self) -> str:
        """The subject that the others are compared with."""
        return "x86" if self.kind in ("cliffs", "managed", "hosted") or self.is_32_bit else "native"

    @property
    def needs_wine(self) -> bool:
        return self.words(1)[0] == wine.LOADER

    def words(self, size: int) -> list[str]:
        return shlex.split(self.template.replace("{n}", str(size)))


@dataclass
class Subject:
    name: str
    root: Path  # where its programs are
    translator: list[str] = field(default_factory=list)  # none for native programs
    settings: dict[str, str] = field(default_factory=dict)
    is_for_arm: bool = True
    guest_processor: str = "x86_64"

    @property
    def processor(self) -> str:
        return self.guest_processor if self.translator else "aarch64"

    def command(self, words: list[str]) -> list[str]:
        return [*self.translator, find_program(words[0], self.root), *words[1:]]


def find_program(name: str, root: Path) -> str:
    program = name if "/" in name else shutil.which(name, path=search_path(root))
    if not program:
        raise Failed(f"{name} is missing")
    return program


def search_path(root: Path) -> str:
    return ":".join(str(root / folder.lstrip("/")) for folder in ENVIRONMENT["PATH"].split(":"))


def install_transom(bench: Workbench, host_daemon: bool) -> None:
    if host_daemon:
        (bench.scratch / "bin").symlink_to("host")
    else:
        subprocess.run([ROOT / "tools/install", "--keep-symbols", bench.scratch], check=True, stdout=sys.stderr)


def transom(bench: Workbench, root: Path) -> Subject:
    options = [] if root == THIS_MACHINE else ["--rootfs", str(root)]
    return Subject("transom", root, [str(bench.scratch / "bin/transom"), *options])


def native(root: Path) -> Subject:
    settings = {} if root == THIS_MACHINE else {"QEMU_LD_PREFIX": str(root), "PATH": search_path(root)}
    return Subject("native", root, settings=settings)


def x86(root: Path) -> Subject:
    """Counts a program's own instructions."""
    # QEMU does not see code change through a second mapping.
    return Subject("x86", root, ["/usr/bin/qemu-x86_64", "-cpu", "max", "-L", str(root)],
                   {"DOTNET_EnableWriteXorExecute": "0"}, is_for_arm=False)


def qemu_i386(name: str, tree: Path, root: Path) -> Subject:
    """That of `tree`, on the programs in `root`."""
    return Subject(name, root, [str(tree / "usr/bin/qemu-i386"), "-cpu", "max", "-L", str(root)],
                   is_for_arm=tree != THIS_MACHINE, guest_processor="i686")


def i386_subjects(bench: Workbench, kind: str, live: bool) -> list[Subject]:
    root = programs_of(kind, "i386")
    # A launch takes this machine's libraries, like the 64-bit one that it is compared with.
    ours = transom(bench, THIS_MACHINE if kind in COUNTED_WHOLE else root)
    subjects = [qemu_i386("x86", THIS_MACHINE, root), replace(ours, root=root, guest_processor="i686")]
    if live:
        subjects.append(replace(qemu_i386("qemu-trixie", peers_tree(), root),
                                settings={"QEMU_UNSET_ENV": "QEMU_PLUGIN"}))
    return subjects


def peers_tree() -> Path:
    return debian_tree("trixie", "arm64", "box64", "qemu-user", "libcrypt1", "libselinux1", "libtinfo6", "zlib1g")


def live_peers() -> list[Subject]:
    tree = peers_tree()
    # box64 uses trixie's libraries, and unless it is told of the processor it starts a shell to ask.
    return [Subject("box64-trixie", THIS_MACHINE, [str(tree / "usr/bin/box64")],
                    {"QEMU_LD_PREFIX": str(tree), "BOX64_NOBANNER": "1", "BOX64_CPUNAME": "Arm",
                     "BOX64_CPUMHZ": "2000 MHz"}),
            Subject("qemu-trixie", THIS_MACHINE, [str(tree / "usr/bin/qemu-x86_64"), "-cpu", "max"],
                    {"QEMU_UNSET_ENV": "QEMU_PLUGIN"})]


@dataclass
class Trial:
    """One subject on one workload."""

    bench: Workbench
    subject: Subject
    workload: Workload
    sizes: tuple[int, ...]
    expected: dict[int, bytes] = field(default_factory=dict)

    @property
    def workload_settings(self) -> dict[str, str]:
        if self.workload.needs_wine:
            return wine.settings(self.bench)
        return POOL_SETTINGS if self.workload.kind == "parallel" else {}

    @property
    def settings(self) -> dict[str, str]:
        return self.subject.settings | self.workload_settings

    def prepare(self) -> None:
        for size in self.sizes:
            self.bench.make(self.subject.processor, self.subject.root, self.workload.words(size))
        if self.subject.translator and self.subject.is_for_arm and not ON_ARM:
            for size in self.sizes:
                self.expected[size] = self.bench.output_of(self.reference(size), self.subject.processor,
                                                           settings=self.workload_settings)

    def reference(self, size: int) -> list[str]:
        """What gives the right output. This machine need not have 32-bit libraries."""
        words = self.workload.words(size)
        if self.workload.is_32_bit:
            return qemu_i386("x86", THIS_MACHINE, self.subject.root).command(words)
        return [find_program(words[0], THIS_MACHINE), *words[1:]]

    def command(self, size: int) -> list[str]:
        command = self.subject.command(self.workload.words(size))
        return self.bench.boxed(command) if self.subject.is_for_arm else command

    def check(self, size: int, output: bytes) -> None:
        if self.expected.setdefault(size, output) != output:
            raise Failed("wrong output")

    def run(self, size: int, **settings: str) -> None:
        self.check(size, self.bench.output_of(self.command(size), self.subject.processor, self.settings | settings))

    def count(self, size: int) -> Counts:
        counts, output = self.bench.count(self.command(size), self.subject.processor, self.settings)
        self.check(size, output)
        return counts

    def prewarm(self) -> None:
        program = find_program(self.workload.words(1)[0], self.subject.root)
        level = [] if ON_ARM else ["--level", LEVELS[self.bench.core]]
        self.bench.control("prewarm", *level, "--root", str(self.subject.root),
                           str("/" / Path(program).relative_to(self.subject.root)))
        self.bench.control("stop")

    def fill_cache(self) -> None:
        """Both builds of the daemon write the same bytes, and this machine's is much quicker."""
        for size in self.sizes:
            self.run(size, TRANSOM_DAEMON=str(self.bench.scratch / "host/transomd"))
        self.bench.control("wait")
        self.bench.control("stop")

    def counts(self) -> Counts:
        runs = [self.count(size) for size in self.sizes]
        # The runs that started a daemon were not warm.
        if self.workload.kind != "prewarmed" and json.loads(self.bench.control("status", "--json"))["running"]:
            self.bench.control("wait")
            runs = [self.count(size) for size in self.sizes]
        result = Counter(runs.pop())
        result.subtract(*runs)
        return dict(result)

    def times(self) -> Counts:
        """The median of several runs at the larger size."""
        size = self.sizes[-1]
        once = self.workload.kind == "prewarmed"
        if not once:
            self.run(size)
        record = self.bench.scratch / "times.json"
        self.bench.output_of(["/usr/bin/hyperfine", "--shell=none", "--runs=1" if once else "--min-runs=5",
                              f"--export-json={record}", shlex.join(self.command(size))],
                             self.subject.processor, self.settings)
        return {"microseconds": round(1e6 * json.loads(record.read_text())["results"][0]["median"])}
