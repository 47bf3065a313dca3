"""Markdown tables, and the parts of a page that a program writes."""

import re
from collections.abc import Iterable, Sequence


def figure(value: float | None, digits: int = 3) -> str:
    """Round to significant digits, and write the result without an exponent."""
    if value is None:
        return ""
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    return f"{float(f'{mantissa}e{exponent}'):,.{max(0, digits - 1 - int(exponent))}f}"


def line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def table(columns: Sequence[str], rows: Iterable[Sequence[str]] = ()) -> str:
    return "\n".join([line(columns), "|---" * len(columns) + "|", *map(line, rows)])


def replace_part(page: str, name: str, text: str) -> str:
    """Put `text` between the page's comments `<!-- measured: name -->` and `<!-- end -->`."""
    start, end = f"<!-- measured: {name} -->", "<!-- end -->"
    page, count = re.subn(
        f"{start}.*?{end}", lambda _: f"{start}\n\n{text}\n\n{end}", page, flags=re.DOTALL
    )
    if count != 1:
        raise ValueError(f"the page needs exactly one {start}, with {end} after it")
    return page
