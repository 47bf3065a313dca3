"""The short path for the layer's usual training step: a total over plain tensors of one type.

A small batch takes less time in the kernel than in autograd's nodes, so this is all one node. The
gradients come with the likelihood, and the backward pass only scales them.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..._native import CHAIN, COMPLETE
from ..._rules.elementwise import OPERATORS
from ..._rules.semirings import SEMIRING_IDS
from .._base.dispatch import Gradients, is_intercepted, is_tracked
from .._base.host import library, plain
from .._base.internals import empty_strided, plain_apply, retains_graph
from .._structures.marginals import marginals
from .._structures.schemas import call_if_wanted
from .tokens import Tokens

_MULTIPLY = OPERATORS["multiply"].number
_CPU = torch.device("cpu")
_FORBIDDEN = torch.tensor(-torch.inf, device="cpu")  # a Python number would be wrapped each time


def _scalar(value: float, dtype: torch.dtype) -> Tensor:
    """As ``torch.full``, in half the time."""
    return empty_strided((), (), dtype).fill_(value)


class _Total(torch.autograd.Function):
    """Returns the total, and then the copies of the scores that it was computed from.

    Higher derivatives reach the scores through those copies, so the scores may change meanwhile.
    It returns None if the kernel refuses, or if the total is not finite.
    """

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Any:
        *given, (allowed, tags, lengths, divisor) = arguments
        scores = [
            x.clone() if is_allowed is None else x.where(is_allowed, _FORBIDDEN)
            for x, is_allowed in zip(given, allowed, strict=True)
        ]
        wanted = ctx.needs_input_grad
        dtype = scores[0].dtype
        gradients = [
            empty_strided((*x.shape,), x.stride(), dtype) if wanted[i] else None
            for i, x in enumerate(scores)
        ]
        each = plain.model_log_probability_backward(
            CHAIN, scores, lengths, tags, None, gradients, tags.shape[:1], COMPLETE
        )
        total = math.nan if each is None else library.total(SEMIRING_IDS["real"], each)
        if not math.isfinite(total):
            return None
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*scores, tags, lengths)
        ctx.gradients, ctx.divisor = gradients, divisor
        return _scalar(total / divisor, dtype), *scores

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, *at_copies: Tensor | None) -> Gradients:
        found: Gradients = [None] * 4
        if grad is None:
            pass
        elif (
            ctx.gradients is None
            or torch.is_grad_enabled()  # the kept gradients have no graph
            or is_tracked((grad,))
            or is_intercepted((grad,))
        ):
            *scores, tags, lengths = ctx.saved_tensors
            weights, wanted = (grad / -ctx.divisor).expand(len(tags)), ctx.needs_input_grad[:4]
            found = call_if_wanted(marginals, wanted, *scores, weights, tags, lengths, CHAIN)
        elif retains_graph():
            factor = _scalar(grad.item() / ctx.divisor, grad.dtype)
            found = [x if x is None else x * factor for x in ctx.gradients]
        else:  # the last pass may scale them in place
            factor = _scalar(grad.item() / ctx.divisor, grad.dtype)
            found, ctx.gradients = ctx.gradients, None
            for x in found:
                if x is not None:
                    library.apply(_MULTIPLY, x, factor, x, 0)
        if any([x is not None for x in at_copies]):
            found = [
                y if x is None else x if y is None else x + y
                for x, y in zip(found, at_copies, strict=True)
            ]
        return *found, None


_total = plain_apply(_Total)


def total_log_likelihood(
    emissions: Tensor,
    mask: Tensor | None,
    parameters: Sequence[Tensor],
    allowed: Sequence[Tensor | None],
    batch_first: bool,
    tags: Tensor,
    reduction: str,
) -> Tensor | None:
    """Return None for a call that has to take the general path, which also words the errors."""
    scores = emissions, *parameters
    if not (
        reduction in ("sum", "mean", "token_mean")
        and not is_dynamo_compiling()
        and isinstance(emissions, Tensor)
        and isinstance(tags, Tensor)
        and library.are_plain((*scores, tags, mask, *allowed))
        and emissions.dtype in (torch.float32, torch.float64)
        and all([x.dtype is emissions.dtype for x in parameters])
        and emissions.ndim == 3
        and (count := tags.numel()) > 0
        and tags.shape == emissions.shape[:2]
        and (mask is None or (isinstance(mask, Tensor) and mask.shape == tags.shape))
        and is_tracked(scores)
    ):
        return None
    lengths = None
    if mask is not None and (tokens := plain.mask_count(mask)) != count:
        padded = Tokens(mask, batch_first, _CPU)
        if tokens is None or padded.order is not None:
            return None
        lengths, count = padded.lengths, max(tokens, 1)
    if not batch_first:
        scores, tags = (emissions.transpose(0, 1), *parameters), tags.t()
    divisor = 1 if reduction == "sum" else len(tags) if reduction == "mean" else count
    results = _total(*scores, ((None, *allowed), tags, lengths, divisor))
    total: Tensor | None = results and results[0]
    return total
