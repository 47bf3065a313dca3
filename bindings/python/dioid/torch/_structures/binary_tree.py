"""The distribution over binary constituency trees."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ... import _native
from ..._rules.structures import STRUCTURES
from .devices import has_values, moved, working_device
from .distribution import ListedDistribution

_RULES = STRUCTURES[_native.BINARY_TREE]


class ConstituencyCRF(ListedDistribution):
    """Binary trees. A structure is a list of spans [i, j], or [i, j, label], parents first.

    `scores` is ``[B, N, N]`` by fenceposts, or ``[B, N, N, labels]`` if `label`.

    >>> dioid.torch.ConstituencyCRF(torch.zeros(2, 3, 3), torch.tensor([2, 1])).argmax
    [[[0, 2], [0, 1], [1, 2]], [[0, 1]]]
    """

    _kind = _native.BINARY_TREE
    _inputs = *ListedDistribution._inputs, "label"
    label = False

    def __init__(
        self, scores: Tensor, lens: Tensor | Sequence[int] | None = None, label: bool = False
    ) -> None:
        if isinstance(scores, Tensor) and scores.ndim != (4 if label else 3):
            raise ValueError(f"scores has shape {list(scores.shape)}, but label is {label}")
        if label is not self.label:  # an assignment takes the slow __setattr__
            self.label = label
        super().__init__(scores, lens)

    # These two spare a single sentence the base classes' loops over several tensors.
    def _check_scores(self) -> None:
        scores = self.scores
        if type(scores) is not Tensor or scores.dtype.is_complex or not _RULES.takes(scores.shape):
            super()._check_scores()

    def _plain_scores(self) -> Sequence[Tensor]:
        return (self.scores,)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({'label=True' if self.label else ''})"

    def _mask_of(self, lens: Tensor) -> Tensor:
        ends = self._positions(lens)
        return (ends.unsqueeze(1) < ends) & (ends <= lens.view(-1, 1, 1))

    def _lens_of(self, mask: Tensor) -> Tensor:
        return mask[:, 0].sum(1)

    def _marked_spans(self, value: Tensor) -> Tensor:
        """Return a mask of the spans that the chart `value` marks."""
        value = moved(value, working_device(self.scores), "value")
        lens = self._for_operator(self._all_lengths())
        spans = self._mask_of(lens)
        if value.shape != spans.shape:
            raise ValueError(f"value has shape {list(value.shape)}, not {list(spans.shape)}")
        if self.scores.ndim == 4:
            return spans & (value >= 0)
        if not value.dtype.is_signed:
            return spans & (value != 0)
        # In a chart that holds a -1, that means "no span" and 0 is a label. In any other chart, 0
        # means "no span". A tree of up to two words has every span, so look for its -1 everywhere.
        may_hold_minus_one = spans | (lens <= 2).view(-1, 1, 1)
        has_labels = ((value < 0) & may_hold_minus_one).flatten(1).any(1).view(-1, 1, 1)
        return spans & torch.where(has_labels, value >= 0, value != 0)

    def _chart_score(self, value: Tensor, present: Tensor) -> Tensor:
        scores = self._working_scores()
        if scores.ndim == 4:
            labels = self._working_indices(value).long().where(present, 0)
            scores = scores.gather(-1, labels.unsqueeze(-1)).squeeze(-1)
        return scores.where(present, 0).sum((1, 2))

    def score(self, value: Tensor) -> Tensor:
        """Return the score of a chart ``[B, N, N]``.

        A chart has labels at the tree's spans and -1 elsewhere. Without `label`, it may also be
        true or 1 at the spans, and false or 0 elsewhere.
        """
        return self._as_result(self._chart_score(value, self._marked_spans(value)))

    def _as_spans(self, value: Tensor, running_count: Tensor) -> Tensor:
        """List a chart's first 2 N - 3 spans, filled up with the span of the first word.

        `running_count` counts the spans along the flattened chart.
        """
        side = self.scores.shape[1]
        ranks = torch.arange(2 * side - 1, dtype=running_count.dtype, device=running_count.device)[
            1:-1
        ]
        listed = torch.searchsorted(running_count, ranks.repeat(running_count.shape[0], 1))
        is_real = ranks <= running_count[:, -1:]
        listed = listed.where(is_real, 1)
        columns = [listed // side, listed % side]
        if self.scores.ndim == 4:
            labels = self._working_indices(value).flatten(1).gather(1, listed)
            columns.append(labels.long().where(is_real, 0))
        return torch.stack(columns, -1)

    def _log_prob(self, value: Tensor) -> Tensor:
        present = self._marked_spans(value)
        running_count = present.flatten(1).cumsum(1, dtype=torch.int32)
        lens = self._for_operator(self._all_lengths())
        is_binary = running_count[:, -1] == (2 * lens - 1).clamp(min=0)
        exact = super()._log_prob(self._as_spans(value, running_count))
        if has_values(is_binary) and is_binary.all():
            return exact
        return exact.where(is_binary, self._less_log_partition(self._chart_score(value, present)))
