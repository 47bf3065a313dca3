"""All that dioid takes from PyTorch under private names. Each has no public name, or a slow one."""

from collections.abc import Callable
from functools import partial, reduce
from operator import or_
from typing import Any

import torch
from torch import Tensor
from torch._C import _dispatch_keys, _dispatch_tls_local_include_set, _functorch
from torch.autograd import forward_ad

# True under torch.jit.trace. The public torch.jit.is_tracing adds two Python calls, and the
# compiler knows this one, but not _is_tracing.
is_tracing: Callable[[], object] = getattr(torch._C, "_get_tracing_state", lambda: None)

# The level of forward-mode differentiation, or -1.
dual_level: Callable[[], int] = partial(vars(forward_ad).__getitem__, "_current_level")

below_autograd: Callable[[], Any] = torch._C._AutoDispatchBelowAutograd

# In a backward pass: whether its graph is retained for another.
retains_graph: Callable[[], bool] = getattr(
    torch._C._autograd, "_get_current_graph_task_keep_graph", lambda: True
)

# An assertion on a tensor's value that compilers keep.
assert_in_graph: Callable[[Tensor, str], None] = torch._assert_async

# (function, result) for each kind of mode or transform, when none is in force.
UNOBSERVED = (
    (torch._C._is_torch_function_mode_enabled, False),
    (torch._C._len_torch_dispatch_stack, 0),
    (torch._C._are_functorch_transforms_active, False),
    (getattr(torch._C, "_is_tracing", bool), False),
    (dual_level, -1),
)

# empty_strided(shape, strides, dtype) on the CPU. It is the allocator of the code that inductor
# writes, and takes a third of the time of torch.empty_strided.
empty_strided: Callable[..., Tensor] = torch._C._dynamo.guards._empty_strided_cpu  # type: ignore[attr-defined,unused-ignore]


def _key_bits(*names: str) -> int:
    keys = [torch.DispatchKeySet(getattr(torch.DispatchKey, name)) for name in names]
    return reduce(or_, keys).raw_repr()


# Every key but those of a plain call: modes, subclasses, transforms, tracers, lazy views.
_INTERCEPTING = ~_key_bits("CPU", "AutogradCPU", "AutocastCPU", "ADInplaceOrView", "BackendSelect")


def has_intercepting_keys(arguments: tuple[object, ...]) -> bool:
    """Return whether the dispatcher would take a call on `arguments` through more than autograd."""
    keys = _dispatch_tls_local_include_set().raw_repr()
    for x in arguments:
        if isinstance(x, Tensor):
            keys |= _dispatch_keys(x).raw_repr()
    return keys & _INTERCEPTING != 0


def is_under_func_grad() -> bool:
    """Return whether ``torch.func.grad``, ``vjp`` or ``jacrev`` is among the running transforms."""
    stack = _functorch.get_interpreter_stack() or ()
    return any(transform.key() == _functorch.TransformType.Grad for transform in stack)


def plain_apply(function: type[torch.autograd.Function]) -> Callable[..., Any]:
    """Return ``function.apply`` without the Python in it, which only serves ``torch.func``."""
    apply: Callable[..., Any] = super(torch.autograd.Function, function).apply  # type: ignore[misc]
    return apply


def scan(step: Callable[..., Any], carry: Tensor, sequences: list[Tensor]) -> Any:
    """A loop that ``torch.export`` keeps. The public while_loop copies its history at each step."""
    from torch._higher_order_ops.scan import scan  # PyTorch 2.5 has none

    return scan(step, carry, sequences)
