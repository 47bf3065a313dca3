"""The distribution over chains of tags."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.distributions.utils import lazy_property

from ... import _native
from .distribution import (
    StructuredDistribution,
    in_working_type,
    kept_for_backward,
)


class LinearChainCRF(StructuredDistribution):
    """A chain of tags. Structures are ``[B, T]`` tags, padded with 0.

    `scores` is ``[B, T, C]``. `trans` is ``[C + 1, C + 1]`` as (previous, next), with the start
    scores in its last row and the end scores in its last column.

    >>> scores = torch.tensor([[[0.0, 1.0], [2.0, 0.0], [0.0, 9.0]]])
    >>> dioid.torch.LinearChainCRF(scores, lens=torch.tensor([2])).argmax
    tensor([[1, 0, 0]])
    """

    _kind = _native.CHAIN
    _inputs = *StructuredDistribution._inputs, "trans"

    def __init__(
        self,
        scores: Tensor,
        trans: Tensor | None = None,
        lens: Tensor | Sequence[int] | None = None,
    ) -> None:
        if trans is not None:
            self.trans = trans
        super().__init__(scores, lens)
        self.n_tags = n = scores.shape[2]
        if trans is not None and trans.shape != (n + 1, n + 1):
            raise ValueError(f"trans has shape {list(trans.shape)}, not {[n + 1, n + 1]}")

    def _named_scores(self) -> dict[str, Tensor]:
        return {name: vars(self)[name] for name in ("scores", "trans") if name in vars(self)}

    @property
    def _operator_scores(self) -> Sequence[Any]:
        scores, *matrices = kept_for_backward(in_working_type(self._named_scores())[0])
        if not matrices:
            return scores, None, None, None
        return scores, matrices[0][:-1, :-1], matrices[0][-1, :-1], matrices[0][:-1, -1]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(n_tags={self.n_tags})"

    @lazy_property
    def trans(self) -> Tensor:
        """The transition scores, which are zeros if none were given."""
        return self.scores.new_zeros(self.n_tags + 1, self.n_tags + 1)

    def _mask_of(self, lens: Tensor) -> Tensor:
        return self._positions() < lens.unsqueeze(1)

    def _lens_of(self, mask: Tensor) -> Tensor:
        return mask.sum(1)
