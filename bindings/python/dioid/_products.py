"""Matrix products in semirings, on NumPy arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array, as_floats, deliver, in_one_type, reduction_target
from ._rules import SEMIRING_IDS, ProductSemiring, check_product
from ._runtime import library


def matmul(
    a: ArrayLike, b: ArrayLike, semiring: ProductSemiring = "real", *, out: Array | None = None
) -> Any:
    """Multiply matrices in a semiring, with the shape rules of ``numpy.matmul``.

    In "log", "max" and "min", an entry is the logsumexp, maximum or minimum over k of
    ``a[i, k] + b[k, j]``. Those terms are never stored.

    >>> dioid.matmul([[0.0, -200.0]], [[-200.0], [0.0]], "log").round(3)
    array([[-199.307]])
    >>> distances = [[0.0, 4.0, np.inf], [np.inf, 0.0, 1.0], [2.0, np.inf, 0.0]]
    >>> dioid.matmul(distances[0], distances, "min")
    array([0., 4., 5.])
    """
    a, b, dtype = in_one_type(as_floats(a, "a"), as_floats(b, "b"))
    check_product(semiring, a.shape, b.shape, ValueError)
    batch, other = a.shape[:-2], b.shape[:-2]
    if batch != other:
        batch = np.broadcast_shapes(batch, other)
    columns = b.shape[-1:] if b.ndim > 1 else ()
    result = matrices = reduction_target(out, batch + a.shape[-2:-1] + columns, (a, b))
    if b.ndim == 1:
        b, matrices = b[:, None], matrices[..., None]
    if a.ndim == 1:
        a, matrices = a[None], matrices[..., None, :]
    library.matmul(SEMIRING_IDS[semiring], a, b, matrices, None)
    return deliver(result, dtype, out)
