"""Gathers and scatters along a dimension. The gradient of each is the other.

The operators take a `dim` that is not negative, and the flags of the C functions.
"""

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..._native import ACCUMULATE, FROM_END, NEW, OVERWROTE
from ..._rules.integers import EXACT_INTEGERS, INEXACT_SUMS
from ..._rules.movement import gathered_shape, have_same_rank, index_flags
from ..._rules.shapes import with_length, without_axis
from .._base.dispatch import Gradients, Operator, define, is_intercepted, is_tracked
from .._base.host import plain
from .._base.tensors import (
    Indices,
    as_constant,
    as_elements,
    as_floats,
    as_indices,
    can_cast,
    check_writable,
    copy_to_out,
    in_type,
    library,
    may_overlap,
    widened,
    wrap_dim,
)
from .._base.tracing import is_tracing, recorded, replayable


def _fill_gather(
    x: Tensor, indices: Tensor, fill: Tensor | None, dim: int, flags: int, out: Tensor
) -> None:
    if flags & OVERWROTE:
        library.scatter_backward(dim, indices, x, out, flags)
    else:
        library.gather(x, dim, indices, fill, out, flags)


def _save_gather(
    ctx: Any, _: Tensor, x: Tensor, indices: Tensor, fill: Tensor | None, dim: int, flags: int
) -> None:
    ctx.save_for_backward(indices)
    ctx.call = x.shape, dim, flags


def _gather_backward(ctx: Any, grad: Tensor) -> Gradients:
    (indices,), (shape, dim, flags) = ctx.saved_tensors, ctx.call
    if flags & OVERWROTE:
        return [_scatter(grad.new_zeros(shape), grad, indices, dim, 1.0, flags & ~OVERWROTE)]
    return [gather_gradient(grad, indices, dim, shape[dim], flags)]


# With the flag OVERWROTE it is the gradient of a scatter's source: an index that occurs again later
# gives 0, since that write was overwritten.
gather: Operator = define(
    "gather(Tensor x, Tensor indices, Tensor? fill, int dim, int flags) -> Tensor",
    allocate=lambda x, indices, fill, dim, flags: x.new_empty(
        size=gathered_shape(x.shape, indices.shape, dim, RuntimeError)
    ),
    fill=_fill_gather,
    differentiable=1,
    save=_save_gather,
    backward=_gather_backward,
)


def _save_gradient(
    ctx: Any, _: Tensor, grad: Tensor, indices: Tensor, dim: int, length: int, flags: int
) -> None:
    ctx.save_for_backward(indices)
    ctx.options = dim, flags


_gather_gradient: Operator = define(
    "gather_backward(Tensor grad, Tensor indices, int dim, SymInt length, int flags) -> Tensor",
    allocate=lambda grad, _, dim, length, flags: grad.new_empty(
        size=with_length(grad.shape, dim, length)
    ),
    fill=lambda grad, indices, dim, _, flags, out: library.gather_backward(
        dim, indices, grad, out, flags
    ),
    differentiable=1,
    save=_save_gradient,
    backward=lambda ctx, grad: [gather(grad, *ctx.saved_tensors, None, *ctx.options)],
)


def gather_gradient(grad: Tensor, indices: Tensor, dim: int, length: int, flags: int) -> Tensor:
    """Return the gradient of `gather`: zeros, with `grad` added at `indices`."""
    if grad.is_complex():
        parts = (
            gather_gradient(part, indices, dim, length, flags) for part in (grad.real, grad.imag)
        )
        return torch.complex(*parts)
    grad, dtype = as_floats(grad, "the gradient")
    return in_type(_gather_gradient(widened(grad), indices, dim, length, flags), dtype)


def _fill_scatter(
    x: Tensor, source: Tensor, indices: Tensor, dim: int, alpha: float, flags: int, out: Tensor
) -> None:
    library.scatter_to_copy(alpha, x, source, dim, indices, out, flags)


