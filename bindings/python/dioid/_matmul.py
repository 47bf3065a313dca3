"""Matrix products in any semiring, on NumPy arrays."""

from typing import Any

from numpy.typing import ArrayLike

from ._algebra.arithmetic import combine
from ._base.arrays import Array
from ._rules.semirings import Semiring


def matmul(
    a: ArrayLike,
    b: ArrayLike,
    semiring: Semiring = "real",
    *,
    k: int | None = None,
    return_indices: bool = False,
    out: Array | None = None,
) -> Any:
    """Multiply matrices in a semiring, with the shape rules of ``numpy.matmul``.

    An entry is the `semiring_dot` of a row and a column: in "log", "max" and "min", the logsumexp,
    maximum or minimum over k of ``a[i, k] + b[k, j]``. Components come first, on axis 0.

    >>> dioid.matmul([[0.0, -200.0]], [[-200.0], [0.0]], "log").round(3)
    array([[-199.307]])
    >>> distances = [[0.0, 4.0, np.inf], [np.inf, 0.0, 1.0], [2.0, np.inf, 0.0]]
    >>> dioid.matmul(distances[0], distances, "min")
    array([0., 4., 5.])
    """
    return combine("matmul", a, b, semiring, 0, k, return_indices, out)
