"""Short paths for the semiring classes' most frequent calls: log-domain steps under autograd.

A dynamic program makes hundreds of small calls, so their time is that of Python and of autograd's
nodes. A node of PyTorch's own costs a quarter of one that is written in Python, so these leave the
addition to PyTorch. Its result is also the copy that lets the caller overwrite the operands.

`tracked_pair` and `tracked_sum` return None for a call that has to take the general path.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..._native import NEW
from ..._rules.semirings import SEMIRING_IDS
from ..._rules.shapes import broadcast_or_none
from .._base.dispatch import asked_for, defined, needs_only_a_node, only_wanted
from .._base.host import library, plain
from .._base.internals import plain_apply
from .._base.snapshots import WORTH_SHARING, snapshot
from .._reduce.operators import plain_logsumexp

_LOG = SEMIRING_IDS["log"]

# A semiring's zero, and the semiring whose sum finds it.
_ZEROS = {
    "log": (-math.inf, SEMIRING_IDS["min"]),
    "max": (-math.inf, SEMIRING_IDS["min"]),
    "min": (math.inf, SEMIRING_IDS["max"]),
}


def _mul(semiring: str, x: Tensor, y: Tensor) -> Tensor:
    product, (zero, finder) = x + y, _ZEROS[semiring]
    extreme = library.total(finder, product)
    if extreme != zero and not math.isnan(extreme):
        return product
    is_zero = product == zero  # a zero passes no gradient on
    if product.numel() < WORTH_SHARING:  # a pass over it is then quicker than a hook
        return product.masked_fill_(is_zero, zero)
    if (node := product.grad_fn) is not None:
        node.register_prehook(
            lambda grads: None if grads[0] is None else (grads[0].masked_fill(is_zero, 0),)
        )
    return product


class _LogMatmul(torch.autograd.Function):
    """The same for the operator pair, as a matrix product in the log semiring."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Any:
        ctx.save_for_backward(a, b)
        return library.matmul(_LOG, a, b, NEW, None)[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (a, b), wanted = ctx.saved_tensors, ctx.needs_input_grad
        if not is_dynamo_compiling() and (
            found := plain.matmul_backward(_LOG, a, b, None, grad, *asked_for(wanted))
        ):
            return found
        both = defined.pair_backward(grad, a, b, None, "matmul", "log", 0, False, wanted)
        return tuple(only_wanted(both, wanted))


_log_matmul: Callable[[Tensor, Tensor], Tensor] = plain_apply(_LogMatmul)


def _log_dot(x: Tensor, y: Tensor, dim: int) -> Tensor | None:
    own, other = x.shape, y.shape
    shape = own if own == other else broadcast_or_none(own, other)
    if not shape or not -len(shape) <= dim < len(shape):
        return None
    dim %= len(shape)
    # The terms are kept only if they are few, or no more than copies of the operands would be.
    if math.prod(shape) < WORTH_SHARING or (shape is own and 0 not in x.stride()):
        return plain_logsumexp(x + y, dim)
    # A chain's step: vectors times a matrix. The matrix product is several times as fast as a dot.
    if len(other) == 2 and dim == len(own) - 2 > 0 and own[-2:] == (other[0], 1):
        return _log_matmul(snapshot(x.squeeze(-1)), snapshot(y))
    return None


def tracked_pair(pairing: str, semiring: str, x: Tensor, y: Tensor, dim: int) -> Tensor | None:
    if pairing == "mul" and semiring in _ZEROS and needs_only_a_node(x, y):
        return _mul(semiring, x, y)
    if pairing == "dot" and semiring == "log" and type(dim) is int and needs_only_a_node(x, y):
        return _log_dot(x, y, dim)
    return None


def tracked_sum(semiring: str, x: Tensor, dim: object) -> Tensor | None:
    if semiring != "log" or type(dim) is not int or not needs_only_a_node(x, x):
        return None
    ndim, is_small = x.ndim, x.numel() < WORTH_SHARING
    return plain_logsumexp(x.clone(), dim % ndim) if is_small and -ndim <= dim < ndim else None
