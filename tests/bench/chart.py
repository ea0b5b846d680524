"""Draws docs/speed.svg: each workload's instructions under each translator, as a multiple of the native build's."""

import math

from workbench import ROOT, WORKLOADS, Results

CHART = ROOT / "docs/speed.svg"
KINDS = {"launch": "Warm launch", "steady": "Steady state", "threads": "Threads"}
# By the prefix of a subject's name. Shapes differ too, for readers who cannot tell the colours apart.
TRANSLATORS = {
    "Transom": ("#0072b2", "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0"),
    "FEX": ("#d55e00", "M0-5 5 0 0 5-5 0z"),
    "box64": ("#009e73", "M-3.5-3.5h7v7h-7z"),
    "QEMU": ("#777777", "M0-5 5 4H-5z"),
}
TICKS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 2000)
WIDTH, LEFT, RIGHT, TOP, LINE = 720, 190, 695, 64, 16


def across(ratio: float) -> float:
    return round(LEFT + (RIGHT - LEFT) * math.log(ratio, TICKS[-1]), 1)


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x}" y="{y + 4}"{attributes}>{words}</text>'


def mark(translator: str, x: float, y: float) -> str:
    colour, shape = TRANSLATORS[translator]
    return f'<path transform="translate({x} {y})" fill="{colour}" d="{shape}"/>'


def fewest(figures: Results, translator: str, row: str) -> int | None:
    """Over those of its settings that gave the right output."""
    return min((rows[row]["instructions"] for subject, rows in figures.items()
                if subject.startswith(translator.lower()) and row in rows and not rows[row].get("wrong")), default=None)


def draw(figures: Results) -> None:
    """`figures` has "transom", "native" and the peers."""
    rows = []
    y = TOP
    for kind, title in KINDS.items():
        rows.append(text(10, y, title, ' font-weight="bold"'))
        for row in WORKLOADS[kind]:
            if row not in figures["transom"] or row not in figures["native"]:
                continue
            rows.append(text(LEFT - 12, y, row, ' text-anchor="end"'))
            rows.append(f'<path stroke="#eee" d="M{LEFT} {y}H{RIGHT}"/>')
            rows += [mark(translator, across(count / figures["native"][row]["instructions"]), y)
                     for translator in reversed(TRANSLATORS) if (count := fewest(figures, translator, row))]
            y += LINE
        y += LINE // 2
    axis = [f'<path stroke="#ccc" d="M{across(tick)} {TOP - LINE // 2}V{y - LINE}"/>'
            + text(across(tick), y - 4, f"{tick}×", ' text-anchor="middle"') for tick in TICKS]
    legend = [mark(translator, LEFT + 90 * index, 38) + text(LEFT + 90 * index + 10, 38, translator)
              for index, translator in enumerate(TRANSLATORS)]
    heading = text(10, 16, "Instructions executed, as a multiple of the native arm64 build's. Fewer is better; "
                   "each peer is at its best setting.")
    CHART.write_text("\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 12}" font-family="sans-serif" '
        'font-size="12" fill="#222">', '<rect width="100%" height="100%" fill="#fff"/>',
        heading, *legend, *axis, *rows, "</svg>\n"]), encoding="utf-8")
