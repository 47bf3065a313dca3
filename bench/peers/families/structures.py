"""The rows for chains and trees. Every call starts from the scores, so nothing is cached."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.special
import supar.structs
import torch
import torchcrf
from hmmlearn import _hmmc

import dioid.torch
from dioid import structures

from ..row import Array, Forms, Row, scores

K = 8


@dataclass(frozen=True)
class Work:
    name: str
    classes: tuple[str, Any]  # SuPar's name for it, and the class for NumPy
    shape: tuple[int, int, int]

    def builders(self, dtype: str) -> list[Callable[[], Any]]:
        """Return functions that build the model in dioid, in dioid.torch and in SuPar."""
        name, for_numpy = self.classes
        a, x = scores(self.shape, dtype)
        arrays, tensors = [a], [x]
        if for_numpy is structures.Chain:
            n = self.shape[2]
            b, y = scores((n + 1, n + 1), dtype, 1)
            arrays, tensors = [a, b[:n, :n], b[n, :n], b[:n, n]], [x, y]
        return [
            partial(for_numpy, *arrays),
            partial(getattr(dioid.torch, name), *tensors),
            partial(getattr(supar.structs, name), *[x.clone() for x in tensors]),
        ]


CHAIN = "LinearChainCRF", structures.Chain
SPANS = "ConstituencyCRF", structures.BinaryTree
ARCS = "DependencyCRF", structures.DependencyTree
BATCHES = [
    Work("chain 32 × 100 × 32", CHAIN, (32, 100, 32)),
    Work("CKY 32 × 40", SPANS, (32, 41, 41)),
    Work("Eisner 32 × 40", ARCS, (32, 41, 41)),
]
SENTENCES = [
    Work("chain 100 × 9", CHAIN, (1, 100, 9)),
    Work("CKY 40", SPANS, (1, 41, 41)),
    Work("Eisner 40", ARCS, (1, 41, 41)),
]


def marginals(work: Work, dtype: str) -> Forms:
    model, ours, theirs = work.builders(dtype)

    def by_numpy() -> Any:
        parts = model().marginals()
        return parts.emissions if work.classes is CHAIN else parts

    def without_graph() -> Any:
        distribution = theirs()
        return torch.autograd.grad(distribution.log_partition.sum(), distribution.scores)[0]

    return {
        "dioid": by_numpy,
        "dioid.torch": lambda: ours().marginals,
        "SuPar: marginals": lambda: theirs().marginals,
        "SuPar: without a graph": without_graph,
    }


def entropy(work: Work, dtype: str) -> Forms:
    model, ours, theirs = work.builders(dtype)
    return {
        "dioid": lambda: model().entropy(),
        "dioid.torch": lambda: ours().entropy,
        "SuPar: entropy": lambda: theirs().entropy,
    }


def best(work: Work, k: int | None, dtype: str) -> Forms:
    """SuPar is spared making Python lists, and the graph for a second derivative."""
    model, ours, theirs = work.builders(dtype)

    def by_gradient() -> Any:
        distribution = theirs()
        totals = [distribution.max.sum()] if k is None else distribution.kmax(k).sum(0)
        charts = [torch.autograd.grad(x, distribution.scores, retain_graph=True)[0] for x in totals]
        return torch.stack(charts, 1).nonzero()

    return {
        "dioid": lambda: model().best(k).structures,
        "dioid.torch": lambda: ours().decode(k).structures,
        "SuPar: gradient": by_gradient,
    }


def as_parts(work: Work, k: int | None, result: Array) -> Any:
    """Each structure's sorted places in its scores, from SuPar's rows or from dioid's arrays."""
    batch, _, side = work.shape
    if result.ndim == 2 and result.shape[1] == 4:
        places = result[:, 2] * side + result[:, 3]
    elif work.classes is SPANS:
        places = result[..., 0] * side + result[..., 1]
    else:
        places = (np.arange(result.shape[-1]) * side + result)[result >= 0]
    return np.sort(places.reshape(batch, k or 1, -1))


