"""The operator for the product along a dimension.

The components come first, and `dim` counts the other dimensions.
"""

from typing import Any

import torch
from torch import Tensor

from ..._rules.semirings import SEMIRING_IDS, component_axes, reduced_shape
from .._base.derivatives import gradients_of, second_derivatives
from .._base.dispatch import Gradients, Operator, define
from .._base.tensors import library
from .pair_operator import detach_zeros, pair


def _allocate(x: Tensor, semiring: str, dim: int, k: int | None) -> Tensor:
    return x.new_empty(size=reduced_shape(x.shape, component_axes(semiring) + dim, k))


def _save(ctx: Any, _: Tensor, x: Tensor, semiring: str, dim: int, k: int | None) -> None:
    ctx.save_for_backward(x)
    ctx.options = semiring, dim


prod = define(
    "prod(Tensor x, str semiring, int dim, SymInt? k) -> Tensor",
    allocate=_allocate,
    fill=lambda x, semiring, dim, k, out: library.prod(SEMIRING_IDS[semiring], x, dim, out),
    differentiable=1,
    save=_save,
    backward=lambda ctx, grad: [_gradient(grad, *ctx.saved_tensors, *ctx.options)],
)


def _formula(x: Tensor, semiring: str, dim: int, k: int) -> Tensor:
    """Restate `prod` in differentiable operations, for second derivatives."""
    dim += component_axes(semiring)
    if semiring == "real":
        return x.prod(dim)
    if semiring != "kbest":
        return detach_zeros(x.sum(dim), semiring)
    product = x.new_zeros(1)
    for factor in x.unbind(dim):
        product = pair(product, factor, "mul", semiring, 0, False, k, True)[0]
    return product


def _save_gradient(ctx: Any, _: Tensor, grad: Tensor, x: Tensor, *options: Any) -> None:
    ctx.save_for_backward(grad, x)
    ctx.options = options


def _second_backward(ctx: Any, grad_grad_x: Tensor) -> Gradients:
    semiring, dim = ctx.options

    def gradient(grad: Tensor, x: Tensor) -> Gradients:
        result = _formula(x, semiring, dim, grad.shape[0] if grad.ndim else 0)
        return gradients_of(result, grad, [x], [True])

    return second_derivatives(gradient, ctx.saved_tensors, ctx.needs_input_grad[:2], [grad_grad_x])


_gradient: Operator = define(
    "prod_backward(Tensor grad, Tensor x, str semiring, int dim) -> Tensor",
    allocate=lambda grad, x, semiring, dim: torch.empty_like(x),
    fill=lambda grad, x, semiring, dim, out: library.prod_backward(
        SEMIRING_IDS[semiring], x, dim, grad, out
    ),
    differentiable=2,
    save=_save_gradient,
    backward=_second_backward,
)
