"""Keeps the measured figures in results.json, and makes the tables of docs/performance.md from them."""

import json
import re
import statistics
from collections.abc import Callable

import chart
import cycles
from workbench import HERE, ROOT, WORKLOADS, Counts, Results

PEERS: Results = json.loads((HERE / "peers.json").read_text())
LIVE_PEERS = ("box64-trixie", "qemu-trixie")
RECORD = HERE / "results.json"
PAGE = ROOT / "docs/performance.md"
Table = list[list[str]]  # the headings first


def recorded() -> Results:
    results: Results = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    return results


def recorded_native(row: str) -> Counts:
    """The count taken along with the peers', where there is one."""
    return (recorded().get("native", {}) | PEERS["native"]).get(row, {})


def modelled_native(row: str) -> Counts:
    return recorded().get("cycles-native", {}).get(row, {})


def best_peer(row: str) -> tuple[int, str] | None:
    """The lowest count among the peers that gave the right output."""
    return min(((results[row]["instructions"], peer) for peer, results in PEERS.items()
                if peer != "native" and row in results and not results[row]["wrong"]), default=None)


def millions(count: int | None) -> str:
    return "" if count is None else f"{count / 1e6:,.{2 if count < 1e7 else 1 if count < 1e8 else 0}f} M"


def times(ratio: float) -> str:
    return f"{ratio:,.{2 if ratio < 10 else 1 if ratio < 100 else 0}f}"


def rows_of(results: Results, *kinds: str) -> dict[str, Counts]:
    ours = results.get("transom", {})
    return {row: ours[row] for kind in kinds for row in WORKLOADS[kind] if row in ours and recorded_native(row)}


def against_peers(results: Results, *kinds: str) -> Table:
    table = [["Workload", "Instructions", "× native", "Best peer, × native", "× best peer"]]
    ratios = []
    for row, counts in rows_of(results, *kinds).items():
        ours, native = counts["instructions"], recorded_native(row)["instructions"]
        table.append([f"`{row}`", millions(ours), times(ours / native)])
        ratios.append([ours / native])
        if best := best_peer(row):
            table[-1] += [f"{times(best[0] / native)} (`{best[1]}`)", times(ours / best[0])]
            ratios[-1] += [best[0] / native, ours / best[0]]
    if means := [times(statistics.geometric_mean(column)) for column in zip(*ratios)]:
        table.append(["Geometric mean", "", f"**{means[0]}**", *means[1:]])
    return [line[:len(table[-1])] for line in table]


def ordering(results: Results) -> Table:
    return [["Workload", "Ordered accesses", "Barriers", "`fex`: ordered accesses", "`fex`: barriers"]] + [
        [f"`{row}`", *(millions(subject[name]) for subject in (counts, PEERS["fex"][row])
                       for name in ("ordered", "barriers"))] for row, counts in rows_of(results, "threads").items()]


def modelled_cycles(results: Results) -> Table:
    table = [["Workload", "Instructions", *(f"`{core}`" for core in cycles.CORES), "Barriers", "TLB misses",
              "Native's"]]
    ours, natives = results.get("cycles-transom", {}), results.get("cycles-native", {})
    for kind in cycles.KINDS:
        ratios = []
        for row in (row for row in WORKLOADS[kind] if row in ours and row in natives):
            counts, native = ours[row], natives[row]
            ratios.append([counts[column] / native[column] for column in ("instructions", *cycles.CORES)])
            events = (counts["barriers"], counts["tlb_misses"], native["tlb_misses"])
            table.append([f"`{row}`", *map(times, ratios[-1]),
                          *(f"{max(0, 1000 * count / native['instructions']):.1f}" for count in events)])
        if ratios:
            means = (f"**{times(statistics.geometric_mean(column))}**" for column in zip(*ratios))
            table.append([f"Geometric mean of {kind}", *means, "", "", ""])
    return table


