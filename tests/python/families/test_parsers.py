"""Spanning trees, second-order trees, segments, and SuPar's own parsers with the import changed."""

import itertools

import numpy as np
import pytest
import supar.models.dep
import supar.structs
import torch
from structure_cases import normal, tracked
from supar.structs import semiring as their_semirings
from supar.utils.transform import CoNLL

import dioid.torch
from dioid import structures
from dioid.torch import semirings

LENGTHS = torch.tensor([4, 1, 3])
KINDS = "spanning", "spanning forest", "siblings", "sibling forest", "segments", "lengths"


def sample_scores(kind, seed=0, words=4):
    side = words + 1
    if kind.startswith("spanning"):
        shapes = [(3, side, side)]
    elif kind.startswith("sibling"):
        shapes = [(3, side, side), (3, side, side, side)]
    else:
        shapes = [(3, words, words if kind == "segments" else 2, 3), (3, 3)]
    return [normal(*shape, seed=seed + i) for i, shape in enumerate(shapes)]


def build(kind, scores, lengths=LENGTHS, package=dioid.torch):
    if kind.startswith("spanning"):
        return package.MatrixTree(*scores, lengths, multiroot="forest" in kind)
    if kind.startswith("sibling"):
        return package.Dependency2oCRF(scores, lengths, multiroot="forest" in kind)
    return package.SemiMarkovCRF(*scores, lengths, by_length=kind == "lengths")


def build_numpy(kind, scores):
    if kind in ("segments", "lengths"):
        return structures.SemiMarkov(*scores, lengths=LENGTHS, by_length=kind == "lengths")
    model = structures.SpanningTree if kind.startswith("spanning") else structures.SiblingTree
    return model(*scores, lengths=LENGTHS, multiroot="forest" in kind)


def best_value(kind, distribution):
    if kind not in ("segments", "lengths"):
        return distribution.argmax
    chart = torch.full(distribution.mask.shape, -1)
    for item, segments in enumerate(distribution.argmax):
        for first, last, label in segments:
            chart[item, first, last - first * (kind == "lengths")] = label
    return chart


def siblings_of(heads, lengths):
    chart = torch.zeros(*heads.shape, heads.shape[1], dtype=torch.int64)
    for item, n in enumerate(lengths.tolist()):
        chart[item, 1 : n + 1, : n + 1] = torch.tensor(
            CoNLL.get_sibs(heads[item, 1 : n + 1].tolist())
        )
    return chart


@pytest.mark.parametrize("kind", KINDS[:4])
def test_results_are_supars(kind):
    lengths = torch.tensor([13, 2, 9])
    (p, q), (their_p, their_q) = (
        [build(kind, tracked(sample_scores(kind, seed, 13)), lengths, package) for seed in (0, 5)]
        for package in (dioid.torch, supar.structs)
    )
    value = (q.argmax, siblings_of(q.argmax, lengths)) if "sibling" in kind else q.argmax
    queries = [
        lambda p, _: p.log_partition,
        lambda p, _: p.marginals,
        lambda p, _: p.entropy,
        lambda p, q: p.kl(q),
        lambda p, q: p.cross_entropy(q),
        lambda p, _: p.log_prob(value),
        lambda p, _: p.mask,
    ]
    if kind != "spanning":  # SuPar tries only some words as the one root child
        queries += [lambda p, _: p.argmax, lambda p, _: p.max]
    if "sibling" in kind:
        queries += [lambda p, _: p.kmax(2)]
    for query in queries:  # SuPar's determinant ends in float32
        found, wanted = query(p, q), query(their_p, their_q)
        torch.testing.assert_close(found, wanted, check_dtype=False, rtol=1e-5, atol=1e-5)
    assert (p.max >= their_p.max - 1e-9).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "query", ["log_partition", "marginals", "entropy", "kl", "log_prob", "kmax"]
)
def test_gradients_of_two_orders(kind, query):
    other = build(kind, sample_scores(kind, 9))
    arguments = {"kl": [other], "log_prob": [best_value(kind, other)], "kmax": [1]}

    def ask(*scores):
        result = getattr(build(kind, scores), query)
        return result(*arguments[query]) if query in arguments else result

    scores = tracked(sample_scores(kind))
    assert torch.autograd.gradcheck(ask, scores, fast_mode=True)
    assert torch.autograd.gradgradcheck(ask, scores, fast_mode=True)


