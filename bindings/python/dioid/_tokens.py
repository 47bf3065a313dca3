"""From a language model's logits to tokens, on NumPy arrays."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from ._base.arrays import Array, DType, as_floats, as_indices, deliver
from ._base.runtime import library, plain
from ._base.seeds import as_seed
from ._native import NEW
from ._rules.shapes import without_axis
from ._rules.tokens import beam_shape


class BeamStep(NamedTuple):
    """The best continuations, best first: their scores, the beams they extend, and their tokens."""

    scores: Array
    beams: Array
    tokens: Array


def _as_stored(a: ArrayLike, name: str) -> tuple[Array, DType]:
    """Return floats as the library reads them, and the type that it computes in."""
    array = as_floats(a, name)[0]
    return array, np.dtype(np.float64 if array.itemsize == 8 else np.float32)


def _delivered(*results: Array | None) -> Any:
    """Return the results that are present: one alone, or a tuple."""
    present = tuple([deliver(x, x.dtype, None) for x in results if x is not None])
    return present if len(present) > 1 else present[0]


def token_log_prob(
    logits: ArrayLike,
    indices: ArrayLike,
    axis: int = -1,
    *,
    temperature: float = 1.0,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    return_entropy: bool = False,
) -> Any:
    """Return ``log_softmax(logits / temperature)`` at one index for each line along `axis`.

    `indices` has the shape of `logits` without `axis`. A line whose index is `ignore_index` gives
    0. With `label_smoothing`, that share of the result is the mean over all tokens. With
    `return_entropy`, the result is ``(log_prob, entropy)``. It is float32 for 16-bit logits.

    >>> dioid.token_log_prob([[0.0, 0.0], [0.0, -20.0], [1.0, 2.0]], [1, 0, -100])
    array([-6.93147181e-01, -2.06115362e-09,  0.00000000e+00])
    """
    request = NEW if return_entropy else None
    if made := plain.token_log_prob(
        temperature, label_smoothing, logits, axis, indices, ignore_index, NEW, request
    ):
        return made if return_entropy else made[0]
    x, dtype = _as_stored(logits, "logits")
    axis = normalize_axis_index(axis, x.ndim)
    out = np.empty(without_axis(x.shape, axis), dtype)
    entropy = np.empty_like(out) if return_entropy else None
    chosen = as_indices(indices, "indices")
    library.token_log_prob(
        temperature, label_smoothing, x, axis, chosen, ignore_index, out, entropy
    )
    return _delivered(out, entropy)


def _as_setting(value: ArrayLike | None, name: str) -> Array | None:
    return None if value is None else as_floats(value, name)[0]


def sample(
    logits: ArrayLike,
    axis: int = -1,
    *,
    temperature: ArrayLike | None = None,
    top_k: ArrayLike | None = None,
    top_p: ArrayLike | None = None,
    min_p: ArrayLike | None = None,
    seed: int | np.random.Generator | None = None,
    return_log_prob: bool = False,
) -> Any:
    """Draw a token from each line along `axis`, or -1 if the line has none or has a NaN.

    Each setting is None, a number, or an array with a value for each line. They apply in the order
    of the signature, each to what the one before left. A `temperature` of 0 gives the best token,
    and a `top_k` of 0 keeps all. `seed` has 64 bits, or is a generator from which to draw one.

    With `return_log_prob`, the result is ``(tokens, log_prob)``, under the distribution that the
    tokens were drawn from: after the temperature and the filters.

    >>> dioid.sample([[1.0, 9.0, 2.0], [3.0, -np.inf, 0.0]], top_p=0.9, return_log_prob=True)
    (array([1, 0]), array([0., 0.]))
    """
    x, dtype = _as_stored(logits, "logits")
    axis = normalize_axis_index(axis, x.ndim)
    tokens = np.empty(without_axis(x.shape, axis), np.int64)
    log_prob = np.empty(tokens.shape, dtype) if return_log_prob else None
    library.sample(
        x,
        _as_setting(temperature, "temperature"),
        None if top_k is None else as_indices(top_k, "top_k"),
        _as_setting(top_p, "top_p"),
        _as_setting(min_p, "min_p"),
        axis,
        as_seed(seed),
        tokens,
        log_prob,
    )
    return _delivered(tokens, log_prob)


def beam_step(logits: ArrayLike, scores: ArrayLike, k: int | None = None) -> BeamStep:
    """Return the best `k` of ``scores[..., None] + log_softmax(logits)`` over beams and tokens.

    `logits` is ``[..., beams, vocabulary]`` and `scores` is ``[..., beams]``. `k` is by default the
    number of beams. Ties go to the lower beam, and a beam whose score is -inf is dead. Places past
    the last candidate hold -inf and -1. The new scores are float64 if the logits are, and otherwise
    float32.

    >>> dioid.beam_step([[0.0, 0.0], [-np.inf, 5.0]], [-1.0, -1.5], k=3)
    BeamStep(scores=array([-1.5       , -1.69314718, -1.69314718]), beams=array([1, 0, 0]), \
tokens=array([1, 0, 1]))
    """
    x, dtype = _as_stored(logits, "logits")
    shape = beam_shape(x.shape, k, ValueError)
    step = BeamStep(np.empty(shape, dtype), np.empty(shape, np.int64), np.empty(shape, np.int64))
    library.beam_step(x, as_floats(scores, "scores")[0].astype(dtype, copy=False), *step)
    return step
