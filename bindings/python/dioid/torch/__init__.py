"""dioid's functions for PyTorch tensors on the CPU, with autograd of any order.

They follow ``torch.set_num_threads``. float16 and bfloat16 are computed in float32.
The CRFs, CTC and the graphs take tensors on any device, and compute on the CPU.

>>> import dioid.torch, torch
>>> scores = torch.tensor([[1e8, 1e8], [-torch.inf, -torch.inf]], requires_grad=True)
>>> dioid.torch.logsumexp(scores, dim=1).sum().backward()
>>> scores.grad
tensor([[0.5000, 0.5000],
        [0.0000, 0.0000]])
"""

from .._rules.paths import TokenSpan
from . import semirings
from ._algebra.arithmetic import semiring_add, semiring_dot, semiring_mul, semiring_prod
from ._crf import CRF, NBest
from ._elementwise.functions import (
    abs,
    absolute,
    add,
    ceil,
    cos,
    cube,
    div,
    divide,
    eq,
    equal,
    exp,
    expm1,
    floor,
    ge,
    greater,
    greater_equal,
    gt,
    le,
    less,
    less_equal,
    log,
    log1p,
    log2,
    logaddexp,
    lt,
    maximum,
    minimum,
    mul,
    multiply,
    ne,
    neg,
    negative,
    not_equal,
    pow,
    power,
    reciprocal,
    rsqrt,
    sigmoid,
    sign,
    sin,
    softplus,
    sqrt,
    square,
    sub,
    subtract,
    tanh,
)
from ._matmul import matmul
from ._movement.indexing import scatter, scatter_add, take, take_along_dim
from ._movement.joins import Padded, concatenate, split, stack_padded, unstack_padded
from ._movement.masks import mask_positions, masked_fill, masked_scatter, masked_select
from ._movement.rows import take_rows
from ._reduce.logits import cross_entropy, entropy, kl_divergence, log_softmax, logsumexp, softmax
from ._reduce.segments import segment_sum
from ._reduce.sums import semiring_sum
from ._scan import logcumsumexp, semiring_scan
from ._sparsemax import entmax15, sparsemax
from ._speech.alignment import forced_align, greedy_decode, merge_tokens
from ._speech.loss import CTCLoss, ctc_loss
from ._structures.binary_tree import ConstituencyCRF
from ._structures.chain import LinearChainCRF
from ._structures.ctc import CTC
from ._structures.dependency_tree import Dependency2oCRF, DependencyCRF, MatrixTree, mst
from ._structures.graphs import FrameGraph, Graph
from ._structures.queries import Decoding
from ._structures.semi_markov import SemiMarkovCRF
from ._tagging.labels import label_constraints
from ._tokens.functions import BeamStep, beam_step, sample, token_log_prob
from ._topk.functions import TopK, topk, topk_merge

__all__ = [
    "CRF",
    "CTC",
    "CTCLoss",
    "FrameGraph",
    "Graph",
    "SemiMarkovCRF",
    "TokenSpan",
    "ctc_loss",
    "forced_align",
    "greedy_decode",
    "merge_tokens",
    "BeamStep",
    "ConstituencyCRF",
    "Decoding",
    "Dependency2oCRF",
    "DependencyCRF",
    "LinearChainCRF",
    "MatrixTree",
    "NBest",
    "Padded",
    "TopK",
    "abs",
    "absolute",
    "add",
    "beam_step",
    "ceil",
    "concatenate",
    "cos",
    "cross_entropy",
    "cube",
    "div",
    "divide",
    "entmax15",
    "entropy",
    "eq",
    "equal",
    "exp",
    "expm1",
    "floor",
    "ge",
    "greater",
    "greater_equal",
    "gt",
    "kl_divergence",
    "label_constraints",
    "le",
    "less",
    "less_equal",
    "log",
    "log1p",
    "log2",
    "log_softmax",
    "logaddexp",
    "logcumsumexp",
    "logsumexp",
    "lt",
    "mask_positions",
    "masked_fill",
    "masked_scatter",
    "masked_select",
    "matmul",
    "maximum",
    "minimum",
    "mst",
    "mul",
    "multiply",
    "ne",
    "neg",
    "negative",
    "not_equal",
    "pow",
    "power",
    "reciprocal",
    "rsqrt",
    "sample",
    "scatter",
    "scatter_add",
    "segment_sum",
    "semiring_add",
    "semiring_dot",
    "semiring_mul",
    "semiring_prod",
    "semiring_scan",
    "semiring_sum",
    "semirings",
    "sigmoid",
    "sign",
    "sin",
    "softmax",
    "softplus",
    "sparsemax",
    "split",
    "sqrt",
    "square",
    "stack_padded",
    "sub",
    "subtract",
    "take",
    "take_along_dim",
    "take_rows",
    "tanh",
    "token_log_prob",
    "topk",
    "topk_merge",
    "unstack_padded",
]
