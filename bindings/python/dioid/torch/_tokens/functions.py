"""Token log-probabilities, sampling and the beam step, on PyTorch tensors."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..._native import NEW
from ..._rules.tokens import beam_shape, check_seed
from .._base.host import plain
from .._base.tensors import Indices, as_floats, as_indices, in_type, wrap_dim
from .._base.tracing import is_tracing, recorded, replayable
from . import operators

Setting: TypeAlias = Tensor | Sequence[Any] | float | None


class BeamStep(NamedTuple):
    """The best continuations, best first: their scores, the beams they extend, and their tokens."""

    scores: Tensor
    beams: Tensor
    tokens: Tensor


@replayable
def token_log_prob(
    logits: Tensor,
    indices: Indices,
    dim: int = -1,
    *,
    temperature: float = 1.0,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    return_entropy: bool = False,
) -> Any:
    """Return ``log_softmax(logits / temperature)`` at one index for each line along `dim`.

    It is minus ``cross_entropy(..., reduction="none")`` of ``torch.nn.functional``. `indices` has
    the shape of `logits` without `dim`. A line whose index is `ignore_index` gives 0, and has the
    gradient 0. With `label_smoothing`, that share of the result is the mean over all tokens. With
    `return_entropy`, the result is ``(log_prob, entropy)``. It is float32 for 16-bit logits.

    >>> dioid.torch.token_log_prob(torch.tensor([[0.0, 0.0], [0.0, -20.0]]), [1, 0])
    tensor([-6.9315e-01, -2.0612e-09])
    """
    request = NEW if return_entropy else None
    if not is_dynamo_compiling() and (
        made := plain.token_log_prob(
            temperature, label_smoothing, logits, dim, indices, ignore_index, NEW, request
        )
    ):
        return made if return_entropy else made[0]
    if is_tracing():
        found = recorded(
            token_log_prob,
            logits,
            indices,
            dim,
            temperature=temperature,
            ignore_index=ignore_index,
            label_smoothing=label_smoothing,
            return_entropy=return_entropy,
        )
        return tuple(found) if return_entropy else found[0]
    x = as_floats(logits, "logits")[0]
    if isinstance(temperature, Tensor) and temperature.requires_grad:
        raise RuntimeError("temperature requires a gradient; divide the logits by it instead")
    options = wrap_dim(dim, x.ndim), float(temperature), ignore_index, float(label_smoothing)
    results = operators.token_log_prob(x, as_indices(indices, "indices"), *options, return_entropy)
    return results if return_entropy else results[0]


def _as_setting(value: Setting, name: str) -> Tensor | None:
    if isinstance(value, Tensor):
        return as_floats(value, name)[0].detach()
    return None if value is None else torch.tensor(value, dtype=torch.float64, device="cpu")


def _as_seed(seed: int | Tensor | None) -> Tensor:
    """An operator takes the seed as a tensor, so that a compiled graph draws anew in each call."""
    if seed is None:
        return torch.randint(2**63 - 1, (), device="cpu")
    if isinstance(seed, Tensor):
        return as_indices(seed, "seed").reshape(())
    return torch.tensor(check_seed(seed) - (seed >= 2**63) * 2**64, device="cpu")


@replayable
def sample(
    logits: Tensor,
    dim: int = -1,
    *,
    temperature: Setting = None,
    top_k: Indices | None = None,
    top_p: Setting = None,
    min_p: Setting = None,
    seed: int | Tensor | None = None,
    generator: torch.Generator | None = None,
    return_log_prob: bool = False,
) -> Any:
    """Draw a token from each line along `dim`, or -1 if the line has none or has a NaN.

    Each setting is None, a number, or a tensor with a value for each line. They apply in the order
    of the signature, each to what the one before left. A `temperature` of 0 gives the best token,
    and a `top_k` of 0 keeps all. `seed` has 64 bits. Without it, one is drawn from `generator`, or
    from PyTorch's default generator.

    With `return_log_prob`, the result is ``(tokens, log_prob)``, under the distribution that the
    tokens were drawn from: after the temperature and the filters. It has no gradient.

    >>> dioid.torch.sample(torch.tensor([[1.0, 9.0, 2.0], [3.0, -torch.inf, 0.0]]), top_p=0.9)
    tensor([1, 0])
    """
    if generator is not None:
        if seed is not None:
            raise ValueError("seed and generator are both given")
        seed = torch.randint(2**63 - 1, (), generator=generator, device=generator.device).cpu()
    if is_tracing():
        found = recorded(
            sample,
            logits,
            dim,
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            min_p=min_p,
            seed=_as_seed(None) if seed is None else seed,
            return_log_prob=return_log_prob,
        )
        return tuple(found) if return_log_prob else found[0]
    x = as_floats(logits, "logits")[0].detach()
    results = operators.sample(
        x,
        _as_setting(temperature, "temperature"),
        None if top_k is None else as_indices(top_k, "top_k"),
        _as_setting(top_p, "top_p"),
        _as_setting(min_p, "min_p"),
        _as_seed(seed),
        wrap_dim(dim, x.ndim),
        return_log_prob,
    )
    return results if return_log_prob else results[0]


@replayable
def beam_step(logits: Tensor, scores: Tensor, k: int | None = None) -> BeamStep:
    """Return the best `k` of ``scores[..., None] + log_softmax(logits)`` over beams and tokens.

    `logits` is ``[..., beams, vocabulary]`` and `scores` is ``[..., beams]``. `k` is by default the
    number of beams. Ties go to the lower beam, and a beam whose score is -inf is dead. Places past
    the last candidate hold -inf and -1. The new scores have gradients for both inputs. They are
    float64 if the logits are, and otherwise float32.

    >>> logits = torch.tensor([[0.0, 0.0], [-torch.inf, 5.0]])
    >>> dioid.torch.beam_step(logits, torch.tensor([-1.0, -1.5]))
    BeamStep(scores=tensor([-1.5000, -1.6931]), beams=tensor([1, 0]), tokens=tensor([1, 0]))
    """
    if is_tracing():
        return BeamStep(*recorded(beam_step, logits, scores, k))
    x = as_floats(logits, "logits")[0]
    scores = in_type(as_floats(scores, "scores")[0], operators.computed_type(x))
    return BeamStep(*operators.beam_step(x, scores, beam_shape(x.shape, k, RuntimeError)[-1]))
