"""Sums, products, dots and fills of elements against their definitions, from NumPy and PyTorch."""

import numpy as np
import pytest
import reference
from hosts import assert_ranking, call, either_host
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from reference import COMPONENTS, assert_close, float_types, scores

import dioid
import dioid.torch


@st.composite
def broadcast_pairs(draw, host, semiring):
    """Return two arrays of elements, and the same in their common shape."""
    shapes = draw(mutually_broadcastable_shapes(num_shapes=2, min_dims=1, min_side=0, max_side=5))
    dtype, given, expanded = draw(float_types), [], []
    for shape in shapes.input_shapes:
        count = draw(st.integers(1, 4)) if semiring == "kbest" else COMPONENTS.get(semiring)
        first = (count,) if count else ()
        x = draw(scores(first + shape, dtype, semiring in ("log", "kbest"), host == "numpy"))
        padded = x.reshape(first + (1,) * (len(shapes.result_shape) - len(shape)) + shape)
        given.append(x)
        expanded.append(np.broadcast_to(padded, first + shapes.result_shape))
    return *given, *expanded


@either_host
@pytest.mark.parametrize("semiring", ["real", "log", *COMPONENTS])
@given(data=st.data())
def test_smooth_algebra(host, semiring, data):
    a, b, x, y = data.draw(broadcast_pairs(host, semiring))
    axis = data.draw(st.integers(0, x.ndim - 1 - (semiring in COMPONENTS)))
    terms = x * y if semiring == "real" else x + y
    pairs = reference.semiring_sum(np.stack([x, y], -1), semiring, -1)
    assert_close(call(host, "semiring_add", a, b, semiring), pairs, a.dtype)
    assert_close(call(host, "semiring_mul", a, b, semiring), terms, a.dtype)
    dot = reference.semiring_sum(terms, semiring, axis)
    assert_close(call(host, "semiring_dot", a, b, semiring, axis), dot, a.dtype)
    wide = terms.astype(np.longdouble)
    prod = wide.prod(axis) if semiring == "real" else wide.sum(axis + (semiring in COMPONENTS))
    assert_close(call(host, "semiring_prod", np.array(terms), semiring, axis), prod, a.dtype)


@either_host
@given(data=st.data(), k=st.integers(0, 6))
def test_kbest_algebra(host, data, k):
    a, b, x, y = data.draw(broadcast_pairs(host, "kbest"))
    options = {"k": k, "return_indices": True}
    dot = call(host, "semiring_dot", a, b, "kbest", **options)
    assert_ranking(dot, reference.kbest_dot(x, y, k))
    product = call(host, "semiring_mul", a, b, "kbest", **options)
    assert_ranking(product, reference.kbest_dot(x[..., None], y[..., None], k))
    both = reference.kbest_dot(
        np.concatenate([x, y])[..., None], np.zeros([1] * (x.ndim + 1), x.dtype), k
    )
    assert_ranking(call(host, "semiring_add", a, b, "kbest", **options), both)


@pytest.mark.parametrize(
    ("semiring", "zero", "one"),
    [
        ("real", 0, 1),
        ("min", np.inf, 0),
        ("kbest", [-np.inf] * 3, [0, -np.inf, -np.inf]),
        ("kl", [-np.inf, -np.inf, 0], [0, 0, 0]),
        ("variance", [-np.inf, 0, 0], [0, 0, 0]),
    ],
)
def test_fills_and_conversion(semiring, zero, one):
    x = np.full((*np.shape(zero), 2), 7.0, np.float32)
    for name, value in ("zero", zero), ("one", one):
        expected = np.stack([value, x[..., 1]], -1).tolist()
        assert dioid.semiring_fill(x, semiring, name, [2.5, 0]).tolist() == expected
        assert dioid.semiring_fill(x, semiring, name).T.tolist() == [value, value]
    given = 2 if semiring in COMPONENTS else 1
    scores = x[:2] if given == 2 else np.full(2, 7.0)
    elements = dioid.semiring_convert(scores, semiring, k=3 if semiring == "kbest" else None)
    assert np.ravel(elements[..., 0]).tolist() == [7] * given + np.ravel(one).tolist()[given:]
    assert dioid.semiring_fill(x, semiring, "one", out=x) is x
    assert x.T.tolist() == [one, one]
