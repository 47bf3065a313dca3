"""The queries of chains and trees as operators, each with its derivative in terms of the others.

Scores are four tensors, of which all but the first may be None, and so is whatever is like them.
A model's other arguments are the lengths and the kind.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from ... import _native
from ..._rules.structures import structure_shape
from .._base.derivatives import second_derivatives
from .._base.dispatch import Gradients, Operator, define, is_intercepted, is_tracked
from .._base.tensors import library
from . import recurrences as _recurrences

Scores: TypeAlias = Sequence[Any]

_SCORES = "Tensor scores, Tensor? transitions, Tensor? start, Tensor? end"
_OTHERS = "Tensor? other0, Tensor? other1, Tensor? other2, Tensor? other3"
_MODEL = "Tensor? lengths, int kind"
_LIKE_SCORES = "bool[] wanted) -> (Tensor, Tensor, Tensor, Tensor)"
_MULTIPLY = _native.OPERATORS.index("mul")

# The most gradients of transitions, one matrix for each item, that a graph holds on to.
_MOST_KEPT = 1 << 22


def _per_item(scores: Tensor, *_: object) -> Tensor:
    return scores.new_empty(size=scores.shape[:1])


def _like_scores(*arguments: Any) -> tuple[Tensor, ...]:
    shapes = [arguments[i].shape if wanted else (0,) for i, wanted in enumerate(arguments[-1])]
    return tuple([arguments[0].new_empty(size=shape) for shape in shapes])


def _chosen(tensors: Gradients, wanted: Sequence[bool]) -> list[Tensor | None]:
    return [x if wanted[i] else None for i, x in enumerate(tensors)]


def _saving(count: int) -> Callable[..., None]:
    """The first `count` arguments are tensors, and the next is the kind."""

    def save(ctx: Any, _: object, *arguments: Any) -> None:
        ctx.save_for_backward(*arguments[:count])
        ctx.kind, ctx.options = arguments[count], arguments[count + 1 :]

    return save


def _if_wanted(operator: Operator, wanted: Sequence[bool], *arguments: object) -> Gradients:
    return (
        _chosen(operator(*arguments, list(wanted)), wanted) if any(wanted) else [None] * len(wanted)
    )


def _weighted_marginals(ctx: Any, scores: Scores, grad: Tensor, first: int) -> Gradients:
    """As the gradient of the four inputs from `first` on. The last saved tensor is the lengths."""
    wanted = ctx.needs_input_grad[first : first + 4]
    return _if_wanted(marginals, wanted, *scores, grad, None, ctx.saved_tensors[-1], ctx.kind)


def _weighted_covariance(ctx: Any, quantity: Scores, weights: Tensor | None) -> Gradients:
    *scores, lengths = ctx.saved_tensors
    arguments = *scores[:4], *quantity, weights, lengths, ctx.kind
    return _if_wanted(_covariance, ctx.needs_input_grad[:4], *arguments)


log_partition: Operator = define(
    f"model_log_partition({_SCORES}, {_MODEL}) -> Tensor",
    _per_item,
    lambda *a: library.model_log_partition(a[5], a[:4], a[4], a[6]),
    4,
    _saving(5),
    lambda ctx, grad: _weighted_marginals(ctx, ctx.saved_tensors[:4], grad, 0),
)


def _total(scores: Scores, quantity: Scores, *rest: object) -> Tensor:
    """Of the quantity over given structures, where "no structure" has 0."""
    first = scores[0].new_zeros(()).expand_as(scores[0]) if quantity[0] is None else quantity[0]
    total: Tensor = _score(first, *quantity[1:], *rest)
    return total.where(total != -torch.inf, 0)


def _marginals_backward(ctx: Any, *grads: Tensor) -> Gradients:
    *scores, weights, structures, lengths = ctx.saved_tensors
    quantity, of_weights = _chosen(grads, ctx.options[0]), None
    if ctx.needs_input_grad[4]:
        of_weights = _mean(*scores, *quantity, lengths, ctx.kind)
        if structures is not None:
            of_weights = of_weights - _total(scores, quantity, structures, lengths, ctx.kind)
    return *_weighted_covariance(ctx, quantity, weights), of_weights


def _fill_marginals(*a: Any) -> None:
    (weights, structures, lengths, kind, wanted, results), scores = a[4:], a[:4]
    out = _chosen(results, wanted)
    library.model_marginals(kind, scores, lengths, weights, out, None, 0)
    if structures is not None:
        library.model_score_backward(
            kind, scores, lengths, structures, -weights, out, _native.ACCUMULATE
        )


# With structures, their parts are subtracted, which makes it the gradient of a loss.
marginals: Operator = define(
    f"model_marginals({_SCORES}, Tensor? weights, Tensor? structures, {_MODEL}, {_LIKE_SCORES}",
    _like_scores,
    _fill_marginals,
    5,
    _saving(7),
    _marginals_backward,
)


def _save_likelihood(ctx: Any, result: Tensor, *a: Any) -> None:
    ctx.save_for_backward(*a[:5], result == -torch.inf, a[5])
    ctx.kind = a[6]


def _likelihood_backward(ctx: Any, grad: Tensor) -> Gradients:
    *scores, structures, is_impossible, lengths = ctx.saved_tensors
    arguments = *scores, -grad.masked_fill(is_impossible, 0), structures, lengths, ctx.kind
    return _if_wanted(marginals, ctx.needs_input_grad[:4], *arguments)


_log_likelihood: Operator = define(
    f"model_log_likelihood({_SCORES}, Tensor structures, {_MODEL}) -> Tensor",
    _per_item,
    lambda *a: library.model_log_probability(a[6], a[:4], a[5], a[4], a[7], _native.COMPLETE),
    4,
    _save_likelihood,
    _likelihood_backward,
)


class _LikelihoodWithGradient(torch.autograd.Function):
    """Finds each item's gradient along with its likelihood, which saves a second inside pass."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        *scores, structures, lengths, kind = arguments
        first, *shared = scores
        result = _per_item(first)
        shapes = [first.shape, *[x if x is None else (len(first), *x.shape) for x in shared]]
        ctx.gradients = [
            first.new_empty(size=shape) if wanted else None
            for shape, wanted in zip(shapes, ctx.needs_input_grad, strict=False)
        ]
        library.model_log_probability_backward(
            kind, scores, lengths, structures, None, ctx.gradients, result, _native.COMPLETE
        )
        _save_likelihood(ctx, result, *arguments)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        if torch.is_grad_enabled() or is_intercepted((grad,)):  # the kept gradients have no graph
            return *_likelihood_backward(ctx, grad), None, None, None
        totals = [
            None if own is None else _weighted_sum(grad, own, x)
            for own, x in zip(ctx.gradients, ctx.saved_tensors, strict=False)
        ]
        return *totals, None, None, None


