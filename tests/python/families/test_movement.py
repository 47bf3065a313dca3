"""Masks, gathers, segments and joins against NumPy's own indexing, from NumPy and from PyTorch."""

import math
import tracemalloc

import numpy as np
import pytest
import scipy.special
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays, broadcastable_shapes
from numpy.exceptions import AxisError
from torch.utils._pytree import tree_map_only

import dioid
import dioid.torch as dt

either_host = pytest.mark.parametrize("host", ["numpy", "torch"])
element_types = st.sampled_from(["?", "i1", "i2", "f2", "i4", "f4", "i8", "f8", "c8"])
shapes = array_shapes(min_dims=1, max_dims=4, min_side=0, max_side=5)


def call(host, name, *arguments, **options):
    """Call with NumPy's spelling, and return NumPy's arrays."""
    if host == "numpy":
        return getattr(dioid, name)(*arguments, **options)
    arguments, options = tree_map_only(np.ndarray, torch.from_numpy, (arguments, options))
    options = {key.replace("axis", "dim"): x for key, x in options.items()}
    result = getattr(dt, name.replace("axis", "dim"))(*arguments, **options)
    return tree_map_only(torch.Tensor, torch.Tensor.numpy, result)


@st.composite
def elements(draw, shape, dtype):
    """Small whole numbers, with their axes in any order in memory, and perhaps with gaps."""
    order, gap = draw(st.permutations(range(len(shape)))), draw(st.integers(1, 2))
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    stored = rng.integers(0, 2 if dtype == "?" else 99, [*(shape[i] for i in order), gap])
    return stored.astype(dtype)[..., 0].transpose(np.argsort(order).tolist())


def indices(shape, low, high):
    dtypes = st.sampled_from(["i4", "i8", "i2"])
    return arrays(dtypes, shape, elements=st.integers(low, high), fill=st.nothing())


def masks(shape):
    fitting = broadcastable_shapes(shape, max_dims=len(shape), min_side=0, max_side=5)
    fitting = fitting.filter(lambda own: np.broadcast_shapes(own, shape) == shape)
    dtypes = st.sampled_from(["?", "u1", "i4", "f2", "f4", "f8"])
    return st.builds(np.ndarray.astype, arrays("u1", fitting, elements=st.integers(0, 2)), dtypes)


def replaced(shape, axis, size):
    return (*shape[:axis], size, *shape[axis + 1 :])


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@either_host
@given(data=st.data(), shape=shapes, dtype=element_types)
def test_masks(host, data, shape, dtype):
    a, mask = data.draw(elements(shape, dtype)), data.draw(masks(shape))
    source, true = data.draw(elements((2, a.size), dtype)), np.broadcast_to(mask != 0, shape)
    assert_same(call(host, "masked_select", a, mask), a[true])
    assert_same(call(host, "mask_positions", mask), np.flatnonzero(mask))
    expected = a.copy()
    expected[true] = source.flat[: true.sum()]
    assert_same(call(host, "masked_scatter", a, mask, source), expected)
    expected[true] = 1
    assert_same(call(host, "masked_fill", a, mask, 1), expected)


@either_host
@given(data=st.data(), shape=shapes, dtype=element_types, length=st.integers(1, 5))
def test_gathers(host, data, shape, dtype, length):
    axis = data.draw(st.integers(0, len(shape) - 1))
    a = data.draw(elements(replaced(shape, axis, length), dtype))
    padded = np.concatenate([a, np.ones(replaced(shape, axis, 1), dtype)], axis)
    for name, own in (
        ("take", data.draw(array_shapes(min_dims=0, min_side=0))),
        ("take_along_axis", shape),
    ):
        at = data.draw(indices(own, -length, length - 1))
        assert_same(call(host, name, a, at, axis), getattr(np, name)(a, at, axis))
        at = np.asarray(np.maximum(at, -1))
        assert_same(call(host, name, a, at, axis, fill=1), getattr(np, name)(padded, at, axis))


