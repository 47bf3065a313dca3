"""The options of top-k and of the merge."""

from .. import _native


def check_k(k: int, error: type[Exception]) -> None:
    if k < 0:
        raise error(f"k is {k}, which is negative")


def order_flags(largest: bool) -> int:
    return 0 if largest else _native.SMALLEST
