"""The short path for the layer's usual training step: a total over plain tensors of one type.

A small batch takes less time in the kernel than in autograd's nodes, so this is all one node. The
gradients come with the likelihood. They are those of the usual loss, which is minus the total, and
for any other the backward pass only scales them.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..._native import CHAIN, NEW
from ..._rules.elementwise import OPERATORS
from ..._rules.semirings import SEMIRING_IDS
from .._base.dispatch import Gradients, is_intercepted, is_tracked
from .._base.host import library, plain
from .._base.internals import empty_strided, plain_apply, retains_graph
from .._base.snapshots import stand_in
from .._structures.marginals import marginals
from .._structures.schemas import call_if_wanted
from .tokens import Tokens

_MULTIPLY = OPERATORS["multiply"].number
_CPU = torch.device("cpu")
_FORBIDDEN = torch.tensor(-torch.inf, device="cpu")  # a Python number would be wrapped each time


def _scalar(value: float, dtype: torch.dtype) -> Tensor:
    """As ``torch.full``, in half the time."""
    return empty_strided((), (), dtype).fill_(value)


def _scaled(x: Tensor, factor: Tensor, in_place: bool) -> Tensor:
    made: Tensor = library.apply(_MULTIPLY, x, factor, x if in_place else NEW, 0)
    return x if in_place else made


class _Total(torch.autograd.Function):
    """Returns the total, and a copy of the emissions; or None if the total is refused or infinite.

    It keeps copies of all scores, so that those may change before a higher derivative. That reaches
    the emissions through the returned copy, and the parameters, which are leaves, by stand-ins.
    """

    @staticmethod
    def forward(ctx: Any, emissions: Tensor, *arguments: Any) -> Any:
        *parameters, (allowed, tags, lengths, divisor) = arguments
        copy, dtype, batch = emissions.clone(), emissions.dtype, (tags.shape[0],)
        constrained = [
            x.clone() if is_allowed is None else x.where(is_allowed, _FORBIDDEN)
            for x, is_allowed in zip(parameters, allowed, strict=True)
        ]
        weights = empty_strided(batch, (1,), dtype).fill_(-1 / divisor)
        wanted = [NEW if x else None for x in ctx.needs_input_grad[:4]]
        found = plain.likelihood_gradients(
            CHAIN, (copy, *constrained), lengths, tags, weights, batch, *wanted
        )
        if not found or not math.isfinite(total := library.total(SEMIRING_IDS["real"], found[0])):
            return None
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(copy, tags, lengths)
        ctx.gradients, ctx.model = found[1:], (parameters, constrained, divisor)
        return _scalar(total / divisor, dtype), copy

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, at_copy: Tensor | None) -> Gradients:
        found: Gradients = [None] * 4
        if grad is None:
            pass
        elif (
            ctx.gradients is None
            or torch.is_grad_enabled()  # the kept gradients have no graph
            or is_tracked((grad,))
            or is_intercepted((grad,))
        ):
            (copy, tags, lengths), (parameters, constrained, divisor) = ctx.saved_tensors, ctx.model
            weights, wanted = (grad / -divisor).expand(len(tags)), ctx.needs_input_grad[:4]
            scores = [copy] + [
                stand_in(x, kept) if is_wanted else kept
                for x, kept, is_wanted in zip(parameters, constrained, wanted[1:], strict=True)
            ]
            found = call_if_wanted(marginals, wanted, *scores, weights, tags, lengths, CHAIN)
        else:
            found, is_last = ctx.gradients, not retains_graph()  # which may give them away
            ctx.gradients = None if is_last else found
            if (factor := -grad.item()) != 1 or not is_last:
                scale = _scalar(factor, grad.dtype)
                found = [x if x is None else _scaled(x, scale, is_last) for x in found]
        if at_copy is None:
            return *found, None
        return at_copy if found[0] is None else found[0] + at_copy, *found[1:], None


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
        and all([x.dtype is emissions.dtype and x.is_leaf for x in parameters])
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
    results = _total(*scores, (allowed, tags, lengths, divisor))
    total: Tensor | None = results and results[0]
    return total
