"""The distribution over projective dependency trees."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ... import _native
from . import likelihood, marginals
from .distribution import StructuredDistribution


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
        positions = self._positions(lens)
        return (positions > 0) & (positions <= lens.unsqueeze(1))

    def _lens_of(self, mask: Tensor) -> Tensor:
        return mask.sum(1)

    def _barred_by(self, value: Tensor) -> Tensor:
        """Return a mask of the arcs that contradict a known head."""
        shape = self.scores.shape[:2]
        heads = self._working_indices(value)
        if heads.shape != shape:
            raise ValueError(f"value has shape {list(heads.shape)}, not {list(shape)}")
        return (heads >= 0).unsqueeze(-1) & (heads.unsqueeze(-1) != self._positions(heads))

    def score(self, value: Tensor, partial: bool = False) -> Tensor:
        """Return the score of the heads in `value`.

        If `partial`, a negative head is unknown, and the result is the log partition of the trees
        that have all the known ones.
        """
        if not partial:
            return super().score(value)
        allowed = self._working_scores().masked_fill(self._barred_by(value), -torch.inf)
        return self._as_result(marginals.log_partition(allowed, None, None, None, *self._model))

    def _log_prob(self, value: Tensor, partial: bool = False) -> Tensor:
        if not partial:
            return super()._log_prob(value)
        barred = self._barred_by(value)
        return likelihood.partial_log_likelihood(self._operator_scores, barred, *self._model)
