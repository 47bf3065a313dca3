"""One operator, `surprise`, for the entropy, the cross-entropy and the KL divergence.

Its `name` is "entropy", "cross_entropy" or "kl_divergence". SCORES define the distribution p, and
OTHERS define q. For the entropy OTHERS are all None, and otherwise they are None where SCORES are.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._base.dispatch import Gradients, Operator, define, only_wanted
from .._base.tensors import library
from .marginals import backward_by_formula, covariance, for_formulas, log_partition, marginals
from .schemas import (
    MODEL,
    OTHERS,
    SCORES,
    Scores,
    call_if_wanted,
    new_like_scores,
    new_per_item,
    saving,
)


def _fill(*arguments: Any) -> None:
    *tensors, lengths, kind, name, out = arguments
    p, q = tensors[:4], tensors[4:]
    if name == "entropy":
        library.model_entropy(kind, p, lengths, out)
    else:
        getattr(library, f"model_{name}")(kind, p, lengths, q, out)


def _backward(ctx: Any, grad: Tensor) -> Gradients:
    (*tensors, lengths), (name,) = ctx.saved_tensors, ctx.options
    wanted = ctx.needs_input_grad[:8]
    return call_if_wanted(_gradient, wanted, *tensors, grad, lengths, ctx.kind, name)


surprise: Operator = define(
    f"model_surprise({SCORES}, {OTHERS}, {MODEL}, str name) -> Tensor",
    allocate=new_per_item,
    fill=_fill,
    differentiable=8,
    save=saving(tensors=9),
    backward=_backward,
)


def _fill_gradient(*arguments: Any) -> None:
    *tensors, grad, lengths, kind, name, wanted, results = arguments
    out = only_wanted(results, wanted)
    p, q, grad_p, grad_q = tensors[:4], tensors[4:], out[:4], out[4:]
    if name == "entropy":
        library.model_entropy_backward(kind, p, lengths, grad, grad_p)
    else:
        getattr(library, f"model_{name}_backward")(kind, p, lengths, q, grad, grad_p, grad_q)


def _gradient_formula(
    p: Scores,
    q: Scores,
    grad: Tensor,
    lengths: Tensor | None,
    kind: int,
    name: str,
    wanted: Sequence[bool],
) -> Gradients:
    """Restate the gradient in differentiable operators.

    d/dp = -covariance under p of f, where f is p (entropy), q (cross-entropy) or q - p (KL)
    d/dq = marginals(q) - marginals(p)
    """
    model = lengths, kind
    p, q = for_formulas(p, *model), for_formulas(q, *model)
    with torch.no_grad():
        is_constant = log_partition(*p, *model) == -torch.inf
        is_constant |= surprise(*p, *q, *model, name) == torch.inf
    grad = grad.masked_fill(is_constant, 0)
    if name == "kl_divergence":
        quantity: Scores = [y if y is None else y - x for x, y in zip(p, q, strict=True)]
    else:
        quantity = p if name == "entropy" else q
    grad_p = call_if_wanted(covariance, wanted[:4], *p, *quantity, -grad, *model)
    of_p, of_q = (call_if_wanted(marginals, wanted[4:], *x, grad, None, *model) for x in (p, q))
    grad_q = [None if x is None or y is None else y - x for x, y in zip(of_p, of_q, strict=True)]
    return *grad_p, *grad_q


_gradient: Operator = define(
    f"model_surprise_backward({SCORES}, {OTHERS}, Tensor grad, {MODEL}, str name, "
    f"bool[] wanted) -> ({', '.join(['Tensor'] * 8)})",
    allocate=new_like_scores,
    fill=_fill_gradient,
    differentiable=9,
    save=saving(tensors=10),
    backward=backward_by_formula(_gradient_formula),
)
