"""The base of the distributions: the queries that every structure has."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch.compiler import is_compiling, is_dynamo_compiling
from torch.distributions import Distribution
from torch.distributions.utils import lazy_property

from ..._native import NEW
from ..._rules.structures import STRUCTURES, rank_axis
from .._base.host import plain
from .._base.snapshots import snapshot
from .._base.tensors import in_type
from .._base.tracing import is_tracing
from . import decoding, divergences, likelihood, marginals
from .caching import cached_result
from .devices import (
    for_queries,
    has_values,
    moved,
    moved_indices,
    result_type,
    returned,
    working_device,
)
from .sharing import in_same_shapes


class Decoding(NamedTuple):
    """The best structures, padded with -1, their scores, and how many each item has.

    If an item has fewer than were asked for, the rest have the score -inf.
    """

    scores: Tensor
    structures: Tensor
    counts: Tensor


def kept_for_backward(scores: Sequence[Any], copies: Sequence[int] = ()) -> Sequence[Any]:
    """Copy the scores if a backward pass will read them: by then, they may have been changed.

    Those at the places `copies` are the caller's own copies already.
    """
    needed = torch.is_grad_enabled() and any([x is not None and x.requires_grad for x in scores])
    if not (needed or is_tracing()):  # a trace has to be the same in either grad mode
        return scores
    return [x if x is None or i in copies else snapshot(x) for i, x in enumerate(scores)]


def check_decoded(scores: Tensor, counts: Tensor, in_tensors: str = "decode") -> None:
    """Refuse a failed decoding. Call it before making lists, which could not show the failure.

    `in_tensors` names the method that returns tensors instead.
    """
    if is_tracing():
        raise RuntimeError(f"a decoding into lists cannot be traced; `{in_tensors}` gives tensors")
    if is_compiling() and not is_dynamo_compiling() and not has_values(counts):
        raise RuntimeError(
            f"a decoding into lists cannot be exported; `{in_tensors}` gives tensors"
        )
    if counts.is_meta:
        raise RuntimeError(
            f"meta tensors have no values to put in lists; `{in_tensors}` gives shapes"
        )
    if not counts.all():
        item = int(counts.argmin())
        cause = (
            "a score is NaN, or the parts that +inf forces exclude each other"
            if scores[item].isnan().any()
            else "all are forbidden"
        )
        raise ValueError(f"item {item} has no structure: {cause}")


class Queries(Distribution):
    """Properties are cached. Real ones have gradients. Results are on the first scores' device.

    A subclass sets `_kind`, and defines the next three members. Its `_named_scores` are in the
    operators' order, unless it overrides `_arranged` too.
    """

    arg_constraints: dict[str, Any] = {}  # noqa: RUF012
    _kind: int
    _is_batched = True  # otherwise the first scores, and all results, lack the axis of the batch

    def _named_scores(self) -> dict[str, Tensor]:
        raise NotImplementedError

    @property
    def _model(self) -> tuple[Tensor | None, int]:
        """The operators' arguments `lengths` and `kind`."""
        raise NotImplementedError

    def _lengths_beside(self, other: Self) -> Tensor | None:
        """Return the operators' `lengths` for a query with `other`, or refuse that."""
        raise NotImplementedError

    @property
    def _first(self) -> Tensor:
        return next(iter(self._named_scores().values()))

    # ``Distribution.__init__`` would set these three, in the time of a small kernel.
    _validate_args = False
    _event_shape = torch.Size()

    @lazy_property
    def _batch_shape(self) -> torch.Size:
        return self._first.shape[: self._is_batched]

    def _may_cache(self) -> bool:
        """A result from inference mode has no graph, so a later loss must not find it cached."""
        return is_compiling() or not (torch.is_inference_mode_enabled() and self._requires_grad())

    def _requires_grad(self) -> bool:
        return any(x.requires_grad for x in self._named_scores().values())

    @property
    def _dtype(self) -> torch.dtype:
        return reduce(
            torch.promote_types, [result_type(x, name) for name, x in self._named_scores().items()]
        )

    @property
    def _operator_scores(self) -> Sequence[Any]:
        """The four tensors that the operators take. Not cached, since the grad mode may change."""
        return self._arranged(kept_for_backward(for_queries(self._named_scores())))

    def _arranged(self, tensors: Sequence[Tensor]) -> Sequence[Any]:
        """Turn the values of `_named_scores` into the operators' four tensors."""
        first, *rest = tensors
        return [first if self._is_batched else first.unsqueeze(0), *rest, None, None, None][:4]

    def _plain_scores(self) -> Sequence[Any]:
        """Return the scores for the plain host. Most need no arranging for that."""
        return (*self._named_scores().values(),)

    def _plainly(self, query: str, *results: object) -> Any:
        """Answer by the plain host, or return None.

        For one sentence, the way through the operators takes longer than the kernel.
        """
        if is_dynamo_compiling():
            return None
        lengths, kind = self._model
        found = getattr(plain, query)(kind, self._plain_scores(), lengths, *results)
        if found is None or self._is_batched:
            return found
        return found.squeeze(0) if isinstance(found, Tensor) else [x.squeeze(0) for x in found]

    def _batched(self, x: Tensor) -> Tensor:
        return x if self._is_batched else x.unsqueeze(0)

    def _unbatched(self, x: Tensor) -> Tensor:
        return x if self._is_batched else x.squeeze(0)

    def _returned(self, result: Tensor) -> Tensor:
        return returned(self._unbatched(result), self._first)

    def _as_result(self, result: Tensor) -> Tensor:
        return self._returned(in_type(result, self._dtype))

    def _working_indices(self, value: Tensor) -> Tensor:
        return self._batched(moved_indices(value, working_device(self._first), "value"))

    def _for_operator(self, x: Any) -> Any:
        """Take a tensor to the working device of `scores`. None stays None."""
        return (
            x if x is None or x.is_cpu and self._first.is_cpu else x.to(working_device(self._first))
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def _query(self, query: Any, *before: object, after: Sequence[object] = ()) -> Any:
        """Call an operator on the scores, `before`, the lengths, the kind and `after`."""
        return query(*self._operator_scores, *before, *self._model, *after)

    @cached_result
    def log_partition(self) -> Tensor:
        """The log of the sum of exp(score) over each item's structures."""
        if (found := self._plainly("model_log_partition", NEW)) is not None:
            return found  # type: ignore[no-any-return]
        return self._as_result(self._query(marginals.log_partition))

    @cached_result
    def marginals(self) -> Tensor:
        """The probability of each part in the first scores."""
        if (found := self._plainly("first_marginals", NEW)) is not None:
            return found  # type: ignore[no-any-return]
        return self._as_result(marginals.first_marginals(self._operator_scores, *self._model))

    def decode(self, k: int | None = None) -> Decoding:
        """Return the best structure, or the `k` best, in the form of `dioid.structures`."""
        if is_tracing() and isinstance(k, Tensor):
            raise RuntimeError("a trace would keep this k for good, so it has to be a Python int")
        ranks = rank_axis(k)
        shapes = decoding.shapes(self._plain_scores(), self._kind, ranks)
        if found := self._plainly("model_best", *shapes):
            return Decoding._make(found)
        scores, structures, counts = self._query(decoding.best, after=[ranks])
        return Decoding(
            self._as_result(scores),
            self._returned(structures),
            self._returned(counts),
        )

    def _decode_without_grad(self, k: int | None) -> Decoding:
        if not is_compiling() and not is_tracing() and not self._requires_grad():
            return self.decode(k)
        with torch.no_grad():
            return self.decode(k)

    @cached_result
    def max(self) -> Tensor:
        """The best structure's score."""
        return self.decode().scores

    @cached_result
    def argmax(self) -> Any:
        """The best structure, as in `decode`."""
        return self._decode_without_grad(None).structures

    @property
    def mode(self) -> Any:
        """The same as `argmax`."""
        return self.argmax

    def kmax(self, k: int) -> Tensor:
        """Return the `k` best scores, as ``[B, k]``."""
        return self.decode(k).scores

    def topk(self, k: int) -> Any:
        """Return the `k` best structures, as in `decode`."""
        return self._decode_without_grad(k).structures

    def _draw(self, generator: torch.Generator | None) -> Tensor:
        device = "cpu" if generator is None else generator.device
        seed = torch.randint(2**63 - 1, (), generator=generator, device=device)
        with torch.no_grad():
            drawn: Tensor = self._query(decoding.sample, after=[self._for_operator(seed)])
        return drawn

    def sample(self, *, generator: torch.Generator | None = None) -> Tensor:  # type: ignore[override]
        """Draw a structure for each item, in the form of `decode`."""
        return self._returned(self._draw(generator))

    @cached_result
    def entropy(self) -> Tensor:
        """The entropy of each item, in nats."""
        if (found := self._plainly("model_entropy", NEW)) is not None:
            return found  # type: ignore[no-any-return]
        return self._as_result(self._query(divergences.surprise, *[None] * 4, after=["entropy"]))

    def _surprise(self, other: Self, name: str) -> Tensor:
        if not isinstance(other, Queries) or other._kind != self._kind:
            raise TypeError(f"other is {other!r}, not like {self!r}")
        lengths = self._lengths_beside(other)
        dtype = torch.promote_types(self._dtype, other._dtype)
        ours, theirs = in_same_shapes(self._operator_scores, other._operator_scores, self._kind)
        working = torch.promote_types(ours[0].dtype, theirs[0].dtype)

        def matched(own: Sequence[Any], others: Sequence[Any]) -> list[Tensor | None]:
            filled = [
                torch.zeros_like(y) if x is None and y is not None else x
                for x, y in zip(own, others, strict=True)
            ]
            device = working_device(self._first)
            return [x if x is None else in_type(moved(x, device, "other"), working) for x in filled]

        p, q = matched(ours, theirs), matched(theirs, ours)
        result = divergences.surprise(*p, *q, self._for_operator(lengths), self._kind, name)
        return self._returned(in_type(result, dtype))

    def cross_entropy(self, other: Self) -> Tensor:
        """Return the mean of -log other(structure), at this distribution's lengths."""
        return self._surprise(other, "cross_entropy")

    def kl(self, other: Self) -> Tensor:
        """Return the KL divergence of this distribution from `other`."""
        return self._surprise(other, "kl_divergence")

    def score(self, value: Tensor) -> Tensor:
        """Return the score of a structure for each item, or of k along dimension 1."""
        return self._as_result(self._query(decoding.score, self._working_indices(value)))

    def log_prob(self, value: Tensor) -> Tensor:
        """Return `score` minus the log partition, subtracted before either is rounded.

        If either is -inf, the result is -inf and has no gradient.
        """
        structures, scores = self._working_indices(value), self._operator_scores
        is_ranked = structures.ndim > 1 + len(STRUCTURES[self._kind].structure_shape(scores))
        ranked = structures if is_ranked else structures.unsqueeze(1)
        result = likelihood.ranked_log_likelihood(*scores, ranked, *self._model)
        return self._as_result(result if is_ranked else result.squeeze(1))
