"""The queries that every structure has."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .._base.arrays import Array, as_floats, as_indices, common_type, in_working_type
from .._base.runtime import library
from .._base.seeds import as_seed
from .._rules.structures import STRUCTURES, rank_axis

_Parts = TypeVar("_Parts")
_Given = TypeVar("_Given", bound=Array | None)


class Decoding(NamedTuple):
    """The best structures and their scores. `counts` says how many each item has.

    If an item has fewer than were asked for, the rest have the score -inf.
    """

    scores: Array
    structures: Array
    counts: Array


class Moments(NamedTuple):
    """The mean and variance of a quantity, for each item."""

    mean: Array
    variance: Array


class Model(Generic[_Parts]):
    """`_Parts` is the type of a result like the scores.

    With `unbatched_rank`, first scores of that rank are one item, and results lack the batch too.
    """

    _reported = 1  # how many of the arrays of scores have a place in `_Parts`

    def __init__(
        self,
        kind: int,
        scores: dict[str, ArrayLike | None],
        lengths: ArrayLike | None,
        unbatched_rank: int | None = None,
    ) -> None:
        given: list[Any] = []
        is_mixed = False
        for name, x in scores.items():
            if not given:
                x, self._dtype = as_floats(x, first := name)  # type: ignore[arg-type]
            elif x is not None:
                x, dtype = as_floats(x, name)
                is_mixed |= dtype != self._dtype
            given.append(x)
        if is_mixed:
            self._dtype = common_type(*[x.dtype for x in given if x is not None])
            given = [x if x is None else in_working_type(x, self._dtype) for x in given]
        self._scores = given
        self._is_batched = given[0].ndim != unbatched_rank
        if lengths is not None:
            lengths = as_indices(lengths, "lengths")
        if not self._is_batched:
            given[0], lengths = given[0][None], self._batched(lengths)
        self._shape = given[0].shape
        STRUCTURES[kind].check_scores(self._shape, first)
        self._kind = kind
        self._lengths = lengths
        self._layout = lengths  # all integers of the model, as native/model.h packs them

    def _batched(self, x: _Given) -> _Given:
        return x if self._is_batched or x is None else x[None]  # type: ignore[return-value]

    def _returned(self, x: Array) -> Array:
        return x if self._is_batched else x[0]

    def _floats(self, x: ArrayLike | None, name: str) -> Array | None:
        return None if x is None else in_working_type(as_floats(x, name)[0], self._dtype)

    def _query(self, query: Callable[..., None], *arguments: object) -> None:
        query(self._kind, self._scores, self._layout, *arguments)

    def _new_per_item(self, *more: int) -> Array:
        return np.empty((self._shape[0], *more), self._dtype)

    def _new_structures(self, ranked: tuple[int, ...]) -> Array:
        return np.empty(ranked + STRUCTURES[self._kind].structure_shape(self._scores), np.int64)

    def _new_like_scores(self, count: int | None = None) -> list[Array | None]:
        """Allocate a result for the first `count` arrays of scores, by default the `_reported`."""
        wanted = self._reported if count is None else count
        return [
            None if x is None or i >= wanted else np.empty(x.shape, self._dtype)
            for i, x in enumerate(self._scores)
        ]

    def _query_per_item(self, query: Callable[..., None], *arguments: object) -> Array:
        out = self._new_per_item()
        self._query(query, *arguments, out)
        return self._returned(out)

    def _as_parts(self, arrays: list[Array | None]) -> _Parts:
        """Return a value for each score, as users get it. Most models report one array."""
        return self._returned(arrays[0])  # type: ignore[arg-type, return-value]

    def _weights(self, weights: ArrayLike | None) -> Array | None:
        return self._batched(self._floats(weights, "weights"))

    def _quantity(self, parts: Sequence[ArrayLike | None]) -> list[Array | None]:
        """Return one array or None for each array of scores, in the working type."""
        if not 0 < len(parts) <= len(self._scores):
            raise TypeError(f"the quantity has {len(parts)} arrays, not 1 to {len(self._scores)}")
        first, *rest = [self._floats(x, "quantity") for x in parts]
        return [self._batched(first), *rest] + [None] * (len(self._scores) - len(parts))

    def _compare(self, query: Callable[..., None], other: Self) -> Array:
        """Check that `other` is like this model, and answer a query about both."""
        if type(other) is not type(self) or other._kind != self._kind:
            raise TypeError("other is a model of another kind")
        if not np.array_equal(self.lengths, other.lengths):
            raise ValueError("other has other lengths")
        if self._layout is not self._lengths and not np.array_equal(self._layout, other._layout):  # type: ignore[arg-type]
            raise ValueError("other has other targets or another graph")
        if other._dtype == np.float64 != self._dtype:  # its scores must not be rounded
            wide = copy(self)
            wide._dtype = other._dtype
            wide._scores = [wide._floats(x, "scores") for x in self._scores]
            return wide._compare(query, other).astype(self._dtype)
        return self._query_per_item(query, [self._floats(x, "other") for x in other._scores])

    def _all_lengths(self) -> Array:
        full = self._shape[1] - STRUCTURES[self._kind].extra_positions
        return np.full(self._shape[0], full) if self._lengths is None else self._lengths

    @property
    def lengths(self) -> Array:
        """The number of tokens, words or frames of each item; in a lattice, of arcs."""
        return self._returned(self._all_lengths())

    def log_partition(self) -> Array:
        """Return the log of the sum of exp(score) over each item's structures."""
        return self._query_per_item(library.model_log_partition)

    def marginals(self, weights: ArrayLike | None = None) -> _Parts:
        """Return each part's probability, times its item's weight, in the shape of the scores.

        Scores that the items or the steps share get the sum, which is an expected count.
        """
        out = self._new_like_scores()
        self._query(library.model_marginals, self._weights(weights), out, None, 0)
        return self._as_parts(out)

    def best(self, k: int | None = None) -> Decoding:
        """Return each item's best structure, or its `k` best along a second axis."""
        ranked = self._shape[:1] + rank_axis(k)
        scores, structures = np.empty(ranked, self._dtype), self._new_structures(ranked)
        counts = np.empty(ranked[0], np.int64)
        self._query(library.model_best, scores, structures, counts)
        found = scores, structures, counts
        return Decoding._make(found if self._is_batched else map(self._returned, found))

    def sample(
        self, k: int | None = None, *, seed: int | np.random.Generator | None = None
    ) -> Array:
        """Draw a structure for each item, or `k` along a second axis.

        `seed` is the C library's seed of 64 bits, or a generator from which to draw one.
        """
        out = self._new_structures(self._shape[:1] + rank_axis(k))
        self._query(library.model_sample, as_seed(seed), out)
        return self._returned(out)

    def _query_per_structure(self, query: Callable[..., None], structures: ArrayLike) -> Array:
        given = self._batched(as_indices(structures, "structures"))
        ranked = given.ndim > 1 + len(STRUCTURES[self._kind].structure_shape(self._scores))
        out = self._new_per_item(*given.shape[1 : 1 + ranked])
        self._query(query, given, out, 0)
        return self._returned(out)

    def score(self, structures: ArrayLike) -> Array:
        """Return the scores of structures, given in the form that `best` returns."""
        return self._query_per_structure(library.model_score, structures)

    def log_prob(self, structures: ArrayLike) -> Array:
        """Return `score` minus the log partition, subtracted before either is rounded."""
        return self._query_per_structure(library.model_log_probability, structures)

    def log_ratio(self, other: Self) -> Array:
        """Return the log partition of `other` minus this model's, subtracted before rounding.

        If `other` is this model with some parts forbidden, that is the log-likelihood of a partial
        annotation.
        """
        return self._compare(library.model_log_ratio, other)

    def entropy(self) -> Array:
        """Return the entropy in nats."""
        return self._query_per_item(library.model_entropy)

    def cross_entropy(self, other: Self) -> Array:
        """Return the mean of -log other(structure), for structures drawn from this model."""
        return self._compare(library.model_cross_entropy, other)

    def kl(self, other: Self) -> Array:
        """Return the KL divergence of this distribution from `other`."""
        return self._compare(library.model_kl_divergence, other)

    def moments(self, *quantity: ArrayLike | None) -> Moments:
        """Return the mean and variance of a quantity that adds up over the parts.

        `quantity` gives each part a value, in arrays like the scores. Missing arrays are 0.
        """
        mean, variance = self._new_per_item(), self._new_per_item()
        self._query(library.model_moments, self._quantity(quantity), mean, variance)
        return Moments(self._returned(mean), self._returned(variance))

    def covariance(self, *quantity: ArrayLike | None, weights: ArrayLike | None = None) -> _Parts:
        """Return the covariance of each part's presence with a `quantity`, given as in `moments`.

        That is the marginals' Jacobian times the quantity, and the gradient of the quantity's mean.
        """
        out, scales = self._new_like_scores(), self._weights(weights)
        self._query(library.model_covariance, self._quantity(quantity), scales, out)
        return self._as_parts(out)
