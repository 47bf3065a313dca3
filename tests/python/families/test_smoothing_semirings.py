"""The semiring classes that have no kernels of their own, on input as users have it."""

import pytest
import torch

from dioid.torch import semirings
from dioid.torch.semirings import ExpectationSemiring, SampledSemiring, SparsemaxSemiring


def sparsemax_gradient(x, upstream=1):
    x = x.clone().requires_grad_()
    return torch.autograd.grad(SparsemaxSemiring.sum(x) * upstream, x)[0]


@pytest.mark.parametrize("mask", [-1e9, -1e32, torch.finfo(torch.float32).min])
@pytest.mark.parametrize("count", [1, 3, 9, 50])
def test_masked_terms_share_the_sparsemax_gradient(mask, count):
    gradient = sparsemax_gradient(torch.full((count,), mask))
    torch.testing.assert_close(gradient, torch.full((count,), 1 / count))


def test_the_sparsemax_sum_of_16_bit_floats_is_rounded_once():
    x = (torch.tensor([0.3, 0.1, -0.05, -4]) + 100).bfloat16()
    assert torch.equal(sparsemax_gradient(x), sparsemax_gradient(x.float()).bfloat16())


@pytest.mark.parametrize("odd", [torch.inf, -torch.inf, torch.nan])
def test_an_odd_sparsemax_sum_spreads_no_nan(odd):
    x = torch.tensor([odd, -torch.inf])
    torch.testing.assert_close(SparsemaxSemiring.sum(x), x[0], equal_nan=True)
    assert (sparsemax_gradient(x, upstream=0) == 0).all()
    assert SparsemaxSemiring.sum(x[:0]) == -torch.inf


@pytest.mark.parametrize("semiring", [SampledSemiring, SparsemaxSemiring])
def test_a_sum_along_no_dimension_keeps_the_shape(semiring):
    assert semiring.sum(torch.ones(2, 3), ()).shape == (2, 3)


@pytest.mark.parametrize("semiring", [SampledSemiring, SparsemaxSemiring])
def test_the_dot_of_an_adapters_subclass_calls_its_sum(semiring):
    class Own(semirings.TorchStructSemiring(semiring)):
        @classmethod
        def sum(cls, x, dim=-1):
            return x.amax(dim)

    assert Own.dot(torch.ones(1, 1, 4), torch.ones(1, 1, 4)) == 2


def test_expectations_are_not_computed_in_a_narrow_type():
    pairs = torch.full((1000, 2), 1.0078125)
    product = ExpectationSemiring.prod(pairs.bfloat16(), 0)
    assert torch.equal(product, ExpectationSemiring.prod(pairs, 0).bfloat16())
    small = torch.tensor([200, 2], dtype=torch.uint8)
    assert ExpectationSemiring.mul(small, small).tolist() == [40000, 800]


def test_the_adapter_multiplies_expectations_as_pairs():
    adapter = semirings.TorchStructSemiring(ExpectationSemiring)
    assert adapter.prod(torch.full((2, 3), 2.0)).tolist() == [8, 24]


def test_expectations_have_two_components():
    with pytest.raises(RuntimeError, match="2 components"):
        ExpectationSemiring.sum(torch.ones(4, 3), 0)
