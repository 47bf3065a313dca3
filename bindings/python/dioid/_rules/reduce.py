"""Argument checks of the functions of logits and of segment sums."""

from collections.abc import Sequence

from .semirings import check_options, component_axes


def check_not_labels(
    name: str,
    integers: Sequence[int],
    logits: Sequence[int],
    axes: Sequence[int],
    instead: str,
    error: type[Exception],
) -> None:
    """Refuse integers whose shape is that of class labels for the logits, which run along `axes`.

    Such labels would often broadcast, and be read as a second set of logits.
    """
    shapes = [
        [size for i, size in enumerate(logits) if i not in axes],
        [1 if i in axes else size for i, size in enumerate(logits)],
        [size for i, size in enumerate(logits) if i != 1],  # where PyTorch's loss has the classes
    ]
    if list(integers) != list(logits) and list(integers) in shapes:
        raise error(
            f"{name} holds integers of shape {tuple(integers)}, like class labels for logits of "
            f"shape {tuple(logits)}, but both arguments are logits. For labels, call {instead}. "
            "If these are logits, convert them to floats."
        )


def check_segment_options(semiring: str, return_indices: bool) -> None:
    check_options(semiring, None, return_indices, ValueError)
    if component_axes(semiring):
        raise ValueError(f"semiring is {semiring!r}; choose from real, log, max, min")
