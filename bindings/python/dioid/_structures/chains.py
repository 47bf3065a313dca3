"""Chains of tags, and of labelled segments."""

from typing import NamedTuple

from numpy.typing import ArrayLike

from .. import _native
from .._base.arrays import Array
from .model import Model


class ChainParts(NamedTuple):
    """A value for each of a chain's scores, or None for those that it was not given."""

    emissions: Array
    transitions: Array | None
    start: Array | None
    end: Array | None


class Chain(Model[ChainParts]):
    """A linear-chain CRF, or an HMM if the scores are log probabilities.

    `emissions` is ``[B, T, C]``. `transitions` is ``[C, C]``, ``[B, C, C]`` or
    ``[B, T - 1, C, C]``, as (previous, next). `start` and `end` are ``[C]`` or ``[B, C]``. A
    structure is ``[T]`` tags.
    """

    _reported = 4

    def __init__(
        self,
        emissions: ArrayLike,
        transitions: ArrayLike | None = None,
        start: ArrayLike | None = None,
        end: ArrayLike | None = None,
        *,
        lengths: ArrayLike | None = None,
    ) -> None:
        scores = {"emissions": emissions, "transitions": transitions, "start": start, "end": end}
        super().__init__(_native.CHAIN, scores, lengths)

    def _as_parts(self, arrays: list[Array | None]) -> ChainParts:
        return ChainParts(*arrays)  # type: ignore[arg-type]


class SemiMarkovParts(NamedTuple):
    """A value for each score of a semi-Markov chain, or None if it was given no transitions."""

    segments: Array
    transitions: Array | None


class SemiMarkov(Model[SemiMarkovParts]):
    """A semi-Markov chain: labelled segments that cover the tokens.

    `segments` is ``[B, T, T, C]`` as (first token, last token, label). With `by_length` it is
    ``[B, T, K, C]`` as (first token, length - 1, label), for segments of up to K tokens.
    `transitions` is ``[C, C]`` or ``[B, C, C]``. A structure is T rows of (first, last, label).

    >>> segments = np.zeros((1, 3, 2, 1))
    >>> segments[0, 1, 1] = 5  # two tokens, from token 1 on
    >>> dioid.structures.SemiMarkov(segments, by_length=True).best().structures.tolist()
    [[[0, 0, 0], [1, 2, 0], [-1, -1, -1]]]
    """

    _reported = 2

    def __init__(
        self,
        segments: ArrayLike,
        transitions: ArrayLike | None = None,
        *,
        lengths: ArrayLike | None = None,
        by_length: bool = False,
    ) -> None:
        kind = _native.SEMI_MARKOV_BY_LENGTH if by_length else _native.SEMI_MARKOV
        super().__init__(kind, {"segments": segments, "transitions": transitions}, lengths)

    def _as_parts(self, arrays: list[Array | None]) -> SemiMarkovParts:
        return SemiMarkovParts._make(arrays)
