"""The operators of smooth functions, each of one or two tensors along a dimension.

The first derivative is always one kernel, with or without create_graph. Only when that is
differentiated in turn is it written out, in _formulas.py. Dimensions here are not negative.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..._rules.semirings import SELECTING, SEMIRING_IDS, component_axes
from ..._rules.shapes import without
from .._base.derivatives import second_derivatives
from .._base.dispatch import Gradients, Operator, define, new_gradients, only_wanted
from .._base.tensors import library
from .derivatives import written_gradient


def _reduced(x: Tensor, *rest: Any) -> Tensor:
    return x.new_empty(size=without(x.shape, rest[-1]))


def _same_shape(x: Tensor, dim: int) -> Tensor:
    """Contiguous, as PyTorch's softmax is, so that the same views of the result exist."""
    return torch.empty_like(x, memory_format=torch.contiguous_format)


def _define_gradient(name: str, arity: int, kernel: Callable[..., None]) -> Operator:
    """It takes (grad, *saved, dim), and for a pair also which of the two gradients are wanted."""

    def save(ctx: Any, _: object, *arguments: Any) -> None:
        ctx.save_for_backward(*arguments[: arity + 1])
        ctx.options = arguments[arity + 1 :]

    def backward(ctx: Any, *cotangents: Tensor) -> Gradients:
        first, needed = written_gradient(name, *ctx.options), ctx.needs_input_grad[: arity + 1]
        return second_derivatives(first, ctx.saved_tensors, needed, cotangents)

    if arity == 1:
        return define(
            f"{name}_backward(Tensor grad, Tensor x, int dim) -> Tensor",
            allocate=lambda grad, x, dim: torch.empty_like(x),
            fill=lambda grad, x, dim, out: kernel(x, dim, grad, out),
            differentiable=2,
            save=save,
            backward=backward,
        )
    return define(
        f"{name}_backward(Tensor grad, Tensor p, Tensor q, int dim, bool[2] wanted) "
        "-> (Tensor, Tensor)",
        allocate=lambda grad, p, q, dim, wanted: new_gradients((p, q), wanted),
        fill=lambda grad, p, q, dim, wanted, out: kernel(
            p, q, dim, grad, *only_wanted(out, wanted)
        ),
        differentiable=3,
        save=save,
        backward=backward,
    )


def _define_smooth(
    name: str,
    arity: int,
    allocate: Callable[..., Tensor],
    kernel: Callable[..., None],
    gradient_kernel: Callable[..., None],
) -> Operator:
    tensors = "Tensor x" if arity == 1 else "Tensor p, Tensor q"
    gradient = _define_gradient(name, arity, gradient_kernel)

    def save(ctx: Any, result: Tensor, *arguments: Any) -> None:
        ctx.save_for_backward(*((result,) if allocate is _same_shape else arguments[:arity]))
        ctx.dim = arguments[arity]

    def backward(ctx: Any, grad: Tensor) -> Gradients:
        if arity == 1:
            return [gradient(grad, *ctx.saved_tensors, ctx.dim)]
        wanted = ctx.needs_input_grad[:2]
        return only_wanted(gradient(grad, *ctx.saved_tensors, ctx.dim, wanted), wanted)

    return define(
        f"{name}({tensors}, int dim) -> Tensor",
        allocate=allocate,
        fill=kernel,
        differentiable=arity,
        save=save,
        backward=backward,
    )


def _define_logits(name: str, arity: int, allocate: Callable[..., Tensor]) -> Operator:
    kernels = getattr(library, name), getattr(library, f"{name}_backward")
    return _define_smooth(name, arity, allocate, *kernels)


def _define_sum(semiring: str) -> Operator:
    """`dim` is a dimension of x, where the library's axis skips the components."""
    number, first = SEMIRING_IDS[semiring], component_axes(semiring)
    return _define_smooth(
        f"{semiring}_sum",
        1,
        _reduced,
        lambda x, dim, out: library.sum(number, x, dim - first, out, None),
        lambda x, dim, grad, out: library.sum_backward(number, x, dim - first, None, grad, out),
    )


logsumexp = _define_logits("logsumexp", 1, _reduced)
softmax = _define_logits("softmax", 1, _same_shape)
log_softmax = _define_logits("log_softmax", 1, _same_shape)
entropy = _define_logits("entropy", 1, _reduced)
cross_entropy = _define_logits("cross_entropy", 2, _reduced)
kl_divergence = _define_logits("kl_divergence", 2, _reduced)
SUMS = {name: _define_sum(name) for name in SEMIRING_IDS if name not in SELECTING}
