"""The adapter from a semiring class to torch-struct's conventions."""

from typing import Any

from torch import Tensor

from ..._rules.semirings import component_axes
from .elements import as_element, put_element


def adapted(inner: Any, of_scores: Any) -> type:
    """`inner` has its components first, and `of_scores` multiplies scores before `convert`."""
    component_ndim = component_axes(inner._name)
    element_shape = (inner._components,) if component_ndim else ()

    def inner_dim(dim: int) -> int:
        if dim == 0 and component_ndim:
            raise IndexError("dim is 0, which holds the components")
        return dim - component_ndim if dim > 0 else dim

    class Adapter(inner):  # type: ignore[misc]
        zero = as_element(inner._identity(one=False), element_shape)
        one = as_element(inner._identity(one=True), element_shape)

        @classmethod
        def _identity(cls, one: bool) -> Any:
            """The fills in place take numbers: a subclass's own, or else those of `inner`."""
            source = cls.one if one and not component_ndim else cls.zero
            return inner._identity(one) if isinstance(source, Tensor) else super()._identity(one)

        @classmethod
        def fill(cls, c: Tensor, mask: Tensor, v: Tensor) -> Any:
            """Return `c` with the element `v` where `mask`, which broadcasts to it, is true."""
            return put_element(c, mask, v)

        @classmethod
        def size(cls) -> int:
            return int(inner._components) if component_ndim else 1

        @classmethod
        def sum(cls, x: Tensor, dim: int = -1) -> Any:
            return super().sum(x, inner_dim(dim))

        @classmethod
        def prod(cls, x: Tensor, dim: int = -1) -> Any:
            """torch-struct calls this on scores that it has not converted."""
            return of_scores.prod(x, dim)

        @classmethod
        def dot(cls, x: Tensor, y: Tensor, dim: int = -1) -> Any:
            if cls._overriders > inner._overriders:  # a subclass has its own `sum` or `mul`
                return cls.sum(cls.mul(x, y), dim)
            return inner.dot(x, y, inner_dim(dim))

        @classmethod
        def plus(cls, x: Tensor, y: Tensor) -> Any:
            return cls.add(x, y)

        @classmethod
        def convert(cls, x: Any) -> Any:
            return super().convert(x) if component_ndim else x.unsqueeze(0)

        @classmethod
        def unconvert(cls, x: Tensor) -> Tensor:
            return x[0] if inner._k else super().unconvert(x) if component_ndim else x.squeeze(0)

    return Adapter
