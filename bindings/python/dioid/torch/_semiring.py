"""Sums in nine semirings, on PyTorch tensors."""

from typing import Literal, overload

from torch import Tensor

from .._rules import SELECTING, Semiring, check_options, component_axes
from . import _selections, _smooth
from ._tensors import as_floats, in_type, wrap_dim
from ._topk import TopK, as_ranked
from ._traces import is_tracing, recorded, replayable


@overload
def semiring_sum(
    x: Tensor,
    semiring: Semiring,
    dim: int = -1,
    *,
    k: int | None = None,
    return_indices: Literal[False] = False,
) -> Tensor: ...
@overload
def semiring_sum(
    x: Tensor,
    semiring: Semiring,
    dim: int = -1,
    *,
    k: int | None = None,
    return_indices: Literal[True],
) -> TopK: ...
@replayable
def semiring_sum(
    x: Tensor,
    semiring: Semiring,
    dim: int = -1,
    *,
    k: int | None = None,
    return_indices: bool = False,
) -> Tensor | TopK:
    """Sum along `dim` in a semiring. `dioid.semiring_sum` describes the semirings and options.

    A winner of "max", "min" or "kbest" takes its whole gradient, and a tie goes to the first.

    >>> x = torch.tensor([1.0, 5.0, 5.0], requires_grad=True)
    >>> dioid.torch.semiring_sum(x, "max").backward()
    >>> x.grad
    tensor([0., 1., 0.])
    """
    if is_tracing():
        results = recorded(semiring_sum, x, semiring, dim, k=k, return_indices=return_indices)
        return TopK(*results) if return_indices else results[0]
    check_options(semiring, k, return_indices, RuntimeError)
    x, dtype = (as_ranked if semiring in SELECTING else as_floats)(x, "x")
    first = component_axes(semiring)
    dim = first + wrap_dim(dim, max(x.ndim - first, 0))
    if semiring not in SELECTING:
        return in_type(_smooth.SUMS[semiring](x, dim), dtype)
    if semiring == "kbest":
        k = x.shape[0] if k is None else k
        values, indices = _selections.kbest(x, k, dim)
    else:
        values, indices = _selections.best(x, dim, semiring)
    result = in_type(values, dtype)
    return TopK(result, indices) if return_indices else result
