"""Runs those comparisons of the C++ benchmark that the performance page shows."""

import ctypes
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Comparison:
    name: str  # in bench/targets.cpp
    work: str
    baseline: str
    same_work: bool = True  # if not, the baseline is a yardstick, and a ratio under 1 is no loss


BLIS = "BLIS's `sgemm`, called directly"
COMPARISONS = [
    Comparison("matmul_real_256/vs_blis", "real product, 256³", BLIS),
    Comparison("matmul_real_1024/vs_blis", "real product, 1024³", BLIS),
    Comparison("matmul_real_two_threads_1024/vs_blis", "real product, 1024³, on two threads", BLIS),
    Comparison("logsumexp/vs_sleef", "logsumexp, 256 × 1024", "Two passes, with SLEEF's exp"),
    Comparison("call_on_16/vs_libm", "logsumexp of 16 elements", "A loop over libm's exp"),
    Comparison("merge_8x100/vs_heap", "merge of 8 × 100, 1024 times", "A heap, without checks"),
    Comparison("matmul_log_1024/vs_sgemm", "log product, 1024³", "BLIS's real product", False),
    Comparison(
        "matmul_max_1024/vs_peak", "max product, 1024³", "Its adds and maxima in registers", False
    ),
    Comparison("logsumexp_4096x4096/vs_read", "logsumexp, 4096 × 4096", "Reading the array", False),
    Comparison("gather_4096x256/vs_memcpy", "gather, 1M in rows of 256", "`memcpy`", False),
    Comparison(
        "two_threads_4096x1024/vs_one",
        "logsumexp, 4096 × 1024, on two threads",
        "One thread",
        False,
    ),
]


def measure_ratios(binary: Path, isa: str) -> dict[Comparison, float]:
    """Return dioid's speed over each baseline's. The benchmark has to run on the given ISA."""
    names = "|".join(comparison.name for comparison in COMPARISONS)
    flags = [f"--benchmark_filter=^target/({names})/", "--benchmark_format=json"]
    report = json.loads(subprocess.check_output([binary.absolute(), *flags]))
    if report["context"]["dioid_isa"] != isa:
        raise RuntimeError(f"{binary} runs on {report['context']['dioid_isa']}, not on {isa}")
    ratios = {"/".join(run["name"].split("/")[1:3]): run["ratio"] for run in report["benchmarks"]}
    return {comparison: ratios[comparison.name] for comparison in COMPARISONS}


def blis_version() -> str:
    """Return the version of the shared library that the baselines load."""
    function = ctypes.CDLL("libblis.so.4").bli_info_get_version_str
    function.restype = ctypes.c_char_p
    return str(function().decode())
