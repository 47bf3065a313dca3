"""Forced alignment, in place of torchaudio's, and greedy decoding."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ... import _native
from ..._rules import paths
from .._base.host import library, plain
from .._base.tensors import in_type
from .._base.tracing import is_tracing, recorded, replayable
from .._structures import layouts
from .._structures.ctc import CTC
from .._structures.devices import check_is_tensor, has_values, moved_indices
from .._topk.functions import topk


def _plain_alignment(log_probs: Tensor, targets: Tensor, blank: int) -> Any:
    """Align whole items of plain tensors, or return None. A `CTC` would add a fifth to the time."""
    if not (
        library.are_plain((log_probs, targets))
        and isinstance(log_probs, Tensor)
        and (log_probs.ndim, targets.ndim) == (3, 2)
        and targets.dtype in (torch.int32, torch.int64)
        and not log_probs.requires_grad
        and type(blank) is int
        and 0 <= blank < log_probs.shape[2]
    ):
        return None
    batch, frames, _ = log_probs.shape
    layout = layouts.of_whole_ctc(frames, blank, targets)
    found = plain.model_best(_native.CTC, (log_probs,), layout, None, (batch, frames), None)
    if found is None or frames == 0 or -1 in found[1].select(1, 0).tolist():
        return None
    scores = library.gather(log_probs, 2, found[1].unsqueeze(2), None, _native.NEW, 0)
    return in_type(found[1], targets.dtype), scores.squeeze(2)


@replayable
def forced_align(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | None = None,
    target_lengths: Tensor | None = None,
    blank: int = 0,
) -> tuple[Tensor, Tensor]:
    """Return the best alignment of each item: the class of each frame, and its log-probability.

    `log_probs` is ``[B, T, C]``, and `targets` ``[B, L]``. Frames past an item's length get the
    blank and 0. An item without an alignment is an error, or in a compiled graph has the scores
    -inf.

    >>> log_probs = torch.tensor([[[0.8, 0.2], [0.4, 0.6], [0.7, 0.3]]]).log()
    >>> dioid.torch.forced_align(log_probs, torch.tensor([[1]]))[0]
    tensor([[0, 1, 0]])
    """
    if is_tracing():
        classes, scores = recorded(
            forced_align, log_probs, targets, input_lengths, target_lengths, blank
        )
        return classes, scores
    check_is_tensor(targets, "targets")
    is_whole = input_lengths is None and target_lengths is None and not is_dynamo_compiling()
    if is_whole and (found := _plain_alignment(log_probs, targets, blank)):
        return found  # type: ignore[no-any-return]
    model = CTC(
        log_probs, targets, lengths=input_lengths, target_lengths=target_lengths, blank=blank
    )
    best, classes, counts = model._decode_without_grad(None)
    is_checked = has_values(counts)
    if is_checked and 0 in counts.view(-1).tolist():
        raise paths.refuse_alignment(best.view(-1), counts.view(-1))
    is_padding = None if is_checked and input_lengths is None else classes < 0
    if is_padding is not None:
        classes = classes.masked_fill(is_padding, blank)
    scores = log_probs.gather(-1, classes.unsqueeze(-1)).squeeze(-1)
    if is_padding is not None:
        scores = scores.masked_fill(is_padding, 0)
    if not is_checked:
        scores = scores.masked_fill(counts.unsqueeze(-1) == 0, -torch.inf)
    return classes.int() if targets.dtype == torch.int32 else classes, scores


def merge_tokens(tokens: Tensor, scores: Tensor, blank: int = 0) -> list[paths.TokenSpan]:
    """Merge one alignment's frames into tokens, each with its span and its frames' mean score.

    >>> dioid.torch.merge_tokens(torch.tensor([0, 2, 2, 0]), torch.tensor([0.9, 0.5, 1.0, 0.9]))
    [TokenSpan(token=2, start=1, end=3, score=0.75)]
    """
    if is_tracing():
        raise RuntimeError("merge_tokens makes a list, which cannot be traced")
    return paths.token_spans(tokens, scores, blank)


@replayable
def greedy_decode(
    log_probs: Tensor, input_lengths: Tensor | Sequence[int] | None = None, blank: int = 0
) -> Tensor:
    """Take each frame's best class, merge repeats and drop blanks.

    `log_probs` is ``[B, T, C]`` or ``[T, C]``. The labels are ``[B, T]`` or ``[T]``, padded with
    -1.

    >>> dioid.torch.greedy_decode(torch.eye(3)[[1, 1, 0, 1, 2]])
    tensor([ 1,  1,  2, -1, -1])
    """
    if is_tracing():
        return recorded(greedy_decode, log_probs, input_lengths, blank)[0]
    check_is_tensor(log_probs, "log_probs")
    paths.check_frames(log_probs, blank)
    frames, scores = log_probs.shape[-2], log_probs.detach()
    classes = topk(scores, 1).indices.squeeze(-1) if scores.is_cpu else scores.argmax(-1)
    is_kept = (classes != blank) & (
        classes != torch.nn.functional.pad(classes, (1, 0), value=-1)[..., :-1]
    )
    if input_lengths is not None:
        lengths = moved_indices(input_lengths, log_probs.device, "input_lengths")
        paths.check_shape(lengths, tuple(log_probs.shape[:-2]), "input_lengths")
        if has_values(lengths):
            paths.check_lengths(lengths, frames, "input_lengths")
        is_kept = is_kept & (torch.arange(frames, device=lengths.device) < lengths.unsqueeze(-1))
    places = (is_kept.cumsum(-1) - 1).where(is_kept, frames)  # the others go past the end
    labels = classes.new_full((*classes.shape[:-1], frames + 1), -1)
    return labels.scatter(-1, places, classes)[..., :-1]
