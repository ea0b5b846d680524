"""Prints the rows of the benchmark as they are measured, and their means at the end."""

import statistics
from collections import defaultdict

import cycles
import tables
from subjects import Workload
from workbench import LIMITS, Counts, Results

COUNTERS = ("instructions", "ordered", "barriers", "indirect", "syscalls")


class Printer:
    """Shows the columns, and the first of them as a multiple of the baseline's."""

    def __init__(self, columns: tuple[str, ...], note: str = "   ratio") -> None:
        self.columns = columns
        self.ratios: dict[tuple[str, str], list[float]] = defaultdict(list)  # by group and baseline
        self.show("", "", "".join(f"{column:>14}" for column in columns) + f"  {note}")

    def show(self, row: str, subject: str, line: str) -> None:
        print(f"{row:22}{subject:14}{line}", flush=True)

    def add(self, workload: Workload, subject: str, results: Results, is_comparable: bool) -> None:
        counts = results[subject][workload.name]
        measured = self.columns[0]
        line = "".join(f"{counts[column]:14,}" for column in self.columns)
        baseline = results.get(workload.baseline, {}).get(workload.name) or tables.recorded_native(workload.name)
        if is_comparable and measured in baseline and subject != workload.baseline:
            ratio = counts[measured] / baseline[measured]
            self.ratios[f"{workload.kind}, {subject}", workload.baseline].append(ratio)
            line += f"{ratio:10.2f}"
            if measured in COUNTERS and (best := tables.best_peer(workload.name)):
                line += f"  {counts[measured] / best[0]:.3f} x {best[1]}"
            if limit := LIMITS.get(workload.name):
                line += f"  {'OVER' if ratio > limit else 'within'} its limit of {limit}"
        if "first_run" in counts:
            line += f"  first run {counts['first_run']:,}"
        self.show(workload.name, subject, line)

    def finish(self) -> None:
        for (group, baseline), column in self.ratios.items():
            print(f"{group}: geometric mean of {len(column)}: {statistics.geometric_mean(column):.3f} x {baseline}")


class CyclePrinter(Printer):
    """Shows every column as a multiple of the native build's, and then the events behind them."""

    def __init__(self) -> None:
        super().__init__(("instructions", *cycles.CORES), "x native; events in 1,000 native instructions, and native's")

    def add(self, workload: Workload, subject: str, results: Results, is_comparable: bool) -> None:
        counts = results[subject][workload.name]
        if subject == "native":
            self.show(workload.name, subject, "".join(f"{counts[column]:14,}" for column in self.columns))
            return
        native: Counts = results.get("native", {}).get(workload.name) or tables.modelled_native(workload.name)
        if not native:
            self.show(workload.name, subject, "has no native figures to be compared with")
            return
        line = ""
        for column in self.columns:
            ratio = counts[column] / native[column]
            self.ratios[f"{workload.kind}, {subject}, {column}", "native"].append(ratio)
            line += f"{ratio:14.2f}"
        scale = 1000 / native["instructions"]
        self.show(workload.name, subject, line + "".join(
            f"  {event} {counts[event] * scale:.1f}/{native[event] * scale:.1f}" for event in cycles.PRICES))
