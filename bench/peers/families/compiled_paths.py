"""Alignment and graphs as a user would write them for speed, under Numba or with SciPy.

Sorting the arcs and compiling are not timed. Graphs with frames go in the probability domain,
without a guard against underflow.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numba
import numpy as np
import scipy.sparse

from ..row import Array, Forms


def jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile with all of fastmath but its assumption that nothing is infinite."""
    flags = {"nsz", "arcp", "contract", "afn", "reassoc"}
    return cast(
        Callable[..., Any], numba.njit(function, fastmath=flags, error_model="numpy", **options)
    )


@jit
def align(frames: Array, target: Array) -> Any:
    """Viterbi with back-pointers, over the states that can reach the end. The blank is 0."""
    length, states = len(frames), 2 * len(target) + 1
    classes = np.zeros(states, np.uint32)
    classes[1::2] = target
    skips = np.full(states, -np.inf, frames.dtype)
    skips[3::2][target[1:] != target[:-1]] = 0
    before, after = np.full((2, states + 2), -np.inf, frames.dtype)
    before[2] = 0
    moves = np.empty((length, states), np.uint8)
    for t in range(length):
        begin, end = max(states - 2 * (length - t), 0), min(states, 2 * t + 2)
        old, new, own = before[begin:], after[begin + 2 :], moves[t, begin:]
        frame, spelling, barred = frames[t], classes[begin:], skips[begin:]
        for s in range(end - begin):
            stay, step, skip = old[s + 2], old[s + 1], old[s] + barred[s]
            own[s] = 2 if skip > max(stay, step) else 1 if step > stay else 0
            new[s] = max(stay, step, skip)
        for s in range(end - begin):
            new[s] += frame[spelling[s]]
        before, after = after, before
        after[2] = -np.inf
    state = states - 1 if before[states + 1] > before[states] else states - 2
    path = np.empty(length, np.int64)
    for t in range(length - 1, -1, -1):
        path[t] = classes[state]
        state -= moves[t, state]
    return path


@jit
def distances(begins: Array, neighbours: Array, weights: Array, states: Array) -> Any:
    """The log sums from the first of `states`. Each takes its maximum, and then one log."""
    sums = np.zeros(len(states))
    for state in states[1:]:
        top, mass = -np.inf, 0.0
        for arc in range(begins[state], begins[state + 1]):
            top = max(top, sums[neighbours[arc]] + weights[arc])
        for arc in range(begins[state], begins[state + 1]):
            mass += np.exp(weights.dtype.type(sums[neighbours[arc]] + weights[arc] - top))
        sums[state] = top + np.log(weights.dtype.type(mass))
    return sums


@jit
def posteriors(sources: Array, targets: Array, weights: Array, alpha: Array, beta: Array) -> Any:
    out = np.empty_like(weights)
    for arc in range(len(out)):
        out[arc] = alpha[sources[arc]] + weights[arc] + beta[targets[arc]] - beta[0]
    return out


def lattice_forms(sources: Array, targets: Array, weights: Array) -> Forms:
    """The states are in topological order, and the arcs in that of their sources."""
    states = np.arange(targets.max() + 1, dtype=np.uint32)
    order, bounds = np.argsort(targets, kind="stable"), np.arange(len(states) + 1)
    entering = np.searchsorted(targets[order], bounds).astype(np.uint32)
    leaving = np.searchsorted(sources, bounds).astype(np.uint32)
    sources, targets = sources.astype(np.uint32), targets.astype(np.uint32)
    sorted_sources = sources[order]

    def marginals() -> Any:
        alpha = distances(entering, sorted_sources, weights[order], states)
        beta = distances(leaving, targets, weights, states[::-1])
        return np.exp(posteriors(sources, targets, weights, alpha, beta))

    return {"Numba": marginals}


def forward_backward(batch: int, arcs: Array, moves: Array, weights: Array, alphas: Array) -> Any:
    """Every array has the batch as its last axis. Overwrites `weights` with the marginals."""
    length, states = len(weights), alphas.shape[1]
    inverses, total = np.empty((length, batch), moves.dtype), np.empty(batch, moves.dtype)
    alphas[0] = 1
    for t in range(length):
        before, after, frame = alphas[t], alphas[t + 1], weights[t]
        after[:], total[:] = 0, 0
        for arc in range(len(moves)):
            source, target, label, move = arcs[arc, 0], arcs[arc, 1], arcs[arc, 2], moves[arc]
            for b in range(batch):
                after[target, b] += before[source, b] * frame[label, b] * move
        for state in range(states):
            for b in range(batch):
                total[b] += after[state, b]
        inverses[t] = 1 / total
        for state in range(states):
            for b in range(batch):
                after[state, b] *= inverses[t, b]
    beta, earlier, out = np.ones_like(alphas[0]), np.ones_like(alphas[0]), weights[0].copy()
    for t in range(length - 1, -1, -1):
        before, frame = alphas[t], weights[t]
        for state in range(states):
            for b in range(batch):
                beta[state, b] *= inverses[t, b]
        earlier[:], out[:] = 0, 0
        for arc in range(len(moves)):
            source, target, label, move = arcs[arc, 0], arcs[arc, 1], arcs[arc, 2], moves[arc]
            for b in range(batch):
                onward = beta[target, b] * frame[label, b] * move
                earlier[source, b] += onward
                out[label, b] += onward * before[source, b]
        for label in range(len(out)):
            for b in range(batch):
                frame[label, b] = out[label, b]
        beta, earlier = earlier, beta
    return weights


def graph_forms(
    sources: Array, targets: Array, labels: Array, scores: Array, frames: Array, states: int
) -> Forms:
    """Any state may start and end a path. The loops are compiled for the size of the batch too."""
    order = np.argsort(targets, kind="stable")
    arcs = np.stack([sources, targets, labels], 1)[order].astype(np.uint32)
    (batch, length, _), moves = frames.shape, np.exp(scores[order])
    alphas = np.empty((length + 1, states, batch), frames.dtype)
    inlined = jit(forward_backward, inline="always")

    def form(run: Callable[..., Array]) -> Callable[[], Array]:
        return lambda: run(
            arcs, moves, np.exp(frames.transpose(1, 2, 0), order="C"), alphas
        ).transpose(2, 0, 1)

    return {
        "Numba: any batch": form(partial(jit(forward_backward), batch)),
        "Numba: this batch": form(jit(lambda a, b, c, d: inlined(batch, a, b, c, d))),
    }


def sparse_form(sources: Array, targets: Array, labels: Array, scores: Array, frames: Array) -> Any:
    """For `labels` that each state has, so that a step is one sparse product over the batch."""
    states, (batch, _, classes) = len(labels), frames.shape
    step = scipy.sparse.csr_array((np.exp(scores), (targets, sources)), (states, states))
    back, ones = step.T.tocsr(), np.ones(states, frames.dtype)
    by_label = scipy.sparse.csr_array((ones, (labels, np.arange(states))), (classes, states))

    def marginals() -> Array:
        weights = np.exp(frames.transpose(1, 2, 0), order="C")
        alpha, alphas = np.ones((states, batch), frames.dtype), []
        for frame in weights:
            own = frame.take(labels, 0)
            alpha = step @ alpha
            alpha *= own
            inverse = 1 / (ones @ alpha)
            alpha *= inverse
            own *= inverse
            alphas.append((alpha, own))
        beta = np.ones_like(alpha)
        for frame, (alpha, own) in zip(weights[::-1], alphas[::-1], strict=True):
            frame[:] = by_label @ (alpha * beta)
            beta = back @ (beta * own)
        return weights.transpose(2, 0, 1)

    return marginals
