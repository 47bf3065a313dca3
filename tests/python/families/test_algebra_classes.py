"""The semiring classes: by themselves, and in SuPar's dynamic programs."""

import pytest
import torch
from semiring_cases import ELEMENTS, LENGTHS, NAMES, PAIRED, normal, semiring_of
from supar import structs
from supar.structs import semiring as supar
from torch.autograd import grad
from torch.testing import assert_close

from dioid.torch import semirings as ours

INF = torch.inf


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


# The shapes of the scores, and how to make a distribution of them.
STRUCTURES = {
    "chain": ([(3, 5, 3), (4, 4)], lambda x: structs.LinearChainCRF(*x, LENGTHS)),
    "dependency": ([(3, 6, 6)], lambda x: structs.DependencyCRF(*x, LENGTHS)),
    "multiroot": ([(3, 6, 6)], lambda x: structs.DependencyCRF(*x, LENGTHS, multiroot=True)),
    "siblings": ([(3, 6, 6), (3, 6, 6, 6)], lambda x: structs.Dependency2oCRF(x, LENGTHS)),
    "constituency": (
        [(3, 6, 6)],
        lambda x: structs.ConstituencyCRF(*x, LENGTHS + 1 - (LENGTHS > 4).long()),
    ),
    "one sentence": ([(1, 6, 6)], lambda x: structs.DependencyCRF(*x)),
}


def scores_for(structure, name):
    return [normal(*shape, *[2] * (name in PAIRED)) for shape in STRUCTURES[structure][0]]


def value_and_derivatives(structure, scores, semiring):
    value = STRUCTURES[structure][1](scores).forward(semiring)
    first = grad(value.sin().sum(), scores, create_graph=True)
    return value, first, grad(sum(x.square().sum() for x in first), scores)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("structure", STRUCTURES)
def test_supar_gets_its_own_results(structure, name):
    scores = scores_for(structure, name)
    expected = value_and_derivatives(structure, scores, semiring_of(supar, name))
    assert_close(value_and_derivatives(structure, scores, semiring_of(ours, name)), expected)


@pytest.mark.parametrize("module", [ours, supar])
@pytest.mark.parametrize("name", ["Log", "KMax", "KLDivergence"])
@pytest.mark.parametrize("structure", ["chain", "dependency", "siblings"])
def test_checkpointing_changes_no_result(structure, name, module):
    scores, semiring = scores_for(structure, name), semiring_of(module, name)
    expected = value_and_derivatives(structure, scores, semiring)
    checkpointed = ours.CheckpointSemiring(semiring)
    assert_close(value_and_derivatives(structure, scores, checkpointed), expected)


@pytest.mark.parametrize(
    "semiring",
    [ours.EntropySemiring, ours.CheckpointSemiring(supar.EntropySemiring), ours.KMaxSemiring(2)],
)
def test_a_dot_keeps_no_expanded_product(semiring):
    x, y, saved = normal(2, 30, 1, 2), normal(30, 30, 2), []
    x = x.repeat(15, 1, 1, 1)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        result = semiring.dot(x, y, dim=1)
    assert 0 < sum(t.numel() for t in saved) <= x.numel() + y.numel()
    assert_close(result, semiring.sum(semiring.mul(x, y), 1))


@pytest.mark.parametrize("structure", ["chain", "dependency", "constituency"])
def test_variance_is_the_curvature_of_the_log_partition(structure):
    scores, make = scores_for(structure, "Variance"), STRUCTURES[structure][1]
    tilt = torch.zeros((), dtype=torch.float64, requires_grad=True)
    tilted = make([x[..., 0] + tilt * x[..., 1] for x in scores]).log_partition.sum()
    (curvature,) = grad(grad(tilted, tilt, create_graph=True), tilt, create_graph=True)
    variance = make(scores).forward(ours.VarianceSemiring).sum()
    assert_close(variance, curvature)
    assert_close(grad(variance, scores), grad(curvature, scores))


def test_the_real_semiring_counts_trees():
    counts = structs.ConstituencyCRF(torch.ones(3, 6, 6), LENGTHS).forward(ours.Semiring)
    assert counts.tolist() == [14, 2, 5]


def test_a_sentence_without_a_tree_disturbs_nothing():
    scores = normal(3, 6, 6).detach()
    scores[1, 2] = -INF
    entropy = structs.DependencyCRF(scores, LENGTHS).forward(ours.EntropySemiring)
    (gradient,) = grad(entropy.sum(), scores)
    assert entropy[1] == 0 and not gradient[1].any()
    assert_close(entropy[::2], structs.DependencyCRF(scores[::2].detach(), LENGTHS[::2]).entropy)


