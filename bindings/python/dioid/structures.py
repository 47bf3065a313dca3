"""Distributions over chains, trees and paths, for NumPy arrays.

A structure's probability is proportional to the exponential of the sum of its parts' scores. Each
model holds a batch, and each query runs its whole dynamic program in one call.

Scores outside an item's length are ignored. A score of -inf forbids a part, and in `best`, +inf
forces it. Structures are padded with -1. An item without any structure has the log partition -inf,
-1 for its structures, and 0 for everything else.

>>> chain = dioid.structures.Chain([[[0.0, 1.0], [2.0, 0.0]]], [[0.0, 0.0], [-np.inf, 0.0]])
>>> chain.best(k=4).structures[0]
array([[ 0,  0],
       [ 1,  1],
       [ 0,  1],
       [-1, -1]])
>>> chain.marginals().emissions.round(2)
array([[[0.76, 0.24],
        [0.67, 0.33]]])
"""

from ._rules.paths import TokenSpan
from ._structures.chains import Chain, ChainParts, SemiMarkov, SemiMarkovParts
from ._structures.ctc import CTC, forced_align, greedy_decode, merge_tokens
from ._structures.graphs import FrameGraph, Graph, GraphParts
from ._structures.model import Decoding, Moments
from ._structures.trees import BinaryTree, DependencyTree, SiblingParts, SiblingTree, SpanningTree

__all__ = [
    "CTC",
    "BinaryTree",
    "Chain",
    "ChainParts",
    "Decoding",
    "DependencyTree",
    "FrameGraph",
    "Graph",
    "GraphParts",
    "Moments",
    "SemiMarkov",
    "SemiMarkovParts",
    "SiblingParts",
    "SiblingTree",
    "SpanningTree",
    "TokenSpan",
    "forced_align",
    "greedy_decode",
    "merge_tokens",
]
