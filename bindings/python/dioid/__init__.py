"""Fast logsumexp, softmax, entropies, semiring sums and products, and top-k for NumPy arrays.

They are right on masked, tied, empty and huge input. ``dioid.torch`` has the same functions for
PyTorch, with autograd.

>>> import dioid, numpy as np
>>> dioid.softmax([[0.0, 0.0, -np.inf], [-np.inf, -np.inf, -np.inf]], axis=1)
array([[0.5, 0.5, 0. ],
       [0. , 0. , 0. ]])
"""

from . import _native
from ._fill import semiring_convert, semiring_fill
from ._logits import cross_entropy, entropy, kl_divergence, log_softmax, logsumexp, softmax
from ._products import matmul, semiring_add, semiring_dot, semiring_mul, semiring_prod
from ._runtime import Info, get_num_threads, info, set_num_threads
from ._semiring import semiring_sum
from ._topk import TopK, topk, topk_merge

__version__ = _native.VERSION

__all__ = [
    "Info",
    "TopK",
    "cross_entropy",
    "entropy",
    "get_num_threads",
    "info",
    "kl_divergence",
    "log_softmax",
    "logsumexp",
    "matmul",
    "semiring_add",
    "semiring_convert",
    "semiring_dot",
    "semiring_fill",
    "semiring_mul",
    "semiring_prod",
    "semiring_sum",
    "set_num_threads",
    "softmax",
    "topk",
    "topk_merge",
]
