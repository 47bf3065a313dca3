"""Semiring classes that keep only their operands, and compute the rest again for the gradient."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from .._base.snapshots import snapshot

# A `dot` may call `sum`, which needs no checkpoint of its own then.
_in_checkpoint = ContextVar("in_checkpoint", default=False)


def _recomputed(method: Callable[..., Tensor], *arguments: Any, **options: Any) -> Tensor:
    given = [*arguments, *options.values()]
    tracked = any(isinstance(x, Tensor) and x.requires_grad for x in given)
    if _in_checkpoint.get() or not (tracked and torch.is_grad_enabled()):
        return method(*arguments, **options)

    def run(*kept: Any) -> Tensor:
        count, token = len(arguments), _in_checkpoint.set(True)
        try:
            return method(*kept[:count], **dict(zip(options, kept[count:], strict=True)))
        finally:
            _in_checkpoint.reset(token)

    copies = [snapshot(x) if isinstance(x, Tensor) else x for x in given]
    result: Tensor = checkpoint(run, *copies, use_reentrant=False)
    return result


def checkpointed(semiring: type) -> type:
    def recomputing(name: str) -> Any:
        def method(cls: Any, *arguments: Any, **options: Any) -> Tensor:
            return _recomputed(getattr(super(subclass, cls), name), *arguments, **options)

        method.__name__ = name  # by which a bound method pickles
        return classmethod(method)

    names = [name for name in ("sum", "dot", "matmul") if hasattr(semiring, name)]
    methods = {name: recomputing(name) for name in names}
    members = {"__module__": __name__, **methods}  # these methods are no user's own
    subclass: Any = type(f"Checkpoint{semiring.__name__}", (semiring,), members)
    return subclass  # type: ignore[no-any-return]