def cliffs(results: Results) -> Table:
    ours, guests = results.get("transom", {}), results.get("x86", {})
    return [["Loop", "AArch64 instructions for each x86 one"]] + [
        [f"`{row}`", times(ours[row]["instructions"] / guests[row]["instructions"])]
        for row in WORKLOADS["cliffs"] if row in ours and row in guests]


def runtimes(results: Results) -> Table:
    ours, guests = results.get("transom", {}), results.get("x86", {})
    return [["Workload", "Instructions", "× its own x86 instructions"]] + [
        [f"`{row}`", millions(ours[row]["instructions"]),
         times(ours[row]["instructions"] / guests[row]["instructions"])]
        for row in WORKLOADS["hosted"] | WORKLOADS["managed"] if row in ours and row in guests]


def i386(results: Results) -> Table:
    def cell(row: str, subject: str, baseline: str, its_row: str) -> str:
        counts, base = results.get(subject, {}).get(row), results.get(baseline, {}).get(its_row)
        return times(counts["instructions"] / base["instructions"]) if counts and base else ""

    return [["Workload", "Instructions", "For each x86 one", "qemu-user", "× the 64-bit launch"]] + [
        [f"`{row}`", millions(results["transom"][row]["instructions"]), cell(row, "transom", "x86", row),
         cell(row, "qemu-trixie", "x86", row),
         cell(row, "transom", "transom", row.removesuffix("-32")) if kind == "i386-launch" else ""]
        for kind in ("i386", "i386-launch") for row in WORKLOADS[kind] if row in results.get("transom", {})]


def first_runs(results: Results) -> Table:
    peers = ("fex", "box64-nocache")
    return [["Workload", "Transom", *(f"`{peer}`" for peer in peers)]] + [
        [f"`{row}`", millions(counts["first_run"]),
         *(millions(PEERS[peer].get(row, {}).get("instructions")) for peer in peers)]
        for row, counts in rows_of(results, "launch").items()]


def live(results: Results) -> Table:
    def cell(subject: str, row: str) -> str:
        counts = results.get(subject, {}).get(row)
        return times(counts["instructions"] / results["native"][row]["instructions"]) if counts else "fails"

    return [["Workload", "Native", "Transom, × native", "box64", "qemu-user"]] + [
        [f"`{row}`", millions(results["native"][row]["instructions"]),
         *(cell(subject, row) for subject in ("transom", *LIVE_PEERS))]
        for row in rows_of(results, *WORKLOADS) if any(row in results.get(peer, {}) for peer in LIVE_PEERS)]


def containers(results: Results) -> Table:
    def cells(row: str) -> list[str]:
        host, first, fresh, qemu = (results.get(name, {}).get(row, {}).get("instructions")
                                    for name in ("host", "container-first", "container", "container-qemu"))
        return [millions(host), millions(fresh), times((fresh or 0) / (host or 1)), millions(first), millions(qemu)]

    return [["Workload", "On the host", "In a fresh container", "× host", "The first after a restart",
             "qemu-user-static, at least"]] + [[f"`{row}`", *cells(row)] for row in results.get("container", {})]


def translator(results: Results) -> Table:
    return [["Module", "Guest instructions", "Host instructions for each"]] + [
        [f"`{name}`", f"{row['guest_instructions']:,}", f"{row['instructions'] // row['guest_instructions']:,}"]
        for name, row in results.get("translator", {}).items()]


