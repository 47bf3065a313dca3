"""The operators for the log partition and its derivatives.

With the log partition log Z, and a quantity f that adds up over a structure's parts:

    marginals  = d log Z / d scores   the inside and outside passes
    mean       = marginals . f
    covariance = d mean / d scores

Each is a C kernel. The derivatives of the covariance come from the slow `recurrences`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ... import _native
from .._base.derivatives import second_derivatives
from .._base.dispatch import Gradients, Operator, define, only_wanted
from .._base.tensors import library
from .._base.tracing import is_tracing, recorded, replayable
from . import recurrences
from .centring import centred
from .decoding import quantity_total
from .devices import has_values
from .schemas import (
    FIRST_ONLY,
    LIKE_SCORES,
    MODEL,
    OTHERS,
    SCORES,
    Scores,
    call_if_wanted,
    new_like_scores,
    new_per_item,
    saving,
)


def _fill_log_partition(*arguments: Any) -> None:
    *scores, lengths, kind, out = arguments
    library.model_log_partition(kind, scores, lengths, out)


def _log_partition_backward(ctx: Any, grad: Tensor) -> Gradients:
    *scores, lengths = ctx.saved_tensors
    wanted = ctx.needs_input_grad[:4]
    return call_if_wanted(marginals, wanted, *scores, grad, None, lengths, ctx.kind)


log_partition: Operator = define(
    f"model_log_partition({SCORES}, {MODEL}) -> Tensor",
    allocate=new_per_item,
    fill=_fill_log_partition,
    differentiable=4,
    save=saving(tensors=5),
    backward=_log_partition_backward,
)


def _fill_marginals(*arguments: Any) -> None:
    *scores, weights, structures, lengths, kind, wanted, results = arguments
    out = only_wanted(results, wanted)
    library.model_marginals(kind, scores, lengths, weights, out, None, 0)
    if structures is not None:
        library.model_score_backward(
            kind, scores, lengths, structures, -weights, out, _native.ACCUMULATE
        )


def _marginals_backward(ctx: Any, *grads: Tensor) -> Gradients:
    (*scores, weights, structures, lengths), (computed,) = ctx.saved_tensors, ctx.options
    quantity, model, grad_weights = only_wanted(grads, computed), (lengths, ctx.kind), None
    if ctx.needs_input_grad[4]:
        grad_weights = _mean(*scores, *quantity, *model)
        if structures is not None:
            grad_weights = grad_weights - quantity_total(scores, quantity, structures, *model)
    wanted = ctx.needs_input_grad[:4]
    return *call_if_wanted(covariance, wanted, *scores, *quantity, weights, *model), grad_weights


# weights * marginals. With `structures` it is weights * (marginals - counts of their parts), the
# gradient of the negative log-likelihood.
marginals: Operator = define(
    f"model_marginals({SCORES}, Tensor? weights, Tensor? structures, {MODEL}, {LIKE_SCORES}",
    allocate=new_like_scores,
    fill=_fill_marginals,
    differentiable=5,
    save=saving(tensors=7),
    backward=_marginals_backward,
)


@replayable
def first_marginals(scores: Scores, lengths: Tensor | None, kind: int) -> Tensor:
    """Return the marginals of the first of `scores` alone."""
    if is_tracing():  # the tracer cannot record a list of booleans
        return recorded(first_marginals, scores, lengths, kind)[0]
    result: Tensor = marginals(*scores, None, None, lengths, kind, FIRST_ONLY)[0]
    return result


def _fill_mean(*arguments: Any) -> None:
    *tensors, lengths, kind, out = arguments
    scores, quantity = tensors[:4], tensors[4:]
    library.model_moments(kind, scores, lengths, quantity, out, None)


def _mean_backward(ctx: Any, grad: Tensor) -> Gradients:
    *tensors, lengths = ctx.saved_tensors
    scores, quantity, model = tensors[:4], tensors[4:], (lengths, ctx.kind)
    return [
        *call_if_wanted(covariance, ctx.needs_input_grad[:4], *scores, *quantity, grad, *model),
        *call_if_wanted(marginals, ctx.needs_input_grad[4:8], *scores, grad, None, *model),
    ]


_mean: Operator = define(
    f"model_mean({SCORES}, {OTHERS}, {MODEL}) -> Tensor",
    allocate=new_per_item,
    fill=_fill_mean,
    differentiable=8,
    save=saving(tensors=9),
    backward=_mean_backward,
)


def for_formulas(scores: Scores, lengths: Tensor | None, kind: int) -> list[Any]:
    """Centre float64 scores for a formula, and refuse them if its sums would have too few digits.

    Where values cannot be read, as under vmap, such an item gets NaN instead.
    """
    own = centred(scores, lengths, kind)
    if own[0] is None:
        return own
    with torch.no_grad():
        sizes = _mean(*own, *[x if x is None else x.abs() for x in own], lengths, kind)
        is_huge = sizes > 2.0**36
    if not has_values(is_huge):
        poison = torch.where(is_huge, torch.nan, 1).view(-1, *[1] * (own[0].ndim - 1))
        return [own[0] * poison, *own[1:]]
    if is_huge.any():
        item = int(is_huge.int().argmax())
        raise RuntimeError(
            f"the likely structures of item {item} have scores of {float(sizes[item]):.0e}, which"
            " leave a derivative of this order no digits; forbid parts with -inf instead"
        )
    return own


def backward_by_formula(formula: Callable[..., Gradients]) -> Callable[..., Gradients]:
    """Return the `backward` of an operator that takes SCORES, OTHERS and the items' weights.

    `formula` takes the operator's own arguments, with SCORES and OTHERS as one list each. It
    computes the same results in differentiable operations. Those add logs, so they run in float64.
    """

    def backward(ctx: Any, *grads: Tensor) -> Gradients:
        (*inputs, lengths), (*_, wanted) = ctx.saved_tensors, ctx.options
        given = [i for i, x in enumerate(inputs) if x is not None]
        outputs = [i for i, is_wanted in enumerate(wanted) if is_wanted]

        def with_nones(values: Scores) -> list[Any]:
            return [values[given.index(i)] if i in given else None for i in range(len(inputs))]

        def of_given(*aliases: Tensor) -> Gradients:
            *tensors, weights = with_nones([x.double() for x in aliases])
            results = formula(tensors[:4], tensors[4:], weights, lengths, ctx.kind, *ctx.options)
            found: list[Any] = [results[i] for i in outputs]
            return [x.to(aliases[0].dtype) for x in found]

        needed = [ctx.needs_input_grad[i] for i in given]
        tensors, cotangents = [inputs[i] for i in given], [grads[i] for i in outputs]
        return with_nones(second_derivatives(of_given, tensors, needed, cotangents))

    return backward


def _fill_covariance(*arguments: Any) -> None:
    *tensors, weights, lengths, kind, wanted, results = arguments
    scores, quantity = tensors[:4], tensors[4:]
    library.model_covariance(kind, scores, lengths, quantity, weights, only_wanted(results, wanted))


def _covariance_formula(
    scores: Scores,
    quantity: Scores,
    weights: Tensor | None,
    lengths: Tensor | None,
    kind: int,
    _wanted: Sequence[bool],
) -> Gradients:
    """Differentiate the log partition twice, with autograd."""
    scores = [x if x is None or x.requires_grad else x.detach().requires_grad_() for x in scores]

    def gradient(total: Tensor) -> list[Any]:
        given = [x for x in scores if x is not None]
        found = iter(torch.autograd.grad(total, given, create_graph=True, materialize_grads=True))
        return [x if x is None else next(found) for x in scores]

    totals = recurrences.log_partition(for_formulas(scores, lengths, kind), lengths, kind)
    probabilities = gradient(totals.sum())
    weighted = probabilities if weights is None else gradient((totals * weights).sum())
    terms = [
        (weighted[i] * x.where(probabilities[i] != 0, 0)).sum()
        for i, x in enumerate(quantity)
        if x is not None
    ]
    return gradient(torch.stack(terms).sum())


covariance: Operator = define(
    f"model_covariance({SCORES}, {OTHERS}, Tensor? weights, {MODEL}, {LIKE_SCORES}",
    allocate=new_like_scores,
    fill=_fill_covariance,
    differentiable=9,
    save=saving(tensors=10),
    backward=backward_by_formula(_covariance_formula),
)
