"""A row is one piece of work to compare. A form is one library's way of doing that work.

A peer has a form for its own function, if it has one, and for what a careful user would write by
hand. The peer's fastest form counts. A form's name is "library" or "library: method".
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
    target: float | None  # the speed-up that we aim for, in float32 on one thread
    forms: Callable[[str], Forms]  # makes the forms for a dtype
    float64_target: float | None = 1.5  # the lower of this and `target` holds in float64
    means: tuple[Mean, ...] = ()  # the means that include this row
    absolute: bool = False  # results may cancel, so their errors are measured against 1 as well
    epsilons: float = 100  # how closely the forms' results must agree
    # Turns a result into the array to compare. None if the forms work on different inputs.
    compared: Callable[[Any], Array] | None = np.asarray
    # (sweep, case), if the performance page sums this row up with others like it.
    sweep: tuple[str, str] | None = None


def scores(shape: tuple[int, ...], dtype: str, seed: int = 0) -> tuple[Array, torch.Tensor]:
    """Return normal scores without ties, each in memory that its own library allocated."""
    count = int(np.prod(shape))
    ranks = np.random.default_rng(seed).permutation(count).reshape(shape)
    a = scipy.special.ndtri((ranks + 0.5) / count).astype(dtype)
    return a, torch.tensor(a)


def both(a: Array) -> tuple[Array, torch.Tensor]:
    return a, torch.tensor(a)


def values(shape: tuple[int, ...], dtype: str) -> tuple[Array, torch.Tensor]:
    """Return positive values, so that sums can be compared relatively."""
    return both(np.random.default_rng(0).uniform(1, 9, shape).astype(dtype))
