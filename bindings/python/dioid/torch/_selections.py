"""Autograd for the functions that pick elements. Dimensions here are not negative."""

from typing import Any

import torch
from torch import Tensor

from . import _operators
from ._tensors import is_tracked


def _scatter(values: Tensor, positions: Tensor, dim: int, length: int) -> Tensor:
    scatter = _Scatter.apply if is_tracked(values) else _operators.scatter
    result: Tensor = scatter(values, positions, dim, length)
    return result


class _Scatter(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, positions: Tensor, dim: int, length: int) -> Any:
        ctx.save_for_backward(positions)
        ctx.dim = dim
        return _operators.scatter(values, positions, dim, length)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (positions,) = ctx.saved_tensors
        if grad.shape[ctx.dim] == 0:
            picked = grad.new_zeros(positions.shape)
        else:
            picked = grad.gather(ctx.dim, positions.clamp(min=0)).where(positions >= 0, 0)
        return picked, None, None, None


def _remember(ctx: Any, x: Tensor, results: tuple[Tensor, ...], *dims: int) -> Any:
    ctx.save_for_backward(results[1])
    ctx.mark_non_differentiable(*results[1:])
    ctx.call = x.shape, *dims
    return results


def _scatter_lists(ctx: Any, grad: Tensor, k_dim: int) -> Tensor:
    """For positions that are list * length + rank, along `k_dim` of the result."""
    shape, list_dim, dim = ctx.call
    lists, length = shape[list_dim], shape[dim]
    flat = _scatter(grad, ctx.saved_tensors[0], k_dim, lists * length)
    return torch.unflatten(flat, k_dim, (lists, length)).movedim(k_dim, list_dim)


class TopK(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, k: int, dim: int, largest: bool) -> Any:
        return _remember(ctx, x, _operators.topk(x, k, dim, largest), dim)

    @staticmethod
    def backward(ctx: Any, grad: Tensor, _: Tensor) -> Any:
        shape, dim = ctx.call
        return _scatter(grad, ctx.saved_tensors[0], dim, shape[dim]), None, None, None


class Best(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, dim: int, largest: bool) -> Any:
        return _remember(ctx, x, _operators.best(x, dim, largest), dim)

    @staticmethod
    def backward(ctx: Any, grad: Tensor, _: Tensor) -> Any:
        shape, dim = ctx.call
        positions = ctx.saved_tensors[0].unsqueeze(dim)
        return _scatter(grad.unsqueeze(dim), positions, dim, shape[dim]), None, None


class KBest(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, k: int, dim: int) -> Any:
        return _remember(ctx, x, _operators.kbest(x, k, dim), dim, 0)

    @staticmethod
    def backward(ctx: Any, grad: Tensor, _: Tensor) -> Any:
        return _scatter_lists(ctx, grad, 0), None, None


class Merge(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, values: Tensor, ids: Tensor | None, k: int, list_dim: int, dim: int, largest: bool
    ) -> Any:
        results = _operators.merge(values, ids, k, list_dim, dim, largest, True)
        return _remember(ctx, values, results, list_dim, dim)

    @staticmethod
    def backward(ctx: Any, grad: Tensor, _positions: Tensor, _ids: Tensor) -> Any:
        _, list_dim, dim = ctx.call
        k_dim = dim - 1 if list_dim < dim else dim
        return _scatter_lists(ctx, grad, k_dim), None, None, None, None, None