def _weighted_sum(weights: Tensor, per_item: Tensor, like: Tensor) -> Tensor:
    """Sum over the items if `like` has no dimension for them. A weight of 0 cancels a NaN."""
    total = like.new_empty(size=like.shape)
    spread = weights.as_strided(per_item.shape, (weights.stride(0), *[0] * (per_item.ndim - 1)))
    library.binary_backward(_MULTIPLY, like, per_item, spread, total, None)
    return total


def log_likelihood(scores: Scores, structures: Tensor, lengths: Tensor | None, kind: int) -> Tensor:
    """Of one structure for each item. A chain's other scores are those of the whole batch."""
    arguments = *scores, structures, lengths, kind
    is_plain = not is_intercepted(arguments) and is_tracked(scores)
    if is_plain and (scores[1] is None or len(scores[0]) * scores[1].numel() <= _MOST_KEPT):
        result: Tensor = _LikelihoodWithGradient.apply(*arguments)
    else:
        result = _log_likelihood(*arguments)
    return result


def _save_ratio(ctx: Any, result: Tensor, *a: Any) -> None:
    ctx.save_for_backward(*a[:8], result.isinf(), a[8])
    ctx.kind = a[9]


def _ratio_backward(ctx: Any, grad: Tensor) -> Gradients:
    *scores, is_constant, _ = ctx.saved_tensors
    grad = grad.masked_fill(is_constant, 0)
    return [
        *_weighted_marginals(ctx, scores[:4], -grad, 0),
        *_weighted_marginals(ctx, scores[4:], grad, 4),
    ]


log_ratio: Operator = define(
    f"model_log_ratio({_SCORES}, {_OTHERS}, {_MODEL}) -> Tensor",
    _per_item,
    lambda *a: library.model_log_ratio(a[9], a[:4], a[8], a[4:8], a[10]),
    8,
    _save_ratio,
    _ratio_backward,
)

