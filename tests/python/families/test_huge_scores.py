"""Masks and bonuses of many sizes at once, against sums over all structures in exact fractions."""

import math
from fractions import Fraction
from functools import cache, partial

import numpy as np
import pytest
import torch
from hypothesis import settings

import dioid.torch
from dioid import structures as s
from dioid._base.runtime import library

SOURCES, TARGETS = [0, 0, 0, 1, 1, 1, 2, 2, 3, 3], [1, 1, 2, 2, 3, 4, 3, 3, 4, 4]
LOOPS = [0, 0, 1, 1, 2, 2], [0, 1, 1, 2, 0, 2], [0, 1, 2, 0, 1, 1]
# A model, and the shapes of its scores. A first size of 1 is the batch.
CASES = {
    "chain": (s.Chain, (1, 4, 3), (3, 3), (3,), (3,)),
    "stepwise chain": (s.Chain, (1, 4, 3), (1, 3, 3, 3)),
    "untied chain": (s.Chain, (1, 1, 64)),
    "spans": (s.BinaryTree, (1, 6, 6)),
    "labelled spans": (s.BinaryTree, (1, 4, 4, 2)),
    "tree": (s.DependencyTree, (1, 5, 5)),
    "forest": (partial(s.DependencyTree, multiroot=True), (1, 5, 5)),
    "spanning tree": (s.SpanningTree, (1, 5, 5)),
    "spanning forest": (partial(s.SpanningTree, multiroot=True), (1, 5, 5)),
    "siblings": (s.SiblingTree, (1, 5, 5), (1, 5, 5, 5)),
    "sibling forest": (partial(s.SiblingTree, multiroot=True), (1, 5, 5), (1, 5, 5, 5)),
    "segments": (s.SemiMarkov, (1, 4, 4, 2), (2, 2)),
    "short segments": (partial(s.SemiMarkov, by_length=True), (1, 4, 2, 2), (2, 2)),
    "CTC": (lambda x: s.CTC(x, [[1, 2, 1]] * len(x)), (1, 6, 4)),
    "lattice": (partial(s.Graph, SOURCES, TARGETS), (1, 10), (5,), (5,)),
    "frames": (
        lambda x, arcs, *ends: s.FrameGraph(*LOOPS, arcs, x, *ends),
        (1, 4, 4),
        (6,),
        (3,),
        (3,),
    ),
}
SIZES = [1e5, 1e6, 1e7, 1e9, 3e9, 1e14, 1e20, 1e26, 1e32]


def build(case, flat, batch=1):
    """The model whose scores are `flat`, once for each item."""
    make, *shapes = CASES[case]
    arrays = np.split(flat, np.cumsum([math.prod(shape) for shape in shapes])[:-1])
    shaped = [x.reshape(shape) for x, shape in zip(arrays, shapes, strict=True)]
    return make(*[x.repeat(batch, 0) if len(x) == 1 else x for x in shaped])


def gradients(model, query, *arguments, sets=1):
    """The first item's results like the scores, flat."""
    outputs = [model._new_like_scores(4) for _ in range(sets)]
    weights = np.eye(len(model.lengths), dtype=model._dtype)[0]
    model._query(query, *arguments, weights, *outputs, *([] if arguments else [None, 0]))
    batch = len(weights)
    return [
        np.concatenate([(x[0] if len(x) == batch else x).ravel() for x in out if x is not None])
        for out in outputs
    ]


@cache
def enumerate_structures(case):
    """All structures, and how often each has each score."""
    size = sum(math.prod(shape) for shape in CASES[case][1:])
    _, found, count = build(case, np.zeros(size)).best(1000)
    found = found[:, : count[0]]
    return found, np.array([build(case, x).score(found)[0] for x in np.eye(size)], int).T


class Exact:
    def __init__(self, counts, flat):
        scores = [Fraction(float(x)) for x in flat]
        self.scores = [sum(scores[i] * int(row[i]) for i in row.nonzero()[0]) for row in counts]
        self.best = max(self.scores)
        leads = np.array([float(x - self.best) for x in self.scores])
        self.log_mass = np.log(np.exp(leads).sum())
        self.log_p = leads - self.log_mass
        self.p = np.exp(self.log_p)


