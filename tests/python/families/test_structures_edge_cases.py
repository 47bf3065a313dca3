"""The PyTorch classes of chains and trees answer the question that was asked, or raise."""

import math

import pytest
import supar.structs
import torch
from structure_cases import (
    IN_ONE_GRAPH,
    IN_SUPAR,
    KINDS,
    LENGTHS,
    best_value,
    build,
    layer_inputs,
    layers,
    sample_scores,
    tracked,
)
from torch.testing import assert_close

import dioid.torch

pytestmark = pytest.mark.filterwarnings(
    "ignore::torch.jit.TracerWarning", "ignore:.*torch.jit.trace"
)


@pytest.mark.parametrize(("dtype", "tokens"), [(torch.bfloat16, 100), (torch.float16, 5000)])
def test_a_16_bit_log_prob_is_rounded_once(dtype, tokens):
    scores = torch.tensor([16.0, 12.0], dtype=dtype).expand(1, tokens, 2)
    log_prob = dioid.torch.LinearChainCRF(scores).log_prob(torch.zeros(1, tokens).long())
    assert log_prob == torch.tensor(-tokens * math.log1p(math.exp(-4)), dtype=dtype)


@pytest.mark.parametrize("kind", KINDS)
def test_log_prob_keeps_its_digits_and_its_sign(kind):
    for seed in range(30):
        scores = [(40 * x).float() for x in sample_scores(kind, seed)]
        p, exact = build(kind, scores), build(kind, [x.double() for x in scores])
        value = best_value(kind, exact)
        wanted = exact.score(value) - exact.log_partition
        for options in [{}, {"partial": True}][: 1 + (kind in ("tree", "forest"))]:
            assert (p.log_prob(value, **options) <= 0).all()
            assert_close(p.log_prob(value, **options).double(), wanted, rtol=1e-6, atol=2e-6)


@pytest.mark.parametrize("kind", ["chain", "tree", "forest"])
@pytest.mark.parametrize("mask", [-1e9, torch.finfo().min])
def test_a_masked_token_changes_no_log_prob(kind, mask):
    first, *rest = [x.float() for x in sample_scores(kind)]
    p, q = (build(kind, [first.index_fill(1, torch.tensor([1, 2]), c), *rest]) for c in (0, mask))
    assert_close(q.log_prob(p.argmax), p.log_prob(p.argmax))
    if kind != "chain":
        heads = p.argmax.index_fill(1, torch.tensor(3), -1)
        assert_close(q.log_prob(heads, partial=True), p.log_prob(heads, partial=True))


def test_log_prob_takes_several_structures_for_each_item():
    p = build("chain", sample_scores("chain"))
    assert_close(p.log_prob(p.topk(3).mT), p.kmax(3) - p.log_partition[:, None])


@pytest.mark.parametrize("shift", [0, 1000])
def test_parts_that_form_no_tree_score_as_in_supar(shift):
    heads = torch.tensor([[0, 3, 4, 0, 3], [0, 0, 0, 0, 0], [0, 0, 0, 2, 0]])
    chart = torch.eye(5, dtype=torch.bool).roll(1, 1).expand(3, 5, 5)
    for kind, value in ("tree", heads), ("spans", chart):
        results = []
        for package in dioid.torch, supar.structs:
            scores = tracked([x + shift for x in sample_scores(kind)])
            log_prob = build(kind, scores, package=package).log_prob(value)
            results.append((log_prob, torch.autograd.grad(log_prob.sum(), scores)))
        assert_close(*results)


def test_a_chart_may_mark_its_spans_in_any_of_three_ways():
    p = dioid.torch.ConstituencyCRF(torch.ones(3, 4, 4), [3, 2, 1])
    chart = best_value("spans", p)
    for value in chart, chart.long(), chart.byte(), chart.long() - 1, chart.long() * 8 - 1:
        assert_close(p.log_prob(value), torch.tensor([-math.log(2), 0, 0]))
        assert_close(p.score(value), torch.tensor([5.0, 3, 1]))


@pytest.mark.parametrize("kind", IN_SUPAR)
@pytest.mark.parametrize("how", ["lens", "mask", "lens in place", "mask in place"])
def test_assigned_lengths_count(kind, how):
    p, wanted = (build(kind, sample_scores(kind), lens) for lens in (None, LENGTHS))
    if "in place" in how:
        name = how.split()[0]
        getattr(p, name).copy_(getattr(wanted, name))
    else:
        assert not torch.equal(p.log_partition, wanted.log_partition)
        setattr(p, how, getattr(wanted, how))
    for name in "log_partition", "argmax", "lens", "mask":
        assert_close(getattr(p, name), getattr(wanted, name))