def _save_scatter(
    ctx: Any, _: Tensor, x: Tensor, source: Tensor, indices: Tensor, *options: Any
) -> None:
    ctx.save_for_backward(indices)
    ctx.call = source.shape, *options


def _scatter_backward(ctx: Any, grad: Tensor) -> Gradients:
    (indices,), (shape, dim, alpha, flags) = ctx.saved_tensors, ctx.call
    adds, grad_x, grad_source = flags & ACCUMULATE, grad, None
    if ctx.needs_input_grad[0] and not adds:
        grad_x = _scatter(grad, grad.new_zeros(()).expand(shape), indices, dim, 1.0, flags)
    if ctx.needs_input_grad[1]:
        grad_source = gather(grad, indices, None, dim, flags ^ (ACCUMULATE if adds else OVERWROTE))
        grad_source = grad_source if alpha == 1 else alpha * grad_source
    return grad_x, grad_source


_scatter: Operator = define(
    "put(Tensor x, Tensor source, Tensor indices, int dim, float alpha, int flags) -> Tensor",
    allocate=lambda x, *_: torch.empty_like(x, memory_format=torch.contiguous_format),
    fill=_fill_scatter,
    differentiable=2,
    save=_save_scatter,
    backward=_scatter_backward,
)


def _gathered(x: Tensor, indices: Tensor, dim: int, fill: Tensor | complex | None) -> Tensor:
    value = None if fill is None else as_constant(fill, x.dtype, "fill")
    result: Tensor = gather(x, indices, value, dim, index_flags(fill is not None))
    return result


@replayable
def take(x: Tensor, indices: Indices, dim: int = 0, fill: Tensor | complex | None = None) -> Tensor:
    """Take slices along a dimension, which the dimensions of `indices` replace.

    Negative indices count from the end. With `fill`, -1 gives that value instead, and other
    negative indices are refused.

    >>> dioid.torch.take(torch.tensor([[1, 2], [3, 4]]), torch.tensor([-1, 0]), fill=0)
    tensor([[0, 0],
            [1, 2]])
    """
    is_plain = fill is None and not is_dynamo_compiling() and getattr(indices, "ndim", 0) == 1
    if is_plain and (result := plain.gather(x, dim, indices, None, NEW, FROM_END)) is not None:
        return result
    if is_tracing():
        return recorded(take, x, indices, dim, fill)[0]
    x, indices = as_elements(x, "x"), as_indices(indices, "indices")
    dim = wrap_dim(dim, x.ndim)
    if indices.ndim == 1:
        return _gathered(x, indices, dim, fill)
    shape = (*x.shape[:dim], *indices.shape, *x.shape[dim + 1 :])
    return _gathered(x, indices.reshape(-1), dim, fill).view(shape)


@replayable
def take_along_dim(
    x: Tensor, indices: Indices, dim: int = -1, fill: Tensor | complex | None = None
) -> Tensor:
    """As `take`, with an index for each element. The other dimensions broadcast.

    >>> dioid.torch.take_along_dim(torch.tensor([[1, 2], [3, 4]]), torch.tensor([[1], [0]]))
    tensor([[2],
            [3]])
    """
    is_plain = fill is None and not is_dynamo_compiling() and have_same_rank(x, indices)
    if is_plain and (result := plain.gather(x, dim, indices, None, NEW, FROM_END)) is not None:
        return result
    if is_tracing():
        return recorded(take_along_dim, x, indices, dim, fill)[0]
    x, indices = as_elements(x, "x"), as_indices(indices, "indices")
    dim = wrap_dim(dim, x.ndim)
    if indices.ndim != x.ndim:
        raise RuntimeError(f"indices has {indices.ndim} dimensions, but x has {x.ndim}")
    sizes = zip(x.shape, with_length(indices.shape, dim, 1), strict=True)
    shape = tuple(other if own == 1 else own for own, other in sizes)
    return _gathered(x if shape == x.shape else x.expand(shape), indices, dim, fill)


