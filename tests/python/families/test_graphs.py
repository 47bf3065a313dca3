"""Lattices against OpenFst, graphs with frames against chains, and the derivatives of all paths."""

import pickle

import numpy as np
import pytest
import torch
from structure_cases import IN_ONE_GRAPH, normal

import dioid.torch
from dioid import structures

SOURCES, TARGETS = torch.tensor([0, 0, 2, 0, 1, 2, 4]), torch.tensor([2, 2, 1, 1, 3, 3, 1])
LABELS, LOOPS = torch.tensor([0, 1, 2, 1, 0, 0, 2]), torch.tensor([0, 2, 1, 1, 3, 0, 1])
KINDS = "ctc", "lattice", "frames"


def sample_scores(kind, seed=0):
    shapes = {
        "ctc": [(2, 4, 3)],
        "lattice": [(2, 7), (5,), (2, 5)],
        "frames": [(2, 3, 3), (7,), (2, 5), (5,)],
    }
    return [normal(*shape, seed=seed + i) for i, shape in enumerate(shapes[kind])]


def build(kind, scores, package=dioid.torch):
    if kind == "ctc":
        return package.CTC(*scores, torch.tensor([[1, 1], [2, -1]]), lengths=[4, 3])
    if kind == "lattice":
        return package.Graph(SOURCES, TARGETS, *scores)
    frames, arcs, *ends = scores
    return package.FrameGraph(SOURCES, LOOPS, LABELS, arcs, frames, *ends, lengths=[3, 2])


QUERIES = {
    "log_partition": lambda d, _: d.log_partition,
    "marginals": lambda d, _: d.marginals,
    "entropy": lambda d, _: d.entropy,
    "kl": lambda d, other: d.kl(other),
    "cross_entropy": lambda d, other: other.cross_entropy(d),
    "kmax": lambda d, _: d.kmax(2),
    "score": lambda d, other: d.score(other.argmax),
    "log_prob": lambda d, other: d.log_prob(other.topk(2)),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("query", QUERIES)
def test_gradients_of_two_orders(kind, query):
    other = build(kind, sample_scores(kind, 9))

    def ask(*scores):
        return QUERIES[query](build(kind, scores), other)

    scores = [x.requires_grad_() for x in sample_scores(kind)]
    assert torch.autograd.gradcheck(ask, scores, fast_mode=True)
    assert torch.autograd.gradgradcheck(ask, scores, fast_mode=True)


@pytest.mark.parametrize("kind", KINDS)
def test_the_front_ends_agree(kind):
    (p, q), (ours, other) = (
        [build(kind, sample_scores(kind, seed), package) for seed in (0, 9)]
        for package in (structures, dioid.torch)
    )
    wanted = p.log_partition(), p.marginals(), p.entropy(), p.kl(q), *p.best(3)
    found = ours.log_partition, ours.marginals, ours.entropy, ours.kl(other), *ours.decode(3)
    for a, b in zip(found, wanted, strict=True):
        np.testing.assert_allclose(a, b)
    drawn = ours.sample()
    np.testing.assert_allclose(ours.log_prob(drawn), p.log_prob(drawn))
    assert ours.log_prob(drawn).isfinite().all()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(p)).marginals(), wanted[1])


@pytest.mark.parametrize("kind", KINDS)
def test_a_compiled_graph_has_the_same_gradients(kind):
    def total(*scores):
        return build(kind, scores).log_partition.sum()

    scores = [x.requires_grad_() for x in sample_scores(kind)]
    compiled = torch.compile(total, fullgraph=IN_ONE_GRAPH, backend="aot_eager")
    found, wanted = (torch.autograd.grad(f(*scores), scores) for f in (compiled, total))
    torch.testing.assert_close(found, wanted)


@pytest.mark.parametrize("package", [dioid.torch, structures])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_defaults_and_results_without_a_batch(package, dtype):
    def ask(x):
        return np.asarray(x() if callable(x) else x)

    sources, targets = torch.tensor([0, 0, 1, 3]), torch.tensor([1, 4, 4, 1])
    lattice = package.Graph(sources, targets, torch.zeros(4, dtype=dtype))
    assert ask(lattice.marginals).tolist() == [0.5, 0.5, 0.5, 0]
    assert ask(lattice.log_partition).shape == ()
    assert ask(lattice.entropy).dtype == torch.zeros(1, dtype=dtype).numpy().dtype
    assert ask(lattice.with_scores(start=3).marginals).tolist() == [0, 0, 1, 1]
    changed = lattice.with_scores(torch.tensor([[0, -torch.inf, 0, 0]] * 2), final=1)
    assert ask(changed.marginals).tolist() == [[1, 0, 0, 0]] * 2
    assert ask(lattice.marginals).tolist() == [0.5, 0.5, 0.5, 0]

    own = package.Graph(
        torch.tensor([[0, 1], [0, -1]]), torch.tensor([[1, 2], [1, -1]]), torch.ones(2, 2)
    )
    assert ask(own.log_partition).tolist() == pytest.approx([2, 1])
    empty = torch.zeros(0, dtype=torch.int64)
    assert ask(package.Graph(empty, empty, torch.zeros(0)).log_partition) == 0


def test_a_path_that_leaves_its_graph_has_no_probability():
    lattice = structures.Graph([0, 1, 0], [1, 2, 2], [1.0, 2.0, 4.0])
    paths = [[[0, 0], [1, 1], [2, -1]], [[0, 0], [2, -1], [-1, -1]], [[0, 2], [1, 1], [2, -1]]]
    assert lattice.score(paths).tolist() == [3, -np.inf, -np.inf]
    assert structures.CTC(np.ones((2, 3)), [1]).score([[1, 1], [1, 2], [0, 0]]).tolist() == [
        2,
        -np.inf,
        -np.inf,
    ]


