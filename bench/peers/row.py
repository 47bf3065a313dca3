"""The work to compare, and each library's ways of doing it.

A peer has a form for its own function where it has one, and for what a careful user would write by
hand. Its fastest form counts. A form's library is the part of its name before the colon.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import scipy.special
import torch
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Forms: TypeAlias = dict[str, Callable[[], Any]]

OURS = ("dioid", "dioid.torch")


@dataclass(frozen=True)
class Mean:
    """A geometric mean of the speed-ups of several rows."""

    name: str
    target: float | None


@dataclass(frozen=True)
class Row:
    name: str
    target: float | None  # in float32 on one thread
    forms: Callable[[str], Forms]  # from a dtype
    float64_target: float | None = 1.5  # or `target`, if that is lower
    means: tuple[Mean, ...] = ()  # that it counts toward
    absolute: bool = False  # results may cancel, so their errors are measured against 1 as well
    epsilons: float = 100  # within which they agree
    # What of a result is compared, or None if the forms work on different inputs.
    compared: Callable[[Any], Array] | None = np.asarray


def scores(shape: tuple[int, ...], dtype: str, seed: int = 0) -> tuple[Array, torch.Tensor]:
    """Return normal scores without ties, each in memory that its own library allocated."""
    count = int(np.prod(shape))
    ranks = np.random.default_rng(seed).permutation(count).reshape(shape)
    a = scipy.special.ndtri((ranks + 0.5) / count).astype(dtype)
    return a, torch.tensor(a)