@either_host
@pytest.mark.parametrize("adds", [False, True])
@given(data=st.data(), shape=shapes, length=st.integers(1, 5), skip_none=st.booleans())
def test_scatters(host, adds, data, shape, length, skip_none):
    dtype = data.draw(st.sampled_from(["f4", "f8"]) if adds else element_types)
    axis = data.draw(st.integers(0, len(shape) - 1))
    a, source = (data.draw(elements(s, dtype)) for s in (replaced(shape, axis, length), shape))
    own = data.draw(st.sampled_from([shape, (shape[axis],)]))
    at = data.draw(indices(own, -1 if skip_none else -length, length - 1))
    expected = a.copy()
    for place in np.ndindex(shape):
        index = at[place if at.ndim > 1 else place[axis]]
        if index != -1 or not skip_none:
            target = replaced(place, axis, index)
            expected[target] = expected[target] - 2 * source[place] if adds else source[place]
    name, options = ("scatter_add", {"alpha": -2}) if adds else ("scatter", {})
    assert_same(call(host, name, a, at, source, axis, skip_none=skip_none, **options), expected)
    a = a if host == "numpy" else torch.from_numpy(a)
    call(host, name, a, at, source, axis, skip_none=skip_none, out=a, **options)
    assert_same(np.asarray(a), expected)


SUMS = {
    "real": np.sum,
    "log": lambda x, axis: scipy.special.logsumexp(np.insert(x, 0, -np.inf, axis), axis),
    "max": lambda x, axis: x.max(axis, initial=-np.inf),
    "min": lambda x, axis: x.min(axis, initial=np.inf),
}


@either_host
@pytest.mark.parametrize("semiring", SUMS)
@given(data=st.data(), shape=shapes, dtype=st.sampled_from(["f4", "f8"]), count=st.integers(1, 5))
def test_segments(host, semiring, data, shape, dtype, count):
    a, axis = data.draw(elements(shape, dtype)), data.draw(st.integers(0, len(shape) - 1))
    offsets = np.sort(data.draw(indices(count + 1, 0, shape[axis])))
    overlapping = np.sort(data.draw(indices((count, 2), 0, shape[axis])))
    for given_ranges, ranges in (offsets, np.c_[offsets[:-1], offsets[1:]]), (overlapping,) * 2:
        parts = [a.take(range(*each), axis) for each in ranges]
        expected = np.stack([SUMS[semiring](part, axis) for part in parts], axis)
        actual = call(host, "segment_sum", a, given_ranges, semiring, axis)
        np.testing.assert_allclose(actual, expected, 4 * np.finfo(dtype).eps, strict=True)
        if semiring in ("max", "min"):
            at = call(host, "segment_sum", a, given_ranges, semiring, axis, return_indices=True)[1]
            zero = SUMS[semiring](np.empty(0), 0)
            assert_same(dioid.take_along_axis(a, at, axis, fill=zero), expected)


@either_host
@given(data=st.data(), shape=shapes, dtype=element_types)
def test_concatenate_and_split(host, data, shape, dtype):
    axis = data.draw(st.integers(0, len(shape) - 1))
    sizes = data.draw(st.lists(st.integers(0, 4), min_size=1, max_size=4))
    parts = [data.draw(elements(replaced(shape, axis, size), dtype)) for size in sizes]
    whole = call(host, "concatenate", parts, axis - len(shape))
    assert_same(whole, np.concatenate(parts, axis))
    for actual, part in zip(call(host, "split", whole, sizes, axis), parts, strict=True):
        assert_same(actual, part)


@either_host
@given(data=st.data(), rank=st.integers(1, 3), dtype=element_types, new_axis=st.booleans())
def test_padded_stacks(host, data, rank, dtype, new_axis):
    sizes = data.draw(st.lists(st.tuples(*[st.integers(0, 3)] * rank), min_size=1, max_size=4))
    axis = data.draw(st.integers(0, rank - 1 + new_axis))
    parts = [data.draw(elements(shape, dtype)) for shape in sizes]
    own = data.draw(st.none() | st.tuples(*[st.none() | masks(shape) for shape in sizes]))

    def stacked(parts, value):
        shares = [np.expand_dims(a, axis) if new_axis else a for a in parts]
        whole = np.max([a.shape for a in shares], 0)
        ends = [[(0, end) for end in replaced(whole - a.shape, axis, 0)] for a in shares]
        padded = [np.pad(*each, constant_values=value) for each in zip(shares, ends, strict=True)]
        return np.concatenate(padded, axis)

    whole, mask = call(host, "stack_padded", parts, axis, 1, masks=own, new_axis=new_axis)
    valid = [True if m is None else m != 0 for m in own or [None] * len(parts)]
    assert_same(whole, stacked(parts, 1))
    assert_same(mask, stacked(list(map(np.broadcast_to, valid, sizes)), False))
    for actual, part in zip(call(host, "unstack_padded", whole, sizes, axis), parts, strict=True):
        assert_same(actual, part)


