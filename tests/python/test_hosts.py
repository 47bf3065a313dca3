"""Sharing a process with PyTorch, and work with other processes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "sharded_vocabulary.py"


@pytest.mark.parametrize("vocabulary", [50257, 7])
def test_two_ranks_give_the_result_of_one(vocabulary, tmp_path):
    meeting = (tmp_path / "ranks").as_uri()
    command = [sys.executable, EXAMPLE, f"--vocabulary={vocabulary}", f"--init-method={meeting}"]
    variables = os.environ | {"WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo"}
    ranks = [
        subprocess.Popen(command, env=variables | {"RANK": rank}, stdout=subprocess.PIPE, text=True)
        for rank in "01"
    ]
    try:
        printed = [process.communicate(timeout=300)[0] for process in ranks]
    finally:
        for process in ranks:
            process.kill()
    assert [process.returncode for process in ranks] == [0, 0]
    assert "logsumexp -inf, entropy 0.0000, best tokens [0, 1, 2, 3, 4]" in printed[0]
    assert "2 shards give the result of one process" in printed[0]


BESIDE_PYTORCH = """
import os
import torch

torch.set_num_threads(2)
x = torch.randn(700, 700)


def host_state():
    return torch.get_num_threads(), (torch.tensor(1e-39) * 2).item(), (x @ x).tolist()


before = host_state()
import dioid.torch


def results():
    return [dioid.torch.matmul(x, x).tolist(), dioid.torch.logsumexp(x, 0).tolist()]


expected = results()
assert host_state() == before and before[1] > 0
assert torch.set_flush_denormal(True) and results() == expected and host_state()[1] == 0
if (child := os.fork()) == 0:
    os._exit(results() != expected)
assert os.waitpid(child, 0)[1] == 0
"""


def test_pytorch_keeps_its_threads_float_mode_and_blas_and_may_fork():
    subprocess.run([sys.executable, "-c", BESIDE_PYTORCH], check=True, timeout=300)
