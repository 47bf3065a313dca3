"""The full table that `scripts/bench --peers` prints: every library's time, and the targets."""

from statistics import geometric_mean

from .markdown import figure, line, table
from .measure import Result
from .row import OURS

TIMED = (*OURS, "PyTorch", "NumPy", "SciPy")
COLUMNS = (
    "Work",
    *(f"{library}, µs" for library in TIMED),
    "Fastest peer",
    "Fastest peer, µs",
    *(f"Speed-up of {name}" for name in OURS),
    "Lower speed-up",
    "Target",
)


def table_head(first: Result) -> str:
    threads = f"{first.threads} thread{'s' if first.threads > 1 else ''}"
    return f"### {first.dtype}, {threads}\n\n{table(COLUMNS)}"


def verdict(speedup: float, target: float | None) -> list[str]:
    missed = " (missed)" if target and speedup < target else ""
    return [figure(speedup), f"{target:g}{missed}" if target else ""]


def table_row(result: Result) -> str:
    return line(
        [
            result.row.name,
            *(figure(result.microseconds(library)) for library in TIMED),
            result.peer(),
            figure(result.microseconds(result.peer())),
            *(figure(result.speedups().get(name)) for name in OURS),
            *verdict(result.least_speedup(), result.target),
        ]
    )


def mean_rows(results: list[Result]) -> list[str]:
    """Return a line for each geometric mean, over those of its rows that were measured."""
    lines = []
    for mean in dict.fromkeys(mean for result in results for mean in result.row.means):
        speedups = [result.least_speedup() for result in results if mean in result.row.means]
        name = f"geometric mean of {len(speedups)}: {mean.name}"
        target = mean.target if results[0].threads == 1 else None
        blanks = [""] * (len(COLUMNS) - 3)
        lines.append(line([name, *blanks, *verdict(geometric_mean(speedups), target)]))
    return lines
