"""The base of the distributions that have the interface of SuPar's, with `lens` and `mask`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor

from ..._rules.structures import STRUCTURES
from .._base.tensors import widened
from . import decoding, likelihood, marginals
from .caching import CACHED_RESULTS, cached_result
from .devices import check_is_tensor, for_kernels, has_values, moved, moved_indices, result_type
from .queries import Queries, check_decoded
from .schemas import FIRST_ONLY


class StructuredDistribution(Queries):
    """Attributes are on the device of `scores`.

    A subclass sets `_kind` and defines `_mask_of` and `_lens_of`. One with several tensors of
    scores also overrides `_named_scores`.
    """

    _inputs: tuple[str, ...] = "scores", "lens", "mask"  # assigning one drops the cached results
    scores: Any
    _is_built = False
    _lens: Tensor | None = None
    _has_default_lens = True
    _masks: tuple[Tensor, Tensor] | None = None  # the user's mask, and a copy to detect writes
    _overrides_score = False  # a user's subclass has its own `score`

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._overrides_score = not cls.score.__module__.startswith("dioid.")

    def __init__(self, scores: Any, lens: Tensor | Sequence[int] | None) -> None:
        super().__setattr__("scores", scores)
        self._check_scores()
        if lens is not None or self._is_built or not self._has_default_lens:
            self.lens = lens
        super().__setattr__("_is_built", True)

    def _check_scores(self) -> None:
        for name, x in self._named_scores().items():
            if type(x) is not Tensor or x.dtype.is_complex:
                result_type(x, name)  # refuses what is not a real tensor
        STRUCTURES[self._kind].check_scores(self._first.shape, "scores")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in CACHED_RESULTS and not self._may_cache():  # a subclass's own lazy_property
            return
        if self._is_built and name in self._inputs:
            for result in CACHED_RESULTS:
                if result in self.__dict__:
                    delattr(self, result)
        if name in ("lens", "mask"):  # the compiler of PyTorch 2.5 would skip their setters
            (self._set_lens if name == "lens" else self._set_mask)(value)
            return
        if name != "scores" or not self._is_built:
            super().__setattr__(name, value)
            return
        lens = self._all_lengths()  # new scores may have another shape or device
        is_default = self._has_default_lens and (
            lens.is_meta or torch.equal(lens, self._full_lengths())
        )
        super().__setattr__(name, value)
        self.lens = None if is_default else lens

    def _named_scores(self) -> dict[str, Tensor]:
        return {"scores": self.scores}

    @property
    def _first(self) -> Tensor:
        return self.scores  # type: ignore[no-any-return]

    def _working_scores(self) -> Tensor:
        return for_kernels({"scores": self._first})[0][0]

    @property
    def _model(self) -> tuple[Tensor | None, int]:
        """The operators' arguments `lengths` and `kind`."""
        lengths = self._lengths
        return lengths if lengths is None else self._for_operator(lengths), self._kind

    def _lengths_beside(self, other: Self) -> Tensor | None:
        lengths, own_lens = self._lengths, self._all_lengths()
        lens = moved(other._all_lengths(), own_lens.device, "other")
        if lens.shape == own_lens.shape and not has_values(lens):
            lengths = own_lens.where(lens >= own_lens, -1)
        elif lens.shape == own_lens.shape and (lens < own_lens).any():
            raise ValueError("other has shorter lens, so its padding would count")
        return lengths

    def _positions(self, beside: Tensor) -> Tensor:
        return torch.arange(self._first.shape[1], device=beside.device)

    def _mask_of(self, lens: Tensor) -> Tensor:
        """Return the mask that is true at the tokens, words or spans of items of these lengths."""
        raise NotImplementedError

    def _lens_of(self, mask: Tensor) -> Tensor:
        """The inverse of `_mask_of`. It may assume that `mask` is one of its results."""
        raise NotImplementedError

    @property
    def _lengths(self) -> Tensor | None:
        """The lengths, or None if all items are full. It notices writes to the `mask` tensor."""
        if self._masks is None:
            return self._lens
        handed_out, as_made = self._masks
        if not has_values(handed_out):  # a graph cannot branch, but the kernels refuse a length -1
            lens, follows = self._read_mask(handed_out)
            return lens.where(follows, -1)
        if not torch.equal(handed_out, as_made):
            self.mask = handed_out
        return self._lens

    def _read_mask(self, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return the lengths that a mask stands for, and for each whether the mask follows it."""
        marked = (moved(mask, self._first.device, "mask") != 0) & self._mask_of(
            self._full_lengths()
        )
        lens = self._lens_of(marked)
        return lens, (marked == self._mask_of(lens)).flatten(1).all(1)

    def _full_lengths(self) -> Tensor:
        full = self._first.shape[1] - STRUCTURES[self._kind].extra_positions
        return self._first.new_full(self._first.shape[:1], full, dtype=torch.int64)

    def _all_lengths(self) -> Tensor:
        lengths = self._lengths
        return self._full_lengths() if lengths is None else lengths

    @property
    def lens(self) -> Tensor:
        """The number of tokens or words of each item. Assigning it changes `mask`."""
        lens = self._lens = self._all_lengths()
        return lens

    @lens.setter
    def lens(self, lens: Tensor | Sequence[int] | None) -> None:
        self._set_lens(lens)

    def _set_lens(self, lens: Tensor | Sequence[int] | None) -> None:
        self._lens = None if lens is None else moved_indices(lens, self._first.device, "lens")
        self._masks, self._has_default_lens = None, lens is None

    @property
    def mask(self) -> Tensor:
        """True at the tokens, words or spans. Assigning it changes `lens`."""
        lengths = self._all_lengths()
        if self._masks is not None and has_values(lengths) and has_values(self._masks[1]):
            lens, follows = self._read_mask(self._masks[1])
            if not (follows.all() and (lens == lengths).all()):  # as after a write to `lens`
                self._masks = None
        if self._masks is None:
            mask = self._mask_of(lengths)
            self._masks = mask, mask.clone()
        return self._masks[0]

    @mask.setter
    def mask(self, mask: Tensor) -> None:
        self._set_mask(mask)

    def _set_mask(self, mask: Tensor) -> None:
        check_is_tensor(mask, "mask")
        shape = self._mask_of(self._full_lengths()).shape
        if mask.shape != shape:
            raise ValueError(f"mask has shape {list(mask.shape)}, not {list(shape)}")
        lens, follows = self._read_mask(mask)
        if has_values(follows) and not follows.all():
            raise ValueError("mask has holes, or padding in front; it has to follow from lengths")
        self._lens, self._masks = lens, (mask, mask.clone())

    @cached_result
    def argmax(self) -> Any:
        """The best structure. An item without one has -1 throughout."""
        _, structures, counts = self._decode_without_grad(None)
        return structures.clamp_(min=0).masked_fill_(counts.unsqueeze(1) == 0, -1)

    def topk(self, k: int) -> Any:
        """Return the `k` best structures, along the last dimension. Missing ones are all -1.

        `score` and `log_prob` take them along dimension 1, as `decode` gives them.
        """
        _, structures, counts = self._decode_without_grad(k)
        is_missing = torch.arange(k, device=counts.device) >= counts.view(-1, 1, 1)
        return structures.clamp_(min=0).transpose(1, 2).contiguous().masked_fill_(is_missing, -1)

    def sample(self, *, generator: torch.Generator | None = None) -> Tensor:  # type: ignore[override]
        """Draw a structure for each item, as ones at its parts in `scores`."""
        with torch.no_grad():
            drawn = self._draw(generator)
            return self._as_result(self._query(decoding.counts, None, drawn, after=[FIRST_ONLY])[0])

    def _for_structures(self, value: Tensor, query: Callable[[Tensor], Tensor]) -> Tensor:
        """Run a query on one structure for each item, or on k along dimension 1.

        Among k, one that is -1 throughout is missing, as in `decode`, and gets -inf.
        """
        structures = self._working_indices(value)
        if structures.ndim != 2 + len(STRUCTURES[self._kind].structure_shape([self._first])):
            return query(structures)
        if structures.shape[1] == 0:
            return self._first.new_empty(structures.shape[:2])
        has_parts = self._for_operator(self._all_lengths()) > 0
        missing = (structures == -1).flatten(2).all(2) & has_parts.unsqueeze(1)
        structures = structures.masked_fill(missing.unsqueeze(2), 0)
        results = torch.stack([query(x) for x in structures.unbind(1)], 1)
        return results.masked_fill(missing, -torch.inf)

    def score(self, value: Tensor) -> Tensor:
        """Return the score of a structure for each item."""
        return self._as_result(
            self._for_structures(value, partial(self._query, decoding.complete_score))
        )

    def log_prob(self, value: Tensor, **kwargs: Any) -> Tensor:
        """Return `score` minus the log partition, subtracted before either is rounded.

        If either is -inf, the result is -inf and has no gradient.
        """
        if not self._overrides_score:
            return self._as_result(self._log_prob(value, **kwargs))
        own_score = self.score(value, **kwargs)
        return self._as_result(self._less_log_partition(own_score))

    def _less_log_partition(self, score: Tensor) -> Tensor:
        scores = [x if x is None else widened(x) for x in self._operator_scores]
        total: Tensor = marginals.log_partition(*scores, *self._model)
        score = moved(score, total.device, "score")
        return (score - total).masked_fill(score.isneginf() | total.isneginf(), -torch.inf)

    def _log_prob(self, value: Tensor) -> Tensor:
        scores, model = self._operator_scores, self._model
        return self._for_structures(value, lambda x: likelihood.log_likelihood(scores, x, *model))


class ListedDistribution(StructuredDistribution):
    """One whose decodings are lists of spans, since they differ in their number."""

    def _as_lists(self, spans: Tensor) -> list[Any]:
        sizes = (spans[..., 0] >= 0).sum(-1).tolist()
        return [tree[:size] for tree, size in zip(spans.tolist(), sizes, strict=True)]

    @cached_result
    def argmax(self) -> list[list[list[int]]]:
        """The best structure of each item. It raises ValueError if an item has none."""
        scores, trees, counts = self._decode_without_grad(None)
        check_decoded(scores, counts)
        return self._as_lists(trees)

    def topk(self, k: int) -> list[tuple[list[list[int]], ...]]:
        """Return `k` structures for each item, as `argmax` does. Those past the last are empty."""
        scores, trees, counts = self._decode_without_grad(k)
        if k > 0:
            check_decoded(scores, counts)
        return [tuple(self._as_lists(ranked)) for ranked in trees]
