"""From what users pass to arrays that the library can read, and from its results to `out`."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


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


def as_float_pair(p: ArrayLike, q: ArrayLike) -> tuple[tuple[Array, ...], DType]:
    """As `as_floats`, in one type and one shape."""
    p, q, dtype = in_one_type(as_floats(p, "p_logits"), as_floats(q, "q_logits"))
    if p.shape != q.shape:
        shape = np.broadcast_shapes(p.shape, q.shape)
        p, q = np.broadcast_to(p, shape), np.broadcast_to(q, shape)
    return (p, q), dtype


def can_write(
    out: Array, shape: tuple[int, ...], inputs: tuple[Array, ...], *, in_place: bool = False
) -> bool:
    """Check `out`, and return whether the library can write to it without a temporary."""
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out is a {type(out).__name__}, not a NumPy array")
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but should have {shape}")
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    if not np.can_cast(inputs[0].dtype, out.dtype, "same_kind"):
        raise TypeError(f"out is {out.dtype}, which cannot hold {inputs[0].dtype}")
    return (
        type(out) is np.ndarray
        and out.dtype == inputs[0].dtype
        and out.flags.aligned
        and all((in_place and a is out) or not np.may_share_memory(a, out) for a in inputs)
    )


def reduction_target(
    out: Array | None, shape: tuple[int, ...], inputs: tuple[Array, ...], *, in_place: bool = False
) -> Array:
    if out is not None and can_write(out, shape, inputs, in_place=in_place):
        return out
    return np.empty(shape, inputs[0].dtype)


def deliver(result: Array, dtype: DType, out: Array | None) -> Any:
    """Return the result in `out` if there is one, and as a scalar if it has no dimensions."""
    if out is not None:
        if out is not result:
            np.copyto(out, result)
        return out
    if result.dtype is not dtype:
        result = result.astype(dtype, copy=False)
    return result if result.ndim else result[()]
