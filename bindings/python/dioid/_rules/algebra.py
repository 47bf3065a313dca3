"""The options and result shapes of add, mul, dot and matmul, the four "pairings" of two arrays."""

from typing import Literal, TypeAlias

from .semirings import SELECTING, check_options
from .shapes import Shape, _broadcast, without

Pairing: TypeAlias = Literal["add", "mul", "dot", "matmul"]


def has_winners(pairing: str, semiring: str) -> bool:
    return semiring == "kbest" if pairing == "mul" else semiring in SELECTING


def check_pair(
    pairing: str, semiring: str, k: int | None, return_indices: bool, error: type[Exception]
) -> None:
    check_options(semiring, k, return_indices, error)
    if return_indices and not has_winners(pairing, semiring):
        raise ValueError(f"return_indices is set, but a {semiring} product has no winners")


def pair_shape(
    pairing: str, first: int, a: Shape, b: Shape, axis: int, k: int | None, error: type[Exception]
) -> Shape:
    """Return the shape of a result. The `first` axes of the operands hold components."""
    x, y = a[first:], b[first:]
    if len(a) < first or len(b) < first:
        raise error(f"arrays of shapes {a} and {b} lack an axis for their components")
    if pairing != "matmul":
        shape = _broadcast(x, y)
    elif x and y and x[-1] == y[-2 if len(y) > 1 else 0]:
        batch = _broadcast(x[:-2], y[:-2])
        shape = None if batch is None else batch + x[-2:-1] + (y[-1:] if len(y) > 1 else ())
    else:
        raise error(f"matrices of shapes {a} and {b} cannot be multiplied")
    if shape is None:
        raise error(f"arrays of shapes {a} and {b} cannot be broadcast")
    if pairing == "dot":
        shape = without(shape, axis)
    return (max(a[0], b[0]) if k is None else k, *shape) if first else shape
