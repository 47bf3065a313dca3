"""The elementwise operators' derivatives as differentiable formulas, for second derivatives."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from .._base.dispatch import Gradients


def _tanh_slope(x: Tensor) -> Tensor:
    """1 - tanh(x)^2 loses digits far from 0. The sigmoid form loses them in its slope near 0."""
    return (1 - x.tanh().square()).where(x.abs() < 1, 4 * (2 * x).sigmoid() * (-2 * x).sigmoid())


def _power_slopes(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    base, positive = a.where((a != 0) | (b != 0), 1), a.where(a != 0, 1)
    return b * base.pow(b - 1), positive.pow(b) * positive.log()


def _maximum_slopes(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The larger operand gets the gradient, and equal ones get half each."""
    share = (1 + (a > b).to(a.dtype) - (a < b).to(a.dtype)) / 2
    return share, 1 - share


def _logaddexp_slopes(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    lead, live = (a - b).where((a != b) | a.isfinite(), 0), (a != -math.inf) | (b != -math.inf)
    return lead.sigmoid() * live, (-lead).sigmoid() * live


# By the operator's name in C: its partial derivative in each operand. The others are constant.
_SLOPES: dict[str, Callable[..., tuple[Tensor | int, ...]]] = {
    "add": lambda a, b: (1, 1),
    "sub": lambda a, b: (1, -1),
    "mul": lambda a, b: (b, a),
    "div": lambda a, b: (1 / b, -a / b / b),
    "pow": _power_slopes,
    "minimum": lambda a, b: _maximum_slopes(b, a),
    "maximum": _maximum_slopes,
    "logaddexp": _logaddexp_slopes,
    "abs": lambda x: (x.sign(),),
    "neg": lambda x: (-1,),
    "square": lambda x: (2 * x,),
    "cube": lambda x: (3 * x * x,),
    "sqrt": lambda x: (0.5 * x.rsqrt(),),
    "rsqrt": lambda x: (-0.5 * x.rsqrt() / x,),
    "reciprocal": lambda x: (-x.reciprocal().square(),),
    "exp": lambda x: (x.exp(),),
    "expm1": lambda x: (x.exp(),),
    "log": lambda x: (1 / x,),
    "log2": lambda x: (math.log2(math.e) / x,),
    "log1p": lambda x: (1 / (1 + x),),
    "sin": lambda x: (x.cos(),),
    "cos": lambda x: (-x.sin(),),
    "tanh": lambda x: (_tanh_slope(x),),
    "sigmoid": lambda x: (_tanh_slope(x / 2) / 4,),
    "softplus": lambda x: (x.sigmoid(),),
}


def is_differentiable(name: str) -> bool:
    return name in _SLOPES


def gradient_formula(name: str, wanted: list[bool]) -> Callable[..., Gradients]:
    """Return the gradient of an operator, by its name in C, for `second_derivatives`."""

    def term(side: int, grad: Tensor, operands: tuple[Tensor, ...]) -> Tensor:
        # Where grad is 0 and the slope is not finite, the operands are replaced with 1, so that no
        # derivative of any order computes 0 * inf.
        slope = _SLOPES[name](*(x.detach() for x in operands))[side]
        is_kept = (grad != 0) | torch.as_tensor(slope, device=grad.device).isfinite()
        slope_there = _SLOPES[name](*(x.where(is_kept, 1) for x in operands))[side]
        return (grad.where(is_kept, 0) * slope_there).sum_to_size(operands[side].shape)

    return lambda grad, *operands: [
        term(side, grad, operands) if is_wanted else None for side, is_wanted in enumerate(wanted)
    ]
