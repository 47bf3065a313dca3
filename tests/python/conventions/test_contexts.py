"""Every function of dioid.torch in a trace, under a default device, and on lazy views."""

import inspect
import io

import pytest
import torch
from calls import CALLS, OwnSum, sample
from torch.testing import assert_close
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

import dioid.torch as dt

every_call = pytest.mark.parametrize("name", CALLS)
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")


def bound(name):
    function, call = CALLS[name]
    return lambda x: tuple(tree_leaves(call(function, x)))


def with_derivatives(function, x):
    """Return the results, and the first two derivatives of a function of them."""
    found = [function(x)]
    for _ in range(2):
        terms = [y.nan_to_num(0, 0, 0).sin().sum() for y in found[-1] if y.requires_grad]
        if terms:
            found.append(torch.autograd.grad(sum(terms), x, create_graph=True))
    return found


def assert_same(actual, expected):
    assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def test_every_function_and_method_is_called():
    called = {function for function, _ in CALLS.values()}
    functions = {name for name in dt.__all__ if inspect.isfunction(getattr(dt, name))}
    left = {name for name in functions if getattr(dt, name) not in called}
    assert left == {"label_constraints", "merge_tokens"}  # which take, or give, no tensor
    methods = inspect.getmembers(dt.semirings.LogSemiring, inspect.ismethod)
    assert [name for name, _ in methods if name[0] != "_" and f"log.{name}" not in CALLS] == []


@pytest.mark.filterwarnings("error::torch.jit.TracerWarning")
@every_call
def test_a_trace_is_right_on_other_shapes_ranks_and_types(name):
    traced = torch.jit.trace(bound(name), sample(3, 3).detach())
    # The third run of a trace is the first that is optimised.
    for x in sample(5, 4), sample(4, 3, 6), sample(3, 5, dtype=torch.float64), sample(6, 7):
        assert_same(traced(x), bound(name)(x))
        assert_close(with_derivatives(traced, x), with_derivatives(bound(name), x), equal_nan=True)


def test_a_saved_trace_of_a_merge_follows_the_length_of_the_lists():
    traced = torch.jit.trace(lambda x: dt.topk_merge(x).values, torch.zeros(2, 1))
    file = io.BytesIO()
    torch.jit.save(traced, file)
    file.seek(0)
    assert torch.jit.load(file)(torch.tensor([[9.0, 4, 1], [7, 5, 2]])).tolist() == [9, 7, 5]


def test_a_trace_writes_in_place_and_checks_its_arguments():
    def step(x, indices):
        dt.scatter_add(x, indices, x[:1], out=x)
        dt.semirings.LogSemiring.zero_mask_(x, x > 4)
        return dt.topk(indices, 1).values

    traced = torch.jit.trace(step, (torch.zeros(2), torch.tensor([0])))
    x = torch.tensor([1.0, 2.0, 4.0])
    traced(x, torch.tensor([1, 2]))
    assert x.tolist() == [1, 3, -torch.inf]
    with pytest.raises(RuntimeError, match=r"2\*\*53"):
        torch.jit.trace(lambda x: dt.lt(x, 1), torch.tensor([1]))(torch.tensor([2**60]))


def test_an_operand_that_a_traced_call_passes_through_stays_itself():
    def product(x, y):
        return OwnSum.matmul(x, y), x + 1

    traced, x = torch.jit.trace(product, (torch.ones(3, 2),) * 2), sample(3, 3, 2)
    assert_same(traced(x, x), product(x, x))


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_a_backward_pass_is_not_traced():
    with pytest.raises(RuntimeError, match="cannot record a backward pass"):
        torch.jit.trace(lambda x: torch.autograd.grad(dt.topk(x, 1).values.sum(), x), sample(3))


@pytest.fixture
def default_device():
    yield torch.set_default_device
    torch.set_default_device(None)


@every_call
def test_the_default_device_changes_nothing(name, default_device):
    x = sample(4, 5, dtype=torch.float64)
    expected = with_derivatives(bound(name), x)
    default_device("meta")
    actual = with_derivatives(bound(name), x)
    default_device(None)
    assert_close(actual, expected, equal_nan=True)


@pytest.mark.parametrize("name", ["add", "subtract", "negative", "segment_sum"])
def test_second_derivatives_make_no_tensor_on_the_default_device(name, monkeypatch):
    """Whether a backward pass sees the default device depends on the version of PyTorch."""
    for factory in "arange", "as_tensor":
        make = getattr(torch, factory)
        monkeypatch.setattr(torch, factory, lambda *a, f=make, device="meta": f(*a, device=device))
    assert len(with_derivatives(bound(name), sample(4, 5))) == 3


def test_an_operator_refuses_a_meta_tensor_among_others():
    with pytest.raises(RuntimeError, match="different devices"):
        torch.ops.dioid.gather(torch.ones(3), torch.tensor([0], device="meta"), None, 0, 0)


def with_one_lazy(function, position, lazy):
    def call(*arguments, **options):
        leaves, structure = tree_flatten((arguments, options))
        tensors = [i for i, x in enumerate(leaves) if torch.is_tensor(x) and x.dtype != torch.bool]
        for i in tensors[position : position + 1]:
            leaves[i] = lazy(leaves[i])
        arguments, options = tree_unflatten(leaves, structure)
        return function(*arguments, **options)

    return call


@every_call
def test_any_argument_may_be_a_negated_view(name):
    (function, call), x = CALLS[name], sample(4, 5).detach()
    for position in range(4):
        lazy = with_one_lazy(function, position, lambda t: torch._neg_view(-t))
        assert_same(call(lazy, x), call(function, x))


@pytest.mark.parametrize(
    "call",
    [
        lambda x, v: dt.stack_padded([x, x[:1]], value=v).data,
        lambda x, v: dt.concatenate([x, v[None]]),
        lambda x, v: dt.split(v.expand(2), [1, 1]),
        lambda x, v: dt.take(x, [-1, 0], fill=v),
        lambda x, v: dt.take_rows([v.expand(1, 2)], [(0, 0)]),
        lambda x, v: dt.scatter(x, [0], v),
        lambda x, v: dt.scatter(y := v[None].clone().conj(), [], x[:0], out=y),
        lambda x, v: dt.masked_fill(x, x.real > 1, v),
        lambda x, v: dt.masked_scatter(x, x.real > 1, v),
        lambda x, v: dt.masked_select(v, x.real > 1),
    ],
)
def test_conjugated_views(call):
    x, value = torch.tensor([1 + 1j, 2 + 2j]), torch.tensor(3 + 4j).conj()
    assert_same(call(x, value), call(x, value.resolve_conj()))
