"""Every function against its definition, from NumPy and from PyTorch."""

import numpy as np
import pytest
import reference
import scipy.special
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from reference import ARITY, COMPONENTS, NORMALISING, assert_close, float_types, scores, shapes

import dioid
import dioid.torch

either_host = pytest.mark.parametrize("host", ["numpy", "torch"])


def call(host, name, *arguments, **options):
    """Call with NumPy's spelling, and return NumPy's arrays."""
    if host == "numpy":
        return getattr(dioid, name)(*arguments, **options)
    result = getattr(dioid.torch, name)(
        *[torch.from_numpy(a) if isinstance(a, np.ndarray) else a for a in arguments],
        **{key.replace("axis", "dim").replace("dims", "dim"): x for key, x in options.items()},
    )
    return result.numpy() if torch.is_tensor(result) else tuple(x.numpy() for x in result)


def assert_ranking(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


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


@either_host
@given(data=st.data(), shape=shapes(1), dtype=float_types, k=st.integers(0, 11))
def test_topk(host, data, shape, dtype, k):
    x = data.draw(scores(shape, dtype, reversible=host == "numpy"))
    axis, largest = data.draw(st.integers(-len(shape), len(shape) - 1)), data.draw(st.booleans())
    expected = reference.topk(x, k, axis, largest)
    assert_ranking(call(host, "topk", x, k, axis, largest), expected)


@either_host
@given(data=st.data(), shape=shapes(2), dtype=float_types, k=st.integers(0, 11))
def test_merged_shards_equal_the_whole(host, data, shape, dtype, k):
    x, largest = data.draw(scores(shape, dtype)), data.draw(st.booleans())
    *batch, shards, width = shape
    values, indices = reference.topk(x, k, -1, largest)
    ids = np.where(indices < 0, -1, indices + width * np.arange(shards)[:, None])
    expected = reference.topk(x.reshape(*batch, shards * width), k, -1, largest)
    assert_ranking(call(host, "topk_merge", values, ids, list_axis=-2, largest=largest), expected)


@either_host
def test_merge_without_ids_gives_positions(host):
    values = np.array([[[9.0, 4.0], [3.0, 2.0]], [[7.0, 4.0], [8.0, 1.0]]])
    expected = np.array([[9.0, 7, 4], [8, 3, 2]]), np.array([[0, 2, 1], [2, 0, 1]])
    assert_ranking(call(host, "topk_merge", values, k=3), expected)


def test_merge_takes_a_list_of_shards():
    values, ids = np.array([[[9.0, 4.0]], [[7.0, 5.0]]]), np.array([[[1, 2]], [[3, 4]]], np.int32)
    expected = np.array([[9.0, 7.0]]), np.array([[1, 3]], np.int32)
    assert_ranking(dioid.topk_merge(list(values), list(ids)), expected)
    result = dioid.torch.topk_merge(list(torch.tensor(values)), list(torch.tensor(ids)))
    assert_ranking([x.numpy() for x in result], expected)


@either_host
@pytest.mark.parametrize("semiring", ["real", "log", "max", "min"])
@given(
    data=st.data(),
    shapes=mutually_broadcastable_shapes(
        signature=np.matmul.signature, min_side=0, max_side=5, max_dims=2
    ),
    dtype=float_types,
)
def test_matmul(host, semiring, data, shapes, dtype):
    a, b = (
        data.draw(scores(shape, dtype, masked=semiring != "real", reversible=host == "numpy"))
        for shape in shapes.input_shapes
    )
    expected = reference.matmul(a, b, semiring).reshape(shapes.result_shape)
    assert_close(call(host, "matmul", a, b, semiring), expected, dtype)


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


@either_host
@pytest.mark.parametrize("b_shape", [(2, 4), (2, 4, 5)])
@pytest.mark.parametrize("a_shape", [(3, 4), (3, 6, 4), (3, 2, 6, 4)])
def test_kbest_matmul_of_matrices_and_vectors(host, a_shape, b_shape):
    random = np.random.default_rng(0)
    a, b = random.normal(size=a_shape), random.normal(size=b_shape)
    x, y = a.reshape(3, -1, 1, 4), b.reshape(2, 1, 4, -1).swapaxes(-1, -2)
    expected = [x.reshape(3, *(a[0] @ b[0]).shape) for x in reference.kbest_dot(x, y, 3)]
    assert_ranking(call(host, "matmul", a, b, "kbest", return_indices=True), expected)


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
