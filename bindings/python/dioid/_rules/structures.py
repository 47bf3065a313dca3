"""The shapes that each structure takes and returns.

The rest of the package looks a structure up in `STRUCTURES`, by its `kind`: the C library's
constant. `shape` is always that of the model's first array of scores, batch first.
"""

import operator
from collections.abc import Sequence
from typing import Any

from .. import _native
from .shapes import Shape


class StructureRules:
    """The defaults are those of a chain."""

    first_shape = "[B, T, C]"
    extra_positions = 0
    """An item of length n fills n + extra_positions entries of axis 1 of the scores."""
    shared_ranks = 0, 2, 1, 1
    """Each array's rank if the items share it. With a higher one, it starts with the batch."""

    def takes(self, shape: Sequence[int]) -> bool:
        return len(shape) == 3

    def check_scores(self, shape: Sequence[int], name: str) -> None:
        if not self.takes(shape):
            raise ValueError(f"{name} has shape {list(shape)}, not {self.first_shape}")

    def structure_shape(self, scores: Sequence[Any]) -> Shape:
        """Return the shape of one decoded structure of one item, given all arrays of scores."""
        return (scores[0].shape[1],)  # a tag for each token, or a head for each position


class _DependencyTree(StructureRules):
    first_shape = "[B, N, N]"
    extra_positions = 1  # the root

    def takes(self, shape: Sequence[int]) -> bool:
        return len(shape) == 3 and shape[1] == shape[2] and shape[1] != 0


class _SiblingTree(_DependencyTree):
    shared_ranks = 0, 0, 0, 0


class _SegmentsByLength(StructureRules):
    first_shape = "[B, T, K, C]"

    def takes(self, shape: Sequence[int]) -> bool:
        return len(shape) == 4 and (shape[2] != 0 or shape[1] == 0)

    def structure_shape(self, scores: Sequence[Any]) -> Shape:
        return scores[0].shape[1], 3  # (first, last, label) for up to a segment for each token


class _Segments(_SegmentsByLength):
    first_shape = "[B, T, T, C]; for [B, T, K, C], pass by_length=True"

    def takes(self, shape: Sequence[int]) -> bool:
        return len(shape) == 4 and shape[1] == shape[2]


class _BinaryTree(StructureRules):
    first_shape = "[B, N, N] or [B, N, N, labels]"
    extra_positions = 1  # n words lie between n + 1 fenceposts

    def takes(self, shape: Sequence[int]) -> bool:
        return len(shape) in (3, 4) and shape[1] == shape[2] and shape[1] != 0

    def structure_shape(self, scores: Sequence[Any]) -> Shape:
        shape = scores[0].shape
        return max(2 * shape[1] - 3, 0), len(shape) - 1  # (i, j) or (i, j, label) for each span


class _Frames(StructureRules):
    first_shape = "[B, T, C] or [T, C]"


class _Lattice(StructureRules):
    first_shape = "[B, A] or [A]"
    shared_ranks = 0, 1, 1, 0

    def takes(self, shape: Sequence[int]) -> bool:
        return len(shape) == 2

    def structure_shape(self, scores: Sequence[Any]) -> Shape:
        return scores[1].shape[-1], 2  # (state, arc) for up to every state


class _FrameGraph(_Frames):
    shared_ranks = 0, 1, 1, 1

    def structure_shape(self, scores: Sequence[Any]) -> Shape:
        return scores[0].shape[1] + 1, 3  # (state, arc, label) for each frame, and the last state


STRUCTURES: dict[int, StructureRules] = {
    _native.CHAIN: StructureRules(),
    _native.BINARY_TREE: _BinaryTree(),
    _native.DEPENDENCY_TREE: _DependencyTree(),
    _native.DEPENDENCY_FOREST: _DependencyTree(),
    _native.SPANNING_TREE: _DependencyTree(),
    _native.SPANNING_FOREST: _DependencyTree(),
    _native.SIBLING_TREE: _SiblingTree(),
    _native.SIBLING_FOREST: _SiblingTree(),
    _native.SEMI_MARKOV: _Segments(),
    _native.SEMI_MARKOV_BY_LENGTH: _SegmentsByLength(),
    _native.CTC: _Frames(),
    _native.LATTICE: _Lattice(),
    _native.FRAME_GRAPH: _FrameGraph(),
}


def rank_axis(k: int | None) -> Shape:
    """Return the axis that k structures of an item lie along: (k,), or () if `k` is None."""
    if k is not None and operator.index(k) < 0:
        raise ValueError(f"k is {k}, which is negative")
    return () if k is None else (operator.index(k),)
