"""Concatenation and padded stacking, and their inverses. Each is the other's gradient.

Where a tracer or a transform intercepts the call, it sees PyTorch's own operations, which give the
same bits and which a compiler can fuse.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..._native import NEW
from ..._rules.movement import concatenated_shape, padded_shape, split_shapes
from ..._rules.shapes import Shape
from .._base.dispatch import Gradients, is_intercepted, is_tracked
from .._base.host import plain
from .._base.internals import plain_apply
from .._base.tensors import as_constant, as_elements, as_mask, in_common_type, library, wrap_dim
from .._base.tracing import is_tracing, recorded, replayable


class Padded(NamedTuple):
    """A padded stack, and where it is valid."""

    data: Tensor
    mask: Tensor


def _with_whole_mask(data: Tensor, mask: Tensor) -> Padded:
    return Padded(data, mask.expand_as(data))


class _JoinPlan(NamedTuple):
    shape: Shape
    dim: int
    value: Tensor | None = None  # the padding; None is 0
    masks: Sequence[Tensor | None] | None = None  # the valid entries of each part
    makes_mask: bool = False  # whether to return the whole's validity mask too


_WholeAndMask: TypeAlias = tuple[Tensor, Any]


def _fill_whole(plan: _JoinPlan, parts: Sequence[Tensor]) -> _WholeAndMask:
    mask = NEW if plan.makes_mask else None
    made: _WholeAndMask = library.stack_padded(
        parts, plan.masks, plan.dim, plan.value, tuple(plan.shape), mask
    )
    return made


def _fill_parts(whole: Tensor, shapes: Sequence[Shape], dim: int) -> tuple[Tensor, ...]:
    parts = tuple(whole.new_empty(size=shape) for shape in shapes)
    library.unstack_padded(whole, dim, parts)
    return parts


class _Join(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, plan: _JoinPlan, *parts: Tensor) -> _WholeAndMask:
        ctx.call = [x.shape for x in parts], plan.dim
        ctx.set_materialize_grads(False)  # or the mask would get a gradient of zeros
        return _fill_whole(plan, parts)

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, _: object) -> Gradients:
        if grad is None:
            return (None,) * len(ctx.needs_input_grad)
        return None, *_unjoin(grad, *ctx.call)


class _Unjoin(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, whole: Tensor, shapes: Sequence[Shape], dim: int) -> tuple[Tensor, ...]:
        ctx.plan = _JoinPlan(whole.shape, dim)
        return _fill_parts(whole, shapes, dim)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Gradients:
        return _join(ctx.plan, gradients), None, None


_record_join, _record_unjoin = plain_apply(_Join), plain_apply(_Unjoin)


def _traced_join(plan: _JoinPlan, parts: Sequence[Tensor]) -> Tensor:
    value = parts[0].new_zeros(()) if plan.value is None else plan.value
    shares = [x if x.ndim == len(plan.shape) else x.unsqueeze(plan.dim) for x in parts]
    for i, share in enumerate(shares):
        for dim, size in enumerate(plan.shape):
            if dim != plan.dim and share.shape[dim] != size:
                rest = (*share.shape[:dim], size - share.shape[dim], *share.shape[dim + 1 :])
                shares[i] = share = torch.cat([share, value.expand(rest)], dim)
    return torch.cat(shares, plan.dim).contiguous()


def _plain_join(plan: _JoinPlan, parts: Sequence[Tensor]) -> _WholeAndMask:
    return _record_join(plan, *parts) if is_tracked(parts) else _fill_whole(plan, parts)


def _join(plan: _JoinPlan, parts: Sequence[Tensor]) -> Tensor:
    if is_intercepted(tuple(parts)):
        return _traced_join(plan, parts)
    return _plain_join(plan, parts)[0]


def _traced_unjoin(whole: Tensor, shapes: Sequence[Shape], dim: int) -> tuple[Tensor, ...]:
    lifted = [(*s[:dim], 1, *s[dim:]) if len(s) < whole.ndim else s for s in shapes]
    parts = list(whole.split([shape[dim] for shape in lifted], dim))
    for i, shape in enumerate(lifted):
        for each, size in enumerate(shape):
            parts[i] = parts[i].narrow(each, 0, size)
    parts = [x.reshape(shape) for x, shape in zip(parts, shapes, strict=True)]
    return tuple(x.clone(memory_format=torch.contiguous_format) for x in parts)


def _unjoin(whole: Tensor, shapes: Sequence[Shape], dim: int) -> tuple[Tensor, ...]:
    if is_intercepted((whole,)):
        return _traced_unjoin(whole, shapes, dim)
    parts: tuple[Tensor, ...] = (_record_unjoin if is_tracked((whole,)) else _fill_parts)(
        whole, shapes, dim
    )
    return parts


@replayable
def concatenate(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors along a dimension that they have.

    >>> dioid.torch.concatenate([torch.ones(2, 1), torch.zeros(2, 2)], dim=1)
    tensor([[1., 0., 0.],
            [1., 0., 0.]])
    """
    if not is_dynamo_compiling() and (result := plain.concatenate(tensors, dim, NEW)) is not None:
        return result
    if is_tracing():
        return recorded(concatenate, tensors, dim)[0]
    parts = in_common_type(tensors, "tensors")
    if not parts[0].numel():  # as in torch.cat, an empty vector may start a list of any rank
        parts = [x for x in parts if x.shape != (0,)] or parts
    dim = wrap_dim(dim, parts[0].ndim)
    shape = concatenated_shape([x.shape for x in parts], dim, RuntimeError)
    return _join(_JoinPlan(shape, dim), parts)


