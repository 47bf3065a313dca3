"""The C library reduces along one axis. These functions flatten several axes into one."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import SupportsIndex, TypeAlias

from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .._base.arrays import Array

Axis: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | None
Axes: TypeAlias = tuple[int, ...]


def axis_after_components(axis: int, ndim: int, component_ndim: int) -> int:
    """Normalise an `axis` that does not count the leading axis of a semiring's components."""
    prefix = "after the components" if component_ndim else None
    return normalize_axis_index(axis, max(ndim - component_ndim, 0), prefix)


def chosen_axes(a: Array, axis: Axis) -> Axes:
    """Return the axes in the order of memory, outermost first."""
    if type(axis) is int and a.ndim:
        return (normalize_axis_index(axis, a.ndim),)
    if a.ndim == 0 and axis in (0, -1):  # as in NumPy's own reductions
        return ()
    axes = range(a.ndim) if axis is None else normalize_axis_tuple(axis, a.ndim)  # type: ignore[arg-type]
    strides = a.strides
    return tuple(sorted(axes, key=lambda i: -abs(strides[i])))


def can_flatten(a: Array, axes: Axes) -> bool:
    """Return whether one stride steps through all of `axes`, so `flatten_axes` need not copy."""
    steps = [(a.shape[i], a.strides[i]) for i in axes if a.shape[i] != 1]
    return all(outer == size * stride for (_, outer), (size, stride) in pairwise(steps))


def axes_last(ndim: int, axes: Axes) -> Axes:
    return (*(i for i in range(ndim) if i not in axes), *axes)


def flatten_axes(a: Array, axes: Axes) -> Array:
    """Return `a` with `axes` moved to the end and flattened into one."""
    moved = a.transpose(axes_last(a.ndim, axes))
    kept = a.ndim - len(axes)
    return moved.reshape(*moved.shape[:kept], math.prod(moved.shape[kept:]))