@pytest.mark.parametrize("kind", IN_SUPAR)
def test_a_mask_with_holes_is_refused(kind):
    p = build(kind, sample_scores(kind))
    with pytest.raises(ValueError, match="holes"):
        p.mask = p.mask.index_fill(1, torch.tensor(2), False)


def test_assigned_multiroot_and_scores_count():
    scores = sample_scores("tree")
    p = build("tree", [x.half() for x in scores])
    p.multiroot, p.scores = True, scores[0]
    assert_close(p.log_partition, build("forest", scores).log_partition)


def test_a_divergence_does_not_read_the_others_padding():
    p, q = (build("chain", sample_scores("chain"), lens) for lens in (None, LENGTHS))
    assert not q.kl(p).any()
    with pytest.raises(ValueError, match="shorter"):
        p.kl(q)


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("hole", [False, True])
@pytest.mark.parametrize("reduction", ["none", "token_mean"])
def test_a_traced_layer_serves_other_batches_and_masks(batch_first, hole, reduction):
    crf, (emissions, tags, mask) = layers(batch_first)[0].requires_grad_(False), layer_inputs(True)
    holed = torch.tensor([[1, 0, 1, 1], [1, 1, 0, 1], [1, 1, 1, 0]]).bool()

    def likelihood(*batch):
        return crf(*[x if batch_first else x.transpose(0, 1) for x in batch], reduction)

    traced = torch.jit.trace(
        likelihood, (emissions[:1, :3], tags[:1, :3], (holed if hole else mask)[:1, :3])
    )
    for each in mask, holed:
        assert_close(traced(emissions, tags, each), likelihood(emissions, tags, each))


@pytest.mark.parametrize("kind", KINDS)
def test_traced_distributions_serve_other_shapes(kind):
    def queries(value, lens, *scores):
        p, full = build(kind, scores, lens), build(kind, scores, None)
        results = [p.log_prob(value), p.score(value), p.entropy, p.mask, full.lens, full.mask]
        results.append(p.marginals)
        return tuple(results + ([] if kind in ("spans", "labels") else [p.argmax, p.topk(2)]))

    def inputs(batch, words):
        scores, lens = sample_scores(kind, 0, batch, words), torch.arange(words, words - batch, -1)
        return best_value(kind, build(kind, scores, lens)), lens, *scores

    assert_close(torch.jit.trace(queries, inputs(1, 2))(*inputs(3, 5)), queries(*inputs(3, 5)))


def test_a_layer_with_live_parameters_can_be_traced():
    crf, (emissions, tags, mask) = layers(True)[0], layer_inputs(True)
    traced = torch.jit.trace(crf, (emissions[:1], tags[:1], mask[:1]))
    gradients = [
        torch.autograd.grad(f(emissions, tags, mask), crf.transitions) for f in (traced, crf)
    ]
    assert_close(*gradients)


def test_a_trace_does_not_freeze_k():
    with pytest.raises(RuntimeError, match="Python int"):
        torch.jit.trace(
            lambda x: dioid.torch.LinearChainCRF(x).kmax(x.shape[1]), torch.ones(1, 2, 3)
        )


@pytest.mark.parametrize("compiles", [False, True])
def test_a_graph_follows_the_mask_and_refuses_what_it_cannot(compiles):
    def answers(x, mask, other_lens):
        p = dioid.torch.LinearChainCRF(x)
        p.mask.copy_(mask)
        return p.log_partition, p.kl(dioid.torch.LinearChainCRF(2 * x, lens=other_lens))

    x, _, mask = layer_inputs(True)
    if compiles:
        graph = torch.compile(answers, backend="aot_eager", fullgraph=IN_ONE_GRAPH)
    else:
        graph = torch.jit.trace(answers, (x, torch.ones_like(mask), torch.full((3,), 4)))
    assert_close(graph(x, mask, LENGTHS), answers(x, mask, LENGTHS))
    for bad in (mask.flip(1), LENGTHS + 3), (mask, LENGTHS - 1):
        with pytest.raises((IndexError, RuntimeError), match="lengths"):
            graph(x, *bad)
    torch.compiler.reset()


def test_default_lengths_follow_new_scores():
    p = dioid.torch.LinearChainCRF(torch.zeros(1, 3, 2))
    assert p.lens == p.mask.sum() == 3
    p.scores = torch.zeros(1, 5, 2)
    assert_close(p.log_partition, torch.tensor([5 * math.log(2)]))


@pytest.mark.parametrize("kind", ["chain", "tree"])
def test_missing_ranks_score_minus_infinity(kind):
    p = build(kind, sample_scores(kind))
    for structures in p.decode(4).structures, p.topk(4).mT:
        assert_close(p.score(structures), p.kmax(4))
        assert_close(p.log_prob(structures), p.kmax(4) - p.log_partition[:, None])
    assert p.kmax(4)[1, 3] == -torch.inf