def images(results: Results) -> Table:
    table = [["Variant", "Modules", "All images, × all code", "Median", "Over 3 ×", "The largest"]]
    modules = results.get("images", {})
    for variant in ("solo", "ordered") if modules else ():
        ratios = sorted((row[variant] / row["code"], name) for name, row in modules.items())
        total = sum(row[variant] for row in modules.values()) / sum(row["code"] for row in modules.values())
        table.append([variant, str(len(ratios)), times(total), times(ratios[len(ratios) // 2][0]),
                      str(sum(ratio > 3 for ratio, _ in ratios)), f"{times(ratios[-1][0])} (`{ratios[-1][1]}`)"])
    return table


def on_kernel(results: Results, row: str, *counters: str) -> list[str]:
    routes = [results[f"kernel-{route}"].get(row) for route in ("native", "binfmt", "direct")]
    return [" / ".join(f"{counts[counter]:,}" for counts in routes if counts) for counter in counters]


def kernel(results: Results) -> Table:
    return [["Launch", "Page faults", "Mappings", "Private KiB", "Page tables, KiB"]] + [
        [f"`{row}`", *on_kernel(results, row, "faults", "mappings", "private_kib", "page_table_kib")]
        for row in results.get("kernel-binfmt", {})]


def whole_machine(results: Results) -> Table:
    table = [["Launch", "Native", "Through binfmt_misc", "× native"]]
    for row, counts in results.get("kernel-binfmt", {}).items():
        ours, native = counts["instructions"], results["kernel-native"][row]["instructions"]
        table.append([f"`{row}`", millions(native), millions(ours), times(ours / native)])
    return table


def system_calls(results: Results) -> Table:
    table = [["Launch", "On x86-64", "Through binfmt_misc", "Through `transom`", "Daemon requests"]]
    for row, binfmt in results.get("kernel-binfmt", {}).items():
        own = results["kernel-x86"][row]
        counts = (own["syscalls"], binfmt["syscalls"], results["kernel-direct"].get(row, {}).get("syscalls"),
                  binfmt["requests"])
        table.append([f"`{row}`", *("" if count is None else f"{count:,}" for count in counts)])
    return table


def memory(results: Results) -> Table:
    def added(row: str) -> int:
        return results["kernel-binfmt"][row]["private_kib"] - results["kernel-native"][row]["private_kib"]

    table = [["Memory", "KiB"]]
    if python := results.get("kernel-sharing", {}).get("python"):
        figures = {"Private memory added to a warm `bash`": added("bash"),
                   "And for each further thread": (added("33-threads") - added("1-thread")) // 32,
                   "Translated code resident in one `python3`": python["resident_in_one_kib"],
                   f"In {python['processes']} of them, added up (`Rss`)": python["resident_kib"],
                   "The physical memory behind that (`Pss`)": python["physical_kib"],
                   "Private copies among it (`Anonymous`)": python["copied_kib"]}
        table += [[name, f"{kib:,}"] for name, kib in figures.items()]
    return table


TABLES: dict[str, Callable[[Results], Table]] = {
    maker.__name__: maker
    for maker in (ordering, first_runs, live, containers, translator, images, kernel, whole_machine, system_calls,
                  memory, modelled_cycles, cliffs, runtimes, i386)
}


def markdown(name: str, results: Results) -> str:
    """A table is named by its function here, or by the kinds of workload in it. One with no rows is left out."""
    headings, *rows = TABLES[name](results) if name in TABLES else against_peers(results, *name.split())
    lines = ["| " + " | ".join(line) + " |\n" for line in (headings, *rows)]
    return "".join(["\n", lines[0], "|---|" + "--:|" * (len(headings) - 1) + "\n", *lines[1:]]) if rows else ""


def record(fresh: Results) -> None:
    results = recorded()
    for subject, rows in fresh.items():
        results.setdefault(subject, {}).update(rows)
    RECORD.write_text("{\n" + ",\n".join(
        f" {json.dumps(subject)}: {{\n" + ",\n".join(f"  {json.dumps(row)}: {json.dumps(counts)}"
                                                     for row, counts in rows.items()) + "\n }"
        for subject, rows in results.items()) + "\n}\n")
    PAGE.write_text(re.sub(r"(<!-- table: ([a-z0-9_ ]+) -->\n)(\n(\|.*\n)+)?",
                           lambda match: match[1] + markdown(match[2], results), PAGE.read_text()))
    chart.draw(PEERS | {"transom": results.get("transom", {})})
