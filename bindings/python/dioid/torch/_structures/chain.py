"""The distribution over chains of tags."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.distributions.utils import lazy_property

from ... import _native
from .distribution import StructuredDistribution

_SEPARATE = "transitions", "start", "end"
_BESIDE_SCORES = "trans", *_SEPARATE


def _check_shape(x: Tensor, name: str, *shapes: tuple[int, ...]) -> None:
    shape = x.shape
    for each in shapes:
        if len(each) == len(shape) and each == shape:
            return
    allowed = " or ".join([str(list(each)) for each in shapes])
    raise ValueError(f"{name} has shape {list(shape)}, not {allowed}")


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
    _inputs = *StructuredDistribution._inputs, *_BESIDE_SCORES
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
        for name, x in zip(_BESIDE_SCORES, (trans, transitions, start, end), strict=True):
            if x is not None:
                setattr(self, name, x)
        super().__init__(scores, lens)
        batch, tokens, n = scores.shape
        if trans is not None:
            _check_shape(trans, "trans", (n + 1, n + 1))
        if transitions is not None:
            steps = tokens - 1 if tokens else 0
            _check_shape(transitions, "transitions", (n, n), (batch, n, n), (batch, steps, n, n))
        for name, x in ("start", start), ("end", end):
            if x is not None:
                _check_shape(x, name, (n,), (batch, n))

    @lazy_property
    def n_tags(self) -> int:
        """The number of tags."""
        return self._first.shape[2]

    def _named_scores(self) -> dict[str, Tensor]:
        own, named = self.__dict__, {"scores": self.scores}
        for name in _BESIDE_SCORES:
            if name in own and own[name] is not None:
                named[name] = own[name]
        if "trans" in named and len(named) > 2:
            raise ValueError("trans holds the transitions, start and end, so give it or those")
        return named

    def _arranged(self, tensors: Sequence[Tensor]) -> Sequence[Any]:
        named = self._named_scores()
        if "trans" in named:
            scores, trans = tensors
            return scores, trans[:-1, :-1], trans[-1, :-1], trans[:-1, -1]
        given = dict(zip(named, tensors, strict=True))
        return [given.get(name) for name in ("scores", *_SEPARATE)]

    def _plain_scores(self) -> Sequence[Any]:
        """The host splits `trans` itself, as slicing would take as long as a short chain."""
        named = self._named_scores()
        if "trans" in named:
            return self.scores, named["trans"]
        return self._arranged((*named.values(),))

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
