"""The gradients of operators.py as differentiable formulas, from which second derivatives come.

Lines that send no gradient are replaced before any arithmetic, so that their NaNs go nowhere.
"""

import torch
from torch import Tensor

from .._base.dispatch import Gradients
from .._base.tensors import in_type
from .._reduce.operators import log_softmax, softmax


def log_prob_gradient(
    grad: Tensor,
    grad_entropy: Tensor,
    logits: Tensor,
    indices: Tensor,
    dim: int,
    temperature: float,
    ignore_index: int,
    smoothing: float,
) -> Gradients:
    x, indices = in_type(logits, grad.dtype).movedim(dim, -1), indices.unsqueeze(-1)
    grad, grad_entropy = grad.unsqueeze(-1), grad_entropy.unsqueeze(-1)
    is_unused = (grad == 0) & (grad_entropy == 0) & x.isnan().any(-1, keepdim=True)
    x = x.where((indices != ignore_index) & ~is_unused, -torch.inf)
    if temperature != 1 and x.shape[-1] > 0:  # a large score would overflow, or lose its digits
        x = (x - x.detach().amax(-1, keepdim=True).nan_to_num(0, 0, 0)) / temperature
    p, log_p = softmax(x, x.ndim - 1), log_softmax(x, x.ndim - 1)

    is_chosen = torch.arange(x.shape[-1], device=x.device) == indices
    target = (1 - smoothing) * is_chosen.to(x.dtype) + smoothing / max(x.shape[-1], 1)
    is_masked = ((target > 0) & (log_p == -torch.inf)).any(-1, keepdim=True)
    log_p = log_p.where(p != 0, 0)
    surprise = (p * log_p).sum(-1, keepdim=True) - log_p
    gradient = grad.where(~is_masked & (indices != ignore_index), 0) * (target - p)
    gradient = gradient + p * surprise * grad_entropy.where(indices != ignore_index, 0)
    return [in_type(gradient / temperature, logits.dtype).movedim(-1, dim)]


def beam_gradients(
    grad: Tensor, logits: Tensor, scores: Tensor, beams: Tensor, tokens: Tensor
) -> Gradients:
    x = in_type(logits, grad.dtype)
    count = x.shape[-2] * x.shape[-1]
    places = (beams * x.shape[-1] + tokens).where(beams >= 0, count)
    spread = grad.new_zeros((*grad.shape[:-1], count + 1)).scatter_add(-1, places, grad)
    spread = spread[..., :count].reshape(x.shape)

    is_unused = (spread == 0).all(-1) & x.isnan().any(-1)
    x = x.where(((scores != -torch.inf) & ~is_unused).unsqueeze(-1), -torch.inf)
    spread = spread.where(log_softmax(x.detach(), x.ndim - 1) != -torch.inf, 0)
    total = spread.sum(-1)
    return [in_type(spread - softmax(x, x.ndim - 1) * total.unsqueeze(-1), logits.dtype), total]
