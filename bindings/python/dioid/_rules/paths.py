"""What the front ends' CTC and graphs share. The arrays are NumPy's or PyTorch's."""

import operator
from dataclasses import dataclass
from itertools import groupby
from math import fsum
from typing import Any

from .shapes import Shape


@dataclass
class TokenSpan:
    """A token, its frames from `start` up to but without `end`, and their mean score."""

    token: int
    start: int
    end: int
    score: float

    def __len__(self) -> int:
        return self.end - self.start


def token_spans(tokens: Any, scores: Any, blank: int) -> list[TokenSpan]:
    if tokens.ndim != 1 or tokens.shape != scores.shape:
        raise ValueError(
            f"tokens and scores have the shapes {list(tokens.shape)} and {list(scores.shape)}, "
            "and should both be [T]"
        )
    values, spans, end = scores.tolist(), [], 0
    for token, frames in groupby(tokens.tolist()):
        start, end = end, end + len(list(frames))
        if token not in (blank, -1):
            mean = fsum(x / (end - start) for x in values[start:end])  # masks would overflow a sum
            spans.append(TokenSpan(token, start, end, mean))
    return spans


def check_shape(x: Any, shape: Shape, name: str) -> None:
    if tuple(x.shape) != shape:
        raise ValueError(f"{name} has shape {list(x.shape)}, not {list(shape)}")


def check_frames(frames: Any, blank: int) -> None:
    if frames.ndim not in (2, 3):
        raise ValueError(f"log_probs has shape {list(frames.shape)}, not [B, T, C] or [T, C]")
    if not 0 <= operator.index(blank) < frames.shape[-1]:
        raise IndexError(f"blank is {blank}, which is none of the {frames.shape[-1]} classes")


def check_lengths(lengths: Any, frames: int, name: str) -> None:
    for length in lengths.reshape(-1).tolist():
        if not 0 <= length <= frames:
            raise IndexError(f"{name} holds {length}, which is not from 0 to {frames}")


def check_targets(targets: Any, batch: int) -> None:
    if targets.ndim != 2 or targets.shape[0] != batch:
        raise ValueError(f"targets has shape {list(targets.shape)}, not [{batch}, L]")


def bad_targets(targets: Any, lengths: Any, within: Any) -> Any:
    """Return for each item whether its length does not fit, or a label could pass as padding."""
    return (lengths < 0) | (lengths > targets.shape[1]) | (within & (targets < 0)).any(1)


def refuse_target(targets: Any, lengths: Any, is_bad: Any) -> ValueError:
    item = is_bad.tolist().index(True)
    length, room = int(lengths[item]), targets.shape[1]
    if not 0 <= length <= room:
        return ValueError(f"the target of item {item} has the length {length}, not 0 to {room}")
    return ValueError(
        f"the target of item {item} has the label {int(targets[item, :length].min())}"
    )


def refuse_alignment(scores: Any, counts: Any) -> RuntimeError:
    item = counts.tolist().index(0)
    cause = (
        "its target needs a frame for each label and between repeats, none of them at -inf"
        if scores[item] < 0
        else "a score is NaN"
    )
    return RuntimeError(f"item {item} has no alignment: {cause}")
