"""Whether two elements of an output share memory.

`size` is the size of one element, in the unit of the strides: bytes in NumPy, and 1 in PyTorch.
"""

from collections.abc import Sequence

import numpy as np


def _is_nested(shape: Sequence[int], strides: Sequence[int], size: int) -> bool:
    """Return whether each stride is longer than the extent of the shorter ones, as in a slice."""
    for stride, length in sorted(zip(map(abs, strides), shape, strict=True)):
        if length > 1:
            if stride < size:
                return False
            size += stride * (length - 1)
    return True


def _overlaps_itself(shape: Sequence[int], strides: Sequence[int], size: int) -> bool:
    """Decide exactly, by listing the offset of every element."""
    offsets, span = np.zeros(1, np.int64), size
    for stride, length in zip(map(abs, strides), shape, strict=True):
        span += stride * (length - 1)
        if offsets.size * length * size > span:  # more elements than fit: no need to list them
            return True
        offsets = np.add.outer(offsets, np.arange(length) * stride).ravel()
    return bool((np.diff(np.sort(offsets)) < size).any())


def check_layout(
    shape: Sequence[int], strides: Sequence[int], size: int, error: type[Exception]
) -> bool:
    """Refuse an output that overlaps itself. Return whether the library can write to it directly.

    The library gives up on a long search for shared elements, so it may refuse an output whose axes
    interleave. The caller then computes into a temporary.
    """
    if _is_nested(shape, strides, size) or 0 in shape:
        return True
    if _overlaps_itself(shape, strides, size):
        raise error(f"out overlaps itself, with shape {tuple(shape)} and strides {tuple(strides)}")
    return False
