"""Structures."""

import operator
from collections.abc import Sequence

from .. import _native


def structure_shape(kind: int, shape: Sequence[int]) -> tuple[int, ...]:
    """Return the shape of one structure, given that of a model's first scores."""
    if kind == _native.BINARY_TREE:
        return max(2 * shape[1] - 3, 0), len(shape) - 1
    return (shape[1],)


def check_scores(kind: int, shape: Sequence[int], name: str) -> None:
    if kind == _native.CHAIN:
        fits, wanted = len(shape) == 3, "[B, T, C]"
    else:
        labelled = kind == _native.BINARY_TREE and len(shape) == 4
        fits = len(shape) == 3 + labelled and shape[1] == shape[2] and shape[1] > 0
        wanted = "[B, N, N]" + " or [B, N, N, labels]" * (kind == _native.BINARY_TREE)
    if not fits:
        raise ValueError(f"{name} has shape {list(shape)}, not {wanted}")


def rank_axis(k: int | None) -> tuple[int, ...]:
    if k is not None and operator.index(k) < 0:
        raise ValueError(f"k is {k}, which is negative")
    return () if k is None else (operator.index(k),)
