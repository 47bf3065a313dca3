"""The forward algorithms of CTC and the graphs in plain PyTorch, as in `recurrences`."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter

import torch
from torch import Tensor

from ... import _native
from .._reduce.logits import logsumexp
from . import layouts
from .sharing import of_item

Rows = list[list[int]]  # each arc's source, target, label and position


def _lattice(rows: Rows, arcs: Tensor, start: Tensor, final: Tensor) -> Tensor:
    alphas = list(start)
    for target, entering in groupby(rows, itemgetter(1)):
        terms = [alphas[source] + arcs[position] for source, _, _, position in entering]
        alphas[target] = logsumexp(torch.stack([alphas[target], *terms]), 0)
    return logsumexp(torch.stack(alphas) + final, 0)


def _frame_graph(rows: Rows, frames: Tensor, arcs: Tensor, start: Tensor, final: Tensor) -> Tensor:
    table = torch.tensor(rows, dtype=torch.int64, device="cpu").view(-1, 4)
    sources, targets, labels, positions = table.unbind(1)
    # Each arc gets a place in its target's line of a padded table.
    ranks = torch.arange(len(rows), device="cpu") - torch.searchsorted(
        targets.contiguous(), targets.contiguous()
    )
    lines = start.new_full((len(start), 1 + max(ranks.tolist(), default=0)), -torch.inf)
    alpha = start
    for frame in frames:
        terms = alpha[sources] + arcs[positions] + frame[labels]
        alpha = logsumexp(lines.index_put((targets, ranks), terms), 1)
    return logsumexp(alpha + final, 0) + frames[:0].sum() + arcs[:0].sum()


def _ctc(classes: list[int], frames: Tensor) -> Tensor:
    """As a graph with a state for each label and each blank, which starts in the first blank."""
    blank, *target = [x for x in classes if x >= 0]
    spelling = [blank, *[x for label in target for x in (label, blank)]]
    rows = [
        [source, state, label, 0]
        for state, label in enumerate(spelling)
        for source in range(max(state - 2, 0), state + 1)
        if source > state - 2 or spelling[source] != label
    ]
    start, final = frames.new_full((2, len(spelling)), -torch.inf)
    start[0] = final[-2:] = 0
    return _frame_graph(rows, frames, frames.new_zeros(1), start, final)


def log_partition(scores: Sequence[Tensor | None], layout: Tensor, kind: int) -> Tensor:
    assert scores[0] is not None
    lengths, topologies = layouts.unpacked(layout, len(scores[0]), kind)
    totals = []
    for item, (length, topology) in enumerate(
        zip(lengths.tolist(), topologies.tolist(), strict=True)
    ):
        first, *rest = [x for x in of_item(scores, item, kind) if x is not None]
        if kind == _native.CTC:
            totals.append(_ctc(topology, first[:length]))
            continue
        rows = [row for row in topology if row[0] >= 0]
        if kind == _native.LATTICE:
            totals.append(_lattice(rows, first, *rest) + first[:0].sum())
        else:
            totals.append(_frame_graph(rows, first[:length], *rest))
    return torch.stack(totals)
