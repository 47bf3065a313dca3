"""Functions of logits and semiring sums against their definitions, from NumPy and PyTorch."""

import numpy as np
import pytest
import reference
import scipy.special
from hosts import assert_ranking, call, either_host
from hypothesis import given
from hypothesis import strategies as st
from reference import ARITY, COMPONENTS, NORMALISING, assert_close, float_types, scores, shapes

import dioid
import dioid.torch


@either_host
@pytest.mark.parametrize("name", ARITY)
@given(data=st.data(), shape=shapes(), dtype=float_types, keepdims=st.booleans())
def test_functions_of_logits(host, name, data, shape, dtype, keepdims):
    inputs = [
        data.draw(scores(shape, dtype, reversible=host == "numpy")) for _ in range(ARITY[name])
    ]
    axis = data.draw(reference.axes(len(shape)))
    expected = getattr(reference, name)(*inputs, axis)
    options = {} if name in NORMALISING else {"keepdims": keepdims}
    if options.get("keepdims"):
        expected = expected.reshape(np.zeros(shape).sum(axis, keepdims=True).shape)
    assert_close(call(host, name, *inputs, axis=axis, **options), expected, dtype)


@pytest.mark.parametrize("name", ["logsumexp", "softmax", "log_softmax"])
@pytest.mark.parametrize("options", [{}, {"axis": 1}, {"axis": (0, -1)}, {"axis": ()}])
def test_same_as_scipy(name, options):
    x = np.random.default_rng(0).normal(size=(3, 4, 5))
    ours, theirs = (getattr(module, name)(x, **options) for module in (dioid, scipy.special))
    assert type(ours) is type(theirs)
    assert_close(ours, theirs, np.float64)


@either_host
@pytest.mark.parametrize("name", ["cross_entropy", "kl_divergence"])
def test_pairs_broadcast_and_promote(host, name):
    random = np.random.default_rng(0)
    p, q = random.normal(size=(4, 1, 5)).astype(np.float32), random.normal(size=(3, 5))
    expected = getattr(reference, name)(*np.broadcast_arrays(p, q), -1)
    assert_close(call(host, name, p, q), expected, np.float64)


@either_host
@pytest.mark.parametrize(
    ("name", "inputs", "expected"),
    [
        ("logsumexp", [[]], -np.inf),
        ("logsumexp", [[np.inf, 0]], np.inf),
        ("logsumexp", [[np.inf, np.nan]], np.nan),
        ("softmax", [[-np.inf, -np.inf]], [0, 0]),
        ("softmax", [[np.inf, np.inf]], [0.5, 0.5]),
        ("log_softmax", [[-np.inf, -np.inf]], [-np.inf, -np.inf]),
        ("entropy", [[1e4, 1e4, -1e32]], np.log(2)),
        ("kl_divergence", [[0, -np.inf], [0, -np.inf]], 0),
        ("kl_divergence", [[0, 0], [0, -np.inf]], np.inf),
    ],
)
def test_special_values(host, name, inputs, expected):
    result = call(host, name, *[np.array(x, np.float32) for x in inputs], axis=0)
    np.testing.assert_allclose(result, expected, rtol=2e-7)


@either_host
@pytest.mark.parametrize("semiring", ["real", "log", *COMPONENTS])
@given(data=st.data(), shape=shapes(1), dtype=float_types)
def test_smooth_semirings(host, semiring, data, shape, dtype):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    shape = (COMPONENTS[semiring], *shape) if semiring in COMPONENTS else shape
    x = data.draw(scores(shape, dtype, masked=semiring == "log", reversible=host == "numpy"))
    expected = reference.semiring_sum(x, semiring, axis)
    assert_close(call(host, "semiring_sum", x, semiring, axis), expected, dtype)


@either_host
@pytest.mark.parametrize("semiring", ["max", "min", "kbest"])
@given(data=st.data(), shape=shapes(1), dtype=float_types)
def test_selecting_semirings(host, semiring, data, shape, dtype):
    axis, kbest = data.draw(st.integers(0, len(shape) - 1)), semiring == "kbest"
    lists, k = (data.draw(st.integers(1, 4)), data.draw(st.integers(0, 6))) if kbest else (1, 1)
    x = data.draw(scores((lists, *shape), dtype, reversible=host == "numpy"))
    flat = np.moveaxis(x, axis + 1, 0)
    flat = flat.reshape(shape[axis] * lists, *flat.shape[2:])
    values, indices = reference.topk(flat, k, 0, semiring != "min")
    indices[values == (np.inf if semiring == "min" else -np.inf)] = -1
    if not kbest:
        x, k, values, indices = x[0], None, values[0], indices[0]
    result = call(host, "semiring_sum", x, semiring, axis, k=k, return_indices=True)
    assert_ranking(result, (values, indices))
    assert_ranking([call(host, "semiring_sum", x, semiring, axis, k=k)], [values])
