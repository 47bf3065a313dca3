"""Time dioid beside its peers, and write peers.md and peers.svg."""

import argparse
import re
from itertools import product
from pathlib import Path

from . import elementwise, movement, products, reductions, shapes, structures
from .measure import Result, measure
from .report import describe_machine, draw_chart, mean_rows, table_head, table_row

FAMILIES = {
    "reductions": reductions.rows,
    "products": products.rows,
    "movement": movement.rows,
    "elementwise": elementwise.rows,
    "structures": structures.rows,
    "shapes": shapes.rows,
    "threads": shapes.thread_rows,
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench --peers", description=__doc__)
    types, folder = ["float32", "float64"], Path(__file__).parents[2] / "build" / "peers"
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=FAMILIES)
    parser.add_argument("--filter", default="", help="a regular expression for the rows' names")
    parser.add_argument("--dtypes", nargs="+", choices=types, default=types)
    parser.add_argument("--threads", nargs="+", type=positive, default=[1, 2])
    parser.add_argument("--rounds", type=positive, default=15, help="turns for each contender")
    parser.add_argument("--output", type=Path, default=folder, help="default: build/peers")
    options = parser.parse_args()
    rows = [row for family in options.families for row in FAMILIES[family]()]
    chosen = [row for row in rows if re.search(options.filter, row.name)]
    if not chosen:
        parser.error(f"no row matches {options.filter!r}")
    options.output.mkdir(parents=True, exist_ok=True)

    lines: list[str] = []

    def say(line: str) -> None:
        lines.append(line)
        print(line, flush=True)

    say(describe_machine())
    groups: list[list[Result]] = []
    for threads, dtype in product(options.threads, options.dtypes):
        groups.append([])
        for row in chosen:
            result = measure(row, dtype, threads, options.rounds)
            if not groups[-1]:
                say(f"\n{table_head(result)}")
            groups[-1].append(result)
            say(table_row(result))
        for line in mean_rows(groups[-1]):
            say(line)
    (options.output / "peers.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
    draw_chart(groups, options.output / "peers.svg")
    print(f"\nWrote peers.md and peers.svg in {options.output}")


if __name__ == "__main__":
    main()
