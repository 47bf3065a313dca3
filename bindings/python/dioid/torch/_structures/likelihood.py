"""The operators for log-likelihoods: of whole structures, and of partial annotations.

Both are differences of two large numbers, which the C library subtracts before it rounds them. An
infinite result is a constant, and passes no gradient on.
"""

from typing import Any

import torch
from torch import Tensor

from ... import _native
from ..._rules.structures import STRUCTURES
from .._base.dispatch import Gradients, Operator, define, is_intercepted, is_tracked
from .._base.tensors import library
from .decoding import counts
from .marginals import marginals
from .schemas import MODEL, OTHERS, SCORES, Scores, call_if_wanted, new_per_item

_MULTIPLY = _native.OPERATORS.index("mul")

# `_LikelihoodWithGradient` keeps each item's gradient of the scores that the batch shares, such as
# a matrix of transitions. Past this many elements, the backward pass computes them again instead.
_MOST_KEPT = 1 << 22


def _fill_likelihood(*arguments: Any) -> None:
    *scores, structures, lengths, kind, out = arguments
    library.model_log_probability(kind, scores, lengths, structures, out, _native.COMPLETE)


def _save_likelihood(ctx: Any, result: Tensor, *arguments: Any) -> None:
    *scores, structures, lengths, ctx.kind = arguments
    ctx.save_for_backward(*scores, structures, result == -torch.inf, lengths)


def _likelihood_backward(ctx: Any, grad: Tensor) -> Gradients:
    *scores, structures, is_impossible, lengths = ctx.saved_tensors
    weights, wanted = -grad.masked_fill(is_impossible, 0), ctx.needs_input_grad[:4]
    return call_if_wanted(marginals, wanted, *scores, weights, structures, lengths, ctx.kind)


_log_likelihood: Operator = define(
    f"model_log_likelihood({SCORES}, Tensor structures, {MODEL}) -> Tensor",
    allocate=new_per_item,
    fill=_fill_likelihood,
    differentiable=4,
    save=_save_likelihood,
    backward=_likelihood_backward,
)


class _LikelihoodWithGradient(torch.autograd.Function):
    """Finds each item's gradient along with its likelihood, which saves a second inside pass."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        *scores, structures, lengths, kind = arguments
        first = scores[0]
        result, batch = new_per_item(first), first.shape[0]
        shapes = [
            x if x is None else (batch, *x.shape) if x.ndim == shared else x.shape
            for x, shared in zip(scores, STRUCTURES[kind].shared_ranks, strict=True)
        ]
        ctx.gradients = [
            first.new_empty(size=shape) if wanted else None
            for shape, wanted in zip(shapes, ctx.needs_input_grad, strict=False)
        ]
        library.model_log_probability_backward(
            kind, scores, lengths, structures, None, ctx.gradients, result, _native.COMPLETE
        )
        _save_likelihood(ctx, result, *arguments)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        if torch.is_grad_enabled() or is_intercepted((grad,)):  # the kept gradients have no graph
            return *_likelihood_backward(ctx, grad), None, None, None
        totals = [
            None if own is None else _weighted_sum(grad, own, x)
            for own, x in zip(ctx.gradients, ctx.saved_tensors, strict=False)
        ]
        return *totals, None, None, None


def _weighted_sum(weights: Tensor, per_item: Tensor, like: Tensor) -> Tensor:
    """Return weights[b] * per_item[b], summed over the items b if `like` has no batch dimension.

    That is the gradient of a broadcast product, whose kernel also lets a weight of 0 cancel a NaN.
    """
    total = like.new_empty(size=like.shape)
    expanded = weights.as_strided(per_item.shape, (weights.stride(0), *[0] * (per_item.ndim - 1)))
    library.binary_backward(_MULTIPLY, like, per_item, expanded, total, None)
    return total


def log_likelihood(scores: Scores, structures: Tensor, lengths: Tensor | None, kind: int) -> Tensor:
    """Return the log probability of one structure for each item."""
    arguments = *scores, structures, lengths, kind
    first, matrix = scores[:2]
    is_eager_training = not is_intercepted(arguments) and is_tracked(scores)
    if is_eager_training and (
        matrix is None or matrix.ndim > 2 or len(first) * matrix.numel() <= _MOST_KEPT
    ):
        result: Tensor = _LikelihoodWithGradient.apply(*arguments)
    else:
        result = _log_likelihood(*arguments)
    return result


def _fill_ranked(*arguments: Any) -> None:
    *scores, structures, lengths, kind, out = arguments
    library.model_log_probability(kind, scores, lengths, structures, out, 0)


def _ranked_backward(ctx: Any, grad: Tensor) -> Gradients:
    *scores, structures, is_impossible, lengths = ctx.saved_tensors
    weights, wanted = grad.masked_fill(is_impossible, 0), ctx.needs_input_grad[:4]
    used = call_if_wanted(counts, wanted, *scores, weights, structures, lengths, ctx.kind)
    expected = call_if_wanted(marginals, wanted, *scores, weights.sum(1), None, lengths, ctx.kind)
    return [None if x is None or y is None else x - y for x, y in zip(used, expected, strict=True)]


# The log probabilities [B, k] of k structures of each item. A missing one, all -1, gets -inf.
ranked_log_likelihood: Operator = define(
    f"model_ranked_log_likelihood({SCORES}, Tensor structures, {MODEL}) -> Tensor",
    allocate=lambda scores, *rest: scores.new_empty(size=rest[3].shape[:2]),
    fill=_fill_ranked,
    differentiable=4,
    save=_save_likelihood,
    backward=_ranked_backward,
)


def _fill_ratio(*arguments: Any) -> None:
    *tensors, lengths, kind, out = arguments
    scores, others = tensors[:4], tensors[4:]
    library.model_log_ratio(kind, scores, lengths, others, out)


def _save_ratio(ctx: Any, result: Tensor, *arguments: Any) -> None:
    *tensors, lengths, ctx.kind = arguments
    ctx.save_for_backward(*tensors, result.isinf(), lengths)


def _ratio_backward(ctx: Any, grad: Tensor) -> Gradients:
    *tensors, is_constant, lengths = ctx.saved_tensors
    scores, others, model = tensors[:4], tensors[4:], (lengths, ctx.kind)
    grad = grad.masked_fill(is_constant, 0)
    return [
        *call_if_wanted(marginals, ctx.needs_input_grad[:4], *scores, -grad, None, *model),
        *call_if_wanted(marginals, ctx.needs_input_grad[4:8], *others, grad, None, *model),
    ]


# log Z(OTHERS) - log Z(SCORES)
log_ratio: Operator = define(
    f"model_log_ratio({SCORES}, {OTHERS}, {MODEL}) -> Tensor",
    allocate=new_per_item,
    fill=_fill_ratio,
    differentiable=8,
    save=_save_ratio,
    backward=_ratio_backward,
)


def partial_log_likelihood(
    scores: Scores, barred: Tensor, lengths: Tensor | None, kind: int
) -> Tensor:
    """Return the log probability of having no part that is `barred` in the first of `scores`."""
    allowed = scores[0].masked_fill(barred, -torch.inf), *scores[1:]
    ratio: Tensor = log_ratio(*scores, *allowed, lengths, kind)
    return ratio - ratio.detach().clamp(min=0)  # a log probability above 0 is a rounding error
