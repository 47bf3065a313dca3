"""The shapes and argument checks that NumPy's and PyTorch's functions share."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from . import _native

Semiring: TypeAlias = Literal[
    "real", "log", "max", "min", "kbest", "entropy", "cross_entropy", "kl", "variance"
]

ProductSemiring: TypeAlias = Literal["real", "log", "max", "min"]

SEMIRING_IDS = {name: number for number, name in enumerate(_native.SEMIRINGS)}
SELECTING = ("max", "min", "kbest")

# float64 holds every integer up to this one.
EXACT_INTEGERS = 2**53


def component_axes(semiring: str) -> int:
    """Return 1 if axis 0 holds the components of the semiring's elements, and otherwise 0."""
    return 0 if semiring in ("real", "log", "max", "min") else 1


def check_sum(semiring: str, k: int | None, return_indices: bool) -> None:
    if semiring not in SEMIRING_IDS:
        raise ValueError(f"semiring is {semiring!r}; choose from {', '.join(SEMIRING_IDS)}")
    if k is not None and semiring != "kbest":
        raise ValueError(f"k is given, but the semiring is {semiring!r}, not 'kbest'")
    if return_indices and semiring not in SELECTING:
        raise ValueError(f"return_indices is set, but the {semiring} semiring has no winners")


def check_product(
    semiring: str, a_shape: Sequence[int], b_shape: Sequence[int], error: type[Exception]
) -> None:
    if semiring not in ("real", "log", "max", "min"):
        raise ValueError(f"semiring is {semiring!r}; choose from real, log, max, min")
    if not a_shape or not b_shape or a_shape[-1] != b_shape[-2 if len(b_shape) > 1 else 0]:
        raise error(
            f"matrices of shapes {tuple(a_shape)} and {tuple(b_shape)} cannot be multiplied"
        )


def check_k(k: int, error: type[Exception]) -> None:
    if k < 0:
        raise error(f"k is {k}, which is negative")


# These two go through a list, since slices of a torch.Size are slow to make.


def without(shape: Sequence[int], axis: int) -> tuple[int, ...]:
    sizes = list(shape)
    del sizes[axis]
    return tuple(sizes)


def resized(shape: Sequence[int], axis: int, size: int) -> tuple[int, ...]:
    sizes = list(shape)
    sizes[axis] = size
    return tuple(sizes)


def order_flags(largest: bool) -> int:
    return 0 if largest else _native.SMALLEST
