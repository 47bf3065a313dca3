#!/usr/bin/env python3
"""Fit the polynomials of kernels/common/exp.h by the Remez exchange.

Each minimises the relative error of 1 + c1 r + ... + cn r^n against exp(r) for
|r| <= ln(2) / 2. The constant term is fixed, so that exp(0) is exactly 1.
"""

import struct
from decimal import Decimal, getcontext
from itertools import groupby

getcontext().prec = 60
STEPS = 2000
REACH = Decimal(2).ln() / 2 * Decimal("1.0001")  # rounding can push r just past ln(2) / 2
GRID = [REACH * i / STEPS for i in range(-STEPS, STEPS + 1) if i]


def solve(rows: list[list[Decimal]]) -> list[Decimal]:
    """Solve a linear system given as an augmented matrix."""
    for i in range(len(rows)):
        rows[i:] = sorted(rows[i:], key=lambda row: -abs(row[i]))
        pivot = [value / rows[i][i] for value in rows[i]]
        rows = [[a - row[i] * b for a, b in zip(row, pivot, strict=True)] for row in rows]
        rows[i] = pivot
    return [row[-1] for row in rows]


def error(coefficients: list[Decimal], r: Decimal) -> Decimal:
    """Return the relative error, with its sign flipped below 0, where it must cross zero."""
    value = 1 + sum(c * r**power for power, c in enumerate(coefficients, 1))
    return (value / r.exp() - 1) * (1 if r > 0 else -1)


def fit(degree: int) -> list[Decimal]:
    """Return c1 ... cn."""
    nodes = [GRID[(len(GRID) - 1) * i // degree] for i in range(degree + 1)]
    for _ in range(12):
        rows = [
            [r**power for power in range(1, degree + 1)]
            + [(-1) ** i * r.exp().copy_sign(r), r.exp() - 1]
            for i, r in enumerate(nodes)
        ]
        coefficients = solve(rows)[:-1]
        errors = [(error(coefficients, r), r) for r in GRID]
        runs = groupby(errors, key=lambda pair: pair[0] > 0)
        peaks = [max((abs(e), r) for e, r in run) for _, run in runs]
        while len(peaks) > degree + 1:
            peaks.pop(0 if peaks[0] < peaks[-1] else -1)
        nodes = [r for _, r in peaks]
    return coefficients


def main() -> None:
    for name, code, degree in ("float32", "f", 5), ("float64", "d", 11):
        rounded = [struct.unpack(code, struct.pack(code, float(c)))[0] for c in fit(degree)]
        worst = max(abs(error([Decimal(c) for c in rounded], r)) for r in GRID)
        print(f"{name}, relative error {worst:.2e}:", ", ".join(c.hex() for c in rounded))


if __name__ == "__main__":
    main()