def draw_scores(random, size, dtype):
    """Ordinary scores, of which some are huge. Each size may come with either sign."""
    flat = random.normal(size=size)
    sizes = random.choice(SIZES + [1e200] * (dtype == np.float64), random.integers(1, 5))
    is_huge = random.random(size) < random.choice([0.1, 0.4, 0.8])
    signs = np.where(random.random(size) < random.choice([0, 0.1, 0.5]), 1, -1)
    return np.where(is_huge, signs * random.choice(sizes, size), flat).astype(dtype)


def close(got, wanted, tolerance, scale=1):
    np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance * scale)


def check_draw(case, dtype, seed):
    found, counts = enumerate_structures(case)
    tolerance = 1e-5 if dtype == np.float32 else 1e-9
    random, batch = np.random.default_rng(seed), 7 if seed % 2 else 1
    own = draw_scores(random, counts.shape[1], dtype)
    other = draw_scores(random, len(own), dtype)
    if seed % 3:  # as in distillation, where both models have the same masks
        other = np.where(abs(own) > 100, own, random.normal(size=len(own))).astype(dtype)
    p, q = Exact(counts, own), Exact(counts, other)
    model, second = build(case, own, batch), build(case, other, batch)

    close(model.log_partition()[0], float(p.best) + p.log_mass, tolerance)
    close(gradients(model, library.model_marginals)[0], p.p @ counts, tolerance)
    close(model.log_prob(found.repeat(batch, 0))[0], p.log_p, tolerance)
    close(model.entropy()[0], -p.p @ p.log_p, tolerance)
    close(model.log_ratio(second)[0], float(q.best - p.best) + q.log_mass - p.log_mass, tolerance)
    kl = p.p @ (p.log_p - q.log_p)
    close(model.kl(second)[0], kl, tolerance)
    close(model.cross_entropy(second)[0], -p.p @ q.log_p, tolerance)
    at_p, at_q = gradients(model, library.model_kl_divergence_backward, second._scores, sets=2)
    close(at_p, (p.p * (p.log_p - q.log_p - kl)) @ counts, tolerance, 1 + kl)
    close(at_q, (q.p - p.p) @ counts, tolerance)

    index = {x.tobytes(): i for i, x in enumerate(found[0])}
    for k in 1, 12:
        scores, structures, count = [x[0] for x in model.best(k)]
        ranked = [index[x.tobytes()] for x in structures[:count]]
        assert len(set(ranked)) == min(k, len(index))
        wanted = sorted(p.scores, reverse=True)[:k]
        close(scores[:count], [float(x) for x in wanted], tolerance)
        for i, score in zip(ranked, wanted, strict=True):
            size = min(abs(score), p.best - score)
            assert abs(p.scores[i] - score) <= tolerance * (1 + size)
    assert all(p.p[index[x.tobytes()]] > 1e-9 for x in model.sample(5, seed=seed)[0])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("case", CASES)
def test_huge_scores_of_any_sizes_leave_the_others_their_digits(case, dtype):
    for seed in range(settings().max_examples):
        check_draw(case, dtype, seed)


@pytest.mark.parametrize("query", ["entropy", "marginals"])
def test_a_formula_that_would_lose_its_digits_refuses(query):
    def second_derivative(bonus):
        spans = torch.randn(2, 6, 6, generator=torch.Generator().manual_seed(0)).double()
        spans[1, 1, 3] = bonus
        result = getattr(dioid.torch.ConstituencyCRF(spans.requires_grad_()), query)
        for _ in range(2):
            (result,) = torch.autograd.grad(result.square().sum(), spans, create_graph=True)
        return result

    torch.testing.assert_close(second_derivative(1e9), second_derivative(100), atol=1e-4, rtol=0)
    with pytest.raises(RuntimeError, match=r"item 1 have scores of \de\+20"):
        second_derivative(1e20)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_arcs_bonus_meets_the_digits_of_a_label_that_centring_has_rounded(dtype):
    arcs, frames = np.array([0, 1e20], dtype), np.array([[1e20, 1]], dtype)
    loops = s.FrameGraph([0, 0], [0, 0], [0, 1], arcs, frames)
    close(loops.marginals()[0], np.array([1, math.e]) / (1 + math.e), 1e-6)
    assert loops.best().structures[0, 1] == 1
