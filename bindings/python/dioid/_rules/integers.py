"""The library computes in floats. These rules refuse integers that float64 would round."""

# float64 holds every integer up to this one.
EXACT_INTEGERS = 2**53
INEXACT_SUMS = "integers are added only with a whole alpha, and to sums below 2**53"


def check_ranked(extreme: int, name: str, error: type[Exception]) -> None:
    """Refuse an integer that float64 could round to the same value as its neighbour."""
    if abs(extreme) > EXACT_INTEGERS:
        raise error(f"{name} holds {extreme}; integers are ranked up to ±2**53")


def check_compared(number: float, name: str, error: type[Exception]) -> None:
    """Refuse a Python integer that float64 would round. Exact ones, such as 2**60, may be large."""
    if isinstance(number, int) and abs(number) > EXACT_INTEGERS and float(number) != number:
        check_ranked(number, name, error)
