"""The rows for spanning trees, second-order trees and semi-Markov chains."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import supar.structs
import torch
from ufal.chu_liu_edmonds import chu_liu_edmonds

import dioid.torch
from dioid import structures

from ..row import Array, Forms, Row, scores
from .compiled_paths import jit

SENTENCES, SEGMENTS = (32, 41, 41), (32, 100, 8, 16)


def matrix_tree(dtype: str) -> Forms:
    a, x = scores(SENTENCES, dtype)
    own = x.clone()

    def without_graph() -> Any:
        return torch.autograd.grad(supar.structs.MatrixTree(own).log_partition.sum(), own)[0]

    return {
        "dioid": lambda: structures.SpanningTree(a).marginals(),
        "dioid.torch": lambda: dioid.torch.MatrixTree(x).marginals,
        "SuPar: marginals": lambda: supar.structs.MatrixTree(own).marginals,
        "SuPar: without a graph": without_graph,
    }


def spanning_tree(dtype: str) -> Forms:
    """The peer allows many root children, and takes only float64, which is made beforehand."""
    a, x = scores(SENTENCES, dtype)
    wide = a.astype(np.float64)
    return {
        "dioid": lambda: structures.SpanningTree(a, multiroot=True).best().structures,
        "dioid.torch": lambda: dioid.torch.MatrixTree(x, multiroot=True).decode().structures,
        "ufal.chu_liu_edmonds": lambda: [chu_liu_edmonds(each)[0] for each in wide],
    }


def second_order(query: str, dtype: str) -> Forms:
    """With "gradient", all find the marginals of the siblings too."""
    (a, x), (b, y) = scores(SENTENCES, dtype), scores((*SENTENCES, 41), dtype, 1)

    def form(kind: Any, pair: list[torch.Tensor]) -> Any:
        if query != "gradient":
            return lambda: getattr(kind(pair), query)
        pair = [each.clone().requires_grad_() for each in pair]
        return lambda: torch.autograd.grad(kind(pair).log_partition.sum(), pair)[0]

    forms = {
        "dioid.torch": form(dioid.torch.Dependency2oCRF, [x, y]),
        "SuPar": form(
            supar.structs.Dependency2oCRF, [x.clone(), y.clone()]
        ),  # it turns on requires_grad
    }
    if query == "gradient":
        forms["dioid"] = lambda: structures.SiblingTree(a, b).marginals().arcs
    return forms


def by_torch(segments: torch.Tensor, transitions: torch.Tensor) -> Any:
    """A loop over the tokens, with the transitions as a real matrix product, and autograd."""
    segments = segments.detach().requires_grad_()
    step, window = transitions.exp(), torch.full_like(segments[:, 0], -1e30)
    begun = torch.zeros_like(window[:, :1])
    for starting in segments.unbind(1):  # entry k of the window ends k tokens on
        window = torch.logaddexp(window, begun + starting)
        ended, window = (
            window[:, :1],
            torch.nn.functional.pad(window[:, 1:], (0, 0, 0, 1), value=-1e30),
        )
        top = ended.detach().amax(2, keepdim=True)
        begun = ((ended - top).exp() @ step).log() + top
    return torch.autograd.grad(ended.logsumexp(2).sum(), segments)[0]


def scaled_loops(longest: int, labels: int, weights: Array, step: Array) -> Any:
    """Overwrite `weights` with the marginals, in the probability domain and without a guard.

    Segments that span a token take its scale.
    """
    tokens, back, one = weights.shape[1], step.T.copy(), step.dtype.type(1)
    begun, onward = np.empty((2, tokens + 1, labels), step.dtype)
    inverses, line = np.empty(tokens, step.dtype), np.empty(labels, step.dtype)
    for w in weights:
        begun[0] = 1
        for t in range(tokens):
            scale, total = one, one - one
            line[:] = 0
            for k in range(min(longest, t + 1)):
                scale *= inverses[t - k] if k else one
                for j in range(labels):
                    line[j] += scale * begun[t - k, j] * w[t - k, k, j]
            for j in range(labels):
                total += line[j]
                begun[t + 1, j] = 0
            inverses[t] = one / total
            for i in range(labels):
                ended = line[i] * inverses[t]
                for j in range(labels):
                    begun[t + 1, j] += ended * step[i, j]
        onward[tokens] = 1
        for s in range(tokens - 1, -1, -1):
            scale = one
            line[:] = 0
            for k in range(longest):
                scale *= inverses[s + k] if s + k < tokens else one - one
                after = onward[min(s + k + 1, tokens)]
                for j in range(labels):
                    share = scale * w[s, k, j] * after[j]
                    line[j] += share
                    w[s, k, j] = share * begun[s, j]
            onward[s] = 0
            for j in range(labels):
                own = line[j]
                for i in range(labels):
                    onward[s, i] += own * back[j, i]
    return weights


@cache
def for_sizes(longest: int, labels: int) -> Any:
    inlined = jit(scaled_loops, inline="always")
    return jit(lambda weights, step: inlined(longest, labels, weights, step))


def semi_markov(peer: str, dtype: str) -> Forms:
    (a, x), (b, y) = scores(SEGMENTS, dtype), scores(SEGMENTS[3:] * 2, dtype, 1)
    forms: Forms = {
        "dioid": lambda: structures.SemiMarkov(a, b, by_length=True).marginals().segments,
        "dioid.torch": lambda: dioid.torch.SemiMarkovCRF(x, y, by_length=True).marginals,
    }
    if peer == "PyTorch":
        return forms | {peer: lambda: by_torch(x, y)}
    return forms | {peer: lambda: for_sizes(*SEGMENTS[2:])(np.exp(a), np.exp(b))}


def rows() -> Iterator[Row]:
    row = partial(Row, float64_target=None, absolute=True, epsilons=4000)
    yield row("matrix-tree marginals, 32 × 40", 3, matrix_tree)
    yield row("best spanning tree, 32 × 40", 4, spanning_tree)
    for query, name in ("marginals", "marginals"), ("gradient", "gradient"), ("argmax", "best"):
        yield row(f"second-order {name}, 32 × 40", 30, partial(second_order, query))
    for peer, target in ("PyTorch", 20), ("Numba", 3):
        name = f"semi-Markov marginals, 32 × 100 × 8 × 16, against {peer}"
        yield row(name, target, partial(semi_markov, peer))
