"""Results as Markdown tables and as a chart."""

import platform
import re
import subprocess
import textwrap
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean, median

import matplotlib
from matplotlib.figure import Figure

import dioid

from .measure import Result
from .row import OURS

COLUMNS = (*OURS, "PyTorch", "NumPy", "SciPy")
OTHERS = (
    "tropical-gemm",
    "SuPar",
    "pytorch-crf",
    "hmmlearn",
    "all allowed",
    "one thread",
)  # which share a column
PACKAGES = ("dioid", "torch", "numpy", "scipy", "tropical-gemm", "supar", "pytorch-crf", "hmmlearn")


def describe_machine() -> str:
    lscpu = subprocess.run(["lscpu"], env={"LC_ALL": "C"}, capture_output=True, text=True).stdout
    cpu = ", ".join(re.findall(r"^\s*Model name:\s*(.*)", lscpu, re.MULTILINE))
    versions = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    return f"{cpu} ({dioid.info()['isa']}); Python {platform.python_version()}, {versions}"


def title(result: Result) -> str:
    return f"{result.dtype}, {result.threads} thread{'s' if result.threads > 1 else ''}"


def markdown_row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def table_head(first: Result) -> str:
    targets = ["Target"] if first.threads == 1 else []
    columns = ["Work, in µs", *COLUMNS, "Other", "Speed-up", *targets]
    return f"### {title(first)}\n\n{markdown_row(columns)}\n{'|---' * len(columns)}|"


def microseconds(result: Result, library: str) -> str:
    form = result.fastest(library)
    return f"{float(f'{1e6 * median(result.seconds[form]):.3g}'):.7g}" if form else ""


def target_cell(target: float | None, speedup: float) -> str:
    return f"{target:g}{' (missed)' if speedup < target else ''}" if target else ""


def table_row(result: Result) -> str:
    cells = [result.row.name, *(microseconds(result, library) for library in COLUMNS)]
    others = [name for name in OTHERS if result.fastest(name)]
    cells.append("; ".join(f"{name} {microseconds(result, name)}" for name in others))
    speedups = result.speedups().values()
    cells.append("; ".join(f"{speedup:.2f}" for speedup in speedups))
    return markdown_row(cells + [target_cell(result.target, min(speedups))] * (result.threads == 1))


def mean_rows(group: list[Result]) -> list[str]:
    """Over those of their rows that were run."""
    lines = []
    for mean in dict.fromkeys(mean for result in group for mean in result.row.means):
        speedups = [min(result.speedups().values()) for result in group if mean in result.row.means]
        speedup, name = geometric_mean(speedups), f"geometric mean of {len(speedups)}: {mean.name}"
        cells = [name, *[""] * (len(COLUMNS) + 1), f"{speedup:.2f}"]
        lines.append(
            markdown_row(cells + [target_cell(mean.target, speedup)] * (group[0].threads == 1))
        )
    return lines


def draw_chart(groups: list[list[Result]], path: Path) -> None:
    """One panel for each group. A bar is the slower of dioid's two forms."""
    names = [result.row.name for result in groups[0]]
    figure = Figure((4.6 + 2.4 * len(groups), 1.4 + 0.27 * len(names)), layout="constrained")
    machine = textwrap.fill(describe_machine(), 100)
    figure.suptitle(f"Speed-up over the fastest peer\n{machine}", fontsize=9)
    panels = figure.subplots(1, len(groups), sharex=True, sharey=True, squeeze=False)[0]
    for panel, group in zip(panels, groups, strict=True):
        speedups = [min(result.speedups().values()) for result in group]
        colours = ["#3b78b0" if speedup >= 1 else "#c4452f" for speedup in speedups]
        bars = panel.barh(names, [speedup - 1 for speedup in speedups], left=1, color=colours)
        panel.bar_label(bars, [f"{speedup:.1f}" for speedup in speedups], padding=2, fontsize=8)
        panel.set_title(title(group[0]), fontsize=9)
        panel.set_xscale("log")
        panel.set_xticks([1, 3, 10, 30, 100], ["1", "3", "10", "30", "100"])
        panel.axvline(1, color="black", linewidth=0.8)
        panel.tick_params(labelsize=8)
        panel.margins(x=0.2, y=0.02)
    panels[0].invert_yaxis()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "dioid"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
