"""The library's operations as PyTorch operators, without autograd.

Through the dispatcher, they work with everything that traces or wraps tensors. Autograd is added
outside, since an operator with a Python autograd kernel costs more than a small call itself.
Sizes are passed by keyword, which PyTorch parses a microsecond sooner.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _native
from .._rules import SEMIRING_IDS, component_axes, order_flags, resized, without

_host = _native.Host(
    lambda status: IndexError if status == "DIOID_ERROR_AXIS" else RuntimeError,
    lambda: min(torch.get_num_threads(), _native.MAX_THREADS),
    torch.utils.dlpack.to_dlpack,  # type: ignore[attr-defined]
)
_library = torch.library.Library("dioid", "DEF")


def _define(schema: str, allocate: Callable[..., Any], fill: Callable[..., None]) -> Any:
    """Define an operator. `fill` takes its arguments, and then what `allocate` makes of them."""

    def run(*arguments: object) -> object:
        results = allocate(*arguments)
        fill(*arguments, results)
        return results

    name = _library.define(schema)
    _library.impl(name, run, "CPU")
    torch.library.register_fake(f"dioid::{name}", allocate, lib=_library)
    return getattr(torch.ops.dioid, name).default


# Smooth functions


class Smooth(NamedTuple):
    """A function of one or two tensors along a dimension."""

    forward: Callable[..., Tensor]  # (*tensors, dim)
    backward: Callable[..., list[Tensor]]  # (*saved, dim, grad, wanted): only those wanted
    saves_output: bool


def _reduced(x: Tensor, *rest: Any) -> Tensor:
    return x.new_empty(size=without(x.shape, rest[-1]))


def _same_shape(x: Tensor, dim: int) -> Tensor:
    return torch.empty_like(x)


def _gradients(*arguments: Any) -> list[Tensor]:
    return [
        torch.empty_like(x) for x, wanted in zip(arguments, arguments[-1], strict=False) if wanted
    ]


def _define_smooth(
    name: str,
    tensors: str,
    allocate: Callable[..., Tensor],
    forward: Callable[..., None],
    backward: Callable[..., None],
) -> Smooth:
    def fill_gradients(*arguments: Any) -> None:
        *inputs, wanted, gradients = arguments
        each = iter(gradients)
        backward(*inputs, *[next(each) if is_wanted else None for is_wanted in wanted])

    return Smooth(
        _define(f"{name}({tensors}, int dim) -> Tensor", allocate, forward),
        _define(
            f"{name}_backward({tensors}, int dim, Tensor grad, bool[] wanted) -> Tensor[]",
            _gradients,
            fill_gradients,
        ),
        saves_output=allocate is _same_shape,
    )


def _define_logits(name: str, tensors: str, allocate: Callable[..., Tensor]) -> Smooth:
    return _define_smooth(
        name, tensors, allocate, getattr(_host, name), getattr(_host, f"{name}_backward")
    )


def _define_sum(semiring: str) -> Smooth:
    """`dim` is a dimension of x, where the library's axis skips the components."""
    number, first = SEMIRING_IDS[semiring], component_axes(semiring)
    return _define_smooth(
        f"{semiring}_sum",
        "Tensor x",
        _reduced,
        lambda x, dim, out: _host.sum(number, x, dim - first, out, None),
        lambda x, dim, grad, grad_x: _host.sum_backward(number, x, dim - first, None, grad, grad_x),
    )


SMOOTH = {
    "logsumexp": _define_logits("logsumexp", "Tensor x", _reduced),
    "softmax": _define_logits("softmax", "Tensor x", _same_shape),
    "log_softmax": _define_logits("log_softmax", "Tensor x", _same_shape),
    "entropy": _define_logits("entropy", "Tensor x", _reduced),
    "cross_entropy": _define_logits("cross_entropy", "Tensor p, Tensor q", _reduced),
    "kl_divergence": _define_logits("kl_divergence", "Tensor p, Tensor q", _reduced),
    "real_sum": _define_sum("real"),
    "log_sum": _define_sum("log"),
    "entropy_sum": _define_sum("entropy"),
    "cross_entropy_sum": _define_sum("cross_entropy"),
    "kl_sum": _define_sum("kl"),
    "variance_sum": _define_sum("variance"),
}

# Selections. Each returns values and their positions.


def _selected(x: Tensor, shape: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    return x.new_empty(size=shape), x.new_empty(size=shape, dtype=torch.int64)


def _merged_shape(values: Tensor, k: int, list_dim: int, dim: int) -> tuple[int, ...]:
    return without(resized(values.shape, dim, k), list_dim)


topk = _define(
    "topk(Tensor x, SymInt k, int dim, bool largest) -> (Tensor, Tensor)",
    lambda x, k, dim, largest: _selected(x, resized(x.shape, dim, k)),
    lambda x, k, dim, largest, out: _host.topk(x, dim, out[0], out[1], order_flags(largest)),
)

best = _define(
    "best(Tensor x, int dim, bool largest) -> (Tensor, Tensor)",
    lambda x, dim, largest: _selected(x, without(x.shape, dim)),
    lambda x, dim, largest, out: _host.sum(SEMIRING_IDS["max" if largest else "min"], x, dim, *out),
)

kbest = _define(
    "kbest(Tensor x, SymInt k, int dim) -> (Tensor, Tensor)",
    lambda x, k, dim: _selected(x, resized(without(x.shape, dim), 0, k)),
    lambda x, k, dim, out: _host.sum(SEMIRING_IDS["kbest"], x, dim - 1, *out),
)


def _allocate_merge(
    values: Tensor, ids: Tensor | None, k: int, list_dim: int, dim: int, largest: bool, locate: bool
) -> tuple[Tensor, Tensor, Tensor]:
    shape = _merged_shape(values, k, list_dim, dim)
    return (
        values.new_empty(size=shape),
        values.new_empty(size=shape if locate else (0,), dtype=torch.int64),
        values.new_empty(size=(0,)) if ids is None else ids.new_empty(size=shape),
    )


def _fill_merge(
    values: Tensor,
    ids: Tensor | None,
    k: int,
    list_dim: int,
    dim: int,
    largest: bool,
    locate: bool,
    out: tuple[Tensor, Tensor, Tensor],
) -> None:
    positions, out_ids = out[1] if locate else None, None if ids is None else out[2]
    _host.topk_merge(values, ids, list_dim, dim, out[0], out_ids, positions, order_flags(largest))


# It returns the ids as well. Results that are not asked for are empty.
merge = _define(
    "topk_merge(Tensor values, Tensor? ids, SymInt k, int list_dim, int dim, bool largest, "
    "bool locate) -> (Tensor, Tensor, Tensor)",
    _allocate_merge,
    _fill_merge,
)

# The gradient of them all: lines of zeros, with each value at its position unless that is -1.
scatter = _define(
    "scatter(Tensor values, Tensor positions, int dim, SymInt length) -> Tensor",
    lambda values, positions, dim, length: values.new_empty(
        size=resized(values.shape, dim, length)
    ),
    lambda values, positions, dim, length, out: _host.topk_backward(positions, dim, values, out),
)
