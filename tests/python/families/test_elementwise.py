"""Elementwise operators against NumPy, SciPy and PyTorch."""

import inspect
import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.special
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from torch.autograd.functional import jacobian
from torch.utils.checkpoint import checkpoint

import dioid
import dioid.torch as dt
from dioid._rules.elementwise import OPERATORS

REFERENCES = {
    "cube": lambda x: x**3,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": scipy.special.expit,
    "softplus": lambda x: np.logaddexp(0, x),
}
COMPARISONS = ["less", "less_equal", "greater", "greater_equal", "equal", "not_equal"]
ARITHMETIC = [name for name in OPERATORS if name not in COMPARISONS]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def arity(name):
    return len(OPERATORS[name].example)


def test_every_operator_of_the_library_has_its_functions():
    assert tuple(each.in_c for each in OPERATORS.values()) == dioid._native.OPERATORS
    for name, each in OPERATORS.items():
        assert getattr(dt, each.in_c) is getattr(dt, name)
        assert pickle.loads(pickle.dumps(getattr(dioid, name))) is getattr(dioid, name)


@pytest.mark.parametrize("name", OPERATORS)
@given(st.data(), st.sampled_from(["f4", "f8"]))
def test_results_match_numpy(name, data, dtype):
    shapes, _ = data.draw(
        mutually_broadcastable_shapes(num_shapes=arity(name), min_side=0, max_side=40)
    )
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    values = [*rng.normal(0, 3, 20), 0, 1, 2, np.inf, -np.inf, np.nan]
    arrays = [np.array(rng.choice(values, shape[::-1]), dtype).T for shape in shapes]
    reference = REFERENCES.get(name) or getattr(np, name)
    expected = np.asarray(reference(*(a.astype(float) for a in arrays)))
    if name == "power":  # NumPy takes a scalar 0.5 as a square root
        expected = reference(*(np.array(a, float) for a in np.broadcast_arrays(*arrays)))
    expected = np.asarray(expected if name in COMPARISONS else expected.astype(dtype))
    results = getattr(dioid, name)(*arrays), getattr(dt, name)(*map(torch.from_numpy, arrays))
    bound = 4 * np.finfo(dtype).eps
    for actual in results:
        np.testing.assert_allclose(
            np.asarray(actual), expected, bound, bound * (name == "logaddexp") + 1e-44, strict=True
        )


@pytest.mark.parametrize("host", [lambda a: a, torch.from_numpy])
def test_the_three_ways_to_ask_for_a_result(host):
    package = dt if host is torch.from_numpy else dioid
    a, b, out = host(np.arange(4.0)), host(np.full(4, 2.0)), host(np.ones(4))
    assert package.multiply(a, b, out=out, accumulate=True) is out
    assert out.tolist() == [1, 3, 5, 7]
    assert package.less(a, b, out=out, accumulate=True).tolist() == [2, 4, 5, 7]
    assert package.subtract(a, b, out=b).tolist() == [-2, -1, 0, 1]
    assert package.square(a, out=a, accumulate=True).tolist() == [0, 2, 6, 12]
    assert package.subtract(1, a, out=a).tolist() == [1, -1, -5, -11]
    narrow = host(np.ones(4, np.float16))
    assert package.absolute(a, out=narrow, accumulate=True).tolist() == [2, 2, 6, 12]
    with pytest.raises(ValueError, match="no out to add to"):
        package.exp(a, accumulate=True)


@pytest.mark.parametrize("host", [lambda a: a, torch.from_numpy])
@pytest.mark.parametrize(
    "views", [lambda a: (a[:-1], a[1:]), lambda a: (a[0:60:2], a[3:93:3]), lambda a: (a[:1], a[:])]
)
def test_an_output_may_overlap_an_operand(host, views):
    ours, expected = np.arange(100.0), np.arange(100.0)
    x, out = views(expected)
    np.add(out, x, out=out)
    x, out = views(host(ours))
    (dt if host is torch.from_numpy else dioid).add(out, x, out=out)
    np.testing.assert_array_equal(ours, expected)


def test_arguments_are_checked_as_the_signature_says():
    assert str(inspect.signature(dioid.add)) == "(a, b, /, out=None, *, accumulate=False)"
    a, out = np.ones(2), np.zeros(2)
    for positional, named in [
        ((a,), {"out": out}),
        ((a, a, out), {"out": out}),
        ((a, a, out, True), {}),
        ((a, a), {"out": out, "where": True}),
        ((a, a), {"out": out, "accumulate": True, "where": True}),
    ]:
        with pytest.raises(TypeError, match=r"add\(\)"):
            dioid.add(*positional, **named)
    assert dioid.add(a, a, out, accumulate=2).tolist() == [2, 2]


