"""Registering kernels and their derivatives with PyTorch's dispatcher.

As operators, they work with everything that traces or wraps tensors. This is what
``torch.library.custom_op`` does, with two differences. A call that nothing intercepts skips the
dispatcher, which would take longer than a small kernel. And a forward-mode tangent raises an error,
where ``custom_op`` would silently drop it.
"""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.compiler import is_compiling, is_dynamo_compiling
from torch.overrides import has_torch_function

from ..._native import NEW
from . import internals
from .host import library
from .transforms import transformable

Operator: TypeAlias = Callable[..., Any]
Gradients: TypeAlias = Sequence[Tensor | None]

_library = torch.library.Library("dioid", "DEF")

# What `define` has returned, by name, for the formulas that operators' own modules import.
defined = SimpleNamespace()


def is_intercepted(arguments: tuple[object, ...]) -> bool:
    """Return whether a compiler, mode, subclass or transform has to see a call on `arguments`.

    If so, the call must go through the dispatcher, and the tensors may have no data to read.
    """
    if is_compiling():
        return True
    if library.are_plain(arguments):
        return False
    return has_torch_function(arguments) or internals.has_intercepting_keys(arguments)


def is_tracked(tensors: Sequence[Any]) -> bool:
    """Return whether autograd has to record a call on these tensors, which may include None."""
    if torch.is_grad_enabled():
        for x in tensors:
            if x is not None and x.requires_grad:
                # enable_grad does not undo inference mode.
                return is_compiling() or not torch.is_inference_mode_enabled()
    return not is_dynamo_compiling() and internals.dual_level() >= 0


def needs_only_a_node(x: Tensor, y: Tensor) -> bool:
    """Return whether autograd is all that keeps a call on these two from being plain."""
    return (
        not is_dynamo_compiling()
        and isinstance(x, Tensor)
        and isinstance(y, Tensor)
        and (x.requires_grad or y.requires_grad)
        and (dtype := x.dtype) is y.dtype
        and (dtype is torch.float32 or dtype is torch.float64)
        and torch.is_grad_enabled()
        and not torch.is_inference_mode_enabled()
        and library.are_plain((x, y))
    )


def _filling(allocate: Callable[..., Any], fill: Any) -> Callable[..., Any]:
    def kernel(*arguments: object) -> object:
        results = allocate(*arguments)
        fill(*arguments, results)
        return results

    return kernel


def _in_promised_layout(
    allocate: Callable[..., Any], compute: Callable[..., Any]
) -> Callable[..., Any]:
    """Compiled code relies on the strides that `allocate` showed it. The extension's differ only
    for some inputs that are broadcast or sliced."""

    def laid_out(promised: Tensor, result: Tensor) -> Tensor:
        return result if result.stride() == promised.stride() else promised.copy_(result)

    def kernel(*arguments: object) -> object:
        promised, results = allocate(*arguments), compute(*arguments)
        if isinstance(promised, Tensor):
            return laid_out(promised, results)
        return tuple(map(laid_out, promised, results))

    return kernel


def define(
    schema: str,
    *,
    allocate: Callable[..., Any],
    fill: Callable[..., object] | None = None,
    compute: Callable[..., Any] | None = None,
    differentiable: int = 0,
    save: Callable[..., None] = lambda *_: None,
    backward: Callable[..., Gradients] = lambda *_: [],
) -> Operator:
    """Register the operator ``torch.ops.dioid.<name>``, and return a function that calls it.

    allocate(*arguments)            returns the empty results
    fill(*arguments, results)       computes the results, with the C library
    compute(*arguments)             in place of `fill`: has the extension allocate the results too,
                                    so that only calls through the dispatcher need `allocate`
    differentiable                  is the number of leading arguments that have a gradient
    save(ctx, results, *arguments)  keeps in autograd's context what `backward` needs
    backward(ctx, *gradients)       maps the results' gradients to those of the leading arguments
    """

    kernel = compute or _filling(allocate, fill)

    def fake(*arguments: object) -> object:
        """Refuse mixed devices: one meta tensor leads here, and the result would be garbage."""
        if len({x.device for x in arguments if isinstance(x, Tensor)}) > 1:
            raise RuntimeError(f"the tensors of dioid::{name} are on different devices")
        return allocate(*arguments)

    name = _library.define(schema)
    _library.impl(name, _in_promised_layout(allocate, compute) if compute else kernel, "CPU")
    torch.library.register_fake(f"dioid::{name}", fake, lib=_library)
    operator = getattr(torch.ops.dioid, name).default

    def node_forward(ctx: Any, *arguments: Any) -> object:
        """The last argument is the function that computes the result from the others."""
        arguments, run = arguments[:-1], arguments[-1]
        result = run(*arguments)
        save(ctx, result, *arguments)
        ctx.others = (None,) * (len(arguments) + 1 - differentiable)
        return result

    def node_backward(ctx: Any, *gradients: Tensor) -> Gradients:
        return *backward(ctx, *gradients), *ctx.others

    methods = {"forward": staticmethod(node_forward), "backward": staticmethod(node_backward)}
    node: Any = type(f"dioid_{name}", (torch.autograd.Function,), methods)

    def below_autograd(*arguments: object) -> object:
        with internals.below_autograd():
            return operator(*arguments)

    def with_autograd(*arguments: object) -> object:
        if is_tracked(arguments[:differentiable]):
            return node.apply(*arguments, below_autograd)
        return below_autograd(*arguments)

    def call(*arguments: object) -> object:
        if is_intercepted(arguments):
            if differentiable and not is_dynamo_compiling() and internals.is_under_func_grad():
                return under_transforms(*arguments)
            return operator(*arguments)
        if is_tracked(arguments[:differentiable]):
            return record(*arguments, kernel)
        return kernel(*arguments)

    record = internals.plain_apply(node)
    under_transforms = transformable(name, operator, call, differentiable, save, backward)

    _library.impl(operator, with_autograd, "Autograd")
    setattr(defined, name, call)
    return call


def new_gradients(tensors: Sequence[Tensor], wanted: Sequence[bool]) -> tuple[Tensor, ...]:
    """Allocate gradients. An operator returns an empty tensor for one that is not wanted."""
    return tuple(
        [torch.empty_like(x) if wanted[i] else x.new_empty(0) for i, x in enumerate(tensors)]
    )


def asked_for(wanted: Sequence[bool]) -> list[Any]:
    """Return the outputs that have the extension allocate the wanted gradients."""
    return [NEW if is_wanted else None for is_wanted in wanted]


def or_empty(results: Sequence[Tensor | None] | None, *dtypes: torch.dtype) -> tuple[Tensor, ...]:
    """Put an empty tensor for each result that is absent, since an operator returns no None."""
    given = results or [None] * len(dtypes)
    return tuple(
        [
            internals.empty_strided((0,), (1,), dtypes[i]) if x is None else x
            for i, x in enumerate(given)
        ]
    )


def only_wanted(gradients: Gradients, wanted: Sequence[bool]) -> Gradients:
    """Replace the gradients that are not wanted with None."""
    return [x if wanted[i] else None for i, x in enumerate(gradients)]
