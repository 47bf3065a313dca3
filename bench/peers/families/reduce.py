"""The rows for the functions of logits, and for sums over segments."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
import scipy.special
import torch

import dioid
import dioid.torch

from ..row import Array, Forms, Row, both, scores, values
from .compiled import in_jax, in_onnx_runtime

USUAL = (256, 1024)


def weights(a: Array, axis: int) -> tuple[Array, Array, Array]:
    """Return the scores less their maximum, those differences' exponentials, and their sum."""
    shifted = a - a.max(axis, keepdims=True)
    e = np.exp(shifted)
    return shifted, e, e.sum(axis, keepdims=True)


def logsumexp(shape: tuple[int, ...], axis: int) -> Callable[[str], Forms]:
    def forms(dtype: str) -> Forms:
        a, x = scores(shape, dtype)

        def in_numpy() -> Any:
            peak = a.max(axis, keepdims=True)
            e = a - peak
            return np.log(np.exp(e, out=e).sum(axis)) + peak.squeeze(axis)

        return {
            "dioid": lambda: dioid.logsumexp(a, axis),
            "dioid.torch": lambda: dioid.torch.logsumexp(x, axis),
            "PyTorch: logsumexp": lambda: torch.logsumexp(x, axis),
            "NumPy: by hand": in_numpy,
            "SciPy: logsumexp": lambda: scipy.special.logsumexp(a, axis),
            **in_onnx_runtime("ReduceLogSumExp", a, axis, keepdims=0),
            **in_jax(lambda a: jax.nn.logsumexp(a, axis), a),
        }

    return forms


def tiny_from_numpy(dtype: str) -> Forms:
    a, _ = scores((4, 4, 4), dtype)
    forms = logsumexp(a.shape, -1)(dtype)
    return {name: form for name, form in forms.items() if "torch" not in name.lower()} | {
        "NumPy: logaddexp.reduce": lambda: np.logaddexp.reduce(a, -1)
    }


def tiny_from_torch(dtype: str) -> Forms:
    forms = logsumexp((4, 4, 4), -1)(dtype)
    return {name: form for name, form in forms.items() if "torch" in name.lower()}


def logsumexp_and_gradient(shape: tuple[int, int]) -> Callable[[str], Forms]:
    def forms(dtype: str) -> Forms:
        x = scores(shape, dtype)[1].requires_grad_()
        upstream = scores(shape[:1], dtype)[1]

        def both_passes(function: Callable[[torch.Tensor, int], torch.Tensor]) -> Any:
            y = function(x, 1)
            return y, *torch.autograd.grad(y, x, upstream)

        return {
            "dioid.torch": lambda: both_passes(dioid.torch.logsumexp),
            "PyTorch: logsumexp": lambda: both_passes(torch.logsumexp),
        }

    return forms


def softmax(shape: tuple[int, int], dtype: str) -> Forms:
    a, x = scores(shape, dtype)

    def in_numpy() -> Any:
        e = a - a.max(1, keepdims=True)
        np.exp(e, out=e)
        return np.multiply(e, 1 / e.sum(1, keepdims=True), out=e)

    return {
        "dioid": lambda: dioid.softmax(a, 1),
        "dioid.torch": lambda: dioid.torch.softmax(x, 1),
        "PyTorch: softmax": lambda: torch.softmax(x, 1),
        "NumPy: by hand": in_numpy,
        "SciPy: softmax": lambda: scipy.special.softmax(a, 1),
        **in_onnx_runtime("Softmax", a, axis=1),
        **in_jax(jax.nn.softmax, a),
    }


def log_softmax(shape: tuple[int, int], dtype: str) -> Forms:
    a, x = scores(shape, dtype)

    def in_numpy() -> Any:
        shifted, _, mass = weights(a, 1)
        return np.subtract(shifted, np.log(mass), out=shifted)

    return {
        "dioid": lambda: dioid.log_softmax(a, 1),
        "dioid.torch": lambda: dioid.torch.log_softmax(x, 1),
        "PyTorch: log_softmax": lambda: torch.log_softmax(x, 1),
        "NumPy: by hand": in_numpy,
        "SciPy: log_softmax": lambda: scipy.special.log_softmax(a, 1),
        **in_onnx_runtime("LogSoftmax", a, axis=1),
        **in_jax(jax.nn.log_softmax, a),
    }


def entropy(dtype: str) -> Forms:
    a, x = scores(USUAL, dtype)

    def in_torch() -> Any:
        log_p = torch.log_softmax(x, 1)
        return -(log_p.exp() * log_p).sum(1)

    def in_numpy() -> Any:
        shifted, e, mass = weights(a, 1)
        return np.log(mass[:, 0]) - np.vecdot(e, shifted) / mass[:, 0]

    return {
        "dioid": lambda: dioid.entropy(a),
        "dioid.torch": lambda: dioid.torch.entropy(x),
        "PyTorch: by hand": in_torch,
        "PyTorch: Categorical": lambda: torch.distributions.Categorical(
            logits=x, validate_args=False
        ).entropy(),
        "NumPy: by hand": in_numpy,
        "SciPy: entr": lambda: scipy.special.entr(scipy.special.softmax(a, 1)).sum(1),
        **in_jax(lambda a: -(jax.nn.softmax(a) * jax.nn.log_softmax(a)).sum(1), a),
    }


