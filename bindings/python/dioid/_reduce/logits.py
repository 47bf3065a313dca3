"""Functions of unnormalised log-probabilities, on NumPy arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._base.arrays import (
    Array,
    DType,
    as_array,
    as_floats,
    buffer_type,
    can_write,
    deliver,
    in_one_type,
    is_float,
    laid_out_like,
    result_buffer,
    working_type,
)
from .._base.runtime import library, plain
from .._native import NEW
from .._rules.reduce import check_not_labels
from .axes import Axes, Axis, axes_last, can_flatten, chosen_axes, flatten_axes
from .weighted import weighted_logsumexp

_FOR_LABELS = "-take_along_axis(log_softmax(logits, -1), labels[..., None])"


def _reduce(
    kernel: Callable[..., None],
    inputs: tuple[Array, ...],
    axes: Axes,
    keepdims: bool,
    out: Array | None,
) -> Array:
    whole = inputs[0].shape
    if len(axes) == 1:
        lines, along = inputs, axes[0]
        shape = whole[:along] + whole[along + 1 :]
    else:
        lines, along = tuple(flatten_axes(a, axes) for a in inputs), -1
        shape = lines[0].shape[:-1]
    # SciPy's third argument is an array of weights, which must not pass for `keepdims`.
    if keepdims is not False and not isinstance(keepdims, int | np.bool_):
        raise TypeError(f"keepdims is a {type(keepdims).__name__}, not a bool")
    if keepdims:
        shape = tuple(1 if i in axes else size for i, size in enumerate(whole))
    result = result_buffer(out, shape, lines, working_type(lines[0].dtype))
    kernel(*lines, along, result.squeeze(axes) if keepdims else result)
    return result


def _reduce_pair(
    kernel: Callable[..., None],
    p: ArrayLike,
    q: ArrayLike,
    axis: Axis,
    keepdims: bool,
    wanted: DTypeLike | None,
    out: Array | None,
) -> Any:
    x, y, dtype = in_one_type(as_floats(p, "p_logits", wanted), as_floats(q, "q_logits", wanted))
    if x.shape != y.shape:
        for name, given, own, other in ("q_logits", q, y, x), ("p_logits", p, x, y):
            if own.ndim <= other.ndim and not is_float(as_array(given, name).dtype):
                axes = chosen_axes(other, axis)
                check_not_labels(name, own.shape, other.shape, axes, _FOR_LABELS, TypeError)
        shape = np.broadcast_shapes(x.shape, y.shape)
        x, y = np.broadcast_to(x, shape), np.broadcast_to(y, shape)
    return deliver(_reduce(kernel, (x, y), chosen_axes(x, axis), keepdims, out), dtype, out)


def _normalise(
    kernel: Callable[..., None], a: Array, axis: Axis, dtype: DType, out: Array | None
) -> Array:
    axes = chosen_axes(a, axis)
    direct = out is not None and can_write(out, a.shape, (a,), dtype, in_place=True)
    result = out if out is not None and direct else laid_out_like(a, buffer_type(dtype, out))
    if len(axes) == 1:
        kernel(a, axes[0], result)
        return result
    if not can_flatten(result, axes):
        order = axes_last(a.ndim, axes)
        result = np.empty([a.shape[i] for i in order], result.dtype).transpose(np.argsort(order))
    kernel(flatten_axes(a, axes), -1, flatten_axes(result, axes))
    return result


def logsumexp(
    a: ArrayLike,
    axis: Axis = None,
    keepdims: bool = False,
    *,
    b: ArrayLike | None = None,
    return_sign: bool = False,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Any:
    """Return log(sum(exp(a))) over an axis, a tuple of axes, or by default all of them.

    It is -inf where there is nothing to sum, or nothing but -inf. With `keepdims`, the reduced axes
    stay, with size 1. `dtype` is a type to cast `a` to; 16-bit floats need no copy for float32.

    As in SciPy, the weights `b` broadcast with `a`, and make it log(sum(b * exp(a))). A weight of 0
    removes its entry, even an infinite one or a NaN. A negative sum gives NaN, unless `return_sign`
    asks for the pair (log |sum|, the sum's sign).

    >>> float(dioid.logsumexp([1000.0, 1000.0]).round(4))
    1000.6931
    >>> dioid.logsumexp([[3.0, -np.inf], [-np.inf, -np.inf]], axis=1)
    array([  3., -inf])
    >>> np.round(dioid.logsumexp([1000.0, 1000.0], b=[1, -3], return_sign=True), 4).tolist()
    [1000.6931, -1.0]
    """
    if b is not None or return_sign:
        return weighted_logsumexp(a, b, axis, keepdims, return_sign, dtype, out)
    if (
        dtype is None
        and out is None
        and keepdims is False
        and (result := plain.logsumexp(a, axis, NEW)) is not None
    ):
        return result
    a, dtype = as_floats(a, "a", dtype)
    axes = chosen_axes(a, axis)
    if len(axes) > 1 and not can_flatten(a, axes):
        # Flattening will copy. Reduce the longest axis first, so that it copies only partial sums.
        a = _reduce(library.logsumexp, (a,), (max(axes, key=a.shape.__getitem__),), True, None)
    return deliver(_reduce(library.logsumexp, (a,), axes, keepdims, out), dtype, out)


def softmax(
    a: ArrayLike, axis: Axis = None, *, dtype: DTypeLike | None = None, out: Array | None = None
) -> Any:
    """Return exp(a) / sum(exp(a)) over an axis, a tuple of axes, or by default all of them.

    A line of nothing but -inf gives zeros. `dtype` is as in `logsumexp`. `out` may be `a`.

    >>> dioid.softmax([[1e8, 1e8], [-np.inf, -np.inf]], axis=1)
    array([[0.5, 0.5],
           [0. , 0. ]])
    """
    if dtype is None and out is None and (result := plain.softmax(a, axis, NEW)) is not None:
        return result
    a, dtype = as_floats(a, "a", dtype)
    return deliver(_normalise(library.softmax, a, axis, dtype, out), dtype, out)


def log_softmax(
    a: ArrayLike, axis: Axis = None, *, dtype: DTypeLike | None = None, out: Array | None = None
) -> Any:
    """Return the logarithm of `softmax`, which keeps its digits where that would underflow.

    A line of nothing but -inf stays so. `dtype` is as in `logsumexp`. `out` may be `a`.

    >>> dioid.log_softmax([0.0, -1000.0, -np.inf])
    array([    0., -1000.,   -inf])
    """
    if dtype is None and out is None and (result := plain.log_softmax(a, axis, NEW)) is not None:
        return result
    a, dtype = as_floats(a, "a", dtype)
    return deliver(_normalise(library.log_softmax, a, axis, dtype, out), dtype, out)


def entropy(
    logits: ArrayLike,
    axis: Axis = -1,
    keepdims: bool = False,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Any:
    """Return -sum(p log p) for p = softmax(logits), in nats.

    Masked entries add nothing, and a line of nothing but -inf has the entropy 0.

    >>> dioid.entropy([[0.0, 0.0, -np.inf], [-np.inf, -np.inf, -np.inf]]).round(4)
    array([0.6931, 0.    ])
    """
    if (
        dtype is None
        and out is None
        and keepdims is False
        and (result := plain.entropy(logits, axis, NEW)) is not None
    ):
        return result
    a, dtype = as_floats(logits, "logits", dtype)
    return deliver(_reduce(library.entropy, (a,), chosen_axes(a, axis), keepdims, out), dtype, out)


def cross_entropy(
    p_logits: ArrayLike,
    q_logits: ArrayLike,
    axis: Axis = -1,
    keepdims: bool = False,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Any:
    """Return -sum(p log q) for p = softmax(p_logits) and q = softmax(q_logits), in nats.

    The two broadcast, but integers in the shape of class labels are refused. Entries at which p is
    0 add nothing.

    >>> dioid.cross_entropy([[0.0, -np.inf], [-np.inf, 0.0]], np.log([0.9, 0.1])).round(4)
    array([0.1054, 2.3026])
    """
    if (
        dtype is None
        and out is None
        and keepdims is False
        and (result := plain.cross_entropy(p_logits, q_logits, axis, NEW)) is not None
    ):
        return result
    return _reduce_pair(library.cross_entropy, p_logits, q_logits, axis, keepdims, dtype, out)


def kl_divergence(
    p_logits: ArrayLike,
    q_logits: ArrayLike,
    axis: Axis = -1,
    keepdims: bool = False,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Any:
    """Return sum(p (log p - log q)) for p = softmax(p_logits) and q = softmax(q_logits), in nats.

    The two broadcast. It is +inf if q is masked with -inf where p is not.

    >>> dioid.kl_divergence([[0.0, -np.inf], [0.0, 0.0]], [0.0, -np.inf])
    array([ 0., inf])
    """
    if (
        dtype is None
        and out is None
        and keepdims is False
        and (result := plain.kl_divergence(p_logits, q_logits, axis, NEW)) is not None
    ):
        return result
    return _reduce_pair(library.kl_divergence, p_logits, q_logits, axis, keepdims, dtype, out)
