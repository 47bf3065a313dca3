"""The rows for elementwise operators.

Forward, all write to a given output. Backward, both sides go through autograd.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.special
import torch

import dioid
import dioid.torch
from dioid._operators import OPERATORS

from .row import Array, Forms, Row

SIDES = {"64K": 256, "16M": 4096}
TRANSCENDENTAL = ("exp", "log", "log2", "sin", "cos", "tanh", "sigmoid", "softplus")
POSITIVE = ("power", "sqrt", "rsqrt", "log", "log2", "log1p")
COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
STEPPED = ("sign", "ceil", "floor")

IN_TORCH: dict[str, Callable[..., Any]] = {
    "cube": lambda x, **out: torch.pow(x, 3, **out),
    "softplus": lambda x, **out: torch.nn.functional.softplus(x, **out),
}
IN_NUMPY: dict[str, Callable[..., Any]] = {
    "cube": lambda x, out: np.multiply(np.square(x, out=out), x, out=out),
    "rsqrt": lambda x, out: np.reciprocal(np.sqrt(x, out=out), out=out),
    "sigmoid": scipy.special.expit,
    "softplus": lambda x, out: np.logaddexp(0, x, out=out),
}


def in_torch(name: str) -> Callable[..., Any]:
    return IN_TORCH.get(name) or getattr(torch, OPERATORS[name].in_c)


def in_numpy(name: str) -> Callable[..., Any]:
    return IN_NUMPY.get(name) or getattr(np, name)


def operands(name: str, size: str, dtype: str, layout: str = "") -> list[Array]:
    side, generator = SIDES[size], np.random.default_rng(0)
    a = generator.uniform(0.1 if name in POSITIVE else -4, 4, (side, side)).astype(dtype)
    if len(OPERATORS[name].example) == 1:
        return [a]
    b = generator.uniform(0.1, 4, (side, side)).astype(dtype)
    return [a, {"row": b[0].copy(), "column": b[:, :1].copy(), "transposed": b.T}.get(layout, b)]


def tensors(arrays: list[Array]) -> list[torch.Tensor]:
    return [torch.from_numpy(a).clone() for a in arrays]


def forward(name: str, size: str, layout: str, dtype: str) -> Forms:
    arrays = operands(name, size, dtype, layout)
    out = np.empty(arrays[0].shape, bool if name in COMPARISONS else dtype)
    return {
        "dioid": partial(getattr(dioid, name), *arrays, out=out),
        "PyTorch": partial(in_torch(name), *tensors(arrays), out=torch.tensor(out)),
        "SciPy" if name == "sigmoid" else "NumPy": partial(in_numpy(name), *arrays, out=out),
    }


def accumulated(name: str, size: str, dtype: str) -> Forms:
    """The peers have a temporary ready."""
    arrays = operands(name, size, dtype)
    ours, theirs, term = (np.full_like(arrays[0], 1000) for _ in range(3))
    *given, total, temporary = tensors([*arrays, ours, term])
    of_torch, of_numpy = in_torch(name), in_numpy(name)
    return {
        "dioid": partial(getattr(dioid, name), *arrays, out=ours, accumulate=True),
        "PyTorch": lambda: total.add_(of_torch(*given, out=temporary)),
        "NumPy": lambda: np.add(theirs, of_numpy(*arrays, out=term), out=theirs),
    }


def backward(name: str, size: str, layout: str, dtype: str) -> Forms:
    """The upstream gradient is positive, so that its sums can be compared relatively."""
    given = [x.requires_grad_() for x in tensors(operands(name, size, dtype, layout))]
    upstream = torch.rand_like(given[0])
    functions = {"dioid.torch": getattr(dioid.torch, name), "PyTorch": in_torch(name)}
    return {
        library: partial(torch.autograd.grad, function(*given), given, upstream, retain_graph=True)
        for library, function in functions.items()
    }


def rows() -> Iterator[Row]:
    def row(name: str, target: float | None, forms: Callable[[str], Forms], *means: str) -> Row:
        return Row(name, target, forms, target, means, absolute=True)

    for size in SIDES:
        for name in OPERATORS:
            means = [f"operators, {size}"]
            means += ["transcendental, 64K"] * (name in TRANSCENDENTAL and size == "64K")
            yield row(f"{name}, {size}", 0.9, partial(forward, name, size, ""), *means)
        for layout in "row", "column", "transposed":
            for name in "add", "multiply":
                yield row(f"{name}, {size}, b {layout}", 1, partial(forward, name, size, layout))
        for name in OPERATORS:
            if name in COMPARISONS:
                continue
            forms = partial(accumulated, name, size)
            yield row(f"{name}, {size}, accumulated", None, forms, f"accumulated, {size}")
        for name in OPERATORS:
            if name in COMPARISONS + STEPPED:
                continue
            forms = partial(backward, name, size, "")
            yield row(f"{name}, {size}, backward", None, forms, f"backward, {size}")
