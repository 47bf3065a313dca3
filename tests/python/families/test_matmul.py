"""Matrix products against their definitions, from NumPy and PyTorch."""

import numpy as np
import pytest
import reference
from hosts import assert_ranking, call, either_host
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from reference import assert_close, float_types, scores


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


@either_host
@pytest.mark.parametrize("b_shape", [(2, 4), (2, 4, 5)])
@pytest.mark.parametrize("a_shape", [(3, 4), (3, 6, 4), (3, 2, 6, 4)])
def test_kbest_matmul_of_matrices_and_vectors(host, a_shape, b_shape):
    random = np.random.default_rng(0)
    a, b = random.normal(size=a_shape), random.normal(size=b_shape)
    x, y = a.reshape(3, -1, 1, 4), b.reshape(2, 1, 4, -1).swapaxes(-1, -2)
    expected = [x.reshape(3, *(a[0] @ b[0]).shape) for x in reference.kbest_dot(x, y, 3)]
    assert_ranking(call(host, "matmul", a, b, "kbest", return_indices=True), expected)
