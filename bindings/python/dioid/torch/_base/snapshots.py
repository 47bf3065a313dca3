"""Copies of operands, for backward passes that have to survive later changes to them."""

from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from .dispatch import is_intercepted
from .internals import plain_apply

# Below this many elements, copying is cheaper than looking for an earlier copy.
WORTH_SHARING = 4096

# The copies that autograd still holds. A dynamic program may pass the same matrix at every step,
# and should keep one copy of it.
_copies: WeakValueDictionary[object, torch.UntypedStorage] = WeakValueDictionary()


class _StandIn(torch.autograd.Function):
    """Returns the copy's values, and sends their gradient to the original."""

    @staticmethod
    def forward(ctx: Any, original: Tensor, copy: Tensor) -> Tensor:
        return copy.detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return grad, None


stand_in = plain_apply(_StandIn)


def snapshot(x: Tensor) -> Tensor:
    """As ``x.clone()``, but it keeps broadcast axes, and shares the memory of an equal copy."""
    if is_intercepted((x,)) or x.numel() < WORTH_SHARING:
        return x.clone()
    strides = x.stride()
    key = x.data_ptr(), x.shape, strides, x.dtype
    storage = _copies.get(key)
    if storage is None and 0 not in strides:
        copy = x.clone(memory_format=torch.contiguous_format)
    else:
        distinct = x.detach()[tuple(slice(None if stride else 1) for stride in strides)]
        copy = x.new_empty(0)
        if storage is not None:
            copy = copy.set_(storage).view(distinct.shape)
        # Values are compared, since writes through `.data` leave no other trace.
        if not torch.equal(copy, distinct):
            copy = distinct.clone(memory_format=torch.contiguous_format)
        copy = stand_in(x, copy.expand(x.shape))
    _copies[key] = copy.untyped_storage()
    return copy
