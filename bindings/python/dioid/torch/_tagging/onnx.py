"""Viterbi decoding in operations that PyTorch exports to standard ONNX operators.

It adds in the order of the C kernel, and of equal terms takes the first, so it finds the same tags.
Tensors have the positions first. Each of PyTorch's two exporters needs the loops in its own form.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._base.internals import scan
from .._base.tracing import is_tracing
from .._structures.centring import LARGE


def _centred(x: Tensor) -> Tensor:
    """Take a large maximum out of the last dimension. A score of +inf forbids the others."""
    top = x.max(-1, keepdim=True).values
    shift = top.masked_fill((top.abs() <= LARGE) | (top == -torch.inf), 0)
    return (x - shift).masked_fill(x == torch.inf, 0)


def _advance(
    alpha: Tensor, own: Tensor, number: Tensor, transitions: Tensor, start: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the best scores [B, C] of the tags after one more position, and their back-pointers.

    `number` is [B, 1]. It counts an item's tokens from 1, and is 0 where it has none.
    """
    best, pointers = (alpha.unsqueeze(2) + transitions).max(1)
    top = alpha.max(1, keepdim=True)[0]
    best = best - top.masked_fill(top == float("-inf"), 0)
    return torch.where(number > 0, torch.where(number == 1, start, best) + own, alpha), pointers


def _retreat(tag: Tensor, pointers: Tensor, number: Tensor) -> Tensor:
    return torch.where(number > 0, pointers.gather(1, tag), tag)


def _by_loops(
    emissions: Tensor, numbers: Tensor, transitions: Tensor, start: Tensor, end: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the tags [T, B, 1] and their scores [B, 1], in TorchScript."""
    alpha, size = torch.zeros_like(emissions[0]), emissions.size(0)
    history = []
    for t in range(size):
        alpha, pointers = _advance(alpha, emissions[t], numbers[t], transitions, start)
        history.append(pointers)
    score, tag = (alpha + end).max(1, keepdim=True)
    all_pointers = torch.stack(history)
    tags = []
    for t in range(size):
        tags.append(tag)
        tag = _retreat(tag, all_pointers[size - 1 - t], numbers[size - 1 - t])
    return torch.stack(tags).flip(0), score


def _by_scans(
    emissions: Tensor, numbers: Tensor, transitions: Tensor, start: Tensor, end: Tensor
) -> tuple[Tensor, Tensor]:
    """As `_by_loops`, for ``torch.export``."""

    def advance(alpha: Tensor, position: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        return _advance(alpha, position[0], position[1], transitions, start)

    def retreat(tag: Tensor, position: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        return _retreat(tag, position[0], position[1]), tag.clone()

    alpha, history = scan(advance, torch.zeros_like(emissions[0]), [emissions, numbers])
    score, tag = (alpha + end).max(1, keepdim=True)
    return scan(retreat, tag, [history.flip(0), numbers.flip(0)])[1].flip(0), score


def decode_padded(
    scores: Sequence[Tensor], mask: Tensor | None, batch_first: bool, padding_value: int
) -> Tensor:
    emissions, transitions, start, end = scores
    is_token = torch.ones_like(emissions[..., 0]) != 0 if mask is None else mask.cpu().bool()
    if batch_first:
        emissions, is_token = emissions.transpose(0, 1), is_token.transpose(0, 1)
    present = is_token.long().unsqueeze(2)
    lengths, numbers = present.sum(0), present.cumsum(0) * present
    emissions = emissions.masked_fill(present == 0, 0)
    nans = emissions.isnan().long().sum(2, keepdim=True).sum(0)
    nans = nans + (start.isnan() | end.isnan()).long().sum()
    nans = nans + transitions.isnan().long().sum() * (lengths > 1).long()

    def with_padding(x: Tensor) -> Tensor:
        """Add a position, so that the loops run at least once."""
        return torch.cat([x, x.new_zeros(1, x.shape[1], x.shape[2])])

    jit: Any = torch.jit  # releases that cannot trace have no `script` either
    viterbi = jit.script(_by_loops) if is_tracing() else _by_scans
    tags, score = viterbi(
        with_padding(_centred(emissions)),
        with_padding(numbers),
        _centred(transitions.flatten()).view_as(transitions),
        _centred(start),
        _centred(end),
    )
    tags = tags[:-1].masked_fill((nans > 0) | (score == -torch.inf), -1)
    tags = tags.squeeze(2).masked_fill(~is_token, padding_value)
    return tags.transpose(0, 1) if batch_first else tags
