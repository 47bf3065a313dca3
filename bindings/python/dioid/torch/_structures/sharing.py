"""Scores that the items share, and scores of each item or each step."""

from typing import Any

from torch import Tensor

from ..._rules.structures import STRUCTURES
from .schemas import Scores


def of_item(scores: Scores, item: int, kind: int) -> list[Any]:
    return [
        x if x is None or x.ndim == shared else x[item]
        for x, shared in zip(scores, STRUCTURES[kind].shared_ranks, strict=True)
    ]


def _repeated(x: Tensor, other: Tensor, shared: int) -> Tensor:
    """Give `x` the axes of the batch and of the steps that `other` has."""
    if x.ndim >= other.ndim:
        return x
    if x.ndim > shared:
        x = x.unsqueeze(1)
    return x.expand(*other.shape[:-shared], *x.shape[-shared:])


def in_same_shapes(p: Scores, q: Scores, kind: int) -> tuple[list[Any], list[Any]]:
    """Repeat what one of two models shares, and the other has for each item or step."""
    ours, theirs = list(p), list(q)
    for i, shared in enumerate(STRUCTURES[kind].shared_ranks):
        if i > 0 and p[i] is not None and q[i] is not None:
            ours[i] = _repeated(p[i], q[i], shared)
            theirs[i] = _repeated(q[i], p[i], shared)
    return ours, theirs
