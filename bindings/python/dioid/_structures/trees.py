"""Constituency and dependency trees."""

from numpy.typing import ArrayLike

from .. import _native
from .._base.arrays import Array
from .model import Model


class BinaryTree(Model[Array]):
    """Binary constituency trees.

    `spans` is ``[B, N, N]`` by fenceposts i < j, or ``[B, N, N, labels]``, for up to N - 1 words. A
    structure is 2 N - 3 rows of (i, j) or (i, j, label), with parents before their children.

    >>> dioid.structures.BinaryTree(np.zeros((1, 3, 3))).best().structures.tolist()
    [[[0, 2], [0, 1], [1, 2]]]
    """

    def __init__(self, spans: ArrayLike, *, lengths: ArrayLike | None = None) -> None:
        super().__init__(_native.BINARY_TREE, {"spans": spans}, lengths)


class DependencyTree(Model[Array]):
    """Projective dependency trees, whose root has one child, or any number if `multiroot`.

    `arcs` is ``[B, N, N]`` as (dependent, head), where position 0 is the root. A structure is
    ``[N]`` heads, with -1 for the root's.

    >>> np.exp(dioid.structures.DependencyTree(np.zeros((1, 4, 4))).log_partition()).round()
    array([7.])
    """

    def __init__(
        self, arcs: ArrayLike, *, lengths: ArrayLike | None = None, multiroot: bool = False
    ) -> None:
        kind = _native.DEPENDENCY_FOREST if multiroot else _native.DEPENDENCY_TREE
        super().__init__(kind, {"arcs": arcs}, lengths)
