"""The rows for calls from PyTorch that are so small that their time is mostly the binding's."""

from collections.abc import Iterator

import torch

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


def rows() -> Iterator[Row]:
    for name, target, forms in [
        ("add, 4 × 16", 0.6, add),
        ("concatenate 3, 4 × 16", 0.6, concatenate),
        ("softmax, 32 × 50", 1.2, softmax),
        ("top-4 of 32 × 50", 1.5, topk),
        ("logsumexp and backward, 32 × 50", 1.2, logsumexp_and_gradient((32, 50))),
    ]:
        yield Row(name, target, forms, float64_target=None)