@replayable
def split(x: Tensor, sizes: Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Return new tensors with these lengths along a dimension, where ``torch.split`` gives views.

    >>> dioid.torch.split(torch.arange(3), [1, 2])
    (tensor([0]), tensor([1, 2]))
    """
    if is_tracing():
        return tuple(recorded(split, x, sizes, dim))
    x = as_elements(x, "x")
    dim = wrap_dim(dim, x.ndim)
    return _unjoin(x, split_shapes(x.shape, sizes, dim, RuntimeError), dim)


@replayable
def stack_padded(
    tensors: Sequence[Tensor],
    dim: int = 0,
    value: complex = 0,
    *,
    masks: Sequence[Tensor | None] | None = None,
    new_dim: bool = True,
) -> Padded:
    """Stack tensors on a new dimension, and pad the ends of the others to the longest.

    With ``new_dim=False`` they are joined on a dimension that they have. The mask has the shape of
    the data, and is true where those are valid. Like the result of ``expand``, it repeats itself
    along the tensors' later dimensions that need no padding, and then has to be cloned to be
    written. `masks` has an entry for each tensor: None, or a mask that broadcasts to it, and whose
    false entries are invalid too.

    >>> data, mask = dioid.torch.stack_padded([torch.tensor([1, 2]), torch.tensor([3])])
    >>> data.tolist(), mask.tolist()
    ([[1, 2], [3, 0]], [[True, True], [True, False]])
    """
    is_plain = masks is None and new_dim and not is_dynamo_compiling()
    if is_plain and (made := plain.stack_padded(tensors, None, dim, value, NEW, NEW)):
        return _with_whole_mask(*made)
    if is_tracing():
        return Padded(*recorded(stack_padded, tensors, dim, value, masks=masks, new_dim=new_dim))
    parts = in_common_type(tensors, "tensors")
    dim = wrap_dim(dim, parts[0].ndim + new_dim)
    own = None if masks is None else [m if m is None else as_mask(m, "masks") for m in masks]
    if own is not None and len(own) != len(parts):
        raise RuntimeError(f"masks has {len(own)} entries, but tensors has {len(parts)}")
    given = [m for m in own or () if m is not None]
    shapes = [x.shape for x in parts]
    shape = padded_shape(shapes, dim, new_dim, RuntimeError)
    plan = _JoinPlan(shape, dim, as_constant(value, parts[0].dtype, "value"), own, makes_mask=True)
    if not is_intercepted((*parts, *given, plan.value)):
        return _with_whole_mask(*_plain_join(plan, parts))
    true = torch.ones((), dtype=torch.bool, device="cpu")
    valid = [true if m is None else m != 0 for m in own or [None] * len(parts)]
    valid = [m.expand(size) for m, size in zip(valid, shapes, strict=True)]
    return Padded(_traced_join(plan, parts), _traced_join(_JoinPlan(shape, dim), valid))


@replayable
def unstack_padded(
    data: Tensor, shapes: Sequence[Sequence[int]], dim: int = 0
) -> tuple[Tensor, ...]:
    """Return new tensors of these shapes. It is the inverse of `stack_padded`.

    >>> dioid.torch.unstack_padded(torch.tensor([[1, 2], [3, 0]]), [(2,), (1,)])
    (tensor([1, 2]), tensor([3]))
    """
    if is_tracing():
        return tuple(recorded(unstack_padded, data, shapes, dim))
    data = as_elements(data, "data")
    return _unjoin(data, [tuple(shape) for shape in shapes], wrap_dim(dim, data.ndim))
