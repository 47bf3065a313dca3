"""The operator for sums, products, dots and matrix products of two tensors of elements.

`dim` counts the dimensions other than the components, which are `last` or first. It is not
negative, and matters only to a dot. Matrices here have two dimensions.
"""

from typing import Any

import torch
from torch import Tensor

from ..._rules.algebra import Pairing, pair_shape
from ..._rules.semirings import SEMIRING_IDS, component_axes
from .._base.derivatives import gradients_of, second_derivatives
from .._base.dispatch import Gradients, define, new_gradients, only_wanted
from .._base.tensors import library
from .._topk.operators import picked

_ops = torch.ops.dioid
_OPTIONS = "str pairing, str semiring, int dim, bool last"


def leading(x: Tensor, last: bool) -> Tensor:
    """Return `x` with its components first."""
    return x.movedim(-1, 0) if last else x


def trailing(x: Tensor, last: bool) -> Tensor:
    return x.movedim(0, -1) if last else x


def _call(name: str, semiring: str, dim: int, last: bool, *tensors: Tensor | None) -> None:
    if last:
        tensors = tuple([None if x is None else x.movedim(-1, 0) for x in tensors])
    dims = (dim,) if name.startswith("dot") else ()
    getattr(library, name)(SEMIRING_IDS[semiring], *tensors[:2], *dims, *tensors[2:])


def _allocate(
    a: Tensor,
    b: Tensor,
    pairing: Pairing,
    semiring: str,
    dim: int,
    last: bool,
    k: int | None,
    locates: bool,
) -> tuple[Tensor, Tensor]:
    a_shape, b_shape = tuple(a.shape), tuple(b.shape)
    if last:
        a_shape, b_shape = a_shape[-1:] + a_shape[:-1], b_shape[-1:] + b_shape[:-1]
    shape = pair_shape(pairing, component_axes(semiring), a_shape, b_shape, dim, k, RuntimeError)
    if last:
        shape = shape[1:] + shape[:1]
    return a.new_empty(size=shape), a.new_empty(size=shape if locates else (0,), dtype=torch.int64)


def _fill(a: Tensor, b: Tensor, *rest: Any) -> None:
    *options, _, locates, (out, winners) = rest
    _call(*options, a, b, out, winners if locates else None)


def reads_operands(pairing: str, semiring: str, locates: bool) -> bool:
    """Return whether the backward pass needs more than their shapes."""
    return not locates and (pairing, semiring) != ("add", "real")


def _save(ctx: Any, results: tuple[Tensor, Tensor], a: Tensor, b: Tensor, *rest: Any) -> None:
    *ctx.options, _, locates = rest
    ctx.shapes = a.shape, b.shape
    operands = (a, b) if reads_operands(rest[0], rest[1], locates) else ()
    ctx.save_for_backward(results[1] if locates else None, *operands)
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, grad: Tensor | None, _: None) -> Gradients:
    if grad is None:
        return None, None
    winners, *operands = ctx.saved_tensors
    operands = operands or [grad.new_zeros(()).expand(shape) for shape in ctx.shapes]
    wanted = ctx.needs_input_grad[:2]
    return only_wanted(_gradient(grad, *operands, winners, *ctx.options, wanted), wanted)


# If it `locates`, it returns the winners too, and otherwise an empty tensor.
pair = define(
    f"pair(Tensor a, Tensor b, {_OPTIONS}, SymInt? k, bool locates) -> (Tensor, Tensor)",
    allocate=_allocate,
    fill=_fill,
    differentiable=2,
    save=_save,
    backward=_backward,
)

# Second derivatives. They have the components first, and the terms of a sum last.


def _aligned(a: Tensor, b: Tensor, pairing: str, first: int, dim: int) -> tuple[Tensor, Tensor]:
    if pairing == "matmul":
        a, b = a.unsqueeze(-2), b.mT.unsqueeze(-3)
    elif pairing != "dot":
        a, b = a.unsqueeze(-1), b.unsqueeze(-1)
    ndim = max(a.ndim, b.ndim)
    a, b = (x[(slice(None),) * first + (None,) * (ndim - x.ndim)] for x in (a, b))
    if pairing == "dot":
        a, b = a.movedim(first + dim, -1), b.movedim(first + dim, -1)
    return a, b


def unless_zero(product: Tensor, semiring: str) -> Tensor:
    """Cut the derivatives of a log-domain product where it is the zero."""
    live = product != (torch.inf if semiring == "min" else -torch.inf)
    if component_axes(semiring):
        live = torch.stack([live[0], live[int(semiring in ("cross_entropy", "kl"))], live[0]])
        live = live[: product.shape[0]]
    return product.where(live, product.detach())


