"""Concatenation and padded stacking, and their inverses, on NumPy arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from .._base.arrays import (
    Array,
    all_bits,
    as_elements,
    as_mask,
    as_value,
    bits,
    copy_to_out,
    in_common_type,
    result_buffer,
)
from .._base.runtime import library, plain
from .._native import NEW
from .._rules.movement import concatenated_shape, padded_shape, split_shapes


class Padded(NamedTuple):
    """A padded stack, and where it is valid."""

    data: Array
    mask: Array


def _with_whole_mask(data: Array, mask: Array) -> Padded:
    return Padded(data, np.broadcast_to(mask, data.shape))


def concatenate(
    arrays: Sequence[ArrayLike], axis: int | None = 0, *, out: Array | None = None
) -> Array:
    """Join arrays along an axis that they have, as ``numpy.concatenate`` does.

    >>> dioid.concatenate([[[1], [2]], [[3, 4], [5, 6]]], axis=1)
    array([[1, 3, 4],
           [2, 5, 6]])
    """
    if out is None and (result := plain.concatenate(arrays, axis, NEW)) is not None:
        return result
    parts = in_common_type(arrays, "arrays")
    if axis is None:
        parts, axis = [a.ravel() for a in parts], 0
    axis = normalize_axis_index(axis, parts[0].ndim)
    shape = concatenated_shape([a.shape for a in parts], axis, ValueError)
    if out is None and all(a.flags.fnc for a in parts):  # Fortran order needs no transposing
        result = np.empty(shape, parts[0].dtype, order="F")
    else:
        result = result_buffer(out, shape, tuple(parts))
    library.concatenate(all_bits(parts), axis, bits(result))
    return copy_to_out(result, out)


def unstack_padded(data: ArrayLike, shapes: Sequence[Sequence[int]], axis: int = 0) -> list[Array]:
    """Return new arrays of these shapes. It is the inverse of `stack_padded`.

    >>> dioid.unstack_padded([[1, 2, 3], [4, 0, 0]], [(3,), (1,)])
    [array([1, 2, 3]), array([4])]
    """
    data = as_elements(data, "data")
    parts = [np.empty(shape, data.dtype) for shape in shapes]
    axis = normalize_axis_index(axis, data.ndim)
    library.unstack_padded(bits(data), axis, all_bits(parts))
    return parts


def split(a: ArrayLike, sizes: Sequence[int], axis: int = 0) -> list[Array]:
    """Return new arrays with these lengths along an axis. It is the inverse of `concatenate`.

    ``numpy.split`` differs: it takes positions, and returns views.

    >>> dioid.split([1, 2, 3], [1, 2])
    [array([1]), array([2, 3])]
    """
    a = as_elements(a, "a")
    axis = normalize_axis_index(axis, a.ndim)
    return unstack_padded(a, split_shapes(a.shape, sizes, axis, ValueError), axis)


def stack_padded(
    arrays: Sequence[ArrayLike],
    axis: int = 0,
    value: Any = 0,
    *,
    masks: Sequence[ArrayLike | None] | None = None,
    new_axis: bool = True,
) -> Padded:
    """Stack arrays on a new axis, and pad the ends of the others to the longest with `value`.

    With ``new_axis=False`` they are joined on an axis that they have. The mask has the shape of the
    data, and is true where those are valid. It is a read-only view that repeats itself where it
    can. `masks` has an entry for each array: None, or a mask that broadcasts to it, and whose false
    entries are invalid too.

    >>> data, mask = dioid.stack_padded([[1, 2, 3], [4]])
    >>> data
    array([[1, 2, 3],
           [4, 0, 0]])
    >>> mask
    array([[ True,  True,  True],
           [ True, False, False]])
    """
    is_plain = masks is None and new_axis
    if is_plain and (made := plain.stack_padded(arrays, None, axis, value, NEW, NEW)):
        return _with_whole_mask(*made)
    parts = in_common_type(arrays, "arrays")
    axis = normalize_axis_index(axis, parts[0].ndim + new_axis)
    own = None if masks is None else [m if m is None else as_mask(m, "masks") for m in masks]
    if own is not None and len(own) != len(parts):
        raise ValueError(f"masks has {len(own)} entries, but arrays has {len(parts)}")
    shape = padded_shape([a.shape for a in parts], axis, new_axis, ValueError)
    data = np.empty(shape, parts[0].dtype)
    padding = as_value(value, data.dtype, "value")
    _, mask = library.stack_padded(all_bits(parts), own, axis, padding, bits(data), NEW)
    return _with_whole_mask(data, mask)
