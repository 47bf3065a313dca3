"""The rows for scans."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

import dioid
import dioid.torch

from ..row import Forms, Row, scores, values


def logcumsumexp(shape: tuple[int, ...], axis: int) -> Callable[[str], Forms]:
    def forms(dtype: str) -> Forms:
        a, x = scores(shape, dtype)
        return {
            "dioid": lambda: dioid.logcumsumexp(a, axis),
            "dioid.torch": lambda: dioid.torch.logcumsumexp(x, axis),
            "PyTorch: logcumsumexp": lambda: torch.logcumsumexp(x, axis),
        }

    return forms


def logcumsumexp_and_gradient(dtype: str) -> Forms:
    x, upstream = scores((256, 1024), dtype)[1].requires_grad_(), values((256, 1024), dtype)[1]

    def both_passes(function: Callable[[torch.Tensor, int], torch.Tensor]) -> Any:
        y = function(x, 1)
        return y, *torch.autograd.grad(y, x, upstream)

    return {
        "dioid.torch": lambda: both_passes(dioid.torch.logcumsumexp),
        "PyTorch: logcumsumexp": lambda: both_passes(torch.logcumsumexp),
    }


def cumsum(dtype: str) -> Forms:
    a, x = values((256, 1024), dtype)
    return {
        "dioid": lambda: dioid.semiring_scan(a, "real"),
        "dioid.torch": lambda: dioid.torch.semiring_scan(x, "real"),
        "PyTorch: cumsum": lambda: torch.cumsum(x, 1),
        "NumPy: cumsum": lambda: np.cumsum(a, 1),
    }


def rows() -> Iterator[Row]:
    yield Row("logcumsumexp, 256 × 1024", 10, logcumsumexp((256, 1024), 1), absolute=True)
    yield Row("logcumsumexp, 256 × 1024, axis 0", None, logcumsumexp((256, 1024), 0), absolute=True)
    yield Row("logcumsumexp, 8192 × 32", None, logcumsumexp((8192, 32), 1), absolute=True)
    yield Row("logcumsumexp, 151936", None, logcumsumexp((151936,), 0), absolute=True)
    yield Row(
        "logcumsumexp and backward, 256 × 1024", None, logcumsumexp_and_gradient, absolute=True
    )
    yield Row("cumsum, 256 × 1024", None, cumsum)
