"""Converting users' arguments to tensors and dimensions that the C library can take.

The library computes in float32 or float64, the "working type". Wherever it takes float32, it also
reads and writes 16-bit floats. The "result type" is the one that the user gets. `name` is the
argument's name, for error messages.
"""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.compiler import is_compiling

from ..._rules.integers import check_ranked
from ..._rules.overlap import check_layout
from .dispatch import define
from .host import library as library
from .host import to_element

Indices: TypeAlias = Tensor | Sequence[Any] | int

HALVES = (torch.bfloat16, torch.float16)
_MASK_TYPES = (torch.uint8, torch.int8, torch.float32, torch.float64, *HALVES)
_NARROW_INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.uint16, torch.uint32)


def check_tensor(x: Tensor, name: str) -> None:
    if not isinstance(x, Tensor):
        raise TypeError(f"{name} is a {type(x).__name__}, not a Tensor")
    if not x.is_cpu:
        raise RuntimeError(f"dioid runs on the CPU, but {name} is on the device {x.device}")


def as_floats(x: Tensor, name: str) -> tuple[Tensor, torch.dtype]:
    """Return `x` as floats that the library reads, and its result type."""
    check_tensor(x, name)
    dtype = x.dtype
    if dtype is torch.float32 or dtype is torch.float64 or dtype in HALVES:
        return x, dtype
    if dtype.is_complex:
        raise RuntimeError(f"{name} is {dtype}, not a real type")
    if not dtype.is_floating_point:
        dtype = torch.get_default_dtype()
    return x.to(torch.promote_types(dtype, torch.float32)), dtype


