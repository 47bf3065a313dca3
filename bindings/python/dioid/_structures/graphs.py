"""Weighted graphs: lattices, and graphs that run against frames."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .._base.arrays import Array, as_array, as_floats, as_indices
from .._base.runtime import library
from .._rules import paths
from .._rules.graphs import ENDS, AnalysedGraph, count_states, is_state
from .model import Model


class GraphParts(NamedTuple):
    """A value for each of a graph's scores. A lattice has None for `frames`."""

    frames: Array | None
    arcs: Array
    start: Array
    final: Array


class _Graph(AnalysedGraph, Model[Array]):
    def _analyse(
        self, arcs: dict[str, ArrayLike], states: int | None, given: dict[str, Any]
    ) -> None:
        sources, targets, *labels = [as_indices(x, name) for name, x in arcs.items()]
        ends = [_as_end(given[name], name) for name in ENDS]
        self._states = count_states(states, ends, [sources, targets])
        self._topology = np.empty((*sources.shape, 4), np.int32)
        library.sort_arcs(
            self._states, sources, targets, labels[0] if labels else None, self._topology
        )
        self._highest = np.maximum(sources, targets).max(-1, keepdims=True, initial=0)
        self._given, self._made = given, {}
        self._build()

    def _as_scores(self, end: Any, name: str) -> Array | None:
        return None if as_array(end, name).dtype.kind in "biu" else as_floats(end, name)[0]

    def _only_at(self, state: Any, like: Array) -> Array:
        places = np.atleast_1d(state)
        scores = np.full((*places.shape[:-1], self._states), -np.inf, like.dtype)
        np.put_along_axis(scores, places, 0, -1)
        return scores

    def expected_counts(self, weights: ArrayLike | None = None) -> GraphParts:
        """As `marginals`, for all of the scores. Those that the items share get the sum."""
        out: list[Any] = self._new_like_scores(len(self._scores))
        self._query(library.model_marginals, self._weights(weights), out, None, 0)
        out[0] = self._returned(out[0])
        return GraphParts._make([None] * (4 - len(out)) + out)


def _as_end(end: Any, name: str) -> Any:
    return end if end is None or is_state(end) else as_array(end, name)


class Graph(_Graph):
    """A lattice: the paths from a start state to a final state, in a graph without cycles.

    Arc a goes from ``sources[a]`` to ``targets[a]``, and has the score ``scores[a]``. With scores
    ``[B, A]`` the model is a batch. Its items share the arcs, or have their own, as ``[B, A]``
    padded with arcs from -1 to -1.

    `start` and `final` are each a state, or scores ``[S]`` or ``[B, S]`` that are -inf where no
    path may start or end. By default they are state 0 and the highest that an arc names. A
    structure is ``[S, 2]``: each state on the path, and the arc that leaves it. `marginals` are
    those of the arcs.

    >>> lattice = dioid.structures.Graph([0, 0, 1], [1, 2, 2], np.log([0.6, 0.2, 0.5]))
    >>> lattice.marginals()
    array([0.6, 0.4, 0.6])
    >>> lattice.best().structures.tolist()
    [[0, 0], [1, 2], [2, -1]]
    """

    def __init__(
        self,
        sources: ArrayLike,
        targets: ArrayLike,
        scores: ArrayLike,
        start: ArrayLike | None = None,
        final: ArrayLike | None = None,
        *,
        states: int | None = None,
    ) -> None:
        given = {"scores": scores, "start": start, "final": final}
        self._analyse({"sources": sources, "targets": targets}, states, given)

    def _build(self) -> None:
        arcs = as_floats(self._given["scores"], "scores")[0]
        ends = {name: self._end_scores(name, arcs) for name in ENDS}
        Model.__init__(self, _native.LATTICE, {"scores": arcs, **ends}, None, 1)
        self._layout = self._topology

    def with_scores(
        self,
        scores: ArrayLike | None = None,
        start: ArrayLike | None = None,
        final: ArrayLike | None = None,
    ) -> Self:
        """Return the same graph with these scores changed. It is not analysed again."""
        return self._changed({"scores": scores, "start": start, "final": final})


class FrameGraph(_Graph):
    """The paths that take one arc for each frame: a sparse HMM, or a graph of lattice-free MMI.

    The graph is as in `Graph`, and may have cycles. At frame t, arc a also scores
    ``frames[t, labels[a]]``. `frames` is ``[B, T, C]``, or ``[T, C]`` without a batch. A structure
    is ``[T + 1, 3]``: each state, and the arc that leaves it with its label. `marginals` are those
    of the frames' labels.

    >>> frames = np.log([[0.9, 0.1], [0.8, 0.2], [0.3, 0.7]])
    >>> hmm = dioid.structures.FrameGraph([0, 0, 1], [0, 1, 1], [0, 1, 1], np.zeros(3), frames)
    >>> hmm.best().structures[:-1, 2]
    array([0, 0, 1])
    """

    def __init__(
        self,
        sources: ArrayLike,
        targets: ArrayLike,
        labels: ArrayLike,
        scores: ArrayLike,
        frames: ArrayLike,
        start: ArrayLike | None = None,
        final: ArrayLike | None = None,
        *,
        lengths: ArrayLike | None = None,
        states: int | None = None,
    ) -> None:
        given = {"scores": scores, "frames": frames, "start": start, "final": final}
        arcs = {"sources": sources, "targets": targets, "labels": labels}
        self._analyse(arcs, states, given | {"lengths": lengths})

    def _build(self) -> None:
        frames = as_floats(self._given["frames"], "frames")[0]
        ends = {name: self._end_scores(name, frames) for name in ENDS}
        scores = {"frames": frames, "scores": self._given["scores"], **ends}
        Model.__init__(self, _native.FRAME_GRAPH, scores, self._given["lengths"], 2)
        batch, lengths = self._shape[0], self._all_lengths()
        paths.check_shape(lengths, (batch,), "lengths")
        paths.check_lengths(lengths, self._shape[1], "lengths")
        rows = np.repeat(lengths.astype(np.int32), 4).reshape(batch, 4)
        if self._topology.ndim == 3:
            paths.check_shape(self._topology[..., 0], (batch, self._topology.shape[1]), "sources")
        self._layout = np.concatenate(
            [rows[:, None] if self._topology.ndim == 3 else rows, self._topology], -2
        )

    def with_scores(
        self,
        scores: ArrayLike | None = None,
        frames: ArrayLike | None = None,
        start: ArrayLike | None = None,
        final: ArrayLike | None = None,
        *,
        lengths: ArrayLike | None = None,
    ) -> Self:
        """Return the same graph with these scores changed. It is not analysed again.

        New `frames` do not keep the old `lengths`.
        """
        given = {"scores": scores, "frames": frames, "start": start, "final": final}
        return self._changed(given | {"lengths": lengths})
