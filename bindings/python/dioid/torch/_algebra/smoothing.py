"""The sums of the sampled and the sparsemax semirings, whose gradients choose among the terms."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from .._base.snapshots import snapshot
from .._base.tensors import in_type, widened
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
    scores = widened(x) if x.is_floating_point() else x.to(torch.get_default_dtype())
    # Without the maximum taken out, the gradient would cancel at a mask such as -1e9.
    top = pad(scores.detach(), (0, 1), value=-torch.inf).amax(-1, keepdim=True)
    shifted = (scores - top).where(top.isfinite(), -torch.inf)
    p = sparsemax(shifted, -1)
    smoothing = (p * shifted.where(p != 0, 0)).sum(-1) - torch.linalg.vector_norm(p, dim=-1)
    total: Tensor = top.squeeze(-1) + smoothing.where(top.squeeze(-1).isfinite(), 0)
    return in_type(total, x.dtype) if x.is_floating_point() else total
