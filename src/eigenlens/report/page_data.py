"""What the page's script reads: its figures, listings and menus, with each array stored once."""

import base64
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from eigenlens.core.typing import Array
from eigenlens.core.wording import FORMULA, HARMLESS
from eigenlens.plot.chart import Chart, Items
from eigenlens.plot.picks import Menu, Pick
from eigenlens.plot.render_plotly import CONFIG, plotly_spec
from eigenlens.report.content import Column, Facts, Figure, Listing, Section


@dataclass
class PageData:
    """Collects the blocks as the template meets them."""

    _blocks: list[Any] = field(default_factory=list)
    _menus: dict[str, Menu] = field(default_factory=dict)
    _arrays: list[Any] = field(default_factory=list)
    _by_content: dict[Any, int] = field(default_factory=dict)
    # Holding an array keeps its ``id`` from being used again.
    _by_id: dict[int, tuple[int, Array]] = field(default_factory=dict)

    def add(self, block: Figure | Listing | Facts) -> int:
        """Store a block, and give the position that the script finds it at."""
        if isinstance(block, Figure):
            self._menus |= {menu.key: menu for menu in block.menus}
            self._blocks.append(self._packed({"chart": block.chart, "each": block.each}))
        else:
            self._blocks.append(self._packed(block))
        return len(self._blocks) - 1

    def whole(self, panels: Sequence[Section]) -> dict[str, Any]:
        """Everything, once all blocks are added."""
        menus = [
            {"key": x.key, "default": x.default, "follows": x.follows}
            | {"size": len(x.options) + bool(x.follows) if x.options else 2}
            for x in self._menus.values()
        ]
        return {
            "catalogues": self._packed({x.about.kind: x.about.names for x in panels if x.about}),
            "blocks": self._blocks,
            "menus": menus,
            "arrays": self._arrays,
            "config": CONFIG,
            "formulas": [FORMULA, HARMLESS],
        }

    def _packed(self, value: Any) -> Any:
        match value:
            case str() | None:
                return value
            case float():
                return value if math.isfinite(value) else None
            case Mapping():
                return {key: self._packed(item) for key, item in value.items()}
            case list() | tuple():
                return [self._packed(item) for item in value]
            case Pick():
                return {"$pick": self._packed(value.source), "keys": self._packed(value.keys)}
            case np.ndarray() if value.ndim:
                return {"$array": self._position(value)}
            case np.datetime64():
                return str(value)
            case np.generic() | np.ndarray():
                return self._packed(value.item())
            case Chart():
                return self._packed(plotly_spec(value))
            case Items():
                return {"kind": value.catalogue.kind, "positions": self._packed(value.positions)}
            case Listing() | Facts() | Column():
                return {x.name: self._packed(getattr(value, x.name)) for x in fields(value)}
        return value

    def _position(self, array: Array) -> int:
        if id(array) not in self._by_id:
            numeric = array.dtype.kind in "biufM"
            cells = _numbers(array) if numeric else array
            key = (cells.shape, cells.dtype.str, cells.tobytes() if numeric else tuple(cells.flat))
            if key not in self._by_content:
                self._by_content[key] = len(self._arrays)
                self._arrays.append(
                    _encoded(cells, array.dtype.kind == "M")
                    if numeric
                    else self._packed(cells.tolist())
                )
            self._by_id[id(array)] = self._by_content[key], array
        return self._by_id[id(array)][0]


def _numbers(array: Array) -> Array:
    """In the narrowest type that JavaScript has for them. Times become milliseconds."""
    if array.dtype.kind == "M":
        return (array - np.datetime64(0, "ms")) / np.timedelta64(1, "ms")
    if array.dtype.kind == "f":
        return array.astype("<f8" if array.itemsize > 4 else "<f4", copy=False)
    ends = int(array.min(initial=0)), int(array.max(initial=0))
    narrowest = np.result_type(*map(np.min_scalar_type, ends))
    return array.astype(narrowest.newbyteorder("<") if narrowest.itemsize < 8 else "<f8")


def _encoded(array: Array, times: bool) -> dict[str, Any]:
    text = base64.b64encode(array.tobytes()).decode()
    return {"dtype": array.dtype.str[1:], "shape": array.shape, "bytes": text, "times": times}
