"""What warm launches cost a real Arm kernel, in a virtual machine with the package installed."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from subjects import find_program
from workbench import HERE, ROOT, WORKLOADS, Results, Unfinished, Workbench, programs_of

LAUNCHES = WORKLOADS["launch"] | WORKLOADS["unusual"] | {"1-thread": "./workers 1", "33-threads": "./workers 33"}
PREWARMED = WORKLOADS["prewarmed"]
# These take most of the time, so they come last.
SLOW = {name: LAUNCHES[name] for name in ("build", "node-start")}
QUICK = {name: command for name, command in LAUNCHES.items() if name not in SLOW}


def lay_out(bench: Workbench, processor: str, architecture: str, folder: Path) -> Path:
    """Makes a tree to chroot into, with the workloads in /work."""
    tree = folder / architecture
    shutil.copytree(programs_of("unusual", architecture), tree, symlinks=True)
    bench.make(processor, tree, ["./footprint", "./effort", *(command.split()[0] for command in LAUNCHES.values())])
    shutil.copytree(bench.folder_for(processor), tree / "work")
    return tree


def calls_on_x86(bench: Workbench, tree: Path) -> Results:
    """The guest's own system calls are those that it makes on this machine."""
    bench.output_of(["/sbin/ldconfig", "-r", str(tree)])
    script = 'mount --rbind /proc "$0/proc"; mount --rbind /dev "$0/dev"; exec unshare -R "$0" -w /work "$@"'
    enter = ["unshare", "--map-root-user", "--mount", "sh", "-ec", script, str(tree), "./footprint"]
    bench.output_of([*enter, "python3.11", "-S", "-c", "import json, re"])  # leaves compiled modules
    return {"kernel-x86": {name: json.loads(bench.output_of(enter + shlex.split(command)))
                           for name, command in (LAUNCHES | PREWARMED).items()}}


def export_images(bench: Workbench, tree: Path, archive: Path, solo: list[str], ordered: list[str]) -> None:
    """Translating under full emulation is slow, so this machine does most of it."""
    with bench.empty_cache():
        for variant, names in (("solo", solo), ("ordered", ordered)):
            paths = [name if "/" in name else f"/{Path(find_program(name, tree)).relative_to(tree)}" for name in names]
            bench.control("prewarm", "--root", str(tree), "--level", "v8.2", "--only", variant, *paths)
        bench.control("export", str(archive))


def measure(bench: Workbench) -> Results:
    folder = bench.scratch / "machine"
    guests = lay_out(bench, "x86_64", "amd64", folder)
    natives = lay_out(bench, "aarch64", "arm64", folder)
    results = calls_on_x86(bench, guests)
    for observer in ("footprint", "effort"):
        shutil.copy(natives / "work" / observer, guests / "work")
    programs = [command.split()[0] for command in QUICK.values() if not command.startswith("./")]
    export_images(bench, guests, folder / "quick.tar", [*programs, "/work", "cat", "sed", "grep", "wc"],
                  ["/work/hello", "/work/workers"])
    export_images(bench, guests, folder / "slow.tar",
                  ["make", "x86_64-linux-gnu-gcc-12", "/usr/lib/gcc/x86_64-linux-gnu/12/cc1", "x86_64-linux-gnu-as",
                   "node"], ["node"])
    subprocess.run([ROOT / "tools/package", folder], check=True)
    shutil.copy(HERE / "kernel_check", folder / "check")
    for name, rows in (("quick", QUICK), ("slow", SLOW), ("prewarmed", PREWARMED)):
        (folder / name).write_text("".join(f"{row} {command}\n" for row, command in rows.items()))

    with subprocess.Popen([ROOT / "tests/vm/boot", "--count", folder], stdout=subprocess.PIPE, text=True) as machine:
        for line in machine.stdout or []:
            print(line, end="", flush=True)
            if figure := re.search(r"(kernel-\S+) (\S+) (\{.*\})$", line):
                results.setdefault(figure[1], {}).setdefault(figure[2], {}).update(json.loads(figure[3]))
    if machine.returncode != 0:
        raise Unfinished(f"the virtual machine's check exited with {machine.returncode}", results)
    return results
