"""The semiring classes in torch-struct's dynamic programs."""

import itertools

import pytest
import torch
import torch_struct
from semiring_cases import ELEMENTS, LENGTHS, NAMES, PAIRED, normal, semiring_of
from torch.autograd import grad
from torch.testing import assert_close

from dioid.torch import semirings as ours

INF = torch.inf


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


TORCH_STRUCT = {
    "LinearChain": ((3, 4, 3, 3), LENGTHS),
    "SemiMarkov": ((3, 4, 3, 2, 2), LENGTHS),
    "DepTree": ((3, 5, 5), LENGTHS),
    "CKY_CRF": ((3, 5, 5, 2), LENGTHS),
}


@pytest.mark.parametrize(
    ("structure", "name"),
    [
        (structure, name)
        for structure, name in itertools.product(TORCH_STRUCT, NAMES)
        if name not in PAIRED or structure in ("LinearChain", "CKY_CRF")  # the others take no pair
    ],
)
def test_torch_struct_gets_its_own_results(structure, name):
    shape, lengths = TORCH_STRUCT[structure]
    scores = [normal(*shape) for _ in range(1 + (name in PAIRED))]

    def value_and_gradient(semiring):
        program = getattr(torch_struct, structure)(semiring)
        value = program.sum(scores if name in PAIRED else scores[0], lengths, _raw=name == "KMax")
        return value, grad(value.sin().sum(), scores)

    expected = value_and_gradient(semiring_of(torch_struct, name))
    assert_close(value_and_gradient(ours.TorchStructSemiring(semiring_of(ours, name))), expected)


@pytest.mark.parametrize("name", ["Log", "KMax", "Entropy"])
def test_the_adapter_scores_parts_and_counts_dims(name):
    semiring, edges = ours.TorchStructSemiring(semiring_of(ours, name)), normal(3, 4, 2, 2)
    score = torch_struct.LinearChain(semiring).score(edges, torch.ones_like(edges))
    assert_close(score, edges.sum((1, 2, 3)))
    x = semiring.convert(edges)
    assert_close(semiring.dot(x, x, 2), semiring.sum(semiring.mul(x, x), 2))


def segmentations(semiring, scores, lengths):
    """Sum over the ways to cut each sequence, where scores[b, i, j] is for the piece from i to j.

    Like the programs in torch-struct's repository, it fills only with `zero`, `one` and `fill`.
    """
    pieces = semiring.convert(scores)
    size, batch, positions, _ = pieces.shape
    index = torch.arange(positions)
    chart = pieces.new_empty(size, batch, positions)
    chart[:] = semiring.zero.view(semiring.size(), 1, 1)
    chart = semiring.fill(chart, index == 0, semiring.one)
    for end in range(1, positions):
        last_piece = semiring.fill(pieces[..., end], index >= end, semiring.zero)
        chart[:, :, end] = semiring.dot(chart, last_piece)
    unused = (index != lengths[:, None]).expand_as(chart)
    return semiring.sum(semiring.fill(chart, unused, semiring.zero))


def scores_of_segmentations(scores, length):
    choices = [c for n in range(length) for c in itertools.combinations(range(1, length), n)]
    cuts = [itertools.pairwise((0, *choice, length)) for choice in choices]
    return torch.stack([sum(scores[piece] for piece in pieces) for pieces in cuts])


BY_ENUMERATION = {
    "Log": lambda p, q: p.logsumexp(0),
    "Max": lambda p, q: p.max(),
    "Min": lambda p, q: p.min(),
    "KMax": lambda p, q: p.topk(3).values,
    "Entropy": lambda p, q: -p.softmax(0) @ p.log_softmax(0),
    "CrossEntropy": lambda p, q: -p.softmax(0) @ q.log_softmax(0),
    "KLDivergence": lambda p, q: p.softmax(0) @ (p.log_softmax(0) - q.log_softmax(0)),
    "Variance": lambda p, q: p.softmax(0) @ (q - p.softmax(0) @ q) ** 2,
}


@pytest.mark.parametrize("name", BY_ENUMERATION)
def test_a_program_may_fill_with_the_adapters_tensors(name):
    semiring, both = ours.TorchStructSemiring(semiring_of(ours, name)), normal(2, 3, 6, 6)
    total = segmentations(semiring, list(both) if name in PAIRED else both[0], LENGTHS)
    value = total.T if name == "KMax" else semiring.unconvert(total)
    listed = [[scores_of_segmentations(x[b], n) for x in both] for b, n in enumerate([5, 3, 4])]
    expected = torch.stack([BY_ENUMERATION[name](*pair) for pair in listed])
    assert_close(value, expected)
    assert_close(grad(value.sin().sum(), both), grad(expected.sin().sum(), both))


@pytest.mark.parametrize("name", ELEMENTS)
def test_the_adapters_tensors_are_whole_elements(name):
    class Fresh(semiring_of(ours, name)):
        pass

    with torch.device("meta"):  # as when a model is built without its weights
        semiring = ours.TorchStructSemiring(Fresh)
    assert (semiring.zero.tolist(), semiring.one.tolist()) == ELEMENTS[name]
    x = torch.full((semiring.size(), 2), 7, dtype=torch.bfloat16)
    assert_close(semiring.fill(x, torch.tensor(True), semiring.one), semiring.ones_like(x))
    assert (x == 7).all()


def test_a_subclass_of_the_adapter_may_have_a_number_as_its_zero():
    class Finite(ours.TorchStructSemiring(ours.EntropySemiring)):
        zero = -1e5

    assert Finite.zero_(torch.ones(2, 1)).tolist() == [[-1e5], [0]]


@pytest.mark.parametrize("name", ["KMax", "Entropy"])
def test_the_adapter_converts_masks(name):
    """SemiMarkov in torch-struct's repository does so."""
    mask = torch.tensor([True, False])
    assert_close(ours.TorchStructSemiring(semiring_of(ours, name)).convert(mask)[0], mask)


def test_the_adapters_fill_compiles():
    semiring = ours.TorchStructSemiring(ours.KMaxSemiring(2))

    def best(x):
        return semiring.sum(semiring.fill(semiring.convert(x), x > 2, semiring.zero))

    compiled = torch.compile(best, fullgraph=True, backend="aot_eager")
    assert compiled(torch.arange(5.0)).tolist() == [2, 1]
