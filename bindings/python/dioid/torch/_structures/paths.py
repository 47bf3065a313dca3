"""The base of CTC and the graphs."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor

from ..._rules import paths
from ..._rules.structures import STRUCTURES
from .caching import CACHED_RESULTS
from .devices import has_values, moved_indices, result_type, working_device
from .queries import Queries


class PathDistribution(Queries):
    """A subclass calls `_take_scores`, and then sets `_layout`. Neither changes afterwards."""

    _layout: Tensor

    def __setattr__(self, name: str, value: Any) -> None:
        """Trees and chains follow such an assignment, so it must not pass unnoticed."""
        if name in ("scores", "frames", "start", "final", "targets", "lengths", "lens", "mask"):
            raise AttributeError(f"{name} cannot be assigned; make a new {type(self).__name__}")
        if name in CACHED_RESULTS and not self._may_cache():  # a subclass's own lazy_property
            return
        super().__setattr__(name, value)

    def _take_scores(self, named: dict[str, Tensor], unbatched_rank: int) -> None:
        for name, x in named.items():
            result_type(x, name)  # refuses what is not a real tensor
        self._named = named
        name, first = next(iter(named.items()))
        self._is_batched = first.ndim != unbatched_rank
        STRUCTURES[self._kind].check_scores((1,) * (not self._is_batched) + (*first.shape,), name)

    def _named_scores(self) -> dict[str, Tensor]:
        return self._named

    def _plain_scores(self) -> Sequence[Any]:
        return self._arranged((*self._named.values(),))

    def _indices(self, x: Tensor | Sequence[int] | int, name: str) -> Tensor:
        return self._batched(moved_indices(x, working_device(self._first), name))

    def _frame_counts(self, lengths: Tensor | Sequence[int] | None) -> Tensor:
        batch, frames, _ = self._batched(self._first).shape
        if lengths is None:
            return torch.full((batch,), frames, device=working_device(self._first))
        counts = self._indices(lengths, "lengths")
        paths.check_shape(counts, (batch,), "lengths")
        return counts

    @property
    def _model(self) -> tuple[Tensor | None, int]:
        return self._layout, self._kind

    def _lengths_beside(self, other: Self) -> Tensor:
        own, theirs = self._layout, other._layout
        if own.shape != theirs.shape or (has_values(own) and not torch.equal(own, theirs)):
            raise ValueError("other has other lengths, other targets or another graph")
        return own if has_values(own) else own.where((own == theirs).all(), -2)
