"""A program as an ONNX model."""

import json
from typing import Any

import numpy as np

from eigenlens import __version__
from eigenlens.core.errors import TooLargeError, require
from eigenlens.export.graph import INPUT
from eigenlens.export.stages import Program

# Versions that ONNX Runtime has read since 1.14. In them a sum takes its axes as an input.
_OPSET, _IR_VERSION = 18, 8
_ALONG_COLUMNS = ("ReduceSum", "Squeeze")
# Protocol buffers hold at most 2 GiB.
_LARGEST_BYTES = 2e9


def onnx_model(program: Program, dtype: str) -> Any:
    """A model from ``X`` of shape (rows, columns) to ``program.output``, both of ``dtype``."""
    onnx = require("onnx", "export")
    helper, graph = onnx.helper, program.graph(dtype == "float64")
    if (size := sum(x.nbytes for x in graph.constants.values())) > _LARGEST_BYTES:
        raise TooLargeError(f"the model has {size / 1e9:.1f} GB, and ONNX holds 2; use to_torch")
    outer, inner = (helper.np_dtype_to_tensor_dtype(np.dtype(x)) for x in (dtype, graph.dtype))

    def converted(name: str, result: str, to: int) -> Any:
        if outer == inner:
            return helper.make_node("Identity", [name], [result])
        return helper.make_node("Cast", [name], [result], to=to)

    nodes, constants, last = [converted("X", INPUT, inner)], dict(graph.constants), INPUT
    for operation in graph.operations:
        inputs, last = list(operation.inputs), operation.name
        if operation.kind in _ALONG_COLUMNS:
            inputs.append("columns")
            constants["columns"] = np.array([1], np.int64)
        attributes = {"axis": 1} if operation.kind == "Gather" else {}
        nodes.append(helper.make_node(operation.kind, inputs, [last], **attributes))
    nodes.append(converted(last, program.output, outer))
    body = helper.make_graph(
        nodes,
        "eigenlens",
        [helper.make_tensor_value_info("X", outer, ["n", program.width])],
        [helper.make_tensor_value_info(program.output, outer, None)],
        [onnx.numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(
        body,
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="eigenlens",
        producer_version=__version__,
    )
    facts = {"columns": program.columns, "limit": program.limit}
    helper.set_model_props(model, {k: json.dumps(x) for k, x in facts.items() if x is not None})
    return onnx.shape_inference.infer_shapes(model, strict_mode=True)
