"""The rows for token log-probabilities, sampling and the beam step."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy

import dioid
import dioid.torch

from ..row import Forms, Row, both, scores

VOCABULARY = 151_936


def log_prob(shape: tuple[int, int], backward: bool) -> Callable[[str], Forms]:
    def forms(dtype: str) -> Forms:
        a, x = scores(shape, dtype)
        labels, targets = both(np.random.default_rng(0).integers(shape[1], size=shape[0]))
        x.requires_grad_(backward)

        def finished(result: torch.Tensor) -> Any:
            return torch.autograd.grad(result.sum(), x)[0] if backward else result

        return ({} if backward else {"dioid": lambda: dioid.token_log_prob(a, labels)}) | {
            "dioid.torch": lambda: finished(dioid.torch.token_log_prob(x, targets)),
            "PyTorch": lambda: finished(-cross_entropy(x, targets, reduction="none")),
        }

    return forms


def draw_with_a_sort(x: torch.Tensor, top_p: float) -> torch.Tensor:
    p, order = x.softmax(-1).sort(-1, descending=True)
    return order.gather(-1, torch.multinomial(p.masked_fill_(p.cumsum(-1) - p >= top_p, 0), 1))


def draw(spread: float, top_p: float | None) -> Callable[[str], Forms]:
    def forms(dtype: str) -> Forms:
        a, x = both(spread * scores((1, VOCABULARY), dtype)[0])
        generator = np.random.default_rng(0)
        return {
            "dioid": lambda: dioid.sample(a, top_p=top_p, seed=generator),
            "dioid.torch": lambda: dioid.torch.sample(x, top_p=top_p),
            "PyTorch": lambda: (
                draw_with_a_sort(x, top_p) if top_p else torch.multinomial(x.softmax(-1), 1)
            ),
        }

    return forms


def beam_step(shape: tuple[int, int, int], k: int) -> Callable[[str], Forms]:
    def forms(dtype: str) -> Forms:
        (a, x), (so_far, torch_so_far) = scores(shape, dtype), scores(shape[:2], dtype)

        def in_torch() -> Any:
            best, places = (x.log_softmax(-1) + torch_so_far[..., None]).flatten(1).topk(k)
            return best, places // shape[2], places % shape[2]

        return {
            "dioid": lambda: dioid.beam_step(a, so_far, k),
            "dioid.torch": lambda: dioid.torch.beam_step(x, torch_so_far, k),
            "PyTorch": in_torch,
        }

    return forms


def rows() -> Iterator[Row]:
    yield Row("token log-probability, 256 × 32000", 3, log_prob((256, 32000), False))
    yield Row("token log-probability with backward, 256 × 32000", 2.5, log_prob((256, 32000), True))
    yield Row("one draw from 151936", 20, draw(1, None), compared=None)
    yield Row("one draw from 151936, top-p 0.9, flat", 40, draw(1, 0.9), compared=None)
    yield Row("one draw from 151936, top-p 0.9, peaked", 40, draw(6, 0.9), compared=None)
    yield Row("beam step, best 8 of 4 × 4 × 50257", None, beam_step((4, 4, 50257), 8))
