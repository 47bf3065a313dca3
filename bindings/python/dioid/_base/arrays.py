"""From what users pass to arrays that the library can read, and from its results to `out`."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._rules.integers import check_ranked
from .._rules.overlap import check_layout

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_INT32, _INT64 = np.dtype(np.int32), np.dtype(np.int64)
_PLAIN = frozenset(map(np.dtype, "?bBhHiIlLefd"))


def as_array(a: ArrayLike, name: str) -> Array:
    if type(a) is np.ndarray:
        return a
    if isinstance(a, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array; pass {name}.filled(-np.inf) or the like")
    if hasattr(a, "__dlpack__") and not hasattr(a, "__array__"):
        return np.from_dlpack(a)  # type: ignore[arg-type]
    return np.asarray(a)


def _result_type(a: Array, name: str) -> DType:
    if a.dtype.kind in "biu":
        return _FLOAT64
    if a.dtype.kind != "f" or a.itemsize > 8:
        raise TypeError(f"{name} is {a.dtype}, not an integer or a float of up to 64 bits")
    return np.dtype(a.dtype.type)


def _readable(a: Array, result_type: DType) -> Array:
    return np.require(a, np.promote_types(result_type, _FLOAT32), "A")


def as_floats(a: ArrayLike, name: str) -> tuple[Array, DType]:
    """Return `a` in float32 or float64, and the type in which its results are due."""
    if type(a) is np.ndarray:
        dtype = a.dtype
        if (dtype is _FLOAT32 or dtype is _FLOAT64) and a.flags.aligned:
            return a, dtype
    array = as_array(a, name)
    dtype = _result_type(array, name)
    return _readable(array, dtype), dtype


def in_one_type(a: tuple[Array, DType], b: tuple[Array, DType]) -> tuple[Array, Array, DType]:
    """Promote two results of `as_floats`."""
    if a[1] is b[1]:
        return a[0], b[0], a[1]
    dtype = np.promote_types(a[1], b[1])
    return _readable(a[0], dtype), _readable(b[0], dtype), dtype


def as_elements(a: ArrayLike, name: str, dtype: DType | None = None) -> Array:
    """Return `a` as an array whose elements can be moved, in `dtype` if one is given."""
    given, a = a, a if type(a) is np.ndarray else as_array(a, name)
    if dtype is not None and a.dtype != dtype:
        if isinstance(given, int | list | tuple) and {a.dtype.kind, dtype.kind} <= {"i", "u"}:
            return np.array(given, dtype)  # Python's integers convert by their values
        a = a.astype(dtype, casting="same_kind" if a.size else "unsafe")
    if a.dtype in _PLAIN:
        return a if a.flags.aligned else a.copy()
    if a.dtype.hasobject or a.itemsize not in (1, 2, 4, 8):
        raise TypeError(f"{name} is {a.dtype}, not a plain type of 1, 2, 4 or 8 bytes")
    return a if bits(a).flags.aligned else a.copy()


def in_common_type(arrays: Iterable[ArrayLike], name: str) -> list[Array]:
    """As `as_elements`, for one or more arrays."""
    given = list(arrays)
    parts = [a if type(a) is np.ndarray else as_array(a, name) for a in given]
    if not parts:
        raise ValueError(f"{name} is empty")
    dtype = parts[0].dtype
    if dtype in _PLAIN and all([a.dtype is dtype and a.flags.aligned for a in parts]):
        return parts
    # An empty list has no type, though NumPy would give it float64.
    pairs = zip(parts, given, strict=True)
    dtypes = {a.dtype for a, g in pairs if a.size or not isinstance(g, list | tuple)} or {dtype}
    dtype = np.result_type(*dtypes) if len(dtypes) > 1 else dtypes.pop()
    return [as_elements(a, name, dtype) for a in parts]


def bits(a: Array) -> Array:
    """Return a view that the library can take: dates, for one, offer no buffer."""
    return a if a.dtype in _PLAIN else a.view(f"u{a.itemsize}")


def all_bits(arrays: list[Array]) -> list[Array]:
    """The same for arrays of one type."""
    return arrays if not arrays or arrays[0].dtype in _PLAIN else [bits(a) for a in arrays]


def as_value(value: Any, dtype: DType, name: str) -> Array:
    """Return one element. It converts as in an assignment."""
    try:
        element = np.array(value, dtype)
    except OverflowError as error:
        raise OverflowError(f"{name} is {value!r}, which {dtype} cannot hold") from error
    if element.size != 1:
        raise ValueError(f"{name} has shape {element.shape}, not one element")
    return bits(element)


def as_mask(mask: ArrayLike, name: str = "mask") -> Array:
    mask = as_array(mask, name)
    if mask.dtype.char in "?Bbfd" and mask.dtype.isnative and mask.flags.aligned:
        return mask
    return mask.astype(bool)


def as_indices(indices: ArrayLike, name: str) -> Array:
    indices = as_array(indices, name)
    dtype = indices.dtype
    if (dtype is _INT64 or dtype is _INT32) and indices.flags.aligned:
        return indices
    if indices.size and dtype.kind not in "iu":
        raise TypeError(f"{name} is {dtype}, not an integer type")
    if indices.size and not np.can_cast(dtype, _INT64) and indices.max() >= 2**63:
        raise TypeError(f"{name} is {dtype}, and holds {indices.max()}, which is past int64")
    return indices.astype(_INT32 if dtype.type is np.int32 else _INT64)


def check_out(out: Array, shape: tuple[int, ...], dtype: DType) -> bool:
    """Refuse an `out` that cannot hold the result. Return whether the library takes its layout."""
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out is a {type(out).__name__}, not a NumPy array")
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but should have {shape}")
    flags = out.flags
    if not flags.writeable:
        raise ValueError("out is read-only")
    if dtype is not out.dtype and not np.can_cast(dtype, out.dtype, "same_kind"):
        raise TypeError(f"out is {out.dtype}, which cannot hold {dtype}")
    return flags.forc or check_layout(shape, out.strides, out.itemsize, ValueError)


def is_same_view(a: Array, b: Array) -> bool:
    """A subclass, such as a memory map, is another object once it has been converted."""
    return a is b or (type(b) is not np.ndarray and a.__array_interface__ == b.__array_interface__)


def can_write(
    out: Array, shape: tuple[int, ...], inputs: tuple[Array, ...], *, in_place: bool = False
) -> bool:
    """Check `out`, and return whether the library can write to it without a temporary."""
    return (
        check_out(out, shape, inputs[0].dtype)
        and type(out) is np.ndarray
        and out.dtype == inputs[0].dtype
        and bits(out).flags.aligned
        and all((in_place and a is out) or not np.may_share_memory(a, out) for a in inputs)
    )


def reduction_target(
    out: Array | None, shape: tuple[int, ...], inputs: tuple[Array, ...], *, in_place: bool = False
) -> Array:
    if out is not None and can_write(out, shape, inputs, in_place=in_place):
        return out
    return np.empty(shape, inputs[0].dtype)


def target_like(out: Array | None, a: Array, *others: Array) -> Array:
    """Return where to write a changed `a`: in `out`, which may be `a`, or in a new array."""
    direct = out is not None and can_write(out, a.shape, (a,), in_place=True)
    if out is not None and direct and not any(np.may_share_memory(x, out) for x in others):
        return out
    return np.empty_like(a, order="C" if 0 in a.strides else "K")


def written(result: Array, out: Array | None) -> Array:
    """Return the result, in `out` if there is one."""
    if out is None or out is result:
        return result
    np.copyto(out, result)
    return out


def deliver(result: Array, dtype: DType, out: Array | None) -> Any:
    """Return the result in `out` if there is one, and as a scalar if it has no dimensions."""
    if out is not None:
        return written(result, out)
    if result.dtype is not dtype:
        result = result.astype(dtype, copy=False)
    return result if result.ndim else result[()]


def as_pairs(pairs: ArrayLike) -> Array:
    pairs = as_indices(pairs, "pairs")
    if pairs.shape == (0,):
        return pairs.reshape(0, 2)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise ValueError(f"pairs has shape {pairs.shape}, not [n, 2]")
    return pairs


def _starts_with_integer(nested: Any) -> bool:
    while isinstance(nested, list | tuple) and nested:
        nested = nested[0]
    return not isinstance(nested, float) and np.asarray(nested).dtype.kind in "iu"


def as_rankable(a: ArrayLike, name: str) -> Array:
    """As `as_array`, but refuse integers that rounding could put out of order."""
    given, a = a, a if type(a) is np.ndarray else as_array(a, name)
    if a.dtype.kind in "iu" and a.itemsize == 8 and a.size:
        check_ranked(max(int(a.max()), int(a.min()), key=abs), name, ValueError)
    elif a is not given and a.dtype.kind == "f" and _starts_with_integer(given):
        # NumPy makes floats of a list whose integers fit neither int64 nor uint64 all together.
        for number in np.array(given, object).flat:
            if isinstance(number, int | np.integer):
                check_ranked(int(number), name, ValueError)
    return a


def as_ranked(a: ArrayLike, name: str) -> tuple[Array, DType]:
    """As `as_floats`, for what `as_rankable` takes."""
    is_float = type(a) is np.ndarray and a.dtype.kind == "f"
    return as_floats(a if is_float else as_rankable(a, name), name)