@pytest.mark.parametrize("dtype", ["M8[s]", "m8[ms]", ">f4", ">i2", "S4", "U2", "i2,i2", "u8"])
def test_any_plain_element_is_moved(dtype):
    a = np.frombuffer(bytes([0, *[65, 0, 0, 0, 66, 0, 0, 0, 67, 0, 0, 0] * 4]), dtype, 4, 1)
    assert_same(dioid.masked_select(a, [0, 1, 1, 0]), a[1:3])
    assert_same(dioid.masked_fill(a, [0, 1, 1, 0], a[3]), a[[0, 3, 3, 3]])
    assert_same(dioid.take(a, [3, -1], fill=a[1]), a[[3, 1]])
    assert_same(dioid.scatter(a, [0], a[2:3]), a[[2, 1, 2, 3]])
    assert_same(dioid.concatenate([a[2:], a[::-1]]), a[[2, 3, 3, 2, 1, 0]])
    assert_same(dioid.take_rows([a.reshape(2, 2)], [(0, 1)]), a[None, 2:])


@pytest.mark.parametrize("dtype", [object, [("name", object)], [("names", object, (1,))]])
@pytest.mark.parametrize(
    "move",
    [
        lambda a: dioid.concatenate([a, a]),
        lambda a: dioid.stack_padded([a, a[:1]]),
        lambda a: dioid.take(a, np.array([1, 0])),
        lambda a: dioid.masked_select(a, np.array([True, False])),
        lambda a: dioid.masked_fill(a, np.array([True, False]), 0),
    ],
)
def test_references_to_objects_are_not_moved_as_bytes(move, dtype):
    with pytest.raises(TypeError, match="not a plain type"):
        move(np.zeros(2, dtype))


def test_types_are_promoted():
    assert_same(dioid.concatenate([np.int8([1]), np.float32([0.5])]), np.float32([1, 0.5]))
    assert_same(dioid.scatter_add(np.float16([1]), [0, 0], [2048, -2048]), np.float16([1]))
    assert (
        dt.concatenate([torch.ones(1, dtype=torch.bfloat16), torch.ones(1)]).dtype == torch.float32
    )


@either_host
def test_integers_are_added_exactly(host):
    counts = np.array([2**24 + 1, 0])
    assert_same(
        call(host, "scatter_add", counts, [1, 1], np.array([1, 2])), np.array([2**24 + 1, 3])
    )
    for source, alpha in (2**53, 1), (1, 0.5):
        with pytest.raises((ValueError, RuntimeError), match="whole alpha, and to sums below"):
            call(host, "scatter_add", counts, [0], np.array([source]), alpha=alpha)


def test_python_integers_convert_by_value():
    counts = np.zeros(2, np.uint8)
    assert dioid.scatter_add(counts, [1, 1], 1, out=counts).tolist() == [0, 2]
    with pytest.raises(OverflowError):
        dioid.scatter(counts, [0], 300)
    with pytest.raises(OverflowError, match="value is -inf, which uint8 cannot hold"):
        dioid.stack_padded([counts], value=-np.inf)


def test_the_idioms_of_the_hosts():
    a = np.arange(6).reshape(2, 3).T
    assert_same(dioid.take(a, [1, 4], None), a.take([1, 4]))
    assert_same(dioid.concatenate([a, a[0]], None), np.concatenate([a, a[0]], None))
    assert dt.concatenate([torch.tensor([]), torch.ones(2, 3)]).shape == (2, 3)


@pytest.mark.parametrize("shape", [(2_400_001,), (1203, 2001), (2, 1_200_000), (1, 2_400_000)])
@pytest.mark.parametrize("share", [0, 1e-6, 0.5, 1])
@pytest.mark.parametrize("threads", [1, 2])
def test_a_long_selection_of_any_layout(shape, share, threads):
    x = torch.arange(math.prod(shape), dtype=torch.float32).view(shape)
    mask = torch.from_numpy(np.random.default_rng(0).random(shape) < share)
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        for a, m in (x, mask), (x.t(), mask.t()), (x.clone().requires_grad_(), mask.float()):
            assert torch.equal(dt.masked_select(a, m), a[m != 0])
    finally:
        torch.set_num_threads(before)