def _written_out(a: Tensor, b: Tensor, pairing: str, semiring: str, dim: int) -> Tensor:
    a, b = _aligned(a, b, pairing, component_axes(semiring), dim)
    if pairing == "add":
        terms = torch.cat(torch.broadcast_tensors(a, b), -1)
    else:
        terms = a * b if semiring == "real" else a + b
    if pairing == "mul":
        return terms[..., 0] if semiring == "real" else unless_zero(terms[..., 0], semiring)
    total: Tensor = getattr(_ops, f"{semiring}_sum")(terms, terms.ndim - 1)
    return total


def _at_winners(
    a: Tensor, b: Tensor, winners: Tensor, pairing: str, semiring: str, dim: int
) -> Tensor:
    """The result as a linear function of the operands, given its winners."""
    if semiring != "kbest":
        return _at_winners(a[None], b[None], winners[None], pairing, "kbest", dim)[0]
    a, b = _aligned(a, b, pairing, 1, dim)
    winners, in_a, in_b = winners.movedim(0, -1), a.shape[0], b.shape[0]
    if pairing == "add":
        positions, ranks = winners.clamp(max=0), [winners.where(winners < in_a, -1), winners - in_a]
    else:
        row = winners // max(in_b, 1)
        positions, ranks = row // max(in_a, 1), [row % max(in_a, 1), winners % max(in_b, 1)]
    length = b.shape[-1] if a.shape[-1] == 1 else a.shape[-1]
    total = a.new_zeros(winners.shape)
    for x, rank in zip((a, b), ranks, strict=True):
        lists = (x.shape[0], *winners.shape[:-1])
        candidates = picked(x.expand(*lists, length), -1, positions.expand(*lists, -1))
        total = total + picked(candidates, 0, rank[None])[0]
    return total.movedim(-1, 0)


def _real_matmul_gradients(grad: Tensor, a: Tensor, b: Tensor) -> Gradients:
    """These need not store the terms."""
    grad_a, grad_b = (
        _ops.pair(x, y, "matmul", "real", 0, False, None, False)[0]
        for x, y in ((grad, b.mT), (a.mT, grad))
    )
    return grad_a.sum_to_size(a.shape), grad_b.sum_to_size(b.shape)


def _second_backward(ctx: Any, of_a: Tensor, of_b: Tensor) -> Gradients:
    """`of_a` and `of_b` are the gradients of the two gradients."""
    grad, a, b, winners = ctx.saved_tensors
    pairing, semiring, dim, last, wanted = ctx.options
    if semiring == "kbest" or (semiring in ("max", "min") and pairing != "mul"):
        if winners is None:
            k = leading(grad, last).shape[0] if semiring == "kbest" else None
            winners = pair(a.detach(), b.detach(), pairing, semiring, dim, last, k, True)[1]
        of_a, of_b = (
            leading(of if is_wanted else x.new_zeros(()).expand_as(x), last)
            for of, x, is_wanted in zip((of_a, of_b), (a, b), wanted, strict=True)
        )
        linear = _at_winners(of_a, of_b, leading(winners, last), pairing, semiring, dim)
        return trailing(linear, last), None, None

    def first(grad: Tensor, a: Tensor, b: Tensor) -> Gradients:
        if (pairing, semiring) == ("matmul", "real"):
            return only_wanted(_real_matmul_gradients(grad, a, b), wanted)
        a, b = (x if x.requires_grad else x.detach().requires_grad_() for x in (a, b))
        result = _written_out(leading(a, last), leading(b, last), pairing, semiring, dim)
        return gradients_of(trailing(result, last), grad, (a, b), wanted)

    return second_derivatives(first, (grad, a, b), ctx.needs_input_grad[:3], (of_a, of_b))


def _fill_gradient(grad: Tensor, a: Tensor, b: Tensor, winners: Tensor | None, *rest: Any) -> None:
    pairing, semiring, dim, last, wanted, out = rest
    _call(
        f"{pairing}_backward", semiring, dim, last, a, b, winners, grad, *only_wanted(out, wanted)
    )


def _save_gradient(ctx: Any, _: object, *arguments: Any) -> None:
    ctx.save_for_backward(*arguments[:4])
    ctx.options = arguments[4:]


_gradient = define(
    f"pair_backward(Tensor grad, Tensor a, Tensor b, Tensor? winners, {_OPTIONS}, bool[2] wanted) "
    "-> (Tensor, Tensor)",
    allocate=lambda grad, a, b, *rest: new_gradients((a, b), rest[-1]),
    fill=_fill_gradient,
    differentiable=3,
    save=_save_gradient,
    backward=_second_backward,
)
