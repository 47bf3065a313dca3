"""Matrix products in any semiring, on PyTorch tensors. `dioid.matmul` describes the options."""

from typing import Any

from torch import Tensor

from .._rules.semirings import Semiring
from ._algebra.arithmetic import combine


def matmul(
    a: Tensor,
    b: Tensor,
    semiring: Semiring = "real",
    *,
    k: int | None = None,
    return_indices: bool = False,
) -> Any:
    """Multiply matrices in a semiring, with the shape rules of ``torch.matmul``.

    An entry is the `semiring_dot` of a row and a column: in "log", "max" and "min", the logsumexp,
    maximum or minimum over k of ``a[i, k] + b[k, j]``.

    >>> a = torch.tensor([0.0, -200.0], requires_grad=True)
    >>> dioid.torch.matmul(a, torch.tensor([-200.0, 0.0]), "log").backward()
    >>> a.grad
    tensor([0.5000, 0.5000])
    """
    return combine("matmul", a, b, semiring, 0, k, return_indices)