def test_a_scatter_in_place_that_is_refused_dirties_no_page(tmp_path):
    path = tmp_path / "table"
    table = torch.from_numpy(np.memmap(path, np.float32, "w+", shape=(100_000, 64)))
    before = path.stat().st_blocks
    with pytest.raises(IndexError):
        dt.scatter_add(table, torch.tensor([5, 10**7]), torch.ones(2, 64), 0, out=table)
    assert path.stat().st_blocks == before


@either_host
@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "f2", "u4", "i8", "f4", "c8"])
@pytest.mark.parametrize("value", [0, 1, 2.5, -0.0, True])
def test_a_number_takes_the_type_of_the_array(host, dtype, value):
    a, element = np.arange(3).astype(dtype), np.array([value]).astype(dtype)
    filled = call(host, "masked_fill", a, np.array([False, False, True]), value)
    data, mask = call(host, "stack_padded", [a, a[:2]], value=value)
    for actual in filled, data[1]:
        assert actual.dtype == dtype
        assert actual.tobytes() == a[:2].tobytes() + element.tobytes()
    assert_same(mask, np.array([[True, True, True], [True, True, False]]))


@either_host
def test_a_number_that_the_type_cannot_hold_is_refused(host):
    a, error = np.zeros(2, np.int8), OverflowError if host == "numpy" else RuntimeError
    with pytest.raises(error, match="cannot"):
        call(host, "masked_fill", a, a == 0, 300)
    with pytest.raises(error, match="cannot"):
        call(host, "stack_padded", [a, a[:1]], value=300)


@either_host
@pytest.mark.parametrize(
    ("sizes", "options", "stored"),
    [
        ([(2, 3, 4), (2, 3, 4)], {}, [True, True, False, False]),
        ([(2, 3, 4), (2, 3, 2)], {"axis": -2}, [True, False, True, True]),
        ([(2, 3, 4), (2, 3, 4)], {"axis": 1, "new_axis": False}, [True, True, False]),
        ([(2, 3, 4)] * 2, {"masks": [None, np.ones((3, 1))]}, [True, True, True, False]),
    ],
)
def test_a_padded_mask_is_stored_only_along_the_axes_where_it_varies(host, sizes, options, stored):
    _, mask = call(host, "stack_padded", [np.zeros(size) for size in sizes], **options)
    assert [stride != 0 for stride in mask.strides] == stored


def test_a_step_of_a_padded_mask_can_be_cleared():
    mask = dt.stack_padded([torch.ones(3)] * 2).mask
    mask[:, 0] = False
    assert mask.tolist() == [[False, True, True]] * 2


@pytest.mark.parametrize(
    "last",
    [
        torch.tensor([0.5], dtype=torch.float64),
        torch.tensor([2**31 - 1], dtype=torch.int32),
        torch.tensor([3j]).conj().imag,  # a lazy negation
        torch.tensor([]),
        torch.tensor([0.5], requires_grad=True),
    ],
)
@pytest.mark.parametrize("container", [list, tuple, iter])
def test_the_last_part_of_a_padded_stack_may_differ_from_the_others(last, container):
    data = dt.stack_padded(container([torch.ones(2), last]), value=7).data
    expected = torch.cat([torch.ones(2), last, torch.full((2 - len(last),), 7.0)]).view(2, 2)
    assert_same(data.detach(), expected.detach())
    assert data.requires_grad == last.requires_grad


@either_host
def test_a_stack_may_not_add_a_ninth_axis(host):
    with pytest.raises((ValueError, RuntimeError), match="has 9 dimensions, and dioid takes at"):
        call(host, "stack_padded", [np.ones([1] * 8)])


def test_a_padded_stack_refuses_a_part_that_is_none():
    with pytest.raises(TypeError, match="one of tensors"):
        dt.stack_padded([torch.ones(2), None])


def test_a_memory_map_is_scattered_to_in_place(tmp_path):
    table = np.memmap(tmp_path / "table", np.float32, "w+", shape=(1000, 1000))
    tracemalloc.start()
    assert dioid.scatter_add(table, [1], 1.0, out=table) is table
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.nbytes / 20
    assert table.sum() == 1000


