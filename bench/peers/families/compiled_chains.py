"""Chains as a user would write them for speed: loops under Numba, and scans under jax.jit.

Both take the marginals by the scaled forward-backward algorithm, in the probability domain and
without a guard against underflow. Like dioid, they start from scores, and give the marginals of
the transitions too. Compiling is not timed.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numba
import numpy as np
import torch

from ..row import Array, Forms
from .compiled import in_jax


@cache
def for_tags(function: Callable[..., Any], tags: int) -> Any:
    """Compile `function` with its first argument as a constant, which unrolls the short loops."""
    jit = partial(numba.njit, fastmath=True, error_model="numpy")
    inlined = jit(inline="always")(function)
    return jit()(lambda a, b, c, d: inlined(tags, a, b, c, d))


def forward_backward(tags: int, weights: Array, step: Array, first: Array, last: Array) -> Any:
    """Overwrite `weights` with the tags' marginals. Each inner loop runs along a row."""
    length = weights.shape[1]
    alphas, inverses = np.empty((length, tags), step.dtype), np.empty(length, step.dtype)
    shares, pairs, back = np.empty_like(alphas), np.zeros_like(step), step.T.copy()
    line = np.empty(tags, step.dtype)
    zero, one = step.dtype.type(0), step.dtype.type(1)
    for w in weights:
        for t in range(length):
            for j in range(tags):
                line[j] = zero if t else first[j]
            for i in range(tags if t else 0):
                alpha = alphas[t - 1, i]
                for j in range(tags):
                    line[j] += alpha * step[i, j]
            total = zero
            for j in range(tags):
                line[j] *= w[t, j]
                total += line[j]
            inverses[t] = one / total
            for j in range(tags):
                alphas[t, j] = line[j] * inverses[t]
        total = zero
        for j in range(tags):
            total += alphas[length - 1, j] * last[j]
        for j in range(tags):
            line[j] = last[j] / total
        for t in range(length - 1, -1, -1):
            for j in range(tags):
                shares[t, j] = line[j] * w[t, j] * inverses[t]
                w[t, j] = alphas[t, j] * line[j]
                line[j] = zero
            for j in range(tags if t else 0):
                share = shares[t, j]
                for i in range(tags):
                    line[i] += share * back[j, i]
        for t in range(1, length):
            for i in range(tags):
                alpha = alphas[t - 1, i]
                for j in range(tags):
                    pairs[i, j] += alpha * shares[t, j]
    return weights, pairs * step


def marginals_in_numba(emissions: Array, *others: Array) -> Any:
    """NumPy's exp is vectorised, and Numba's is not. One shift suits scores of a modest range."""
    weights = emissions - emissions.max()
    compiled = for_tags(forward_backward, emissions.shape[2])
    return compiled(np.exp(weights, weights), *map(np.exp, others))


def marginals_in_jax(emissions: Any, transitions: Any, start: Any, end: Any) -> Any:
    weights, step = jnp.exp(emissions - emissions.max()).swapaxes(0, 1), jnp.exp(transitions)

    def forward(mass: Any, w: Any) -> Any:
        inverse = 1 / (mass * w).sum(1, keepdims=True)
        alpha = mass * w * inverse
        return alpha @ step, (alpha, w * inverse)

    def backward(beta: Any, w: Any) -> Any:
        return (beta * w) @ step.T, beta

    first = jnp.broadcast_to(jnp.exp(start), weights.shape[1:])
    _, (alphas, scaled) = jax.lax.scan(forward, first, weights)
    last = jnp.exp(end) / (alphas[-1] @ jnp.exp(end))[:, None]
    _, betas = jax.lax.scan(backward, last, scaled, reverse=True)
    pairs = jnp.einsum("tbi,tbj->ij", alphas[:-1], (betas * scaled)[1:])
    return (alphas * betas).swapaxes(0, 1), pairs * step


def viterbi(tags: int, emissions: Array, transitions: Array, start: Array, end: Array) -> Any:
    """Find each best previous tag again on the way back, which is quicker than keeping all."""
    batch, length, _ = emissions.shape
    found, best = np.empty((batch, length), np.int64), np.empty((length, tags), start.dtype)
    columns, line = transitions.T.copy(), np.empty_like(start)
    for item in range(batch):
        for j in range(tags):
            best[0, j] = start[j] + emissions[item, 0, j]
        for t in range(1, length):
            for j in range(tags):
                line[j] = best[t - 1, 0] + transitions[0, j]
            for i in range(1, tags):
                earlier = best[t - 1, i]
                for j in range(tags):
                    line[j] = max(line[j], earlier + transitions[i, j])
            for j in range(tags):
                best[t, j] = line[j] + emissions[item, t, j]
        tag = np.argmax(best[length - 1] + end)
        for t in range(length - 2, -1, -1):
            found[item, t + 1] = later = tag
            top, tag = best[t, 0] + columns[later, 0], np.int64(0)
            for i in range(1, tags):
                score = best[t, i] + columns[later, i]
                tag = np.int64(i) if score > top else tag
                top = max(top, score)
        found[item, 0] = tag
    return found


def marginal_forms(*scores: Array) -> Forms:
    """Numba's loops have one thread, so they run only against one."""
    if torch.get_num_threads() > 1:
        return {}
    return {"Numba": lambda: marginals_in_numba(*scores), **in_jax(marginals_in_jax, *scores)}


def viterbi_forms(*scores: Array) -> Forms:
    return {"Numba": partial(for_tags(viterbi, scores[0].shape[2]), *scores)}
