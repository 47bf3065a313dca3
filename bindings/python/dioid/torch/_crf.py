"""A linear-chain CRF layer, with the interface and the parameters of pytorch-crf's."""

import torch
from torch import Tensor, nn

from .. import _native
from ._base.tensors import as_indices, check_tensor, in_type
from ._base.tracing import is_tracing
from ._structures import decoding, likelihood
from ._structures.distribution import check_decoded, in_working_type, kept_for_backward


class CRF(nn.Module):
    """Scores sequences of tags, given their emissions ``[T, B, num_tags]``.

    With `batch_first`, all arguments have the batch first instead. A mask is true at the tokens,
    and always at the first position. Positions where it is false are skipped.

    >>> crf = dioid.torch.CRF(2, batch_first=True)
    >>> emissions = torch.tensor([[[0.0, 9.0], [9.0, 0.0], [0.0, 9.0]]])
    >>> crf.decode(emissions, torch.tensor([[True, True, False]]))
    [[1, 0]]
    >>> (-crf(emissions, torch.tensor([[1, 0, 1]]))).backward()
    """

    def __init__(self, num_tags: int, batch_first: bool = False) -> None:
        if num_tags <= 0:
            raise ValueError(f"invalid number of tags: {num_tags}")
        super().__init__()
        self.num_tags, self.batch_first = num_tags, batch_first
        self.start_transitions = nn.Parameter(torch.empty(num_tags))
        self.end_transitions = nn.Parameter(torch.empty(num_tags))
        self.transitions = nn.Parameter(torch.empty(num_tags, num_tags))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw all scores uniformly from -0.1 to 0.1."""
        for scores in (self.start_transitions, self.end_transitions, self.transitions):
            nn.init.uniform_(scores, -0.1, 0.1)

    def extra_repr(self) -> str:
        return f"num_tags={self.num_tags}"

    def forward(
        self, emissions: Tensor, tags: Tensor, mask: Tensor | None = None, reduction: str = "sum"
    ) -> Tensor:
        """Return the log-likelihood of `tags`.

        `reduction` is "none", "sum", "mean" over the batch, or "token_mean" over the tokens.
        """
        tags = as_indices(tags, "tags")
        self._check(emissions, tags=tags, mask=mask)
        if reduction not in ("none", "sum", "mean", "token_mean"):
            raise ValueError(f"invalid reduction: {reduction}")
        (emissions, tags), lengths = self._batch_first_packed([emissions, tags], mask)
        scores, dtype = self._scores(emissions)
        likelihoods = likelihood.log_likelihood(
            kept_for_backward(scores), tags, lengths, _native.CHAIN
        )
        if reduction == "mean":
            likelihoods = likelihoods.mean()
        elif reduction != "none":
            likelihoods = likelihoods.sum()
        if reduction == "token_mean":
            likelihoods = likelihoods / (tags.numel() if lengths is None else lengths.sum())
        return in_type(likelihoods, dtype)

    def decode(self, emissions: Tensor, mask: Tensor | None = None) -> list[list[int]]:
        """Return the best tags of each item's tokens.

        It raises ValueError if an item has none, because all are forbidden or a score is NaN.
        """
        self._check(emissions, mask=mask)
        with torch.no_grad():
            (emissions,), lengths = self._batch_first_packed([emissions], mask)
            best, tags, counts = decoding.best(
                *self._scores(emissions)[0], lengths, _native.CHAIN, ()
            )
        check_decoded(best, counts)
        rows: list[list[int]] = tags.tolist()
        if lengths is None:
            return rows
        return [row[:length] for row, length in zip(rows, lengths.tolist(), strict=True)]

    def _check(self, emissions: Tensor, **others: Tensor | None) -> None:
        """Check the shapes, with pytorch-crf's messages, which callers may match on."""
        check_tensor(emissions, "emissions")
        if emissions.ndim != 3:
            raise ValueError(f"emissions must have dimension of 3, got {emissions.ndim}")
        if emissions.shape[2] != self.num_tags:
            raise ValueError(
                f"expected last dimension of emissions is {self.num_tags}, got {emissions.shape[2]}"
            )
        for name, x in others.items():
            if x is not None:
                check_tensor(x, name)
                if x.shape != emissions.shape[:2]:
                    raise ValueError(
                        f"the first two dimensions of emissions and {name} must match, "
                        f"got {tuple(emissions.shape[:2])} and {tuple(x.shape)}"
                    )

    def _batch_first_packed(
        self, tensors: list[Tensor], mask: Tensor | None
    ) -> tuple[list[Tensor], Tensor | None]:
        """Return the tensors batch first, with each item's tokens in front, and the lengths."""
        if not self.batch_first:
            tensors = [x.transpose(0, 1) for x in tensors]
        if mask is None:
            return tensors, None
        mask = in_type(mask if self.batch_first else mask.T, torch.bool)
        is_traced = is_tracing()  # a trace has to serve masks other than this one
        if not is_traced and not mask[:, :1].all():
            raise ValueError("mask of the first timestep must all be on")
        if is_traced or (mask[:, 1:] > mask[:, :-1]).any():
            order = mask.argsort(dim=1, descending=True, stable=True)
            tensors = [
                x.gather(1, order if x.ndim == 2 else order.unsqueeze(2).expand_as(x))
                for x in tensors
            ]
        return tensors, mask.sum(1)

    def _scores(self, emissions: Tensor) -> tuple[list[Tensor], torch.dtype]:
        return in_working_type(
            {
                "emissions": emissions,
                "transitions": self.transitions,
                "start_transitions": self.start_transitions,
                "end_transitions": self.end_transitions,
            }
        )
