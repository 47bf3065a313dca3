"""The rows for products of semiring elements, alone and inside SuPar's parser."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from supar.structs import ConstituencyCRF, Dependency2oCRF, DependencyCRF, LinearChainCRF
from supar.structs import semiring as supar

import dioid
import dioid.torch
from dioid.torch import semirings

from ..row import Forms, Row, scores


def kbest_product(dtype: str) -> Forms:
    a, b = (-np.sort(scores((32768, 8), dtype, seed)[0]) + 10 for seed in (0, 1))
    x, y, semiring = torch.tensor(a), torch.tensor(b), semirings.KMaxSemiring(8)
    return {
        "dioid": lambda: dioid.semiring_mul(a.T, b.T, "kbest").T,
        "dioid.torch": lambda: semiring.mul(x, y),
        "PyTorch: add and topk": lambda: (x[:, :, None] + y[:, None]).flatten(1).topk(8).values,
    }


def dependency_crf(ours: Any, theirs: Any) -> Callable[[str], Forms]:
    def forms(dtype: str) -> Forms:
        trees = DependencyCRF(scores((32, 41, 41), dtype)[1])
        return {
            "dioid.torch": lambda: trees.forward(ours),
            "SuPar: its own class": lambda: trees.forward(theirs),
        }

    return forms


def training_step(build: Callable[..., Any], *shapes: tuple[int, ...]) -> Callable[[str], Forms]:
    """The log partition and its gradients, by one of SuPar's own loops."""

    def forms(dtype: str) -> Forms:
        leaves = [scores(shape, dtype)[1].requires_grad_() for shape in shapes]
        model = build(*leaves)

        def both_passes(semiring: Any) -> Any:
            return torch.autograd.grad(model.forward(semiring).sum(), leaves)

        return {
            "dioid.torch": lambda: both_passes(semirings.LogSemiring),
            "SuPar: its own class": lambda: both_passes(supar.LogSemiring),
        }

    return forms


def training_rows() -> Iterator[Row]:
    arcs = (32, 41, 41)
    for name, forms in [
        ("chain 32 × 100 × 32", training_step(LinearChainCRF, (32, 100, 32), (33, 33))),
        ("chain 8 × 20 × 9", training_step(LinearChainCRF, (8, 20, 9), (10, 10))),
        ("CKY 32 × 40", training_step(ConstituencyCRF, arcs)),
        ("Eisner 32 × 40", training_step(DependencyCRF, arcs)),
        ("second order 32 × 40", training_step(lambda *x: Dependency2oCRF(x), arcs, (*arcs, 41))),
    ]:
        # In SuPar's loops a marginal has the rounding error of the log partition.
        yield Row(f"LogSemiring in SuPar's {name}", 1, forms, None, absolute=True, epsilons=2000)


def rows() -> Iterator[Row]:
    for name, target, forms in [
        ("8-best product, 32768 lists", 25, kbest_product),
        (
            "SuPar, 32 × 40 words, log partition",
            1,
            dependency_crf(semirings.LogSemiring, supar.LogSemiring),
        ),
        (
            "SuPar, 32 × 40 words, 8 best",
            5,
            dependency_crf(semirings.KMaxSemiring(8), supar.KMaxSemiring(8)),
        ),
    ]:
        yield Row(name, target, forms, float64_target=None)
    yield from training_rows()
