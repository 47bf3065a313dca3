"""The methods of the `CRF` layer, as functions of its scores, its constraints and `batch_first`.

Each is also an operator, ``dioid::crf_<name>``, for TorchScript, which cannot compile their Python.
Saved scripted modules name those schemas, so they cannot change.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch
from torch import Tensor
from torch.compiler import is_compiling

from ... import _native
from ..._rules.structures import rank_axis
from .._base.dispatch import is_intercepted
from .._base.tensors import in_type
from .._base.tracing import is_tracing
from .._structures import decoding, likelihood
from .._structures.devices import (
    check_is_tensor,
    for_kernels,
    moved,
    moved_indices,
    returned,
    working_device,
)
from .._structures.marginals import first_marginals
from .._structures.queries import check_decoded, kept_for_backward
from . import gold, onnx
from .tokens import Tokens
from .training import total_log_likelihood

# The transitions, the start and the end; and for each of them what is allowed, or None for all.
Parameters: TypeAlias = Sequence[Tensor]
Allowed: TypeAlias = Sequence[Tensor | None]


def _check(emissions: Tensor, parameters: Parameters, **others: Tensor | None) -> None:
    """Check the shapes, with pytorch-crf's messages, which callers may match on."""
    check_is_tensor(emissions, "emissions")
    shape, num_tags = emissions.shape, parameters[0].shape[0]
    if len(shape) != 3:
        raise ValueError(f"emissions must have dimension of 3, got {len(shape)}")
    if shape[2] != num_tags:
        raise ValueError(f"expected last dimension of emissions is {num_tags}, got {shape[2]}")
    for name, x in others.items():
        if x is not None:
            check_is_tensor(x, name)
            if x.shape != shape[:2]:
                raise ValueError(
                    f"the first two dimensions of emissions and {name} must match, "
                    f"got {tuple(shape[:2])} and {tuple(x.shape)}"
                )


def _scores(
    emissions: Tensor, parameters: Parameters, allowed: Allowed
) -> tuple[list[Tensor], torch.dtype]:
    """Return the four tensors of scores, with -inf at what is forbidden, and the result type."""
    transitions, start, end = parameters
    scores, dtype = for_kernels(
        {
            "emissions": emissions,
            "transitions": transitions,
            "start_transitions": start,
            "end_transitions": end,
        }
    )
    for i, is_allowed in enumerate(allowed, 1):
        if is_allowed is not None:
            scores[i] = scores[i].where(
                moved(is_allowed, scores[i].device, "a constraint"), -torch.inf
            )
    return scores, dtype


def _chain(
    emissions: Tensor,
    mask: Tensor | None,
    parameters: Parameters,
    allowed: Allowed,
    batch_first: bool,
) -> tuple[list[Tensor], Tokens, torch.dtype]:
    """As `_scores`, with the emissions packed for the kernels."""
    scores, dtype = _scores(emissions, parameters, allowed)
    tokens = Tokens(mask, batch_first, working_device(emissions))
    scores[0] = tokens.packed(scores[0])
    return scores, tokens, dtype


def _likelihoods(
    scores: Sequence[Tensor], tags: Tensor, tokens: Tokens, ignore_index: int | None
) -> Tensor:
    num_tags, model = scores[0].shape[2], (tokens.lengths, _native.CHAIN)
    # The kernel checks whole tags too, but knows only their packed positions.
    if tokens.order is not None or ignore_index is not None:
        checked = gold.in_range(tokens.batch_first(tags), tokens.mask, num_tags, ignore_index)
        tags = tokens.batch_first(checked)
    tags = tokens.packed(tags)
    if ignore_index is None:
        return likelihood.log_likelihood(scores, tags, *model)
    tags = tags.unsqueeze(2)
    barred = (tags != ignore_index) & (tags != torch.arange(num_tags, device=tags.device))
    return likelihood.partial_log_likelihood(scores, barred, *model)


def log_likelihood(
    emissions: Tensor,
    mask: Tensor | None,
    parameters: Parameters,
    allowed: Allowed,
    batch_first: bool,
    tags: Tensor,
    reduction: str,
    ignore_index: int | None,
) -> Tensor:
    if ignore_index is None:
        total = total_log_likelihood(
            emissions, mask, parameters, allowed, batch_first, tags, reduction
        )
        if total is not None:
            return total
    check_is_tensor(emissions, "emissions")
    tags = moved_indices(tags, working_device(emissions), "tags")
    _check(emissions, parameters, tags=tags, mask=mask)
    if reduction not in ("none", "sum", "mean", "token_mean"):
        raise ValueError(f"invalid reduction: {reduction}")
    if ignore_index is not None:
        ignore_index = _as_integer(ignore_index, "ignore_index")
    scores, tokens, dtype = _chain(emissions, mask, parameters, allowed, batch_first)
    copies = [i for i, x in enumerate(allowed, 1) if x is not None]
    result = _likelihoods(kept_for_backward(scores, copies), tags, tokens, ignore_index)
    # Tags that break a constraint have no probability. A graph needs the check for any tags.
    if copies and (is_intercepted((result,)) or not math.isfinite(result.detach().sum())):
        filled = [
            torch.ones_like(like, dtype=torch.bool)
            if x is None
            else moved(x, like.device, "a constraint")
            for x, like in zip(allowed, scores[1:], strict=True)
        ]
        result = gold.if_allowed(
            result, tokens.batch_first(tags), tokens.mask, *filled, ignore_index
        )
    if reduction == "mean":
        result = result.mean()
    elif reduction != "none":
        result = result.sum()
    if reduction == "token_mean":
        lengths = tokens.lengths  # without any token, the result is 0
        result = result / (max(tags.numel(), 1) if lengths is None else lengths.sum().clamp(min=1))
    return returned(in_type(result, dtype), emissions)


