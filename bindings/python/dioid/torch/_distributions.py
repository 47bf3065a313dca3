"""Distributions over chains and trees, with the interface of SuPar's."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch.distributions import Distribution
from torch.distributions.utils import lazy_property

from .. import _native
from .._rules import check_scores, rank_axis
from . import _models
from ._tensors import as_floats, as_indices, check_tensor, in_type

_FIRST_ONLY = [True, False, False, False]


class Decoding(NamedTuple):
    """Structures are padded with -1. Those that do not exist have the score -inf."""

    scores: Tensor
    structures: Tensor
    counts: Tensor


def in_working_type(named: dict[str, Tensor]) -> tuple[list[Tensor], torch.dtype]:
    """Return the tensors in one float type, and the type in which their results are due."""
    tensors, dtypes = zip(*[as_floats(x, name) for name, x in named.items()], strict=True)
    if len(set(dtypes)) == 1:
        return list(tensors), dtypes[0]
    dtype = reduce(torch.promote_types, dtypes)
    return [in_type(x, torch.promote_types(dtype, torch.float32)) for x in tensors], dtype


class _Structured(Distribution):
    """The properties are computed once, and all that are real are differentiable."""

    arg_constraints: dict[str, Any] = {}  # noqa: RUF012

    def __init__(self, kind: int, scores: Tensor, lens: Tensor | Sequence[int] | None) -> None:
        self.scores, self._kind = scores, kind
        self._dtype = in_working_type(self._given())[1]
        check_scores(kind, scores.shape, "scores")
        super().__init__(scores.shape[:1], validate_args=False)
        self._lengths = None if lens is None else as_indices(lens, "lens")

    def _given(self) -> dict[str, Tensor]:
        return {"scores": self.scores}

    @property
    def _working(self) -> Sequence[Any]:
        """The four tensors of scores, made anew since gradients may be on for just this query."""
        return as_floats(self.scores, "scores")[0], None, None, None

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def _ask(self, query: Any, *before: object, after: Sequence[object] = ()) -> Any:
        return query(*self._working, *before, self._lengths, self._kind, *after)

    def _due(self, result: Tensor) -> Tensor:
        return in_type(result, self._dtype)

    def _inside(self, limit: Tensor) -> Tensor:
        return torch.arange(self.scores.shape[1]) < limit.unsqueeze(-1)

    @lazy_property
    def lens(self) -> Tensor:
        """Each item's tokens or words."""
        full = self.scores.shape[1] - (self._kind != _native.CHAIN)
        return torch.full(self.batch_shape, full) if self._lengths is None else self._lengths

    @lazy_property
    def log_partition(self) -> Tensor:
        """The log of the sum of exp(score) over each item's structures."""
        return self._due(self._ask(_models.log_partition))

    @lazy_property
    def marginals(self) -> Tensor:
        """The probability of each part in `scores`."""
        return self._due(self._ask(_models.marginals, None, None, after=[_FIRST_ONLY])[0])

    def decode(self, k: int | None = None) -> Decoding:
        """Return the best structure, or the `k` best, as `dioid.structures` writes them."""
        scores, structures, counts = self._ask(_models.best, after=[rank_axis(k)])
        return Decoding(self._due(scores), structures, counts)

    def _structures(self, k: int | None) -> Tensor:
        with torch.no_grad():
            return self.decode(k).structures

    @lazy_property
    def max(self) -> Tensor:
        """The best structure's score."""
        return self.decode().scores

    @lazy_property
    def argmax(self) -> Any:
        """The best structure."""
        return self._structures(None).clamp_(min=0)

    @property
    def mode(self) -> Any:
        """The same as `argmax`."""
        return self.argmax

    def kmax(self, k: int) -> Tensor:
        """Return the `k` best scores, as ``[B, k]``."""
        return self.decode(k).scores

    def topk(self, k: int) -> Any:
        """Return the `k` best structures, along the last dimension."""
        return self._structures(k).clamp_(min=0).transpose(1, 2).contiguous()

    def sample(self, *, generator: torch.Generator | None = None) -> Tensor:  # type: ignore[override]
        """Draw a structure for each item, as ones at its parts in `scores`."""
        seed = torch.randint(2**63 - 1, (), generator=generator)
        with torch.no_grad():
            drawn = self._ask(_models.sample, after=[seed])
            return self._due(self._ask(_models.counts, None, drawn, after=[_FIRST_ONLY])[0])

    @lazy_property
    def entropy(self) -> Tensor:  # type: ignore[override]
        """In nats."""
        return self._due(self._ask(_models.surprise, *[None] * 4, after=["entropy"]))

    def _surprise(self, other: Self, name: str) -> Tensor:
        if not isinstance(other, _Structured) or other._kind != self._kind:
            raise TypeError(f"other is {other!r}, not like {self!r}")
        dtype = torch.promote_types(self._dtype, other._dtype)
        working = torch.promote_types(dtype, torch.float32)

        def matched(own: Sequence[Any], others: Sequence[Any]) -> list[Tensor | None]:
            filled = [
                torch.zeros_like(y) if x is None and y is not None else x
                for x, y in zip(own, others, strict=True)
            ]
            return [x if x is None else in_type(x, working) for x in filled]

        ours, theirs = self._working, other._working
        p, q = matched(ours, theirs), matched(theirs, ours)
        return in_type(_models.surprise(*p, *q, self._lengths, self._kind, name), dtype)

    def cross_entropy(self, other: Self) -> Tensor:
        """Return the mean of -log `other`, at this distribution's lengths."""
        return self._surprise(other, "cross_entropy")

    def kl(self, other: Self) -> Tensor:
        """Return the KL divergence of this distribution from `other`."""
        return self._surprise(other, "kl_divergence")

    def score(self, value: Tensor) -> Tensor:
        """Return the score of a structure for each item."""
        return self._due(self._ask(_models.score, as_indices(value, "value")))

    def log_prob(self, value: Tensor, **kwargs: Any) -> Tensor:
        """Return `score` minus the log partition, or a constant -inf if either is -inf."""
        score, total = self.score(value, **kwargs), self.log_partition
        return (score - total).masked_fill(score.isneginf() | total.isneginf(), -torch.inf)