def test_log_prob_calls_the_score_of_a_subclass():
    class Raised(dioid.torch.LinearChainCRF):
        def score(self, value):
            return super().score(value) + 1

    log_prob = Raised(torch.zeros(1, 3, 2)).log_prob(torch.zeros(1, 3).long())
    assert_close(log_prob, torch.tensor([1 - 3 * math.log(2)]))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("constant", [-1e9, torch.finfo().min])
def test_a_constant_changes_no_higher_derivative(kind, constant):
    results = []
    for value in 0, constant:
        first, *rest = [x.float() for x in sample_scores(kind)]
        first[(0, 2, 3) if kind in ("spans", "labels") else (0, 2)] = value
        p = build(kind, [first.requires_grad_(), *rest])
        for result in p.entropy, p.marginals.square():
            (slope,) = torch.autograd.grad(result.sum(), first, create_graph=True)
            results.append(torch.autograd.grad(slope.square().sum(), first))
    assert_close(results[2:], results[:2], rtol=1e-4, atol=1e-5)


def test_lists_are_not_traced():
    crf, emissions = layers()[0].requires_grad_(False), layer_inputs()[0]
    with pytest.raises(RuntimeError, match="cannot be traced"):
        torch.jit.trace(lambda x: torch.tensor(crf.decode(x)), emissions)


@pytest.mark.parametrize("kind", KINDS)
def test_distributions_compile_to_one_graph(kind):
    value = best_value(kind, build(kind, sample_scores(kind)))

    def loss(*scores):
        p = build(kind, scores)
        return p.log_prob(value).sum() + p.entropy.sum() + p.mask.sum() + p.log_partition.sum()

    scores = tracked(sample_scores(kind))
    compiled = torch.compile(loss, backend="aot_eager", fullgraph=IN_ONE_GRAPH)
    assert_close(*[torch.autograd.grad(f(*scores), scores) for f in (compiled, loss)])
    torch.compiler.reset()


@pytest.mark.parametrize("create_graph", [False, True])
def test_changes_before_the_backward_pass_leave_the_gradient(create_graph):
    emissions, tags, mask = layer_inputs()
    questions = [
        lambda crf, x, trans: crf(x, tags, mask),
        lambda crf, x, trans: build("chain", [x, trans], None).log_prob(tags).sum(),
        lambda crf, x, trans: build("chain", [x, trans], None).log_partition.sum(),
        lambda crf, x, trans: build("chain", [x, trans], None).entropy.sum(),
    ]
    for question in questions:
        gradients = []
        for changes in False, True:
            crf, (x, trans) = layers()[0], tracked([emissions, sample_scores("chain")[1]])
            result, inputs = question(crf, x, trans), [x, trans, *crf.parameters()]
            for tensor in inputs * changes:
                tensor.data[..., 1] = -1e4
            gradients.append(
                torch.autograd.grad(
                    result, inputs, create_graph=create_graph, materialize_grads=True
                )
            )
        assert_close(*gradients, rtol=0, atol=0)


def test_an_item_without_weight_adds_no_nan():
    crf, (emissions, tags, mask) = layers()[0], layer_inputs()
    emissions[0, 1] = torch.nan
    crf(emissions.requires_grad_(), tags, mask, "none")[::2].sum().backward()
    assert crf.transitions.grad.isfinite().all() and not emissions.grad[:, 1].any()


@pytest.mark.parametrize("missing", [-1, -100])
def test_a_token_without_a_tag_is_refused(missing):
    crf, (emissions, tags, mask) = layers(True)[0], layer_inputs(True)
    chain, tree = build("chain", sample_scores("chain")), build("tree", sample_scores("tree"))
    heads = tree.argmax.clone()
    tags[1, 1] = heads[1, 2] = missing  # in the padding
    calls = [
        lambda: crf(emissions, tags, mask),
        lambda: chain.score(tags),
        lambda: chain.log_prob(tags),
    ]
    calls += [lambda: tree.score(heads), lambda: tree.log_prob(heads)]
    assert all(call().isfinite().all() for call in calls)
    tags[2, 1] = heads[2, 1] = missing
    for call in calls:
        with pytest.raises(IndexError, match=rf"\[{missing}\] at place 1 of item 2"):
            call()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("score", "cause"), [(-torch.inf, "forbidden"), (torch.nan, "NaN")])
