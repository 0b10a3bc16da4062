"""Figures of the rows on the components: scores in two and three dimensions, and the biplot.

Besides the components, they follow the state's ``colour``, ``shape``, ``names`` and ``ellipses``.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.typing import Array
from eigenlens.plot.chart import Catalogue, Chart, Labels, Line, Points, compact
from eigenlens.plot.colouring import Colouring, Layer
from eigenlens.plot.picks import Pick
from eigenlens.plot.plane import (
    MOST_PAIRED,
    TURN,
    component_axes,
    ellipses,
    farthest,
    in_pairs,
    named_arrows,
    squared_lengths,
)
from eigenlens.plot.style import INK, MUTED, SYMBOLS, ZERO, shortened

# A normal group has 95% of its points within this many standard deviations, in two dimensions.
_ELLIPSE_RADIUS = float(np.sqrt(-2 * np.log(0.05)))
FEWEST_FOR_ELLIPSE = 5
# All the outlines of one figure, in all pairs of components, have about this many vertices.
_MOST_VERTICES = 120_000
# So many rows are named at most, and the name of a row stays this many pixels near it.
_MOST_NAMED, _NAME_REACH = 200, 40
# A group's name stays this near one of so many members, from among this inner share of them.
_GROUP_REACH, _MOST_ANCHORS, _INNER = 70, 200, 0.8
# Each of a few columns gets an arrow; of more, only the longest do.
_FEW_COLUMNS, _MOST_ARROWS = 16, 10
# So many levels of categories are named; the others show their names on hover.
_MOST_LEVELS = 30
_HEIGHT = 560
_NOWHERE = np.array([np.nan])


@dataclass(frozen=True, eq=False)
class ScoreMap:
    """The rows that are drawn.

    Attributes
    ----------
    coordinates : (k, n) array
    titles
        Of the k axes.
    colourings, shapes
        What ``colour`` chooses among; what ``shape`` does, after its first option, which is none.
    typical : (n,) mask or None
        The rows that ellipses are fitted to, if some are drawn only because they stand out.
    axes
        The components on the axes of the score plots: keys of the state, or fixed positions.
    """

    coordinates: Array
    titles: Sequence[str]
    samples: Catalogue
    colourings: Sequence[Colouring]
    shapes: Sequence[Colouring] = ()
    typical: Array | None = None
    axes: Sequence[str | int] = "xyz"

    def scores(self, new: Array | None = None, new_ids: Sequence[object] = ()) -> Chart:
        """The score plot, with the (k, m) coordinates of ``new`` rows over it."""
        groups = [self._group_names(by.groups) for by in self.colourings]
        marks: list[Any] = [self._points("xy"), Pick([[], self._ellipses()], "ellipses")]
        if new is not None:
            marks.append(self._new("xy", new, new_ids))
        return self._chart([*marks, Pick(groups, "colour"), Pick([[], self._names], "names")])

    def scores_3d(self, new: Array | None = None, new_ids: Sequence[object] = ()) -> Chart:
        """The rows on three components."""
        marks = [self._points("xyz"), None if new is None else self._new("xyz", new, new_ids)]
        return replace(self._chart(marks, "xyz"), equal=False)

    def along_rows(self, numbers: Array) -> Chart:
        """The only component against the rows' numbers."""
        coordinates, titles = np.vstack([numbers, self.coordinates]), ["Row", *self.titles]
        plane = replace(self, coordinates=coordinates, titles=titles, axes=(0, 1), shapes=())
        return replace(plane.points_alone(), equal=False)

    def points_alone(self) -> Chart:
        """The rows on two components, without ellipses or names."""
        return self._chart(self._points("xy"))

    def biplot(self, weights: Array, variables: Catalogue) -> Chart:
        """The rows, and the (k, p) ``weights`` of the columns with the largest loadings, as arrows.

        An arrow shows how a row would move if that preprocessed column alone rose by a round
        step, which the title states.
        """
        rows = self.coordinates[: min(len(weights), MOST_PAIRED), :: 1 + len(self.samples) // 500]
        # Among many columns, the weaker component always has the largest weights.
        loadings = weights[: len(rows)] * rows.std(axis=1, keepdims=True, dtype=float)
        count = _FEW_COLUMNS if len(variables) <= _FEW_COLUMNS else _MOST_ARROWS
        longest = farthest(loadings, count)
        x, y = in_pairs(weights, longest)
        reach = np.sqrt(np.quantile(squared_lengths(rows), 0.99, axis=-1))
        length = np.hypot(x, y).max(axis=-1)
        steps = _round_down(1.25 * np.where(reach > 0, reach, 1) / np.where(length > 0, length, 1))
        arrows = named_arrows((x * steps[..., None], y * steps[..., None]), longest, variables, INK)
        titles = [[f"Arrows: weights times {step:g}" for step in row] for row in steps]
        chart = self._chart([self._points("xy", faint=True), arrows])
        return replace(chart, title=Pick(titles, "x", "y"))

    def with_levels(self, levels: pd.DataFrame, under: Chart | None = None) -> Chart:
        """A point for each level, over the rows. ``levels`` is indexed by category and level."""
        at = np.ascontiguousarray(levels.to_numpy(float).T)
        categories, names = (levels.index.get_level_values(place) for place in (0, 1))
        whole = Catalogue("level", (f"{category}: {name}" for category, name in levels.index))
        texts = np.where(names.duplicated(keep=False), whole.short, shortened(map(str, names)))
        places: Any = self._places(self.coordinates, "xy")
        grey = Points(**places, colour=ZERO, items=self.samples.all)
        marks: list[Any] = [under.marks if under else grey]
        # Levels must not take the colours that stand for groups of rows.
        coloured = under is not None and any(by.groups for by in self.colourings)
        for layer in Colouring.of(pd.Series(categories)).layers:
            look: dict[str, Any] = {"symbol": layer.symbol, "opacity": 1}
            look["colour"] = INK if coloured else layer.colour
            x, y = (Pick(at, key, layer.rows) for key in "xy")
            marks.append(Points(x, y, size=12, name=layer.name, items=whole[layer.rows], **look))
        named = Pick(farthest(at, _MOST_LEVELS), "x", "y")
        x, y = (Pick(at, key, named) for key in "xy")
        chart = self._chart([*marks, Labels(x, y, Pick(texts.astype(object), named), colour=INK)])
        return chart if coloured else replace(chart, legend="")

    def _chart(self, marks: list[Any], keys: str = "xy") -> Chart:
        return Chart(
            marks,
            *component_axes(self.titles, self.axes[: len(keys)]),
            equal=True,
            height=_HEIGHT,
            legend=Pick([by.title for by in self.colourings], "colour"),
            crowd=len(self.samples),
        )

    def _places(self, coordinates: Array, keys: str, *rows: Array | Pick) -> dict[str, Pick]:
        return {key: Pick(coordinates, x, *rows) for key, x in zip(keys, self.axes, strict=False)}

    def _points(self, keys: str, *, faint: bool = False) -> list[Any]:
        def drawn(layer: Layer) -> list[Points]:
            places: Any = self._places(self.coordinates, keys, layer.rows)
            look: Any = {"colour": layer.colour, "opacity": 0.6 if faint else None}
            points = Points(**places, **look, items=self.samples[layer.rows], symbol=layer.symbol)
            if not self.shapes:
                return [replace(points, name=layer.name)]
            # The legend would show a group by the symbol of its first row.
            symbols = [layer.symbol, *(Pick(SYMBOLS, Pick(x, layer.rows)) for x in self._symbols)]
            own = Pick([layer.symbol, *["circle"] * len(self.shapes)], "shape")
            key = [_key(keys, layer.name, layer.colour, own)] if layer.name else []
            return [replace(points, symbol=Pick(symbols, "shape"), group=layer.name), *key]

        keys_of_shapes = [
            [
                _key(keys, _level(by, x), MUTED, symbol)
                for x, symbol in zip(by.layers, SYMBOLS, strict=False)
            ]
            for by in self.shapes
        ]
        by_colour = [[drawn(layer) for layer in by.layers] for by in self.colourings]
        return [Pick(by_colour, "colour"), Pick([[], *keys_of_shapes], "shape")]

    def _new(self, keys: str, new: Array, ids: Sequence[object]) -> Points:
        places: Any = self._places(new, keys)
        look: Any = {"colour": INK, "symbol": "x", "opacity": 1, "name": "new rows"}
        return Points(**places, **look, items=Catalogue("new", ids).all)

    def _ellipses(self) -> Pick:
        def outline(layer: Layer) -> Line | None:
            if len(rows := self._typical(layer)) < FEWEST_FOR_ELLIPSE:
                return None
            x, y = ellipses(self.coordinates[: self._paired, rows], _ELLIPSE_RADIUS)
            look: Any = {"colour": layer.colour, "group": layer.name, "width": 1.2, "fill": 0.08}
            return Line(Pick(x, self.axes[0]), Pick(compact(y), *self.axes[:2]), **look)

        return Pick([[outline(layer) for layer in by.groups] for by in self.colourings], "colour")

    def _group_names(self, groups: list[Layer]) -> list[Labels]:
        """Each beside the member of its group, outliers apart, that is farthest from the others."""
        members = {x: rows for x in groups if len(rows := self._typical(x)) >= FEWEST_FOR_ELLIPSE}
        members = {x: rows[:: 1 + len(rows) // _MOST_ANCHORS] for x, rows in members.items()}
        paired = self.coordinates[: self._paired]
        centres = {x: np.median(paired[:, rows], axis=1)[:, None] for x, rows in members.items()}
        names = []
        for layer, rows in members.items():
            gaps = {x: squared_lengths(paired[:, rows] - at) for x, at in centres.items()}
            own = gaps.pop(layer)
            inner = own <= np.quantile(own, _INNER, axis=-1, keepdims=True)
            apart = np.where(inner, np.min([*gaps.values()] or [own], axis=0), -1)
            row = Pick(rows[apart.argmax(axis=-1)][..., None], *self.axes[:2])
            x, y = self._places(self.coordinates, "xy", row).values()
            look: Any = {"bold": True, "colour": layer.colour, "group": layer.name}
            names.append(Labels(x, y, shortened([layer.name]), _GROUP_REACH, **look))
        return names

    @cached_property
    def _paired(self) -> int:
        """Groups have an outline and a name in the pairs among this many components."""
        count = sum(len(by.groups) for by in self.colourings)
        return int(np.clip(np.sqrt(_MOST_VERTICES / len(TURN) / max(count, 1)), 3, MOST_PAIRED))

    def _typical(self, layer: Layer) -> Array:
        return layer.rows if self.typical is None else layer.rows[self.typical[layer.rows]]

    @cached_property
    def _names(self) -> Pick:
        """The names of the rows, in their layers so that they hide with them."""
        outward = np.argsort(-np.square(self.coordinates).sum(axis=0), kind="stable")[:_MOST_NAMED]

        def named(layer: Layer) -> Labels:
            rows = outward[np.isin(outward, layer.rows)]
            x, y = self._places(self.coordinates, "xy", rows).values()
            texts = Pick(self.samples.short, rows)
            return Labels(x, y, texts, _NAME_REACH, colour=INK, group=layer.name)

        return Pick([[named(layer) for layer in by.layers] for by in self.colourings], "colour")

    @cached_property
    def _symbols(self) -> list[Array]:
        """For each of ``shapes``, each row's place in ``SYMBOLS``."""
        codes = np.zeros((len(self.shapes), len(self.samples)), int)
        for own, by in zip(codes, self.shapes, strict=True):
            for code, layer in enumerate(by.layers):
                own[layer.rows] = code
        return list(codes)


def can_shape(colouring: Colouring) -> bool:
    """Whether there is a symbol for each of its layers."""
    return bool(colouring.groups) and len(colouring.layers) <= len(SYMBOLS)


def _level(by: Colouring, layer: Layer) -> str:
    return f"{by.title}: {layer.name}" if by.title else layer.name


def _key(keys: str, name: str, colour: Any, symbol: Any) -> Points:
    """An entry in the legend alone."""
    places: Any = dict.fromkeys(keys, _NOWHERE)
    return Points(**places, name=name, colour=colour, symbol=symbol, opacity=1)


def _round_down(values: Array) -> Array:
    """Cut to two significant digits."""
    power = 10.0 ** (np.floor(np.log10(values)) - 1)
    return np.floor(values / power) * power
