"""The products of the expectation semiring, whose pairs (p, p r) lie along `axis`."""

import torch
from torch import Tensor

from .._base.snapshots import snapshot
from .._base.tensors import in_type, widened
from .._base.tracing import is_tracing, recorded, replayable
from .elements import Dims, terms_last


@replayable
def components(x: Tensor, axis: int) -> tuple[Tensor, ...]:
    if is_tracing():
        return tuple(recorded(components, x, axis))
    if x.ndim == 0 or x.shape[axis] != 2:
        raise RuntimeError(f"x has shape {list(x.shape)}, not 2 components on dimension {axis}")
    return x.unbind(axis)


def _result_type(dtype: torch.dtype) -> torch.dtype:
    return dtype if dtype.is_floating_point or dtype.is_complex else torch.get_default_dtype()


def pair_product(x: Tensor, y: Tensor, axis: int) -> Tensor:
    dtype = _result_type(torch.promote_types(x.dtype, y.dtype))
    (p, r), (q, s) = [components(widened(in_type(snapshot(z), dtype)), axis) for z in (x, y)]
    return in_type(torch.stack([p * q, p * s + r * q], axis), dtype)


@replayable
def product_of_pairs(x: Tensor, dim: Dims, axis: int) -> Tensor:
    """Multiply along `dim` by halves. A quotient for each factor's share would fail at a 0."""
    if is_tracing():
        return recorded(product_of_pairs, x, dim, axis)[0]
    dtype = _result_type(x.dtype)
    pairs = components(widened(in_type(x, dtype)), axis)
    factors = torch.stack([terms_last(each, dim) for each in pairs])
    one = factors.new_zeros(*factors.shape[:-1], 1)
    one[0] = 1
    while factors.shape[-1] != 1:
        if factors.shape[-1] % 2 or factors.shape[-1] == 0:
            factors = torch.cat([factors, one], -1)
        else:
            factors = pair_product(factors[..., ::2], factors[..., 1::2], 0)
    return in_type(factors.squeeze(-1).movedim(0, axis).contiguous(), dtype)
