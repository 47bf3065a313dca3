"""Selecting, scattering and filling by a mask, on NumPy arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base.arrays import Array, as_elements, as_mask, as_value, bits, buffer_like, copy_to_out
from .._base.runtime import library, plain
from .._native import NEW


def _with_mask(a: ArrayLike, mask: ArrayLike) -> tuple[Array, Array]:
    """Return `a` in the shape that both broadcast to."""
    a, mask = as_elements(a, "a"), as_mask(mask)
    if a.shape != mask.shape and (shape := np.broadcast_shapes(a.shape, mask.shape)) != a.shape:
        a = np.broadcast_to(a, shape)
    return a, mask


def mask_positions(mask: ArrayLike) -> Array:
    """Return the row-major positions of the true entries, as ``numpy.flatnonzero`` does.

    >>> dioid.mask_positions([[0.0, 2.5], [np.nan, -0.0]])
    array([1, 2])
    """
    mask = as_mask(mask)
    positions = np.empty(library.mask_count(mask), np.int64)
    library.mask_positions(mask, positions)
    return positions


def masked_select(a: ArrayLike, mask: ArrayLike) -> Array:
    """Return the elements where `mask` is not zero, in row-major order. The two broadcast.

    >>> dioid.masked_select([[1, 2, 3], [4, 5, 6]], [True, False, True])
    array([1, 3, 4, 6])
    """
    a, mask = _with_mask(a, mask)
    # Allocating for every element saves counting the mask first, and unused pages cost nothing.
    # A broadcast mask is counted after all, since `a` may be far larger than its memory.
    room = a.size
    if 0 < mask.size < a.size or (0 in mask.strides and room):
        room = library.mask_count(mask) * (a.size // mask.size)
    selected = np.empty(room, a.dtype)
    selected.resize(library.masked_select(bits(a), mask, bits(selected)), refcheck=False)
    return selected


def masked_scatter(
    a: ArrayLike, mask: ArrayLike, source: ArrayLike, *, out: Array | None = None
) -> Array:
    """Return `a` with the next element of `source` wherever `mask` is not zero.

    It is the inverse of `masked_select`. `source` has any shape, is read in row-major order, and
    may be longer than needed. `out` may be `a`.

    >>> dioid.masked_scatter([0, 0, 0], [True, False, True], [7, 8, 9])
    array([7, 0, 8])
    """
    a, mask = _with_mask(a, mask)
    source = as_elements(source, "source", a.dtype)
    result = buffer_like(out, a, mask, source)
    library.masked_scatter(bits(a), mask, bits(source), bits(result))
    return copy_to_out(result, out)


def masked_fill(a: ArrayLike, mask: ArrayLike, value: Any, *, out: Array | None = None) -> Array:
    """Return `a` with `value` wherever `mask` is not zero. `out` may be `a`.

    >>> dioid.masked_fill([[1.0, 2.0], [3.0, 4.0]], [False, True], -np.inf)
    array([[  1., -inf],
           [  3., -inf]])
    """
    is_plain = out is None and getattr(a, "ndim", 0) > 0  # a plain 0-D result would be a scalar
    if is_plain and (result := plain.masked_fill(a, mask, value, NEW)) is not None:
        return result
    a, mask = _with_mask(a, mask)
    result = buffer_like(out, a, mask)
    library.masked_fill(bits(a), mask, as_value(value, a.dtype, "value"), bits(result))
    return copy_to_out(result, out)
