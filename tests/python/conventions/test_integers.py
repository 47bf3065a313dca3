"""Integers are ranked and compared exactly or refused, and class labels are not logits."""

import numpy as np
import pytest
import torch

import dioid
import dioid.torch as dt

COMPARISONS = "less", "less_equal", "greater", "greater_equal", "equal", "not_equal"
SELECTIONS = {
    "topk": lambda m, x, floats: m.topk(x, 1),
    "merge": lambda m, x, floats: m.topk_merge(x[:, None]),
    "max": lambda m, x, floats: m.semiring_sum(x, "max"),
    "kbest": lambda m, x, floats: m.semiring_sum(x[None], "kbest"),
    "segments": lambda m, x, floats: m.segment_sum(x, [0, 2], "min"),
    "add": lambda m, x, floats: m.semiring_add(x[0], x[1], "max"),
    "add to floats": lambda m, x, floats: m.semiring_add(floats, x, "max"),
    "dot": lambda m, x, floats: m.semiring_dot(x, floats, "min"),
    "matmul": lambda m, x, floats: m.matmul(x, x, "max"),
    "prod": lambda m, x, floats: m.semiring_prod(x[None], "kbest"),
}
either_host = pytest.mark.parametrize("module", [dioid, dt])


def array(module, values, dtype=None):
    a = np.array(values, dtype)
    return torch.from_numpy(a) if module is dt else a


def refused():
    return pytest.raises((ValueError, RuntimeError), match=r"2\*\*53")


@either_host
@pytest.mark.parametrize(
    ("large", "dtype"),
    [(2**53 + 1, "u8"), (2**63, "u8"), (2**64 - 1, "u8"), (2**53 + 1, "i8"), (-(2**63), "i8")],
)
def test_large_integers_are_refused(module, large, dtype):
    x, floats = array(module, [large, 1], dtype), array(module, [0, 0], "f4")
    for select in SELECTIONS.values():
        with refused():
            select(module, x, floats)
    others = [array(module, [1, 1], each) for each in ("u8", "i8", "i1", "f4", "f8")] + [1, 1.0]
    for name in COMPARISONS:
        for pair in [(x, other) for other in others] + [(other, x) for other in others]:
            with refused():
                getattr(module, name)(*pair)


@either_host
@pytest.mark.parametrize("dtype", ["u8", "i8", "f8"])
def test_python_integers_that_float64_would_round_are_refused(module, dtype):
    x = array(module, [2**53], dtype)
    for number in 2**53 + 1, 2**64 - 1, -(2**63) - 1:
        for pair in (x, number), (number, x):
            with refused():
                module.equal(*pair)
    assert module.less(x, 10**18).tolist() == [True]
    assert module.greater(x, -1).tolist() == [True]


def test_a_list_that_fits_no_integer_type_is_refused():
    with refused():
        dioid.topk([2**63, 2**63 + 1, -1], 1)
    with refused():
        dioid.topk_merge([np.uint64([2**53]), np.int64([2**53 + 1])])


@either_host
@pytest.mark.parametrize(("n", "dtype"), [(2**53, "u8"), (2**53, "i8"), (2**24 + 1, "i4")])
def test_smaller_integers_are_exact(module, n, dtype):
    x = array(module, [n - 1, n], dtype)
    below = array(module, [n - 1] * 2, "f8" if n > 2**25 else "f4")
    assert module.topk(x, 1).indices.tolist() == [1]
    assert module.topk_merge([below[:1], x[1:]]).indices.tolist() == [1]
    assert module.semiring_add(below, x, "max", return_indices=True).indices.tolist() == [0, 1]
    for other in below, float(n - 1), n - 1, x[0]:
        assert module.greater(x, other).tolist() == [False, True]
    assert module.subtract(x, x[0]).tolist() == [0, 1]


def test_the_check_of_integers_compiles_and_maps():
    def best(x):
        return dt.topk(x, 1).indices, dt.lt(x, 2.5)

    for wrapped in torch.compile(best, backend="aot_eager", fullgraph=True), torch.vmap(best):
        x = torch.tensor([[1, 3], [4, 2]])
        torch.testing.assert_close(wrapped(x), best(x))
        with refused():
            wrapped(x << 55)
    torch.compiler.reset()


@either_host
@pytest.mark.parametrize("name", ["cross_entropy", "kl_divergence"])
def test_class_labels_are_not_taken_for_logits(module, name):
    function, error = getattr(module, name), RuntimeError if module is dt else TypeError
    for shapes in [
        [(3, 3), (3,)],
        [(5, 3), (5,)],
        [(1, 3), (1,)],
        [(5, 3), (5, 1)],
        [(3,), ()],
        [(3, 3, 3), (3, 3)],
        [(1, 4, 3), (1, 3)],
    ]:
        logits, labels = array(module, np.ones(shapes[0])), array(module, np.ones(shapes[1], int))
        for pair in (logits, labels), (labels, logits):
            with pytest.raises(error, match="class labels .* call .*logits.*labels"):
                function(*pair)
    # Integers of any other shape are logits, and so are floats of that shape.
    logits = array(module, np.arange(6.0).reshape(2, 3))
    for others in [0, 1, 3], [[0, 1, 3]], [[0, 1, 3], [4, 0, 0]], 0:
        results = [function(logits, array(module, others, each)) for each in (int, float)]
        assert results[0].tolist() == results[1].tolist()
    assert function(array(module, np.eye(3)), array(module, [0.0, 1.0, 2.0])).shape == (3,)
