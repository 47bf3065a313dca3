"""The products of the expectation semiring, whose pairs (p, p r) lie along `axis`."""

import torch
from torch import Tensor

from .._base.snapshots import snapshot
from .._base.tracing import is_tracing, recorded, replayable
from .elements import Dims, terms_last


def pair_product(x: Tensor, y: Tensor, axis: int) -> Tensor:
    (p, r), (q, s) = snapshot(x).unbind(axis), snapshot(y).unbind(axis)
    return torch.stack([p * q, p * s + r * q], axis)


@replayable
def product_of_pairs(x: Tensor, dim: Dims, axis: int) -> Tensor:
    """Multiply along `dim` by halves. A quotient for each factor's share would fail at a 0."""
    if is_tracing():
        return recorded(product_of_pairs, x, dim, axis)[0]
    factors = torch.stack([terms_last(each, dim) for each in x.unbind(axis)])
    one = factors.new_zeros(*factors.shape[:-1], 1)
    one[0] = 1
    while factors.shape[-1] != 1:
        if factors.shape[-1] % 2 or factors.shape[-1] == 0:
            factors = torch.cat([factors, one], -1)
        else:
            factors = pair_product(factors[..., ::2], factors[..., 1::2], 0)
    return factors.squeeze(-1).movedim(0, axis).contiguous()
