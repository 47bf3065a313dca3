"""The distribution over projective dependency trees."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ... import _native
from .._base.tensors import as_floats, as_indices
from . import likelihood, marginals
from .distribution import (
    StructuredDistribution,
)


class DependencyCRF(StructuredDistribution):
    """Projective dependency trees. Structures are ``[B, N]`` heads, with 0 for root and padding.

    `scores` is ``[B, N, N]`` as (dependent, head). Position 0 is the root, which `lens` does not
    count. It has one child, or any number if `multiroot`.

    >>> dioid.torch.DependencyCRF(torch.zeros(1, 3, 3)).marginals
    tensor([[[0.0000, 0.0000, 0.0000],
             [0.5000, 0.0000, 0.5000],
             [0.5000, 0.5000, 0.0000]]])
    """

    _inputs = *StructuredDistribution._inputs, "multiroot"

    def __init__(
        self, scores: Tensor, lens: Tensor | Sequence[int] | None = None, multiroot: bool = False
    ) -> None:
        self.multiroot = multiroot
        super().__init__(scores, lens)

    @property
    def _kind(self) -> int:  # type: ignore[override]
        return _native.DEPENDENCY_FOREST if self.multiroot else _native.DEPENDENCY_TREE

    def __repr__(self) -> str:
        return f"{type(self).__name__}(multiroot={self.multiroot})"

    def _mask_of(self, lens: Tensor) -> Tensor:
        positions = self._positions()
        return (positions > 0) & (positions <= lens.unsqueeze(1))

    def _lens_of(self, mask: Tensor) -> Tensor:
        return mask.sum(1)

    def _allowed_by(self, value: Tensor, scores: Tensor) -> Sequence[Tensor | None]:
        """Return the scores with -inf at the arcs that contradict a known head."""
        heads = as_indices(value, "value")
        if heads.shape != scores.shape[:2]:
            raise ValueError(f"value has shape {list(heads.shape)}, not {list(scores.shape[:2])}")
        barred = (heads >= 0).unsqueeze(-1) & (heads.unsqueeze(-1) != self._positions())
        return scores.masked_fill(barred, -torch.inf), None, None, None

    def score(self, value: Tensor, partial: bool = False) -> Tensor:
        """Return the score of the heads in `value`.

        If `partial`, a negative head is unknown, and the result is the log partition of the trees
        that have all the known ones.
        """
        if not partial:
            return super().score(value)
        allowed = self._allowed_by(value, as_floats(self.scores, "scores")[0])
        return self._in_result_type(marginals.log_partition(*allowed, self._lengths, self._kind))

    def _log_prob(self, value: Tensor, partial: bool = False) -> Tensor:
        if not partial:
            return super()._log_prob(value)
        scores = self._operator_scores
        allowed = self._allowed_by(value, scores[0])
        ratio: Tensor = likelihood.log_ratio(*scores, *allowed, self._lengths, self._kind)
        return ratio - ratio.detach().clamp(min=0)  # a log probability above 0 is a rounding error
