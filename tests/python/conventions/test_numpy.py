"""What the NumPy functions accept, where they write, and what they refuse."""

import array
import tracemalloc

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from numpy.exceptions import AxisError
from reference import ARITY, assert_close, scores, shapes

import dioid

CLEAN = np.array([[3.0, 1.0, 2.0], [0.0, 5.0, 4.0]])


class OnlyDLPack:
    def __dlpack__(self, **options):
        return CLEAN.__dlpack__(**options)

    def __dlpack_device__(self):
        return CLEAN.__dlpack_device__()


def packed_field():
    records = np.zeros(CLEAN.shape, [("tag", "u1"), ("score", "f8")])
    records["score"] = CLEAN
    return records["score"]


FORMS = {
    "list": CLEAN.tolist,
    "list of integers": CLEAN.astype(int).tolist,
    "int8": lambda: CLEAN.astype(np.int8),
    "uint64": lambda: CLEAN.astype(np.uint64),
    "other byte order": lambda: CLEAN.astype(CLEAN.dtype.newbyteorder()),
    "explicit byte order": lambda: CLEAN.view(CLEAN.dtype.newbyteorder().newbyteorder()),
    "read-only": lambda: np.frombuffer(CLEAN.tobytes()).reshape(2, 3),
    "unaligned": lambda: np.frombuffer(b"." + CLEAN.tobytes(), offset=1).reshape(2, 3),
    "packed field": packed_field,
    "buffer": lambda: memoryview(array.array("d", CLEAN.flat)).cast("B").cast("d", (2, 3)),
    "DLPack": OnlyDLPack,
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_gives_the_same_result(form):
    for name, arity in ARITY.items():
        function = getattr(dioid, name)
        result, expected = function(*[FORMS[form]()] * arity, 1), function(*[CLEAN] * arity, 1)
        np.testing.assert_array_equal(result, expected, strict=True)
    np.testing.assert_array_equal(dioid.topk(FORMS[form](), 2), dioid.topk(CLEAN, 2))


def test_scalars():
    assert dioid.logsumexp(3) == 3
    assert dioid.softmax(np.float32(3)) == 1
    assert type(dioid.entropy(np.float32(3))) is np.float32


def test_float16_is_computed_in_float32():
    x = np.zeros(70_000, np.float16)  # the mass is past float16's range
    assert dioid.logsumexp(x) == np.float16(np.log(70_000))
    assert dioid.logsumexp(x).dtype == dioid.topk(x, 1).values.dtype == np.float16


@pytest.mark.parametrize(
    "use",
    [
        lambda x: dioid.logsumexp(x),
        lambda x: dioid.logsumexp(x.T),
        lambda x: dioid.logsumexp(x[::-1, 1::2]),
        lambda x: dioid.entropy(x[:, ::2], 0),
        lambda x: dioid.kl_divergence(x, x[0]),
        lambda x: dioid.topk(x.T, 2),
        lambda x: dioid.softmax(x, 1, out=x),
        lambda x: dioid.log_softmax(x, out=x),
    ],
)
def test_input_is_not_copied(use):
    x = np.ones((1000, 1000), np.float32)
    tracemalloc.start()
    use(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 20


@pytest.mark.parametrize("name", ARITY)
@given(data=st.data(), shape=shapes(), out_type=st.sampled_from(["f4", "f8", ">f4"]))
def test_out(name, data, shape, out_type):
    inputs = [data.draw(scores(shape, np.float32)) for _ in range(ARITY[name])]
    axis = data.draw(reference.axes(len(shape)))
    expected = getattr(reference, name)(*inputs, axis)
    out = data.draw(scores(expected.shape, out_type))
    assert getattr(dioid, name)(*inputs, axis, out=out) is out
    assert_close(out.astype(np.float32), expected, np.float32)


def test_out_may_overlap_the_input():
    x = CLEAN[:, :2].copy()
    np.testing.assert_array_equal(dioid.matmul(x, x, out=x), CLEAN[:, :2] @ CLEAN[:, :2])
    x = CLEAN.copy()
    np.testing.assert_array_equal(dioid.softmax(x, 1, out=x[::-1]), dioid.softmax(CLEAN, 1))
    x = CLEAN.copy()
    np.testing.assert_array_equal(dioid.logsumexp(x, 0, out=x[0]), dioid.logsumexp(CLEAN, 0))
    x = CLEAN.copy()
    np.testing.assert_array_equal(dioid.semiring_sum(x, "max", 0, out=x[1]), [3, 5, 4])


@pytest.mark.parametrize(
    ("use", "error", "message"),
    [
        (lambda out: dioid.logsumexp(CLEAN, 2, out=out), AxisError, "axis 2"),
        (lambda out: dioid.logsumexp(CLEAN, (0, -2), out=out), ValueError, "repeated"),
        (lambda out: dioid.logsumexp(CLEAN, 1.0, out=out), TypeError, "float"),
        (lambda out: dioid.logsumexp(CLEAN, 0, out=out), ValueError, r"should have \(3,\)"),
        (lambda out: dioid.logsumexp(CLEAN, 1, out=[0, 0]), TypeError, "out is a list"),
        (lambda out: dioid.logsumexp(CLEAN, 1, out=out.view("i8")), TypeError, "cannot hold"),
        (lambda out: dioid.entropy(CLEAN, out=np.broadcast_to(out, 2)), ValueError, "read-only"),
        (lambda out: dioid.logsumexp(CLEAN * 1j, 1, out=out), TypeError, "complex128"),
        (lambda out: dioid.logsumexp(["1", "2"]), TypeError, "U1"),
        (lambda out: dioid.logsumexp(CLEAN.astype(np.longdouble)), TypeError, "64 bits"),
        (lambda out: dioid.logsumexp(np.ma.masked_less(CLEAN, 2)), TypeError, "masked"),
        (lambda out: dioid.softmax(np.zeros([1] * 9), 0), ValueError, "9 dimensions"),
        (lambda out: dioid.kl_divergence(CLEAN, CLEAN.T, out=out), ValueError, "broadcast"),
        (lambda out: dioid.semiring_sum(CLEAN, "tropical"), ValueError, "choose from real, log"),
        (lambda out: dioid.semiring_sum(CLEAN, "kl", out=out), ValueError, "its 3 components"),
        (lambda out: dioid.semiring_sum(CLEAN, "entropy", 1), AxisError, "after the components"),
        (lambda out: dioid.semiring_sum(CLEAN, "log", k=2), ValueError, "k is given"),
        (lambda out: dioid.semiring_sum(CLEAN, "log", return_indices=True), ValueError, "winners"),
        (lambda out: dioid.logsumexp([1, 2], 0, [0.5]), TypeError, "keepdims is a list"),
        (lambda out: dioid.matmul(CLEAN, CLEAN, out=out), ValueError, r"\(2, 3\) and \(2, 3\)"),
        (lambda out: dioid.matmul(CLEAN, 2, out=out), ValueError, "cannot be multiplied"),
        (lambda out: dioid.matmul(CLEAN, CLEAN[0], "sum", out=out), ValueError, "choose from"),
        (lambda out: dioid.semiring_dot(CLEAN, CLEAN.T, "log", out=out), ValueError, "broadcast"),
        (lambda out: dioid.semiring_fill(CLEAN, "log", "two"), ValueError, "not 'zero' or 'one'"),
        (
            lambda out: dioid.semiring_fill(CLEAN, "log", "one", [0, 1]),
            ValueError,
            "mask has",
        ),
        (lambda out: dioid.semiring_convert(CLEAN, "kbest"), ValueError, "needs k"),
        (lambda out: dioid.semiring_convert(CLEAN.T, "kl"), ValueError, "needs a pair"),
        (lambda out: dioid.topk(CLEAN, -1), ValueError, "k is -1"),
        (lambda out: dioid.topk(CLEAN, 1.5), TypeError, "float"),
        (lambda out: dioid.topk([2**53, 2**53 + 1], 1), ValueError, "9007199254740993"),
        (lambda out: dioid.topk_merge(CLEAN), ValueError, "list 0 has 1 before 2 at rank 2"),
        (lambda out: dioid.topk_merge(CLEAN, list_axis=1), AxisError, "the same axis"),
        (lambda out: dioid.topk_merge(CLEAN, CLEAN), TypeError, "ids is float64"),
        (lambda out: dioid.topk_merge(CLEAN, [1, 2, 3]), ValueError, "ids has shape"),
        (lambda out: dioid.set_num_threads(-1), ValueError, "from 0 to 1024"),
    ],
)
def test_refusals(use, error, message):
    out = np.full(2, 7.0)
    with pytest.raises(error, match=message):
        use(out)
    assert out.tolist() == [7, 7]
