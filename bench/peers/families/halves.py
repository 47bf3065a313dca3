"""The rows for 16-bit logits over a language model's vocabulary.

Their inputs are the same whatever type a run asks for, so they have targets only in float32.
"""

from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType
from typing import Any

import ml_dtypes
import numpy as np
import torch

import dioid
import dioid.torch

from ..row import Array, Forms, Row

SHAPE = (64, 151936)
HALVES: dict[str, Any] = {"bfloat16": ml_dtypes.bfloat16, "float16": np.float16}

CALLS: dict[str, Callable[[ModuleType, Any, Any], Any]] = {
    "logsumexp": lambda package, p, q: package.logsumexp(p, 1),
    "entropy": lambda package, p, q: package.entropy(p),
    "KL": lambda package, p, q: package.kl_divergence(p, q),
    "top-50": lambda package, p, q: package.topk(p, 50),
}


def logits(half: str, seed: int) -> tuple[Array, torch.Tensor, Array]:
    """Return the same values as a 16-bit array, as a 16-bit tensor, and in float32."""
    a = np.random.default_rng(seed).standard_normal(SHAPE, np.float32).astype(HALVES[half])
    wide = a.astype(np.float32)
    return a, torch.tensor(wide).to(getattr(torch, half)), wide


def against_float32(name: str, half: str, _: str) -> Forms:
    call, (a, x, wide_a), (b, y, wide_b) = CALLS[name], logits(half, 0), logits(half, 1)
    return {
        "dioid": lambda: call(dioid, a, b),
        "dioid.torch": lambda: call(dioid.torch, x, y),
        "dioid on float32": lambda: call(dioid, wide_a, wide_b),
    }


def softmax(half: str, _: str) -> Forms:
    a, x, _wide = logits(half, 0)
    return {
        "dioid": lambda: dioid.softmax(a, 1),
        "dioid.torch": lambda: dioid.torch.softmax(x, 1),
        "PyTorch: softmax": lambda: torch.softmax(x, 1),
    }


def as_float32(result: Array) -> Array:
    return result if result.dtype.kind == "i" else result.astype(np.float32)


def rows() -> Iterator[Row]:
    for half in HALVES:
        # Two roundings to 16 bits may differ by one place, which is this many of float32's.
        epsilons = 2.0 ** (23 - ml_dtypes.finfo(HALVES[half]).nmant)
        row = partial(Row, float64_target=None, epsilons=epsilons, compared=as_float32)
        for name in CALLS:
            yield row(f"{half} {name}, 64 × 151936", 0.9, partial(against_float32, name, half))
        # In float16 most of these probabilities are subnormal, and have few digits.
        yield row(
            f"{half} softmax, 64 × 151936", 1.5, partial(softmax, half), absolute=half == "float16"
        )
