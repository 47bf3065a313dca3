"""CTC's loss, in place of PyTorch's."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._native import CTC
from ..._rules import paths
from .._base.dispatch import Gradients, is_intercepted, is_tracked
from .._base.host import library
from .._base.internals import plain_apply
from .._base.tracing import is_tracing, recorded, replayable
from .._structures import layouts
from .._structures.devices import (
    for_kernels,
    has_values,
    moved_indices,
    returned,
    working_device,
)
from .._structures.marginals import log_partition, marginals
from .._structures.schemas import FIRST_ONLY


def _reduced(totals: Tensor, weights: Tensor, reduction: str, zero_infinity: bool) -> Tensor:
    losses = (totals.masked_fill(totals.isneginf(), 0) if zero_infinity else totals) * weights
    return losses if reduction == "none" else losses.sum()


class _LossWithGradient(torch.autograd.Function):
    """Finds the gradient along with the loss, which saves a second forward algorithm.

    The backward pass hands that gradient over as it is, or scaled in place. So only the first has
    it. Scaling would not give 0 for 0 times NaN, so only finite numbers take that way.
    """

    @staticmethod
    def forward(ctx: Any, log_probs: Tensor, options: tuple[Any, ...]) -> Tensor:
        layout, weights, reduction, zero_infinity = options
        gradient, totals = torch.empty_like(log_probs), torch.empty_like(weights)
        frames, out = [log_probs.transpose(0, 1)], [gradient.transpose(0, 1)]
        library.model_marginals(CTC, frames, layout, weights, out, totals, 0)
        ctx.is_dropped = None
        if zero_infinity and (is_infinite := totals.isneginf()).any():
            ctx.is_dropped = is_infinite  # a sum of masks that overflows still has a posterior
            gradient.masked_fill_(is_infinite.unsqueeze(1), 0)
        ctx.save_for_backward(log_probs, layout, weights)
        ctx.gradient = gradient if totals.max().item() < torch.inf else None
        return _reduced(totals, weights, reduction, zero_infinity)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        log_probs, layout, weights = ctx.saved_tensors
        gradient, ctx.gradient = ctx.gradient, None
        if gradient is not None and not torch.is_grad_enabled() and not is_intercepted((grad,)):
            if grad.ndim == 0 and grad.item() == 1:
                return gradient, None
            if grad.isfinite().all():
                return gradient.mul_(grad.unsqueeze(-1)), None
        scales = weights * grad
        scales = scales if ctx.is_dropped is None else scales.masked_fill(ctx.is_dropped, 0)
        scores = log_probs.transpose(0, 1), None, None, None
        return marginals(*scores, scales, None, layout, CTC, FIRST_ONLY)[0].transpose(0, 1), None


_loss_with_gradient = plain_apply(_LossWithGradient)


def _padded(targets: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
    """Turn concatenated targets into rows, and return those with their sizes."""
    total = targets.shape[0]
    if not has_values(sizes):
        room, sizes = total, sizes.where(sizes.sum() == total, -1)
    elif (wanted := int(sizes.sum())) != total:
        raise ValueError(f"targets has {total} labels, but target_lengths add up to {wanted}")
    else:
        room = min(max(sizes.tolist(), default=0), total)
    places = (sizes.cumsum(0) - sizes).unsqueeze(1) + torch.arange(room, device=sizes.device)
    return targets[places.clamp(0, max(total - 1, 0))], sizes


@replayable
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | Sequence[int],
    target_lengths: Tensor | Sequence[int],
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Return CTC's loss, with the arguments of ``torch.nn.functional.ctc_loss``.

    `log_probs` is ``[T, B, C]``, or ``[T, C]`` for one item. `targets` is ``[B, L]``, or all
    targets one after the other. "mean" divides each loss by its target's length first. The gradient
    is minus the posterior, whatever the scores add up to. A target that does not fit has the
    gradient 0. The loss of 16-bit scores is float32.

    >>> log_probs = torch.full((2, 1, 2), 0.5).log()  # 3 of the 4 paths spell [1]
    >>> dioid.torch.ctc_loss(log_probs, torch.tensor([[1]]), [2], [1]).neg().exp()
    tensor(0.7500)
    """
    if is_tracing():
        given = log_probs, targets, input_lengths, target_lengths, blank, reduction, zero_infinity
        return recorded(ctc_loss, *given)[0]
    (scores,), _ = for_kernels({"log_probs": log_probs})
    device = working_device(log_probs)
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"reduction is {reduction!r}, not 'none', 'mean' or 'sum'")
    if log_probs.ndim not in (2, 3):
        raise ValueError(f"log_probs has shape {list(log_probs.shape)}, not [T, B, C] or [T, C]")
    scores = scores if scores.ndim == 3 else scores.unsqueeze(1)
    batch = scores.shape[1]
    lengths = moved_indices(input_lengths, device, "input_lengths").reshape(-1)
    sizes = moved_indices(target_lengths, device, "target_lengths").reshape(-1)
    paths.check_shape(lengths, (batch,), "input_lengths")
    paths.check_shape(sizes, (batch,), "target_lengths")
    if isinstance(targets, Tensor) and targets.is_floating_point():
        targets = targets.long()
    labels = moved_indices(targets, device, "targets")
    if labels.ndim == 1:
        labels, sizes = _padded(labels, sizes) if log_probs.ndim == 3 else (labels[None], sizes)
    paths.check_targets(labels, batch)
    layout = layouts.of_ctc(lengths, blank, labels, sizes)

    if reduction == "mean":
        weights = (sizes.clamp(min=1) * -batch).to(scores.dtype).reciprocal()
    else:
        weights = sizes.new_full((batch,), -1, dtype=scores.dtype)
    if batch and not is_intercepted((scores, layout)) and is_tracked([scores]):
        loss = _loss_with_gradient(scores, (layout, weights, reduction, zero_infinity))
    else:
        totals = log_partition(scores.transpose(0, 1), None, None, None, layout, CTC)
        loss = _reduced(totals, weights, reduction, zero_infinity)
    return returned(loss if log_probs.ndim == 3 else loss.squeeze(), log_probs)


class CTCLoss(torch.nn.Module):
    """`ctc_loss` as a module, in place of ``torch.nn.CTCLoss``."""

    def __init__(
        self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False
    ) -> None:
        super().__init__()
        self.blank, self.reduction, self.zero_infinity = blank, reduction, zero_infinity

    def forward(
        self,
        log_probs: Tensor,
        targets: Tensor,
        input_lengths: Tensor | Sequence[int],
        target_lengths: Tensor | Sequence[int],
    ) -> Tensor:
        options = self.blank, self.reduction, self.zero_infinity
        return ctc_loss(log_probs, targets, input_lengths, target_lengths, *options)
