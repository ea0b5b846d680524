"""Runs commands for the benchmark, in a scratch folder, and counts what they execute."""

import contextlib
import functools
import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
BUILT = (ROOT / "bazel-bin").resolve()
ON_ARM = platform.machine() == "aarch64"
LISTS = tomllib.loads((HERE / "workloads.toml").read_text())
PACKAGES: dict[str, str] = LISTS.pop("packages")
POOL_SETTINGS: dict[str, str] = LISTS.pop("pools")
LIMITS: dict[str, float] = LISTS.pop("limits")
WORKLOADS: dict[str, dict[str, str]] = LISTS
ENVIRONMENT = {"LC_ALL": "C", "PYTHONHASHSEED": "0", "PERL_HASH_SEED": "0", "PATH": "/usr/bin:/bin"} | {
    name: value for name, value in os.environ.items() if name in ("HOME", "TRANSOM_TEST_QEMU")
}

Counts = dict[str, int]
Results = dict[str, dict[str, Counts]]  # by subject, then by row


class Failed(Exception):
    pass


class Unfinished(Failed):
    def __init__(self, cause: str, so_far: Results) -> None:
        super().__init__(cause)
        self.so_far = so_far


@functools.cache
def debian_tree(suite: str, architecture: str, *packages: str) -> Path:
    command = [str(ROOT / "tests/vm/debian_tree"), suite, architecture, *packages]
    return Path(subprocess.check_output(command, text=True).strip())


def programs_of(kind: str, architecture: str) -> Path:
    """A tree with Debian's programs for one kind of workload."""
    names = PACKAGES.get(kind, "{common}").format_map(PACKAGES).split()
    listed = [name.removesuffix(f":{architecture}") for name in names]
    tree = debian_tree("bookworm", architecture, *(name for name in listed if ":" not in name))
    # A maintainer script would make this link.
    for java in tree.glob(f"usr/lib/jvm/java-*-openjdk-{architecture}/bin/java"):
        if not (tree / "usr/bin/java").exists():
            (tree / "usr/bin/java").symlink_to(".." / java.relative_to(tree / "usr"))
    return tree


def build_targets(*targets: str) -> None:
    subprocess.run(["bazel", "build", "--show_result=0", *targets], cwd=ROOT, check=True)


def copy_exempt(program: Path, folder: Path) -> Path:
    """A copy that may run in the box: see tests/support/arm_box.h."""
    image = bytearray(program.read_bytes())
    image[15] = 1
    copy = folder / program.name
    copy.unlink(missing_ok=True)
    copy.write_bytes(image)
    copy.chmod(0o755)
    return copy


def generated_inputs() -> Path:
    version = hashlib.sha256((HERE / "generate.py").read_bytes()).hexdigest()[:8]
    folder = Path.home() / f".cache/transom-build/bench-inputs-{version}"
    if not folder.exists():
        draft = tempfile.mkdtemp(dir=folder.parent)
        subprocess.run([sys.executable, HERE / "generate.py"], cwd=draft, check=True)
        os.rename(draft, folder)
    return folder


@dataclass
class Workbench:
    scratch: Path
    cache: Path
    core: str
    timeout: int
    models_front_end: bool

    def __post_init__(self) -> None:
        shutil.copytree(BUILT / "tools/bin", self.scratch / "host")
        copy_exempt(BUILT / "tools/bin/transomd", self.scratch / "host")
        # The system daemon's user must be able to read it.
        plugin = shutil.copy(BUILT / "tests/bench/plugin.so", self.scratch)
        self.plugin = f"{plugin},trace={self.scratch}/trace" + ",front_end=on" * self.models_front_end

    def folder_for(self, processor: str) -> Path:
        """Where the workloads run that are built for x86_64, i686 or aarch64."""
        folder = self.scratch / processor
        if not folder.exists():
            for inputs in (generated_inputs(), HERE / "inputs"):
                shutil.copytree(inputs, folder, dirs_exist_ok=True)
        return folder

    def make(self, processor: str, root: Path, words: list[str]) -> None:
        """Builds what the words name in the working folder."""
        if targets := [word for word in words if word.startswith("./")]:
            variables = [f"ARCH={processor}", f"ROOT={root}"]
            if "./dotnet" in targets:
                variables.append("DOTNET=" + subprocess.check_output(ROOT / "tools/fetch_dotnet", text=True).strip())
            self.output_of(["make", "-f", "programs.mk", *variables, *targets], processor)

    def output_of(self, command: list[str], processor: str = "x86_64", settings: dict[str, str] | None = None) -> bytes:
        environment = ENVIRONMENT | {"TRANSOM_CACHE_DIR": str(self.cache)} | (settings or {})
        # Files, not pipes: a daemon that the command starts may outlive it.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
            status = subprocess.run(["/usr/bin/timeout", str(self.timeout), *command], cwd=self.folder_for(processor),
                                    env=environment, stdin=subprocess.DEVNULL, stdout=out, stderr=errors).returncode
            out.seek(0)
            errors.seek(0)
            if status != 0:
                raise Failed(f"exit status {status}: {errors.read()[-300:].decode(errors='replace').strip()}")
            return out.read()

    def boxed(self, command: list[str]) -> list[str]:
        """Runs an AArch64 program, where no x86-64 one can escape translation."""
        return command if ON_ARM else [str(BUILT / "tests/support/armbox"), self.core, *command]

    def control(self, *words: str) -> bytes:
        return self.output_of([str(self.scratch / "host/transomctl"), *words])

    def report(self, verb: str, *arguments: str) -> bytes:
        return self.output_of([str(BUILT / "tests/bench/report"), verb, str(self.scratch / "trace"), *arguments])

    def count(self, command: list[str], processor: str, settings: dict[str, str]) -> tuple[Counts, bytes]:
        """Of all that the command runs under QEMU."""
        self.report("reset")
        output = self.output_of(command, processor, settings | {"QEMU_PLUGIN": self.plugin})
        return json.loads(self.report("totals")), output

    def stop(self) -> None:
        """Ends the daemon, if there is one, and with it all counting."""
        self.control("stop")
        (self.scratch / "trace").unlink(missing_ok=True)

    @contextlib.contextmanager
    def empty_cache(self) -> Iterator[None]:
        usual, self.cache = self.cache, self.scratch / "empty"
        try:
            yield
        finally:
            self.stop()
            shutil.rmtree(self.cache, ignore_errors=True)
            self.cache = usual