_mean: Operator = define(
    f"model_mean({_SCORES}, {_OTHERS}, {_MODEL}) -> Tensor",
    _per_item,
    lambda *a: library.model_moments(a[9], a[:4], a[8], a[4:8], a[10], None),
    8,
    _saving(9),
    lambda ctx, grad: [
        *_weighted_covariance(ctx, ctx.saved_tensors[4:8], grad),
        *_weighted_marginals(ctx, ctx.saved_tensors[:4], grad, 4),
    ],
)


def _written_covariance(ctx: Any, inputs: Scores) -> Gradients:
    """Of the scores, the quantity and the weights."""
    scores = [
        x if x is None or x.requires_grad else x.detach().requires_grad_() for x in inputs[:4]
    ]
    quantity, weights = inputs[4:8], inputs[8]

    def gradient(total: Tensor) -> list[Any]:
        given = [x for x in scores if x is not None]
        found = iter(torch.autograd.grad(total, given, create_graph=True, materialize_grads=True))
        return [x if x is None else next(found) for x in scores]

    totals = _recurrences.log_partition(scores, ctx.saved_tensors[-1], ctx.kind)
    present = gradient(totals.sum())
    weighted = present if weights is None else gradient((totals * weights).sum())
    terms = [
        (weighted[i] * x.where(present[i] != 0, 0)).sum()
        for i, x in enumerate(quantity)
        if x is not None
    ]
    return gradient(torch.stack(terms).sum())


def _by_formula(formula: Callable[[Any, Scores], Gradients]) -> Callable[..., Gradients]:
    """Return the backward pass of a gradient of nine tensors, which `formula` computes slowly."""

    def backward(ctx: Any, *grads: Tensor) -> Gradients:
        inputs = ctx.saved_tensors[:9]
        given = [i for i, x in enumerate(inputs) if x is not None]
        outputs = [i for i, wanted in enumerate(ctx.options[-1]) if wanted]

        def spread(values: Scores) -> list[Any]:
            return [values[given.index(i)] if i in given else None for i in range(9)]

        def written(*aliases: Tensor) -> Gradients:
            results = formula(ctx, spread(aliases))
            return [results[i] for i in outputs]

        needed = [ctx.needs_input_grad[i] for i in given]
        tensors, cotangents = [inputs[i] for i in given], [grads[i] for i in outputs]
        return spread(second_derivatives(written, tensors, needed, cotangents))

    return backward


_covariance: Operator = define(
    f"model_covariance({_SCORES}, {_OTHERS}, Tensor? weights, {_MODEL}, {_LIKE_SCORES}",
    _like_scores,
    lambda *a: library.model_covariance(a[10], a[:4], a[9], a[4:8], a[8], _chosen(a[12], a[11])),
    9,
    _saving(10),
    _by_formula(_written_covariance),
)


def _written_surprise_gradient(ctx: Any, inputs: Scores) -> Gradients:
    """The two sets of scores have None in the same places, unless it is the entropy."""
    p, q, grad, (name, wanted) = inputs[:4], inputs[4:8], inputs[8], ctx.options
    model = ctx.saved_tensors[-1], ctx.kind
    with torch.no_grad():
        is_constant = log_partition(*p, *model) == -torch.inf
        is_constant |= surprise(*p, *q, *model, name) == torch.inf
    grad = grad.masked_fill(is_constant, 0)
    if name == "kl_divergence":
        quantity: Scores = [u if u is None else u - s for s, u in zip(p, q, strict=True)]
    else:
        quantity = p if name == "entropy" else q
    of_p = _if_wanted(_covariance, wanted[:4], *p, *quantity, -grad, *model)
    ours, theirs = (_if_wanted(marginals, wanted[4:], *x, grad, None, *model) for x in (p, q))
    return *of_p, *[
        None if a is None or b is None else a - b for a, b in zip(theirs, ours, strict=True)
    ]


def _fill_surprise_gradient(*a: Any) -> None:
    grad, lengths, kind, name, wanted, results = a[8:]
    out = _chosen(results, wanted)
    arguments = [grad, out[:4]] if name == "entropy" else [a[4:8], grad, out[:4], out[4:]]
    getattr(library, f"model_{name}_backward")(kind, a[:4], lengths, *arguments)


