"""Elementwise operators on NumPy arrays."""

from typing import Any, Protocol

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from ._arrays import Array, DType, as_array, as_floats, check_out, deliver
from ._native import ACCUMULATE
from ._operators import OPERATORS, describe
from ._runtime import library
from ._topk import as_ranked

_NOTES = "`out` may overlap the operands. With `accumulate`, the result is added to it."

_BOOL, _FLOAT32, _FLOAT64 = np.dtype(bool), np.dtype(np.float32), np.dtype(np.float64)
_apply = library.apply


class Unary(Protocol):
    def __call__(
        self, x: ArrayLike, /, out: Array | None = None, *, accumulate: bool = False
    ) -> Any: ...


class Binary(Protocol):
    def __call__(
        self, a: ArrayLike, b: ArrayLike, /, out: Array | None = None, *, accumulate: bool = False
    ) -> Any: ...


def _promoted(a: ArrayLike, b: ArrayLike, compares: bool) -> tuple[Array, Array, DType]:
    """As NumPy does: a Python number takes the type of the other operand."""
    given: list[Any] = [
        x if type(x) in (bool, int, float) else as_array(x, name)
        for x, name in ((a, "a"), (b, "b"))
    ]
    dtype = np.result_type(*given)
    if dtype.kind == "f":
        given = [np.asarray(x, dtype) for x in given]
    convert = as_ranked if compares else as_floats
    (a, dtype), (b, _) = convert(given[0], "a"), convert(given[1], "b")
    return a, b, dtype


def _is_quick(op: int, a: Array, b: Array | None, out: Array, accumulate: bool) -> bool:
    """Try the library on the arrays as they are. What it refuses is converted, or refused again."""
    try:
        return _apply(op, a, b, out, ACCUMULATE if accumulate else 0) != 0
    except (TypeError, ValueError):
        return False


def _converted(
    op: int, a: Array, b: Array | None, dtype: DType, out: Array | None, accumulate: bool
) -> Any:
    """The operands are of one float type, and the result is due in `dtype`."""
    shape = (
        a.shape if b is None or b.shape in (a.shape, ()) else np.broadcast_shapes(a.shape, b.shape)
    )
    if out is not None:
        if isinstance(out, ndarray) and out.shape != shape:
            shape = np.broadcast_shapes(shape, out.shape)
        check_out(out, shape, dtype)
        a = a if shape == a.shape else np.broadcast_to(a, shape)
        if not isinstance(out, np.ma.MaskedArray) and _is_quick(op, a, b, out, accumulate):
            return out
    elif accumulate:
        raise ValueError("accumulate is set, but there is no out to add to")
    model = a if b is None or a.shape == shape else b
    order: Any = "C" if 0 in model.strides else "K"
    result = np.empty_like(model, dtype if dtype is _BOOL else a.dtype, order, shape=shape)
    _apply(op, a, b, result, 0)
    return (
        np.add(out, result, out=out)
        if accumulate and out is not None
        else deliver(result, dtype, out)
    )


def _unary(name: str) -> Unary:
    op = OPERATORS[name].number

    def function(x: ArrayLike, /, out: Array | None = None, *, accumulate: bool = False) -> Any:
        if type(x) is ndarray and type(out) is ndarray and _is_quick(op, x, None, out, accumulate):
            return out
        x, dtype = as_floats(x, "x")
        return _converted(op, x, None, dtype, out, accumulate)

    describe(function, name, "dioid", "{}", _NOTES)
    return function


def _binary(name: str, compares: bool = False) -> Binary:
    op = OPERATORS[name].number

    def function(
        a: ArrayLike, b: ArrayLike, /, out: Array | None = None, *, accumulate: bool = False
    ) -> Any:
        if type(a) is ndarray and ((dtype := a.dtype) is _FLOAT32 or dtype is _FLOAT64):
            b = np.array(b, dtype) if type(b) is float or type(b) is int else b
            if type(b) is ndarray and type(out) is ndarray and _is_quick(op, a, b, out, accumulate):
                return out
            if type(b) is ndarray and b.dtype is dtype and a.flags.aligned and b.flags.aligned:
                return _converted(op, a, b, _BOOL if compares else dtype, out, accumulate)
        a, b, dtype = _promoted(a, b, compares)
        return _converted(op, a, b, _BOOL if compares else dtype, out, accumulate)

    describe(function, name, "dioid", "{}", _NOTES)
    return function


add = _binary("add")
subtract = _binary("subtract")
multiply = _binary("multiply")
divide = _binary("divide")
power = _binary("power")
minimum = _binary("minimum")
maximum = _binary("maximum")
logaddexp = _binary("logaddexp")
less = _binary("less", compares=True)
less_equal = _binary("less_equal", compares=True)
greater = _binary("greater", compares=True)
greater_equal = _binary("greater_equal", compares=True)
equal = _binary("equal", compares=True)
not_equal = _binary("not_equal", compares=True)
absolute = _unary("absolute")
negative = _unary("negative")
square = _unary("square")
cube = _unary("cube")
sqrt = _unary("sqrt")
rsqrt = _unary("rsqrt")
reciprocal = _unary("reciprocal")
exp = _unary("exp")
expm1 = _unary("expm1")
log = _unary("log")
log2 = _unary("log2")
log1p = _unary("log1p")
sin = _unary("sin")
cos = _unary("cos")
tanh = _unary("tanh")
sigmoid = _unary("sigmoid")
softplus = _unary("softplus")
sign = _unary("sign")
ceil = _unary("ceil")
floor = _unary("floor")
abs = absolute
