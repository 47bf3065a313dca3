"""Distributions over chains and trees, with the interface of SuPar's."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch.distributions import Distribution
from torch.distributions.utils import lazy_property

from .. import _native
from .._rules import check_scores, rank_axis, structure_shape
from . import _models
from ._dispatch import is_intercepted
from ._snapshots import snapshot
from ._tensors import as_floats, as_indices, check_tensor, in_type
from ._traces import is_tracing

_FIRST_ONLY = [True, False, False, False]

# Assigning one of the first makes the second be computed anew.
_INPUTS = "scores", "trans", "lens", "mask", "multiroot", "label"
_KEPT_RESULTS = "log_partition", "marginals", "max", "argmax", "entropy"


class Decoding(NamedTuple):
    """Structures are padded with -1. Those that do not exist have the score -inf."""

    scores: Tensor
    structures: Tensor
    counts: Tensor


def in_working_type(named: dict[str, Tensor]) -> tuple[list[Tensor], torch.dtype]:
    """Return the tensors in one float type, and the type in which their results are due."""
    tensors, dtypes = zip(*[as_floats(x, name) for name, x in named.items()], strict=True)
    dtype = reduce(torch.promote_types, dtypes)
    return [in_type(x, torch.promote_types(dtype, torch.float32)) for x in tensors], dtype


def _due_type(x: Tensor) -> torch.dtype:
    return x.dtype if x.dtype.is_floating_point else torch.get_default_dtype()


def kept_for_backward(scores: Sequence[Any]) -> Sequence[Any]:
    """Copy the scores if a backward pass will read them: by then, they may have been changed."""
    if not (torch.is_grad_enabled() and any([x is not None and x.requires_grad for x in scores])):
        return scores
    return [x if x is None else snapshot(x) for x in scores]


def check_decoded(scores: Tensor, counts: Tensor) -> None:
    """For decodings that become lists, in which a failure would look like a result."""
    if is_tracing():
        raise RuntimeError("a decoding into lists cannot be traced; `decode` gives tensors")
    if not counts.all():
        item = int(counts.argmin())
        cause = (
            "a score is NaN, or the parts that +inf forces exclude each other"
            if scores[item].isnan().any()
            else "all are forbidden"
        )
        raise ValueError(f"item {item} has no structure: {cause}")


class _Structured(Distribution):
    """The properties are computed once, and all that are real are differentiable."""

    arg_constraints: dict[str, Any] = {}  # noqa: RUF012
    _kind: int
    _lens: Tensor | None
    _masks: tuple[Tensor, Tensor] | None  # the one that users hold, and a copy of it as it was

    def __init__(self, scores: Tensor, lens: Tensor | Sequence[int] | None) -> None:
        self.scores = scores
        for name, x in self._given().items():
            as_floats(x, name)  # refuses what is not a real tensor on the CPU
        check_scores(self._kind, scores.shape, "scores")
        super().__init__(scores.shape[:1], validate_args=False)
        self.lens = lens

    def __setattr__(self, name: str, value: object) -> None:
        if name in _INPUTS:
            for result in _KEPT_RESULTS:
                if result in self.__dict__:
                    delattr(self, result)
        super().__setattr__(name, value)

    def _given(self) -> dict[str, Tensor]:
        return {"scores": self.scores}

    @property
    def _dtype(self) -> torch.dtype:
        return reduce(torch.promote_types, [_due_type(x) for x in self._given().values()])

    @property
    def _working(self) -> Sequence[Any]:
        """The four tensors of scores, made anew since gradients may be on for just this query."""
        return kept_for_backward([as_floats(self.scores, "scores")[0], None, None, None])

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def _ask(self, query: Any, *before: object, after: Sequence[object] = ()) -> Any:
        return query(*self._working, *before, self._lengths, self._kind, *after)

    def _due(self, result: Tensor) -> Tensor:
        return in_type(result, self._dtype)

    def _positions(self) -> Tensor:
        return torch.arange(self.scores.shape[1], device="cpu")

    def _mask_of(self, lens: Tensor) -> Tensor:
        raise NotImplementedError

    def _lens_of(self, mask: Tensor) -> Tensor:
        """The inverse of `_mask_of`. It may assume that `mask` is one of its results."""
        raise NotImplementedError

    @property
    def _lengths(self) -> Tensor | None:
        """None if all items are full. It follows changes to the `mask` that was handed out."""
        if self._masks is not None and not is_intercepted(self._masks):
            handed_out, as_made = self._masks
            if not torch.equal(handed_out, as_made):
                self.mask = handed_out
        return self._lens

    def _all_lengths(self) -> Tensor:
        lengths = self._lengths
        if lengths is None:
            full = self.scores.shape[1] - int(self._kind != _native.CHAIN)
            return self.scores.new_full(self.scores.shape[:1], full, dtype=torch.int64)
        return lengths

    @property
    def lens(self) -> Tensor:
        """Each item's tokens or words. Assigning it changes `mask`."""
        lens = self._lens = self._all_lengths()
        return lens

    @lens.setter
    def lens(self, lens: Tensor | Sequence[int] | None) -> None:
        self._lens = None if lens is None else as_indices(lens, "lens")
        self._masks = None

    @property
    def mask(self) -> Tensor:
        """True at the tokens, words or spans. Assigning it changes `lens`."""
        if self._masks is None:
            mask = self._mask_of(self._all_lengths())
            self._masks = mask, mask.clone()
        return self._masks[0]

    @mask.setter
    def mask(self, mask: Tensor) -> None:
        check_tensor(mask, "mask")
        if is_tracing():
            raise RuntimeError("a trace cannot check a mask for holes; assign `lens` instead")
        batch, longest = self.scores.shape[:2]
        possible = self._mask_of(torch.full((batch,), longest, device="cpu"))
        if mask.shape != possible.shape:
            raise ValueError(f"mask has shape {list(mask.shape)}, not {list(possible.shape)}")
        marked = (mask != 0) & possible
        lens = self._lens_of(marked)
        if not torch.equal(marked, self._mask_of(lens)):
            raise ValueError("mask has holes, or padding in front; it has to follow from lengths")
        self._lens, self._masks = lens, (mask, mask.clone())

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

    def _decoded(self, k: int | None) -> Decoding:
        with torch.no_grad():
            return self.decode(k)

    @lazy_property
    def max(self) -> Tensor:
        """The best structure's score."""
        return self.decode().scores

    @lazy_property
    def argmax(self) -> Any:
        """The best structure. An item without one has -1 throughout."""
        _, structures, counts = self._decoded(None)
        return structures.clamp_(min=0).masked_fill_(counts.unsqueeze(1) == 0, -1)

    @property
    def mode(self) -> Any:
        """The same as `argmax`."""
        return self.argmax

    def kmax(self, k: int) -> Tensor:
        """Return the `k` best scores, as ``[B, k]``."""
        return self.decode(k).scores

    def topk(self, k: int) -> Any:
        """Return the `k` best structures, along the last dimension. Missing ones are all -1."""
        _, structures, counts = self._decoded(k)
        is_missing = torch.arange(k, device="cpu") >= counts.view(-1, 1, 1)
        return structures.clamp_(min=0).transpose(1, 2).contiguous().masked_fill_(is_missing, -1)

    def sample(self, *, generator: torch.Generator | None = None) -> Tensor:  # type: ignore[override]
        """Draw a structure for each item, as ones at its parts in `scores`."""
        seed = torch.randint(2**63 - 1, (), generator=generator, device="cpu")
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
        own_lens, lens = self._all_lengths(), other._all_lengths()
        if not is_intercepted((lens,)) and lens.shape == own_lens.shape and (lens < own_lens).any():
            raise ValueError("other has shorter lens, so its padding would count")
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
        return self._due(self._ask(_models.complete_score, as_indices(value, "value")))

    def log_prob(self, value: Tensor, **kwargs: Any) -> Tensor:
        """Return `score` less the log partition, without the rounding of either.

        It is a constant -inf if either is -inf.
        """
        return self._due(self._log_prob(value, **kwargs))

    def _log_prob(self, value: Tensor) -> Tensor:
        structures, scores = as_indices(value, "value"), self._working
        model = self._lengths, self._kind
        if structures.ndim == 2 + len(structure_shape(self._kind, self.scores.shape)):
            ranks = [_models.log_likelihood(scores, x, *model) for x in structures.unbind(1)]
            return torch.stack(ranks, 1)
        return _models.log_likelihood(scores, structures, *model)


