"""The distribution over chains of tags."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.distributions.utils import lazy_property

from ... import _native
from .distribution import StructuredDistribution

_SEPARATE = "transitions", "start", "end"


class LinearChainCRF(StructuredDistribution):
    """A chain of tags. Structures are ``[B, T]`` tags, padded with 0.

    `scores` is ``[B, T, C]``. `trans` is ``[C + 1, C + 1]`` as (previous, next), with the start
    scores in its last row and the end scores in its last column.

    In place of `trans`, there may be `transitions` of shape ``[C, C]``, ``[B, C, C]`` or
    ``[B, T - 1, C, C]``, and `start` and `end` of shape ``[C]`` or ``[B, C]``.

    >>> scores = torch.tensor([[[0.0, 1.0], [2.0, 0.0], [0.0, 9.0]]])
    >>> dioid.torch.LinearChainCRF(scores, lens=torch.tensor([2])).argmax
    tensor([[1, 0, 0]])
    >>> steps = torch.stack([9 * torch.eye(2), -9 * torch.eye(2)])  # keep the tag, then change it
    >>> dioid.torch.LinearChainCRF(scores, transitions=steps[None]).argmax
    tensor([[0, 0, 1]])
    """

    _kind = _native.CHAIN
    _inputs = *StructuredDistribution._inputs, "trans", *_SEPARATE
    transitions: Tensor | None = None
    start: Tensor | None = None
    end: Tensor | None = None

    def __init__(
        self,
        scores: Tensor,
        trans: Tensor | None = None,
        lens: Tensor | Sequence[int] | None = None,
        *,
        transitions: Tensor | None = None,
        start: Tensor | None = None,
        end: Tensor | None = None,
    ) -> None:
        given = {"trans": trans, "transitions": transitions, "start": start, "end": end}
        named = {name: x for name, x in given.items() if x is not None}
        for name, x in named.items():
            setattr(self, name, x)
        super().__init__(scores, lens)
        self.n_tags = scores.shape[2]
        for name, x in named.items():
            self._check_shape(name, list(x.shape))

    def _check_shape(self, name: str, shape: list[int]) -> None:
        batch, tokens, n = self.scores.shape
        if name == "trans":
            shapes = [[n + 1, n + 1]]
        elif name == "transitions":
            shapes = [[n, n], [batch, n, n], [batch, tokens - 1 if tokens else 0, n, n]]
        else:
            shapes = [[n], [batch, n]]
        if not any([len(each) == len(shape) and each == shape for each in shapes]):
            raise ValueError(f"{name} has shape {shape}, not {' or '.join(map(str, shapes))}")

    def _named_scores(self) -> dict[str, Tensor]:
        own = self.__dict__
        named = {x: own[x] for x in ("trans", *_SEPARATE) if x in own and own[x] is not None}
        if "trans" in named and len(named) > 1:
            raise ValueError("trans holds the transitions, start and end, so give it or those")
        return {"scores": self.scores, **named}

    def _arranged(self, tensors: Sequence[Tensor]) -> Sequence[Any]:
        named = self._named_scores()
        if "trans" in named:
            scores, trans = tensors
            return scores, trans[:-1, :-1], trans[-1, :-1], trans[:-1, -1]
        given = dict(zip(named, tensors, strict=True))
        return [given.get(name) for name in ("scores", *_SEPARATE)]

    def _plainly_arranged(self, tensors: Sequence[Tensor]) -> Sequence[Any]:
        """Slicing takes three times as long as ``as_strided``."""
        trans = tensors[-1]
        if vars(self).get("trans") is not trans or trans.ndim != 2 or trans.numel() == 0:
            return self._arranged(tensors)
        (rows, columns), (down, across), at = trans.shape, trans.stride(), trans.storage_offset()
        return (
            tensors[0],
            trans.as_strided((rows - 1, columns - 1), (down, across)),
            trans.as_strided((columns - 1,), (across,), at + (rows - 1) * down),
            trans.as_strided((rows - 1,), (down,), at + (columns - 1) * across),
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}(n_tags={self.n_tags})"

    @lazy_property
    def trans(self) -> Tensor:
        """The transition scores, which are zeros if none were given."""
        if len(self._named_scores()) > 1:
            raise AttributeError("this chain has transitions, start and end in place of trans")
        return self._first.new_zeros(self.n_tags + 1, self.n_tags + 1)

    def _mask_of(self, lens: Tensor) -> Tensor:
        return self._positions(lens) < lens.unsqueeze(1)

    def _lens_of(self, mask: Tensor) -> Tensor:
        return mask.sum(1)