class LinearChainCRF(_Structured):
    """A chain of tags. Structures are ``[B, T]`` tags, padded with 0.

    `scores` is ``[B, T, C]``. `trans` is ``[C + 1, C + 1]`` as (previous, next), with the start
    scores in its last row and the end scores in its last column.

    >>> scores = torch.tensor([[[0.0, 1.0], [2.0, 0.0], [0.0, 9.0]]])
    >>> dioid.torch.LinearChainCRF(scores, lens=torch.tensor([2])).argmax
    tensor([[1, 0, 0]])
    """

    def __init__(
        self,
        scores: Tensor,
        trans: Tensor | None = None,
        lens: Tensor | Sequence[int] | None = None,
    ) -> None:
        if trans is not None:
            self.trans = trans
        super().__init__(_native.CHAIN, scores, lens)
        self.n_tags = n = scores.shape[2]
        if trans is not None and trans.shape != (n + 1, n + 1):
            raise ValueError(f"trans has shape {list(trans.shape)}, not {[n + 1, n + 1]}")

    def _given(self) -> dict[str, Tensor]:
        return {name: vars(self)[name] for name in ("scores", "trans") if name in vars(self)}

    @property
    def _working(self) -> Sequence[Any]:
        scores, *matrices = in_working_type(self._given())[0]
        if not matrices:
            return scores, None, None, None
        return scores, matrices[0][:-1, :-1], matrices[0][-1, :-1], matrices[0][:-1, -1]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(n_tags={self.n_tags})"

    @lazy_property
    def trans(self) -> Tensor:
        """Zeros, unless it was given."""
        return self.scores.new_zeros(self.n_tags + 1, self.n_tags + 1)

    @lazy_property
    def mask(self) -> Tensor:
        """True at the tokens."""
        return self._inside(self.lens)