class LinearChainCRF(_Structured):
    """A chain of tags. Structures are ``[B, T]`` tags, padded with 0.

    `scores` is ``[B, T, C]``. `trans` is ``[C + 1, C + 1]`` as (previous, next), with the start
    scores in its last row and the end scores in its last column.

    >>> scores = torch.tensor([[[0.0, 1.0], [2.0, 0.0], [0.0, 9.0]]])
    >>> dioid.torch.LinearChainCRF(scores, lens=torch.tensor([2])).argmax
    tensor([[1, 0, 0]])
    """

    _kind = _native.CHAIN

    def __init__(
        self,
        scores: Tensor,
        trans: Tensor | None = None,
        lens: Tensor | Sequence[int] | None = None,
    ) -> None:
        if trans is not None:
            self.trans = trans
        super().__init__(scores, lens)
        self.n_tags = n = scores.shape[2]
        if trans is not None and trans.shape != (n + 1, n + 1):
            raise ValueError(f"trans has shape {list(trans.shape)}, not {[n + 1, n + 1]}")

    def _given(self) -> dict[str, Tensor]:
        return {name: vars(self)[name] for name in ("scores", "trans") if name in vars(self)}

    @property
    def _working(self) -> Sequence[Any]:
        scores, *matrices = kept_for_backward(in_working_type(self._given())[0])
        if not matrices:
            return scores, None, None, None
        return scores, matrices[0][:-1, :-1], matrices[0][-1, :-1], matrices[0][:-1, -1]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(n_tags={self.n_tags})"

    @lazy_property
    def trans(self) -> Tensor:
        """Zeros, unless it was given."""
        return self.scores.new_zeros(self.n_tags + 1, self.n_tags + 1)

    def _mask_of(self, lens: Tensor) -> Tensor:
        return self._positions() < lens.unsqueeze(1)

    def _lens_of(self, mask: Tensor) -> Tensor:
        return mask.sum(1)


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
        self.multiroot = multiroot
        super().__init__(scores, lens)

    @property
    def _kind(self) -> int:  # type: ignore[override]
        return _native.DEPENDENCY_FOREST if self.multiroot else _native.DEPENDENCY_TREE

    def __repr__(self) -> str:
        return f"{type(self).__name__}(multiroot={self.multiroot})"

    def _mask_of(self, lens: Tensor) -> Tensor:
        positions = self._positions()
        return (positions > 0) & (positions <= lens.unsqueeze(1))

    def _lens_of(self, mask: Tensor) -> Tensor:
        return mask.sum(1)

    def _allowed_by(self, value: Tensor, scores: Tensor) -> Sequence[Tensor | None]:
        """Return the scores with -inf at the arcs that contradict a known head."""
        heads = as_indices(value, "value")
        if heads.shape != scores.shape[:2]:
            raise ValueError(f"value has shape {list(heads.shape)}, not {list(scores.shape[:2])}")
        barred = (heads >= 0).unsqueeze(-1) & (heads.unsqueeze(-1) != self._positions())
        return scores.masked_fill(barred, -torch.inf), None, None, None

    def score(self, value: Tensor, partial: bool = False) -> Tensor:
        """Return the score of the heads in `value`.

        If `partial`, a negative head is unknown, and the result is the log partition of the trees
        that have all the known ones.
        """
        if not partial:
            return super().score(value)
        allowed = self._allowed_by(value, as_floats(self.scores, "scores")[0])
        return self._due(_models.log_partition(*allowed, self._lengths, self._kind))

    def _log_prob(self, value: Tensor, partial: bool = False) -> Tensor:
        if not partial:
            return super()._log_prob(value)
        scores = self._working
        allowed = self._allowed_by(value, scores[0])
        ratio: Tensor = _models.log_ratio(*scores, *allowed, self._lengths, self._kind)
        return ratio - ratio.detach().clamp(min=0)  # what is above 0 is rounding


