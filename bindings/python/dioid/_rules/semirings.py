"""The nine semirings, and the checks of their options. `dioid.semiring_sum` defines them.

An element of the last five is several numbers, its "components", which lie along axis 0.
"""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from .. import _native
from .shapes import Shape
from .topk import check_k

Semiring: TypeAlias = Literal[
    "real", "log", "max", "min", "kbest", "entropy", "cross_entropy", "kl", "variance"
]

SEMIRING_IDS = {name: number for number, name in enumerate(_native.SEMIRINGS)}

# The semirings whose sum picks some of its terms, the "winners", so that a result has indices.
SELECTING = ("max", "min", "kbest")

# How many numbers make up one element, where that is fixed and more than one. "kbest" has k.
COMPONENT_COUNTS = {"entropy": 2, "cross_entropy": 3, "kl": 3, "variance": 3}

# The semirings whose elements are made from two arrays: two sets of scores, or scores and values.
FROM_PAIRS = ("cross_entropy", "kl", "variance")


def component_axes(semiring: str) -> int:
    """Return 1 if axis 0 holds the components of the semiring's elements, and otherwise 0."""
    return 0 if semiring in ("real", "log", "max", "min") else 1


def check_options(
    semiring: str, k: int | None, return_indices: bool, error: type[Exception]
) -> None:
    """Check that `k` and `return_indices` suit the semiring. A negative `k` raises `error`."""
    if semiring not in SEMIRING_IDS:
        raise ValueError(f"semiring is {semiring!r}; choose from {', '.join(SEMIRING_IDS)}")
    if k is not None:
        if semiring != "kbest":
            raise ValueError(f"k is given, but the semiring is {semiring!r}, not 'kbest'")
        check_k(k, error)
    if return_indices and semiring not in SELECTING:
        raise ValueError(f"return_indices is set, but the {semiring} semiring has no winners")


def reduced_shape(shape: Sequence[int], axis: int, k: int | None) -> Shape:
    """Return the shape of a sum or product along `axis`, which counts the components' axis too."""
    sizes = list(shape)
    del sizes[axis]
    if k is not None:
        sizes[0] = k
    return tuple(sizes)
