"""The operators of the differentiable reductions, each of one or two tensors along a dimension.

The first derivative is always one C kernel, with or without create_graph. Second derivatives use
the formulas of derivatives.py. `dim` is not negative here.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..._native import NEW
from ..._rules.semirings import SELECTING, SEMIRING_IDS, component_axes
from ..._rules.shapes import without_axis
from .._base.derivatives import second_derivatives
from .._base.dispatch import (
    Gradients,
    Operator,
    asked_for,
    define,
    defined,
    new_gradients,
    only_wanted,
    or_empty,
)
from .._base.host import library, plain
from .._base.internals import plain_apply
from .derivatives import gradient_formula

# The type of the result, if it is not that of the first input: float32 or a 16-bit float.
_DTYPE = "ScalarType? dtype=None"


def _reduced(x: Tensor, dim: int, dtype: torch.dtype | None) -> Tensor:
    return x.new_empty(size=without_axis(x.shape, dim), dtype=dtype)


def _same_shape(x: Tensor, dim: int, dtype: torch.dtype | None) -> Tensor:
    """Allocate contiguously, as PyTorch's softmax does, so that the same `view` calls work."""
    return torch.empty_like(x, dtype=dtype, memory_format=torch.contiguous_format)


def _define_gradient(name: str, arity: int, kernel: Callable[..., Any]) -> Operator:
    """Define <name>_backward(grad, *saved, dim).

    With two inputs it also takes `wanted`. With one it takes the gradient's `dtype`, since what a
    softmax saves is its result.
    """

    def save(ctx: Any, _: object, *arguments: Any) -> None:
        ctx.save_for_backward(*arguments[: arity + 1])
        ctx.options = arguments[3:] if arity == 2 else arguments[2:3]

    def backward(ctx: Any, *cotangents: Tensor) -> Gradients:
        formula, needed = gradient_formula(name, *ctx.options), ctx.needs_input_grad[: arity + 1]
        return second_derivatives(formula, ctx.saved_tensors, needed, cotangents)

    def compute(grad: Tensor, x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Any:
        if dtype is None:
            return kernel(x, dim, grad, NEW)
        kernel(x, dim, grad, out := torch.empty_like(x, dtype=dtype))
        return out

    if arity == 1:
        return define(
            f"{name}_backward(Tensor grad, Tensor x, int dim, {_DTYPE}) -> Tensor",
            allocate=lambda grad, x, dim, dtype=None: torch.empty_like(x, dtype=dtype),
            compute=compute,
            differentiable=2,
            save=save,
            backward=backward,
        )
    return define(
        f"{name}_backward(Tensor grad, Tensor p, Tensor q, int dim, bool[2] wanted) "
        "-> (Tensor, Tensor)",
        allocate=lambda grad, p, q, dim, wanted: new_gradients((p, q), wanted),
        compute=lambda grad, p, q, dim, wanted: or_empty(
            kernel(p, q, dim, grad, *asked_for(wanted)), p.dtype, q.dtype
        ),
        differentiable=3,
        save=save,
        backward=backward,
    )


def _define_with_gradient(
    name: str,
    arity: int,
    new_result: Callable[[Tensor, int, torch.dtype | None], Tensor],
    kernel: Callable[..., Any],
    gradient_kernel: Callable[..., Any],
    plain_gradient_kernel: Callable[..., Any] = lambda *_: None,
) -> Operator:
    tensors = "Tensor x" if arity == 1 else "Tensor p, Tensor q"
    gradient = _define_gradient(name, arity, gradient_kernel)

    def allocate(*arguments: Any) -> Tensor:
        dtype = arguments[-1] if len(arguments) > arity + 1 else None
        return new_result(arguments[0], arguments[arity], dtype)

    def compute(*arguments: Any) -> Any:
        if len(arguments) == arity + 1:
            return kernel(*arguments, NEW)
        kernel(*arguments[:-1], out := allocate(*arguments))
        return out

    def save(ctx: Any, result: Tensor, *arguments: Any) -> None:
        ctx.save_for_backward(*((result,) if new_result is _same_shape else arguments[:arity]))
        ctx.dim, ctx.input_type = arguments[arity], arguments[0].dtype

    def backward(ctx: Any, grad: Tensor) -> Gradients:
        if arity == 1:
            (saved,), dim = ctx.saved_tensors, ctx.dim
            if saved.dtype is not ctx.input_type:
                return (gradient(grad, saved, dim, ctx.input_type),)
            found = None if is_dynamo_compiling() else plain_gradient_kernel(saved, dim, grad, NEW)
            return (gradient(grad, saved, dim) if found is None else found,)
        wanted = ctx.needs_input_grad[:2]
        return only_wanted(gradient(grad, *ctx.saved_tensors, ctx.dim, wanted), wanted)

    return define(
        f"{name}({tensors}, int dim, {_DTYPE}) -> Tensor",
        allocate=allocate,
        compute=compute,
        differentiable=arity,
        save=save,
        backward=backward,
    )


def result_option(x: Tensor, dtype: torch.dtype) -> tuple[torch.dtype, ...]:
    """Return the last argument, if any, with which an operator on `x` gives the result type."""
    return (dtype,) if dtype is torch.float32 and x.dtype is not dtype else ()


def _define_logits(name: str, arity: int, allocate: Callable[..., Tensor]) -> Operator:
    kernels = getattr(library, name), getattr(library, f"{name}_backward")
    return _define_with_gradient(
        name, arity, allocate, *kernels, getattr(plain, f"{name}_backward")
    )


def _define_sum(semiring: str) -> Operator:
    """Define a semiring's sum. Its `dim` counts the components, and C's axis does not."""
    number, component_ndim = SEMIRING_IDS[semiring], component_axes(semiring)

    def kernel(x: Tensor, dim: int, out: Any) -> Any:
        made = library.sum(number, x, dim - component_ndim, out, None)
        return made and made[0]

    return _define_with_gradient(
        f"{semiring}_sum",
        1,
        _reduced,
        kernel,
        lambda x, dim, grad, out: library.sum_backward(
            number, x, dim - component_ndim, None, grad, out
        ),
    )


logsumexp = _define_logits("logsumexp", 1, _reduced)
softmax = _define_logits("softmax", 1, _same_shape)
log_softmax = _define_logits("log_softmax", 1, _same_shape)
sparsemax = _define_logits("sparsemax", 1, _same_shape)
entmax15 = _define_logits("entmax15", 1, _same_shape)
entropy = _define_logits("entropy", 1, _reduced)
cross_entropy = _define_logits("cross_entropy", 2, _reduced)
kl_divergence = _define_logits("kl_divergence", 2, _reduced)
SUMS = {name: _define_sum(name) for name in SEMIRING_IDS if name not in SELECTING}


class _LogSum(torch.autograd.Function):
    """The operator logsumexp, for terms that are known to be plain."""

    @staticmethod
    def forward(ctx: Any, terms: Tensor, dim: int) -> Any:
        ctx.save_for_backward(terms)
        ctx.dim = dim
        return library.logsumexp(terms, dim, NEW)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        (terms,), dim = ctx.saved_tensors, ctx.dim
        found = None if is_dynamo_compiling() else plain.logsumexp_backward(terms, dim, grad, NEW)
        return defined.logsumexp_backward(grad, terms, dim) if found is None else found, None


plain_logsumexp: Callable[[Tensor, int], Tensor] = plain_apply(_LogSum)