def test_a_failed_decoding_does_not_look_valid(kind, score, cause):
    scores = sample_scores(kind)
    scores[0][2] = score
    p = build(kind, scores)
    calls = [lambda: p.argmax, lambda: p.topk(2)]
    if kind in ("spans", "labels"):
        for call in calls:
            with pytest.raises(ValueError, match=f"item 2 .*{cause}"):
                call()
    else:
        assert all((call()[2] == -1).all() and (call()[0] >= 0).all() for call in calls)
        assert (p.topk(4)[1, :, 3] == -1).all() and (p.topk(4)[1, :, 0] >= 0).all()
    if kind == "chain":
        with pytest.raises(ValueError, match=f"item 2 .*{cause}"):
            layers(True)[0].decode(scores[0])


@pytest.mark.parametrize("kind", ["chain", "spans", "tree", "forest"])
def test_an_infinite_score_forces_its_part(kind):
    forced, favoured = sample_scores(kind), sample_scores(kind)
    at = 0, 1, 2 if kind == "chain" else 3
    forced[0][at], favoured[0][at] = torch.inf, 100
    assert_close(build(kind, forced).argmax, build(kind, favoured).argmax)
    assert build(kind, forced).max[0] == torch.inf


@pytest.mark.parametrize("kind", KINDS)
def test_the_default_device_changes_nothing(kind):
    scores = tracked(sample_scores(kind))
    value = best_value(kind, build(kind, scores))

    def queries():
        p = build(kind, scores, [4, 1, 3])
        drawn = p.sample(generator=torch.Generator().manual_seed(0))
        (slope,) = torch.autograd.grad(p.entropy.sum(), scores[0], create_graph=True)
        curvature = torch.autograd.grad(slope.square().sum(), scores[0])
        return [
            drawn,
            p.mask,
            build(kind, scores, None).lens,
            p.topk(2),
            p.log_prob(value),
            curvature,
        ]

    with torch.device("meta"):
        results = queries()
    assert_close(results, queries())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("bonus", [1e9, 1e32])
def test_a_huge_bonus_on_an_inner_span_only_forces_it(dtype, bonus):
    def queries(size, precision):
        spans = sample_scores("spans", words=6)[0].to(dtype).to(precision)
        spans[:, 1, 4] = size
        p = build("spans", [spans], [6, 5, 2])
        return p.marginals, p.entropy, p.decode().structures

    marginals, entropies, trees = queries(100, torch.float64)
    assert_close(queries(bonus, dtype), (marginals.to(dtype), entropies.to(dtype), trees))


def test_a_huge_bonus_leaves_third_derivatives_their_digits():
    def third_derivative(size, dtype):
        spans = sample_scores("spans")[0].float().to(dtype)
        spans[:, 1, 3] = size
        found = build("spans", [spans.requires_grad_()]).marginals
        for _ in range(2):
            (found,) = torch.autograd.grad(found.square().sum(), spans, create_graph=True)
        return found.float()

    assert_close(third_derivative(1e7, torch.float32), third_derivative(100, torch.float64))


@pytest.mark.parametrize("batch", [1, 4])
def test_a_gradient_under_huge_scores_in_both_models_ignores_the_batch(batch):
    def gradient(bonus, mask, dtype):
        p, q = torch.zeros(2, batch, 5, 5, dtype=dtype)
        p[:, [1, 2], [4, 0]], p[:, 1, 2] = bonus, 2
        q[:, [1, 1, 1, 3, 3, 4, 4, 4], [0, 2, 4, 2, 4, 0, 2, 3]] = mask
        forests = [build("forest", [x], None) for x in (p, q.requires_grad_())]
        return torch.autograd.grad(forests[0].cross_entropy(forests[1]).sum(), q)[0].float()

    assert_close(gradient(1e32, -1e9, torch.float32), gradient(100, -100, torch.float64))


def test_a_subclass_keeps_no_result_from_inference_mode():
    class Halved(dioid.torch.LinearChainCRF):
        @torch.distributions.utils.lazy_property
        def log_partition(self):
            return super().log_partition / 2

    p = Halved(torch.zeros(1, 3, 2, requires_grad=True))
    with torch.inference_mode():
        assert not p.log_partition.requires_grad
    assert p.log_partition.requires_grad
    assert (p.batch_shape, p.event_shape) == ((1,), ())


def test_a_chains_subclass_may_bring_its_own_transitions():
    class Given(dioid.torch.LinearChainCRF):
        def __init__(self, scores, transitions, start):
            self.transitions = transitions
            super().__init__(scores, start=start)

    class Derived(dioid.torch.LinearChainCRF):
        transitions = property(lambda self: self.trans[:-1, :-1])

    scores, trans = sample_scores("chain")
    trans[:, -1] = 0
    wanted = dioid.torch.LinearChainCRF(scores, trans).log_partition
    assert_close(Given(scores, trans[:-1, :-1], trans[-1, :-1]).log_partition, wanted)
    assert_close(Derived(scores, trans).log_partition, wanted)
