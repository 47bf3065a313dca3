"""The distributions over dependency trees: projective, spanning, and of the second order."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ... import _native
from .._base.tracing import is_tracing, recorded, replayable
from . import likelihood, marginals
from .devices import has_values
from .distribution import StructuredDistribution


class _Heads(StructuredDistribution):
    """A subclass sets `_kinds`, for one root child and for many."""

    _inputs = *StructuredDistribution._inputs, "multiroot"
    _kinds: tuple[int, int]
    multiroot = False

    def __init__(
        self, scores: Any, lens: Tensor | Sequence[int] | None = None, multiroot: bool = False
    ) -> None:
        if multiroot is not self.multiroot:  # an assignment takes the slow __setattr__
            self.multiroot = multiroot
        super().__init__(scores, lens)

    @property
    def _kind(self) -> int:  # type: ignore[override]
        return self._kinds[bool(self.multiroot)]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(multiroot={self.multiroot})"

    def _mask_of(self, lens: Tensor) -> Tensor:
        positions = self._positions(lens)
        return (positions > 0) & (positions <= lens.unsqueeze(1))

    def _lens_of(self, mask: Tensor) -> Tensor:
        return mask.sum(1)

    def _barred_by(self, value: Tensor) -> Tensor:
        """Return a mask of the arcs that contradict a known head."""
        shape = self._first.shape[:2]
        heads = self._working_indices(value)
        if heads.shape != shape:
            raise ValueError(f"value has shape {list(heads.shape)}, not {list(shape)}")
        lens = self._for_operator(self._all_lengths())
        is_outside = (heads > lens.unsqueeze(1)) & self._mask_of(lens)
        if has_values(is_outside) and is_outside.any():
            item, word = is_outside.nonzero()[0].tolist()
            raise IndexError(
                f"value has the head {int(heads[item, word])} for word {word} of item {item},"
                f" which is out of range for length {int(lens[item])}"
            )
        return (heads >= 0).unsqueeze(-1) & (heads.unsqueeze(-1) != self._positions(heads))

    def score(self, value: Tensor, partial: bool = False) -> Tensor:
        """Return the score of the heads in `value`.

        If `partial`, a negative head is unknown, and the result is the log partition of the trees
        that have all the known ones.
        """
        if not partial:
            return super().score(value)
        arcs, *rest = self._operator_scores
        allowed = arcs.masked_fill(self._barred_by(value), -torch.inf)
        return self._as_result(marginals.log_partition(allowed, *rest, *self._model))

    def _log_prob(self, value: Tensor, partial: bool = False) -> Tensor:
        if not partial:
            return super()._log_prob(value)
        barred = self._barred_by(value)
        return likelihood.partial_log_likelihood(self._operator_scores, barred, *self._model)


class DependencyCRF(_Heads):
    """Projective dependency trees. Structures are ``[B, N]`` heads, with 0 for root and padding.

    `scores` is ``[B, N, N]`` as (dependent, head). Position 0 is the root, which `lens` does not
    count. It has one child, or any number if `multiroot`.

    >>> dioid.torch.DependencyCRF(torch.zeros(1, 3, 3)).marginals
    tensor([[[0.0000, 0.0000, 0.0000],
             [0.5000, 0.0000, 0.5000],
             [0.5000, 0.5000, 0.0000]]])
    """

    _kinds = _native.DEPENDENCY_TREE, _native.DEPENDENCY_FOREST


class MatrixTree(_Heads):
    """As `DependencyCRF`, but arcs may cross. `argmax` is the maximum spanning tree.

    >>> dioid.torch.MatrixTree(torch.zeros(1, 4, 4), multiroot=True).log_partition.exp().round()
    tensor([16.])
    """

    _kinds = _native.SPANNING_TREE, _native.SPANNING_FOREST


@replayable
def mst(scores: Tensor, mask: Tensor, multiroot: bool = False) -> Tensor:
    """Return the heads of each maximum spanning tree, as `MatrixTree` does.

    `mask` is ``[B, N]``, and true at the words, but not at the root.

    >>> scores = torch.tensor([[[0.0, 0.0, 0.0], [1.0, 0.0, 5.0], [2.0, 5.0, 0.0]]])
    >>> dioid.torch.mst(scores, torch.tensor([[False, True, True]]))
    tensor([[0, 2, 0]])
    """
    if is_tracing():
        return recorded(mst, scores, mask, multiroot)[0]
    trees = MatrixTree(scores, multiroot=multiroot)
    trees.mask = mask
    heads: Tensor = trees.argmax
    return heads


class Dependency2oCRF(_Heads):
    """As `DependencyCRF`, of the second order. `marginals` and `sample` are those of the arcs.

    `scores` is a pair: the arcs, and ``[B, N, N, N]`` as (dependent, head, sibling). The sibling is
    the next dependent of that head on the way to it, if there is one.

    >>> siblings = torch.zeros(1, 4, 4, 4)
    >>> siblings[0, 3, 1, 2] = 5  # the words 2 and 3 both depend on word 1
    >>> dioid.torch.Dependency2oCRF((torch.zeros(1, 4, 4), siblings)).argmax
    tensor([[0, 0, 1, 1]])
    """

    _kinds = _native.SIBLING_TREE, _native.SIBLING_FOREST

    def _named_scores(self) -> dict[str, Tensor]:
        if isinstance(self.scores, Tensor) or len(self.scores) != 2:
            raise TypeError("scores is not a pair of the arcs' and the siblings' scores")
        return {"scores[0]": self.scores[0], "scores[1]": self.scores[1]}

    @property
    def _first(self) -> Tensor:
        return self._named_scores()["scores[0]"]

    def score(self, value: Tensor | Sequence[Tensor], partial: bool = False) -> Tensor:
        """As in `DependencyCRF`. `value` is the heads, or a pair of those and their siblings.

        The siblings follow from the heads, and are not read.
        """
        return super().score(_heads_of(value), partial)

    def _log_prob(self, value: Tensor | Sequence[Tensor], partial: bool = False) -> Tensor:
        return super()._log_prob(_heads_of(value), partial)


def _heads_of(value: Tensor | Sequence[Tensor]) -> Tensor:
    is_pair = not isinstance(value, Tensor) and len(value) == 2 and getattr(value[0], "ndim", 0) > 1
    return value[0] if is_pair else value  # type: ignore[return-value]
