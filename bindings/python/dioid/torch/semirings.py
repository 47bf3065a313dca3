"""Semirings as classes, for dynamic programs that are written once for all of them.

They follow SuPar's conventions: components lie on the last dimension, and `dim` counts the others.
`ComponentsFirst` moves them to the front, and `TorchStructSemiring` adapts a class to torch-struct.
A chart may be overwritten after it has been an operand.

>>> from dioid.torch.semirings import EntropySemiring as S
>>> first, second = S.convert(torch.zeros(2, 1)), S.convert(torch.zeros(3))
>>> paths = S.sum(S.dot(first, second, dim=0), dim=0)
>>> S.unconvert(paths).exp()
tensor(6.)
"""

import operator
from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import torch
from torch import Tensor

from .._rules.algebra import Pairing
from .._rules.semirings import COMPONENT_COUNTS
from .._rules.semirings import Semiring as SemiringName
from ._algebra.arithmetic import combine
from ._algebra.checkpoints import checkpointed
from ._algebra.elements import (
    Dims,
    Identity,
    convert_scores,
    factors_of_matmul,
    fill_elements,
    filled_elements,
    reduce_elements,
    terms_last,
    terms_of_sum,
)
from ._algebra.expectations import components, pair_product, product_of_pairs
from ._algebra.smoothing import sampled_sum, sparsemax_sum
from ._algebra.torch_struct import adapted
from ._base.class_names import find_class, named_class

__all__ = [
    "CheckpointSemiring",
    "ComponentsFirst",
    "CrossEntropySemiring",
    "EntropySemiring",
    "ExpectationSemiring",
    "KLDivergenceSemiring",
    "KMaxSemiring",
    "LogSemiring",
    "MaxSemiring",
    "MinSemiring",
    "SampledSemiring",
    "Semiring",
    "SparsemaxSemiring",
    "TorchStructSemiring",
    "VarianceSemiring",
]

_Class = TypeVar("_Class", bound=type)


class Semiring:
    """The real semiring, and the base of the others.

    `zero` and `one` are numbers. If elements have several components, they are the first component,
    and the methods that fill write the whole element. Assigning `zero` to all components gives a
    zero too.
    """

    zero: ClassVar[float] = 0
    one: ClassVar[float] = 1

    _name: ClassVar[SemiringName] = "real"
    _k: ClassVar[int | None] = None
    _last: ClassVar[bool] = False  # whether components lie on the last dimension
    _fuses: ClassVar[bool] = True  # whether add, dot and matmul are one kernel each
    _has_kernels: ClassVar[bool] = True
    _overriders: ClassVar[int] = 0  # how many of a user's classes have their own `sum` or `mul`

    def __init_subclass__(cls) -> None:
        """A class with its own `sum` or `mul` gets an `add`, `dot` and `matmul` that call them."""
        user_bases = [base for base in cls.__mro__ if not base.__module__.startswith("dioid.")]
        cls._overriders = sum(bool(vars(base).keys() & {"sum", "mul"}) for base in user_bases)
        cls._fuses = cls._has_kernels and not cls._overriders

    @classmethod
    def _combine(cls, pairing: Pairing, x: Tensor, y: Tensor, dim: int = 0) -> Tensor:
        result: Tensor = combine(pairing, x, y, cls._name, dim, cls._k, last=cls._last, copies=True)
        return result

    @classmethod
    def sum(cls, x: Tensor, dim: Dims = -1) -> Tensor:
        """Sum along one dimension or several."""
        return reduce_elements(x, cls._name, dim, cls._k, cls._last, multiplies=False)

    @classmethod
    def prod(cls, x: Tensor, dim: Dims = -1) -> Tensor:
        """Multiply along one dimension or several."""
        return reduce_elements(x, cls._name, dim, cls._k, cls._last, multiplies=True)

    @classmethod
    def add(cls, x: Tensor, y: Tensor) -> Tensor:
        """Sum each pair of elements."""
        if cls._fuses:
            return cls._combine("add", x, y)
        return cls.sum(terms_of_sum(x, y, cls._name, cls._last), -1)

    @classmethod
    def mul(cls, x: Tensor, y: Tensor) -> Tensor:
        """Multiply each pair of elements."""
        return cls._combine("mul", x, y)

    @classmethod
    def times(cls, *x: Tensor) -> Tensor:
        """Multiply several tensors, from the left."""
        return reduce(cls.mul, x)

    @classmethod
    def dot(cls, x: Tensor, y: Tensor, dim: int = -1) -> Tensor:
        """Return ``sum(mul(x, y), dim)``. Unless tiny, operands are not broadcast in memory."""
        return cls._combine("dot", x, y, dim) if cls._fuses else cls.sum(cls.mul(x, y), dim)

    @classmethod
    def matmul(cls, x: Tensor, y: Tensor) -> Tensor:
        """Multiply the matrices in the last two dimensions other than the components."""
        if cls._fuses:
            return cls._combine("matmul", x, y)
        return cls.sum(cls.mul(*factors_of_matmul(x, y, cls._name, cls._last)), -1)

    @classmethod
    def _identity(cls, one: bool) -> Identity:
        """Return the one or the zero."""
        return [(0, None, cls.one if one else cls.zero)]

    @classmethod
    def _fill(cls, x: Tensor, mask: Tensor | None, one: bool) -> Tensor:
        return fill_elements(mask, cls._identity(one), cls._last, out=x)

    @classmethod
    def _filled(cls, x: Tensor, mask: Tensor, one: bool) -> Tensor:
        return filled_elements(x, mask, cls._identity(one), cls._last)

    @classmethod
    def zero_(cls, x: Tensor) -> Tensor:
        """Fill `x` with the zero."""
        return cls._fill(x, None, one=False)

    @classmethod
    def one_(cls, x: Tensor) -> Tensor:
        """Fill `x` with the one."""
        return cls._fill(x, None, one=True)

    @classmethod
    def zeros_like(cls, x: Tensor) -> Tensor:
        """Return contiguous zeros in the shape of `x`."""
        return cls.zero_(torch.empty_like(x, memory_format=torch.contiguous_format))

    @classmethod
    def ones_like(cls, x: Tensor) -> Tensor:
        """Return contiguous ones in the shape of `x`."""
        return cls.one_(torch.empty_like(x, memory_format=torch.contiguous_format))

    @classmethod
    def zero_mask(cls, x: Tensor, mask: Tensor) -> Tensor:
        """Return `x` with the zero where `mask` is true.

        `mask` broadcasts to `x`. With fewer dimensions than `x` it has none for the components,
        unless it ends in one of size 1, as SuPar's masks do.
        """
        return cls._filled(x, mask, one=False)

    @classmethod
    def zero_mask_(cls, x: Tensor, mask: Tensor) -> Tensor:
        """As `zero_mask`, in place."""
        return cls._fill(x, mask, one=False)

    @classmethod
    def one_mask(cls, x: Tensor, mask: Tensor) -> Tensor:
        """As `zero_mask`, with the one."""
        return cls._filled(x, mask, one=True)

    @classmethod
    def one_mask_(cls, x: Tensor, mask: Tensor) -> Tensor:
        """As `one_mask`, in place."""
        return cls._fill(x, mask, one=True)

    @classmethod
    def convert(cls, x: Tensor) -> Tensor:
        """Turn scores into elements."""
        return x

    @classmethod
    def unconvert(cls, x: Tensor) -> Tensor:
        """Return the answer that elements hold, such as the entropy."""
        return x


