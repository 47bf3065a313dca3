"""The C library, for PyTorch's tensors.

`library` raises what the library refuses. `plain` takes only the calls that need no Python: plain
CPU tensors of the right types, unseen by autograd, modes and transforms. It returns None for any
other call, which then takes the general path. The compiler cannot trace it, so test
`is_dynamo_compiling` first.
"""

import torch
from torch import Tensor

from ... import _native
from . import internals


def to_element(number: complex, dtype: torch.dtype) -> Tensor:
    return torch.full((), number, dtype=dtype, device="cpu")


library: "_native.Host[Tensor]" = _native.Host(
    error_type=lambda status: (
        IndexError if status in ("DIOID_ERROR_AXIS", "DIOID_ERROR_INDEX") else RuntimeError
    ),
    threads=torch.get_num_threads,
    allocate=internals.empty_strided,
    to_element=to_element,
    array_types=(Tensor, torch.nn.Parameter),
    bool_type=torch.bool,
    int32_type=torch.int32,
    int64_type=torch.int64,
    to_dlpack=torch.utils.dlpack.to_dlpack,  # type: ignore[attr-defined]
    conditions=internals.UNOBSERVED,
    is_grad_enabled=torch.is_grad_enabled,
    is_neg=Tensor.is_neg,
    is_conj=Tensor.is_conj,
)
plain = library.plain()
