"""Time dioid beside its peers, and write every row to peers.md."""

import argparse
import re
from itertools import product
from pathlib import Path

from .families import FAMILIES
from .machine import describe_machine
from .measure import Result, measure
from .report import mean_rows, table_head, table_row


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
    for threads, dtype in product(options.threads, options.dtypes):
        results: list[Result] = []
        for row in chosen:
            result = measure(row, dtype, threads, options.rounds)
            if not results:
                say(f"\n{table_head(result)}")
            results.append(result)
            say(table_row(result))
        for line in mean_rows(results):
            say(line)
    (options.output / "peers.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
    print(f"\nWrote peers.md in {options.output}")


if __name__ == "__main__":
    main()
