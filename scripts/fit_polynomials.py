#!/usr/bin/env python3
"""Fit the polynomials of kernels/common by the Remez exchange, and print them highest term first.

Each stands for the tail of a series whose first terms are exact, and minimises the relative error
of the whole.
"""

import struct
from collections.abc import Iterator
from decimal import Decimal, getcontext
from itertools import groupby, pairwise
from typing import NamedTuple

getcontext().prec = 60
STEPS = 2000
MARGIN = Decimal("1.0001")  # rounding can push an argument just past its range
REMAINDERS = [Decimal(2).ln() / 2 * MARGIN * i / STEPS for i in range(-STEPS, STEPS + 1) if i]


class Point(NamedTuple):
    x: Decimal
    tail: Decimal
    weight: Decimal  # turns an error in the tail into a relative one in the whole


def exp() -> Iterator[Point]:
    """exp(r) = 1 + r P(r), for |r| <= ln(2) / 2."""
    return (Point(r, (r.exp() - 1) / r, abs(r) / r.exp()) for r in REMAINDERS)


def expm1() -> Iterator[Point]:
    """exp(r) - 1 = r + r^2 P(r), for the same r."""
    return (Point(r, (r.exp() - 1 - r) / r**2, r**2 / abs(r.exp() - 1)) for r in REMAINDERS)


def log() -> Iterator[Point]:
    """log((1 + s) / (1 - s)) = 2 s + 2 s^3 / 3 + s^5 P(s^2), where that ratio is at most sqrt 2."""
    for i in range(1, STEPS + 1):
        s = (3 - Decimal(8).sqrt()) * MARGIN * i / STEPS
        whole = ((1 + s) / (1 - s)).ln()
        yield Point(s**2, (whole - 2 * s - 2 * s**3 / 3) / s**5, s**5 / whole)


def solve(rows: list[list[Decimal]]) -> list[Decimal]:
    """Solve a linear system given as an augmented matrix."""
    for i in range(len(rows)):
        rows[i:] = sorted(rows[i:], key=lambda row: -abs(row[i]))
        pivot = [value / rows[i][i] for value in rows[i]]
        rows = [[a - row[i] * b for a, b in zip(row, pivot, strict=True)] for row in rows]
        rows[i] = pivot
    return [row[-1] for row in rows]


def error(coefficients: list[Decimal], at: Point) -> Decimal:
    return (sum(c * at.x**power for power, c in enumerate(coefficients)) - at.tail) * at.weight


def fit(grid: list[Point], terms: int) -> list[Decimal]:
    nodes = [grid[(len(grid) - 1) * (i + 1) // (terms + 1)] for i in range(terms + 1)]
    for _ in range(16):
        rows = [
            [at.x**power for power in range(terms)] + [(-1) ** i / at.weight, at.tail]
            for i, at in enumerate(nodes)
        ]
        coefficients = solve(rows)[:-1]
        errors = [(error(coefficients, at), at) for at in grid]
        runs = groupby(errors, key=lambda pair: pair[0] > 0)
        peaks = [max((abs(e), at) for e, at in run) for _, run in runs]
        while len(peaks) > terms + 1:
            peaks.pop(0 if peaks[0] < peaks[-1] else -1)
        nodes = [at for _, at in peaks]
    return coefficients


def print_log_table() -> None:
    """The table of precise_log.h. Each inverse has so few bits that m * inverse - 1 is exact."""

    def of_bits(bits: int) -> Decimal:
        return Decimal(struct.unpack("f", struct.pack("I", bits))[0])

    edges = [of_bits(0x3F360000 + (i << 18)) for i in range(33)]
    inverses = []
    for low, high in pairwise(edges):
        steps = 32 if low < 1 else 64
        inverses.append(Decimal(round(2 / (low + high) * steps)) / steps)
        assert max(1 - low * inverses[-1], high * inverses[-1] - 1) < Decimal(1) / 32
    highs = [Decimal(round(-c.ln() * 2**16)) / 2**16 for c in inverses]
    lows = [-c.ln() - high for c, high in zip(inverses, highs, strict=True)]
    for name, column in ("inverses", inverses), ("high logs", highs), ("low logs", lows):
        print(f"{name}:", ", ".join(rounded("f", x).hex() for x in column))


def rounded(code: str, x: Decimal) -> float:
    return float(struct.unpack(code, struct.pack(code, float(x)))[0])


def main() -> None:
    for function, counts in (exp, (5, 11)), (expm1, (5, 11)), (log, (3, 7)):
        grid = list(function())
        for name, code, terms in zip(("float32", "float64"), "fd", counts, strict=True):
            kept = [rounded(code, c) for c in fit(grid, terms)]
            worst = max(abs(error([Decimal(c) for c in kept], at)) for at in grid)
            print(f"{function.__name__} in {name}, relative error {worst:.2e}:")
            print(", ".join(c.hex() for c in reversed(kept)))
    print_log_table()


if __name__ == "__main__":
    main()