def elements(name, *shape):
    x = normal(*shape, *torch.tensor(ELEMENTS[name][0]).shape)
    return x.sort(descending=True).values if name == "KMax" else x * 1


@pytest.mark.parametrize("name", ELEMENTS)
def test_fills_write_whole_elements(name):
    semiring, x = semiring_of(ours, name), elements(name, 2, 4)
    mask = torch.arange(8).view(2, 4) % 3 == 0
    supars_mask = mask[..., None] if x.ndim == 3 else mask
    for word, value in zip(("zero", "one"), ELEMENTS[name], strict=True):
        whole = torch.tensor(value, dtype=x.dtype).expand_as(x)
        assert_close(getattr(semiring, f"{word}s_like")(x), whole)
        assert_close(getattr(semiring, f"{word}_")(x.clone()), whole)
        for given in mask, supars_mask, mask.float():
            changed = x.clone()
            assert getattr(semiring, f"{word}_mask_")(changed, given) is changed
            for result in changed, getattr(semiring, f"{word}_mask")(x, given):
                assert_close(result, whole.where(supars_mask, x))
                assert_close(grad(result.sum(), x)[0], (~supars_mask).expand_as(x).double())


def test_a_broadcast_mask_splits_no_element():
    filled = ours.EntropySemiring.zero_mask(torch.ones(3, 2, 2), torch.tensor([[True, False]]))
    assert filled.tolist() == [[[-INF, 0], [1, 1]]] * 3


def test_dot_follows_a_subclass():
    class Best(ours.LogSemiring):
        @classmethod
        def sum(cls, x, dim=-1):
            return x.amax(dim)

    for semiring in Best, ours.CheckpointSemiring(Best):
        assert semiring.dot(torch.zeros(4), torch.zeros(4, requires_grad=True)) == 0


def test_integers_keep_their_order():
    x = torch.tensor([2**24, 2**24 + 1])
    assert ours.MaxSemiring.add(x[0], x[1]).item() == 2**24 + 1


def saved_bytes(function):
    storages = {}

    def keep(x):
        storages[x.untyped_storage().data_ptr()] = x.untyped_storage().nbytes()
        return x

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda x: x):
        result = function()
    return result, sum(storages.values())


@pytest.mark.parametrize("semiring", [ours.LogSemiring, ours.CheckpointSemiring(supar.LogSemiring)])
def test_a_chain_keeps_its_transitions_once(semiring):
    scores = [normal(1, 50, 100), normal(101, 101)]
    chain = structs.LinearChainCRF(*scores)
    value, kept = saved_bytes(lambda: chain.forward(semiring))
    assert kept < 3 * sum(x.nbytes for x in scores)
    scores[1].data += normal(101, 101)  # which changes no version
    changed = chain.forward(semiring)
    assert_close(grad(changed, scores), grad(chain.forward(supar.LogSemiring), scores))
    assert changed != value


def test_broadcast_views_are_kept_as_they_are():
    x = normal(30, 30)
    a, b = torch.broadcast_tensors(x[:, :, None], x)
    value, kept = saved_bytes(lambda: ours.LogSemiring.dot(a, b, 1))
    assert kept == 2 * x.nbytes
    assert_close(grad(value.sum(), (a, b)), grad((a + b).logsumexp(1).sum(), (a, b)))


@pytest.mark.parametrize("name", ELEMENTS)
def test_the_laws_hold(name):
    semiring = semiring_of(ours, name)
    x, y, z = elements(name, 2, 4), elements(name, 4), elements(name, 2, 1)
    add, mul = semiring.add, semiring.mul
    assert_close(add(x, semiring.zeros_like(x)), x)
    assert_close(mul(x, semiring.ones_like(x)), x)
    assert_close(mul(x, add(y, z)), add(mul(x, y), mul(x, z)))
    assert_close(semiring.sum(x, 0), add(x[0], x[1]))
    assert_close(semiring.sum(x, (0, -1)), semiring.sum(x.flatten(0, 1)))
    assert_close(semiring.prod(x), semiring.times(*x.unbind(1)))
    assert_close(semiring.prod(x[:, :0]), semiring.ones_like(x[:, 0]))
    assert_close(semiring.dot(x, y), semiring.sum(mul(x, y)))
    assert_close(semiring.matmul(x, y), semiring.dot(x, y))


