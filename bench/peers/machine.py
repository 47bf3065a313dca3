"""The machine and the versions that a measurement was taken with."""

import os
import platform
import re
import subprocess
from importlib.metadata import version
from pathlib import Path

import dioid
from dioid import _native

PEERS = {
    "PyTorch": "torch",
    "NumPy": "numpy",
    "SciPy": "scipy",
    "ONNX Runtime": "onnxruntime",
    "JAX": "jax",
    "Numba": "numba",
    "SuPar": "supar",
    "pytorch-crf": "pytorch-crf",
    "hmmlearn": "hmmlearn",
    "tropical-gemm": "tropical-gemm",
    "entmax": "entmax",
    "ufal.chu_liu_edmonds": "ufal.chu_liu_edmonds",
    "OpenFst in pynini": "pynini",
}


def cpu() -> str:
    lscpu = subprocess.run(["lscpu"], env={"LC_ALL": "C"}, capture_output=True, text=True).stdout
    name = ", ".join(re.findall(r"^\s*Model name:\s*(.*)", lscpu, re.MULTILINE))
    details = re.findall(r"^\s*(CPU family|Model):\s*(.*)", lscpu, re.MULTILINE)
    # A virtual machine may hide the model's name, but not its numbers.
    numbers = [f"{key.removeprefix('CPU ').lower()} {value}" for key, value in details]
    virtual = ["virtual"] if "Hypervisor vendor" in lscpu else []
    return f"{name or platform.machine()} ({', '.join([*numbers, *virtual])})"


def compiler() -> str:
    """Return the compiler that signed the extension. A build by clang has gcc's start-up files."""
    binary = Path(_native.__file__).read_bytes()
    for name, pattern in ("clang", rb"clang version ([\d.]+)"), ("gcc", rb"GCC: \(.*?\) ([\d.]+)"):
        if signature := re.search(pattern, binary):
            return f"{name} {signature[1].decode()}"
    return "an unknown compiler"


def describe_machine() -> str:
    facts = dioid.info()
    peers = ", ".join(f"{name} {version(package)}" for name, package in PEERS.items())
    return (
        f"Measured on {cpu()} with {len(os.sched_getaffinity(0))} CPUs, on the ISA "
        f"`{facts['isa']}`. dioid {facts['version']} was built by {compiler()}. "
        f"The peers are {peers}, on Python {platform.python_version()}."
    )
