"""The shapes that each structure takes and returns.

The rest of the package looks a structure up in `STRUCTURES`, by its `kind`: the C library's
constant. `shape` is always that of the model's first array of scores, batch first.
"""

import operator
from collections.abc import Sequence
from typing import Protocol

from .. import _native
from .shapes import Shape


class StructureRules(Protocol):
    extra_positions: int
    """An item of length n fills n + extra_positions entries of axis 1 of the scores."""

    def check_scores(self, shape: Sequence[int], name: str) -> None:
        """Raise ValueError unless the structure takes scores of this shape."""

    def structure_shape(self, shape: Sequence[int]) -> Shape:
        """Return the shape of one decoded structure of one item."""


def _bad_shape(name: str, shape: Sequence[int], expected: str) -> ValueError:
    return ValueError(f"{name} has shape {list(shape)}, not {expected}")


class _Chain:
    extra_positions = 0

    def check_scores(self, shape: Sequence[int], name: str) -> None:
        if len(shape) != 3:
            raise _bad_shape(name, shape, "[B, T, C]")

    def structure_shape(self, shape: Sequence[int]) -> Shape:
        return (shape[1],)  # a tag for each token


class _BinaryTree:
    extra_positions = 1  # n words lie between n + 1 fenceposts

    def check_scores(self, shape: Sequence[int], name: str) -> None:
        if len(shape) not in (3, 4) or shape[1] != shape[2] or shape[1] == 0:
            raise _bad_shape(name, shape, "[B, N, N] or [B, N, N, labels]")

    def structure_shape(self, shape: Sequence[int]) -> Shape:
        return max(2 * shape[1] - 3, 0), len(shape) - 1  # (i, j) or (i, j, label) for each span


class _DependencyTree:
    extra_positions = 1  # the root

    def check_scores(self, shape: Sequence[int], name: str) -> None:
        if len(shape) != 3 or shape[1] != shape[2] or shape[1] == 0:
            raise _bad_shape(name, shape, "[B, N, N]")

    def structure_shape(self, shape: Sequence[int]) -> Shape:
        return (shape[1],)  # a head for each position


STRUCTURES: dict[int, StructureRules] = {
    _native.CHAIN: _Chain(),
    _native.BINARY_TREE: _BinaryTree(),
    _native.DEPENDENCY_TREE: _DependencyTree(),
    _native.DEPENDENCY_FOREST: _DependencyTree(),
}


def rank_axis(k: int | None) -> Shape:
    """Return the axis that k structures of an item lie along: (k,), or () if `k` is None."""
    if k is not None and operator.index(k) < 0:
        raise ValueError(f"k is {k}, which is negative")
    return () if k is None else (operator.index(k),)