_surprise_gradient: Operator = define(
    f"model_surprise_backward({_SCORES}, {_OTHERS}, Tensor grad, {_MODEL}, str name, "
    f"bool[] wanted) -> ({', '.join(['Tensor'] * 8)})",
    _like_scores,
    _fill_surprise_gradient,
    9,
    _saving(10),
    _by_formula(_written_surprise_gradient),
)


def _fill_surprise(*a: Any) -> None:
    lengths, kind, name, out = a[8:]
    others = [] if name == "entropy" else [a[4:8]]
    getattr(library, f"model_{name}")(kind, a[:4], lengths, *others, out)


def _surprise_backward(ctx: Any, grad: Tensor) -> Gradients:
    *tensors, lengths = ctx.saved_tensors
    arguments = *tensors, grad, lengths, ctx.kind, *ctx.options
    return _if_wanted(_surprise_gradient, ctx.needs_input_grad[:8], *arguments)


# Its name is "entropy", "cross_entropy" or "kl_divergence".
surprise: Operator = define(
    f"model_surprise({_SCORES}, {_OTHERS}, {_MODEL}, str name) -> Tensor",
    _per_item,
    _fill_surprise,
    8,
    _saving(9),
    _surprise_backward,
)


def _counts_backward(ctx: Any, *grads: Tensor) -> Gradients:
    *scores, _, structures, lengths = ctx.saved_tensors
    quantity, wanted = _chosen(grads, ctx.options[0]), ctx.needs_input_grad[4]
    return *[None] * 4, _total(scores, quantity, structures, lengths, ctx.kind) if wanted else None


counts: Operator = define(
    f"model_counts({_SCORES}, Tensor? weights, Tensor structures, {_MODEL}, {_LIKE_SCORES}",
    _like_scores,
    lambda *a: library.model_score_backward(a[7], a[:4], a[6], a[5], a[4], _chosen(a[9], a[8]), 0),
    5,
    _saving(7),
    _counts_backward,
)


def _score_backward(ctx: Any, grad: Tensor, *_: Tensor) -> Gradients:
    *scores, structures, lengths = ctx.saved_tensors
    return _if_wanted(
        counts, ctx.needs_input_grad[:4], *scores, grad, structures, lengths, ctx.kind
    )


def _new_scores(*a: Any) -> Tensor:
    scores, structures = a[0], a[4]
    ranked = structures.ndim > 1 + len(structure_shape(a[6], scores.shape))
    result: Tensor = scores.new_empty(size=(scores.shape[0], *structures.shape[1 : 1 + ranked]))
    return result


def _define_score(name: str, flags: int) -> Operator:
    return define(
        f"{name}({_SCORES}, Tensor structures, {_MODEL}) -> Tensor",
        _new_scores,
        lambda *a: library.model_score(a[6], a[:4], a[5], a[4], a[7], flags),
        4,
        _saving(6),
        _score_backward,
    )


# A -1 among the structures gives the score -inf in the first, and is refused in the second.
_score = _define_score("model_score", 0)
complete_score = _define_score("model_complete_score", _native.COMPLETE)


def _new_structures(scores: Tensor, kind: int, ranks: Sequence[int]) -> Tensor:
    shape = scores.shape[0], *ranks, *structure_shape(kind, scores.shape)
    return scores.new_empty(size=shape, dtype=torch.int64)


def _new_decoding(*a: Any) -> tuple[Tensor, ...]:
    scores, (kind, ranks) = a[0], a[5:]
    return (
        scores.new_empty(size=(scores.shape[0], *ranks)),
        _new_structures(scores, kind, ranks),
        scores.new_empty(size=scores.shape[:1], dtype=torch.int64),
    )


def _save_best(ctx: Any, results: tuple[Tensor, ...], *a: Any) -> None:
    ctx.save_for_backward(*a[:4], results[1].clone(), a[4])  # callers write to the structures
    ctx.kind = a[5]


best: Operator = define(
    f"model_best({_SCORES}, {_MODEL}, int[] ranks) -> (Tensor, Tensor, Tensor)",
    _new_decoding,
    lambda *a: library.model_best(a[5], a[:4], a[4], *a[7]),
    4,
    _save_best,
    _score_backward,
)

sample: Operator = define(
    f"model_sample({_SCORES}, {_MODEL}, Tensor seed) -> Tensor",
    lambda *a: _new_structures(a[0], a[5], ()),
    lambda *a: library.model_sample(a[5], a[:4], a[4], int(a[6]), a[7]),
    0,
    lambda *_: None,
    lambda *_: [],
)
