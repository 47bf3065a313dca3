"""The operators that find structures or score given ones: best, sample, score and counts.

A structure's score is the sum of its parts' scores, so the gradient of `score` is `counts`, which
says how often each part occurs in it.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ... import _native
from ..._rules.shapes import Shape
from ..._rules.structures import STRUCTURES
from .._base.dispatch import Gradients, Operator, define, only_wanted
from .._base.tensors import library
from .schemas import LIKE_SCORES, MODEL, SCORES, Scores, call_if_wanted, new_like_scores, saving


def quantity_total(
    scores: Scores, quantity: Scores, structures: Tensor, lengths: Tensor | None, kind: int
) -> Tensor:
    """Sum `quantity` over the parts of each structure. A missing structure, all -1, gives 0."""
    filled = [
        like.new_zeros(()).expand_as(like) if x is None and like is not None else x
        for x, like in zip(quantity, scores, strict=True)
    ]
    total: Tensor = score(*filled, structures, lengths, kind)
    return total.where(total != -torch.inf, 0)


def _fill_counts(*arguments: Any) -> None:
    *scores, weights, structures, lengths, kind, wanted, results = arguments
    out = only_wanted(results, wanted)
    library.model_score_backward(kind, scores, lengths, structures, weights, out, 0)


def _counts_backward(ctx: Any, *grads: Tensor) -> Gradients:
    (*scores, _, structures, lengths), (wanted,) = ctx.saved_tensors, ctx.options
    grad_weights = None
    if ctx.needs_input_grad[4]:
        quantity = only_wanted(grads, wanted)
        grad_weights = quantity_total(scores, quantity, structures, lengths, ctx.kind)
    return *[None] * len(scores), grad_weights


counts: Operator = define(
    f"model_counts({SCORES}, Tensor? weights, Tensor structures, {MODEL}, {LIKE_SCORES}",
    allocate=new_like_scores,
    fill=_fill_counts,
    differentiable=5,
    save=saving(tensors=7),
    backward=_counts_backward,
)


def _new_scores(*arguments: Any) -> Tensor:
    scores, *_, structures, _lengths, kind = arguments
    has_ranks = structures.ndim > 1 + len(STRUCTURES[kind].structure_shape(arguments))
    result: Tensor = scores.new_empty(size=(scores.shape[0], *structures.shape[1 : 1 + has_ranks]))
    return result


def _score_backward(ctx: Any, grad: Tensor, *_: Tensor) -> Gradients:
    *scores, structures, lengths = ctx.saved_tensors
    wanted = ctx.needs_input_grad[:4]
    return call_if_wanted(counts, wanted, *scores, grad, structures, lengths, ctx.kind)


def _define_score(name: str, flags: int) -> Operator:
    def fill(*arguments: Any) -> None:
        *scores, structures, lengths, kind, out = arguments
        library.model_score(kind, scores, lengths, structures, out, flags)

    return define(
        f"{name}({SCORES}, Tensor structures, {MODEL}) -> Tensor",
        allocate=_new_scores,
        fill=fill,
        differentiable=4,
        save=saving(tensors=6),
        backward=_score_backward,
    )


# A -1 within a structure gives the score -inf in `score`, and is refused by `complete_score`.
score = _define_score("model_score", 0)
complete_score = _define_score("model_complete_score", _native.COMPLETE)


def shapes(scores: Scores, kind: int, ranks: Sequence[int]) -> Sequence[Shape]:
    """Return the shapes of the best scores, of their structures, and of the counts of those."""
    batch = scores[0].shape[0]
    return (batch, *ranks), (batch, *ranks, *STRUCTURES[kind].structure_shape(scores)), (batch,)


def _new_decoding(*arguments: Any) -> tuple[Tensor, ...]:
    *scores, _lengths, kind, ranks = arguments
    best, *integers = shapes(scores, kind, ranks)
    new = scores[0].new_empty
    return new(size=best), *[new(size=shape, dtype=torch.int64) for shape in integers]


def _fill_best(*arguments: Any) -> None:
    *scores, lengths, kind, _ranks, results = arguments
    library.model_best(kind, scores, lengths, *results)


def _save_best(ctx: Any, results: tuple[Tensor, ...], *arguments: Any) -> None:
    (*scores, lengths, ctx.kind, _ranks), (_, structures, _) = arguments, results
    ctx.save_for_backward(*scores, structures.clone(), lengths)  # callers write to the structures


best: Operator = define(
    f"model_best({SCORES}, {MODEL}, int[] ranks) -> (Tensor, Tensor, Tensor)",
    allocate=_new_decoding,
    fill=_fill_best,
    differentiable=4,
    save=_save_best,
    backward=_score_backward,
)


def _new_sample(scores: Tensor, *arguments: Any) -> Tensor:
    *_, kind, _seed = arguments
    structure = STRUCTURES[kind].structure_shape([scores, *arguments])
    return scores.new_empty(size=(scores.shape[0], *structure), dtype=torch.int64)


def _fill_sample(*arguments: Any) -> None:
    *scores, lengths, kind, seed, out = arguments
    library.model_sample(kind, scores, lengths, int(seed), out)


sample: Operator = define(
    f"model_sample({SCORES}, {MODEL}, Tensor seed) -> Tensor",
    allocate=_new_sample,
    fill=_fill_sample,
)
