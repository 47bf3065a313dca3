"""Measure, and rewrite the figures of docs/performance.md and README.md."""

import argparse
import re
import sys
import textwrap
from collections.abc import Iterable
from pathlib import Path
from statistics import geometric_mean

import dioid

from .baselines import Comparison, blis_version, measure_ratios
from .families import FAMILIES
from .machine import cpu, describe_machine
from .markdown import figure, replace_part, table
from .measure import Result, measure
from .row import OURS, Row

ROUNDS = 7
LOSS = 0.95  # a speed-up between this and 1 is within the noise
DIGITS = 2  # a third digit would be noise too

# The parts that each file has for this program to write.
PARTS = {
    "README.md": ["headlines"],
    "docs/performance.md": ["machine", "peers", "baselines", "losses", "sweeps"],
}
# SuPar takes about ten seconds for a call in the first two rows, and the operators on 16M elements
# take minutes together. The rows with forbidden transitions or sharp scores, and most of those on
# 16-bit floats, compare dioid with itself.
NOT_MEASURED = re.compile(
    r"^8 best, (chain|Eisner)|^\w+, 16M|float16 (?!softmax)"
    r"|a third forbidden|three diagonals|^sharp "
)
HEADLINES = [
    "logsumexp, 256 × 1024",
    "softmax, 256 × 1024",
    "entropy, 256 × 1024",
    "top-8 of 256 × 1024",
    "token log-probability, 256 × 32000",
    "one draw from 151936, top-p 0.9, peaked",
    "log product, 256³",
    "chain marginals, 64 × 40 × 9",
    "chain marginals, 32 × 100 × 32",
    "Viterbi, 64 × 40 × 9",
    "marginals, Eisner 32 × 40",
    "CRF loss and backward",
    "CTC loss and backward, 500 × 16 × 32, 100 labels",
]
# Any other row appears only if it is a loss.
SHOWN = {
    *HEADLINES,
    "logsumexp, 4096 × 4096",
    "logsumexp and backward, 256 × 1024",
    "logsumexp, 4 × 4 × 4, from NumPy",
    "logsumexp, 4 × 4 × 4, from PyTorch",
    "softmax, 8 × 151936",
    "bfloat16 softmax, 64 × 151936",
    "token log-probability with backward, 256 × 32000",
    "one draw from 151936",
    "beam step, best 8 of 4 × 4 × 50257",
    "logcumsumexp, 256 × 1024",
    "sparsemax, 256 × 1024",
    "softmax, 8192 × 32",
    "log-softmax, 256 × 1024",
    "logsumexp, 8192 × 32",
    "softmax, 32 × 50",
    "top-4 of 32 × 50",
    "logsumexp and backward, 32 × 50",
    "LogSemiring in SuPar's chain 32 × 100 × 32",
    "LogSemiring in SuPar's CKY 32 × 40",
    "LogSemiring in SuPar's Eisner 32 × 40",
    "LogSemiring in SuPar's second order 32 × 40",
    "KL, 256 × 1024",
    "KL of near rows, 256 × 1024",
    "log segment sum, 1M in runs of 1 to 16",
    "top-50 of 1 × 50257",
    "merge of 8 × 100, 1024 times",
    "8-best product, 32768 lists",
    "real product, 4096 of 8³",
    "max product, 1024³",
    "log product, 256³, all rejected",
    "masked select, 256K, 50% true",
    "gather, 1M in rows of 256",
    "scatter-add, 1M in rows of 8",
    "padded stack, 64 of 20 to 100 × 256",
    "marginals, chain 32 × 100 × 32",
    "marginals, CKY 32 × 40",
    "best, Eisner 32 × 40",
    "8 best, CKY 32 × 40",
    "entropy, Eisner 32 × 40",
    "chain marginals, 8 × 2000 × 4",
    "chain marginals, 4 × 200 × 360",
    "Viterbi, 8 × 2000 × 4",
    "CRF loss and backward, 64 × 40 × 9, BIO",
    "CRF decode",
    "HMM forward-backward, in float64",
    "matrix-tree marginals, 32 × 40",
    "best spanning tree, 32 × 40",
    "second-order marginals, 32 × 40",
    "second-order best, 32 × 40",
    "semi-Markov marginals, 32 × 100 × 8 × 16, against PyTorch",
    "semi-Markov marginals, 32 × 100 × 8 × 16, against Numba",
    "CTC loss and backward, 1500 × 1 × 32, 400 labels",
    "CTC loss and backward, 200 × 16 × 1024, 40 labels",
    "forced alignment, 1500 frames, 400 labels",
    "lattice marginals, 150,000 arcs, with analysis",
    "lattice marginals, 150,000 arcs",
    "graph marginals, 40,000 arcs, 16 × 150 frames, labels on states",
    "graph marginals, 40,000 arcs, 16 × 150 frames, labels on arcs",
}


