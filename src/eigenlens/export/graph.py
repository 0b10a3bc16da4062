"""A straight run of tensor operations, recorded by running a formula on a ``Node``.

Operations have their ONNX names. Every value has a row per sample and two dimensions.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from eigenlens.core.typing import Array

INPUT = "rows"


@dataclass(frozen=True)
class Operation:
    """``name = kind(*inputs)``."""

    name: str
    kind: str
    inputs: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Graph:
    """Operations in their order, and their constants. Arithmetic is in ``dtype``."""

    dtype: np.dtype[Any]
    constants: dict[str, Array] = field(default_factory=dict)
    operations: list[Operation] = field(default_factory=list)

    @classmethod
    def of(cls, formula: Callable[["Node"], "Node"], dtype: Any) -> "Graph":
        """Record a formula. Its result is that of the last operation."""
        graph = cls(np.dtype(dtype))
        formula(Node(graph, INPUT))
        return graph

    def record(self, kind: str, *inputs: Any) -> "Node":
        """Add an operation on nodes and constants."""
        names = tuple(x.name if isinstance(x, Node) else self._constant(x) for x in inputs)
        self.operations.append(Operation(f"{kind.lower()}{len(self.operations)}", kind, names))
        return Node(self, self.operations[-1].name)

    def _constant(self, value: Any) -> str:
        positions = isinstance(value, np.ndarray) and value.dtype.kind == "i"
        name = f"constant{len(self.constants)}"
        self.constants[name] = np.array(value, np.int64 if positions else self.dtype, order="C")
        return name


@dataclass(frozen=True, eq=False)
class Node:
    """A value of a graph. The other operand may be a node, a number or an array of floats."""

    graph: Graph
    name: str

    def apply(self, kind: str, *others: Any) -> "Node":
        """An operation on each cell, such as ``Log`` or ``Max``."""
        return self.graph.record(kind, self, *others)

    def __add__(self, other: Any) -> "Node":
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> "Node":
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> "Node":
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> "Node":
        return self.apply("Div", other)

    def __matmul__(self, other: Any) -> "Node":
        return self.apply("MatMul", other)

    def __gt__(self, other: Any) -> "Node":
        return self.apply("Greater", other)

    def __lt__(self, other: Any) -> "Node":
        return self.apply("Less", other)

    def where(self, chosen: Any, otherwise: Any) -> "Node":
        """``chosen`` where this condition holds."""
        return self.apply("Where", chosen, otherwise)

    def columns(self, positions: Array) -> "Node":
        """The columns at these positions."""
        return self.apply("Gather", np.asarray(positions, np.int64))

    def total(self) -> "Node":
        """Each row's sum, as one column."""
        return self.apply("ReduceSum")

    def squares(self) -> "Node":
        """Each row's sum of squares, as one column."""
        return (self * self).total()

    def flat(self) -> "Node":
        """The only column, as a vector. Nothing may follow."""
        return self.apply("Squeeze")
