"""Constituency and dependency trees."""

from typing import NamedTuple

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


class SpanningTree(Model[Array]):
    """As `DependencyTree`, but arcs may cross. `best` is the maximum spanning tree.

    >>> np.exp(dioid.structures.SpanningTree(np.zeros((1, 4, 4))).log_partition()).round()
    array([9.])
    """

    def __init__(
        self, arcs: ArrayLike, *, lengths: ArrayLike | None = None, multiroot: bool = False
    ) -> None:
        kind = _native.SPANNING_FOREST if multiroot else _native.SPANNING_TREE
        super().__init__(kind, {"arcs": arcs}, lengths)


class SiblingParts(NamedTuple):
    """A value for each score of a second-order tree."""

    arcs: Array
    siblings: Array


class SiblingTree(Model[SiblingParts]):
    """As `DependencyTree`, of the second order.

    `siblings` is ``[B, N, N, N]`` as (dependent, head, sibling). The sibling is the next dependent
    of that head on the way to it, if there is one.

    >>> siblings = np.zeros((1, 4, 4, 4))
    >>> siblings[0, 3, 1, 2] = 5  # the words 2 and 3 both depend on word 1
    >>> dioid.structures.SiblingTree(np.zeros((1, 4, 4)), siblings).best().structures
    array([[-1,  0,  1,  1]])
    """

    _reported = 2

    def __init__(
        self,
        arcs: ArrayLike,
        siblings: ArrayLike,
        *,
        lengths: ArrayLike | None = None,
        multiroot: bool = False,
    ) -> None:
        kind = _native.SIBLING_FOREST if multiroot else _native.SIBLING_TREE
        super().__init__(kind, {"arcs": arcs, "siblings": siblings}, lengths)

    def _as_parts(self, arrays: list[Array | None]) -> SiblingParts:
        return SiblingParts._make(arrays)
