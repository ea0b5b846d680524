"""Models the cycles that Arm cores spend on a workload. docs/performance.md has the method and its limits."""

import re
import subprocess
from dataclasses import dataclass, field

from subjects import Trial
from workbench import Counts, Failed

CORES = ("neoverse-n1", "neoverse-v2", "cortex-a55")
KINDS = ("steady", "varied", "threads", "parallel")  # modelled when none is named
# Cycles for each event. These are assumptions, the same for every core and subject.
PRICES = {"cache_misses": 10, "tlb_misses": 5, "target_misses": 4, "wrong_conditions": 11, "wrong_targets": 11,
          "wrong_returns": 11, "barriers": 10}
WINDOW_BYTES = 4000  # FrontEndRecord::Window
SAMPLE_SIZE = 200


def filtered(text: str, *command: str) -> str:
    result = subprocess.run(command, input=text, text=True, capture_output=True)
    if result.returncode != 0:
        raise Failed(f"{command[0]}: {result.stderr[-300:].strip()}")
    return result.stdout


def regions_of(windows: list[bytes]) -> str:
    """Assembly for llvm-mca. No window holds a word of zeros, so one marks where each starts."""
    code = " ".join(hex(byte) for window in windows for byte in bytes(4) + window)
    text = filtered(code, "llvm-mc-19", "--disassemble", "-triple=aarch64", "-mattr=+all")
    return "".join(f"# LLVM-MCA-BEGIN\n{region}# LLVM-MCA-END\n" for region in text.split("\tudf\t#0\n")[1:])


def cycles_per_instruction(regions: str, core: str) -> float:
    report = filtered(regions, "llvm-mca-19", "-mtriple=aarch64", f"-mcpu={core}", "-mattr=+crypto,+rcpc,+lse",
                      "-iterations=1", "-call-latency=1", "-all-views=false", "-summary-view",
                      "-skip-unsupported-instructions=any")
    cycles, instructions = (sum(map(int, re.findall(rf"^{name}: +(\d+)", report, re.MULTILINE)))
                            for name in ("Total Cycles", "Instructions"))
    return cycles / instructions


def sample_of(windows: bytes, share: float) -> list[bytes]:
    """Evenly spaced, from that share of the windows which comes last."""
    total = len(windows) // WINDOW_BYTES
    count = min(total, round(total * share))
    if count <= 0:
        raise Failed("too short to model")
    chosen = sorted({total - count + i * count // SAMPLE_SIZE for i in range(SAMPLE_SIZE)})
    return [windows[index * WINDOW_BYTES:(index + 1) * WINDOW_BYTES] for index in chosen]


@dataclass
class ModelledTrial(Trial):
    """Its counts include the cycles of each core."""

    last_run: Counts = field(default_factory=dict)

    def count(self, size: int) -> Counts:
        self.last_run = super().count(size)
        return self.last_run

    def counts(self) -> Counts:
        counts = super().counts()
        # The last run was the largest. What is not work in it is taken to be start-up, and to come first.
        share_of_work = self.sizes[-1] * counts["instructions"] / self.last_run["instructions"]
        regions = regions_of(sample_of(self.bench.report("windows"), share_of_work))
        stalls = sum(counts[event] * price for event, price in PRICES.items())
        return counts | {core: round(counts["instructions"] * cycles_per_instruction(regions, core)) + stalls
                         for core in CORES}
