"""Running sums in the scalar semirings, on NumPy arrays."""

from typing import Any

from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from ._base.arrays import (
    Array,
    as_floats,
    as_ranked,
    buffer_type,
    can_write,
    deliver,
    laid_out_like,
)
from ._base.runtime import library, plain
from ._native import NEW
from ._rules.scan import ScanSemiring, scan_options
from ._rules.semirings import SELECTING


def semiring_scan(
    a: ArrayLike,
    semiring: ScanSemiring,
    axis: int = -1,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    out: Array | None = None,
) -> Any:
    """Return the running sums along an axis, in the "real", "log", "max" or "min" semiring.

    With `exclusive`, each position's own entry is left out, so the first sum is the semiring's
    zero. With `reverse`, the sums run from the last position to the first. `out` may be `a`.

    >>> dioid.semiring_scan([1.0, 2.0, 3.0], "real", exclusive=True)
    array([0., 1., 3.])
    >>> dioid.semiring_scan([1.0, 5.0, 2.0], "max", reverse=True)
    array([5., 5., 2.])
    """
    number, flags = scan_options(semiring, exclusive, reverse)
    if out is None and (result := plain.scan(number, a, axis, NEW, flags)) is not None:
        return result
    a, dtype = (as_ranked if semiring in SELECTING else as_floats)(a, "a")
    if out is not None and can_write(out, a.shape, (a,), dtype, in_place=True):
        result = out
    else:
        result = laid_out_like(a, buffer_type(dtype, out))
    library.scan(number, a, normalize_axis_index(axis, max(a.ndim, 1)), result, flags)
    return deliver(result, dtype, out)


def logcumsumexp(a: ArrayLike, axis: int = -1, *, out: Array | None = None) -> Any:
    """Return log(cumsum(exp(a))) along an axis, which is `semiring_scan` in the "log" semiring.

    Each result is as accurate as the logsumexp of its own prefix, whatever comes later.

    >>> dioid.logcumsumexp([-np.inf, -500.0, -500.0, 0.0]).round(3)
    array([    -inf, -500.   , -499.307,    0.   ])
    """
    return semiring_scan(a, "log", axis, out=out)
