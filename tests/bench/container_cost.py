"""Counts workloads in a fresh container of a known image, with the daemon's and the broker's work.

The service runs in private namespaces. A container there has a network of its own, no /run, and /usr as a new overlay.
"""

import contextlib
import os
import shlex
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from subjects import THIS_MACHINE, Subject, Trial, Workload, install_transom
from workbench import ENVIRONMENT, WORKLOADS, Counts, Failed, Results, Workbench, copy_exempt, debian_tree

ROWS = ("pipeline", "build")
QEMU = "/usr/bin/qemu-aarch64"
CORE = "max,sve=off,sme=off,pauth=off"
MACHINE = """mount -t tmpfs -o mode=755 none /run && mkdir /run/transom /run/view && mount --bind "$0" /var/cache &&
    install -d -o nobody /run/transom /var/cache/transom && mount -o bind,ro /var/cache/transom /run/view &&
    echo ready && exec sleep infinity"""
CONTAINER = """layers=$(mktemp -d -p "$0") && mkdir "$layers/upper" "$layers/work" && mount -t tmpfs none /run &&
    mount -t overlay -o "lowerdir=/usr,upperdir=$layers/upper,workdir=$layers/work" none /usr && exec "$@" """
# As tests/support/arm_box.cc's rules, it passes over a program that copy_exempt has marked.
X86_RULE = (r":x86:M::\x7fELF\x02\x01\x01" + r"\x00" * 9 + r"\x02\x00\x3e\x00:" + r"\xff" * 7 + r"\x00\x00"
            + r"\xff" * 7 + r"\xfe\xff\xff\xff:{}:P")


class Machine:
    """A machine with the service."""

    def __init__(self, bench: Workbench, first_process: int) -> None:
        self.bench = bench
        self.enter = ["nsenter", f"--target={first_process}", "--mount", "--net", "--pid",
                      f"--wdns={bench.folder_for('x86_64')}", "env", "--unset=TRANSOM_CACHE_DIR"]

    def emulated(self, program: str) -> list[str]:
        return [QEMU, "-cpu", CORE, "-plugin", self.bench.plugin, str(self.bench.scratch / "bin" / program)]

    def start_daemon(self, command: list[str]) -> None:
        self.bench.output_of([*self.enter, "setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups",
                              "--inh-caps=+lease", "--ambient-caps=+lease", *command,
                              "--system", "--detach", "--read-only-view=/run/view"])

    def control(self, verb: str) -> None:
        self.bench.output_of([*self.enter, str(self.bench.scratch / "host/transomctl"), verb])

    def wrapper(self, contained: bool) -> list[str]:
        container = ["unshare", "--mount", "--net", "sh", "-c", CONTAINER, str(self.bench.scratch)]
        return self.enter + container * contained


@contextlib.contextmanager
def machine_with_service(bench: Workbench) -> Iterator[Machine]:
    (bench.scratch / "service").mkdir()
    command = ["unshare", "--mount", "--net", "--pid", "--kill-child", "--mount-proc", "sh", "-c", MACHINE,
               str(bench.scratch / "service")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=ENVIRONMENT) as outer:
        try:
            if outer.stdout is None or not outer.stdout.readline():
                raise Failed("no namespaces for the service")
            machine = Machine(bench, int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text()))
            # It ends with the namespace.
            subprocess.run([*machine.enter, "setsid", "--fork", *machine.emulated("transom-broker"),
                            f"--loader={bench.scratch}/bin/transom"], env=ENVIRONMENT, check=True)
            yield machine
        finally:
            outer.kill()


def count(trial: Trial, wrapper: list[str]) -> Counts:
    counts, output = trial.bench.count([*wrapper, *trial.command(1)], "x86_64", {})
    trial.check(1, output)
    return counts


def count_qemu(trial: Trial) -> Counts:
    """Debian's qemu-user-static, which binfmt_misc starts for every process, within the box.

    The QEMU that counts aborts when the one inside it forks. So programs that fork run on this processor, uncounted.
    """
    bench = trial.bench
    tree = debian_tree("bookworm", "arm64", "qemu-user-static", "busybox-static")
    shell, linker, qemu = (copy_exempt(Path(path), bench.scratch)
                           for path in ("/bin/dash", "/lib64/ld-linux-x86-64.so.2", QEMU))
    # Each emulator would take the other's variables for its own.
    outer = shlex.join([str(qemu), "-cpu", CORE, "-plugin", bench.plugin, str(tree / "usr/bin/qemu-x86_64-static")])
    interpreter = bench.scratch / "qemu-interpreter"
    interpreter.write_text(f'#!{shell}\nfile=$1 name=$2; shift 2; unset QEMU_CPU QEMU_PLUGIN\n'
                           'case $file in */dash | */sh | */make | *-gcc-12)\n'
                           f'  exec {linker} --argv0 "$name" "$file" "$@"; esac\n'
                           f'exec {outer} -cpu max -0 "$name" "$file" "$@"\n')
    interpreter.chmod(0o755)
    # The box's own rule shows that this binfmt_misc is not the machine's.
    register = 'cd /proc/sys/fs/binfmt_misc && test -e refuse && printf %s "$0" >register && cd "$OLDPWD" && exec "$@"'
    starter = [str(next(tree.glob("**/bin/busybox"))), "sh", "-c", register, X86_RULE.format(interpreter)]
    return count(Trial(bench, Subject("qemu", THIS_MACHINE, starter), trial.workload, (1,), trial.expected), [])


def trials_of(bench: Workbench) -> list[Trial]:
    subject = Subject("transom", THIS_MACHINE, [str(bench.scratch / "bin/transom")])
    trials = [Trial(bench, subject, Workload("launch", row, WORKLOADS["launch"][row]), (1,)) for row in ROWS]
    for trial in trials:
        trial.prepare()
    return trials


def keep(results: Results, name: str, trial: Trial, counts: Counts) -> None:
    results.setdefault(name, {})[trial.workload.name] = counts
    print(f"{trial.workload.name:14}{name:16}{counts['instructions']:16,}", flush=True)


def measure_qemu(bench: Workbench) -> Results:
    results: Results = {}
    for trial in trials_of(bench):
        keep(results, "container-qemu", trial, count_qemu(trial))
        bench.stop()
    return results


def measure(bench: Workbench) -> Results:
    if os.geteuid() != 0:
        raise Failed("it needs root")
    if not (bench.scratch / "bin").exists():
        install_transom(bench, host_daemon=False)
    bench.scratch.chmod(0o755)
    bench.report("reset")
    (bench.scratch / "trace").chmod(0o666)
    trials = trials_of(bench)
    results: Results = {}
    with machine_with_service(bench) as machine:
        # Both builds of the daemon write the same bytes, and this machine's is much quicker.
        machine.start_daemon([str(bench.scratch / "host/transomd")])
        for trial in trials:
            for contained in (True, False):
                count(trial, machine.wrapper(contained))
        machine.control("wait")
        machine.control("stop")
        machine.start_daemon(machine.emulated("transomd"))
        for trial in trials:
            for name in ("host", "container-first", "container"):
                machine.control("wait")
                time.sleep(2)  # for the broker to close the last container's socket
                keep(results, name, trial, count(trial, machine.wrapper(name != "host")))
    bench.stop()
    return results
