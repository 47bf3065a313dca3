"""Masks, gathers, segments and joins under PyTorch's autograd and its compiler."""

import math

import pytest
import torch
from torch.autograd.functional import jacobian
from torch.utils.checkpoint import checkpoint

import dioid.torch as dt


def sample():
    x = torch.randn(5, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    return x.requires_grad_()


MASK = torch.tensor([[1, 0, 1], [0, 0, 1], [1, 1, 1], [0, 0, 0], [0, 1, 0]]) == 1
AT, EACH = torch.tensor([4, -1, 0, 4]), torch.tensor([[2, 2], [0, -1], [1, 0], [-1, -1], [0, 1]])
RANGES = torch.tensor([[0, 3], [-1, -1], [1, 5], [4, 5]])
PAIRS, OFFSETS = torch.tensor([[1, 2], [0, 0], [-1, -1], [1, 2]]), torch.tensor([0, 3, 3, 4])

MOVES = {
    "masked_select": lambda x: dt.masked_select(x, MASK),
    "masked_select of a row": lambda x: dt.masked_select(x[0], MASK),
    "masked_scatter": lambda x: dt.masked_scatter(x, MASK, x.T),
    "masked_fill": lambda x: dt.masked_fill(x, MASK[0], x[1, 1]),
    "take": lambda x: dt.take(x, AT.view(2, 2)),
    "take with a fill": lambda x: dt.take(x, AT, fill=2),
    "take_along_dim": lambda x: dt.take_along_dim(x, EACH, fill=0),
    "scatter": lambda x: dt.scatter(x, AT, x[1:]),
    "scatter of elements": lambda x: dt.scatter(x, EACH, x[:, 1:], 1, skip_none=True),
    "scatter_add": lambda x: dt.scatter_add(x, AT, x[0], alpha=0.5, skip_none=True),
    "real segments": lambda x: dt.segment_sum(x, RANGES),
    "log segments": lambda x: dt.segment_sum(x, RANGES, "log").exp(),
    "max segments": lambda x: dt.segment_sum(x.T, OFFSETS, "max", 1).exp(),
    "take_rows": lambda x: dt.take_rows([x[:2], x[2:]], PAIRS),
    "sums of rows": lambda x: dt.take_rows([x[:2], x[2:]], PAIRS, OFFSETS),
    "concatenate": lambda x: dt.concatenate([x, x[:, :0], x[:, 1:]], 1),
    "concatenate rows": lambda x: dt.concatenate([x[1:], x]),
    "split by a size": lambda x: dt.split(x, [2, x.shape[0] - 2])[1],
    "scatter to out": lambda x: dt.scatter(x, AT, x[1:], out=torch.empty_like(x)),
    "split": lambda x: dt.split(x, [2, 0, 3])[2],
    "stack_padded": lambda x: dt.stack_padded([x, x[:2, 1:]], 1, 7).data,
    "padded mask": lambda x: math.prod(dt.stack_padded([x, x[:2]], 0, 7, masks=[MASK, None])),
    "unstack_padded": lambda x: dt.unstack_padded(x, [(2, 1), (3, 2)])[1],
}


@pytest.mark.parametrize("name", MOVES)
def test_derivatives_match_finite_differences(name):
    def first(x):
        return torch.autograd.grad(MOVES[name](x).sin().sum(), x, create_graph=True)[0]

    assert torch.autograd.gradcheck(MOVES[name], sample())
    assert torch.autograd.gradcheck(first, sample())
    assert torch.autograd.gradgradcheck(first, sample(), fast_mode=True)


@pytest.mark.parametrize("name", MOVES)
def test_checkpointed_and_batched_gradients(name):
    def checkpointed(x):
        return checkpoint(MOVES[name], x, use_reentrant=False)

    expected = jacobian(MOVES[name], sample())
    torch.testing.assert_close(jacobian(checkpointed, sample()), expected)
    torch.testing.assert_close(jacobian(MOVES[name], sample(), vectorize=True), expected)


def test_traced_rows_refuse_bad_offsets():
    with torch.device("cpu"), pytest.raises(RuntimeError, match="offsets do not rise"):
        dt.take_rows([torch.ones(3, 2)], [(0, 0), (0, 1), (0, 2)], [1, 2])


def test_segments_without_weight_have_zero_derivatives():
    x = torch.full((5, 3), -torch.inf, requires_grad=True)
    (first,) = torch.autograd.grad(MOVES["log segments"](x).sum(), x, create_graph=True)
    assert not first.any()
    assert not torch.autograd.grad(first.sum(), x)[0].any()


@pytest.mark.parametrize("dynamic", [False, True])
def test_compiles_to_one_graph(dynamic):
    def everything(x):
        return [move(x) for move in MOVES.values()]

    def with_gradient(function, x):
        results = function(x)
        return results, torch.autograd.grad(sum(y.sin().sum() for y in results), x)

    compiled = torch.compile(everything, backend="aot_eager", dynamic=dynamic, fullgraph=True)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        actual = with_gradient(compiled, sample())
    torch.testing.assert_close(actual, with_gradient(everything, sample()))
    torch.compiler.reset()
