"""The rows for masks, gathers, scatters and joins."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

import dioid
import dioid.torch

from ..row import Array, Forms, Row, both, values

ELEMENTS = 1 << 20


def random_mask(length: int, fraction: float) -> tuple[Array, torch.Tensor]:
    return both(np.random.default_rng(1).random(length) < fraction)


def masked_select(length: int, fraction: float) -> Callable[[str], Forms]:
    def forms(dtype: str) -> Forms:
        (a, x), (m, mask) = values((length,), dtype), random_mask(length, fraction)
        return {
            "dioid": lambda: dioid.masked_select(a, m),
            "dioid.torch": lambda: dioid.torch.masked_select(x, mask),
            "PyTorch: masked_select": lambda: x.masked_select(mask),
            "PyTorch: index": lambda: x[mask],
            "NumPy: index": lambda: a[m],
            "NumPy: compress": lambda: np.compress(m, a),
        }

    return forms


def masked_scatter(dtype: str) -> Forms:
    (a, x), (m, mask) = values((1 << 18,), dtype), random_mask(1 << 18, 0.5)
    b, y = values((int(m.sum()),), dtype)

    def assigned(where: Array) -> Array:
        result = a.copy()
        result[where] = b
        return result

    return {
        "dioid": lambda: dioid.masked_scatter(a, m, b),
        "dioid.torch": lambda: dioid.torch.masked_scatter(x, mask, y),
        "PyTorch: masked_scatter": lambda: x.masked_scatter(mask, y),
        "NumPy: by the mask": lambda: assigned(m),
        "NumPy: by positions": lambda: assigned(m.nonzero()[0]),
    }


def random_rows(width: int) -> tuple[Array, torch.Tensor]:
    return both(np.random.default_rng(1).integers(ELEMENTS // width, size=ELEMENTS // width))


def gather(width: int) -> Callable[[str], Forms]:
    def forms(dtype: str) -> Forms:
        (a, x), (i, index) = values((ELEMENTS // width, width), dtype), random_rows(width)
        return {
            "dioid": lambda: dioid.take(a, i),
            "dioid.torch": lambda: dioid.torch.take(x, index),
            "PyTorch: index_select": lambda: x.index_select(0, index),
            "NumPy: take": lambda: a.take(i, 0),
        }

    return forms


def scatter_add(width: int) -> Callable[[str], Forms]:
    """All add in place, each to an array of its own."""

    def forms(dtype: str) -> Forms:
        (b, y), (i, index) = values((ELEMENTS // width, width), dtype), random_rows(width)
        a, theirs = b.copy(), b.copy()
        x, by_rows, by_elements = (y.clone() for _ in range(3))
        each = index[:, None].expand_as(y)

        def in_numpy() -> Array:
            np.add.at(theirs, i, b)
            return theirs

        return {
            "dioid": lambda: dioid.scatter_add(a, i, b, out=a),
            "dioid.torch": lambda: dioid.torch.scatter_add(x, index, y, out=x),
            "PyTorch: index_add_": lambda: by_rows.index_add_(0, index, y),
            "PyTorch: scatter_add_": lambda: by_elements.scatter_add_(0, each, y),
            "NumPy: add.at": in_numpy,
        }

    return forms


def concatenate(width: int) -> Callable[[str], Forms]:
    def forms(dtype: str) -> Forms:
        shape = (ELEMENTS // 8 // width, width)
        arrays = [values(shape, dtype)[0] + i for i in range(8)]
        tensors = [torch.tensor(a) for a in arrays]
        return {
            "dioid": lambda: dioid.concatenate(arrays, -1),
            "dioid.torch": lambda: dioid.torch.concatenate(tensors, -1),
            "PyTorch: cat": lambda: torch.cat(tensors, -1),
            "NumPy: concatenate": lambda: np.concatenate(arrays, -1),
        }

    return forms


def padded_stack(dtype: str) -> Forms:
    """Only dioid's forms also make a mask."""
    steps = np.random.default_rng(1).integers(20, 101, 64)
    arrays = [values((length, 256), dtype)[0] for length in steps]
    tensors = [torch.tensor(a) for a in arrays]
    return {
        "dioid": lambda: dioid.stack_padded(arrays).data,
        "dioid.torch": lambda: dioid.torch.stack_padded(tensors).data,
        "PyTorch: pad_sequence": lambda: pad_sequence(tensors, batch_first=True),
    }


def rows() -> Iterator[Row]:
    selections = [
        (f"masked select, {size}, {percent}% true", target, masked_select(length, percent / 100))
        for size, length in (("256K", 1 << 18), ("16M", 1 << 24))
        for percent, target in ((50, 4), (1, 1.5), (99, 1.5))
    ]
    for name, target, forms in [
        *selections,
        ("masked select, 700000, a third true", 3.5, masked_select(700000, 1 / 3)),
        ("masked scatter, 256K, 50% true", 5, masked_scatter),
        ("gather, 1M in rows of 8", 1, gather(8)),
        ("gather, 1M in rows of 256", 1, gather(256)),
        ("scatter-add, 1M in rows of 8", 8, scatter_add(8)),
        ("scatter-add, 1M in rows of 256", 1.2, scatter_add(256)),
        ("concatenate 8, 1M in rows of 8", 1.8, concatenate(8)),
        ("concatenate 8, 1M in rows of 256", None, concatenate(256)),
        ("padded stack, 64 of 20 to 100 × 256", 1.3, padded_stack),
    ]:
        yield Row(name, target, forms, float64_target=None)