@pytest.mark.parametrize("name", ["KMax", "Entropy", "Variance"])
def test_components_may_come_first(name):
    last = semiring_of(ours, name)
    first = ours.ComponentsFirst(ours.CheckpointSemiring(last))
    x, y, scores = elements(name, 2, 4), elements(name, 4), normal(5, *[2] * (name in PAIRED))
    mask = torch.tensor([True, False, False, True]).expand(2, 4)
    calls = {
        "sum": (x, 1),
        "prod": (x, 0),
        "add": (x, y),
        "mul": (x, y),
        "dot": (x, y, 0),
        "matmul": (x, y),
        "ones_like": (x,),
        "zero_mask": (x, mask),
        "convert": (scores,),
    }
    for method, arguments in calls.items():
        moved = [a.movedim(-1, 0) if getattr(a, "requires_grad", False) else a for a in arguments]
        assert_close(
            getattr(first, method)(*moved).movedim(0, -1), getattr(last, method)(*arguments)
        )


def test_a_zero_product_has_no_gradient():
    x = torch.tensor([-INF, 1.0], requires_grad=True)
    assert grad(ours.LogSemiring.mul(x, x[1]).exp().sum(), x, retain_graph=True)[0][0] == 0
    assert grad(ours.LogSemiring.mul(x, x[1])[0], x)[0].tolist() == [0, 0]
    assert grad(ours.LogSemiring.prod(x), x)[0].tolist() == [0, 0]


@pytest.mark.parametrize("semiring", [ours.LogSemiring, ours.MaxSemiring, ours.MinSemiring])
@pytest.mark.parametrize("other", [1.0, torch.nan])
def test_a_zero_product_has_no_gradient_after_it_was_changed_in_place(semiring, other):
    x = torch.tensor([[semiring.zero, other], [2.0, 3.0]], requires_grad=True)
    product = semiring.mul(x.T, torch.zeros(2))
    product[1, 1] = 0
    assert grad(product.mul_(2).sum(), x)[0].tolist() == [[0, 2], [2, 0]]


@pytest.mark.parametrize(
    ("first", "second", "dim"),
    [
        ((3, 4), (3, 4), -2),
        ((70, 60), (70, 60), 1),
        ((2, 3, 1), (3, 4), 1),
        ((12, 20, 1), (20, 30), 1),
        ((3, 4, 20, 1), (20, 30), -2),
        ((12, 20, 1), (20, 30), 2),
        ((70, 1), (70, 60), 0),
        ((12, 20, 1), (1, 30), 1),
    ],
)
@pytest.mark.parametrize("tracked", [(0,), (1,), (0, 1)])
def test_dots_of_every_kind_have_two_derivatives(first, second, dim, tracked):
    operands = [normal(*first).detach(), normal(*second).detach()]
    leaves = [operands[i].requires_grad_() for i in tracked]

    def derivatives(dot):
        x, y = (operand.clone() for operand in operands)
        value = dot(x, y, dim)
        x.zero_(), y.zero_()
        plain = grad(value.sin().sum(), leaves, retain_graph=True)
        slopes = grad(value.sin().sum(), leaves, create_graph=True)
        return value, plain, slopes, grad(sum(each.square().sum() for each in slopes), leaves)

    assert_close(derivatives(ours.LogSemiring.dot), derivatives(supar.LogSemiring.dot))


@pytest.mark.parametrize("name", ELEMENTS)
def test_operands_may_be_overwritten(name):
    semiring = semiring_of(ours, name)
    x, y = elements(name, 4, 4), elements(name, 4, 4).detach()
    for method in "add", "mul", "dot", "matmul", "sum", "prod":
        count = 1 if method in ("sum", "prod") else 2
        operands = [x.clone(), y.clone()][:count]
        result = getattr(semiring, method)(*operands)
        expected = grad(getattr(semiring, method)(*[x, y][:count]).sum(), x)
        for operand in operands:
            operand.zero_()
        assert_close(grad(result.mul_(1).sum(), x), expected)


class Greedy:
    @classmethod
    def sum(cls, x, dim=-1):
        return x.amax(dim)


def test_every_sum_of_a_subclass_is_its_own():
    class Mixed(Greedy, ours.LogSemiring):
        pass

    class Adapted(Greedy, ours.TorchStructSemiring(ours.LogSemiring)):
        pass

    x, best = torch.arange(18.0).sin().view(2, 3, 3), ours.MaxSemiring
    for semiring in Mixed, Adapted, ours.TorchStructSemiring(Mixed):
        for name in "add", "dot", "matmul":
            for pair in (x, x.mT), (x[0, 0], x), (x, x[0, 0]):
                assert torch.equal(getattr(semiring, name)(*pair), getattr(best, name)(*pair))


def test_the_divergence_of_near_pairs_is_not_negative():
    p = torch.randn(200, 9, generator=torch.Generator().manual_seed(0))
    kl = ours.KLDivergenceSemiring
    pairs = kl.convert(torch.stack([p, p + 1e-4 * p.flip(0)], -1))
    assert (kl.unconvert(kl.sum(pairs, 1)) >= 0).all()