def test_a_lattice_has_openfsts_distances():
    pywrapfst = pytest.importorskip("pywrapfst")
    random = np.random.default_rng(0)
    order, starts = random.permutation(300), random.integers(0, 299, 2000)
    sources, targets = order[starts], order[np.minimum(starts + random.integers(1, 9, 2000), 299)]
    scores = 5 * random.normal(size=2000)
    fst = pywrapfst.VectorFst("log64")
    fst.add_states(300)
    fst.set_start(order[0])
    fst.set_final(order[-1])
    for source, target, score in zip(sources, targets, scores, strict=True):
        fst.add_arc(source, pywrapfst.Arc(1, 1, pywrapfst.Weight("log64", -score), target))
    alpha, beta = (
        -np.array([float(x) for x in pywrapfst.shortestdistance(fst, 1e-14, reverse=reverse)])
        for reverse in (False, True)
    )
    lattice = structures.Graph(sources, targets, scores, int(order[0]), int(order[-1]))
    total = beta[order[0]]
    assert np.isfinite(total)
    assert lattice.log_partition() == pytest.approx(total)
    wanted = np.exp(alpha[sources] + scores + beta[targets] - total)
    np.testing.assert_allclose(lattice.marginals(), wanted, rtol=1e-4)  # OpenFst prints 9 digits


def test_a_full_graph_with_frames_is_a_chain():
    frames, arcs, start, final = (normal(*x, seed=0).numpy() for x in [(9, 6, 4), (4, 4), [4], [4]])
    sources, targets = np.indices((4, 4)).reshape(2, -1)
    lengths = np.arange(9) % 6 + 1
    graph = structures.FrameGraph(
        sources, targets, targets, arcs.ravel(), frames, start, final, lengths=lengths
    )
    first = np.zeros((9, 1, 4))
    chain = structures.Chain(
        np.concatenate([first, frames], 1), arcs, start, final, lengths=lengths + 1
    )
    counts, wanted = graph.expected_counts(), chain.marginals()
    np.testing.assert_allclose(counts.frames, wanted.emissions[:, 1:], atol=1e-14)
    np.testing.assert_allclose(counts.arcs, wanted.transitions.ravel())
    np.testing.assert_allclose([counts.start, counts.final], [wanted.start, wanted.end])
    np.testing.assert_array_equal(graph.best(3).structures[..., 0], chain.best(3).structures)
    assert graph.with_scores(frames=frames[:2, :3]).lengths.tolist() == [3, 3]


@pytest.mark.parametrize("package", [dioid.torch, structures])
def test_a_bad_graph_is_refused_by_name(package):
    zeros = torch.zeros(3)
    with pytest.raises(IndexError, match="state 2 of graph 0 lies on a cycle"):
        package.Graph([0, 1, 2], [1, 2, 1], zeros)
    with pytest.raises(IndexError, match="arc 1 of graph 0 goes from state 1 to 7"):
        package.Graph([0, 1, 2], [1, 7, 3], zeros, states=4)
    with pytest.raises(IndexError, match="arc 2 of graph 0 goes from state -1"):
        package.Graph([0, 1, -1], [1, 2, 3], zeros)
    with pytest.raises(IndexError, match="final is state -1"):
        package.Graph([0, 1, 2], [1, 2, 3], zeros, final=-1)
    with pytest.raises((ValueError, RuntimeError, OverflowError), match="at most"):
        package.Graph([0, 1, 2], [1, 2, 2**40], zeros)
    graph = package.FrameGraph([0, 0, 0], [0, 0, 0], [0, 1, 5], zeros, torch.zeros(2, 3))
    with pytest.raises(IndexError, match=r"arc 2 of item 0 .* with the label 5"):
        graph.kl(graph)
    with pytest.raises(ValueError, match="another graph"):
        package.Graph([0, 1, 2], [1, 2, 3], zeros).kl(package.Graph([0, 1, 0], [1, 3, 2], zeros))


@pytest.mark.parametrize("package", [structures, dioid.torch])
@pytest.mark.parametrize("end", ["start", "final"])
@pytest.mark.parametrize("values", [[2, 2, 2], [False, False, True]])
def test_integers_and_booleans_are_no_scores_of_states(package, end, values):
    with pytest.raises(TypeError, match=f"{end} has to be one state, or floats"):
        package.Graph([0, 1], [1, 2], torch.zeros(2), **{end: torch.tensor(values)})


@pytest.mark.parametrize("batch", [(), (1,)])
def test_spare_states_do_not_move_the_default_final_state(batch):
    arcs = [torch.tensor(x).view(*batch, 2) for x in ([0, 1], [1, 2], [0.5, 1.0])]
    assert structures.Graph(*arcs, states=4).log_partition() == 1.5
    assert dioid.torch.Graph(*arcs, states=4).log_partition == 1.5


def test_a_graphs_scores_cannot_be_assigned():
    with pytest.raises(AttributeError, match="scores cannot be assigned"):
        dioid.torch.Graph([0], [1], torch.ones(1)).scores = torch.zeros(1)


def test_a_float64_other_keeps_its_digits():
    p, q = (structures.Graph([0, 0], [1, 1], x) for x in (np.zeros(2, "f"), [1e9, 1e9 + 1]))
    assert p.kl(q).dtype == np.float32
    assert p.kl(q) == pytest.approx(np.log(np.cosh(0.5)))
