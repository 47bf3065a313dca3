"""The definitions, written naively in long double, and random arrays in every layout."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

ARITY = {
    "logsumexp": 1,
    "softmax": 1,
    "log_softmax": 1,
    "entropy": 1,
    "cross_entropy": 2,
    "kl_divergence": 2,
}
NORMALISING = ("softmax", "log_softmax")
COMPONENTS = {"entropy": 2, "cross_entropy": 3, "kl": 3, "variance": 3}


def _shifted(x, axis):
    """Return the peak, x less the peak, and the log of the mass; 0 for a line without weight."""
    x = np.asarray(x, np.longdouble)
    peak = np.max(x, axis, keepdims=True, initial=-np.inf)
    shifted = x - np.where(np.isinf(peak), 0, peak)
    return peak, shifted, np.log(np.maximum(np.exp(shifted).sum(axis, keepdims=True), 1))


def logsumexp(x, axis):
    peak, _, log_mass = _shifted(x, axis)
    return np.squeeze(peak + log_mass, axis)


def log_softmax(x, axis):
    _, shifted, log_mass = _shifted(x, axis)
    return shifted - log_mass


def softmax(x, axis):
    return np.exp(log_softmax(x, axis))


def _mean(w, term, axis):
    p = softmax(w, axis)
    return (p * np.where(p > 0, term, 0)).sum(axis)


def entropy(x, axis):
    return _mean(x, -log_softmax(x, axis), axis)


def cross_entropy(p, q, axis):
    return _mean(p, -log_softmax(q, axis), axis)


@np.errstate(invalid="ignore")
def kl_divergence(p, q, axis):
    return _mean(p, log_softmax(p, axis) - log_softmax(q, axis), axis)


def semiring_sum(x, semiring, axis):
    """For the semirings that do not select."""
    if semiring in ("real", "log"):
        return logsumexp(x, axis) if semiring == "log" else x.astype(np.longdouble).sum(axis)
    w, second, carried = x[0], x[1], _mean(x[0], x[-1], axis)
    if semiring == "entropy":
        rest = [carried + entropy(w, axis)]
    elif semiring == "variance":
        mean = _mean(w, second, axis)
        rest = [mean, carried + _mean(w, (second - np.expand_dims(mean, axis)) ** 2, axis)]
    else:
        divergence = kl_divergence if semiring == "kl" else cross_entropy
        rest = [logsumexp(second, axis), carried + divergence(w, second, axis)]
    return np.stack([logsumexp(w, axis), *rest])


def matmul(a, b, semiring):
    """Vectors keep the axis that they gain."""
    a = np.atleast_2d(a).astype(np.longdouble)[..., None]
    b = (b if b.ndim > 1 else b[:, None])[..., None, :, :]
    if semiring in ("real", "log"):
        return (a * b).sum(-2) if semiring == "real" else logsumexp(a + b, -2)
    return (
        (a + b).max(-2, initial=-np.inf) if semiring == "max" else (a + b).min(-2, initial=np.inf)
    )


def kbest_dot(a, b, k):
    """Along the last axis, by enumeration."""
    terms = a[:, None] + b[None]
    terms = np.moveaxis(terms, -1, 0)
    values, indices = topk(terms.reshape(np.prod(terms.shape[:3]), *terms.shape[3:]), k, 0, True)
    return values, np.where(values == -np.inf, -1, indices)


def topk(x, k, axis, largest):
    x = np.moveaxis(x, axis, -1)
    order = np.argsort(-x if largest else x, -1, kind="stable")[..., :k]
    padding = [(0, 0)] * (x.ndim - 1) + [(0, k - order.shape[-1])]
    values = np.pad(
        np.take_along_axis(x, order, -1), padding, constant_values=-np.inf if largest else np.inf
    )
    indices = np.pad(order, padding, constant_values=-1)
    return np.moveaxis(values, -1, axis), np.moveaxis(indices, -1, axis)


def assert_close(actual, expected, dtype):
    """Within the contract's widest bound for the forward passes, on terms of order 1."""
    assert actual.dtype == dtype
    assert actual.shape == expected.shape
    bound = 16 * np.finfo(dtype).eps
    np.testing.assert_allclose(actual, expected, rtol=bound, atol=bound, equal_nan=False)


float_types = st.sampled_from([np.float32, np.float64])


def shapes(min_dims=0):
    return array_shapes(min_dims=min_dims, max_dims=4, min_side=0, max_side=9)


def axes(ndim):
    one = st.integers(-ndim, ndim - 1) if ndim else st.nothing()
    return one | st.none() | st.lists(one, min_size=1, unique_by=lambda i: i % ndim).map(tuple)


@st.composite
def scores(draw, shape, dtype, masked=True, reversible=True):
    """Tied and masked scores, transposed and sliced."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 2, -1] if reversible else [1, 2])) for _ in shape]
    base = np.full([shape[i] * abs(steps[i]) for i in order], np.nan, dtype)
    x = base.transpose(np.argsort(order))[(*(slice(None, None, step) for step in steps), ...)]
    x[...] = random.normal(size=shape).round(1)
    if masked:
        x[random.random(shape) < draw(st.sampled_from([0, 0.3, 0.9]))] = -np.inf
    return x
