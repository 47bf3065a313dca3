"""Plans that turn a ragged description of rows into lists with one pair for each row.

A pair names a source matrix and a row of it, and (-1, -1) is none. A description says which pairs
add up to each output row: those from ``offsets[i]`` up to ``offsets[i + 1]``. `dioid.take_rows` and
`dioid.scatter_rows` run a description or a list. Ids may be as large as int64 allows.

>>> pairs, offsets = dioid.plans.flatten([[(0, 5), (1, 2)], [(0, 6)]])
>>> dioid.plans.split(pairs, offsets).tolist()
[[[0, 5], [0, 6]], [[1, 2], [-1, -1]]]
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import accumulate, chain

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._base.arrays import Array, as_indices, as_pairs
from ._base.runtime import library

__all__ = [
    "contiguous_runs",
    "distinct",
    "flatten",
    "make_contiguous",
    "split",
    "split_for_backward",
    "split_repeats",
    "to_indices",
]


def _count_and_fill(
    plan: Callable[[Array | None], int], shape: tuple[int, ...], like: Array
) -> Array:
    """Call `plan` without an output to count its results, and then again to write them."""
    result = np.empty((plan(None), *shape), like.dtype)
    plan(result)
    return result


def flatten(rows: Iterable[Sequence[Sequence[int]]]) -> tuple[Array, Array]:
    """Return the pairs and the offsets of a description that is a list of pairs for each row."""
    rows = list(rows)
    offsets = np.array([0, *accumulate(map(len, rows))], np.int64)
    return as_pairs(list(chain.from_iterable(rows))), offsets


def split(pairs: ArrayLike, offsets: ArrayLike) -> Array:
    """Return lists ``[lists, rows, 2]``, in which every pair stands once, in its own row.

    Each source with more pairs than half the number of rows gets a list, which takes its first pair
    of each row. The rest are split in the same way. Once no source has that many, each row's j-th
    pair goes to the j-th of the last lists.
    """
    pairs, offsets = as_pairs(pairs), as_indices(offsets, "offsets")
    return _count_and_fill(
        partial(library.plan_split, offsets, pairs), (offsets.size - 1, 2), pairs
    )


def split_for_backward(pairs: ArrayLike, offsets: ArrayLike) -> Array:
    """As `split`, but each list repeats no pair, or has one source and is contiguous.

    >>> dioid.plans.split_for_backward([(0, 7), (0, 8), (0, 7)], [0, 1, 2, 3])[..., 1]
    array([[ 7,  8, -1],
           [-1, -1,  7]])
    """
    pairs, offsets = as_pairs(pairs), as_indices(offsets, "offsets")
    plan = partial(library.plan_split_for_backward, offsets, pairs)
    return _count_and_fill(plan, (offsets.size - 1, 2), pairs)


def split_repeats(pairs: ArrayLike) -> Array:
    """Return lists in which the j-th occurrence of each pair is in list j, at its old position."""
    pairs = as_pairs(pairs)
    return _count_and_fill(partial(library.plan_split_repeats, pairs), pairs.shape, pairs)


def to_indices(pairs: ArrayLike) -> tuple[int, Array] | None:
    """Return a list's one source and its rows, with -1 for none; or None if it has several.

    >>> dioid.plans.to_indices([(3, 9), (-1, -1)])
    (3, array([ 9, -1]))
    """
    pairs = as_pairs(pairs)
    rows = np.empty(len(pairs), pairs.dtype)
    source = library.plan_to_indices(pairs, rows)
    return None if source == _native.SEVERAL_SOURCES else (source, rows)


def contiguous_runs(values: ArrayLike) -> Array | None:
    """Return (value, begin, end) by value if each value but -1 forms one unbroken run, or None.

    >>> dioid.plans.contiguous_runs([4, 4, -1, 2])
    array([[2, 3, 4],
           [4, 0, 2]])
    """
    values = as_indices(values, "values")
    count = library.plan_contiguous_runs(values, None)
    if count < 0:
        return None
    runs = np.empty((count, 3), np.int64)
    library.plan_contiguous_runs(values, runs)
    return runs


def make_contiguous(values: ArrayLike) -> Array:
    """Return lists in which the j-th run of each value is in list j, at its old positions.

    >>> dioid.plans.make_contiguous([4, 4, 2, 4])
    array([[ 4,  4,  2, -1],
           [-1, -1, -1,  4]])
    """
    values = as_indices(values, "values")
    return _count_and_fill(partial(library.plan_make_contiguous, values), values.shape, values)


def distinct(values: ArrayLike, skip: ArrayLike | None = None) -> Array:
    """Return the sorted distinct integers ``[n]`` or pairs ``[n, 2]``, without `skip`.

    >>> dioid.plans.distinct([3, -1, 1, 3], skip=-1)
    array([1, 3])
    """
    values = as_indices(values, "values")
    skip = None if skip is None else as_indices(skip, "skip")
    return _count_and_fill(partial(library.plan_distinct, values, skip), values.shape[1:], values)
