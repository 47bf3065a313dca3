"""The rows for top-k and the merge of sorted lists."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

import dioid
import dioid.torch

from ..row import Array, Forms, Row, scores


def topk_by_partition(a: Array, k: int) -> tuple[Array, Array]:
    indices = np.argpartition(a, -k, 1)[:, -k:]
    values = np.take_along_axis(a, indices, 1)
    order = np.argsort(values, 1)[:, ::-1]
    return np.take_along_axis(values, order, 1), np.take_along_axis(indices, order, 1)


def topk_by_sort(a: Array, k: int) -> tuple[Array, Array]:
    indices = np.argsort(a, 1)[:, : -k - 1 : -1]
    return np.take_along_axis(a, indices, 1), indices


def topk(shape: tuple[int, int], k: int) -> Callable[[str], Forms]:
    def forms(dtype: str) -> Forms:
        a, x = scores(shape, dtype)
        return {
            "dioid": lambda: dioid.topk(a, k),
            "dioid.torch": lambda: dioid.torch.topk(x, k),
            "PyTorch: topk": lambda: torch.topk(x, k),
            "NumPy: argpartition": lambda: topk_by_partition(a, k),
            "NumPy: argsort": lambda: topk_by_sort(a, k),
        }

    return forms


def merge(batch: int, lists: int, k: int) -> Callable[[str], Forms]:
    """The lists are stacked, so that the peers get their concatenation for nothing."""

    def forms(dtype: str) -> Forms:
        a = -np.sort(scores((batch, lists, k), dtype)[0])
        ids = np.random.default_rng(0).integers(1 << 40, size=a.shape)
        x, torch_ids = torch.tensor(a), torch.tensor(ids)

        def in_torch() -> Any:
            values, positions = torch.topk(x.flatten(1), k)
            return values, torch_ids.flatten(1).gather(1, positions)

        def in_numpy(select: Callable[[Array, int], tuple[Array, Array]]) -> Any:
            values, positions = select(a.reshape(batch, -1), k)
            return values, np.take_along_axis(ids.reshape(batch, -1), positions, 1)

        return {
            "dioid": lambda: dioid.topk_merge(a, ids, list_axis=1),
            "dioid.torch": lambda: dioid.torch.topk_merge(x, torch_ids, list_dim=1),
            "PyTorch: topk": in_torch,
            "NumPy: argpartition": lambda: in_numpy(topk_by_partition),
            "NumPy: argsort": lambda: in_numpy(topk_by_sort),
        }

    return forms


def rows() -> Iterator[Row]:
    yield Row("top-8 of 256 × 1024", 8, topk((256, 1024), 8))
    yield Row("top-50 of 1 × 50257", 4, topk((1, 50257), 50))
    yield Row("top-8 of 8192 × 32", 3, topk((8192, 32), 8))
    yield Row("top-1000 of 16 × 100000", 2, topk((16, 100000), 1000))
    yield Row("merge of 8 × 100, 1024 times", 5, merge(1024, 8, 100))
    yield Row("merge of 2 × 8, 32768 times", 5, merge(32768, 2, 8))
