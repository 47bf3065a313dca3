"""Derivatives past the first.

A first derivative is one C kernel, which autograd cannot look into. To differentiate it, a family
restates it as a formula in differentiable operations, and these functions run autograd on that.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from .dispatch import Gradients


def second_derivatives(
    first: Callable[..., Gradients],
    tensors: Sequence[Tensor],
    needed: Sequence[bool],
    cotangents: Gradients,
) -> Gradients:
    """Differentiate the gradient `first`, which takes `tensors`: the upstream and saved ones."""
    again = torch.is_grad_enabled()
    with torch.enable_grad():
        # Aliases make the derivatives partial, where one of these was computed from another.
        aliases = [x.view_as(x) for x in tensors]
        return _derivatives(first(*aliases), cotangents, aliases, needed, again)


def gradients_of(
    result: Tensor, grad: Tensor, inputs: Sequence[Tensor], wanted: Sequence[bool]
) -> Gradients:
    return _derivatives([result], [grad], inputs, wanted, True)


def _derivatives(
    outputs: Gradients,
    cotangents: Gradients,
    inputs: Sequence[Tensor],
    wanted: Sequence[bool],
    create_graph: bool,
) -> Gradients:
    chosen = [x for x, is_wanted in zip(inputs, wanted, strict=True) if is_wanted]
    live = [
        (y, c)
        for y, c in zip(outputs, cotangents, strict=True)
        if y is not None and c is not None and y.requires_grad
    ]
    if not live:
        return [None] * len(inputs)
    ys, cs = zip(*live, strict=True)
    each = iter(
        torch.autograd.grad(ys, chosen, cs, create_graph=create_graph, materialize_grads=True)
    )
    return [next(each) if is_wanted else None for is_wanted in wanted]
