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


def _with_siblings(
    nearest: Tensor, inner: Sequence[Tensor], outer: Sequence[Tensor], scores: Tensor
) -> Tensor:
    """Add to the case of no sibling the sum over siblings k of inner * outer * scores[k]."""
    count = len(nearest)
    terms = [a[:count] + outer[-1 - k][1 + k :][:count] + scores[k] for k, a in enumerate(inner)]
    return logsumexp(torch.stack([nearest, *terms]), 0)


def _dependency_tree(arcs: Tensor, siblings: Tensor | None, *_: None, multiroot: bool) -> Tensor:
    """Eisner's algorithm, and its second order.

    `left` and `right` hold the complete spans that extend to that side of their head, and
    `left_arcs` and `right_arcs` the incomplete ones. The root has no head. Unless `multiroot`, its
    only complete span is the whole sentence, and its child has no sibling.
    """
    positions = len(arcs)
    arcs = arcs[:, :positions]
    left, right = [arcs.new_zeros(positions)], [arcs.new_zeros(positions)]
    facing: list[Tensor] = []
    left_arcs: list[Tensor] = []
    right_arcs: list[Tensor] = []
    for width in range(1, positions):
        count = positions - width
        i = torch.arange(count, device="cpu")
        leftwards = rightwards = between = _sum_over_splits(right, left, 1, count)
        if siblings is not None:
            j, k = i + width, i + torch.arange(1, width, device="cpu").unsqueeze(1)
            of_left = siblings[i, j, k].masked_fill(i == 0, -torch.inf)
            of_right = siblings[j, i, k].masked_fill((i == 0) & (not multiroot), -torch.inf)
            leftwards = _with_siblings(right[-1][:count], facing, left_arcs, of_left)
            rightwards = _with_siblings(left[-1][1:], right_arcs, facing, of_right)
        facing.append(between)
        left_arcs.append(leftwards + arcs.diagonal(width).masked_fill(i == 0, -torch.inf))
        right_arcs.append(rightwards + arcs.diagonal(-width))
        left.append(_sum_over_splits(left, left_arcs, 0, count))
        complete = _sum_over_splits(right_arcs, right, 1, count)
        ends_early = not multiroot and count > 1
        right.append(complete.masked_fill(i == 0, -torch.inf) if ends_early else complete)
    return right[-1][0]


def _spanning_tree(arcs: Tensor, *_: None, multiroot: bool) -> Tensor:
    """Eliminate one word after the other, as kernels/common/spanning/exact.c does, in float64.

    Unless `multiroot`, the root's arcs are left out of all pivots but the last. So that none of
    those is 0, the word with the least pivot waits.
    """
    positions, unused = len(arcs), arcs[:0].sum()
    is_loop = torch.eye(positions, dtype=torch.bool, device="cpu")
    left, total = arcs[:, :positions].double(), unused.double()
    while (count := len(left)) > 1:
        left = left.masked_fill(is_loop[:count, :count], -torch.inf)[1:]
        pivots = logsumexp(left[:, 0 if multiroot or count == 2 else 1 :], 1)
        word = int(pivots.argmax())
        if pivots[word] == -torch.inf:
            return unused - torch.inf
        through = left[:, word + 1, None] + (left[word] - pivots[word])
        total, left = total + pivots[word], logsumexp(torch.stack([left, through]), 0)
        kept = [place for place in range(count) if place != word + 1]
        left = torch.cat([left[:1], left])[kept][:, kept]  # the root's row is never read
    return total.to(arcs.dtype)


def _semi_markov(segments: Tensor, transitions: Tensor | None, *_: None, by_length: bool) -> Tensor:
    """ended[t] = logsumexp_s(begun[s] + segment[s, t]), and a transition on to begun[t + 1]."""
    begun = [segments.new_zeros(segments.shape[2])]
    for last in range(len(segments)):
        firsts = range(max(last + 1 - segments.shape[1], 0), last + 1)
        terms = [begun[s] + segments[s, last - s * by_length] for s in firsts]
        ended = logsumexp(torch.stack(terms), 0).unsqueeze(1)
        begun.append(logsumexp(ended if transitions is None else ended + transitions, 0))
    return logsumexp(ended[:, 0], 0)


# Each takes the four tensors of scores of one item, with the first cut down to its positions.
_INSIDE: dict[int, Callable[..., Tensor]] = {
    _native.CHAIN: _chain,
    _native.BINARY_TREE: _binary_tree,
    _native.DEPENDENCY_TREE: partial(_dependency_tree, multiroot=False),
    _native.DEPENDENCY_FOREST: partial(_dependency_tree, multiroot=True),
    _native.SIBLING_TREE: partial(_dependency_tree, multiroot=False),
    _native.SIBLING_FOREST: partial(_dependency_tree, multiroot=True),
    _native.SPANNING_TREE: partial(_spanning_tree, multiroot=False),
    _native.SPANNING_FOREST: partial(_spanning_tree, multiroot=True),
    _native.SEMI_MARKOV: partial(_semi_markov, by_length=False),
    _native.SEMI_MARKOV_BY_LENGTH: partial(_semi_markov, by_length=True),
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
