"""Matrix products in semirings, on PyTorch tensors."""

from typing import Any

import torch
from torch import Tensor

from .._rules import SEMIRING_IDS, ProductSemiring, check_product
from ._dispatch import Gradients, define, differentiable, only, wanted_like
from ._formulas import second_derivatives
from ._selections import picked
from ._tensors import as_float_pair, in_type, library


def _allocate(a: Tensor, b: Tensor, semiring: str, locates: bool) -> tuple[Tensor, Tensor]:
    batch, other = a.shape[:-2], b.shape[:-2]
    if other and batch != other:
        batch = torch.broadcast_shapes(batch, other)
    shape = (*batch, a.shape[-2], b.shape[-1])
    return a.new_empty(size=shape), a.new_empty(size=shape if locates else (0,), dtype=torch.int64)


def _fill(a: Tensor, b: Tensor, semiring: str, locates: bool, out: tuple[Tensor, Tensor]) -> None:
    library.matmul(SEMIRING_IDS[semiring], a, b, out[0], out[1] if locates else None)


def _save(
    ctx: Any, results: tuple[Tensor, Tensor], a: Tensor, b: Tensor, semiring: str, locates: bool
) -> None:
    ctx.save_for_backward(a, b, results[1] if locates else None)
    ctx.set_materialize_grads(False)
    ctx.semiring = semiring


def _backward(ctx: Any, grad: Tensor | None, _: None) -> Gradients:
    if grad is None:
        return None, None
    wanted = ctx.needs_input_grad[:2]
    return only(_gradient(grad, *ctx.saved_tensors, ctx.semiring, wanted), wanted)


# If it `locates`, it returns the winners too, and otherwise an empty tensor.
_product = differentiable(
    define(
        "matmul(Tensor a, Tensor b, str semiring, bool locates) -> (Tensor, Tensor)",
        _allocate,
        _fill,
    ),
    2,
    _save,
    _backward,
)


def _fill_gradient(
    grad: Tensor,
    a: Tensor,
    b: Tensor,
    winners: Tensor | None,
    semiring: str,
    wanted: list[bool],
    out: Any,
) -> None:
    grad_a, grad_b = only(out, wanted)
    library.matmul_backward(SEMIRING_IDS[semiring], a, b, winners, grad, grad_a, grad_b)


def _save_gradient(ctx: Any, _: object, *arguments: Any) -> None:
    ctx.save_for_backward(*arguments[:4])
    ctx.semiring, ctx.wanted = arguments[4:]


def _second_backward(ctx: Any, of_a: Tensor, of_b: Tensor) -> Gradients:
    """`of_a` and `of_b` are the gradients of the two gradients."""
    grad, a, b, winners = ctx.saved_tensors
    if ctx.semiring in ("real", "log"):
        name, needed = f"{ctx.semiring}_matmul", ctx.needs_input_grad[:3]
        return second_derivatives(name, (grad, a, b), needed, (of_a, of_b), -1, ctx.wanted)
    if winners is None:
        winners = _product(a.detach(), b.detach(), ctx.semiring, True)[1]
    total = torch.zeros_like(grad)
    for of, dim, is_wanted in zip((of_a, of_b), (-1, -2), ctx.wanted, strict=True):
        if is_wanted:
            total = total + picked(of.expand(*grad.shape[:-2], -1, -1), dim, winners)
    return total, None, None


_gradient = differentiable(
    define(
        "matmul_backward(Tensor grad, Tensor a, Tensor b, Tensor? winners, str semiring, "
        "bool[2] wanted) -> (Tensor, Tensor)",
        lambda grad, a, b, winners, semiring, wanted: wanted_like((a, b), wanted),
        _fill_gradient,
    ),
    3,
    _save_gradient,
    _second_backward,
)


def matmul(a: Tensor, b: Tensor, semiring: ProductSemiring = "real") -> Tensor:
    """Multiply matrices in a semiring, with the shape rules of ``torch.matmul``.

    In "log", "max" and "min", an entry is the logsumexp, maximum or minimum over k of
    ``a[i, k] + b[k, j]``. Only the second derivative in "log" ever stores those terms.

    >>> a = torch.tensor([0.0, -200.0], requires_grad=True)
    >>> dioid.torch.matmul(a, torch.tensor([-200.0, 0.0]), "log").backward()
    >>> a.grad
    tensor([0.5000, 0.5000])
    """
    a, b, dtype = as_float_pair(a, "a", b, "b")
    check_product(semiring, a.shape, b.shape, RuntimeError)
    # Without the winners, the backward pass would search for them again.
    locates = (
        semiring in ("max", "min")
        and torch.is_grad_enabled()
        and (a.requires_grad or b.requires_grad)
    )
    result = _product(
        a if a.ndim > 1 else a[None], b if b.ndim > 1 else b[:, None], semiring, locates
    )[0]
    if a.ndim == 1:
        result = result.squeeze(-2)
    return in_type(result.squeeze(-1) if b.ndim == 1 else result, dtype)
