"""The distribution over the labelled segments of a semi-Markov chain."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.distributions.utils import lazy_property

from ... import _native
from .distribution import ListedDistribution


class SemiMarkovCRF(ListedDistribution):
    """Labelled segments that cover the tokens. A structure is a list of [first, last, label].

    `scores` is ``[B, T, T, C]`` as (first token, last token, label). With `by_length` it is
    ``[B, T, K, C]`` as (first token, length - 1, label), for segments of up to K tokens. `trans` is
    ``[C, C]`` or ``[B, C, C]``, as (previous, next).

    >>> scores = torch.zeros(1, 3, 3, 1)
    >>> scores[0, 1, 2] = 5
    >>> dioid.torch.SemiMarkovCRF(scores).argmax
    [[[0, 0, 0], [1, 2, 0]]]
    """

    _inputs = *ListedDistribution._inputs, "trans", "by_length"

    def __init__(
        self,
        scores: Tensor,
        trans: Tensor | None = None,
        lens: Tensor | Sequence[int] | None = None,
        *,
        by_length: bool = False,
    ) -> None:
        self.by_length = by_length
        if trans is not None:
            self.trans = trans
        super().__init__(scores, lens)
        self.n_tags = scores.shape[3]

    @property
    def _kind(self) -> int:  # type: ignore[override]
        return _native.SEMI_MARKOV_BY_LENGTH if self.by_length else _native.SEMI_MARKOV

    def _named_scores(self) -> dict[str, Tensor]:
        trans = self.__dict__["trans"] if "trans" in self.__dict__ else None  # noqa: SIM401
        return {"scores": self.scores} if trans is None else {"scores": self.scores, "trans": trans}

    def __repr__(self) -> str:
        return f"{type(self).__name__}(n_tags={self.n_tags})"

    @lazy_property
    def trans(self) -> Tensor:
        """The transition scores, which are zeros if none were given."""
        return self._first.new_zeros(self.n_tags, self.n_tags)

    def _last_tokens(self, beside: Tensor) -> Tensor:
        """Return the last token of each entry of a chart."""
        second = torch.arange(self._first.shape[2], device=beside.device)
        return second + self._positions(beside).unsqueeze(1) * self.by_length

    def _mask_of(self, lens: Tensor) -> Tensor:
        limits = lens.view(-1, 1, 1)
        return (self._positions(lens).unsqueeze(1) < limits) & (self._last_tokens(lens) < limits)

    def _lens_of(self, mask: Tensor) -> Tensor:
        return mask[:, :, :1].sum((1, 2))

    def _segments_of(self, value: Tensor) -> Tensor:
        """Turn a chart into rows of (first, last, label), padded with -1."""
        chart = self._working_indices(value)
        if chart.shape != self._first.shape[:3]:
            raise ValueError(
                f"value has shape {list(chart.shape)}, not {list(self._first.shape[:3])}"
            )
        lasts, firsts = self._last_tokens(chart), self._positions(chart)
        is_marked = (chart >= 0) & self._mask_of(self._for_operator(self._all_lengths()))
        is_marked = is_marked & (lasts >= firsts.unsqueeze(1))
        last, label = (lasts * is_marked).sum(2), (chart * is_marked).sum(2)
        counts = is_marked.sum(2)
        rows = torch.stack([firsts.expand_as(last), last, label], 2).masked_fill(
            counts.unsqueeze(2) != 1, -1
        )
        order = (counts == 0).to(torch.uint8).argsort(dim=1, stable=True)
        rows = rows.gather(1, order.unsqueeze(2).expand_as(rows))
        covered = ((lasts - firsts.unsqueeze(1) + 1) * is_marked).sum((1, 2))
        return rows.masked_fill(
            (covered != self._for_operator(self._all_lengths())).view(-1, 1, 1), -1
        )

    def score(self, value: Tensor) -> Tensor:
        """Return the score of a chart in the shape of `scores` without the labels.

        A chart has labels at its segments and -1 elsewhere. Its segments have to cover the tokens.
        """
        return super().score(self._segments_of(value))

    def _log_prob(self, value: Tensor) -> Tensor:
        return super()._log_prob(self._segments_of(value))
