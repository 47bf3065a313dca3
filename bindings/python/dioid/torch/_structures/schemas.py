"""What the structures' operators share: parts of their schemas, allocation and saving.

Every operator starts with the four SCORES. A structure with one array of scores passes None for the
last three. OTHERS is four more tensors in the same shapes: a second model's scores, or a quantity
that adds up over the parts. `kind` is the C library's constant for the structure. For a path,
`lengths` holds its topology too: see `layouts`.

An operator that returns tensors LIKE_SCORES computes those that are `wanted`, and leaves the rest
empty. Saved exported programs name these schemas, so they cannot change.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from torch import Tensor

from .._base.dispatch import Gradients, Operator, only_wanted

Scores: TypeAlias = Sequence[Any]

SCORES = "Tensor scores, Tensor? transitions, Tensor? start, Tensor? end"
OTHERS = "Tensor? other0, Tensor? other1, Tensor? other2, Tensor? other3"
MODEL = "Tensor? lengths, int kind"
LIKE_SCORES = "bool[] wanted) -> (Tensor, Tensor, Tensor, Tensor)"

# The `wanted` for a result in the shape of the first scores alone.
FIRST_ONLY = [True, False, False, False]


def new_per_item(scores: Tensor, *_: object) -> Tensor:
    return scores.new_empty(size=scores.shape[:1])


def new_like_scores(*arguments: Any) -> tuple[Tensor, ...]:
    """Allocate a result in the shape of each leading argument that is wanted."""
    scores, wanted = arguments[0], arguments[-1]
    shapes = [arguments[i].shape if is_wanted else (0,) for i, is_wanted in enumerate(wanted)]
    return tuple([scores.new_empty(size=shape) for shape in shapes])


def saving(*, tensors: int) -> Callable[..., None]:
    """Return a `save` for an operator that takes that many tensors, the kind, and any options."""

    def save(ctx: Any, _: object, *arguments: Any) -> None:
        ctx.save_for_backward(*arguments[:tensors])
        ctx.kind, *ctx.options = arguments[tensors:]

    return save


def call_if_wanted(operator: Operator, wanted: Sequence[bool], *arguments: object) -> Gradients:
    """Call an operator whose last argument is `wanted`. The results that are not come as None."""
    if not any(wanted):
        return [None] * len(wanted)
    return only_wanted(operator(*arguments, list(wanted)), wanted)
