"""Selecting, scattering and filling by a mask. Their gradients are made of one another."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..._native import NEW
from .._base.dispatch import Gradients, Operator, define, is_intercepted
from .._base.host import plain
from .._base.tensors import as_elements, as_mask, as_value, library
from .._base.tracing import is_tracing, recorded, replayable


def _save_select(ctx: Any, _: Tensor, x: Tensor, mask: Tensor, *options: object) -> None:
    ctx.save_for_backward(mask)
    ctx.shape = x.shape


def _fill_select(x: Tensor, mask: Tensor, length: int, pads: bool, out: Tensor) -> None:
    if pads:
        library.masked_scatter_backward(mask, x, None, out)
    else:
        library.masked_select(x, mask, out)


# With `pads`, the result may be longer than the selection, and ends in zeros. That is the gradient
# of masked_scatter's source.
_select: Operator = define(
    "masked_select(Tensor x, Tensor mask, SymInt length, bool pads) -> Tensor",
    allocate=lambda x, mask, length, pads: x.new_empty(size=(length,)),
    fill=_fill_select,
    differentiable=1,
    save=_save_select,
    backward=lambda ctx, grad: [
        _scatter(grad.new_zeros(()).expand(ctx.shape), grad, *ctx.saved_tensors)
    ],
)


def _save_source(ctx: Any, _: Tensor, x: Tensor, source: Tensor, mask: Tensor) -> None:
    ctx.save_for_backward(mask)
    ctx.shape = source.shape


def _unmasked_gradient(ctx: Any, grad: Tensor, mask: Tensor) -> Tensor | None:
    return _fill(grad, grad.new_zeros(()), mask) if ctx.needs_input_grad[0] else None


def _scatter_backward(ctx: Any, grad: Tensor) -> Gradients:
    (mask,), grad_source = ctx.saved_tensors, None
    if ctx.needs_input_grad[1]:
        grad_source = _select(grad, mask, math.prod(ctx.shape), True).view(ctx.shape)
    return _unmasked_gradient(ctx, grad, mask), grad_source


def _fill_backward(ctx: Any, grad: Tensor) -> Gradients:
    (mask,) = ctx.saved_tensors
    grad_value = grad.where(mask != 0, 0).sum() if ctx.needs_input_grad[1] else None
    return _unmasked_gradient(ctx, grad, mask), grad_value


_scatter: Operator = define(
    "masked_scatter(Tensor x, Tensor source, Tensor mask) -> Tensor",
    allocate=lambda x, source, mask: x.new_empty(size=x.shape),
    compute=lambda x, source, mask: library.masked_scatter(x, mask, source, NEW),
    differentiable=2,
    save=_save_source,
    backward=_scatter_backward,
)

_fill: Operator = define(
    "masked_fill(Tensor x, Tensor value, Tensor mask) -> Tensor",
    allocate=lambda x, value, mask: torch.empty_like(x, memory_format=torch.contiguous_format),
    compute=lambda x, value, mask: library.masked_fill(x, mask, value, NEW),
    differentiable=2,
    save=_save_source,
    backward=_fill_backward,
)


def _with_mask(x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    x, mask = as_elements(x, "x"), as_mask(mask)
    if x.shape != mask.shape:
        x, mask = torch.broadcast_tensors(x, mask)
    return x, mask


@replayable
def mask_positions(mask: Tensor) -> Tensor:
    """Return the row-major positions of the entries that are not zero.

    >>> dioid.torch.mask_positions(torch.tensor([[False, True], [True, False]]))
    tensor([1, 2])
    """
    if is_tracing():
        return recorded(mask_positions, mask)[0]
    mask = as_mask(mask)
    if is_intercepted((mask,)):  # tracers know how to give its result a size
        return mask.flatten().nonzero().flatten()
    positions = mask.new_empty(size=(library.mask_count(mask),), dtype=torch.int64)
    library.mask_positions(mask, positions)
    return positions


@replayable
def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    """Return the elements where `mask` is not zero, in row-major order. The two broadcast.

    >>> dioid.torch.masked_select(torch.tensor([[1, 2], [3, 4]]), torch.tensor([False, True]))
    tensor([2, 4])
    """
    if not is_dynamo_compiling() and (result := plain.masked_select(x, mask, NEW)) is not None:
        return result
    if is_tracing():
        return recorded(masked_select, x, mask)[0]
    x, mask = _with_mask(x, mask)
    if is_intercepted((x, mask)):
        return x.masked_select(mask != 0)
    selected: Tensor = _select(x, mask, library.mask_count(mask), False)
    return selected


@replayable
def masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """Return `x` with the next element of `source`, in row-major order, where `mask` is not zero.

    >>> dioid.torch.masked_scatter(torch.zeros(3), torch.tensor([1, 0, 1]), torch.arange(1.0, 4.0))
    tensor([1., 0., 2.])
    """
    if (
        not is_dynamo_compiling()
        and (result := plain.masked_scatter(x, mask, source, NEW)) is not None
    ):
        return result
    if is_tracing():
        return recorded(masked_scatter, x, mask, source)[0]
    x, mask = _with_mask(x, mask)
    scattered: Tensor = _scatter(x, as_elements(source, "source", x.dtype), mask)
    return scattered


@replayable
def masked_fill(x: Tensor, mask: Tensor, value: Tensor | complex) -> Tensor:
    """Return `x` with `value` where `mask` is not zero.

    >>> dioid.torch.masked_fill(torch.ones(2), torch.tensor([True, False]), -torch.inf)
    tensor([-inf, 1.])
    """
    if not is_dynamo_compiling() and (result := plain.masked_fill(x, mask, value, NEW)) is not None:
        return result
    if is_tracing():
        return recorded(masked_fill, x, mask, value)[0]
    x, mask = _with_mask(x, mask)
    filled: Tensor = _fill(x, as_value(value, x.dtype, "value"), mask)
    return filled