class LogSemiring(Semiring):
    """logsumexp and +, for log partitions. Their gradients are marginals."""

    zero = -torch.inf
    one = 0
    _name: ClassVar[SemiringName] = "log"


class MaxSemiring(LogSemiring):
    """max and +, for best scores. The gradient marks the first best structure."""

    _name: ClassVar[SemiringName] = "max"


class MinSemiring(LogSemiring):
    """min and +, for shortest paths."""

    zero = torch.inf
    _name: ClassVar[SemiringName] = "min"


class SampledSemiring(LogSemiring):
    """As `LogSemiring`, but each backward pass marks one structure, drawn by its probability."""

    _has_kernels = False

    @classmethod
    def sum(cls, x: Tensor, dim: Dims = -1) -> Tensor:
        """Sum along one dimension or several."""
        return sampled_sum(terms_last(x, dim))


class SparsemaxSemiring(LogSemiring):
    """SuPar's smoothed maximum, p . x - |p| for p = sparsemax(x). Its gradients are sparse."""

    _has_kernels = False

    @classmethod
    def sum(cls, x: Tensor, dim: Dims = -1) -> Tensor:
        """Sum along one dimension or several."""
        return sparsemax_sum(terms_last(x, dim))


class _WithComponents(LogSemiring):
    """A semiring whose elements have components."""

    _last = True
    _components: ClassVar[int]
    _log_domain_components: ClassVar[int] = 1  # how many are -inf in the zero
    _given_components: ClassVar[int] = 1  # how many `convert` takes

    @classmethod
    def _identity(cls, one: bool) -> Identity:
        if one:
            return [(0, None, 0)]
        return [(0, cls._log_domain_components, cls.zero), (cls._log_domain_components, None, 0)]

    @classmethod
    def convert(cls, x: Tensor | Sequence[Tensor]) -> Tensor:
        """Append the components that scores lack. A pair may also come as two tensors."""
        one = cls._identity(one=True)
        return convert_scores(
            x, cls.__name__, cls._given_components, cls._components, one, cls._last
        )

    @classmethod
    def unconvert(cls, x: Tensor) -> Tensor:
        """Return the last component."""
        return x.select(-1 if cls._last else 0, -1)


class _KMax(_WithComponents):
    _name: ClassVar[SemiringName] = "kbest"

    @classmethod
    def _identity(cls, one: bool) -> Identity:
        return [(0, 1, 0), (1, None, cls.zero)] if one else [(0, None, cls.zero)]

    @classmethod
    def unconvert(cls, x: Tensor) -> Tensor:
        """Return all k scores."""
        return x


