"""The result shapes of gathers, joins and splits."""

from collections.abc import Sequence

from .. import _native
from .shapes import Shape, with_length


def index_flags(minus_one_is_none: bool) -> int:
    """Return the C flag: either -1 means "no element", or negative indices count from the end."""
    return 0 if minus_one_is_none else _native.FROM_END


def have_same_rank(table: object, indices: object) -> bool:
    """Return whether both are arrays of the same rank, which is not 0."""
    return getattr(table, "ndim", 0) == getattr(indices, "ndim", 0) > 0


def gathered_shape(table: Shape, indices: Shape, axis: int, error: type[Exception]) -> Shape:
    """Return the shape of a gather. 1-D indices pick slices, and others pick elements."""
    if len(indices) > 1 and len(indices) != len(table):
        raise error(f"indices has shape {indices}, but needs 1 dimension or {len(table)}")
    return with_length(table, axis, indices[axis if len(indices) > 1 else 0] if indices else 1)


def concatenated_shape(shapes: Sequence[Sequence[int]], axis: int, error: type[Exception]) -> Shape:
    first = list(shapes[0])
    if [*shapes] == [shapes[0]] * len(shapes):
        return with_length(first, axis, first[axis] * len(shapes))
    for i, shape in enumerate(shapes):
        sizes = list(shape)
        if len(sizes) == len(first):
            sizes[axis] = first[axis]
        if sizes != first:
            raise error(f"array {i} has shape {list(shape)}, which does not join {first}")
    return with_length(first, axis, sum([shape[axis] for shape in shapes]))


def padded_shape(
    shapes: Sequence[Sequence[int]], axis: int, new_axis: bool, error: type[Exception]
) -> Shape:
    ranks = set(map(len, shapes))
    if len(ranks) > 1:
        raise error(f"the arrays differ in their numbers of dimensions: {sorted(ranks)}")
    lengths = list(zip(*shapes, strict=True))
    whole = [max(each) for each in lengths]
    whole[axis : axis + (not new_axis)] = [len(shapes) if new_axis else sum(lengths[axis])]
    return tuple(whole)


def split_shapes(
    shape: Shape, sizes: Sequence[int], axis: int, error: type[Exception]
) -> list[Shape]:
    if isinstance(sizes, int):
        raise error(f"sizes is {sizes}, but has to list the length of each part")
    if any([size < 0 for size in sizes]) or sum(sizes) != shape[axis]:
        raise error(f"sizes {list(sizes)} do not split an axis of length {shape[axis]}")
    return [with_length(shape, axis, size) for size in sizes]
