"""Each structure's inside algorithm in plain PyTorch, for derivatives past the second.

These are slow. A chart is a list with one tensor for each width, indexed by where a span starts.
"""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from ... import _native
from ..._rules.structures import STRUCTURES
from .._reduce.logits import logsumexp
from . import layouts, path_recurrences
from .sharing import of_item


def _chain(
    emissions: Tensor, transitions: Tensor | None, start: Tensor | None, end: Tensor | None
) -> Tensor:
    """The forward algorithm: alpha[j] = emission[j] + logsumexp_i(alpha[i] + transitions[i, j])."""
    alpha = emissions[0] if start is None else emissions[0] + start
    for step, own in enumerate(emissions[1:]):
        before = alpha[:, None]
        if transitions is not None:
            before = before + (transitions if transitions.ndim == 2 else transitions[step])
        alpha = logsumexp(before, 0) + own
    return logsumexp(alpha if end is None else alpha + end, 0)


def _sum_over_splits(
    left: Sequence[Tensor], right: Sequence[Tensor], gap: int, count: int
) -> Tensor:
    """Return logsumexp_k(left[k][i] + right[-1 - k][i + gap + k]), for each start i < count."""
    terms = [a[:count] + right[-1 - k][gap + k :][:count] for k, a in enumerate(left)]
    return logsumexp(torch.stack(terms), 0)


def _binary_tree(spans: Tensor, *_: None) -> Tensor:
    """CKY: inside(i, j) = score(i, j) + logsumexp_k(inside(i, k) + inside(k, j))."""
    spans = spans[:, : len(spans)]
    inside: list[Tensor] = []
    for width in range(1, len(spans)):
        own = spans.diagonal(width)
        own = logsumexp(own, 0) if own.ndim == 2 else own
        inside.append(own + _sum_over_splits(inside, inside, 1, len(own)) if inside else own)
    return inside[-1][0]


def _dependency_tree(arcs: Tensor, *_: None, multiroot: bool) -> Tensor:
    """Eisner's algorithm.

    `left` and `right` hold the complete spans that extend to that side of their head, and
    `left_arcs` and `right_arcs` the incomplete ones. The root has no head. Unless `multiroot`, its
    only complete span is the whole sentence, which leaves it one child.
    """
    positions = len(arcs)
    arcs = arcs[:, :positions]
    left, right = [arcs.new_zeros(positions)], [arcs.new_zeros(positions)]
    left_arcs, right_arcs = [], []
    for width in range(1, positions):
        count = positions - width
        is_root = torch.arange(count, device="cpu") == 0
        facing = _sum_over_splits(right, left, 1, count)
        left_arcs.append(facing + arcs.diagonal(width).masked_fill(is_root, -torch.inf))
        right_arcs.append(facing + arcs.diagonal(-width))
        left.append(_sum_over_splits(left, left_arcs, 0, count))
        complete = _sum_over_splits(right_arcs, right, 1, count)
        ends_early = not multiroot and count > 1
        right.append(complete.masked_fill(is_root, -torch.inf) if ends_early else complete)
    return right[-1][0]


# Each takes the four tensors of scores of one item, with the first cut down to its positions.
_INSIDE: dict[int, Callable[..., Tensor]] = {
    _native.CHAIN: _chain,
    _native.BINARY_TREE: _binary_tree,
    _native.DEPENDENCY_TREE: partial(_dependency_tree, multiroot=False),
    _native.DEPENDENCY_FOREST: partial(_dependency_tree, multiroot=True),
}


def log_partition(scores: Sequence[Tensor | None], lengths: Tensor | None, kind: int) -> Tensor:
    batch = scores[0]
    assert batch is not None
    if lengths is not None and kind in layouts.PATHS and len(batch):
        return path_recurrences.log_partition(scores, lengths, kind)
    extra = STRUCTURES[kind].extra_positions
    sizes = (
        [batch.shape[1] - extra] * len(batch) if lengths is None else lengths[: len(batch)].tolist()
    )
    totals = [
        _INSIDE[kind](item[: length + extra], *of_item(scores, i, kind)[1:])
        if length
        else item[:0].sum()
        for i, (item, length) in enumerate(zip(batch, sizes, strict=True))
    ]
    return torch.stack(totals) if totals else batch.flatten()[:0]
