"""Converting users' arguments to arrays that the C library can read, and delivering results.

The library computes in float32 or float64, the "working type". Wherever it takes float32, it also
reads and writes 16-bit floats. The "result type" is the one that the user gets. `name` is the
argument's name, for error messages.
"""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._rules.integers import check_ranked
from .._rules.overlap import check_layout

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_INT32, _INT64 = np.dtype(np.int32), np.dtype(np.int64)
# The types that the library reads through the buffer protocol.
_PLAIN = frozenset(map(np.dtype, "?bBhHiIlLefd"))


def as_array(a: ArrayLike, name: str) -> Array:
    if type(a) is np.ndarray:
        return a
    if isinstance(a, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array; pass {name}.filled(-np.inf) or the like")
    if hasattr(a, "__dlpack__") and not hasattr(a, "__array__"):
        return np.from_dlpack(a)  # type: ignore[arg-type]
    return np.asarray(a)


def is_float(dtype: DType) -> bool:
    """Packages such as ml_dtypes add bfloat16 to NumPy, so it is known by its name."""
    return dtype.kind == "f" or dtype.type.__name__ == "bfloat16"


def working_type(dtype: DType) -> DType:
    """Return float32 for the 16-bit floats that the library reads, and any other type as it is."""
    return _FLOAT32 if dtype.itemsize == 2 and is_float(dtype) and dtype.isnative else dtype


def common_type(*dtypes: DType) -> DType:
    """Promote result types. NumPy itself may have no rule for float16 with bfloat16."""
    if all(dtype == dtypes[0] for dtype in dtypes):
        return dtypes[0]
    return np.result_type(*map(working_type, dtypes))


def _result_type(a: Array, name: str) -> DType:
    if a.dtype.kind in "biu":
        return _FLOAT64
    if not is_float(a.dtype) or a.itemsize > 8:
        raise TypeError(f"{name} is {a.dtype}, not an integer or a float of up to 64 bits")
    return np.dtype(a.dtype.type)


def _cast(a: ArrayLike, name: str, wanted: DTypeLike) -> tuple[Array, DType]:
    array, dtype = as_array(a, name), np.dtype(np.dtype(wanted).type)
    _result_type(array, name)
    if not is_float(dtype) or dtype.itemsize > 8:
        raise TypeError(f"dtype is {dtype}, not a float of up to 64 bits")
    is_exact = working_type(array.dtype) == dtype
    return np.require(array, None if is_exact else dtype, "A"), dtype


def as_floats(a: ArrayLike, name: str, wanted: DTypeLike | None = None) -> tuple[Array, DType]:
    """Return `a` as floats that the library reads, and its result type.

    `wanted` is a type to cast to. The library itself makes float32 of 16-bit floats.
    """
    if wanted is not None:
        return _cast(a, name, wanted)
    if type(a) is np.ndarray:
        dtype = a.dtype
        if (dtype is _FLOAT32 or dtype is _FLOAT64) and a.flags.aligned:
            return a, dtype
    array = as_array(a, name)
    dtype = _result_type(array, name)
    return np.require(array, dtype, "A"), dtype


def in_working_type(a: Array, dtype: DType) -> Array:
    """Return floats that the library computes on as it does on `dtype`, with a copy if need be."""
    working = working_type(dtype)
    return a if working_type(a.dtype) == working else a.astype(working)


def in_one_type(a: tuple[Array, DType], b: tuple[Array, DType]) -> tuple[Array, Array, DType]:
    """Bring two results of `as_floats` to one working type. Also return the result type."""
    (x, x_type), (y, y_type) = a, b
    if x_type is y_type:
        return x, y, x_type
    dtype = common_type(x_type, y_type)
    return in_working_type(x, dtype), in_working_type(y, dtype), dtype


def as_elements(a: ArrayLike, name: str, dtype: DType | None = None) -> Array:
    """Return `a` for data movement: any type of 1, 2, 4 or 8 bytes, or `dtype` if given."""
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
    """Apply `as_elements` to one or more arrays, and promote them to one type."""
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
    """View `a` as unsigned integers if the library cannot read its type, such as dates."""
    return a if a.dtype in _PLAIN else a.view(f"u{a.itemsize}")


def all_bits(arrays: list[Array]) -> list[Array]:
    """Apply `bits` to arrays that all have one type."""
    return arrays if not arrays or arrays[0].dtype in _PLAIN else [bits(a) for a in arrays]


def as_value(value: Any, dtype: DType, name: str) -> Array:
    """Return `value` as an array of one element, converted as by an assignment."""
    try:
        element = np.array(value, dtype)
    except OverflowError as error:
        raise OverflowError(f"{name} is {value!r}, which {dtype} cannot hold") from error
    if element.size != 1:
        raise ValueError(f"{name} has shape {element.shape}, not one element")
    return bits(element)


def as_mask(mask: ArrayLike, name: str = "mask") -> Array:
    mask = as_array(mask, name)
    if mask.dtype.char in "?Bbefd" and mask.dtype.isnative and mask.flags.aligned:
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
    """Refuse an `out` that cannot hold the result. Return whether the library takes its strides."""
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
    """Return whether `a` is `b`, or the plain view that `as_array` made of the subclass `b`."""
    return a is b or (type(b) is not np.ndarray and a.__array_interface__ == b.__array_interface__)


def buffer_type(dtype: DType, out: Array | None) -> DType:
    """Return the type in which to write floats of the result type `dtype`, to round them once."""
    return dtype if getattr(out, "dtype", dtype) == dtype else working_type(dtype)


def can_write(
    out: Array,
    shape: tuple[int, ...],
    inputs: tuple[Array, ...],
    dtype: DType | None = None,
    *,
    in_place: bool = False,
) -> bool:
    """Check `out`, and return whether the library can write to it without a temporary.

    The result has the type of the first input, or for floats the result type `dtype`.
    """
    dtype = inputs[0].dtype if dtype is None else buffer_type(dtype, out)
    return (
        check_out(out, shape, dtype)
        and type(out) is np.ndarray
        and out.dtype == dtype
        and bits(out).flags.aligned
        and all((in_place and a is out) or not np.may_share_memory(a, out) for a in inputs)
    )


def result_buffer(
    out: Array | None,
    shape: tuple[int, ...],
    inputs: tuple[Array, ...],
    dtype: DType | None = None,
    *,
    in_place: bool = False,
) -> Array:
    """Return `out` if the library can write to it directly, and otherwise a new array."""
    if out is not None and can_write(out, shape, inputs, dtype, in_place=in_place):
        return out
    return np.empty(shape, inputs[0].dtype if dtype is None else buffer_type(dtype, out))


def laid_out_like(a: Array, dtype: DType | None = None) -> Array:
    """Return a new array in the memory order of `a`, or in row-major order if `a` is broadcast."""
    repeats = 0 in a.strides and any(
        size > 1 and not stride for size, stride in zip(a.shape, a.strides, strict=True)
    )
    return np.empty_like(a, dtype, order="C" if repeats else "K")


def buffer_like(out: Array | None, a: Array, *others: Array) -> Array:
    """As `result_buffer`, for a changed copy of `a`. `out` may be `a`, but not overlap `others`."""
    direct = out is not None and can_write(out, a.shape, (a,), in_place=True)
    if out is not None and direct and not any(np.may_share_memory(x, out) for x in others):
        return out
    return laid_out_like(a)


def copy_to_out(result: Array, out: Array | None) -> Array:
    """Return the result, in `out` if there is one."""
    if out is None or out is result:
        return result
    np.copyto(out, result)
    return out


def deliver(result: Array, dtype: DType, out: Array | None) -> Any:
    """Return the result as the user gets it: in `out`, or in `dtype` and as a scalar if 0-D."""
    if out is not None:
        return copy_to_out(result, out)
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


def as_ranked(a: ArrayLike, name: str, wanted: DTypeLike | None = None) -> tuple[Array, DType]:
    """As `as_floats`, but refuse integers that rounding could put out of order."""
    holds_floats = type(a) is np.ndarray and a.dtype.kind == "f"
    return as_floats(a if holds_floats else as_rankable(a, name), name, wanted)
