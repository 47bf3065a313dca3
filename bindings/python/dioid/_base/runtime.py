"""`library`, through which the NumPy functions call C, and its settings."""

import operator
import os
from typing import Any, TypedDict

import numpy as np
from numpy.exceptions import AxisError
from numpy.typing import NDArray

from .. import _native

# Importing _native has already validated this variable.
_thread_limit = int(os.environ.get("DIOID_NUM_THREADS") or 0)

_ERRORS: dict[str, type[Exception]] = {
    "DIOID_ERROR_DTYPE": TypeError,
    "DIOID_ERROR_AXIS": AxisError,
    "DIOID_ERROR_INDEX": IndexError,
    "DIOID_ERROR_MEMORY": MemoryError,
}

library: "_native.Host[NDArray[Any]]" = _native.Host(
    error_type=lambda status: _ERRORS.get(status, ValueError),
    threads=lambda: _thread_limit,
    allocate=np.ndarray,
    to_element=np.array,
    array_types=(np.ndarray,),
    bool_type=np.dtype(bool),
    int32_type=np.dtype(np.int32),
    int64_type=np.dtype(np.int64),
)
# It takes only calls that need no Python: plain arrays of the right types, and plain integers. It
# returns None for any other call, which then takes the general path.
plain = library.plain()


class Info(TypedDict):
    """What `info` returns."""

    version: str
    dependencies: tuple[str, ...]
    isas: tuple[str, ...]
    isa: str
    blis: str
    threads: int


def set_num_threads(n: int) -> None:
    """Limit the threads of every later call to `n`, in all Python threads.

    0 follows OpenMP's setting, within the affinity mask and the container's CPU quota. That is the
    default, unless ``DIOID_NUM_THREADS`` gives one. The thread count never changes a result.
    ``dioid.torch`` follows ``torch.set_num_threads`` instead.

    >>> dioid.set_num_threads(3)
    >>> dioid.get_num_threads()
    3
    >>> dioid.set_num_threads(0)
    """
    global _thread_limit
    n = operator.index(n)
    if not 0 <= n <= _native.MAX_THREADS:
        raise ValueError(f"the number of threads is {n}, not from 0 to {_native.MAX_THREADS}")
    _thread_limit = n


def get_num_threads() -> int:
    """Return the most threads that a call would use now. In the child of a fork, that is 1.

    >>> dioid.get_num_threads() >= 1
    True
    """
    return library.num_threads()


def info() -> Info:
    """Return the version, the ISAs that this CPU can run, the one in use, BLIS's, and the threads.

    ``dependencies`` names those of OpenMP, BLIS and SLEEF that the package was built with. To
    choose another ISA, set ``DIOID_ISA`` before Python starts.

    >>> dioid.info()["isas"][0]
    'generic'
    """
    return Info(
        version=_native.VERSION,
        dependencies=tuple(_native.DEPENDENCIES.split()),
        isas=_native.ISAS,
        isa=library.isa_name(),
        blis=library.blis_configuration(),
        threads=get_num_threads(),
    )