def test_types_follow_numpy():
    single = np.ones(2, np.float32)
    for other in (
        2,
        2.5,
        True,
        np.float64(2),
        np.int8([1, 2]),
        np.int32([1, 2]),
        [1, 2],
        single.astype(">f4"),
    ):
        assert (
            dioid.add(single, other).dtype
            == dioid.add(other, single).dtype
            == np.add(single, other).dtype
        )
    assert dioid.exp(np.float16([1])).dtype == np.float16
    assert type(dioid.add(1, 2)) is np.float64 and dioid.less(1, 2) is np.True_
    assert dioid.equal(np.float16([0.1]), 0.1).all() and dioid.equal(np.float32([0.1]), 0.1).all()
    assert dioid.negative(1.0, out=np.empty((2, 1))).tolist() == [[-1], [-1]]
    unaligned = np.frombuffer(bytes(9), np.float32, 2, 1)
    assert dioid.add(unaligned, single, out=single).tolist() == [1, 1]


def test_types_follow_pytorch():
    floats = [
        torch.ones(shape, dtype=dtype)
        for shape in ((), (1,))
        for dtype in (torch.bfloat16, torch.float16, torch.float32, torch.float64)
    ]
    for a in floats:
        for b in *floats, 2, 0.5, torch.ones(1, dtype=torch.int64):
            assert dt.mul(a, b).dtype == dt.mul(b, a).dtype == (a * b).dtype
    assert dt.div(torch.tensor([1]), 2).dtype == torch.float32
    assert dt.mul(torch.tensor([2**-10], dtype=torch.float16), 2.0**20).item() == 1024
    assert dt.lt(torch.tensor([2**24]), torch.tensor([2**24 + 1], dtype=torch.int32)).item()
    assert dt.lt(torch.tensor([2**24]), 2**24 + 1).item()
    assert dt.eq(torch.tensor([0.1], dtype=torch.float16), 0.1).item()


def test_scalars_are_taken_as_pytorch_takes_them():
    half, single = torch.tensor([1e-3], dtype=torch.float16), torch.tensor([1.0, 2.0])
    for x, scalar in [
        (half, torch.tensor(1e5)),
        (single, 1e300),
        (single, np.float32(1.5)),
        (single, np.int64(2)),
    ]:
        torch.testing.assert_close(dt.mul(x, scalar), x * scalar, rtol=0, atol=0)
        assert dt.lt(x, scalar).tolist() == (x < scalar).tolist()


def test_a_result_is_rounded_only_to_the_type_of_its_output():
    x = torch.tensor([300.0], dtype=torch.float16)
    for a in x, x.clone().requires_grad_():
        for dtype in torch.float32, torch.float64:
            assert dt.mul(a, x, out=torch.zeros(1, dtype=dtype)).item() == 90000
        assert dt.mul(a, x, out=x * -200, accumulate=True).item() == 30000


def test_nothing_is_copied():
    x = np.ones((1000, 1000), np.float32)
    out, truths = np.ones_like(x), np.ones(x.shape, bool)
    tracemalloc.start()
    dioid.exp(x.T, out=out, accumulate=True)
    dioid.add(x[0], x[::-1], out)
    dioid.divide(2, out, out=out)
    dioid.less(x, 0.5, out=truths)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 20