def chosen_rows() -> list[Row]:
    rows = [row for family, make in FAMILIES.items() if family != "threads" for row in make()]
    rows = [row for row in rows if not NOT_MEASURED.search(row.name)]
    if missing := SHOWN - {row.name for row in rows}:
        raise LookupError(f"the page shows rows that are not measured: {sorted(missing)}")
    return rows


def loses(result: Result) -> bool:
    return result.least_speedup() < LOSS


def paragraph(text: str) -> str:
    return textwrap.fill(text, 120, break_on_hyphens=False)


def peer_table(results: Iterable[Result]) -> str:
    return table(
        ["Work", "Fastest peer", "Peer's time, µs", "Speed-up from NumPy", "Speed-up from PyTorch"],
        (
            [
                result.row.name,
                result.peer(),
                figure(result.microseconds(result.peer())),
                *(figure(result.speedups().get(name), DIGITS) for name in OURS),
            ]
            for result in results
        ),
    )


def baseline_table(ratios: dict[Comparison, float]) -> str:
    rows = ([each.work, each.baseline, figure(ratio, DIGITS)] for each, ratio in ratios.items())
    return table(["Work", "Baseline", "dioid's speed over the baseline's"], rows)


def losses(results: list[Result], ratios: dict[Comparison, float]) -> str:
    lost = sorted(filter(loses, results), key=Result.least_speedup)
    text = f"A loss is a speed-up under {LOSS}. Of the {len(results)} rows outside the sweeps, "
    text += f"these are the losses:\n\n{peer_table(lost)}" if lost else "none is a loss."
    in_c = [each.work for each, ratio in ratios.items() if each.same_work and ratio < LOSS]
    if in_c:
        text += "\n\n" + paragraph(
            f"Against C code for the same work, dioid loses at: {'; '.join(in_c)}."
        )
    return text


def sweep_table(results: list[Result]) -> str:
    sweeps: dict[str, dict[str, Result]] = {}
    for result in sorted(results, key=Result.least_speedup):
        if result.row.sweep:
            sweep, case = result.row.sweep
            sweeps.setdefault(sweep, {})[case] = result
    rows = []
    for sweep, cases in sweeps.items():
        (worst_case, worst), *others = cases.items()
        mean = geometric_mean(result.least_speedup() for result in cases.values())
        other_losses = ", ".join(case for case, result in others if loses(result))
        least = figure(worst.least_speedup(), DIGITS)
        rows.append([sweep, figure(mean, DIGITS), worst_case, worst.peer(), least, other_losses])
    columns = ["Sweep", "Mean speed-up", "Worst case", "Its peer", "Its speed-up", "Other losses"]
    return table(columns, rows)


def headlines(results: list[Result]) -> str:
    by_name = {result.row.name: result for result in results}
    rows = (
        [name, by_name[name].peer(), f"{figure(by_name[name].least_speedup(), DIGITS)} ×"]
        for name in HEADLINES
    )
    worst = min(results, key=Result.least_speedup)
    note = f"Measured on {cpu()}, on the ISA `{dioid.info()['isa']}`."
    if loses(worst):
        note += (
            f" dioid loses {sum(map(loses, results))} of the {len(results)} cases measured, which"
            f' include awkward shapes and cheap elementwise calls. The worst is "{worst.row.name}",'
            f" at {figure(worst.least_speedup(), DIGITS)} of {worst.peer()}'s speed."
        )
    return f"{table(['Work', 'Against', 'Speed-up'], rows)}\n\n{paragraph(note)}"


def render(results: list[Result], ratios: dict[Comparison, float]) -> dict[str, str]:
    single = [result for result in results if not result.row.sweep]
    return {
        "headlines": headlines(results),
        "machine": paragraph(f"{describe_machine()} The C baseline is BLIS {blis_version()}."),
        "peers": peer_table(each for each in single if each.row.name in SHOWN and not loses(each)),
        "baselines": baseline_table(ratios),
        "losses": losses(single, ratios),
        "sweeps": sweep_table(results),
    }


def rewritten(root: Path, texts: dict[str, str]) -> dict[Path, str]:
    pages = {}
    for file, parts in PARTS.items():
        page = (root / file).read_text(encoding="utf-8")
        for part in parts:
            page = replace_part(page, part, texts.get(part, ""))
        pages[root / file] = page
    return pages


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench --page", description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help="the C++ benchmark")
    parser.add_argument(
        "--root",
        type=Path,
        default=Path(__file__).parents[2],
        help="the checkout whose pages are rewritten",
    )
    options = parser.parse_args()
    rewritten(options.root, {})  # so that a missing marker shows before minutes of measuring
    rows = chosen_rows()
    ratios = measure_ratios(options.binary, dioid.info()["isa"])
    results = []
    for number, row in enumerate(rows, 1):
        results.append(measure(row, "float32", 1, ROUNDS))
        speedup = figure(results[-1].least_speedup())
        print(f"[{number}/{len(rows)}] {row.name}: {speedup}", file=sys.stderr)
    for path, page in rewritten(options.root, render(results, ratios)).items():
        path.write_text(page, encoding="utf-8")
        print(f"Wrote {path}")


if __name__ == "__main__":
    main()
