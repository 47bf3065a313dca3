"""Operations on awkward shapes and views, from NumPy, beside the peers or beside one thread."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
import torch

import dioid

from ..row import Array, Forms, Row, scores
from .compiled import in_jax, in_onnx_runtime
from .reduce import weights
from .topk import topk_by_partition, topk_by_sort

ELEMENTS = 1 << 18


def dense(shape: tuple[int, int], dtype: str, seed: int) -> Array:
    return scores(shape, dtype, seed)[0]


def transposed(shape: tuple[int, int], dtype: str, seed: int) -> Array:
    return dense(shape[::-1], dtype, seed).T


def interleaved(shape: tuple[int, int], dtype: str, seed: int) -> Array:
    return dense((shape[0], 2 * shape[1]), dtype, seed)[:, ::2]


LAYOUTS = {
    **{f"rows of {n}": partial(dense, (ELEMENTS // n, n)) for n in (1, 2, 3, 5, 9, 17, 33)},
    "255 × 1023": partial(dense, (255, 1023)),
    "one row": partial(dense, (1, ELEMENTS + 1)),
    "transposed": partial(transposed, (255, 1023)),
    "3 rows transposed": partial(transposed, (3, ELEMENTS // 3)),
    "interleaved": partial(interleaved, (255, 1023)),
}


def along_rows(a: Array, b: Array) -> dict[str, Forms]:
    x, y, k = torch.from_numpy(a), torch.from_numpy(b), min(4, a.shape[1])

    def entropy_in_numpy() -> Any:
        shifted, e, mass = weights(a, 1)
        return np.log(mass[:, 0]) - np.vecdot(e, shifted) / mass[:, 0]

    def entropy_in_torch() -> Any:
        log_p = torch.log_softmax(x, 1)
        return -(log_p.exp() * log_p).sum(1)

    return {
        "logsumexp": {"dioid": lambda: dioid.logsumexp(a, 1), "PyTorch": lambda: x.logsumexp(1)},
        "softmax": {"dioid": lambda: dioid.softmax(a, 1), "PyTorch": lambda: x.softmax(1)},
        "entropy": {
            "dioid": lambda: dioid.entropy(a),
            "PyTorch": entropy_in_torch,
            "NumPy": entropy_in_numpy,
        },
        "sum": {
            "dioid": lambda: dioid.semiring_sum(a, "real"),
            "PyTorch": lambda: x.sum(1),
            "NumPy": lambda: a.sum(1),
        },
        "max": {
            "dioid": lambda: dioid.semiring_sum(a, "max"),
            "PyTorch": lambda: x.amax(1),
            "NumPy": lambda: a.max(1),
        },
        "top-4": {
            "dioid": lambda: dioid.topk(a, k),
            "PyTorch": lambda: x.topk(k),
            "NumPy": lambda: (topk_by_partition if a.shape[1] > 40 else topk_by_sort)(a, k),
        },
        "log dot": {
            "dioid": lambda: dioid.semiring_dot(a, b, "log"),
            "PyTorch": lambda: (x + y).logsumexp(1),
        },
    }


def with_operands(a: Array, b: Array) -> dict[str, Forms]:
    row, column = b[0].copy(), b[:, :1].copy()
    few = dense((a.shape[1], 3), str(a.dtype), 2)
    x, y, t_row, t_column, t_few = map(torch.from_numpy, (a, b, row, column, few))
    return {
        "exp": {"dioid": lambda: dioid.exp(a), "PyTorch": x.exp, "NumPy": lambda: np.exp(a)},
        **{
            name: {
                "dioid": partial(dioid.add, a, array),
                "PyTorch": partial(torch.add, x, tensor),
                "NumPy": partial(np.add, a, array),
            }
            for name, array, tensor in [
                ("add", b, y),
                ("add a row", row, t_row),
                ("add a column", column, t_column),
            ]
        },
        "times 3 columns": {
            "dioid": lambda: dioid.matmul(a, few),
            "PyTorch": lambda: x @ t_few,
            "NumPy": lambda: a @ few,
        },
    }


def moved(a: Array, b: Array) -> dict[str, Forms]:
    m, i = b > 0, np.random.default_rng(1).integers(len(a), size=len(a))
    x, y, mask, index = map(torch.from_numpy, (a, b, m, i))
    return {
        "masked select": {
            "dioid": lambda: dioid.masked_select(a, m),
            "PyTorch": lambda: x.masked_select(mask),
            "NumPy": lambda: np.compress(m.ravel(), a),
        },
        "gather": {
            "dioid": lambda: dioid.take(a, i),
            "PyTorch": lambda: x.index_select(0, index),
            "NumPy": lambda: a.take(i, 0),
        },
        "scatter-add": {
            "dioid": lambda: dioid.scatter_add(a, i, b),
            "PyTorch": lambda: x.index_add(0, index, y),
        },
        "concatenate": {
            "dioid": lambda: dioid.concatenate([a, b], 1),
            "PyTorch": lambda: torch.cat([x, y], 1),
            "NumPy": lambda: np.concatenate([a, b], 1),
        },
    }


def entropy_in_jax(a: Any) -> Any:
    log_p = jax.nn.log_softmax(a)
    return -(jax.numpy.exp(log_p) * log_p).sum(1)


# These peers take only dense arrays.
COMPILED: dict[str, Callable[[Array, Array], Forms]] = {
    "logsumexp": lambda a, _: (
        in_jax(partial(jax.nn.logsumexp, axis=1), a)
        | in_onnx_runtime("ReduceLogSumExp", a, 1, keepdims=0)
    ),
    "softmax": lambda a, _: in_jax(jax.nn.softmax, a) | in_onnx_runtime("Softmax", a, axis=1),
    "entropy": lambda a, _: in_jax(entropy_in_jax, a),
    "sum": lambda a, _: (
        in_jax(lambda a: a.sum(1), a) | in_onnx_runtime("ReduceSum", a, 1, keepdims=0)
    ),
    "max": lambda a, _: (
        in_jax(lambda a: a.max(1), a) | in_onnx_runtime("ReduceMax", a, 1, keepdims=0)
    ),
    "log dot": partial(in_jax, lambda a, b: jax.nn.logsumexp(a + b, 1)),
    "exp": lambda a, _: in_jax(jax.numpy.exp, a) | in_onnx_runtime("Exp", a),
}


def beside_peers(group: Callable[..., Any], name: str, layout: str, dtype: str) -> Forms:
    a, b = (LAYOUTS[layout](dtype, seed) for seed in (0, 1))
    forms: Forms = group(a, b)[name]
    return forms | COMPILED[name](a, b) if name in COMPILED and a.flags.c_contiguous else forms


def beside_one_thread(forms: Callable[[str], Forms], dtype: str) -> Forms:
    ours = forms(dtype)["dioid"]

    def on(threads: int) -> Any:
        dioid.set_num_threads(threads)
        return ours()

    return {"dioid": partial(on, dioid.get_num_threads()), "one thread": partial(on, 1)}


def rows() -> Iterator[Row]:
    sample = np.ones((1, 1))
    for group in along_rows, with_operands, moved:
        for name in group(sample, sample):
            for layout in LAYOUTS:
                forms = partial(beside_peers, group, name, layout)
                # The peers' uncompensated sums of a whole row lose that many epsilons.
                yield Row(
                    f"{name}, {layout}",
                    1,
                    forms,
                    absolute=True,
                    epsilons=20000,
                    sweep=(name, layout),
                )


def thread_rows() -> Iterator[Row]:
    for row in rows():
        yield Row(row.name, None, partial(beside_one_thread, row.forms))
