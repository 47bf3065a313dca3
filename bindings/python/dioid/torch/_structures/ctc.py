"""The distribution over the alignments of CTC."""

from collections.abc import Sequence

from torch import Tensor

from ... import _native
from ..._rules import paths
from . import layouts
from .paths import PathDistribution


class CTC(PathDistribution):
    """The alignments of `frames`, ``[B, T, C]``, to `targets`, as in `dioid.structures.CTC`.

    >>> alignments = dioid.torch.CTC(torch.zeros(3, 2), torch.tensor([1]))
    >>> alignments.entropy.exp().round()  # there are six, and all are equally likely
    tensor(6.)
    """

    _kind = _native.CTC

    def __init__(
        self,
        frames: Tensor,
        targets: Tensor,
        *,
        lengths: Tensor | Sequence[int] | None = None,
        target_lengths: Tensor | Sequence[int] | None = None,
        blank: int = 0,
    ) -> None:
        self._take_scores({"frames": frames}, 2)
        counts, labels, sizes = self._frame_counts(lengths), self._indices(targets, "targets"), None
        paths.check_targets(labels, len(counts))
        if target_lengths is not None:
            sizes = self._indices(target_lengths, "target_lengths")
            paths.check_shape(sizes, tuple(counts.shape), "target_lengths")
        self._layout = layouts.of_ctc(counts, blank, labels, sizes)
