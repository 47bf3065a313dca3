"""The one tensor in which the operators take a path's lengths and topology.

native/model.h defines it. Where the values cannot be read, as in a compiled graph, a fault becomes
the length -1, which the kernels refuse.
"""

import operator

import torch
from torch import Tensor

from ... import _native
from ..._rules import paths
from .devices import has_values

PATHS = _native.CTC, _native.LATTICE, _native.FRAME_GRAPH
_LABEL = 2  # the column of a graph's topology


def of_ctc(lengths: Tensor, blank: int, targets: Tensor, sizes: Tensor | None) -> Tensor:
    """`targets` is ``[B, L]``, padded with -1 or past their `sizes`."""
    if sizes is not None:
        within = torch.arange(targets.shape[1], device=targets.device) < sizes.unsqueeze(1)
        is_bad = paths.bad_targets(targets, sizes, within)
        if not has_values(is_bad):
            lengths = lengths.masked_fill(is_bad, -1)
        elif is_bad.any():
            raise paths.refuse_target(targets, sizes, is_bad)
        targets = targets.where(within, -1)
    lengths = lengths.unsqueeze(1)
    blanks = torch.full_like(lengths, operator.index(blank), dtype=torch.int64)
    return torch.cat([lengths, blanks, targets], 1)


def of_whole_ctc(frames: int, blank: int, targets: Tensor) -> Tensor:
    """As `of_ctc` without padding, in half the time."""
    layout = torch.constant_pad_nd(targets, (2, 0), blank)
    layout.select(1, 0).fill_(frames)
    return layout


def of_frame_graph(lengths: Tensor, topology: Tensor) -> Tensor:
    rows = lengths.clamp(-1, 2**31 - 1).int().unsqueeze(1).expand(-1, 4)
    return torch.cat([rows.unsqueeze(1) if topology.ndim == 3 else rows, topology], -2)


def unpacked(layout: Tensor, batch: int, kind: int) -> tuple[Tensor, Tensor]:
    """Return each item's length, and its topology. CTC's starts with the blank."""
    if kind == _native.LATTICE:
        return layout.new_zeros(batch), layout.expand(batch, *layout.shape[-2:])
    if kind == _native.CTC:
        return layout[:, 0], layout[:, 1:]
    if layout.ndim == 3:
        return layout[:, 0, 0], layout[:, 1:]
    return layout[:batch, 0], layout[batch:].expand(batch, -1, -1)


def labels(layout: Tensor, batch: int, kind: int) -> Tensor:
    """Return the labels that each item's frames may take, padded with -1."""
    topology = unpacked(layout, batch, kind)[1]
    return topology if kind == _native.CTC else topology[..., _LABEL]