def test_refusals():
    out = np.full(3, 7.0)
    for call, error, message in [
        (lambda: dioid.add(np.ones(2), np.ones(3), out=out), ValueError, "broadcast"),
        (lambda: dioid.exp(np.ones((2, 3)), out=out), ValueError, r"should have \(2, 3\)"),
        (lambda: dioid.exp(out, out=np.broadcast_to(out, 3)), ValueError, "read-only"),
        (lambda: dioid.exp(out, out=np.ones(3, int)), TypeError, "cannot hold"),
        (lambda: dioid.add(out, 1j, out=out), TypeError, "complex"),
        (lambda: dioid.exp(np.ma.masked_array(out), out=out), TypeError, "masked"),
        (lambda: dioid.less(np.array([2**60]), 1), ValueError, "ranked"),
        (lambda: dt.add(torch.ones(2), torch.ones(3)), RuntimeError, "broadcast"),
        (lambda: dt.exp(torch.ones(2), out=torch.from_numpy(out)), RuntimeError, "out is"),
        (lambda: dt.add(1, 2), TypeError, "one needs to be a Tensor"),
        (lambda: dt.add(torch.ones(1), [1.0]), TypeError, "b is a list"),
        (lambda: dt.add(torch.ones(1), torch.ones(1, device="meta")), RuntimeError, "device meta"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert out.tolist() == [7, 7, 7]


def samples(name):
    generator = torch.Generator().manual_seed(0)
    shapes = [(3, 1), (2,)][: arity(name)]
    return [
        (torch.rand(shape, dtype=torch.float64, generator=generator) + 0.2).requires_grad_()
        for shape in shapes
    ]


@pytest.mark.parametrize("name", ARITHMETIC)
def test_derivatives_match_finite_differences(name):
    function, inputs = getattr(dt, name), samples(name)
    assert torch.autograd.gradcheck(function, inputs)
    assert torch.autograd.gradgradcheck(lambda *x: function(*x).sin(), inputs)
    if arity(name) == 2:
        whole = torch.full((3, 2), 0.71, dtype=torch.float64, requires_grad=True)
        for pair in (whole, inputs[1]), (inputs[1].detach(), whole), (whole, whole.detach() * 2):
            assert torch.autograd.gradcheck(function, pair)
            assert torch.autograd.gradgradcheck(lambda *x: function(*x).sin(), pair)


def gradients(function, *values):
    inputs = [torch.tensor(x, requires_grad=True) for x in values]
    return [x.tolist() for x in torch.autograd.grad(function(*inputs).sum(), inputs)]


def test_gradients_at_the_edges():
    assert gradients(dt.pow, [0.0, 0.0], [0.0, 2.0]) == [[0, 0], [0, 0]]
    assert gradients(dt.div, [0.0, 2.0**-140], [2.0**-130] * 2)[1] == [0, -(2.0**120)]
    assert gradients(dt.abs, [0.0]) == [[0]]
    assert gradients(dt.maximum, [1.0, 2.0], [1.0, 1.0]) == [[0.5, 1], [0.5, 0]]
    assert gradients(dt.logaddexp, [-torch.inf, 1e8], [-torch.inf, 1e8]) == [[0, 0.5]] * 2
    assert gradients(dt.softplus, [-1000.0, 1000.0]) == [[0, 1]]


def test_a_masked_branch_has_zero_derivatives():
    x = torch.tensor([-1.0, 0.0, 4.0], requires_grad=True)
    (first,) = torch.autograd.grad(dt.sqrt(x).where(x > 0, 0).sum(), x, create_graph=True)
    assert first.tolist() == [0, 0, 0.25]
    assert torch.autograd.grad(first.sum(), x)[0].tolist() == [0, 0, -1 / 32]


def second_derivative(function, *values):
    inputs = [torch.tensor(x, requires_grad=True) for x in values]
    (first,) = torch.autograd.grad(function(*inputs), inputs[0], create_graph=True)
    return torch.autograd.grad(first, inputs[0])[0].item()


def test_second_derivatives_at_the_edges():
    assert second_derivative(dt.pow, -2.0, 2.0) == 2  # the unused slope in b is NaN
    assert second_derivative(dt.tanh, 1e-8) == pytest.approx(-2e-8, rel=1e-6, abs=0)
    assert second_derivative(dt.sigmoid, 50.0) == pytest.approx(-np.exp(-50), rel=1e-6, abs=0)


def test_autograd_follows_an_output():
    x = torch.tensor([3.0], requires_grad=True)
    y = x * 1
    dt.square(y, out=y, accumulate=True).backward()
    assert x.grad.item() == 7
    constant = torch.ones(1)
    total = x * constant
    dt.exp(constant, out=constant)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        total.backward()


def network(a, b):
    gate = dt.sigmoid(dt.sub(a, b)).where(dt.lt(a, 0.9), 0)
    return dt.add(
        dt.mul(gate, 2), dt.pow(dt.softplus(a), b), out=dt.floor(gate).clone(), accumulate=True
    )


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: torch.compile(f, backend="aot_eager", fullgraph=True),
        lambda f: torch.compile(f, backend="aot_eager", fullgraph=True, dynamic=True),
        lambda f: lambda *x: checkpoint(f, *x, use_reentrant=False),
        lambda f: torch.vmap(f, (0, None)),
    ],
)
def test_transforms(transform):
    inputs = tuple(samples("add"))
    results = [
        torch.autograd.grad(f(*inputs).sin().sum(), inputs) for f in (network, transform(network))
    ]
    torch.testing.assert_close(*results)
    torch.compiler.reset()


def test_batched_gradients():
    inputs = tuple(samples("add"))
    torch.testing.assert_close(jacobian(network, inputs, vectorize=True), jacobian(network, inputs))