def layer(decodes: bool, forbids: bool, dtype: str) -> Forms:
    emissions = scores((32, 100, 32), dtype)[1].requires_grad_()
    allowed, mask = scores((32, 32), dtype, 1)[1], torch.ones(32, 100, dtype=torch.bool)
    barred = allowed.masked_fill(scores((32, 32), dtype, 2)[1].argsort(1) % 3 == 0, -1e4)
    tags = dioid.torch.LinearChainCRF(
        emissions, torch.nn.functional.pad(barred, (0, 1, 0, 1))
    ).argmax

    def form(kind: Any, transitions: torch.Tensor) -> Callable[[], Any]:
        torch.manual_seed(0)
        crf = kind(32, batch_first=True).to(emissions.dtype)
        crf.transitions.data = transitions.clone()
        if decodes:
            return torch.no_grad()(lambda: crf.decode(emissions, mask))
        inputs = emissions, *crf.parameters()
        return lambda: torch.autograd.grad(-crf(emissions, tags, mask, "token_mean"), inputs)

    if forbids:
        return {
            "dioid.torch": form(dioid.torch.CRF, barred),
            "all allowed": form(dioid.torch.CRF, allowed),
        }
    return {
        "dioid.torch": form(dioid.torch.CRF, allowed),
        "pytorch-crf": form(torchcrf.CRF, allowed),
    }


def hmm(decodes: bool, _: str) -> Forms:
    """hmmlearn has only float64. Its inputs are converted for it before the timing."""
    logs = scores((32, 100, 32), "float64")[0]
    step = scipy.special.log_softmax(scores((32, 32), "float64", 1)[0], 1)
    start = scipy.special.log_softmax(scores((32,), "float64", 2)[0])
    chain = partial(structures.Chain, logs, step, start)
    frames, moves, first = np.exp(logs), np.exp(step), np.exp(start)
    if decodes:
        return {
            "dioid": lambda: chain().best().structures,
            "hmmlearn": lambda: [_hmmc.viterbi(first, moves, x)[1] for x in logs],
        }

    def by_scaling(x: Array) -> Any:
        _, forward, scales = _hmmc.forward_scaling(first, moves, x)
        return forward * _hmmc.backward_scaling(first, moves, x, scales) / scales[:, None]

    def by_logs(x: Array) -> Any:
        total, forward = _hmmc.forward_log(first, moves, x)
        return np.exp(forward + _hmmc.backward_log(first, moves, x) - total)

    return {
        "dioid": lambda: chain().marginals().emissions,
        "hmmlearn: scaling": lambda: [by_scaling(x) for x in frames],
        "hmmlearn: log": lambda: [by_logs(x) for x in logs],
    }


def rows() -> Iterator[Row]:
    # The peers work with logs in the hundreds, which costs their probabilities as many epsilons.
    row = partial(Row, float64_target=None, absolute=True, epsilons=4000)
    for works, target in (BATCHES, 40), (SENTENCES, 50):
        for work in works:
            yield row(f"marginals, {work.name}", target, partial(marginals, work))
    for name, k, target in ("best", None, 40), (f"{K} best", K, 300):
        for work in BATCHES:
            compared = partial(as_parts, work, k)
            yield row(f"{name}, {work.name}", target, partial(best, work, k), compared=compared)
    for work in BATCHES:
        yield row(f"entropy, {work.name}", 25, partial(entropy, work))
    for name, decodes in ("loss and backward", False), ("decode", True):
        yield row(f"CRF {name}", 25 if decodes else 45, partial(layer, decodes, False))
        yield row(
            f"CRF {name}, a third forbidden", 0.67, partial(layer, decodes, True), compared=None
        )
    for name, decodes in ("forward-backward", False), ("Viterbi", True):
        yield row(f"HMM {name}, in float64", 4, partial(hmm, decodes))
