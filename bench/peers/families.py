"""All rows, by family."""

from . import (
    algebra,
    chains,
    elementwise,
    halves,
    matmul,
    movement,
    reduce,
    scan,
    shapes,
    small_calls,
    sparsemax,
    speech,
    structures,
    tokens,
    topk,
)

FAMILIES = {
    "reduce": reduce.rows,
    "scan": scan.rows,
    "sparsemax": sparsemax.rows,
    "topk": topk.rows,
    "tokens": tokens.rows,
    "halves": halves.rows,
    "algebra": algebra.rows,
    "matmul": matmul.rows,
    "movement": movement.rows,
    "elementwise": elementwise.rows,
    "structures": structures.rows,
    "chains": chains.rows,
    "speech": speech.rows,
    "small_calls": small_calls.rows,
    "shapes": shapes.rows,
    "threads": shapes.thread_rows,
}
