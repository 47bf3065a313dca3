"""Sums and products of semirings' elements, on PyTorch tensors.

The functions of the same names in `dioid` describe the options. With `return_indices`, the result
is a `TopK`.
"""

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..._native import NEW
from ..._rules.algebra import Pairing, check_pair, has_winners, new_pair
from ..._rules.semirings import SELECTING, SEMIRING_IDS, Semiring, check_options, component_axes
from .._base.host import plain
from .._base.snapshots import snapshot
from .._base.tensors import as_float_pair, as_floats, as_ranked, in_type, widened, wrap_dim
from .._base.tracing import is_tracing, recorded, replayable
from .._topk.functions import TopK
from .pair_operator import detach_zeros, pair, reads_operands
from .prod_operator import prod
from .training import tracked_pair


def _as_ranked_pair(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor, torch.dtype]:
    """As `as_float_pair`, if either holds integers: use float64, which holds them exactly."""
    x, y = as_ranked(a, "a")[0].double(), as_ranked(b, "b")[0].double()
    floats = [each.dtype for each in (a, b) if each.dtype.is_floating_point]
    return x, y, torch.promote_types(floats[0], torch.get_default_dtype()) if floats else x.dtype


@replayable
def combine(
    pairing: Pairing,
    a: Tensor,
    b: Tensor,
    semiring: Semiring,
    dim: int = 0,
    k: int | None = None,
    return_indices: bool = False,
    *,
    last: bool = False,
    copies: bool = False,
) -> Any:
    """Run add, mul, dot or matmul on two tensors of elements. Only a dot uses `dim`.

    With `last`, the components lie on the last dimension. With `copies`, the backward pass keeps
    copies of the operands, so that the caller may overwrite them.
    """
    if copies and (result := tracked_pair(pairing, semiring, a, b, dim)) is not None:
        return result
    if is_tracing():
        results = recorded(
            combine, pairing, a, b, semiring, dim, k, return_indices, last=last, copies=copies
        )
        return TopK(*results) if return_indices else results[0]
    check_pair(pairing, semiring, k, return_indices, RuntimeError)
    if k is None and not last and not is_dynamo_compiling():
        found = new_pair(plain, pairing, semiring, a, b, dim, return_indices)
        if found is not None:
            return TopK(*found) if return_indices else found[0]
    if semiring in SELECTING and not (torch.is_floating_point(a) and torch.is_floating_point(b)):
        a, b, dtype = _as_ranked_pair(a, b)
    else:
        a, b, dtype = as_float_pair(a, "a", b, "b")
        a = a if a.dtype is b.dtype else widened(a)  # the result has the type of `a`
    component_ndim, rows, columns = component_axes(semiring), -2 - last, -1 - last
    if pairing == "dot":
        dim = wrap_dim(dim, max(max(a.ndim, b.ndim) - component_ndim, 0))
    row_vector = pairing == "matmul" and a.ndim == component_ndim + 1
    column_vector = pairing == "matmul" and b.ndim == component_ndim + 1
    if row_vector:
        a = a.unsqueeze(rows)
    if column_vector:
        b = b.unsqueeze(columns)

    tracked = torch.is_grad_enabled() and (a.requires_grad or b.requires_grad)
    # Without the winners, the backward pass would search for them again.
    locates = return_indices or (tracked and has_winners(pairing, semiring))
    if copies and tracked and reads_operands(pairing, semiring, locates):
        if pairing == "mul" and semiring in ("log", "max", "min"):  # keeps a mask, not two copies
            return in_type(detach_zeros(a + b, semiring), dtype)
        a, b = snapshot(a), snapshot(b)
    results = pair(a, b, pairing, semiring, dim, last, k, locates)[: 2 if return_indices else 1]
    if row_vector:
        results = [x.squeeze(rows) for x in results]
    if column_vector:
        results = [x.squeeze(columns) for x in results]
    values = in_type(results[0], dtype)
    return TopK(values, results[1]) if return_indices else values


def semiring_add(
    a: Tensor, b: Tensor, semiring: Semiring, *, k: int | None = None, return_indices: bool = False
) -> Any:
    """Sum each pair of elements.

    >>> dioid.torch.semiring_add(torch.tensor([0.0, -torch.inf]), torch.tensor(0.0), "log")
    tensor([0.6931, 0.0000])
    """
    return combine("add", a, b, semiring, 0, k, return_indices)


def semiring_mul(
    a: Tensor, b: Tensor, semiring: Semiring, *, k: int | None = None, return_indices: bool = False
) -> Any:
    """Multiply each pair of elements. A product that is a log-domain zero passes no gradient on.

    >>> dioid.torch.semiring_mul(torch.tensor([3.0, 2.0]), torch.tensor([5.0, 1.0]), "kbest")
    tensor([8., 7.])
    """
    return combine("mul", a, b, semiring, 0, k, return_indices)


def semiring_dot(
    a: Tensor,
    b: Tensor,
    semiring: Semiring,
    dim: int = -1,
    *,
    k: int | None = None,
    return_indices: bool = False,
) -> Any:
    """Sum the products of `a` and `b` along `dim`. Only a second derivative stores them.

    >>> dioid.torch.semiring_dot(torch.tensor([0.0, 1.0]), torch.tensor([2.0, 4.0]), "max")
    tensor(5.)
    """
    return combine("dot", a, b, semiring, dim, k, return_indices)


@replayable
def semiring_prod(x: Tensor, semiring: Semiring, dim: int = -1, *, k: int | None = None) -> Tensor:
    """Multiply along `dim` in a semiring.

    >>> dioid.torch.semiring_prod(torch.tensor([1e30, 1e30, 1e-30]), "real")
    tensor(1.0000e+30)
    """
    if is_tracing():
        return recorded(semiring_prod, x, semiring, dim, k=k)[0]
    check_options(semiring, k, False, RuntimeError)
    if (
        k is None
        and not is_dynamo_compiling()
        and (result := plain.prod(SEMIRING_IDS[semiring], x, dim, NEW)) is not None
    ):
        return result
    x, dtype = (as_ranked if semiring in SELECTING else as_floats)(x, "x")
    dim = wrap_dim(dim, max(x.ndim - component_axes(semiring), 0))
    return in_type(prod(x, semiring, dim, k), dtype)