class ConstituencyCRF(_Structured):
    """Binary trees. A structure is a list of spans [i, j], or [i, j, label], parents first.

    `scores` is ``[B, N, N]`` by fenceposts, or ``[B, N, N, labels]`` if `label`.

    >>> dioid.torch.ConstituencyCRF(torch.zeros(2, 3, 3), torch.tensor([2, 1])).argmax
    [[[0, 2], [0, 1], [1, 2]], [[0, 1]]]
    """

    _kind = _native.BINARY_TREE

    def __init__(
        self, scores: Tensor, lens: Tensor | Sequence[int] | None = None, label: bool = False
    ) -> None:
        check_tensor(scores, "scores")
        if scores.ndim != 3 + bool(label):
            raise ValueError(f"scores has shape {list(scores.shape)}, but label is {label}")
        super().__init__(scores, lens)
        self.label = label

    def __repr__(self) -> str:
        return f"{type(self).__name__}({'label=True' if self.label else ''})"

    def _mask_of(self, lens: Tensor) -> Tensor:
        ends = self._positions()
        return (ends.unsqueeze(1) < ends) & (ends <= lens.view(-1, 1, 1))

    def _lens_of(self, mask: Tensor) -> Tensor:
        return mask[:, 0].sum(1)

    def _listed(self, spans: Tensor) -> list[Any]:
        sizes = (spans[..., 0] >= 0).sum(-1).tolist()
        return [tree[:size] for tree, size in zip(spans.tolist(), sizes, strict=True)]

    @lazy_property
    def argmax(self) -> list[list[list[int]]]:
        """The best tree of each item. It raises ValueError if an item has none."""
        scores, trees, counts = self._decoded(None)
        check_decoded(scores, counts)
        return self._listed(trees)

    def topk(self, k: int) -> list[tuple[list[list[int]], ...]]:
        """Return `k` trees for each item, as `argmax` does. Those past the last are empty."""
        scores, trees, counts = self._decoded(k)
        if k > 0:
            check_decoded(scores, counts)
        return [tuple(self._listed(ranked)) for ranked in trees]

    def _present(self, value: Tensor) -> Tensor:
        """Return whether a chart has each span."""
        check_tensor(value, "value")
        lens = self._all_lengths()
        spans = self._mask_of(lens)
        if value.shape != spans.shape:
            raise ValueError(f"value has shape {list(value.shape)}, not {list(spans.shape)}")
        if self.scores.ndim == 4:
            return spans & (value >= 0)
        if not value.dtype.is_signed:
            return spans & (value != 0)
        # 0 is a label if -1 means "no span". A tree of up to two words has all the spans, so its -1
        # can only stand outside them.
        telling = spans | (lens <= 2).view(-1, 1, 1)
        has_labels = ((value < 0) & telling).flatten(1).any(1).view(-1, 1, 1)
        return spans & torch.where(has_labels, value >= 0, value != 0)

    def _chart_score(self, value: Tensor, present: Tensor) -> Tensor:
        scores = as_floats(self.scores, "scores")[0]
        if scores.ndim == 4:
            labels = as_indices(value, "value").long().where(present, 0)
            scores = scores.gather(-1, labels.unsqueeze(-1)).squeeze(-1)
        return scores.where(present, 0).sum((1, 2))

    def score(self, value: Tensor) -> Tensor:
        """Return the score of a chart ``[B, N, N]``.

        A chart has labels at the tree's spans and -1 elsewhere. Without `label`, it may also be
        true or 1 at the spans, and false or 0 elsewhere.
        """
        return self._due(self._chart_score(value, self._present(value)))

    def _as_spans(self, value: Tensor, so_far: Tensor) -> Tensor:
        """List a chart's first 2 N - 3 spans, filled up with the span of the first word.

        `so_far` counts the spans along the flattened chart.
        """
        side = self.scores.shape[1]
        ranks = torch.arange(2 * side - 1, dtype=so_far.dtype, device="cpu")[1:-1]
        listed = torch.searchsorted(so_far, ranks.repeat(so_far.shape[0], 1))
        is_real = ranks <= so_far[:, -1:]
        listed = listed.where(is_real, 1)
        columns = [listed // side, listed % side]
        if self.scores.ndim == 4:
            labels = as_indices(value, "value").flatten(1).gather(1, listed)
            columns.append(labels.long().where(is_real, 0))
        return torch.stack(columns, -1)

    def _log_prob(self, value: Tensor) -> Tensor:
        present = self._present(value)
        so_far = present.flatten(1).cumsum(1, dtype=torch.int32)
        is_binary = so_far[:, -1] == (2 * self._all_lengths() - 1).clamp(min=0)
        exact = super()._log_prob(self._as_spans(value, so_far))
        if not is_intercepted((is_binary,)) and is_binary.all():
            return exact
        score, total = self._chart_score(value, present), self._ask(_models.log_partition)
        plain = (score - total).masked_fill(score.isneginf() | total.isneginf(), -torch.inf)
        return exact.where(is_binary, plain)
