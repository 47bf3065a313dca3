"""The rows for matrix products."""

from collections.abc import Callable, Iterator

import torch
import tropical_gemm

import dioid
import dioid.torch

from ..row import Forms, Row, scores
from .compiled import in_jax


def small_products(dtype: str) -> Forms:
    (a, x), (b, y) = scores((4096, 8, 8), dtype), scores((4096, 8, 8), dtype, 1)
    for operand in a, x, b, y:
        operand += 5  # no sum cancels, so that results can be compared relatively
    return {
        "dioid": lambda: dioid.matmul(a, b),
        "dioid.torch": lambda: dioid.torch.matmul(x, y),
        "PyTorch: bmm": lambda: torch.bmm(x, y),
        "NumPy: matmul": lambda: a @ b,
    }


def log_product(far_apart: bool) -> Callable[[str], Forms]:
    def forms(dtype: str) -> Forms:
        (a, x), (b, y) = scores((256, 256), dtype), scores((256, 256), dtype, 1)
        if far_apart:
            # Each row's peak meets each column's lowest score, so the product of the
            # exponentials underflows. dioid rejects every entry of it, and sums term by term.
            a[:, 0] = x[:, 0] = b[1] = y[1] = 200
            a[:, 1] = x[:, 1] = b[0] = y[0] = -200
        return {
            "dioid": lambda: dioid.matmul(a, b, "log"),
            "dioid.torch": lambda: dioid.torch.matmul(x, y, "log"),
            "PyTorch: logsumexp": lambda: torch.logsumexp(x[:, :, None] + y, 1),
        }

    return forms


def max_product(side: int) -> Callable[[str], Forms]:
    def forms(dtype: str) -> Forms:
        (a, x), (b, y) = scores((side, side), dtype), scores((side, side), dtype, 1)
        suffix = "" if dtype == "float32" else "_f64"
        plain = getattr(tropical_gemm, f"maxplus_matmul_2d{suffix}")
        locating = getattr(tropical_gemm, f"maxplus_matmul_with_argmax{suffix}")
        return {
            "dioid": lambda: dioid.matmul(a, b, "max"),
            "dioid.torch": lambda: dioid.torch.matmul(x, y, "max"),
            "tropical-gemm: plain": lambda: plain(a, b),
            "tropical-gemm: with argmax": lambda: locating(a, b)[0].reshape(side, side),
        }

    return forms


def long_max_product(dtype: str) -> Forms:
    (a, x), (b, y) = scores((1, 10**6), dtype), scores((10**6, 1), dtype, 1)
    return {
        "dioid": lambda: dioid.matmul(a, b, "max"),
        "PyTorch": lambda: (x + y.T).amax(1, keepdim=True),
        "NumPy": lambda: (a + b.T).max(1, keepdims=True),
        **in_jax(lambda a, b: (a + b.T).max(1, keepdims=True), a, b),
    }


def rows() -> Iterator[Row]:
    for name, target, forms in [
        ("real product, 4096 of 8³", 1.5, small_products),
        ("max product, 256³", 1, max_product(256)),
        ("max product, 1024³", 1, max_product(1024)),
        ("log product, 256³", 150, log_product(far_apart=False)),
        ("log product, 256³, all rejected", 8, log_product(far_apart=True)),
    ]:
        yield Row(name, target, forms, float64_target=None)
    yield Row("max product, 1 × 10⁶ × 1", 0.9, long_max_product)
