"""The rows for sparsemax and 1.5-entmax."""

from collections.abc import Callable, Iterator

import entmax

import dioid
import dioid.torch

from ..row import Forms, Row, both, scores


def sparse(name: str, shape: tuple[int, int], deviation: float = 1) -> Callable[[str], Forms]:
    def forms(dtype: str) -> Forms:
        a, x = both(scores(shape, dtype)[0] * deviation)
        for_numpy, for_torch, peer = (getattr(m, name) for m in (dioid, dioid.torch, entmax))
        return {
            "dioid": lambda: for_numpy(a),
            "dioid.torch": lambda: for_torch(x),
            "entmax: k = 32": lambda: peer(x, -1, k=32),
            "entmax: sort": lambda: peer(x, -1),
        }

    return forms


def rows() -> Iterator[Row]:
    for name, target, forms in [
        ("sparsemax, 256 × 1024", 8, sparse("sparsemax", (256, 1024))),
        ("sparsemax of flat rows, 256 × 1024", None, sparse("sparsemax", (256, 1024), 1e-3)),
        ("sparsemax, 8192 × 32", None, sparse("sparsemax", (8192, 32))),
        ("sparsemax, 2 × 151936", None, sparse("sparsemax", (2, 151936))),
        ("1.5-entmax, 256 × 1024", None, sparse("entmax15", (256, 1024))),
    ]:
        yield Row(name, target, forms, absolute=True)