@pytest.mark.parametrize("kind", KINDS)
def test_the_front_ends_agree_and_compile(kind):
    scores = sample_scores(kind)
    ours, by_numpy = build(kind, scores), build_numpy(kind, scores)
    marginals = by_numpy.marginals()
    np.testing.assert_allclose(ours.marginals, marginals if len(scores) == 1 else marginals[0])
    for found, wanted in zip(ours.decode(3), by_numpy.best(3), strict=True):
        np.testing.assert_array_equal(found, wanted)
    value = best_value(kind, ours)
    torch.testing.assert_close(ours.score(value), ours.max)
    assert ours.sample().sum((1, 2)).flatten().sum() >= 3

    def loss(*scores):
        return -build(kind, scores).log_prob(value).sum()

    compiled, scores = torch.compile(loss, fullgraph=True, backend="aot_eager"), tracked(scores)
    torch.testing.assert_close(*[torch.autograd.grad(f(*scores), scores) for f in (compiled, loss)])


@pytest.mark.parametrize("kind", KINDS[:4])
def test_a_partial_annotation_sums_over_its_completions(kind):
    trees = build(kind, sample_scores(kind), torch.tensor([4, 4, 4]))
    scores, heads, _ = trees.decode(125)
    known = torch.tensor([[0, -1, 0, -1, 2], [0, -1, -1, -1, -1], [0, 2, 1, -1, -1]])
    agrees = ((heads == known[:, None]) | (known[:, None] < 0))[..., 1:].all(2)
    wanted = scores.masked_fill(~agrees, -torch.inf).logsumexp(1)
    torch.testing.assert_close(trees.score(known, partial=True), wanted)
    torch.testing.assert_close(trees.log_prob(known, partial=True), wanted - trees.log_partition)


def test_mst_finds_the_best_tree_with_one_root_child():
    scores, mask = normal(40, 5, 5, seed=0), (torch.arange(5) > 0).expand(40, 5)
    scores[..., 0] += 2
    words, trees = np.arange(1, 5), []
    for heads in itertools.product(range(5), repeat=4):
        ancestors = tree = np.array([0, *heads])
        for _ in words:
            ancestors = tree[ancestors]
        trees += [tree] * (heads.count(0) == 1 and not ancestors.any())
    trees = torch.tensor(np.array(trees))
    wanted = trees[scores[:, words, trees[:, 1:]].sum(2).argmax(1)]
    assert torch.equal(dioid.torch.mst(scores, mask), wanted)
    assert (dioid.torch.mst(scores, mask, multiroot=True)[:, 1:] == 0).sum(1).max() > 1


def test_segments_by_length_are_those_by_end_without_the_long_ones():
    short, trans = sample_scores("lengths", words=6)
    square = torch.full((3, 6, 7, 3), -torch.inf, dtype=torch.float64)
    for first in range(6):
        square[:, first, first : first + 2] = short[:, first]
    lengths = torch.tensor([6, 0, 5])
    by_end, by_length = (
        build("segments", [square[:, :, :6], trans], lengths),
        build("lengths", [short, trans], lengths),
    )
    torch.testing.assert_close(by_end.log_partition, by_length.log_partition)
    assert by_end.topk(3) == by_length.topk(3)
    with pytest.raises(ValueError, match="by_length=True"):
        dioid.torch.SemiMarkovCRF(short)
    with pytest.raises(IndexError, match="item 0"):
        by_end.log_prob(torch.full((3, 6, 6), -1))