def kl_divergence(near: bool, dtype: str) -> Forms:
    """On near rows dioid takes a second formula that keeps the digits, and the peers lose them."""
    (a, x), (b, y) = scores(USUAL, dtype), scores(USUAL, dtype, 1)
    if near:
        b, y = both(a + b * (1e-3 if dtype == "float32" else 1e-6))

    def in_torch() -> Any:
        log_p = torch.log_softmax(x, 1)
        return (log_p.exp() * (log_p - torch.log_softmax(y, 1))).sum(1)

    def in_numpy() -> Any:
        (p_shifted, e, p_mass), (q_shifted, _, q_mass) = weights(a, 1), weights(b, 1)
        p_shifted -= q_shifted
        return np.vecdot(e, p_shifted) / p_mass[:, 0] + np.log(q_mass / p_mass)[:, 0]

    def by_jax(a: Any, b: Any) -> Any:
        return (jax.nn.softmax(a) * (jax.nn.log_softmax(a) - jax.nn.log_softmax(b))).sum(1)

    return {
        "dioid": lambda: dioid.kl_divergence(a, b),
        "dioid.torch": lambda: dioid.torch.kl_divergence(x, y),
        "PyTorch: by hand": in_torch,
        "PyTorch: kl_div": lambda: torch.nn.functional.kl_div(
            y.log_softmax(1), x.log_softmax(1), reduction="none", log_target=True
        ).sum(1),
        "NumPy: by hand": in_numpy,
        "SciPy: rel_entr": lambda: scipy.special.rel_entr(
            scipy.special.softmax(a, 1), scipy.special.softmax(b, 1)
        ).sum(1),
        **in_jax(by_jax, a, b),
    }


def weighted_logsumexp(dtype: str) -> Forms:
    a, b = scores(USUAL, dtype)[0], values(USUAL, dtype)[0]
    return {
        "dioid": lambda: dioid.logsumexp(a, 1, b=b),
        "SciPy: logsumexp": lambda: scipy.special.logsumexp(a, 1, b=b),
    }


def log_segments(dtype: str) -> Forms:
    count = 1 << 20
    ends = np.random.default_rng(1).integers(1, 17, count).cumsum()
    bounds, offsets = both(np.r_[0, ends[ends < count], count])
    (a, x), lengths = values((count,), dtype), np.diff(bounds)
    segment = torch.repeat_interleave(torch.tensor(lengths))

    def in_torch() -> Any:
        peaks = x.new_full(lengths.shape, -torch.inf).scatter_reduce_(0, segment, x, "amax")
        weights = (x - peaks.index_select(0, segment)).exp_()
        return torch.zeros_like(peaks).scatter_add_(0, segment, weights).log_().add_(peaks)

    def in_numpy() -> Any:
        peaks = np.maximum.reduceat(a, bounds[:-1])
        return np.log(np.add.reduceat(np.exp(a - peaks.repeat(lengths)), bounds[:-1])) + peaks

    return {
        "dioid": lambda: dioid.segment_sum(a, bounds, semiring="log"),
        "dioid.torch": lambda: dioid.torch.segment_sum(x, offsets, semiring="log"),
        "PyTorch: scatter_reduce": in_torch,
        "NumPy: reduceat": in_numpy,
    }


def rows() -> Iterator[Row]:
    yield Row("logsumexp, 256 × 1024", 4, logsumexp(USUAL, 1))
    yield Row("logsumexp, 256 × 1024, axis 0", 4, logsumexp(USUAL, 0))
    yield Row("logsumexp, 8192 × 32", 3.5, logsumexp((8192, 32), 1))
    yield Row("logsumexp, 3001 × 77", 3.5, logsumexp((3001, 77), 1))
    yield Row("logsumexp, 50000 × 5", 3.5, logsumexp((50000, 5), 1))
    yield Row("logsumexp, 64 × 50 × 70, axis 1", 3.5, logsumexp((64, 50, 70), 1))
    yield Row("logsumexp, 300 × 100 × 9, axis 1", 3.5, logsumexp((300, 100, 9), 1))
    yield Row("logsumexp, 4096 × 4096", 10, logsumexp((4096, 4096), 1))
    yield Row("logsumexp and backward, 256 × 1024", 3, logsumexp_and_gradient(USUAL))
    for (lines, length), target in (USUAL, 1.5), ((8, 151936), 1.25), ((8192, 32), 1.3):
        size = f"{lines} × {length}"
        yield Row(f"softmax, {size}", target, partial(softmax, (lines, length)))
        yield Row(f"log-softmax, {size}", 1.5, partial(log_softmax, (lines, length)))
    yield Row("logsumexp with weights, 256 × 1024", 1, weighted_logsumexp)
    yield Row("entropy, 256 × 1024", 6, entropy)
    yield Row("KL, 256 × 1024", 6, partial(kl_divergence, False))
    yield Row("KL of near rows, 256 × 1024", None, partial(kl_divergence, True), absolute=True)
    yield Row("logsumexp, 4 × 4 × 4, from NumPy", 1, tiny_from_numpy)
    yield Row("logsumexp, 4 × 4 × 4, from PyTorch", 1, tiny_from_torch)
    yield Row("log segment sum, 1M in runs of 1 to 16", 5, log_segments, float64_target=None)
