"""The rows for CTC and the graphs. compiled_paths.py has the peers' loops."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.special
import torch

import dioid.torch
from dioid import structures

from ..row import Array, Forms, Row, scores
from . import compiled_paths


def utterances(shape: tuple[int, int, int, int], is_sharp: bool, dtype: str) -> tuple[Array, Array]:
    """Return log-probabilities [T, B, C] and targets [B, L].

    Sharp ones are like a trained model's: each frame gives nearly all its mass to the blank or to
    the label that is due, and one label in twenty is heard wrong.
    """
    frames, batch, classes, labels = shape
    random = np.random.default_rng(0)
    targets = random.integers(1, classes, (batch, labels))
    logits = scores((frames, batch, classes), dtype)[0]
    if is_sharp:
        heard = np.zeros((frames, batch), int)
        for item, target in enumerate(targets):
            said = np.where(random.random(labels) < 0.05, target[::-1], target)
            heard[np.sort(random.choice(frames, labels, replace=False)), item] = said
        logits = 3 * logits + 25 * np.eye(classes, dtype=dtype)[heard]
    return scipy.special.log_softmax(logits, 2), targets


def training_step(loss: Any, shape: tuple[int, int, int, int], is_sharp: bool, dtype: str) -> Any:
    """PyTorch's gradient has exp(score) added to it, so the rows compare the losses."""
    log_probs, targets = map(torch.tensor, utterances(shape, is_sharp, dtype))
    lengths = [torch.full((shape[1],), size) for size in (shape[0], shape[3])]

    def step() -> Any:
        total = loss(log_probs.requires_grad_(), targets, *lengths)
        torch.autograd.grad(total, log_probs)
        return total.detach()

    return step


def ctc(shape: tuple[int, int, int, int], dtype: str) -> Forms:
    return {
        "dioid.torch": training_step(dioid.torch.ctc_loss, shape, False, dtype),
        "PyTorch": training_step(torch.nn.functional.ctc_loss, shape, False, dtype),
    }


def sharp_ctc(shape: tuple[int, int, int, int], dtype: str) -> Forms:
    return {
        "dioid.torch": training_step(dioid.torch.ctc_loss, shape, True, dtype),
        "flat scores": training_step(dioid.torch.ctc_loss, shape, False, dtype),
    }


def alignment(dtype: str) -> Forms:
    log_probs, targets = utterances((1500, 1, 32, 400), True, dtype)
    frames, target = log_probs[:, 0], targets[0]
    tensors = torch.tensor(frames[None]), torch.tensor(targets)
    return {
        "dioid": lambda: structures.forced_align(frames, target)[0],
        "dioid.torch": lambda: dioid.torch.forced_align(*tensors)[0][0],
        "Numba": lambda: compiled_paths.align(frames, target),
    }


def lattice(dtype: str) -> tuple[Array, Array, Array]:
    """Return 150,000 arcs between 30,000 states in topological order, listed by source."""
    states, random = 30_000, np.random.default_rng(0)
    sources = np.concatenate([np.arange(states - 1), random.integers(0, states - 1, 120_001)])
    steps = np.where(np.arange(len(sources)) < states - 1, 1, random.integers(1, 200, len(sources)))
    order = np.argsort(sources, kind="stable")
    targets = np.minimum(sources + steps, states - 1)
    return sources[order], targets[order], 3 * scores(order.shape, dtype)[0] - 5


def new_lattice(dtype: str) -> Forms:
    """OpenFst gets its graph built beforehand, and stops at the two lists of distances."""
    import pywrapfst  # only x86-64 has a wheel

    sources, targets, weights = lattice(dtype)
    fst = pywrapfst.VectorFst("log" if dtype == "float32" else "log64")
    fst.add_states(int(targets.max()) + 1)
    fst.set_start(0)
    fst.set_final(int(targets.max()))
    for source, target, weight in zip(sources, targets, weights, strict=True):
        fst.add_arc(
            source, pywrapfst.Arc(1, 1, pywrapfst.Weight(fst.weight_type(), -weight), target)
        )
    return {
        "dioid": lambda: structures.Graph(sources, targets, weights).marginals(),
        "OpenFst": lambda: [pywrapfst.shortestdistance(fst, reverse=x) for x in (False, True)],
    }


def known_lattice(dtype: str) -> Forms:
    sources, targets, weights = lattice(dtype)
    graph, tensor = structures.Graph(sources, targets, weights), torch.tensor(weights)
    in_torch = dioid.torch.Graph(torch.tensor(sources), torch.tensor(targets), tensor)
    return {
        "dioid": lambda: graph.with_scores(weights).marginals(),
        "dioid.torch": lambda: in_torch.with_scores(tensor).marginals,
        **compiled_paths.lattice_forms(sources, targets, weights),
    }


def denominator(has_state_labels: bool, dtype: str) -> Forms:
    """3,000 states, 40,000 arcs and 2,000 labels, against 16 × 150 frames."""
    states, classes, random = 3000, 2000, np.random.default_rng(0)
    sources, targets = random.integers(0, states, (2, 40_000))
    of_states = random.integers(0, classes, states)
    labels = of_states[targets] if has_state_labels else random.integers(0, classes, len(targets))
    weights, ends = scores(targets.shape, dtype)[0], np.zeros(states, dtype)
    frames, tensor = scores((16, 150, classes), dtype)
    given = sources, targets, labels, weights, frames, ends, ends
    graph, in_torch = (
        structures.FrameGraph(*given),
        dioid.torch.FrameGraph(*map(torch.tensor, given)),
    )
    forms = {
        "dioid": lambda: graph.with_scores(frames=frames).marginals(),
        "dioid.torch": lambda: in_torch.with_scores(frames=tensor).marginals,
        **compiled_paths.graph_forms(*given[:5], states),
    }
    if has_state_labels:
        forms["SciPy"] = compiled_paths.sparse_form(sources, targets, of_states, weights, frames)
    return forms


def rows() -> Iterator[Row]:
    row = partial(Row, float64_target=None, absolute=True, epsilons=4000)
    for shape, target in (
        ((500, 16, 32, 100), 15),
        ((1500, 1, 32, 400), 15),
        ((200, 16, 1024, 40), 8),
    ):
        name = "CTC loss and backward, {} × {} × {}, {} labels".format(*shape)
        yield row(name, target, partial(ctc, shape))
        yield row(f"sharp {name}", 0.7, partial(sharp_ctc, shape), compared=None)
    yield row("forced alignment, 1500 frames, 400 labels", 3, alignment)
    yield row("lattice marginals, 150,000 arcs, with analysis", 15, new_lattice, compared=None)
    yield row("lattice marginals, 150,000 arcs", 3, known_lattice)
    for name, has_state_labels in ("states", True), ("arcs", False):
        forms = partial(denominator, has_state_labels)
        yield row(f"graph marginals, 40,000 arcs, 16 × 150 frames, labels on {name}", 3, forms)