def working_type(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype in HALVES else dtype


def widened(x: Tensor) -> Tensor:
    """Return `x` in its working type, for results that several calls or additions make up."""
    return x.float() if x.dtype in HALVES else x


def cast(x: Tensor, name: str, dtype: torch.dtype | None) -> Tensor:
    """Apply a function's `dtype`, except that the library itself makes float32 of 16-bit floats."""
    if dtype is None:
        return x
    check_tensor(x, name)
    if not isinstance(dtype, torch.dtype) or not dtype.is_floating_point:
        raise TypeError(f"dtype is {dtype}, not a floating-point type of PyTorch")
    return x if working_type(x.dtype) is dtype or x.dtype.is_complex else x.to(dtype)


def as_float_pair(
    a: Tensor, a_name: str, b: Tensor, b_name: str
) -> tuple[Tensor, Tensor, torch.dtype]:
    """Return both tensors in one working type, and their common result type."""
    (a, a_type), (b, b_type) = as_floats(a, a_name), as_floats(b, b_name)
    if working_type(a.dtype) is not working_type(b.dtype):
        a, b = a.double(), b.double()
    return a, b, a_type if a_type is b_type else torch.promote_types(a_type, b_type)


def can_cast(given: torch.dtype, wanted: torch.dtype) -> bool:
    """As ``torch.can_cast``, which the compiler cannot trace."""

    def kind(dtype: torch.dtype) -> int:
        return 3 if dtype.is_complex else 2 if dtype.is_floating_point else dtype != torch.bool

    return kind(given) <= kind(wanted)


def as_elements(x: Tensor, name: str, dtype: torch.dtype | None = None) -> Tensor:
    """Return `x` for data movement: any type of 1, 2, 4 or 8 bytes, or `dtype` if given."""
    check_tensor(x, name)
    if dtype is not None and x.dtype is not dtype:
        if not can_cast(x.dtype, dtype):
            raise RuntimeError(f"{name} is {x.dtype}, which cannot be cast to {dtype}")
        x = x.to(dtype)
    if x.dtype.itemsize > 8:
        raise RuntimeError(f"{name} is {x.dtype}, not a type of 1, 2, 4 or 8 bytes")
    return x


def in_common_type(tensors: Sequence[Tensor], name: str) -> list[Tensor]:
    """Apply `as_elements` to one or more tensors, and promote them to one type."""
    parts = list(tensors)
    if not parts:
        raise RuntimeError(f"{name} is empty")
    for x in parts:
        if not (isinstance(x, Tensor) and x.is_cpu):
            check_tensor(x, f"one of {name}")
    dtypes = {x.dtype for x in parts}
    dtype = dtypes.pop()
    if not dtypes and dtype.itemsize <= 8:
        return parts
    for other in dtypes:
        dtype = torch.promote_types(dtype, other)
    return [as_elements(x, name, dtype) for x in parts]


def as_value(value: Tensor | complex, dtype: torch.dtype, name: str) -> Tensor:
    """Return `value` as a 0-D tensor."""
    if not isinstance(value, Tensor):
        return to_element(value, dtype)
    check_tensor(value, name)
    return value.reshape(()).to(dtype)


def as_constant(value: Tensor | complex, dtype: torch.dtype, name: str) -> Tensor:
    if isinstance(value, Tensor) and value.requires_grad:
        raise RuntimeError(f"{name} requires a gradient, which it would not get")
    return as_value(value, dtype, name)


def as_mask(mask: Tensor, name: str = "mask") -> Tensor:
    check_tensor(mask, name)
    if mask.dtype is torch.bool:
        return mask
    return mask.detach() if mask.dtype in _MASK_TYPES else mask != 0


def as_indices(indices: Indices, name: str) -> Tensor:
    if not isinstance(indices, Tensor):
        given = torch.as_tensor(indices, device="cpu")
        indices = given if given.numel() else given.long()
    check_tensor(indices, name)
    dtype = indices.dtype
    if dtype is torch.int64 or dtype is torch.int32:
        return indices
    if dtype not in _NARROW_INTEGERS:
        raise RuntimeError(f"{name} is {dtype}, not an integer type that fits in int64")
    return indices.long()


def in_type(result: Tensor, dtype: torch.dtype) -> Tensor:
    return result if result.dtype is dtype else result.to(dtype)


def check_writable(out: Tensor) -> bool:
    """Refuse a tensor that overlaps itself. Return whether the library can write to it directly."""
    if is_compiling():  # the strides may be symbols, and the library will not see this tensor
        return False
    return out.is_contiguous() or check_layout(out.shape, out.stride(), 1, RuntimeError)


def may_overlap(x: Tensor, *others: Tensor) -> bool:
    """Return whether the storage of `x` overlaps that of any of `others`.

    It compares addresses, since distinct storages that wrap arrays or buffers can share memory.
    """
    storage = x.untyped_storage()
    begin = storage.data_ptr()
    end = begin + storage.nbytes()
    for other in others:
        storage = other.untyped_storage()
        if begin - storage.nbytes() < storage.data_ptr() < end:
            return True
    return False


def copy_to_out(result: Tensor, out: Tensor | None) -> Tensor:
    """Return the result, in `out` if there is one."""
    if out is None or out is result:
        return result
    if out.shape != result.shape or not can_cast(result.dtype, out.dtype):
        raise RuntimeError(
            f"out is {out.dtype} {list(out.shape)}, not {result.dtype} {list(result.shape)}"
        )
    check_writable(out)
    return out.copy_(result)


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


def _fill_ranked(x: Tensor, name: str, out: Tensor) -> None:
    if x.numel():
        # PyTorch has no extremes of uint64. As int64, those from 2**63 on are negative.
        for extreme in map(int, x.view(torch.int64).aminmax()):
            check_ranked(extreme if x.dtype.is_signed else extreme % 2**64, name, RuntimeError)
    out.copy_(x)


# Converts 64-bit integers to float64. It is an operator so that compiled graphs keep its check.
_ranked = define(
    "ranked(Tensor x, str name) -> Tensor",
    allocate=lambda x, name: torch.empty_like(x, dtype=torch.float64),
    fill=_fill_ranked,
)


def as_ranked(x: Tensor, name: str) -> tuple[Tensor, torch.dtype]:
    """As `as_floats`, but integers become float64, and are refused if that could reorder them."""
    if not isinstance(x, Tensor) or x.dtype.is_floating_point or x.dtype.is_complex:
        return as_floats(x, name)
    check_tensor(x, name)
    return _ranked(x, name) if x.dtype.itemsize == 8 else x.double(), torch.float64
