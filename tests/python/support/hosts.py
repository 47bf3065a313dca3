"""Running one test through both front ends, NumPy and PyTorch."""

import numpy as np
import pytest
import torch

import dioid
import dioid.torch

either_host = pytest.mark.parametrize("host", ["numpy", "torch"])


def call(host, name, *arguments, **options):
    """Call with NumPy's spelling, and return NumPy's arrays."""
    if host == "numpy":
        return getattr(dioid, name)(*arguments, **options)
    result = getattr(dioid.torch, name)(
        *[torch.from_numpy(a) if isinstance(a, np.ndarray) else a for a in arguments],
        **{key.replace("axis", "dim").replace("dims", "dim"): x for key, x in options.items()},
    )
    return result.numpy() if torch.is_tensor(result) else tuple(x.numpy() for x in result)


def assert_ranking(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