def _as_integer(value: int, name: str) -> int:
    if isinstance(value, (int, torch.SymInt)):
        return value
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} is a {type(value).__name__}, not an integer") from None


def marginals(
    emissions: Tensor,
    mask: Tensor | None,
    parameters: Parameters,
    allowed: Allowed,
    batch_first: bool,
) -> Tensor:
    _check(emissions, parameters, mask=mask)
    scores, tokens, dtype = _chain(emissions, mask, parameters, allowed, batch_first)
    result = first_marginals(kept_for_backward(scores), tokens.lengths, _native.CHAIN)
    return tokens.unpacked(in_type(result, dtype), emissions)


def decode(
    emissions: Tensor,
    mask: Tensor | None,
    parameters: Parameters,
    allowed: Allowed,
    batch_first: bool,
) -> list[list[int]]:
    _check(emissions, parameters, mask=mask)
    with torch.no_grad():
        scores, tokens, _ = _chain(emissions, mask, parameters, allowed, batch_first)
        best, tags, counts = decoding.best(*scores, tokens.lengths, _native.CHAIN, ())
    check_decoded(best, counts, "decode_padded")
    rows: list[list[int]] = tags.tolist()
    if tokens.lengths is None:
        return rows
    return [row[:length] for row, length in zip(rows, tokens.lengths.tolist(), strict=True)]


def decode_padded(
    emissions: Tensor,
    mask: Tensor | None,
    parameters: Parameters,
    allowed: Allowed,
    batch_first: bool,
    padding_value: int,
) -> Tensor:
    _check(emissions, parameters, mask=mask)
    padding_value = _as_integer(padding_value, "padding_value")
    inputs = emissions.detach(), mask, [x.detach() for x in parameters], allowed
    if (is_compiling() or is_tracing()) and torch.onnx.is_in_onnx_export():
        scores, _ = _scores(inputs[0], *inputs[2:])
        return returned(onnx.decode_padded(scores, mask, batch_first, padding_value), emissions)
    scores, tokens, _ = _chain(*inputs, batch_first)
    tags = tokens.unpacked(decoding.best(*scores, tokens.lengths, _native.CHAIN, ())[1], emissions)
    if mask is None or padding_value == -1:
        return tags
    return tags.masked_fill_(moved(mask, tags.device, "mask") == 0, padding_value)


def nbest(
    emissions: Tensor,
    mask: Tensor | None,
    parameters: Parameters,
    allowed: Allowed,
    batch_first: bool,
    n: int,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    _check(emissions, parameters, mask=mask)
    if is_tracing() and isinstance(n, Tensor):
        raise RuntimeError("a trace would keep this n for good, so it has to be a Python int")
    if _as_integer(n, "n") < 0:
        raise ValueError(f"n is {n}, which is negative")
    scores, tokens, dtype = _chain(emissions, mask, parameters, allowed, batch_first)
    model = tokens.lengths, _native.CHAIN
    _, tags, counts = decoding.best(*[x.detach() for x in scores], *model, rank_axis(n))
    logs = likelihood.ranked_log_likelihood(*kept_for_backward(scores), tags, *model)
    # Without tokens, a missing sequence looks like the empty one.
    logs = logs.masked_fill(torch.arange(n, device=logs.device) >= counts.unsqueeze(1), -torch.inf)
    return (
        tokens.unpacked(tags.transpose(1, 2).clone(), emissions),  # the caller may write to it
        returned(in_type(logs.exp(), dtype), emissions),
        returned(in_type(logs, dtype), emissions),
        returned(counts, emissions),
    )


_library = torch.library.Library("dioid", "FRAGMENT")


def _define(query: Callable[..., object], own_arguments: str, results: str) -> None:
    name = _library.define(
        f"crf_{query.__name__}(Tensor emissions, Tensor? mask, Tensor[] parameters, "
        f"Tensor?[] allowed, bool batch_first{own_arguments}) -> {results}"
    )
    _library.impl(name, query, "CompositeImplicitAutograd")


_define(log_likelihood, ", Tensor tags, str reduction, int? ignore_index", "Tensor")
_define(marginals, "", "Tensor")
_define(decode, "", "int[][]")
_define(decode_padded, ", int padding_value", "Tensor")
_define(nbest, ", int n", "(Tensor, Tensor, Tensor, Tensor)")
