"""The forms of the peers that compile: ONNX Runtime and jax.jit. Compiling is not timed."""

import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import onnxruntime
import torch
from onnx import helper, numpy_helper

from ..row import Array, Forms

# XLA sizes its pool at its first use, from this variable. So JAX runs only against one thread.
os.environ["PJRT_NPROC"] = "1"
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)


def in_jax(function: Callable[..., Any], *arrays: Array) -> Forms:
    if torch.get_num_threads() > 1:
        return {}
    compiled, given = jax.jit(function), [jax.device_put(a) for a in arrays]
    if isinstance(compiled(*given), tuple):
        return {"JAX": lambda: jax.block_until_ready(compiled(*given))}
    return {"JAX": lambda: compiled(*given).block_until_ready()}


def in_onnx_runtime(operator: str, a: Array, axes: int | None = None, **attributes: int) -> Forms:
    """One operator on `a`. A reduction takes `axes`, and others have an attribute for the axis."""
    kind = helper.np_dtype_to_tensor_dtype(a.dtype)
    constants = [] if axes is None else [numpy_helper.from_array(np.array([axes]), "axes")]
    node = helper.make_node(operator, ["x", *(c.name for c in constants)], ["y"])
    node.attribute.extend(helper.make_attribute(*each) for each in attributes.items())
    x, y = (helper.make_tensor_value_info(n, kind, s) for n, s in (("x", a.shape), ("y", None)))
    graph = helper.make_graph([node], operator, [x], [y], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return {"ONNX Runtime": lambda: session.run(["y"], {"x": a})[0]}
