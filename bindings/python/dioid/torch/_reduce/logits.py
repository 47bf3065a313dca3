"""Functions of unnormalised log-probabilities, on PyTorch tensors."""

from collections.abc import Sequence
from typing import TypeAlias

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..._native import NEW
from ..._rules.reduce import check_not_labels
from .._base.dispatch import Operator, needs_only_a_node
from .._base.host import plain
from .._base.tensors import as_float_pair, as_floats, cast, in_type, wrap_dim
from .._base.tracing import is_tracing, recorded, replayable
from . import operators

Dim: TypeAlias = int | Sequence[int] | None

_FOR_LABELS = "torch.nn.functional.cross_entropy(logits, labels)"


def _chosen_dims(x: Tensor, dim: Dim) -> list[int]:
    given = range(x.ndim) if dim is None else dim if isinstance(dim, Sequence) else [dim]
    dims = sorted([wrap_dim(i, max(x.ndim, 1)) for i in given])
    if len(set(dims)) < len(dims):
        raise RuntimeError(f"dim is {dim}, in which a dimension appears multiple times")
    if dim is not None and not dims:  # PyTorch reads it as all in some functions, as none in others
        raise RuntimeError("dim is empty; pass None for all dimensions")
    return dims if x.ndim else []


def _moved_last(x: Tensor, dims: list[int]) -> Tensor:
    return x.movedim(dims, list(range(x.ndim - len(dims), x.ndim)))


def _reduce(
    operator: Operator, dim: Dim, keepdim: bool, dtype: torch.dtype, *tensors: Tensor
) -> Tensor:
    x = tensors[0]
    ndim, option = x.ndim, operators.result_option(x, dtype)
    if type(dim) is int and ndim:
        dim = wrap_dim(dim, ndim)
        result = in_type(operator(*tensors, dim, *option), dtype)
        return result.unsqueeze(dim) if keepdim else result
    dims = _chosen_dims(x, dim)
    kept = ndim - len(dims)
    lines = [_moved_last(t, dims).flatten(kept) for t in tensors]
    joined = in_type(operator(*lines, kept, *option), dtype)
    shape = [1 if i in dims else size for i, size in enumerate(x.shape)]
    return joined.view(shape) if keepdim else joined


def _reduce_pair(
    operator: Operator, p: Tensor, q: Tensor, dim: Dim, keepdim: bool, dtype: torch.dtype | None
) -> Tensor:
    x, y, own_type = as_float_pair(
        cast(p, "p_logits", dtype), "p_logits", cast(q, "q_logits", dtype), "q_logits"
    )
    if x.shape != y.shape:
        for name, own, other in ("q_logits", q, p), ("p_logits", p, q):
            if not own.dtype.is_floating_point and own.ndim <= other.ndim:
                dims = _chosen_dims(other, dim)
                check_not_labels(name, own.shape, other.shape, dims, _FOR_LABELS, RuntimeError)
        x, y = torch.broadcast_tensors(x, y)
    return _reduce(operator, dim, keepdim, dtype or own_type, x, y)


def _normalise(operator: Operator, x: Tensor, dim: Dim, dtype: torch.dtype | None) -> Tensor:
    x, own_type = as_floats(cast(x, "x", dtype), "x")
    dtype = dtype or own_type
    option = operators.result_option(x, dtype)
    if type(dim) is int and x.ndim:
        return in_type(operator(x, wrap_dim(dim, x.ndim), *option), dtype)
    dims = _chosen_dims(x, dim)
    moved, kept = _moved_last(x, dims), x.ndim - len(dims)
    result = operator(moved.flatten(kept), kept, *option).view(moved.shape)
    return in_type(result.movedim(list(range(kept, x.ndim)), dims).contiguous(), dtype)


