"""A call gives the same by each path: native, autograd's, the dispatcher's and torch.func's."""

import gc
import weakref

import pytest
import torch
from calls import CALLS, sample
from test_autograd import Recorder
from test_contexts import assert_same, bound, every_call
from torch.autograd import grad
from torch.testing import assert_close
from torch.utils._pytree import tree_map_only

import dioid.torch as dt

LAYOUTS = {
    "dense": lambda x: x,
    "permuted": lambda x: x.permute(2, 0, 1).contiguous().permute(1, 2, 0),
    "sliced": lambda x: x.repeat(1, 2, 2)[:, : x.size(1), ::2],
    "broadcast": lambda x: x.permute(2, 0, 1).contiguous().permute(1, 2, 0)[:1].expand_as(x),
}


def total(results):
    return sum(y.nan_to_num(0, 0, 0).sin().sum() for y in results if y.is_floating_point())


@every_call
@pytest.mark.parametrize("layout", ["dense", "permuted"])
def test_results_do_not_depend_on_the_path(name, layout):
    x = LAYOUTS[layout](sample(3, 4, 5))
    native, tracked = bound(name)(x.detach()), bound(name)(x)
    with Recorder():
        dispatched = bound(name)(x)
    assert_same(native, dispatched)
    # Under autograd, LogSemiring and its heirs add in PyTorch, and sum in another order.
    if name.startswith("log.") or name in ("sparsemax.mul", "sparsemax.times"):
        assert_close(native, tracked)
    else:
        assert_same(native, tracked)
        assert [y.stride() for y in native] == [y.stride() for y in tracked]


@every_call
@pytest.mark.parametrize("layout", LAYOUTS)
def test_operators_have_the_strides_that_they_show_a_compiler(name, layout):
    x = sample(3, 4, 5)
    with Recorder() as recorder:
        loss = total(bound(name)(LAYOUTS[layout](x)))
        if getattr(loss, "requires_grad", False):
            grad(loss, x)

    def meta(x):
        return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="meta")

    def strides(results):
        return tree_map_only(torch.Tensor, torch.Tensor.stride, results)

    for operator, arguments in recorder.calls:
        if operator.namespace == "dioid":
            shown = operator(*tree_map_only(torch.Tensor, meta, arguments))
            assert strides(operator(*arguments)) == strides(shown), operator


@every_call
def test_a_native_call_keeps_nothing_alive(name):
    x = sample(3, 4, 5).detach()
    watched = [weakref.ref(y) for y in (x, *bound(name)(x))]
    del x
    if any(each() is not None for each in watched):
        gc.collect()
    assert [each() for each in watched] == [None] * len(watched)


# PyTorch's own checkpoints do not work under torch.func.
@pytest.mark.parametrize("name", [name for name in CALLS if not name.startswith("checkpoint")])
def test_func_grad_agrees_with_autograd(name):
    def loss(x):
        return total(bound(name)(x)) + x.pow(3).sum()

    x = sample(3, 4, 5, dtype=torch.float64)
    (first,) = grad(loss(x), x, create_graph=True)
    assert_close(torch.func.grad(loss)(x), first)
    second = torch.func.grad(lambda x: torch.func.grad(loss)(x).sin().sum())(x)
    assert_close(second, grad(first.sin().sum(), x)[0])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: dt.logsumexp(x, -1),
        lambda x: dt.topk(x, 2).values.sum(-1),
        lambda x: dt.semirings.LogSemiring.dot(x[:, :, None], x.T, 1).sum(-1),
        lambda x: dt.ConstituencyCRF(x[None]).log_partition,
        lambda x: dt.DependencyCRF(x[None]).entropy,
        lambda x: dt.LinearChainCRF(x[None]).marginals.square().sum(-1)[0],
    ],
)
def test_gradients_for_each_sample_and_jacobians(function):
    batch = sample(3, 4, 4, dtype=torch.float64)
    each = torch.vmap(torch.func.grad(lambda x: function(x).sum()))(batch)
    assert_close(each, grad(sum(function(x).sum() for x in batch), batch)[0])
    x = batch[0].detach()
    assert_close(torch.func.jacrev(function)(x), torch.autograd.functional.jacobian(function, x))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: dt.logsumexp(None, 0),
        lambda x: dt.add(x, None),
        lambda x: dt.concatenate([x, None]),
        lambda x: dt.concatenate(None),
        lambda x: dt.masked_scatter(x, None, x),
        lambda x: dt.masked_fill(x, None, 0),
        lambda x: dt.masked_fill(x, x > 0, None),
        lambda x: dt.stack_padded([x], value=None),
        lambda x: dt.semiring_mul(x, None, "log"),
        lambda x: dt.kl_divergence(x, None),
        lambda x: dt.topk(x, None),
        lambda x: dt.semirings.LogSemiring.mul(x.requires_grad_(), None),
    ],
)
def test_none_is_no_argument(call):
    with pytest.raises(TypeError):
        call(torch.ones(2, 3))
