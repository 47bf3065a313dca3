"""Registering kernels and their derivatives with PyTorch's dispatcher.

As operators, they work with everything that traces or wraps tensors. This is what
``torch.library.custom_op`` does, with two differences. A call that nothing intercepts skips the
dispatcher, which would take longer than a small kernel. And a forward-mode tangent raises an error,
where ``custom_op`` would silently drop it.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch._C import _dispatch_keys, _dispatch_tls_local_include_set
from torch.autograd import forward_ad
from torch.compiler import is_compiling
from torch.overrides import has_torch_function

Operator: TypeAlias = Callable[..., Any]
Gradients: TypeAlias = Sequence[Tensor | None]

_library = torch.library.Library("dioid", "DEF")


def _key_bits(*names: str) -> int:
    keys = [torch.DispatchKeySet(getattr(torch.DispatchKey, name)) for name in names]
    return reduce(or_, keys).raw_repr()


# Every key but those of a plain call: modes, subclasses, transforms, tracers, lazy views.
_INTERCEPTING = ~_key_bits("CPU", "AutogradCPU", "AutocastCPU", "ADInplaceOrView", "BackendSelect")


def is_intercepted(arguments: tuple[object, ...]) -> bool:
    """Return whether a compiler, mode, subclass or transform has to see a call on `arguments`.

    If so, the call must go through the dispatcher, and the tensors may have no data to read.
    """
    if is_compiling() or has_torch_function(arguments):
        return True
    keys = _dispatch_tls_local_include_set().raw_repr()
    for x in arguments:
        if isinstance(x, Tensor):
            keys |= _dispatch_keys(x).raw_repr()
    return keys & _INTERCEPTING != 0


def is_tracked(tensors: Sequence[Any]) -> bool:
    """Return whether autograd has to record a call on these tensors, which may include None."""
    if torch.is_grad_enabled():
        for x in tensors:
            if x is not None and x.requires_grad:
                # enable_grad does not undo inference mode.
                return is_compiling() or not torch.is_inference_mode_enabled()
    return forward_ad._current_level >= 0


def define(
    schema: str,
    *,
    allocate: Callable[..., Any],
    fill: Callable[..., object],
    differentiable: int = 0,
    save: Callable[..., None] = lambda *_: None,
    backward: Callable[..., Gradients] = lambda *_: [],
) -> Operator:
    """Register the operator ``torch.ops.dioid.<name>``, and return a function that calls it.

    allocate(*arguments)            returns the empty results
    fill(*arguments, results)       computes the results, with the C library
    differentiable                  is the number of leading arguments that have a gradient
    save(ctx, results, *arguments)  keeps in autograd's context what `backward` needs
    backward(ctx, *gradients)       maps the results' gradients to those of the leading arguments
    """

    def kernel(*arguments: object) -> object:
        results = allocate(*arguments)
        fill(*arguments, results)
        return results

    def fake(*arguments: object) -> object:
        """Refuse mixed devices: one meta tensor leads here, and the result would be garbage."""
        if len({x.device for x in arguments if isinstance(x, Tensor)}) > 1:
            raise RuntimeError(f"the tensors of dioid::{name} are on different devices")
        return allocate(*arguments)

    name = _library.define(schema)
    _library.impl(name, kernel, "CPU")
    torch.library.register_fake(f"dioid::{name}", fake, lib=_library)
    operator = getattr(torch.ops.dioid, name).default

    def node_forward(ctx: Any, *arguments: Any) -> object:
        """The last argument is the function that computes the result from the others."""
        arguments, compute = arguments[:-1], arguments[-1]
        result = compute(*arguments)
        save(ctx, result, *arguments)
        ctx.others = (None,) * (len(arguments) + 1 - differentiable)
        return result

    def node_backward(ctx: Any, *gradients: Tensor) -> Gradients:
        return *backward(ctx, *gradients), *ctx.others

    methods = {"forward": staticmethod(node_forward), "backward": staticmethod(node_backward)}
    node: Any = type(f"dioid_{name}", (torch.autograd.Function,), methods)

    def below_autograd(*arguments: object) -> object:
        with torch._C._AutoDispatchBelowAutograd():
            return operator(*arguments)

    def with_autograd(*arguments: object) -> object:
        if is_tracked(arguments[:differentiable]):
            return node.apply(*arguments, below_autograd)
        return below_autograd(*arguments)

    def call(*arguments: object) -> object:
        if is_intercepted(arguments):
            return operator(*arguments)
        if is_tracked(arguments[:differentiable]):
            return node.apply(*arguments, kernel)
        return kernel(*arguments)

    _library.impl(operator, with_autograd, "Autograd")
    return call


def new_gradients(tensors: Sequence[Tensor], wanted: Sequence[bool]) -> tuple[Tensor, ...]:
    """Allocate gradients. An operator returns an empty tensor for one that is not wanted."""
    return tuple(
        [torch.empty_like(x) if wanted[i] else x.new_empty(0) for i, x in enumerate(tensors)]
    )


def only_wanted(gradients: Gradients, wanted: Sequence[bool]) -> Gradients:
    """Replace the gradients that are not wanted with None."""
    return [x if wanted[i] else None for i, x in enumerate(gradients)]
