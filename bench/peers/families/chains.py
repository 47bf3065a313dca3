"""The rows for chains against compiled loops, and for sharp or sparse scores against plain."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
import torchcrf

import dioid.torch
from dioid.structures import BinaryTree, Chain, DependencyTree

from ..row import Array, Forms, Row, scores
from .compiled_chains import marginal_forms, viterbi_forms

Shape = tuple[int, int, int]

FEW_TAGS = [(64, 40, 9), (8, 2000, 4)]
MANY_TAGS = [(32, 100, 32), (4, 200, 360)]
SHARP = 10  # the deviation of a trained model's scores
QUERIES: dict[str, Callable[[Any], Any]] = {
    "marginals": lambda model: model.marginals(),
    "entropy": lambda model: model.entropy(),
    "best": lambda model: model.best(),
}
BIO = ["O", *(f"{side}-{kind}" for kind in ("PER", "ORG", "LOC", "MISC") for side in "BI")]


def chain_scores(shape: Shape, dtype: str) -> list[Array]:
    tags = shape[2]
    shapes = shape, (tags, tags), (tags,), (tags,)
    return [scores(each, dtype, seed)[0] for seed, each in enumerate(shapes)]


def marginals(shape: Shape, dtype: str) -> Forms:
    given = chain_scores(shape, dtype)
    return {"dioid": lambda: Chain(*given).marginals()[:2], **marginal_forms(*given)}


def viterbi(shape: Shape, dtype: str) -> Forms:
    given = chain_scores(shape, dtype)
    return {"dioid": lambda: Chain(*given).best().structures, **viterbi_forms(*given)}


def constrained_loss(is_sharp: bool, dtype: str) -> Forms:
    """pytorch-crf has no constraints, so its users write -10,000 into its parameters."""
    allowed: Any = dioid.torch.label_constraints(BIO, "BIO")

    def form(is_ours: bool, deviation: float) -> Callable[[], Any]:
        emissions, *given = (deviation * torch.tensor(a) for a in chain_scores((64, 40, 9), dtype))
        ours = dioid.torch.CRF(9, True, **allowed)
        crf = (ours if is_ours else torchcrf.CRF(9, True)).to(emissions.dtype)
        parameters = crf.transitions, crf.start_transitions, crf.end_transitions
        for parameter, values, is_allowed in zip(parameters, given, allowed.values(), strict=True):
            parameter.data = values.masked_fill(~is_allowed, -1e4)
        tags, mask = ours.to(emissions.dtype).decode_padded(emissions * 1e3), torch.ones(64, 40) > 0
        inputs = emissions.requires_grad_(), *parameters
        return lambda: torch.autograd.grad(-crf(emissions, tags, mask, "token_mean"), inputs)

    if is_sharp:
        return {"dioid.torch": form(True, SHARP), "at deviation 1": form(True, 1)}
    return {"dioid.torch": form(True, 1), "pytorch-crf": form(False, 1)}


def sharp(query: str, kind: Any, shape: Shape, dtype: str) -> Forms:
    plain = chain_scores(shape, dtype) if kind is Chain else [scores(shape, dtype)[0]]
    ask, steep = QUERIES[query], [SHARP * a for a in plain]
    return {"dioid": lambda: ask(kind(*steep)), "at deviation 1": lambda: ask(kind(*plain))}


def left_to_right(query: str, dtype: str) -> Forms:
    emissions, dense, start, _ = chain_scores((1, 400, 929), dtype)
    forward = np.arange(929) - np.arange(929)[:, None]
    banded = np.where((forward >= 0) & (forward < 3), dense, -np.inf)
    ask, first = QUERIES[query], np.where(np.arange(929) == 0, start, -np.inf)
    return {
        "dioid": lambda: ask(Chain(emissions, banded, first)),
        "dense transitions": lambda: ask(Chain(emissions, dense, start)),
    }


def named(shape: tuple[int, ...]) -> str:
    return " × ".join(map(str, shape))


def rows() -> Iterator[Row]:
    row = partial(Row, float64_target=None, absolute=True, epsilons=4000)
    for shape, target in zip(FEW_TAGS + MANY_TAGS, (3, 3, 2.2, 2), strict=True):
        yield row(f"chain marginals, {named(shape)}", target, partial(marginals, shape))
    for shape in FEW_TAGS:
        yield row(f"Viterbi, {named(shape)}", 3, partial(viterbi, shape))
    name = "CRF loss and backward, 64 × 40 × 9, BIO"
    yield row(name, 45, partial(constrained_loss, False))

    own = partial(row, compared=None)
    yield own(f"sharp {name}", 0.75, partial(constrained_loss, True))
    for query, shapes in ("marginals", FEW_TAGS + MANY_TAGS), ("best", FEW_TAGS):
        for shape in shapes:
            forms = partial(sharp, query, Chain, shape)
            yield own(f"sharp {query}, chain {named(shape)}", 0.75, forms)
    for query in QUERIES:
        for name, kind in ("CKY", BinaryTree), ("Eisner", DependencyTree):
            forms = partial(sharp, query, kind, (32, 41, 41))
            yield own(f"sharp {query}, {name} 32 × 40", 0.75, forms)
    for query in "marginals", "best":
        yield own(f"{query}, 400 × 929 in three diagonals", 10, partial(left_to_right, query))
