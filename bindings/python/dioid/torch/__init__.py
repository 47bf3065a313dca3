"""dioid's functions for PyTorch tensors on the CPU, with autograd of any order.

They follow ``torch.set_num_threads``. float16 and bfloat16 are computed in float32.

>>> import dioid.torch, torch
>>> scores = torch.tensor([[1e8, 1e8], [-torch.inf, -torch.inf]], requires_grad=True)
>>> dioid.torch.logsumexp(scores, dim=1).sum().backward()
>>> scores.grad
tensor([[0.5000, 0.5000],
        [0.0000, 0.0000]])
"""

from . import semirings
from ._indexing import scatter, scatter_add, take, take_along_dim
from ._joins import Padded, concatenate, split, stack_padded, unstack_padded
from ._logits import cross_entropy, entropy, kl_divergence, log_softmax, logsumexp, softmax
from ._masks import mask_positions, masked_fill, masked_scatter, masked_select
from ._products import matmul, semiring_add, semiring_dot, semiring_mul, semiring_prod
from ._rows import take_rows
from ._segments import segment_sum
from ._semiring import semiring_sum
from ._topk import TopK, topk, topk_merge

__all__ = [
    "Padded",
    "TopK",
    "concatenate",
    "cross_entropy",
    "entropy",
    "kl_divergence",
    "log_softmax",
    "logsumexp",
    "mask_positions",
    "masked_fill",
    "masked_scatter",
    "masked_select",
    "matmul",
    "scatter",
    "scatter_add",
    "segment_sum",
    "semiring_add",
    "semiring_dot",
    "semiring_mul",
    "semiring_prod",
    "semiring_sum",
    "semirings",
    "softmax",
    "split",
    "stack_padded",
    "take",
    "take_along_dim",
    "take_rows",
    "topk",
    "topk_merge",
    "unstack_padded",
]