@replayable
def logsumexp(
    x: Tensor, dim: Dim, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    """Return log(sum(exp(x))) over a dimension, several, or all of them for None.

    Where there is nothing to sum, or nothing but -inf, it is -inf and its gradient is 0. `dtype` is
    a float type to cast `x` to; 16-bit floats need no copy for float32.

    >>> dioid.torch.logsumexp(torch.tensor([[0.0, 0.0], [-torch.inf, -torch.inf]]), 1)
    tensor([0.6931,   -inf])
    """
    if keepdim is False and dtype is None and not is_dynamo_compiling():
        if (result := plain.logsumexp(x, dim, NEW)) is not None:
            return result
        if type(dim) is int and needs_only_a_node(x, x) and -x.ndim <= dim < x.ndim:
            return operators.plain_logsumexp(x, dim % x.ndim)
    if is_tracing():
        return recorded(logsumexp, x, dim, keepdim, dtype=dtype)[0]
    x, own_type = as_floats(cast(x, "x", dtype), "x")
    return _reduce(operators.logsumexp, dim, keepdim, dtype or own_type, x)


@replayable
def softmax(x: Tensor, dim: Dim, dtype: torch.dtype | None = None) -> Tensor:
    """Return exp(x) / sum(exp(x)) along `dim`, after casting `x` to `dtype` if that is given.

    A line of nothing but -inf gives zeros.

    >>> dioid.torch.softmax(torch.tensor([[1e8, 1e8], [-torch.inf, -torch.inf]]), 1)
    tensor([[0.5000, 0.5000],
            [0.0000, 0.0000]])
    """
    if (
        dtype is None
        and not is_dynamo_compiling()
        and (result := plain.softmax(x, dim, NEW)) is not None
    ):
        return result
    if is_tracing():
        return recorded(softmax, x, dim, dtype)[0]
    return _normalise(operators.softmax, x, dim, dtype)


@replayable
def log_softmax(x: Tensor, dim: Dim, dtype: torch.dtype | None = None) -> Tensor:
    """Return the logarithm of `softmax`, which keeps its digits where that would underflow.

    A line of nothing but -inf stays so. Unlike PyTorch's, it passes no gradient on from a result of
    -inf.

    >>> dioid.torch.log_softmax(torch.tensor([0.0, -1000.0, -torch.inf]), 0)
    tensor([    0., -1000.,   -inf])
    """
    if (
        dtype is None
        and not is_dynamo_compiling()
        and (result := plain.log_softmax(x, dim, NEW)) is not None
    ):
        return result
    if is_tracing():
        return recorded(log_softmax, x, dim, dtype)[0]
    return _normalise(operators.log_softmax, x, dim, dtype)


@replayable
def entropy(
    logits: Tensor, dim: Dim = -1, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    """Return -sum(p log p) for p = softmax(logits), in nats.

    Masked entries add nothing, and have the gradient 0.

    >>> dioid.torch.entropy(torch.tensor([0.0, 0.0, -torch.inf]))
    tensor(0.6931)
    """
    if (
        keepdim is False
        and dtype is None
        and not is_dynamo_compiling()
        and (result := plain.entropy(logits, dim, NEW)) is not None
    ):
        return result
    if is_tracing():
        return recorded(entropy, logits, dim, keepdim, dtype=dtype)[0]
    x, own_type = as_floats(cast(logits, "logits", dtype), "logits")
    return _reduce(operators.entropy, dim, keepdim, dtype or own_type, x)


@replayable
def cross_entropy(
    p_logits: Tensor,
    q_logits: Tensor,
    dim: Dim = -1,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """Return -sum(p log q) for p = softmax(p_logits) and q = softmax(q_logits), in nats.

    The two broadcast. Unlike in ``torch.nn.functional``, the target comes first, as logits, and the
    other dimensions are not averaged. Integers in the shape of class labels are refused.

    >>> dioid.torch.cross_entropy(torch.tensor([0.0, -torch.inf]), torch.tensor([0.9, 0.1]).log())
    tensor(0.1054)
    """
    if (
        keepdim is False
        and dtype is None
        and not is_dynamo_compiling()
        and (result := plain.cross_entropy(p_logits, q_logits, dim, NEW)) is not None
    ):
        return result
    if is_tracing():
        return recorded(cross_entropy, p_logits, q_logits, dim, keepdim, dtype=dtype)[0]
    return _reduce_pair(operators.cross_entropy, p_logits, q_logits, dim, keepdim, dtype)


@replayable
def kl_divergence(
    p_logits: Tensor,
    q_logits: Tensor,
    dim: Dim = -1,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """Return sum(p (log p - log q)) for p = softmax(p_logits) and q = softmax(q_logits), in nats.

    The two broadcast. It is +inf if q is masked with -inf where p is not.

    >>> p = torch.tensor([[0.0, -torch.inf], [0.0, 0.0]])
    >>> dioid.torch.kl_divergence(p, torch.tensor([0.0, -torch.inf]))
    tensor([0., inf])
    """
    if (
        keepdim is False
        and dtype is None
        and not is_dynamo_compiling()
        and (result := plain.kl_divergence(p_logits, q_logits, dim, NEW)) is not None
    ):
        return result
    if is_tracing():
        return recorded(kl_divergence, p_logits, q_logits, dim, keepdim, dtype=dtype)[0]
    return _reduce_pair(operators.kl_divergence, p_logits, q_logits, dim, keepdim, dtype)
