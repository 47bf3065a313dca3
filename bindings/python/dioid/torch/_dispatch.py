"""Registering kernels and their derivatives with PyTorch's dispatcher.

As operators, they work with everything that traces or wraps tensors. This is what
``torch.library.custom_op`` does, but a plain call enters Python once and not twice, which halves
the time of a small one, and a forward-mode tangent raises where it would be lost.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

Operator: TypeAlias = Callable[..., Any]
Gradients: TypeAlias = Sequence[Tensor | None]

_library = torch.library.Library("dioid", "DEF")
_kernels: dict[Operator, Operator] = {}

_AFTER_AUTOGRAD = torch._C._after_autograd_keyset
_CPU = torch.DispatchKey.CPU


def define(schema: str, allocate: Callable[..., Any], fill: Callable[..., None]) -> Operator:
    """Define an operator. `fill` takes its arguments, and then what `allocate` makes of them."""

    def kernel(*arguments: object) -> object:
        results = allocate(*arguments)
        fill(*arguments, results)
        return results

    name = _library.define(schema)
    _library.impl(name, kernel, "CPU")
    torch.library.register_fake(f"dioid::{name}", allocate, lib=_library)
    operator: Operator = getattr(torch.ops.dioid, name).default
    _kernels[operator] = kernel
    return operator


def define_derivative(
    operator: Any, floats: int, save: Callable[..., None], backward: Callable[..., Gradients]
) -> None:
    """Make an operator differentiable in its first `floats` arguments.

    `save` takes autograd's context, the result and the arguments. `backward` takes the context and
    the results' gradients.
    """
    kernel = _kernels[operator]

    def compute(keys: Any, arguments: Sequence[object]) -> object:
        keys &= _AFTER_AUTOGRAD
        if keys.highestPriorityTypeId() == _CPU:
            return kernel(*arguments)
        with torch._C._AutoDispatchBelowAutograd():
            return operator.redispatch(keys, *arguments)

    def node_forward(ctx: Any, *arguments: object) -> object:
        result = compute(arguments[-1], arguments[:-1])
        save(ctx, result, *arguments[:-1])
        ctx.others = (None,) * (len(arguments) - floats)
        return result

    def node_backward(ctx: Any, *gradients: Tensor) -> Gradients:
        return *backward(ctx, *gradients), *ctx.others

    methods = {"forward": staticmethod(node_forward), "backward": staticmethod(node_backward)}
    node: Any = type(operator.name().replace("::", "_"), (torch.autograd.Function,), methods)

    def with_autograd(keys: Any, *arguments: Any) -> object:
        for x in arguments[:floats]:
            if (x.requires_grad and torch.is_grad_enabled()) or unpack_dual(x).tangent is not None:
                return node.apply(*arguments, keys)
        return compute(keys, arguments)

    _library.impl(operator, with_autograd, "Autograd", with_keyset=True)


def wanted_like(tensors: Sequence[Tensor], wanted: Sequence[bool]) -> tuple[Tensor, ...]:
    """Allocate gradients. An operator returns an empty tensor for one that is not wanted."""
    pairs = zip(tensors, wanted, strict=True)
    return tuple(torch.empty_like(x) if is_wanted else x.new_empty(0) for x, is_wanted in pairs)


def only(gradients: Sequence[Tensor], wanted: Sequence[bool]) -> Gradients:
    return [x if is_wanted else None for x, is_wanted in zip(gradients, wanted, strict=True)]
