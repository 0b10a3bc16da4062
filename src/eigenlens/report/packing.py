"""Figures as compact JSON for the page's script."""

import base64
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from eigenlens.report.content import Explorer, Figure


@dataclass
class ArrayPool:
    """The arrays of one page. A figure refers to each by its position, so none is stored twice."""

    arrays: list[Any] = field(default_factory=list)
    _positions: dict[Any, int] = field(default_factory=dict)

    def views(self, block: Figure | Explorer) -> dict[str, Any]:
        """Every state of a figure, by the positions chosen in its menus."""
        if isinstance(block, Figure):
            return {"": self._packed(block.spec)}
        states = product(*(range(len(options)) for options in block.menus.values()))
        return {",".join(map(str, state)): self._packed(block.draw(*state)) for state in states}

    def _packed(self, value: Any) -> Any:
        if isinstance(value, str):
            return value
        if isinstance(value, np.ndarray) and value.ndim:
            return {"$pool": self._position(value)}
        if hasattr(value, "tolist"):
            value = value.tolist()
        if isinstance(value, Mapping):
            return {key: self._packed(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._packed(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    def _position(self, array: Any) -> int:
        numeric = array.dtype.kind in "iuf"
        key = (array.shape, array.dtype.str, array.tobytes() if numeric else tuple(array.flat))
        if key not in self._positions:
            self._positions[key] = len(self.arrays)
            self.arrays.append(_binary(array) if numeric else self._packed(array.tolist()))
        return self._positions[key]


def _binary(array: Any) -> dict[str, str]:
    """Plotly's typed-array form, which has no 64-bit integers."""
    kind = "f8" if array.dtype.itemsize == 8 else f"{array.dtype.kind}{array.dtype.itemsize}"
    data = base64.b64encode(array.astype(f"<{kind}").tobytes()).decode()
    return {"dtype": kind, "bdata": data, "shape": ",".join(map(str, array.shape))}
