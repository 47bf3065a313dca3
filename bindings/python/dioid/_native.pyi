from collections.abc import Callable, Sequence
from typing import Any, Generic, Literal, TypeAlias, TypeVar

_T = TypeVar("_T")
_F = TypeVar("_F")

# In place of an output, NEW asks for a new array, and a tuple for a new one of that shape. A method
# that has allocated returns its output, or a tuple with an entry for each of its outputs.
NEW: Literal[True]
_Out: TypeAlias = _T | Literal[True] | tuple[int, ...]

VERSION: str
DEPENDENCIES: str
ISAS: tuple[str, ...]
SEMIRINGS: tuple[str, ...]
OPERATORS: tuple[str, ...]
MAX_THREADS: int
ACCUMULATE: int
COMPLETE: int
CHAIN: int
BINARY_TREE: int
DEPENDENCY_TREE: int
DEPENDENCY_FOREST: int
CTC: int
LATTICE: int
FRAME_GRAPH: int
SPANNING_TREE: int
SPANNING_FOREST: int
SIBLING_TREE: int
SIBLING_FOREST: int
SEMI_MARKOV: int
SEMI_MARKOV_BY_LENGTH: int
EXCLUSIVE: int
FROM_END: int
OVERWROTE: int
REVERSE: int
SEVERAL_SOURCES: int
SMALLEST: int

class _PlainHost(Generic[_T]):
    """It has the methods of a Host. They take anything, and return None for a call they decline."""

    def __getattr__(self, name: str) -> Callable[..., _T | None]: ...
    def mask_count(self, mask: object, /) -> int | None: ...
    def token_log_prob(self, *arguments: object) -> tuple[_T, _T] | None: ...
    def stack_padded(self, *arguments: object) -> tuple[_T, _T] | None: ...
    def sum(self, *arguments: object) -> tuple[_T, Any] | None: ...
    def segment_sum(self, *arguments: object) -> tuple[_T, Any] | None: ...
    def topk(self, *arguments: object) -> tuple[_T, _T] | None: ...
    def model_best(self, *arguments: object) -> tuple[_T, _T, _T] | None: ...
    def shortcut(self, op: int, general: _F, name: str, doc: str, /) -> _F: ...
    def matmul_backward(self, *arguments: object) -> tuple[_T | None, _T | None] | None: ...

