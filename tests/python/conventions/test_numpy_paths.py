"""A NumPy call gives the same by the native path as by the general one, refusals included."""

import numpy as np
import pytest
from torch.utils._pytree import tree_flatten, tree_map_only

import dioid


class NotPlain(np.ndarray):
    """The native path declines a subclass."""


ROWS = np.array([1, -1, 0])
EACH = np.array([[2, 0, 0, -1], [1, 1, 2, 0], [0, 2, 1, 1]])

# The arguments, from an array of 3 x 4.
CALLS = {
    "add": lambda a: (a, a[0]),
    "concatenate": lambda a: ([a, a[:2]],),
    "cross_entropy": lambda a: (a, a[::-1], 1),
    "entropy": lambda a: (a, 0),
    "exp": lambda a: (a,),
    "logcumsumexp": lambda a: (a, 1),
    "logsumexp": lambda a: (a[0], 0),
    "masked_fill": lambda a: (a, EACH[0] > 0, 1),
    "scatter": lambda a: (a, EACH, a[::-1]),
    "scatter_add": lambda a: (a, ROWS, a[::-1]),
    "segment_sum": lambda a: (a, np.array([[0, 2], [1, 3]])),
    "semiring_prod": lambda a: (a, "real", 1),
    "semiring_sum": lambda a: (a, "max", 1),
    "softmax": lambda a: (a, 0),
    "stack_padded": lambda a: ([a, a[:2]], -1, 1),
    "take": lambda a: (a, ROWS, 1),
    "take_along_axis": lambda a: (a, EACH),
    "token_log_prob": lambda a: (a, EACH[:, 0]),
    "topk": lambda a: (a, 2),
}
TYPES = [*"?bBhIlefdgFDO", ">f4", ">i8", "M8[s]", "S4", "U1", "i2,i2"]
LAYOUTS = {
    "dense": lambda a: a,
    "column-major": np.asfortranarray,
    "reversed": lambda a: np.repeat(a, 2, 1)[::-1, ::-2],
    "broadcast": lambda a: np.broadcast_to(a[:1], a.shape),
}


def described(x):
    return type(x), x.dtype, x.shape, x.strides, x.flags.writeable, x.tobytes()


def outcome(name, arguments):
    try:
        results, structure = tree_flatten(getattr(dioid, name)(*arguments))
    except (TypeError, ValueError) as error:
        return repr(error)
    return structure, [described(x) for x in results]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", CALLS)
def test_results_do_not_depend_on_the_path(name, layout):
    for dtype in TYPES:
        arguments = CALLS[name](LAYOUTS[layout](np.arange(12).reshape(3, 4).astype(dtype)))
        hidden = tree_map_only(np.ndarray, lambda a: a.view(NotPlain), arguments)
        native = outcome(name, arguments)
        assert native == outcome(name, hidden), dtype
        assert dtype != "f" or not isinstance(native, str)


def test_a_new_axis_does_not_make_an_array_broadcast():
    a = np.ones((4, 3)).T[None]
    for x in a, a.view(NotPlain):
        assert dioid.masked_fill(x, a > 0, 0).flags.f_contiguous
        assert dioid.softmax(x, -1).flags.f_contiguous
