"""Small chains and trees, for the tests of the distributions and of the CRF layer."""

import torch
import torchcrf

import dioid.torch
from dioid import structures

KINDS = ["chain", "spans", "labels", "tree", "forest"]
IN_SUPAR = [kind for kind in KINDS if kind != "labels"]
LENGTHS = torch.tensor([4, 1, 3])
# The compiler of PyTorch 2.5 fails on lazy_property, and then runs the code as it is.
IN_ONE_GRAPH = not torch.__version__.startswith("2.5.")


def normal(*shape, seed):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def sample_scores(kind, seed=0, batch=3, words=4):
    if kind == "chain":
        return [normal(batch, words, 3, seed=seed), normal(4, 4, seed=seed + 100)]
    return [normal(batch, words + 1, words + 1, *[2] * (kind == "labels"), seed=seed)]


def build(kind, scores, lengths=LENGTHS, package=dioid.torch):
    if kind == "chain":
        return package.LinearChainCRF(*scores, lengths)
    if kind in ("tree", "forest"):
        return package.DependencyCRF(*scores, lengths, multiroot=kind == "forest")
    return package.ConstituencyCRF(*scores, lengths, **{"label": True} if kind == "labels" else {})


def build_numpy(kind, scores, lengths=LENGTHS):
    a, *rest = [x.detach().numpy() for x in scores]
    if kind == "chain":
        (m,) = rest
        return structures.Chain(a, m[:-1, :-1], m[-1, :-1], m[:-1, -1], lengths=lengths)
    if kind in ("tree", "forest"):
        return structures.DependencyTree(a, lengths=lengths, multiroot=kind == "forest")
    return structures.BinaryTree(a, lengths=lengths)


def tracked(scores):
    return [x.clone().requires_grad_() for x in scores]


def best_value(kind, distribution):
    """The best structure, as `score` takes it."""
    if kind not in ("spans", "labels"):
        return distribution.argmax
    chart = torch.full(distribution.mask.shape, -1)
    for item, spans in enumerate(distribution.argmax):
        for i, j, *label in spans:
            chart[item, i, j] = sum(label)
    return chart if kind == "labels" else chart >= 0


def layers(batch_first=False):
    pair = []
    for kind in dioid.torch.CRF, torchcrf.CRF:
        torch.manual_seed(0)
        pair.append(kind(3, batch_first).double())
    return pair


def layer_inputs(batch_first=False):
    emissions = normal(3, 4, 3, seed=0)
    batch = emissions, normal(3, 4, 3, seed=1).argmax(-1), torch.arange(4) < LENGTHS[:, None]
    return [x if batch_first else x.transpose(0, 1).contiguous() for x in batch]