class DependencyCRF(_Structured):
    """Projective dependency trees. Structures are ``[B, N]`` heads, with 0 for root and padding.

    `scores` is ``[B, N, N]`` as (dependent, head). Position 0 is the root, which `lens` does not
    count. It has one child, or any number if `multiroot`.

    >>> dioid.torch.DependencyCRF(torch.zeros(1, 3, 3)).marginals
    tensor([[[0.0000, 0.0000, 0.0000],
             [0.5000, 0.0000, 0.5000],
             [0.5000, 0.5000, 0.0000]]])
    """

    def __init__(
        self, scores: Tensor, lens: Tensor | Sequence[int] | None = None, multiroot: bool = False
    ) -> None:
        kind = _native.DEPENDENCY_FOREST if multiroot else _native.DEPENDENCY_TREE
        super().__init__(kind, scores, lens)
        self.multiroot = multiroot

    def __repr__(self) -> str:
        return f"{type(self).__name__}(multiroot={self.multiroot})"

    @lazy_property
    def mask(self) -> Tensor:
        """True at the words."""
        return self._inside(self.lens + 1).index_fill(1, torch.tensor(0), False)

    def score(self, value: Tensor, partial: bool = False) -> Tensor:
        """Return the score of the heads in `value`.

        If `partial`, a negative head is unknown, and the result is the log partition of the trees
        that have all the known ones.
        """
        if not partial:
            return super().score(value)
        heads = as_indices(value, "value")
        if heads.shape != self.scores.shape[:2]:
            raise ValueError(
                f"value has shape {list(heads.shape)}, not {list(self.scores.shape[:2])}"
            )
        barred = (heads >= 0).unsqueeze(-1) & (heads.unsqueeze(-1) != torch.arange(heads.shape[1]))
        allowed = self.scores.masked_fill(barred, -torch.inf)
        return self._due(
            _models.log_partition(
                as_floats(allowed, "scores")[0], None, None, None, self._lengths, self._kind
            )
        )


class ConstituencyCRF(_Structured):
    """Binary trees. A structure is a list of spans [i, j], or [i, j, label], parents first.

    `scores` is ``[B, N, N]`` by fenceposts, or ``[B, N, N, labels]`` if `label`.

    >>> dioid.torch.ConstituencyCRF(torch.zeros(2, 3, 3), torch.tensor([2, 1])).argmax
    [[[0, 2], [0, 1], [1, 2]], [[0, 1]]]
    """

    def __init__(
        self, scores: Tensor, lens: Tensor | Sequence[int] | None = None, label: bool = False
    ) -> None:
        check_tensor(scores, "scores")
        if scores.ndim != 3 + bool(label):
            raise ValueError(f"scores has shape {list(scores.shape)}, but label is {label}")
        super().__init__(_native.BINARY_TREE, scores, lens)
        self.label = label

    def __repr__(self) -> str:
        return f"{type(self).__name__}({'label=True' if self.label else ''})"

    @lazy_property
    def mask(self) -> Tensor:
        """True at the spans."""
        n = self.scores.shape[1]
        return self._inside(self.lens + 1).unsqueeze(1) & torch.ones(n, n, dtype=torch.bool).triu(1)

    def _listed(self, spans: Tensor) -> list[Any]:
        sizes = (spans[..., 0] >= 0).sum(-1).tolist()
        return [tree[:size] for tree, size in zip(spans.tolist(), sizes, strict=True)]

    @lazy_property
    def argmax(self) -> list[list[list[int]]]:
        """The best tree of each item."""
        return self._listed(self._structures(None))

    def topk(self, k: int) -> list[tuple[list[list[int]], ...]]:
        """Return `k` trees for each item. Those that do not exist are empty."""
        return [tuple(self._listed(trees)) for trees in self._structures(k)]

    def score(self, value: Tensor) -> Tensor:
        """Return the score of a chart ``[B, N, N]``.

        That is true at the tree's spans, or if `label` has their labels, and -1 elsewhere.
        """
        check_tensor(value, "value")
        if value.shape != self.mask.shape:
            raise ValueError(f"value has shape {list(value.shape)}, not {list(self.mask.shape)}")
        scores = self._working[0]
        present = self.mask & (value >= 0 if self.label else value != 0)
        if self.label:
            labels = as_indices(value, "value").long().where(present, 0)
            scores = scores.gather(-1, labels.unsqueeze(-1)).squeeze(-1)
        return self._due(scores.where(present, 0).sum((1, 2)))
