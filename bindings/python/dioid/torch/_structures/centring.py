"""Taking large constants out of the scores, for the derivatives that are written in PyTorch.

The kernels do the same by themselves. A constant that every structure has changes no probability,
but a mask of -1e9 on all tags of a token would round away the other scores in every sum.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ... import _native
from ..._rules.structures import STRUCTURES
from . import layouts

LARGE = 256


def _constant(x: Tensor, dims: Sequence[int], members: Tensor | None = None) -> Tensor:
    """Return the maximum of the `members` along `dims`, or 0 unless it is large and finite."""
    values = x.detach() if members is None else x.detach().where(members, -torch.inf)
    top = values.amax(tuple(dims), keepdim=True)
    return top.where(top.isfinite() & (top.abs() > LARGE), 0)


def _without_top(x: Tensor, dims: Sequence[int], members: Tensor | None = None) -> Tensor:
    constant = _constant(x, dims, members)
    return x - (constant if members is None else constant * members)


def _chain(x: Tensor, _: Tensor) -> Tensor:
    return _without_top(x, [2])


def _binary_tree(x: Tensor, lengths: Tensor) -> Tensor:
    ends = torch.arange(x.shape[1], device=x.device)
    width, inside = ends - ends[:, None], ends <= lengths
    labelled = x if x.ndim == 4 else x.unsqueeze(3)
    for members, dims in [
        (width == 1, [2, 3]),
        (width == lengths, [1, 2, 3]),
        ((width > 1) & (width < lengths), [1, 2, 3]),
    ]:
        labelled = _without_top(labelled, dims, (members & inside).unsqueeze(3))
    return labelled.view_as(x)


def _dependency_tree(x: Tensor, lengths: Tensor, multiroot: bool) -> Tensor:
    heads = torch.arange(x.shape[1], device=x.device)
    words = heads[:, None]
    arcs = (heads != words) & (heads <= lengths) & (words <= lengths) & (words > 0)
    if multiroot:
        return _without_top(x, [2], arcs)
    # A word's constant is that of its arcs from other words. Its arc from the root loses it too.
    x = x - _constant(x, [2], arcs & (heads > 0))
    return _without_top(x, [1], arcs & (heads == 0))


def _segments(x: Tensor, lengths: Tensor, by_length: bool) -> Tensor:
    """The segments that cover a token lose their score nearest to 0, if that is large."""
    firsts = torch.arange(x.shape[1], device=x.device)[:, None]
    lasts = torch.arange(x.shape[2], device=x.device) + firsts * by_length
    for token in range(x.shape[1]):
        covering = ((firsts <= token) & (lasts >= token) & (lasts < lengths)).unsqueeze(3)
        values = x.detach().where(covering, torch.inf).flatten(1)
        nearest = values.gather(1, values.abs().argmin(1, keepdim=True))
        x = x - _constant(nearest, [1]).view(-1, 1, 1, 1) * covering
    return x


_SEGMENTS = _native.SEMI_MARKOV, _native.SEMI_MARKOV_BY_LENGTH
_ONE_ROOT = _native.DEPENDENCY_TREE, _native.SPANNING_TREE, _native.SIBLING_TREE
_MANY_ROOTS = _native.DEPENDENCY_FOREST, _native.SPANNING_FOREST, _native.SIBLING_FOREST

# Each takes a batch of the first scores, and the lengths as [B, 1, 1].
_CENTRED: dict[int, Callable[[Tensor, Tensor], Tensor]] = {
    _native.CHAIN: _chain,
    _native.BINARY_TREE: _binary_tree,
    _native.SEMI_MARKOV: partial(_segments, by_length=False),
    _native.SEMI_MARKOV_BY_LENGTH: partial(_segments, by_length=True),
    **dict.fromkeys(_ONE_ROOT, partial(_dependency_tree, multiroot=False)),
    **dict.fromkeys(_MANY_ROOTS, partial(_dependency_tree, multiroot=True)),
}


def _path(scores: Sequence[Any], layout: Tensor, kind: int) -> list[Any]:
    """Centre a graph's start and final scores, and each frame among the labels that are in use."""
    own = list(scores)
    starts = {_native.LATTICE: 1, _native.FRAME_GRAPH: 2}.get(kind, len(own))
    own[starts:] = [x if x is None else _without_top(x, [-1]) for x in own[starts:]]
    if kind != _native.LATTICE:
        batch, _, classes = own[0].shape
        labels = layouts.labels(layout, batch, kind).long()
        is_used = labels.new_zeros(batch, classes + 1, dtype=torch.bool).scatter(
            1, labels + 1, True
        )
        own[0] = _without_top(own[0], [2], is_used[:, None, 1:])
    return own


def centred(scores: Sequence[Any], lengths: Tensor | None, kind: int) -> list[Any]:
    """Return scores for the same distribution."""
    first, *others = scores
    if first is None or first.numel() == 0:
        return list(scores)
    if lengths is not None and kind in layouts.PATHS:
        return _path(scores, lengths, kind)
    if lengths is None:
        full = first.shape[1] - STRUCTURES[kind].extra_positions
        lengths = first.new_full(first.shape[:1], full, dtype=torch.int64)
    counts_differ = kind in _SEGMENTS and first.shape[2] > 1  # of transitions
    rest = [
        x if x is None or rank == 0 or counts_differ else _without_top(x, range(-rank, 0))
        for x, rank in zip(others, STRUCTURES[kind].shared_ranks[1:], strict=True)
    ]
    return [_CENTRED[kind](first, lengths.reshape(-1, 1, 1)), *rest]
