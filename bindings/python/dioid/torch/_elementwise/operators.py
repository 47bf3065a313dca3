"""The dispatcher's operators for elementwise maths. `op` is an operator's number in C."""

from typing import Any

import torch
from torch import Tensor

from ..._native import OPERATORS
from ..._rules.shapes import broadcast_shape
from .._base.derivatives import second_derivatives
from .._base.dispatch import Gradients, Operator, define, new_gradients, only_wanted
from .._base.tensors import library
from .derivatives import is_differentiable, written_gradient

_ADD, _SUB, _NEG = map(OPERATORS.index, ("add", "sub", "neg"))


def _save(ctx: Any, _: object, *arguments: Any) -> None:
    ctx.save_for_backward(*arguments[:-1])
    ctx.op = arguments[-1]


def _save_pair_gradient(ctx: Any, _: object, *arguments: Any) -> None:
    _save(ctx, _, *arguments[:-1])
    ctx.wanted = arguments[-1]
    ctx.set_materialize_grads(False)  # zeros for an unused gradient could meet an infinite slope


def _second(ctx: Any, *cotangents: Tensor | None) -> Gradients:
    tensors = ctx.saved_tensors
    wanted = ctx.wanted if len(tensors) == 3 else [True]
    used = [is_wanted and x is not None for is_wanted, x in zip(wanted, cotangents, strict=True)]
    first = written_gradient(OPERATORS[ctx.op], used)
    return second_derivatives(first, tensors, ctx.needs_input_grad[: len(tensors)], cotangents)


_unary_gradient = define(
    "unary_backward(Tensor grad, Tensor x, int op) -> Tensor",
    allocate=lambda grad, x, op: torch.empty_like(x),
    fill=lambda grad, x, op, out: library.unary_backward(op, x, grad, out),
    differentiable=2,
    save=_save,
    backward=_second,
)

_binary_gradient = define(
    "binary_backward(Tensor grad, Tensor a, Tensor b, int op, bool[2] wanted) -> (Tensor, Tensor)",
    allocate=lambda grad, a, b, op, wanted: new_gradients((a, b), wanted),
    fill=lambda grad, a, b, op, wanted, out: library.binary_backward(
        op, a, b, grad, *only_wanted(out, wanted)
    ),
    differentiable=3,
    save=_save_pair_gradient,
    backward=_second,
)


def _unary_backward(ctx: Any, grad: Tensor) -> Gradients:
    if not is_differentiable(OPERATORS[ctx.op]):
        return [torch.zeros_like(grad)]
    return [_unary_gradient(grad, *ctx.saved_tensors, ctx.op)]


unary: Operator = define(
    "unary(Tensor x, int op) -> Tensor",
    allocate=lambda x, op: torch.empty_like(x),
    fill=lambda x, op, out: library.apply(op, x, None, out, 0),
    differentiable=1,
    save=_save,
    backward=_unary_backward,
)


def _allocate(a: Tensor, b: Tensor, dtype: torch.dtype) -> Tensor:
    """In the layout that PyTorch would choose, or else contiguous, which allows every view.

    PyTorch orders two dimensions as `a` does, and asks `b` only where `a` is broadcast.
    """
    own, other = a.shape, b.shape
    shape = own if own == other else broadcast_shape(own, other, RuntimeError)
    if own == shape and 0 not in a.stride():
        return torch.empty_like(a, dtype=dtype)
    if other == shape and sum([size != 1 for size in own]) < 2 and 0 not in b.stride():
        return torch.empty_like(b, dtype=dtype)
    return a.new_empty(size=shape, dtype=dtype)


def _save_binary(ctx: Any, result: Tensor, a: Tensor, b: Tensor, op: int) -> None:
    """A sum's gradient needs no operands, so those may be changed or freed."""
    ctx.op, ctx.shapes = op, (a.shape, b.shape)
    if op not in (_ADD, _SUB):
        ctx.save_for_backward(a, b)


def _passed_on(grad: Tensor, shape: torch.Size, op: int) -> Tensor:
    """To the second operand of a sum or a difference."""
    if shape != grad.shape:
        grad = _binary_gradient(grad, grad, grad.new_zeros(shape), op, (False, True))[1]
    elif op == _SUB:
        grad = unary(grad, _NEG)
    return grad


def _binary_backward(ctx: Any, grad: Tensor) -> Gradients:
    op, wanted = ctx.op, ctx.needs_input_grad[:2]
    if op not in (_ADD, _SUB):
        of_a, of_b = _binary_gradient(grad, *ctx.saved_tensors, op, wanted)
        return of_a if wanted[0] else None, of_b if wanted[1] else None
    return (
        _passed_on(grad, ctx.shapes[0], _ADD) if wanted[0] else None,
        _passed_on(grad, ctx.shapes[1], op) if wanted[1] else None,
    )


binary: Operator = define(
    "binary(Tensor a, Tensor b, int op) -> Tensor",
    allocate=lambda a, b, op: _allocate(a, b, a.dtype),
    fill=lambda a, b, op, out: library.apply(op, a, b, out, 0),
    differentiable=2,
    save=_save_binary,
    backward=_binary_backward,
)

compare: Operator = define(
    "compare(Tensor a, Tensor b, int op) -> Tensor",
    allocate=lambda a, b, op: _allocate(a, b, torch.bool),
    fill=lambda a, b, op, out: library.apply(op, a, b, out, 0),
)
