"""The distributions over the paths of a lattice, and of a graph with frames."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor

from ... import _native
from ..._rules import paths
from ..._rules.graphs import ENDS, AnalysedGraph, count_states, is_state
from .._base.dispatch import Operator, define
from .._base.tensors import library
from .._base.tracing import is_tracing
from . import layouts
from .devices import check_is_tensor, moved_indices, result_type, working_device
from .paths import PathDistribution


def _fill_topology(
    sources: Tensor, targets: Tensor, labels: Tensor | None, states: int, out: Tensor
) -> None:
    library.sort_arcs(states, sources, targets, labels, out)


_sort_arcs: Operator = define(
    "sort_arcs(Tensor sources, Tensor targets, Tensor? labels, SymInt states) -> Tensor",
    allocate=lambda sources, *_: sources.new_empty(size=(*sources.shape, 4), dtype=torch.int32),
    fill=_fill_topology,
)


class _Graph(AnalysedGraph, PathDistribution):
    def _analyse(self, arcs: dict[str, Any], states: int | None, given: dict[str, Any]) -> None:
        if is_tracing():
            raise RuntimeError("a graph's analysis cannot be traced; trace `with_scores` alone")
        check_is_tensor(given["scores"], "scores")
        device = working_device(given["scores"])
        sources, targets, *labels = [moved_indices(x, device, name) for name, x in arcs.items()]
        for name in ENDS:
            if given[name] is not None and not is_state(given[name]):
                check_is_tensor(given[name], name)
        self._states = count_states(states, [given["start"], given["final"]], [sources, targets])
        self._topology = _sort_arcs(sources, targets, labels[0] if labels else None, self._states)
        named = torch.nn.functional.pad(torch.maximum(sources, targets), (0, 1))
        self._highest = named.amax(-1, keepdim=True).long()
        self._given, self._made = given, {}
        self._build()

    def _as_scores(self, end: Any, name: str) -> Tensor | None:
        check_is_tensor(end, name)
        return end if end.is_floating_point() else None

    def _only_at(self, state: Any, like: Tensor) -> Tensor:
        device = self._topology.device
        places = state if isinstance(state, Tensor) else torch.full((1,), state, device=device)
        shape, dtype = (*places.shape[:-1], self._states), result_type(like, "scores")
        return torch.full(shape, -torch.inf, dtype=dtype, device=device).scatter(-1, places, 0)


class Graph(_Graph):
    """A lattice, as in `dioid.structures.Graph`. `marginals` are those of the arcs.

    >>> scores = torch.tensor([0.6, 0.2, 0.5]).log().requires_grad_()
    >>> dioid.torch.Graph([0, 0, 1], [1, 2, 2], scores).log_partition.backward()
    >>> scores.grad
    tensor([0.6000, 0.4000, 0.6000])
    """

    _kind = _native.LATTICE

    def __init__(
        self,
        sources: Tensor | Sequence[int],
        targets: Tensor | Sequence[int],
        scores: Tensor,
        start: Tensor | int | None = None,
        final: Tensor | int | None = None,
        *,
        states: int | None = None,
    ) -> None:
        given = {"scores": scores, "start": start, "final": final}
        self._analyse({"sources": sources, "targets": targets}, states, given)

    def _build(self) -> None:
        arcs = self._given["scores"]
        check_is_tensor(arcs, "scores")
        ends = {name: self._end_scores(name, arcs) for name in ENDS}
        self._take_scores({"scores": arcs, **ends}, 1)
        self._layout = self._topology

    def with_scores(
        self,
        scores: Tensor | None = None,
        start: Tensor | int | None = None,
        final: Tensor | int | None = None,
    ) -> Self:
        """Return the same graph with these scores changed. It is not analysed again."""
        return self._changed({"scores": scores, "start": start, "final": final})


class FrameGraph(_Graph):
    """A graph with frames, as in `dioid.structures.FrameGraph`.

    >>> frames = torch.tensor([[0.9, 0.1], [0.8, 0.2], [0.3, 0.7]]).log()
    >>> hmm = dioid.torch.FrameGraph([0, 0, 1], [0, 1, 1], [0, 1, 1], torch.zeros(3), frames)
    >>> hmm.argmax[:-1, 2]
    tensor([0, 0, 1])
    """

    _kind = _native.FRAME_GRAPH

    def __init__(
        self,
        sources: Tensor | Sequence[int],
        targets: Tensor | Sequence[int],
        labels: Tensor | Sequence[int],
        scores: Tensor,
        frames: Tensor,
        start: Tensor | int | None = None,
        final: Tensor | int | None = None,
        *,
        lengths: Tensor | Sequence[int] | None = None,
        states: int | None = None,
    ) -> None:
        given = {"scores": scores, "frames": frames, "start": start, "final": final}
        arcs = {"sources": sources, "targets": targets, "labels": labels}
        self._analyse(arcs, states, given | {"lengths": lengths})

    def _build(self) -> None:
        frames, topology = self._given["frames"], self._topology
        check_is_tensor(frames, "frames")
        ends = {name: self._end_scores(name, frames) for name in ENDS}
        self._take_scores({"frames": frames, "scores": self._given["scores"], **ends}, 2)
        lengths = self._frame_counts(self._given["lengths"])
        if topology.ndim == 3:
            paths.check_shape(topology[..., 0], (len(lengths), topology.shape[1]), "sources")
        self._layout = layouts.of_frame_graph(lengths, topology)

    def with_scores(
        self,
        scores: Tensor | None = None,
        frames: Tensor | None = None,
        start: Tensor | int | None = None,
        final: Tensor | int | None = None,
        *,
        lengths: Tensor | Sequence[int] | None = None,
    ) -> Self:
        """Return the same graph with these scores changed. It is not analysed again.

        New `frames` do not keep the old `lengths`.
        """
        given = {"scores": scores, "frames": frames, "start": start, "final": final}
        return self._changed(given | {"lengths": lengths})
