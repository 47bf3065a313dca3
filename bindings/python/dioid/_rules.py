"""The shapes and argument checks that NumPy's and PyTorch's functions share."""

import operator
from collections.abc import Sequence
from typing import Literal, TypeAlias

from . import _native

Semiring: TypeAlias = Literal[
    "real", "log", "max", "min", "kbest", "entropy", "cross_entropy", "kl", "variance"
]

Shape: TypeAlias = tuple[int, ...]
Pairing: TypeAlias = Literal["add", "mul", "dot", "matmul"]

SEMIRING_IDS = {name: number for number, name in enumerate(_native.SEMIRINGS)}
SELECTING = ("max", "min", "kbest")
COMPONENTS = {"entropy": 2, "cross_entropy": 3, "kl": 3, "variance": 3}

# float64 holds every integer up to this one.
EXACT_INTEGERS = 2**53
INEXACT_SUMS = "integers are added only with a whole alpha, and to sums below 2**53"


def check_ranked(extreme: int, name: str, error: type[Exception]) -> None:
    """Refuse an integer that float64 could round to the same value as its neighbour."""
    if abs(extreme) > EXACT_INTEGERS:
        raise error(f"{name} holds {extreme}; integers are ranked up to ±2**53")


def check_compared(number: float, name: str, error: type[Exception]) -> None:
    """For a Python number. One that float64 holds exactly compares rightly at any size."""
    if isinstance(number, int) and abs(number) > EXACT_INTEGERS and float(number) != number:
        check_ranked(number, name, error)


def component_axes(semiring: str) -> int:
    """Return 1 if axis 0 holds the components of the semiring's elements, and otherwise 0."""
    return 0 if semiring in ("real", "log", "max", "min") else 1


def has_winners(pairing: str, semiring: str) -> bool:
    return semiring == "kbest" if pairing == "mul" else semiring in SELECTING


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


def check_pair(
    pairing: str, semiring: str, k: int | None, return_indices: bool, error: type[Exception]
) -> None:
    check_options(semiring, k, return_indices, error)
    if return_indices and not has_winners(pairing, semiring):
        raise ValueError(f"return_indices is set, but a {semiring} product has no winners")


def _broadcast(a: Shape, b: Shape) -> Shape | None:
    if len(a) < len(b):
        a, b = b, a
    sizes = list(a)
    for i, size in enumerate(b, len(a) - len(b)):
        if sizes[i] == 1:
            sizes[i] = size
        elif size != 1 and size != sizes[i]:
            return None
    return tuple(sizes)


def broadcast_shape(a: Shape, b: Shape, error: type[Exception]) -> Shape:
    shape = _broadcast(a, b)
    if shape is None:
        raise error(f"arrays of shapes {tuple(a)} and {tuple(b)} cannot be broadcast")
    return shape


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


def check_not_labels(
    name: str,
    integers: Sequence[int],
    logits: Sequence[int],
    axes: Sequence[int],
    instead: str,
    error: type[Exception],
) -> None:
    """Refuse integers whose shape is that of class labels for the logits, which run along `axes`.

    Such labels would often broadcast, and be read as a second set of logits.
    """
    shapes = [
        [size for i, size in enumerate(logits) if i not in axes],
        [1 if i in axes else size for i, size in enumerate(logits)],
        [size for i, size in enumerate(logits) if i != 1],  # where PyTorch's loss has the classes
    ]
    if list(integers) != list(logits) and list(integers) in shapes:
        raise error(
            f"{name} holds integers of shape {tuple(integers)}, like class labels for logits of "
            f"shape {tuple(logits)}, but both arguments are logits. For labels, call {instead}. "
            "If these are logits, convert them to floats."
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


def index_flags(none: bool) -> int:
    """-1 is either none, or like all negative indices counts from the end."""
    return 0 if none else _native.FROM_END


def gathered_shape(table: Shape, indices: Shape, axis: int, error: type[Exception]) -> Shape:
    """For an index for each slice, or for each element."""
    if len(indices) > 1 and len(indices) != len(table):
        raise error(f"indices has shape {indices}, but needs 1 dimension or {len(table)}")
    return resized(table, axis, indices[axis if len(indices) > 1 else 0] if indices else 1)


def check_segment_options(semiring: str, return_indices: bool) -> None:
    check_options(semiring, None, return_indices, ValueError)
    if component_axes(semiring):
        raise ValueError(f"semiring is {semiring!r}; choose from real, log, max, min")


def concatenated_shape(shapes: Sequence[Sequence[int]], axis: int, error: type[Exception]) -> Shape:
    first = list(shapes[0])
    if [*shapes] == [shapes[0]] * len(shapes):
        return resized(first, axis, first[axis] * len(shapes))
    for i, shape in enumerate(shapes):
        sizes = list(shape)
        if len(sizes) == len(first):
            sizes[axis] = first[axis]
        if sizes != first:
            raise error(f"array {i} has shape {list(shape)}, which does not join {first}")
    return resized(first, axis, sum([shape[axis] for shape in shapes]))


def joined_shapes(
    shapes: Sequence[Sequence[int]],
    masks: Sequence[Sequence[int]],
    axis: int,
    new_axis: bool,
    error: type[Exception],
) -> tuple[Shape, Shape]:
    """Return the shape of a padded stack, and that which its mask needs in memory."""
    ranks = set(map(len, shapes))
    if len(ranks) > 1:
        raise error(f"the arrays differ in their numbers of dimensions: {sorted(ranks)}")
    lengths = list(zip(*shapes, strict=True))
    whole = [max(each) for each in lengths]
    varies = [min(each) != size for each, size in zip(lengths, whole, strict=True)]
    if varies:
        varies[0] = True  # so that a write to one step does not depend on the batch's lengths
    for mask in masks:
        for i in range(-min(len(mask), len(varies)), 0):
            varies[i] |= mask[i] != 1
    least = [size if needed else 1 for size, needed in zip(whole, varies, strict=True)]
    place = slice(axis, axis + (not new_axis))
    whole[place] = least[place] = [len(shapes) if new_axis else sum(lengths[axis])]
    return tuple(whole), tuple(least)


def split_shapes(
    shape: Shape, sizes: Sequence[int], axis: int, error: type[Exception]
) -> list[Shape]:
    if isinstance(sizes, int):
        raise error(f"sizes is {sizes}, but has to list the length of each part")
    if any([size < 0 for size in sizes]) or sum(sizes) != shape[axis]:
        raise error(f"sizes {list(sizes)} do not split an axis of length {shape[axis]}")
    return [resized(shape, axis, size) for size in sizes]


def structure_shape(kind: int, shape: Sequence[int]) -> tuple[int, ...]:
    """Return the shape of one structure, given that of a model's first scores."""
    if kind == _native.BINARY_TREE:
        return max(2 * shape[1] - 3, 0), len(shape) - 1
    return (shape[1],)


def check_scores(kind: int, shape: Sequence[int], name: str) -> None:
    if kind == _native.CHAIN:
        fits, wanted = len(shape) == 3, "[B, T, C]"
    else:
        labelled = kind == _native.BINARY_TREE and len(shape) == 4
        fits = len(shape) == 3 + labelled and shape[1] == shape[2] and shape[1] > 0
        wanted = "[B, N, N]" + " or [B, N, N, labels]" * (kind == _native.BINARY_TREE)
    if not fits:
        raise ValueError(f"{name} has shape {list(shape)}, not {wanted}")


def rank_axis(k: int | None) -> tuple[int, ...]:
    if k is not None and operator.index(k) < 0:
        raise ValueError(f"k is {k}, which is negative")
    return () if k is None else (operator.index(k),)
