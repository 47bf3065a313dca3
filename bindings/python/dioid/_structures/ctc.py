"""CTC: the alignments of frames to a target, and decoding."""

import operator

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .._base.arrays import Array, as_floats, as_indices
from .._base.runtime import library
from .._rules import paths
from .._topk import topk
from .model import Model


class CTC(Model[Array]):
    """The alignments of `frames`, ``[B, T, C]``, to `targets`, ``[B, L]``.

    Targets are padded with -1, or with anything past their `target_lengths`. A structure is ``[T]``
    classes, which give the target once repeats are merged and then blanks dropped. CTC's loss is
    minus the log partition. Frames ``[T, C]`` and a target ``[L]`` are one item without a batch.

    >>> alignments = dioid.structures.CTC(np.zeros((3, 2)), [1, 1])
    >>> alignments.best().structures
    array([1, 0, 1])
    """

    def __init__(
        self,
        frames: ArrayLike,
        targets: ArrayLike,
        *,
        lengths: ArrayLike | None = None,
        target_lengths: ArrayLike | None = None,
        blank: int = 0,
    ) -> None:
        super().__init__(_native.CTC, {"frames": frames}, lengths, 2)
        batch, labels = self._shape[0], self._batched(as_indices(targets, "targets"))
        paths.check_targets(labels, batch)
        if self._lengths is not None:
            paths.check_shape(self._lengths, (batch,), "lengths")
        if target_lengths is not None:
            sizes = self._batched(as_indices(target_lengths, "target_lengths"))
            paths.check_shape(sizes, (batch,), "target_lengths")
            within = np.arange(labels.shape[1]) < sizes[:, None]
            if (is_bad := paths.bad_targets(labels, sizes, within)).any():
                raise paths.refuse_target(labels, sizes, is_bad)
            labels = np.where(within, labels, -1)
        self._layout = layout = np.empty((batch, 2 + labels.shape[1]), np.int64)
        layout[:, 0] = self._shape[1] if self._lengths is None else self._lengths
        layout[:, 1], layout[:, 2:] = operator.index(blank), labels


def forced_align(
    log_probs: ArrayLike,
    targets: ArrayLike,
    input_lengths: ArrayLike | None = None,
    target_lengths: ArrayLike | None = None,
    blank: int = 0,
) -> tuple[Array, Array]:
    """Return the best alignment of each item of a `CTC`: the class of each frame, and its score.

    Frames past an item's length get the blank and 0. An item without an alignment is an error.

    >>> dioid.structures.forced_align(np.log([[0.8, 0.2], [0.4, 0.6], [0.7, 0.3]]), [1])[0]
    array([0, 1, 0])
    """
    model = CTC(
        log_probs, targets, lengths=input_lengths, target_lengths=target_lengths, blank=blank
    )
    best, classes, counts = map(model._batched, model.best())
    if 0 in counts.tolist():
        raise paths.refuse_alignment(best, counts)
    is_padding = None if input_lengths is None else classes < 0
    if is_padding is not None:
        classes[is_padding] = blank
    scores = library.gather(model._scores[0], 2, classes[..., None], None, _native.NEW, 0)[..., 0]
    if is_padding is not None:
        scores[is_padding] = 0
    return model._returned(classes), model._returned(scores)


def merge_tokens(tokens: ArrayLike, scores: ArrayLike, blank: int = 0) -> list[paths.TokenSpan]:
    """Merge one alignment's frames into tokens, each with its span and its frames' mean score.

    >>> dioid.structures.merge_tokens([0, 2, 2, 0], [0.9, 0.5, 1.0, 0.9])
    [TokenSpan(token=2, start=1, end=3, score=0.75)]
    """
    return paths.token_spans(as_indices(tokens, "tokens"), as_floats(scores, "scores")[0], blank)


def greedy_decode(
    log_probs: ArrayLike, input_lengths: ArrayLike | None = None, blank: int = 0
) -> Array:
    """Take each frame's best class, merge repeats and drop blanks.

    `log_probs` is ``[B, T, C]`` or ``[T, C]``. The labels are ``[B, T]`` or ``[T]``, padded with
    -1.

    >>> dioid.structures.greedy_decode(np.eye(3)[[1, 1, 0, 1, 2]])
    array([ 1,  1,  2, -1, -1])
    """
    frames = as_floats(log_probs, "log_probs")[0]
    paths.check_frames(frames, blank)
    classes = topk(frames, 1).indices[..., 0]
    is_kept = classes != blank
    is_kept[..., 1:] &= classes[..., 1:] != classes[..., :-1]
    places = np.arange(frames.shape[-2])
    if input_lengths is not None:
        lengths = as_indices(input_lengths, "input_lengths")
        paths.check_shape(lengths, frames.shape[:-2], "input_lengths")
        paths.check_lengths(lengths, len(places), "input_lengths")
        is_kept &= places < lengths[..., None]
    labels = np.full(classes.shape, -1)
    labels[places < is_kept.sum(-1, keepdims=True)] = classes[is_kept]
    return labels