def _scattered(
    x: Tensor,
    indices: Indices,
    source: Tensor,
    dim: int,
    alpha: float,
    flags: int,
    out: Tensor | None,
) -> Tensor:
    indices, source = as_indices(indices, "indices"), as_elements(source, "source", x.dtype)
    dim = wrap_dim(dim, x.ndim)
    shape = gathered_shape(x.shape, indices.shape, dim, RuntimeError)
    if indices.ndim == 0:
        source = source.expand(without_axis(shape, dim)).unsqueeze(dim)
    elif source.shape != shape:
        source = source.expand(shape)
    if out is x and _can_write_directly(x, source, indices):
        torch.autograd.graph.increment_version(x)
        library.scatter(alpha, source, dim, indices, x, flags)
        return x
    result: Tensor = _scatter(x, source, indices, dim, float(alpha), flags)
    return result


def _can_write_directly(x: Tensor, *others: Tensor) -> bool:
    """Return whether the library may write to `x`, unseen by autograd and tracers."""
    if is_intercepted((x, *others)) or is_tracked((x, *others)) or x.is_inference():
        return False
    return check_writable(x) and not may_overlap(x, *others)


@replayable
def scatter(
    x: Tensor,
    indices: Indices,
    source: Tensor,
    dim: int = 0,
    *,
    skip_none: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Return `x` with `source` at `indices`. It is the inverse of `take` and `take_along_dim`.

    `indices` has one dimension, with an index for each slice, or as many as `x`, with one for each
    element. `source` broadcasts to what they select. Of repeated indices the last wins, and alone
    gets a gradient. Negative ones count from the end, but with `skip_none`, -1 skips its source.
    `out` may be `x`.

    >>> dioid.torch.scatter(torch.zeros(3), torch.tensor([2, 0, 2]), torch.tensor([5.0, 6.0, 7.0]))
    tensor([6., 0., 7.])
    """
    flags, is_plain = index_flags(skip_none), out is None and not is_dynamo_compiling()
    if (
        is_plain
        and (copy := plain.scatter_to_copy(1, x, source, dim, indices, NEW, flags)) is not None
    ):
        return copy
    if is_tracing():
        return recorded(scatter, x, indices, source, dim, skip_none=skip_none, out=out)[0]
    return copy_to_out(_scattered(as_elements(x, "x"), indices, source, dim, 1, flags, out), out)


@replayable
def scatter_add(
    x: Tensor,
    indices: Indices,
    source: Tensor,
    dim: int = 0,
    *,
    alpha: float = 1,
    skip_none: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """As `scatter`, but add `alpha` times `source`. The order of the sums is that of `source`.

    >>> dioid.torch.scatter_add(torch.zeros(3), torch.tensor([2, 0, 2]), torch.ones(3))
    tensor([1., 0., 2.])
    """
    flags, is_plain = index_flags(skip_none) | ACCUMULATE, out is None and not is_dynamo_compiling()
    if (
        is_plain
        and (copy := plain.scatter_to_copy(alpha, x, source, dim, indices, NEW, flags)) is not None
    ):
        return copy
    if is_tracing():
        return recorded(
            scatter_add, x, indices, source, dim, alpha=alpha, skip_none=skip_none, out=out
        )[0]
    if can_cast(as_elements(x, "x").dtype, torch.int64):
        terms, wide = as_elements(source, "source", x.dtype).double(), x.double()
        bound = _scattered(wide.abs(), indices, terms.abs(), dim, abs(alpha), flags, None)
        if alpha % 1 or (bound >= EXACT_INTEGERS).any():
            raise RuntimeError(INEXACT_SUMS)
        sums = _scattered(wide, indices, terms, dim, alpha, flags, None)
        return copy_to_out(sums.long().to(x.dtype), out)
    x, dtype = as_floats(x, "x")
    sums = _scattered(widened(x), indices, source, dim, alpha, flags, out)
    return copy_to_out(in_type(sums, dtype), out)