class Host(Generic[_T]):
    def __new__(
        cls,
        *,
        error_type: Callable[[str], type[Exception]],  # for the name of a status
        threads: Callable[[], int],  # the thread limit
        allocate: Callable[..., _T],  # numpy.ndarray, or a function of (shape, strides, dtype)
        to_element: Callable[[Any, Any], _T],  # a 0-D array, from a number and a dtype
        array_types: tuple[type, ...],  # one or two, of plain arrays
        bool_type: object,
        int32_type: object,
        int64_type: object,
        # The rest are for PyTorch, whose arrays are no buffers.
        to_dlpack: Callable[[_T], object] = ...,
        conditions: tuple[
            tuple[Callable[[], object], object], ...
        ] = ...,  # results in a plain call
        is_grad_enabled: Callable[[], bool] = ...,
        is_neg: Callable[[_T], bool] = ...,
        is_conj: Callable[[_T], bool] = ...,
    ) -> Host[_T]: ...
    def plain(self) -> _PlainHost[_T]: ...
    def are_plain(self, arguments: tuple[object, ...], /) -> bool: ...
    def total(self, semiring: int, dense: _T, /) -> float: ...
    def num_threads(self) -> int: ...
    def isa_name(self) -> str: ...
    def blis_configuration(self) -> str: ...
    def logsumexp(self, x: _T, axis: int, out: _Out[_T], /) -> Any: ...
    def logsumexp_backward(self, x: _T, axis: int, grad_out: _T, grad_x: _Out[_T], /) -> Any: ...
    def scan(self, semiring: int, x: _T, axis: int, out: _Out[_T], flags: int, /) -> Any: ...
    def scan_backward(
        self, semiring: int, x: _T, axis: int, grad_out: _T, grad_x: _Out[_T], flags: int, /
    ) -> Any: ...
    def sparsemax(self, x: _T, axis: int, out: _Out[_T], /) -> Any: ...
    def sparsemax_backward(self, out: _T, axis: int, grad_out: _T, grad_x: _Out[_T], /) -> Any: ...
    def entmax15(self, x: _T, axis: int, out: _Out[_T], /) -> Any: ...
    def entmax15_backward(self, out: _T, axis: int, grad_out: _T, grad_x: _Out[_T], /) -> Any: ...
    def softmax(self, x: _T, axis: int, out: _Out[_T], /) -> Any: ...
    def softmax_backward(self, out: _T, axis: int, grad_out: _T, grad_x: _Out[_T], /) -> Any: ...
    def log_softmax(self, x: _T, axis: int, out: _Out[_T], /) -> Any: ...
    def log_softmax_backward(
        self, out: _T, axis: int, grad_out: _T, grad_x: _Out[_T], /
    ) -> Any: ...
    def entropy(self, x: _T, axis: int, out: _Out[_T], /) -> Any: ...
    def entropy_backward(self, x: _T, axis: int, grad_out: _T, grad_x: _Out[_T], /) -> Any: ...
    def cross_entropy(self, p: _T, q: _T, axis: int, out: _Out[_T], /) -> Any: ...
    def cross_entropy_backward(
        self,
        p: _T,
        q: _T,
        axis: int,
        grad_out: _T,
        grad_p: _Out[_T] | None,
        grad_q: _Out[_T] | None,
        /,
    ) -> Any: ...
    def kl_divergence(self, p: _T, q: _T, axis: int, out: _Out[_T], /) -> Any: ...
    def kl_divergence_backward(
        self,
        p: _T,
        q: _T,
        axis: int,
        grad_out: _T,
        grad_p: _Out[_T] | None,
        grad_q: _Out[_T] | None,
        /,
    ) -> Any: ...
    def sum(
        self, semiring: int | None, x: _T, axis: int, out: _Out[_T], where: _Out[_T] | None, /
    ) -> Any: ...
    def sum_backward(
        self,
        semiring: int,
        x: _T | None,
        axis: int,
        where: _T | None,
        grad_out: _T,
        grad_x: _Out[_T],
        /,
    ) -> Any: ...
    def topk(
        self, x: _T, k: int, axis: int, values: _Out[_T], indices: _Out[_T], flags: int, /
    ) -> Any: ...
    def topk_backward(
        self, axis: int, indices: _T, grad_values: _T, grad_x: _Out[_T], /
    ) -> Any: ...
    def topk_merge(
        self,
        values: _T,
        ids: _T | None,
        k: int,
        list_axis: int,
        axis: int,
        out_values: _Out[_T],
        out_ids: _Out[_T] | None,
        where: _Out[_T] | None,
        flags: int,
        /,
    ) -> Any: ...
    def token_log_prob(self, *arguments: _T | float | None) -> None: ...
    def token_log_prob_backward(self, *arguments: _T | float | None) -> None: ...
    def sample(self, *arguments: _T | int | None) -> None: ...
    def beam_step(self, logits: _T, scores: _T, out: _T, beams: _T, tokens: _T, /) -> None: ...
    def beam_step_backward(self, *arguments: _T | None) -> None: ...
    def prod(self, semiring: int | None, x: _T, axis: int, out: _Out[_T], /) -> Any: ...
    def prod_backward(
        self, semiring: int, x: _T, axis: int, grad_out: _T, grad_x: _Out[_T], /
    ) -> Any: ...
    def fill(self, semiring: int, value: int, x: _T, mask: _T | None, out: _T, /) -> None: ...
    def convert(self, semiring: int, scores: _T, out: _T, /) -> None: ...
    def apply(self, op: int, a: _T, b: _T | None, out: _Out[_T], flags: int, /) -> Any: ...
    def unary_backward(self, op: int, x: _T, grad_out: _T, grad_x: _Out[_T], /) -> Any: ...
    def binary_backward(
        self,
        op: int,
        a: _T,
        b: _T,
        grad_out: _T,
        grad_a: _Out[_T] | None,
        grad_b: _Out[_T] | None,
        /,
    ) -> Any: ...
    def mask_count(self, mask: _T, /) -> int: ...
    def mask_positions(self, mask: _T, out: _T, /) -> None: ...
    def masked_select(self, x: _T, mask: _T, out: _Out[_T], /) -> Any: ...
    def masked_scatter(self, x: _T, mask: _T, source: _T, out: _Out[_T], /) -> Any: ...
    def masked_scatter_backward(
        self, mask: _T, grad_out: _T, grad_x: _T | None, grad_source: _T | None, /
    ) -> None: ...
    def masked_fill(self, x: _T, mask: _T, value: _T | None, out: _Out[_T], /) -> Any: ...
    def gather(
        self, x: _T, axis: int, indices: _T, fill: _T | None, out: _Out[_T], flags: int, /
    ) -> Any: ...
    def gather_backward(
        self, axis: int, indices: _T, grad_out: _T, grad_x: _Out[_T], flags: int, /
    ) -> Any: ...
    def scatter(
        self, alpha: float, x: _T, axis: int, indices: _T, out: _T, flags: int, /
    ) -> None: ...
    def scatter_to_copy(
        self, alpha: float, x: _T, source: _T, axis: int, indices: _T, out: _T, flags: int, /
    ) -> None: ...
    def scatter_backward(
        self, axis: int, indices: _T, grad_out: _T, grad_x: _T, flags: int, /
    ) -> None: ...
    def gather_rows(
        self, sources: Sequence[_T], offsets: _T | None, pairs: _T, fill: _T | None, out: _T, /
    ) -> None: ...
    def scatter_rows(
        self,
        alpha: float,
        x: _T,
        offsets: _T | None,
        pairs: _T,
        targets: Sequence[_T],
        flags: int,
        /,
    ) -> None: ...
    def segment_sum(
        self, semiring: int, x: _T, axis: int, ranges: _T, out: _Out[_T], where: _Out[_T] | None, /
    ) -> Any: ...
    def segment_sum_backward(
        self, semiring: int, x: _T, axis: int, ranges: _T, grad_out: _T, grad_x: _Out[_T], /
    ) -> Any: ...
    def concatenate(self, parts: Sequence[_T], axis: int, out: _Out[_T], /) -> Any: ...
    def stack_padded(
        self,
        parts: Sequence[_T],
        masks: Sequence[_T | None] | None,
        axis: int,
        value: _T | None,
        out: _Out[_T],
        out_mask: _Out[_T] | None,
        /,
    ) -> Any: ...
    def unstack_padded(self, x: _T, axis: int, parts: Sequence[_T], /) -> None: ...
    def plan_split(self, offsets: _T, pairs: _T, out: _T | None, /) -> int: ...
    def plan_split_for_backward(self, offsets: _T, pairs: _T, out: _T | None, /) -> int: ...
    def plan_split_repeats(self, pairs: _T, out: _T | None, /) -> int: ...
    def plan_to_indices(self, pairs: _T, out: _T, /) -> int: ...
    def plan_contiguous_runs(self, values: _T, out: _T | None, /) -> int: ...
    def plan_make_contiguous(self, values: _T, out: _T | None, /) -> int: ...
    def plan_distinct(self, values: _T, skip: _T | None, out: _T | None, /) -> int: ...
    # These are called by name, with the arguments of the C functions.
    add: Callable[..., Any]
    add_backward: Callable[..., Any]
    mul: Callable[..., Any]
    mul_backward: Callable[..., Any]
    dot: Callable[..., Any]
    dot_backward: Callable[..., Any]
    matmul: Callable[..., Any]
    matmul_backward: Callable[..., Any]
    sort_arcs: Callable[..., Any]
    model_log_partition: Callable[..., Any]
    model_marginals: Callable[..., Any]
    first_marginals: Callable[..., Any]
    likelihood_gradients: Callable[..., Any]
    model_moments: Callable[..., Any]
    model_covariance: Callable[..., Any]
    model_entropy: Callable[..., Any]
    model_cross_entropy: Callable[..., Any]
    model_kl_divergence: Callable[..., Any]
    model_entropy_backward: Callable[..., Any]
    model_cross_entropy_backward: Callable[..., Any]
    model_kl_divergence_backward: Callable[..., Any]
    model_best: Callable[..., Any]
    model_sample: Callable[..., Any]
    model_log_ratio: Callable[..., Any]
    model_log_probability: Callable[..., Any]
    model_log_probability_backward: Callable[..., Any]
    model_score: Callable[..., Any]
    model_score_backward: Callable[..., Any]