def test_segments_of_one_token_are_a_chain():
    emissions, trans = 10 * normal(3, 50, 11, seed=0), 10 * normal(11, 11, seed=1)
    chain = structures.Chain(emissions, trans).marginals()
    segments = structures.SemiMarkov(emissions[:, :, None], trans, by_length=True).marginals()
    np.testing.assert_allclose(segments.segments[:, :, 0], chain.emissions, atol=1e-13)
    np.testing.assert_allclose(segments.transitions, chain.transitions, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("BiaffineDependencyModel", {}),
        ("CRFDependencyModel", {"proj": True}),
        ("CRFDependencyModel", {"proj": False}),
        ("CRF2oDependencyModel", {}),
    ],
)
def test_supars_parsers_train_and_decode_alike(monkeypatch, name, options):
    lengths = torch.tensor([9, 4, 7])
    gold = build("siblings", sample_scores("siblings", words=9), lengths)
    heads, mask = gold.argmax, gold.mask
    words = torch.arange(1, 11).expand(3, 10) * (torch.arange(10) <= lengths[:, None])
    known = [heads, *[siblings_of(heads, lengths)] * ("2o" in name), torch.zeros_like(heads)]

    def run():
        torch.manual_seed(0)
        sizes = {"n_lstm_hidden": 8, "n_arc_mlp": 8, "n_sib_mlp": 8, "n_rel_mlp": 8}
        model = getattr(supar.models.dep, name)(11, 2, n_tags=11, feat=["tag"], **sizes, **options)
        optimiser, losses = torch.optim.Adam(model.parameters(), 0.02), []
        for _ in range(4):
            scores = model(words, [words])
            loss = model.loss(*scores, *known, mask)
            losses.append(loss if isinstance(loss, torch.Tensor) else loss[0])
            optimiser.zero_grad()
            losses[-1].backward()
            optimiser.step()
        how = {"mbr": False} if "2o" in name else {}
        return losses, model.decode(*scores, mask, tree=True, proj=options.get("proj", True), **how)

    wanted = run()
    for each in "DependencyCRF", "Dependency2oCRF", "MatrixTree":
        monkeypatch.setattr(supar.models.dep, each, getattr(dioid.torch, each))
    torch.testing.assert_close(run(), wanted, rtol=1e-4, atol=1e-5)


def test_the_sparsemax_semiring_is_supars():
    scores, results = normal(3, 5, 5, seed=0), []
    for semiring in semirings.SparsemaxSemiring, their_semirings.SparsemaxSemiring:
        own = scores.clone().requires_grad_()
        total = supar.structs.ConstituencyCRF(own, LENGTHS).forward(semiring)
        results.append((total, *torch.autograd.grad(total.sum(), own)))
    torch.testing.assert_close(*results)
    masked = torch.tensor([[-torch.inf] * 2, [3, -torch.inf]], requires_grad=True)
    total = semirings.SparsemaxSemiring.sum(masked)
    assert total.tolist() == [-torch.inf, 2]
    assert torch.autograd.grad(total.sum(), masked)[0].tolist() == [[0, 0], [1, 0]]


def test_the_sampled_semiring_draws_by_the_marginals():
    torch.manual_seed(0)
    scores = normal(1, 4, 4, seed=0).expand(4000, 4, 4).clone().requires_grad_()
    total = supar.structs.DependencyCRF(scores).forward(semirings.SampledSemiring)
    first, second = (torch.autograd.grad(total.sum(), scores, retain_graph=True)[0] for _ in "12")
    trees = dioid.torch.DependencyCRF(scores[:1].detach())
    torch.testing.assert_close(total[:1], trees.log_partition)
    assert torch.equal(first[:, 1:].amax(2), torch.ones(4000, 3).double())
    assert not torch.equal(first, second)
    torch.testing.assert_close(first.mean(0), trees.marginals[0], rtol=0, atol=0.03)


