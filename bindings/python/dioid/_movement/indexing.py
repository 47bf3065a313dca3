"""Gathers, scatters and sums over ranges along an axis, on NumPy arrays."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from .._base.arrays import (
    Array,
    as_array,
    as_elements,
    as_floats,
    as_indices,
    as_value,
    bits,
    buffer_like,
    check_out,
    copy_to_out,
    deliver,
    is_same_view,
    result_buffer,
    working_type,
)
from .._base.runtime import library, plain
from .._native import ACCUMULATE, FROM_END, NEW
from .._rules.integers import EXACT_INTEGERS, INEXACT_SUMS
from .._rules.movement import gathered_shape, have_same_rank, index_flags
from .._rules.shapes import with_length, without_axis


def _gather(a: Array, indices: Array, axis: int, fill: Any, out: Array | None) -> Array:
    shape = gathered_shape(a.shape, indices.shape, axis, ValueError)
    result = result_buffer(out, shape, (a, indices))
    value = None if fill is None else as_value(fill, a.dtype, "fill")
    library.gather(bits(a), axis, indices, value, bits(result), index_flags(fill is not None))
    return copy_to_out(result, out)


def take(
    a: ArrayLike,
    indices: ArrayLike,
    axis: int | None = 0,
    fill: Any = None,
    *,
    out: Array | None = None,
) -> Any:
    """Take slices along an axis, as ``numpy.take`` does.

    Negative indices count from the end. With `fill`, -1 gives that value instead, and other
    negative indices are refused.

    >>> dioid.take([[1, 2], [3, 4]], [-1, 0])
    array([[3, 4],
           [1, 2]])
    >>> dioid.take([[1, 2], [3, 4]], [-1, 0], fill=0)
    array([[0, 0],
           [1, 2]])
    """
    is_plain = out is None and fill is None and getattr(indices, "ndim", 0) == 1
    if is_plain and (result := plain.gather(a, axis, indices, None, NEW, FROM_END)) is not None:
        return result
    a, indices = as_elements(a, "a"), as_indices(indices, "indices")
    a, axis = (a.ravel(), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
    if indices.ndim == 1:
        return _gather(a, indices, axis, fill, out)
    shape = a.shape[:axis] + indices.shape + a.shape[axis + 1 :]
    result = _gather(a, indices.reshape(-1), axis, fill, None).reshape(shape)
    if out is not None:
        check_out(out, shape, result.dtype)
    return deliver(result, result.dtype, out)


def take_along_axis(
    a: ArrayLike,
    indices: ArrayLike,
    axis: int | None = -1,
    fill: Any = None,
    *,
    out: Array | None = None,
) -> Array:
    """As `take`, with an index for each element, as ``numpy.take_along_axis`` has it.

    >>> dioid.take_along_axis([[1, 2], [3, 4]], [[1], [0]])
    array([[2],
           [3]])
    """
    is_plain = out is None and fill is None and have_same_rank(a, indices)
    if is_plain and (result := plain.gather(a, axis, indices, None, NEW, FROM_END)) is not None:
        return result
    a, indices = as_elements(a, "a"), as_indices(indices, "indices")
    a, axis = (a.ravel(), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
    if indices.ndim != a.ndim:
        raise ValueError(f"indices has {indices.ndim} dimensions, but a has {a.ndim}")
    shape = np.broadcast_shapes(a.shape, with_length(indices.shape, axis, 1))
    return _gather(a if shape == a.shape else np.broadcast_to(a, shape), indices, axis, fill, out)


def _scatter(
    a: Array,
    indices: ArrayLike,
    source: ArrayLike,
    axis: int,
    alpha: float,
    flags: int,
    out: Array | None,
) -> Array:
    indices, source = as_indices(indices, "indices"), as_elements(source, "source", a.dtype)
    axis = normalize_axis_index(axis, a.ndim)
    shape = gathered_shape(a.shape, indices.shape, axis, ValueError)
    if indices.ndim == 0:
        source = np.expand_dims(np.broadcast_to(source, without_axis(shape, axis)), axis)
    elif source.shape != shape:
        source = np.broadcast_to(source, shape)
    if out is not None:
        check_out(out, a.shape, a.dtype)
    # Any other `out` would have been overwritten with `a` before a bad index was refused.
    result = buffer_like(
        a if out is not None and is_same_view(a, out) else None, a, indices, source
    )
    if result is not a:
        np.copyto(result, a)
    library.scatter(alpha, bits(source), axis, indices, bits(result), flags)
    return out if result is a and out is not None else result


def scatter(
    a: ArrayLike,
    indices: ArrayLike,
    source: ArrayLike,
    axis: int = 0,
    *,
    skip_none: bool = False,
    out: Array | None = None,
) -> Array:
    """Return `a` with `source` at `indices`. It is the inverse of `take` and `take_along_axis`.

    `indices` has one dimension, with an index for each slice, or as many as `a`, with one for each
    element. `source` broadcasts to what they select. Of repeated indices, the last wins. Negative
    ones count from the end, but with `skip_none`, -1 skips its source. `out` may be `a`.

    >>> dioid.scatter([0, 0, 0], [2, 0, 2], [5, 6, 7])
    array([6, 0, 7])
    """
    flags = index_flags(skip_none)
    if (
        out is None
        and (copy := plain.scatter_to_copy(1, a, source, axis, indices, NEW, flags)) is not None
    ):
        return copy
    return copy_to_out(_scatter(as_elements(a, "a"), indices, source, axis, 1, flags, out), out)


def scatter_add(
    a: ArrayLike,
    indices: ArrayLike,
    source: ArrayLike,
    axis: int = 0,
    *,
    alpha: float = 1,
    skip_none: bool = False,
    out: Array | None = None,
) -> Any:
    """As `scatter`, but add `alpha` times `source`. The order of the sums is that of `source`.

    >>> dioid.scatter_add([0.0, 0.0, 1.0], [2, 0, 2], [5.0, 6.0, 7.0])
    array([ 6.,  0., 13.])
    """
    flags = index_flags(skip_none) | ACCUMULATE
    if (
        out is None
        and (copy := plain.scatter_to_copy(alpha, a, source, axis, indices, NEW, flags)) is not None
    ):
        return copy
    a = as_array(a, "a")
    if a.dtype.kind in "biu":
        terms, wide = as_elements(source, "source", a.dtype).astype(float), a.astype(float)
        bound = _scatter(abs(wide), indices, abs(terms), axis, abs(alpha), flags, None)
        if alpha % 1 or (bound >= EXACT_INTEGERS).any():
            raise ValueError(INEXACT_SUMS)
        if out is not None:
            check_out(out, a.shape, a.dtype)
        sums = _scatter(wide, indices, terms, axis, alpha, flags, wide)
        return copy_to_out(sums.astype(np.int64).astype(a.dtype), out)
    a, dtype = as_floats(a, "a")
    a = a.astype(working_type(dtype), copy=False)  # or 16-bit sums would be rounded at each term
    return deliver(_scatter(a, indices, source, axis, alpha, flags, out), dtype, out)
