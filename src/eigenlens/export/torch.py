"""A program on PyTorch tensors: run at once, or as a module that holds none of our classes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from eigenlens.core.errors import require
from eigenlens.export.graph import INPUT, Graph
from eigenlens.export.stages import Program

# The tensor method for each operation that is not named like it.
_METHODS = {"Max": "maximum", "Min": "minimum", "Equal": "eq"}


def torch_module(program: Program) -> Any:
    """A ``torch.fx.GraphModule``. It computes in the type of its buffers, and gives the input's."""
    torch = require("torch", "torch")
    graph, root, traced = program.graph(program.double), torch.nn.Module(), torch.fx.Graph()
    tracer = torch.fx.proxy.GraphAppendingTracer(traced)
    rows = torch.fx.Proxy(traced.placeholder("X"), tracer)

    def buffer(name: str, value: Any) -> Any:
        root.register_buffer(name, torch.from_numpy(value))
        return torch.fx.Proxy(traced.get_attr(name), tracer)

    traced.output(_run(graph, rows, buffer).node)
    module = torch.fx.GraphModule(root, traced, "Exported")
    if program.limit is not None:
        module.register_buffer("limit", torch.tensor(program.limit, dtype=torch.float64))
    return module


def run_on_tensor(program: Program, rows: Any) -> Any:
    """The program's result, through which gradients reach ``rows``."""
    torch = require("torch", "torch")
    graph = program.graph(rows.dtype == torch.float64)

    def constant(_: str, value: Any) -> Any:
        tensor = torch.from_numpy(value)
        narrow = rows.device.type == "mps" and tensor.is_floating_point()  # It has no float64.
        return tensor.to(rows.device, torch.float32 if narrow else None)

    with torch.autocast(rows.device.type, enabled=False):
        return _run(graph, rows, constant)


def _run(graph: Graph, rows: Any, constant: Callable[[str, Any], Any]) -> Any:
    """``rows`` and the constants are tensors, or proxies that record what is done to them."""
    values = {name: constant(name, value) for name, value in graph.constants.items()}
    values[INPUT] = result = rows.type_as(constant("arithmetic", np.zeros(0, graph.dtype)))
    for operation in graph.operations:
        first, *rest = (values[name] for name in operation.inputs)
        match operation.kind:
            case "Where":
                result = rest[0].where(first, rest[1])
            case "Gather":
                result = first.index_select(-1, rest[0])
            case "ReduceSum":
                result = first.sum(-1, keepdim=True)
            case "Squeeze":
                result = first.squeeze(-1)
            case kind:
                result = getattr(first, _METHODS.get(kind, kind.lower()))(*rest)
        values[operation.name] = result
    # Multiplying by 1.0 leaves a float's type, and turns whole numbers into floats.
    return result.type_as(rows[:0] * 1.0)
