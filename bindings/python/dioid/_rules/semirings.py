"""The shapes and argument checks that NumPy's and PyTorch's functions share."""

from typing import Literal, TypeAlias

from .. import _native
from .topk import check_k

Semiring: TypeAlias = Literal[
    "real", "log", "max", "min", "kbest", "entropy", "cross_entropy", "kl", "variance"
]

SEMIRING_IDS = {name: number for number, name in enumerate(_native.SEMIRINGS)}
SELECTING = ("max", "min", "kbest")
COMPONENTS = {"entropy": 2, "cross_entropy": 3, "kl": 3, "variance": 3}


def component_axes(semiring: str) -> int:
    """Return 1 if axis 0 holds the components of the semiring's elements, and otherwise 0."""
    return 0 if semiring in ("real", "log", "max", "min") else 1


def check_options(
    semiring: str, k: int | None, return_indices: bool, error: type[Exception]
) -> None:
    """`error` is the host's for a negative k."""
    if semiring not in SEMIRING_IDS:
        raise ValueError(f"semiring is {semiring!r}; choose from {', '.join(SEMIRING_IDS)}")
    if k is not None:
        if semiring != "kbest":
            raise ValueError(f"k is given, but the semiring is {semiring!r}, not 'kbest'")
        check_k(k, error)
    if return_indices and semiring not in SELECTING:
        raise ValueError(f"return_indices is set, but the {semiring} semiring has no winners")
