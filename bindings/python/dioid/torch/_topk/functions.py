"""Top-k and the merge of sorted lists, on PyTorch tensors."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..._native import NEW
from ..._rules.topk import check_k, order_flags
from .._base.host import plain
from .._base.tensors import (
    as_ranked,
    check_tensor,
    in_type,
    wrap_dim,
)
from .._base.tracing import is_tracing, recorded, replayable
from . import operators


class TopK(NamedTuple):
    """The best values, best first, and where they came from."""

    values: Tensor
    indices: Tensor


def _stacked(lists: Tensor | Sequence[Tensor]) -> Tensor:
    return torch.stack(list(lists)) if isinstance(lists, Sequence) else lists


def _as_ids(ids: Tensor) -> Tensor:
    check_tensor(ids, "ids")
    return ids.long() if ids.dtype in (torch.uint8, torch.int8, torch.int16) else ids


@replayable
def topk(x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> TopK:
    """Return the `k` largest, or smallest, values along `dim`, best first, and their indices.

    Ties go to the lower index, and NaN is larger than +inf. If `k` exceeds the dimension, the rest
    are -inf (+inf for the smallest) with the index -1. Results are in order whatever `sorted` says.
    Integers are returned as float64.

    >>> dioid.torch.topk(torch.tensor([1.0, 7.0, 3.0, 7.0]), 3)
    TopK(values=tensor([7., 7., 3.]), indices=tensor([1, 3, 2]))
    """
    if not is_dynamo_compiling() and (
        found := plain.topk(x, k, dim, NEW, NEW, order_flags(largest))
    ):
        return tuple.__new__(TopK, found)  # half the time of TopK(*found)
    if is_tracing():
        return TopK(*recorded(topk, x, k, dim, largest))
    x, dtype = as_ranked(x, "x")
    check_k(k, RuntimeError)
    values, indices = operators.topk(x, k, wrap_dim(dim, x.ndim), largest)
    return TopK(in_type(values, dtype), indices)


@replayable
def topk_merge(
    values: Tensor | Sequence[Tensor],
    ids: Tensor | Sequence[Tensor] | None = None,
    k: int | None = None,
    *,
    list_dim: int = 0,
    dim: int = -1,
    largest: bool = True,
) -> TopK:
    """Merge sorted lists into the best `k`, by default as many as one list holds.

    The lists are stacked along `list_dim`, as ``[shards, batch, k]`` or a Python list of tensors
    is, and each runs along `dim`, best first. A list whose first `k` values are out of order is
    refused.

    `ids` has the shape of `values`, and the winners' ids are returned as the indices. Pad a shorter
    list with the id -1. Without `ids`, an index is a position in the concatenated lists. Ties go to
    the earlier list, so the merged top-k of consecutive shards is the top-k of the whole.

    >>> values, ids = torch.tensor([[9.0, 4.0], [7.0, 5.0]]), torch.tensor([[10, 11], [20, 21]])
    >>> dioid.torch.topk_merge(values, ids, k=3)
    TopK(values=tensor([9., 7., 5.]), indices=tensor([10, 20, 21]))
    """
    if is_tracing():
        return TopK(
            *recorded(topk_merge, values, ids, k, list_dim=list_dim, dim=dim, largest=largest)
        )
    if isinstance(values, Sequence) and len({getattr(x, "dtype", None) for x in values}) > 1:
        values = [in_type(*as_ranked(x, "values")) for x in values]  # a stack would round integers
    x, dtype = as_ranked(_stacked(values), "values")
    labels = None if ids is None else _as_ids(_stacked(ids))
    list_dim, dim = wrap_dim(list_dim, x.ndim), wrap_dim(dim, x.ndim)
    k = x.shape[dim] if k is None else k
    check_k(k, RuntimeError)
    locates = labels is None or (x.requires_grad and torch.is_grad_enabled())
    best, positions, winners = operators.merge(x, labels, k, list_dim, dim, largest, locates)
    return TopK(in_type(best, dtype), positions if labels is None else winners)
