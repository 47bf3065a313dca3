"""The sums of the sampled and the sparsemax semirings, whose gradients choose among the terms."""

from typing import Any

import torch
from torch import Tensor

from .._base.snapshots import snapshot
from .._reduce.logits import logsumexp
from .._sparsemax import sparsemax
from .._tokens.functions import sample


class _SampledSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        return logsumexp(x, -1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        """Each call draws anew. A line without any term draws -1, and so passes nothing on."""
        (x,) = ctx.saved_tensors
        is_drawn = sample(x.detach()).unsqueeze(-1) == torch.arange(x.shape[-1], device=x.device)
        return grad.unsqueeze(-1).where(is_drawn, 0)


def sampled_sum(x: Tensor) -> Tensor:
    """Return logsumexp along the last dimension, whose gradient goes to one term that it draws."""
    total: Tensor = _SampledSum.apply(snapshot(x) if x.requires_grad else x)
    return total


def sparsemax_sum(x: Tensor) -> Tensor:
    """Return p . x - |p| along the last dimension, for p = sparsemax(x). No terms give -inf."""
    x = snapshot(x) if x.requires_grad else x
    p = sparsemax(x, -1)
    is_empty = (p == 0).all(-1)
    total: Tensor = (p * x.where(p != 0, 0)).sum(-1) - torch.linalg.vector_norm(p, dim=-1)
    return total.masked_fill(is_empty, -torch.inf)
