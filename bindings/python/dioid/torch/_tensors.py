"""From what users pass to tensors and dimensions that the library can take."""

import operator

import torch
from torch import Tensor

from .. import _native

library: "_native.Host[Tensor]" = _native.Host(
    lambda status: IndexError if status == "DIOID_ERROR_AXIS" else RuntimeError,
    lambda: min(torch.get_num_threads(), _native.MAX_THREADS),
    torch.utils.dlpack.to_dlpack,  # type: ignore[attr-defined]
)


def check_tensor(x: Tensor, name: str) -> None:
    if not isinstance(x, Tensor):
        raise TypeError(f"{name} is a {type(x).__name__}, not a Tensor")
    if not x.is_cpu:
        raise RuntimeError(f"dioid runs on the CPU, but {name} is on the device {x.device}")


def as_floats(x: Tensor, name: str) -> tuple[Tensor, torch.dtype]:
    """Return `x` in float32 or float64, and the type in which its results are due."""
    check_tensor(x, name)
    dtype = x.dtype
    if dtype is torch.float32 or dtype is torch.float64:
        return x, dtype
    if dtype.is_complex:
        raise RuntimeError(f"{name} is {dtype}, not a real type")
    if not dtype.is_floating_point:
        dtype = torch.get_default_dtype()
    return x.to(torch.promote_types(dtype, torch.float32)), dtype


def as_float_pair(
    a: Tensor, a_name: str, b: Tensor, b_name: str
) -> tuple[Tensor, Tensor, torch.dtype]:
    """As `as_floats`, in one type."""
    (a, a_type), (b, b_type) = as_floats(a, a_name), as_floats(b, b_name)
    if a.dtype is not b.dtype:
        a, b = a.double(), b.double()
    return a, b, a_type if a_type is b_type else torch.promote_types(a_type, b_type)


def in_type(result: Tensor, dtype: torch.dtype) -> Tensor:
    return result if result.dtype is dtype else result.to(dtype)


def wrap_dim(dim: int, ndim: int) -> int:
    dim = dim if type(dim) is int else operator.index(dim)
    if not -ndim <= dim < ndim:
        if ndim == 0:
            raise IndexError(f"dim is {dim}, but the tensor has no dimension to work along")
        raise IndexError(
            f"Dimension out of range (expected to be in range of [{-ndim}, {ndim - 1}], "
            f"but got {dim})"
        )
    return dim % ndim
