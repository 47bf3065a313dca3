"""Estimate the cycles of the NEON kernels' hot loops in float32. scripts/estimate-neon runs this.

A loop is known by its function and by the vector arithmetic in one turn. So a kernel that gains or
loses arithmetic is no longer found, and its entry in LOOPS has to follow.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

VECTOR_PIPES = {"N1": 2, "V2": 4}  # of each Neoverse core
TURNS = 1000  # so many that filling the pipeline does not show


@dataclass
class Loop:
    title: str
    source: str  # under kernels/common
    function: str
    elements: int  # or terms, in one turn
    arithmetic: dict[str, int]  # the vector instructions that one turn cannot do without
    # Instructions that tell the loop from others with the same arithmetic.
    having: tuple[str, ...] = ()
    lacking: tuple[str, ...] = ()


MAX_PRODUCT, LOG_DOMAIN = "matmul/max_product.c", "reduce/log_domain.c"
TOPK, MASKS = "topk/topk.c", "movement/masks.c"
MAX_TILE = {"fadd": 64, "fmax": 64}

LOOPS = [
    Loop("Real product", "matmul/real_product.c", "multiply", 128, {"fmla": 32}),
    Loop("Max product", MAX_PRODUCT, "wide_skewed_tile", 256, MAX_TILE),
    Loop("Max product with back-pointers", MAX_PRODUCT, "locating_skewed_tile", 256, MAX_TILE),
    Loop("Max product of few rows or terms", MAX_PRODUCT, "wide_tile", 256, MAX_TILE),
    Loop("Logsumexp and entropy: the maximum", LOG_DOMAIN, "find_row_peak", 16, {"fmax": 4}),
    # Of a fold's loops, only the one for rows prefetches.
    Loop(
        "Logsumexp: the exponentials",
        "reduce/logsumexp.c",
        "absorb_mass",
        32,
        {"fmla": 64, "fsub": 18, "fmax": 8, "shl": 8, "fadd": 3},
        having=("prfm",),
    ),
    Loop(
        "Entropy: the exponentials",
        LOG_DOMAIN,
        "absorb_logit_entropy",
        32,
        {"fmla": 64, "fsub": 20, "fmax": 8, "shl": 8, "fadd": 11, "fmul": 8},
        having=("prfm",),
    ),
    Loop("Top-k: the first threshold", TOPK, "rows", 64, {"fmax": 16}),
    Loop("Top-k: the scan", TOPK, "rows", 128, {"fcmge": 32, "and": 24, "add": 8, "sub": 8}),
    Loop(
        "Masked select: reading the mask",
        MASKS,
        "read_mask",
        64,
        {"cmtst": 4, "and": 4, "addp": 4, "cnt": 1, "addv": 1},
    ),
    # The loops for smaller elements narrow each vector.
    Loop("Masked select: compressing", MASKS, "compress", 32, {"tbl": 8}, lacking=("xtn",)),
]


def output_of(command: list[str], stdin: str = "", folder: str | None = None) -> str:
    done = subprocess.run(command, input=stdin, cwd=folder, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"This failed: {shlex.join(command)}")
    return done.stdout


def assembly_of(source: str, compile_commands: Path) -> str:
    for entry in json.loads(compile_commands.read_text()):
        command = shlex.split(entry["command"])
        wanted = entry["file"].endswith(f"/kernels/common/{source}")
        if wanted and {"-DISA=neon", "-DREAL_BITS=32"} <= set(command):
            command[command.index("-c")] = "-S"
            command[command.index("-o") + 1] = "-"
            return output_of(command, folder=entry["directory"])
    sys.exit(f"{compile_commands} has no command for {source} on NEON in float32.")


def straight_loops(assembly: str, function: str) -> Iterator[list[str]]:
    """The instructions of each loop in the function whose only branch is the one that closes it."""
    inside = False
    starts: dict[str, int] = {}  # the labels since the last branch, as places in `run`
    run: list[str] = []
    for line in assembly.splitlines():
        if symbol := re.match(r"(\w+)[\w.]*:", line):  # gcc's clones have a suffix after a dot
            inside = symbol[1] == function
        elif inside and (label := re.match(r"(\.L\d+):", line)):
            starts[label[1]] = len(run)
        elif inside and re.match(r"\t[a-z]", line):
            run.append(line)
            target = line.split()[-1]
            if target in starts:
                yield run[starts[target] :]
            if re.match(r"\t(ret|bl|blr|br)\b", line) or re.fullmatch(r"\.L\d+", target):
                starts, run = {}, []


def matches(loop: Loop, body: list[str]) -> bool:
    mnemonics = {line.split()[0] for line in body}
    on_vectors = Counter(line.split()[0] for line in body if re.search(r"\bv\d+\.", line))
    return (
        all(on_vectors[mnemonic] == count for mnemonic, count in loop.arithmetic.items())
        and mnemonics.issuperset(loop.having)
        and mnemonics.isdisjoint(loop.lacking)
    )


def cycles_of(body: list[str], core: str, mca: str) -> float:
    options = ["-mtriple=aarch64", f"-mcpu=neoverse-{core.lower()}", f"-iterations={TURNS}"]
    report = json.loads(output_of([mca, *options, "-json"], "\n".join(body)))
    return int(report["CodeRegions"][0]["SummaryView"]["TotalCycles"]) / TURNS


def row_of(loop: Loop, assembly: str, mca: str) -> list[str]:
    copies = [body for body in straight_loops(assembly, loop.function) if matches(loop, body)]
    if not copies:
        sys.exit(
            f"Cannot find '{loop.title}': {loop.function}() in {loop.source} has no loop with "
            f"{loop.arithmetic}. Read its assembly, and correct LOOPS in {__file__}."
        )
    row = [loop.title, str(loop.elements)]
    for core, pipes in VECTOR_PIPES.items():
        # Where inlining has copied a loop, the slowest copy counts.
        cycles = max(cycles_of(body, core, mca) for body in copies)
        row += [f"{cycles:.1f}", f"{sum(loop.arithmetic.values()) / pipes:.1f}"]
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("compile_commands", type=Path, help="that of a build for arm64 with gcc")
    parser.add_argument("mca", help="the llvm-mca to run")
    arguments = parser.parse_args()
    sources = {loop.source for loop in LOOPS}
    assembly = {source: assembly_of(source, arguments.compile_commands) for source in sources}
    rows = [row_of(loop, assembly[loop.source], arguments.mca) for loop in LOOPS]
    headings = ["Loop", "Elements or terms"]
    for core in VECTOR_PIPES:
        headings += [f"{core} cycles", f"{core} fewest"]
    print(f"| {' | '.join(headings)} |")
    print("|---" * len(headings) + "|")
    for row in rows:
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