@pytest.mark.parametrize("first", [False, True])
def test_the_expectation_semiring_gives_the_mean(first):
    S, axis = semirings.ExpectationSemiring, 0 if first else -1
    S = semirings.ComponentsFirst(S) if first else S
    weights, values = normal(3, 4, seed=0).exp(), normal(3, 4, seed=1)
    x = S.convert(torch.stack([weights, weights * values], axis))
    total, moment = S.unconvert(S.prod(S.sum(x, -1), 0))
    torch.testing.assert_close(moment / total, (weights * values).sum(1).div(weights.sum(1)).sum())
    torch.testing.assert_close(S.add(x, S.zeros_like(x)), x)
    torch.testing.assert_close(S.dot(x, S.ones_like(x), 0), S.sum(x, 0))
    ones = S.ones_like(x.transpose(*(1, 2) if first else (0, 1)))
    torch.testing.assert_close(S.matmul(x, ones).select(2 if first else 1, 0), S.sum(x, 1))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("constant", [-1e9, 1e20, -1e32, "lowest"])
@pytest.mark.parametrize(("kind", "token"), [("segments", 0), ("segments", 2), ("lengths", 1)])
def test_a_mask_on_all_segments_over_a_token_changes_no_probability(kind, token, constant, dtype):
    segments, transitions = (x.to(dtype) for x in sample_scores(kind))
    firsts, seconds = torch.arange(4)[:, None], torch.arange(segments.shape[2])
    covers = ((firsts <= token) & (seconds + firsts * (kind == "lengths") >= token))[..., None]
    constant = torch.finfo(dtype).min if constant == "lowest" else constant

    def results(filling):
        x = segments.masked_fill(covers, filling).requires_grad_()
        p = build(kind, [x, transitions])
        (slope,) = torch.autograd.grad(p.marginals.square().sum(), x, create_graph=True)
        (third,) = torch.autograd.grad(slope.square().sum(), x)
        chart = torch.full(x.shape[:3], -1)
        chart[:, range(4), [0] * 4 if kind == "lengths" else range(4)] = 1
        decodings = p.decode().structures, p.decode(2).structures
        return p.marginals, p.entropy, decodings, p.log_prob(chart), slope, third

    torch.testing.assert_close(results(constant), results(0))


def test_a_constant_on_all_transitions_between_segments_of_one_token_changes_no_probability():
    scores = normal(2, 4, 1, 3, seed=0)
    p, q = (build("lengths", [scores, scores.new_full((3, 3), x)], None) for x in (0, -1e32))
    torch.testing.assert_close((q.marginals, q.entropy), (p.marginals, p.entropy))
    assert q.argmax == p.argmax


@pytest.mark.parametrize("odd", [torch.nan, torch.inf])
@pytest.mark.parametrize("kind", KINDS)
def test_unused_marginals_spread_no_nan(kind, odd):
    def gradients(value):
        scores = sample_scores(kind)
        scores[0][2, 1, 0 if kind == "lengths" else 2] = value
        scores = [x.requires_grad_() for x in scores]
        return torch.autograd.grad(build(kind, scores).marginals[0].square().sum(), scores)

    torch.testing.assert_close(gradients(odd), gradients(0))


@pytest.mark.parametrize("kind", KINDS)
def test_a_result_from_inference_mode_does_not_cost_a_later_gradient(kind):
    scores = [x.requires_grad_() for x in sample_scores(kind)]
    p = build(kind, scores)
    with torch.inference_mode():
        assert not p.log_partition.requires_grad
    (gradient,) = torch.autograd.grad(p.log_partition.sum(), scores[0])
    torch.testing.assert_close(gradient, p.marginals)


@pytest.mark.parametrize("kind", KINDS)
def test_the_mask_follows_a_write_to_the_lengths(kind):
    p = build(kind, sample_scores(kind), LENGTHS.clone())
    assert p.mask is p.mask
    p.lens[0] = 2
    assert torch.equal(p.mask, build(kind, sample_scores(kind), torch.tensor([2, 1, 3])).mask)


def test_a_known_head_past_the_last_word_is_refused():
    p = build("spanning", sample_scores("spanning"))
    heads = torch.full((3, 5), -1)
    heads[1, 3] = 9  # padding
    assert (p.log_prob(heads, partial=True) == 0).all()
    heads[2, 1] = 4
    with pytest.raises(IndexError, match="head 4 for word 1 of item 2"):
        p.log_prob(heads, partial=True)
