"""The stages in which a model describes itself.

Each is a formula on a graph's node, which serves ONNX and PyTorch. scikit-learn has no formulas, so
the stages that it can hold also keep their numbers in the open.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.export.graph import Graph, Node

Stage = Callable[[Node], Node]


class NotExportableError(InputError):
    """A step or a state of the model has no counterpart outside eigenlens."""


@dataclass(frozen=True, eq=False)
class Program:
    """Stages, what they take, and what they give.

    Attributes
    ----------
    output : str
        The result's name, such as ``"scores"``.
    columns : sequence of str or None
        The names of the input's columns.
    double : bool
        Whether the model was fitted in float64.
    limit : float or None
        The score above which a monitor alarms.
    """

    stages: Sequence[Stage]
    width: int
    output: str
    columns: Sequence[str] | None
    double: bool
    limit: float | None = None

    def graph(self, double: bool) -> Graph:
        """In float64 if that is asked for, or if float32 would lose more than its own rounding."""
        affine = all(isinstance(x, Scale | Linear) for x in self.stages)
        dtype = np.float32 if affine and not double else np.float64
        return Graph.of(lambda rows: through(self.stages, rows), dtype)


def through(stages: Sequence[Stage], rows: Node) -> Node:
    """The rows after these stages."""
    return reduce(lambda node, stage: stage(node), stages, rows)


@dataclass(frozen=True, eq=False)
class Scale:
    """``(rows - center) * gain``. Either may be one number for all columns."""

    center: Array | float = 0.0
    gain: Array | float = 1.0

    def __call__(self, rows: Node) -> Node:
        # A large centre is subtracted in two parts, or its own rounding would swamp the spread.
        high = np.asarray(self.center, rows.graph.dtype)
        low = np.subtract(self.center, high, dtype=float)
        rows = rows - high - low if low.any() else rows - high if high.any() else rows
        return rows * self.gain if np.any(self.gain != 1) else rows


@dataclass(frozen=True, eq=False)
class Linear:
    """``rows @ matrix()``. A ``formula`` does the same without that matrix."""

    matrix: Callable[[], Array]
    formula: Stage | None = None

    @classmethod
    def of(cls, matrix: Array) -> "Linear":
        """The product with a matrix that exists already."""
        return cls(lambda: matrix)

    def __call__(self, rows: Node) -> Node:
        return self.formula(rows) if self.formula else rows @ self.matrix()


@dataclass(frozen=True, eq=False)
class Project(Linear):
    """A product with orthonormal components. ``fitted`` has a PCA's attributes."""

    fitted: Any = None


@dataclass(frozen=True, eq=False)
class Formula:
    """Any other stage. ``name`` stands in messages.

    For a Mahalanobis distance, ``envelope`` gives the attributes of an ``EllipticEnvelope``.
    """

    name: str
    formula: Stage
    envelope: Callable[[], dict[str, Any]] | None = None

    def __call__(self, rows: Node) -> Node:
        return self.formula(rows)
