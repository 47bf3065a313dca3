"""The methods of the classes in `dioid.torch.semirings`, as functions that a trace can replay.

With `last`, the components lie on the last dimension, and otherwise on the first.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from ..._rules.algebra import pair_shape
from ..._rules.semirings import SELECTING, Semiring, component_axes
from ..._rules.shapes import with_length
from .._base.dispatch import is_intercepted
from .._base.snapshots import snapshot
from .._base.tensors import check_writable, may_overlap, wrap_dim
from .._base.tracing import is_tracing, recorded, replayable
from .._reduce.sums import semiring_sum
from .arithmetic import semiring_prod
from .pair_operator import components_first, components_last
from .training import tracked_sum

Dims: TypeAlias = int | Sequence[int]

# A semiring's zero or one, as runs (start, stop, value) that mean components[start:stop] = value.
Identity: TypeAlias = Sequence[tuple[int, int | None, float]]


@replayable
def reduce_elements(
    x: Tensor, semiring: Semiring, dim: Dims, k: int | None, last: bool, multiplies: bool
) -> Tensor:
    """Sum along one or several dimensions, or multiply along them if `multiplies`."""
    if not multiplies and (total := tracked_sum(semiring, x, dim)) is not None:
        return total
    if is_tracing():
        return recorded(reduce_elements, x, semiring, dim, k, last, multiplies)[0]
    ndim = max(x.ndim - component_axes(semiring), 0)
    dims = [wrap_dim(i, ndim) for i in (dim if isinstance(dim, Sequence) else [dim])]
    if len(set(dims)) < len(dims):
        raise RuntimeError(f"dim is {dim}, in which a dimension appears multiple times")
    reads = multiplies or semiring not in SELECTING
    if reads and torch.is_grad_enabled() and x.requires_grad:
        x = snapshot(x)
    x = components_first(x, last)
    for i in sorted(dims, reverse=True):
        x = semiring_prod(x, semiring, i, k=k) if multiplies else semiring_sum(x, semiring, i, k=k)
    return components_last(x, last).contiguous()


@replayable
def terms_last(x: Tensor, dim: Dims) -> Tensor:
    """Join one or several dimensions of scalar elements into a last one."""
    if is_tracing():
        return recorded(terms_last, x, dim)[0]
    dims = [wrap_dim(i, x.ndim) for i in (dim if isinstance(dim, Sequence) else [dim])]
    if not dims:
        return x.unsqueeze(-1)
    return x.movedim(dims, list(range(-len(dims), 0))).flatten(-len(dims))


def _for_components(mask: Tensor, x: Tensor, last: bool) -> Tensor:
    """Return `mask` as booleans, with a last dimension for the components if it lacks one."""
    has_them = mask.ndim == x.ndim or (mask.shape[-1:] == (1,) and mask.shape != x.shape[:-1])
    return mask.bool() if has_them or not last else mask.bool().unsqueeze(-1)


def _write(x: Tensor, mask: Tensor | None, identity: Identity, last: bool) -> Tensor:
    """Write `identity` into `x` where `mask` is true, or everywhere. Both have one shape."""
    for start, stop, value in identity:
        part: Any = (..., slice(start, stop)) if last else slice(start, stop)
        is_whole = start == 0 and stop is None
        target = x if is_whole else x[part]
        if mask is None:
            target.fill_(value)
        else:
            target.masked_fill_(mask if is_whole else mask[part], value)
    return x


@replayable
def fill_elements(mask: Tensor | None, identity: Identity, last: bool, *, out: Tensor) -> Tensor:
    """Write `identity` where `mask` is true, or everywhere."""
    if is_tracing():
        return recorded(fill_elements, mask, identity, last, out=out)[0]
    check_writable(out)
    if mask is not None:
        mask = _for_components(mask, out, last)
        if is_intercepted((out, mask)) or may_overlap(out, mask):
            mask = mask.clone()
        mask = mask.expand_as(out)
    return _write(out, mask, identity, last)


@replayable
def filled_elements(x: Tensor, mask: Tensor, identity: Identity, last: bool) -> Tensor:
    """As `fill_elements`, in a contiguous copy of `x`, as ``masked_fill`` makes."""
    if is_tracing():
        return recorded(filled_elements, x, mask, identity, last)[0]
    x, mask = torch.broadcast_tensors(x, _for_components(mask, x, last))
    return _write(x.clone(memory_format=torch.contiguous_format), mask, identity, last)


def as_element(identity: Identity, shape: tuple[int, ...]) -> Tensor:
    """Return `identity` as a tensor, whose type and device do not depend on PyTorch's defaults."""
    return _write(torch.empty(shape, dtype=torch.float32, device="cpu"), None, identity, last=False)


@replayable
def put_element(x: Tensor, mask: Tensor, element: Tensor) -> Tensor:
    """Return `x` with `element` along its first dimension where `mask` is true."""
    if is_tracing():
        return recorded(put_element, x, mask, element)[0]
    components = element.to(x).reshape(-1, *[1] * (x.ndim - 1))
    return torch.where(mask.to(x.device, torch.bool), components, x)


@replayable
def convert_scores(
    x: Tensor | Sequence[Tensor], name: str, given: int, components: int, one: Identity, last: bool
) -> Tensor:
    """Extend the `given` components of `x` with the rest of `one`. Errors name the class `name`."""
    if is_tracing():
        return recorded(convert_scores, x, name, given, components, one, last)[0]
    dim = -1 if last else 0
    if isinstance(x, Sequence):
        x = torch.stack(torch.broadcast_tensors(*x), dim)
    elif given == 1:
        x = x.unsqueeze(dim)
    if x.ndim == 0 or x.shape[dim] != given:
        raise RuntimeError(
            f"x has shape {tuple(x.shape)}, but {name} converts "
            f"{given} components on dimension {dim}"
        )
    ones = _write(x.new_empty(with_length(x.shape, dim, components)), None, one, last)
    return torch.cat((x, ones.narrow(dim, given, components - given)), dim).contiguous()


@replayable
def terms_of_sum(x: Tensor, y: Tensor, semiring: Semiring, last: bool) -> Tensor:
    """Stack each pair of elements on a new last dimension, not counting the components."""
    if is_tracing():
        return recorded(terms_of_sum, x, y, semiring, last)[0]
    if not component_axes(semiring):
        return torch.stack(torch.broadcast_tensors(x, y), -1)
    terms = torch.stack(
        torch.broadcast_tensors(components_last(x, not last), components_last(y, not last)), -2
    )
    return components_first(terms, not last)


@replayable
def factors_of_matmul(x: Tensor, y: Tensor, semiring: Semiring, last: bool) -> Sequence[Tensor]:
    """Return views whose dot along the last dimension is the product of the matrices."""
    if is_tracing():
        return recorded(factors_of_matmul, x, y, semiring, last)
    component_ndim, x, y = (
        component_axes(semiring),
        components_first(x, last),
        components_first(y, last),
    )
    pair_shape("matmul", component_ndim, x.shape, y.shape, 0, None, RuntimeError)
    if y.ndim > component_ndim + 1:
        x, y = (x.unsqueeze(-2), y.mT.unsqueeze(-3)) if x.ndim > component_ndim + 1 else (x, y.mT)
    return components_last(x, last), components_last(y, last)
