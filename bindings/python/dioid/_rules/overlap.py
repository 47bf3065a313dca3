"""Whether an output overlaps itself, for NumPy and PyTorch alike.

`size` is that of an element, in the unit of the strides.
"""

from collections.abc import Sequence

import numpy as np


def _is_nested(shape: Sequence[int], strides: Sequence[int], size: int) -> bool:
    """Return whether each stride steps past all that the shorter ones reach, as in any slice."""
    for stride, length in sorted(zip(map(abs, strides), shape, strict=True)):
        if length > 1:
            if stride < size:
                return False
            size += stride * (length - 1)
    return True


def _overlaps_itself(shape: Sequence[int], strides: Sequence[int], size: int) -> bool:
    offsets, span = np.zeros(1, np.int64), size
    for stride, length in zip(map(abs, strides), shape, strict=True):
        span += stride * (length - 1)
        if offsets.size * length * size > span:  # which spares listing a huge broadcast
            return True
        offsets = np.add.outer(offsets, np.arange(length) * stride).ravel()
    return bool((np.diff(np.sort(offsets)) < size).any())


def check_layout(
    shape: Sequence[int], strides: Sequence[int], size: int, error: type[Exception]
) -> bool:
    """Refuse an output that overlaps itself, and return whether the library will take it.

    The library bounds its search for shared elements, so it may refuse axes that interleave.
    """
    if _is_nested(shape, strides, size) or 0 in shape:
        return True
    if _overlaps_itself(shape, strides, size):
        raise error(f"out overlaps itself, with shape {tuple(shape)} and strides {tuple(strides)}")
    return False
