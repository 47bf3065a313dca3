"""The distributions' results that are properties."""

from typing import Any

import torch
from torch.compiler import is_dynamo_compiling
from torch.distributions.utils import lazy_property

CACHED_RESULTS = "log_partition", "marginals", "max", "argmax", "entropy"


class cached_result(lazy_property):  # type: ignore[type-arg]
    """A ``lazy_property`` that is quicker, and keeps no result that lacks its graph."""

    def __get__(self, instance: Any, obj_type: Any = None) -> Any:
        if instance is None or is_dynamo_compiling():
            return super().__get__(instance, obj_type)
        if torch.is_grad_enabled():
            value = self.wrapped(instance)
        else:
            with torch.enable_grad():
                value = self.wrapped(instance)
        if not torch.is_inference_mode_enabled() or instance._may_cache():
            object.__setattr__(instance, self.wrapped.__name__, value)
        return value
