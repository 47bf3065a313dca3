"""Autograd for the smooth functions.

The first derivative is always one kernel, with or without create_graph. Only when that is
differentiated in turn is it written out in PyTorch's operations. Those formulas replace masked
terms before any arithmetic, so that no order of derivative meets 0 * inf.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from ._operators import SMOOTH
from ._tensors import is_tracked

Gradients: TypeAlias = Sequence[Tensor | None]


def smooth(name: str, dim: int, *tensors: Tensor) -> Tensor:
    """Apply one of SMOOTH along a dimension that is not negative."""
    if is_tracked(*tensors):
        result: Tensor = _Function.apply(name, dim, *tensors)
        return result
    return SMOOTH[name].forward(*tensors, dim)


def _in_places(values: Sequence[Tensor | None], wanted: Sequence[bool]) -> Gradients:
    each = iter(values)
    return [next(each) if is_wanted else None for is_wanted in wanted]


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, name: str, dim: int, *tensors: Tensor) -> Tensor:
        result = SMOOTH[name].forward(*tensors, dim)
        ctx.save_for_backward(*((result,) if SMOOTH[name].saves_output else tensors))
        ctx.call = name, dim
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        (name, dim), saved, wanted = ctx.call, ctx.saved_tensors, ctx.needs_input_grad[2:]
        if is_tracked(grad, *saved):
            gradients = _Gradient.apply(name, dim, wanted, grad, *saved)
        else:
            gradients = SMOOTH[name].backward(*saved, dim, grad, wanted)
        return None, None, *_in_places(gradients, wanted)


class _Gradient(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, name: str, dim: int, wanted: Sequence[bool], grad: Tensor, *saved: Tensor
    ) -> tuple[Tensor, ...]:
        ctx.save_for_backward(grad, *saved)
        ctx.call = name, dim, wanted
        return tuple(SMOOTH[name].backward(*saved, dim, grad, wanted))

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> Gradients:
        name, dim, wanted = ctx.call
        needed, again = ctx.needs_input_grad[3:], torch.is_grad_enabled()
        with torch.enable_grad():
            # Aliases make the derivatives partial, where one of these was computed from another.
            aliases = [x.view_as(x) for x in ctx.saved_tensors]
            grad, *saved = aliases
            first = _written_out(name, dim, wanted, grad, saved)
            second = _derivatives(first, cotangents, aliases, needed, again)
        return None, None, None, *_in_places(second, needed)


def _derivatives(
    outputs: Sequence[Tensor],
    cotangents: Sequence[Tensor],
    inputs: Sequence[Tensor],
    wanted: Sequence[bool],
    create_graph: bool,
) -> Sequence[Tensor]:
    chosen = [x for x, is_wanted in zip(inputs, wanted, strict=True) if is_wanted]
    live = [i for i, y in enumerate(outputs) if y.requires_grad]
    if not live:
        return [torch.zeros_like(x) for x in chosen]
    return torch.autograd.grad(
        [outputs[i] for i in live],
        chosen,
        [cotangents[i] for i in live],
        create_graph=create_graph,
        materialize_grads=True,
    )


def _written_out(
    name: str, dim: int, wanted: Sequence[bool], grad: Tensor, saved: Sequence[Tensor]
) -> Sequence[Tensor]:
    if name in _GRADIENTS:
        return [_GRADIENTS[name](*saved, dim, grad)]
    return _derivatives([_FORMULAS[name](*saved, dim)], [grad], saved, wanted, True)


# Gradients, from what the forward pass saved


def _softmax_gradient(p: Tensor, dim: int, grad: Tensor) -> Tensor:
    grad = grad.where(p != 0, 0)
    return p * (grad - (p * grad).sum(dim, keepdim=True))


def _log_softmax_gradient(log_p: Tensor, dim: int, grad: Tensor) -> Tensor:
    grad = grad.where(log_p != -torch.inf, 0)
    return grad - log_p.exp() * grad.sum(dim, keepdim=True)


def _logsumexp_gradient(x: Tensor, dim: int, grad: Tensor) -> Tensor:
    p = smooth("softmax", dim, x)
    return p * grad.unsqueeze(dim).where(p != 0, 0)


_GRADIENTS: dict[str, Callable[..., Tensor]] = {
    "softmax": _softmax_gradient,
    "log_softmax": _log_softmax_gradient,
    "logsumexp": _logsumexp_gradient,
    "log_sum": _logsumexp_gradient,
    "real_sum": lambda x, dim, grad: grad.unsqueeze(dim).expand_as(x),
}

# The other functions, in terms of those


def _mean(w: Tensor, dim: int, term: Tensor) -> Tensor:
    p = smooth("softmax", dim, w)
    return (p * term.where(p != 0, 0)).sum(dim)


def _log_p(w: Tensor, dim: int) -> Tensor:
    return smooth("log_softmax", dim, w)


def _entropy_sum(x: Tensor, dim: int) -> Tensor:
    (w, h), dim = x.unbind(), dim - 1
    return torch.stack([smooth("logsumexp", dim, w), _mean(w, dim, h - _log_p(w, dim))])


def _pair_sum(x: Tensor, dim: int, kl: bool) -> Tensor:
    (w, u, h), dim = x.unbind(), dim - 1
    term = (h + _log_p(w, dim) if kl else h) - _log_p(u, dim)
    return torch.stack(
        [smooth("logsumexp", dim, w), smooth("logsumexp", dim, u), _mean(w, dim, term)]
    )


def _variance_sum(x: Tensor, dim: int) -> Tensor:
    (w, m, v), dim = x.unbind(), dim - 1
    mean = _mean(w, dim, m)
    centred = (m - mean.unsqueeze(dim)).where(smooth("softmax", dim, w.detach()) != 0, 0)
    return torch.stack([smooth("logsumexp", dim, w), mean, _mean(w, dim, v + centred * centred)])


_FORMULAS: dict[str, Callable[..., Tensor]] = {
    "entropy": lambda x, dim: _mean(x, dim, -_log_p(x, dim)),
    "cross_entropy": lambda p, q, dim: _mean(p, dim, -_log_p(q, dim)),
    "kl_divergence": lambda p, q, dim: _mean(p, dim, _log_p(p, dim) - _log_p(q, dim)),
    "entropy_sum": _entropy_sum,
    "cross_entropy_sum": lambda x, dim: _pair_sum(x, dim, kl=False),
    "kl_sum": lambda x, dim: _pair_sum(x, dim, kl=True),
    "variance_sum": _variance_sum,
}
