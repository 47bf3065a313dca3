"""What the front ends' graphs share. The arrays are NumPy's or PyTorch's."""

import operator
from collections.abc import Sequence
from typing import Any, Self

from .paths import check_shape

ENDS = "start", "final"


def is_state(end: object) -> bool:
    """Return whether a graph's `start` or `final` names one state, and is no array of scores."""
    return getattr(end, "ndim", 0) == 0 and hasattr(end, "__index__")


def count_states(states: int | None, ends: Sequence[Any], arcs: Sequence[Any]) -> int:
    """Return the number of states: as given, as the `ends` have scores, or as many as are named."""
    if states is not None:
        return operator.index(states)
    for end in ends:
        if getattr(end, "ndim", 0) > 0:
            return int(end.shape[-1])
    named = [operator.index(end) for end in ends if end is not None]
    return 1 + max(0, *named, *[int(x.max()) if 0 not in x.shape else 0 for x in arcs])


class AnalysedGraph:
    """It keeps the arguments that it was `_given`, and `_build`s the model from those."""

    _states: int
    _topology: Any
    _highest: Any  # the highest state that an arc names, as [1] or [B, 1]
    _given: dict[str, Any]
    _made: dict[str, Any]  # for `start` and `final`: the state last named, and scores made for it

    def _build(self) -> None:
        raise NotImplementedError

    def _as_scores(self, end: Any, name: str) -> Any:
        """Return `end` as an array, or None if it holds no floats."""
        raise NotImplementedError

    def _only_at(self, state: Any, like: Any) -> Any:
        """Return scores like `like` that are -inf, except at `state`: an int, or `_highest`."""
        raise NotImplementedError

    def _changed(self, changes: dict[str, Any]) -> Self:
        """Return the graph for `with_scores`. New frames drop the old lengths."""
        other = object.__new__(type(self))  # a copy would have the cached results
        other._states, other._topology, other._highest = self._states, self._topology, self._highest
        dropped = {} if changes.get("frames") is None else {"lengths": None}
        changed = {name: x for name, x in changes.items() if x is not None}
        other._given = self._given | dropped | changed
        other._made = dict(self._made)
        other._build()
        return other

    def _end_scores(self, name: str, like: Any) -> Any:
        """Return the start or final scores. Those made for a state have the type of `like`."""
        end = self._given[name]
        if end is not None and not is_state(end):
            scores = self._as_scores(end, name)
            if scores is None:  # integers could be meant as states, and booleans as a mask
                raise TypeError(
                    f"{name} has to be one state, or floats with a score for each state"
                )
            check_shape(scores, (*scores.shape[:-1], self._states), name)
            return scores
        state = None if end is None else operator.index(end)
        if state is not None and not 0 <= state < self._states:
            raise IndexError(f"{name} is state {state}, but the states are 0 to {self._states - 1}")
        known, scores = self._made.get(name, (None, None))
        if scores is None or known != state or scores.dtype != like.dtype:
            is_highest = state is None and name == "final"
            scores = self._only_at(self._highest if is_highest else state or 0, like)
            self._made[name] = state, scores
        return scores
