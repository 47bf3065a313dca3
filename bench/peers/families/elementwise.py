"""The rows for elementwise operators.

Forward, all forms write to a given output. Backward, both sides go through autograd. Alignment and
4 KiB aliasing matter more than the code does in the cheap rows, so all forms work in the same
memory, which PyTorch allocates.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
import scipy.special
import torch

import dioid
import dioid.torch
from dioid._rules.elementwise import OPERATORS

from ..row import Array, Forms, Mean, Row, values
from .compiled import in_jax, in_onnx_runtime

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


def aligned(a: Array, dtype: str) -> Array:
    return torch.from_numpy(a.astype(dtype)).clone().numpy()


def operands(name: str, size: str, dtype: str, layout: str = "") -> list[Array]:
    side, generator = SIDES[size], np.random.default_rng(0)
    a = aligned(generator.uniform(0.1 if name in POSITIVE else -4, 4, (side, side)), dtype)
    if len(OPERATORS[name].example) == 1:
        return [a]
    shape = {"row": (side,), "column": (side, 1)}.get(layout, (side, side))
    b = aligned(generator.uniform(0.1, 4, shape), dtype)
    return [a, b.T if layout == "transposed" else b]


def tensors(arrays: list[Array]) -> list[torch.Tensor]:
    return [torch.from_numpy(a) for a in arrays]


def forward(name: str, size: str, layout: str, dtype: str) -> Forms:
    arrays = operands(name, size, dtype, layout)
    out = aligned(arrays[0], "bool" if name in COMPARISONS else dtype)
    return {
        "dioid": partial(getattr(dioid, name), *arrays, out=out),
        "PyTorch": partial(in_torch(name), *tensors(arrays), out=torch.from_numpy(out)),
        "SciPy" if name == "sigmoid" else "NumPy": partial(in_numpy(name), *arrays, out=out),
    }


def accumulated(name: str, size: str, dtype: str) -> Forms:
    """Each form adds to its own array. The peers take two steps, with a temporary that is ready."""
    arrays = operands(name, size, dtype)
    ours, theirs, third, term = (aligned(np.full(arrays[0].shape, 1000), dtype) for _ in range(4))
    *given, total, temporary = tensors([*arrays, third, term])
    of_torch, of_numpy = in_torch(name), in_numpy(name)
    return {
        "dioid": partial(getattr(dioid, name), *arrays, out=ours, accumulate=True),
        "PyTorch": lambda: total.add_(of_torch(*given, out=temporary)),
        "NumPy": lambda: np.add(theirs, of_numpy(*arrays, out=term), out=theirs),
    }


def backward(name: str, size: str, dtype: str) -> Forms:
    given = [x.requires_grad_() for x in tensors(operands(name, size, dtype))]
    upstream = torch.rand_like(given[0])
    functions = {"dioid.torch": getattr(dioid.torch, name), "PyTorch": in_torch(name)}
    return {
        library: partial(torch.autograd.grad, function(*given), given, upstream, retain_graph=True)
        for library, function in functions.items()
    }


def against_compiled(name: str, dtype: str) -> Forms:
    a, x = values((50000,), dtype)
    return {
        "dioid": partial(getattr(dioid, name), a),
        "PyTorch": getattr(x, name),
        "NumPy": partial(in_numpy(name), a),
        **in_onnx_runtime(name.title(), a),
        **in_jax(getattr(jax.numpy, name), a),
    }


def rows() -> Iterator[Row]:
    for name in "exp", "log":
        yield Row(f"{name} of 50000", 1.1, partial(against_compiled, name), absolute=True)

    row = partial(Row, absolute=True)
    transcendental = Mean("exp to softplus, 64K", 1.3)
    for size in SIDES:
        sweep = f"operators, {size}"
        for name in OPERATORS:
            means: tuple[Mean, ...] = (transcendental,) * (name in TRANSCENDENTAL and size == "64K")
            forms = partial(forward, name, size, "")
            yield row(f"{name}, {size}", 0.9, forms, 0.9, means, sweep=(sweep, name))
        for layout in "row", "column", "transposed":
            forms = partial(forward, "add", size, layout)
            yield row(f"add, {size}, b {layout}", 1, forms, 1, sweep=(sweep, f"add ({layout})"))
        for title, make, target, left_out in (
            ("accumulated", accumulated, 1.4, COMPARISONS),
            ("backward", backward, 1.5, COMPARISONS + STEPPED),
        ):
            means = Mean(f"{title}, {size}", None), Mean(f"{title}, both sizes", target)
            for name in OPERATORS:
                if name not in left_out:
                    forms, case = partial(make, name, size), (f"{sweep}, {title}", name)
                    yield row(f"{name}, {size}, {title}", None, forms, None, means, sweep=case)