def test_an_empty_list_leaves_the_type_alone():
    assert_same(dioid.stack_padded([[], [2**53 + 1]]).data, np.array([[0], [2**53 + 1]]))
    assert dioid.concatenate([np.zeros(0), [1]]).dtype == np.float64


def test_split_refuses_one_size():
    for split in dioid.split, dt.split:
        with pytest.raises((ValueError, RuntimeError), match="length of each part"):
            split(torch.ones(4), 2)


def test_a_repeated_target_is_refused():
    targets = list(np.zeros((11, 1, 2)))
    with pytest.raises(ValueError, match="shares elements"):
        dioid.scatter_rows([*targets, targets[0]], [(0, 0)], [[1.0, 1.0]], accumulate=True)


def test_an_output_may_overlap_any_input():
    a = np.arange(6.0)
    assert_same(dioid.take(a, [5, 4, 3, 2, 1, 0], out=a), np.arange(6.0)[::-1])
    assert_same(dioid.scatter(a, [5, 4, 3, 2, 1, 0], a, out=a), np.arange(6.0))
    assert_same(dioid.concatenate([a[3:], a[:3]], out=a), np.roll(np.arange(6.0), 3))
    assert_same(dioid.masked_scatter(a, a > 3, a, out=a), np.float64([3, 3, 4, 0, 1, 2]))
    x = torch.arange(3.0)
    assert dt.scatter_add(x, [2, 1, 0], x, out=x).tolist() == [2, 2, 2]


def test_autograd_notices_a_scatter_in_place():
    x, weights = torch.ones(3), torch.ones(3, requires_grad=True)
    total = (x * weights).sum()
    dt.scatter_add(x, [0], torch.ones(1), out=x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        total.backward()


@pytest.mark.parametrize(
    "use",
    [
        lambda x: dioid.take(x.T, [1, 2], 1),
        lambda x: dioid.scatter_add(x, [1, 2], 1.0, out=x),
        lambda x: dioid.masked_fill(x, np.arange(1000) % 2, 0, out=x),
        lambda x: dioid.masked_select(x[::-1], np.arange(1000) == 7),
        lambda x: dioid.segment_sum(x, [0, 500, 1000], semiring="log"),
        lambda x: dioid.concatenate([np.broadcast_to(np.float32(1), (500, 1000))] * 2, out=x),
    ],
)
def test_data_are_not_copied(use):
    x = np.ones((1000, 1000), np.float32)
    tracemalloc.start()
    use(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 20


@either_host
@pytest.mark.parametrize(
    ("name", "arguments", "options", "error", "message"),
    [
        ("take", ([2],), {}, IndexError, "indices holds 2, which is not from -2 to 1"),
        ("take", ([-2],), {"fill": 0}, IndexError, "holds -2, which is not from -1 to 1"),
        ("take", ([0.0],), {}, TypeError, "not an integer type"),
        ("take", ([0],), {"axis": 2}, AxisError, "2"),
        ("take_along_axis", ([0],), {}, ValueError, "indices has 1 dimensions"),
        ("scatter_add", ([0, 5], np.ones(3)), {}, IndexError, "holds 5"),
        ("scatter", ([0], np.ones(3) * 1j), {}, TypeError, "complex128"),
        (
            "masked_scatter",
            (np.ones(3), np.ones(5)),
            {},
            ValueError,
            "5 elements, but .* selects 6",
        ),
        ("segment_sum", ([0, 3],), {}, IndexError, r"\(0, 3\)"),
        ("segment_sum", ([[2, 1]],), {}, IndexError, r"\(2, 1\)"),
        ("split", ([1, 2],), {}, ValueError, "do not split an axis of length 2"),
        ("unstack_padded", ([(3,), (4,)],), {}, ValueError, r"parts\[1\] has shape"),
    ],
)
def test_refusals(host, name, arguments, options, error, message):
    if host == "torch":
        error = IndexError if issubclass(error, IndexError) else RuntimeError
    with pytest.raises(error, match=message):
        call(host, name, np.zeros((2, 3)), *arguments, **options)


@pytest.mark.parametrize("in_place", [False, True])
def test_a_refused_scatter_leaves_its_output(in_place):
    a, out = np.zeros(3), np.full(3, 7.0)
    with pytest.raises(IndexError):
        dioid.scatter_add(out if in_place else a, [0, 3], [1.0, 1.0], out=out)
    assert out.tolist() == [7, 7, 7]
