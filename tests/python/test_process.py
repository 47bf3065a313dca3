"""The package in its process: imports, settings, threads and documentation."""

import doctest
import importlib
import importlib.metadata
import os
import pkgutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

import dioid
import dioid.torch

LARGE = np.random.default_rng(0).normal(size=(512, 1024)).astype(np.float32)


def python(*arguments, **variables):
    command, environment = [sys.executable, *arguments], os.environ | variables
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)


def test_report():
    lines = python("-m", "dioid", DIOID_ISA="generic", DIOID_NUM_THREADS="3").stdout.splitlines()
    assert lines == [
        f"dioid {importlib.metadata.version('dioid')}",
        "built with: OpenMP, BLIS, SLEEF",
        f"available ISAs: {', '.join(dioid.info()['isas'])}",
        "chosen ISA: generic",
        "BLIS configuration: generic",
        "threads: 3",
    ]


@pytest.mark.parametrize("variable", ["DIOID_ISA", "DIOID_NUM_THREADS"])
def test_a_bad_setting_is_named(variable):
    result = python("-m", "dioid", **{variable: "vax"})
    assert result.returncode == 1
    assert variable in result.stderr.splitlines()[-1]


# Threads are counted, not asked for, and dioid is loaded before the runtimes that PyTorch brings.
IMPORT_ORDER_AND_THREADS = """
import os, sys
import dioid
assert "torch" not in sys.modules
import torch, dioid.torch

def threads_after_a_call(limit):
    torch.set_num_threads(limit)
    before = len(os.listdir("/proc/self/task"))
    dioid.torch.logsumexp(x, 1)
    return len(os.listdir("/proc/self/task")) - before

dioid.set_num_threads(7)
x = torch.frombuffer(bytearray(1 << 22), dtype=torch.float32).view(1024, 1024)
print(threads_after_a_call(1), threads_after_a_call(5), dioid.get_num_threads())
torch.testing.assert_close(dioid.torch.logsumexp(x, 1), torch.logsumexp(x, 1))
"""


def test_torch_loads_later_and_sets_the_threads():
    result = python("-c", IMPORT_ORDER_AND_THREADS, MKL_DYNAMIC="false")
    assert result.returncode == 0, result.stderr
    assert result.stdout.split() == ["0", "4", "7"]


# With a second runtime, a call on as many threads as PyTorch already has would start more.
ONE_POOL = """
import os
import {first}
import dioid.torch, torch

torch.set_num_threads(4)
dioid.set_num_threads(4)
x = torch.ones(2048, 2048).exp()
before = set(os.listdir("/proc/self/task"))
dioid.torch.logsumexp(x, 1), dioid.logsumexp(x.numpy(), 1), x.exp()
print(len(before) >= 4, len(set(os.listdir("/proc/self/task")) - before))
"""


@pytest.mark.parametrize("first", ["dioid", "torch"])
def test_dioid_and_torch_share_one_pool(first):
    result = python("-c", ONE_POOL.format(first=first), MKL_DYNAMIC="false")
    assert result.stdout.split() == ["True", "0"], result.stderr


def test_the_limit_holds_in_every_thread_and_changes_no_bit():
    def work(_):
        return dioid.get_num_threads(), dioid.entropy(LARGE, None)

    try:
        dioid.set_num_threads(1)
        expected = work(None)[1]
        dioid.set_num_threads(3)
        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(work, range(32))) == {(3, expected)}
    finally:
        dioid.set_num_threads(0)


def test_the_gil_is_released():
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(go.wait()))
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # nothing else hands the GIL over
    try:
        go.set()
        overtaken = any(dioid.logsumexp(LARGE, 1) is not None and ran for _ in range(10_000))
    finally:
        sys.setswitchinterval(interval)
        other.join()
    assert overtaken


def test_calls_and_refusals_keep_no_reference():
    x, t = LARGE.copy(), torch.from_numpy(LARGE.copy())
    counts = sys.getrefcount(x), t._use_count()
    for module, argument in (dioid, x), (dioid.torch, t):
        module.softmax(argument, 0)
        with pytest.raises(Exception, match="not sorted"):
            module.topk_merge(argument)
    del argument
    assert (sys.getrefcount(x), t._use_count()) == counts


def test_docstring_examples():
    for package in dioid, dioid.torch:
        functions = [getattr(package, name) for name in package.__all__ if name.islower()]
        assert all(">>>" in function.__doc__ for function in functions)
    for name in ["dioid", *(m.name for m in pkgutil.walk_packages(dioid.__path__, "dioid."))]:
        names = {"dioid": dioid, "np": np, "torch": torch}
        assert doctest.testmod(importlib.import_module(name), extraglobs=names).failed == 0


ROOT = Path(__file__).parents[2]
PAGES = [
    page for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")] if b">>>" in page.read_bytes()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_in_the_docs(page):
    if page.name == "tagging.md" and torch.__version__ < "2.13":
        pytest.skip("the manual promises its ONNX exporter from PyTorch 2.13")
    if page.name == "speech.md":
        pytest.importorskip("pywrapfst")
    failed, attempted = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert attempted > failed == 0
