"""Chains of tags."""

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
