import os

import pytest
import torch
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("EXAMPLES", "60")),
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def skip_torchscript(*_, **__):
    pytest.skip("this PyTorch has no TorchScript")


@pytest.fixture(autouse=True)
def torchscript_or_skip(monkeypatch):
    for name in "script", "trace":
        if not hasattr(torch.jit, name):
            monkeypatch.setattr(torch.jit, name, skip_torchscript, raising=False)


@pytest.fixture(autouse=True)
def keep_subnormals():
    """Code from PyTorch 2.5's inductor makes the thread flush subnormals to 0 from then on."""
    yield
    torch.set_flush_denormal(False)
