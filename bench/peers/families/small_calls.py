"""The rows for calls from PyTorch that are so small that their time is mostly the binding's."""

from collections.abc import Iterator

import torch
from torch.nn.utils.rnn import pad_sequence

import dioid.torch

from ..row import Forms, Row, scores
from .reduce import logsumexp_and_gradient


def add(dtype: str) -> Forms:
    x, y = (scores((4, 16), dtype, seed)[1] for seed in (0, 1))
    return {"dioid.torch": lambda: dioid.torch.add(x, y), "PyTorch": lambda: torch.add(x, y)}


def concatenate(dtype: str) -> Forms:
    parts = [scores((4, 16), dtype, seed)[1] for seed in range(3)]
    return {
        "dioid.torch": lambda: dioid.torch.concatenate(parts),
        "PyTorch": lambda: torch.cat(parts),
    }


def softmax(dtype: str) -> Forms:
    x = scores((32, 50), dtype)[1]
    return {"dioid.torch": lambda: dioid.torch.softmax(x, 1), "PyTorch": lambda: x.softmax(1)}


def topk(dtype: str) -> Forms:
    x = scores((32, 50), dtype)[1]
    return {"dioid.torch": lambda: dioid.torch.topk(x, 4), "PyTorch": lambda: x.topk(4)}


def masked_fill(dtype: str) -> Forms:
    x = scores((32, 50), dtype)[1]
    mask = x < 0
    return {
        "dioid.torch": lambda: dioid.torch.masked_fill(x, mask, -1e9),
        "PyTorch": lambda: x.masked_fill(mask, -1e9),
    }


def gather(dtype: str) -> Forms:
    x = scores((32, 50), dtype)[1]
    at = x.topk(4).indices
    return {
        "dioid.torch": lambda: dioid.torch.take_along_dim(x, at),
        "PyTorch": lambda: x.gather(1, at),
    }


def scatter_add(dtype: str) -> Forms:
    x, source = scores((32, 50), dtype)[1], scores((20, 50), dtype, 1)[1]
    at = torch.arange(20) * 7 % 32
    return {
        "dioid.torch": lambda: dioid.torch.scatter_add(x, at, source),
        "PyTorch": lambda: x.index_add(0, at, source),
    }


def padded_stack(dtype: str) -> Forms:
    parts = [scores((length,), dtype)[1] for length in range(10, 50, 5)]
    return {
        "dioid.torch": lambda: dioid.torch.stack_padded(parts, value=-1).data,
        "PyTorch": lambda: pad_sequence(parts, batch_first=True, padding_value=-1),
    }


def rows() -> Iterator[Row]:
    for name, target, forms in [
        ("add, 4 × 16", 0.6, add),
        ("concatenate 3, 4 × 16", 0.6, concatenate),
        ("softmax, 32 × 50", 1.2, softmax),
        ("top-4 of 32 × 50", 1.5, topk),
        ("logsumexp and backward, 32 × 50", 1.2, logsumexp_and_gradient((32, 50))),
        ("masked fill, 32 × 50", None, masked_fill),
        ("gather 4 of each row, 32 × 50", None, gather),
        ("scatter-add 20 rows to 32 × 50", None, scatter_add),
        ("padded stack, 8 of 10 to 45", None, padded_stack),
    ]:
        yield Row(name, target, forms, float64_target=None)
