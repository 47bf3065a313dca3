"""Log partitions written out in PyTorch, for derivatives past the second. They are slow."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ... import _native
from .._reduce.logits import logsumexp


def _chain(
    emissions: Tensor, transitions: Tensor | None, start: Tensor | None, end: Tensor | None
) -> Tensor:
    paths = emissions[0] if start is None else emissions[0] + start
    for own in emissions[1:]:
        before = paths[:, None] if transitions is None else paths[:, None] + transitions
        paths = logsumexp(before, 0) + own
    return logsumexp(paths if end is None else paths + end, 0)


def _joined(left: Sequence[Tensor], right: Sequence[Tensor], gap: int, count: int) -> Tensor:
    """Term k of the span from i has left[k] from i, and right[-1 - k] from i + gap + k."""
    terms = [a[:count] + right[-1 - k][gap + k :][:count] for k, a in enumerate(left)]
    return logsumexp(torch.stack(terms), 0)


def _binary_tree(spans: Tensor) -> Tensor:
    rows: list[Tensor] = []
    for width in range(1, len(spans)):
        own = spans.diagonal(width)
        own = logsumexp(own, 0) if own.ndim == 2 else own
        rows.append(own + _joined(rows, rows, 1, len(own)) if rows else own)
    return rows[-1][0]


def _dependency_tree(arcs: Tensor, multiroot: bool) -> Tensor:
    positions = len(arcs)
    left, right = [arcs.new_zeros(positions)], [arcs.new_zeros(positions)]
    left_arcs, right_arcs = [], []
    for width in range(1, positions):
        count = positions - width
        is_root = torch.arange(count, device="cpu") == 0
        facing = _joined(right, left, 1, count)
        left_arcs.append(facing + arcs.diagonal(width).masked_fill(is_root, -torch.inf))
        right_arcs.append(facing + arcs.diagonal(-width))
        left.append(_joined(left, left_arcs, 0, count))
        complete = _joined(right_arcs, right, 1, count)
        is_short = not multiroot and count > 1
        right.append(complete.masked_fill(is_root, -torch.inf) if is_short else complete)
    return right[-1][0]


def log_partition(scores: Sequence[Tensor | None], lengths: Tensor | None, kind: int) -> Tensor:
    """A chain's transitions, start and end are those of the whole batch."""
    first, *shared = scores
    assert first is not None
    full = first.shape[1] - (kind != _native.CHAIN)
    totals = []
    for x, n in zip(
        first, [full] * len(first) if lengths is None else lengths.tolist(), strict=True
    ):
        if n == 0:
            totals.append(x[:0].sum())
        elif kind == _native.CHAIN:
            totals.append(_chain(x[:n], *shared))
        elif kind == _native.BINARY_TREE:
            totals.append(_binary_tree(x[: n + 1, : n + 1]))
        else:
            totals.append(_dependency_tree(x[: n + 1, : n + 1], kind == _native.DEPENDENCY_FOREST))
    return torch.stack(totals) if totals else first.flatten()[:0]