def KMaxSemiring(k: int) -> type[Semiring]:
    """Return the semiring of the k best scores, best first.

    >>> S = dioid.torch.semirings.KMaxSemiring(2)
    >>> S.mul(torch.tensor([3.0, 2.0]), torch.tensor([5.0, 1.0]))
    tensor([8., 7.])
    """
    k = operator.index(k)
    if k < 1:
        raise ValueError(f"k is {k}, but has to be at least 1")
    made: type[Semiring] = named_class(KMaxSemiring, k, _k_max)
    return made


def _k_max(k: int) -> type:
    return type("KMaxSemiring", (_KMax,), {"_k": k, "_components": k})


class EntropySemiring(_WithComponents):
    """(log partition, entropy)."""

    _name: ClassVar[SemiringName] = "entropy"
    _components = COMPONENT_COUNTS[_name]


class CrossEntropySemiring(_WithComponents):
    """(log partition of p, that of q, cross-entropy). It converts pairs of scores."""

    _name: ClassVar[SemiringName] = "cross_entropy"
    _components = COMPONENT_COUNTS[_name]
    _log_domain_components = _given_components = 2


class KLDivergenceSemiring(CrossEntropySemiring):
    """(log partition of p, that of q, KL divergence). It converts pairs of scores."""

    _name: ClassVar[SemiringName] = "kl"

    @classmethod
    def unconvert(cls, x: Tensor) -> Tensor:
        """Return the divergence, which rounding may have left just below 0."""
        divergence = super().unconvert(x)
        return divergence - divergence.detach().clamp(max=0)


class VarianceSemiring(_WithComponents):
    """(log partition, mean, variance) of an additive quantity. It converts (score, quantity)."""

    _name: ClassVar[SemiringName] = "variance"
    _components = COMPONENT_COUNTS[_name]
    _given_components = 2


class ExpectationSemiring(Semiring):
    """Pairs (p, p r) of a plain weight and its product with an additive quantity r.

    They are given and returned as they are. `VarianceSemiring` has the mean without underflow.
    """

    _name: ClassVar[SemiringName] = "entropy"  # which lays out two components too
    _last = True
    _components = 2
    _has_kernels = False

    @classmethod
    def _identity(cls, one: bool) -> Identity:
        return [(0, 1, cls.one if one else cls.zero), (1, None, cls.zero)]

    @classmethod
    def sum(cls, x: Tensor, dim: Dims = -1) -> Tensor:
        """Sum along one dimension or several."""
        axis = -1 if cls._last else 0
        return torch.stack([Semiring.sum(each, dim) for each in components(x, axis)], axis)

    @classmethod
    def mul(cls, x: Tensor, y: Tensor) -> Tensor:
        """Multiply each pair of elements."""
        return pair_product(x, y, -1 if cls._last else 0)

    @classmethod
    def prod(cls, x: Tensor, dim: Dims = -1) -> Tensor:
        """Multiply along one dimension or several."""
        return product_of_pairs(x, dim, -1 if cls._last else 0)


def ComponentsFirst(semiring: type[Semiring]) -> type[Semiring]:
    """Return one of this module's semirings with its components on the first dimension."""
    if not issubclass(semiring, Semiring):
        raise TypeError(f"{semiring.__qualname__} is not one of dioid's semirings")
    made: type[Semiring] = named_class(ComponentsFirst, semiring, _components_first)
    return made


def _components_first(semiring: type) -> type:
    return type(semiring.__name__, (semiring,), {"__module__": __name__, "_last": False})


def CheckpointSemiring(semiring: _Class) -> _Class:
    """Return any semiring class with a `sum`, `dot` and `matmul` that keep only their operands.

    The backward pass computes the rest again.
    """
    made: _Class = named_class(CheckpointSemiring, semiring, checkpointed)
    return made


def TorchStructSemiring(semiring: type[Semiring]) -> type[Semiring]:
    """Return one of this module's semirings with torch-struct's conventions.

    Every tensor of elements has components on its first dimension, if only one, and `dim` counts
    that too. `zero` and `one` are tensors that hold a whole element, for `fill`. The class also has
    the fills in place that torch-struct 0.5 calls.
    """
    made: type[Semiring] = named_class(TorchStructSemiring, semiring, _for_torch_struct)
    return made


def _for_torch_struct(semiring: type[Semiring]) -> type:
    inner = ComponentsFirst(semiring)
    return adapted(inner, LogSemiring if issubclass(semiring, _WithComponents) else inner)


_FACTORIES: dict[str, Any] = {
    factory.__name__: factory
    for factory in (KMaxSemiring, ComponentsFirst, CheckpointSemiring, TorchStructSemiring)
}

if not TYPE_CHECKING:  # a type checker would accept every misspelled name

    def __getattr__(name: str) -> type:
        """Find a factory's class for pickle."""
        return find_class(name, __name__, _FACTORIES)
