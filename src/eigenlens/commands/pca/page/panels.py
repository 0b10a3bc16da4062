"""What a page says about a chosen sample or variable, and its tables of them all."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.commands.pca.page.exhibit import Exhibit
from eigenlens.core.linalg import safe_divide
from eigenlens.core.typing import Array
from eigenlens.plot.chart import Shade, compact
from eigenlens.plot.colouring import Colouring
from eigenlens.plot.picks import Pick, slots
from eigenlens.plot.score_map import ScoreMap
from eigenlens.report.content import Column, Facts, Listing, Section
from eigenlens.sources.sampling import random_positions
from eigenlens.stats.quantiles import column_quantiles
from eigenlens.study.outliers import ROW_KINDS, distance_parts, row_kinds, signed_shares

# A sample is explained by this many variables, each of which takes about this many bytes.
_CAUSES, _CAUSE_BYTES = 8, 10
# Explanations and usual ranges read at most this many cells of the table.
_EXPLAINED_CELLS, _RANGE_CELLS, _RANGE_ROWS = 5_000_000, 2_000_000, (30, 5000)
_USUAL = (0.025, 0.5, 0.975)
_SHOWN_COMPONENTS = 5
# In the order of ``ROW_KINDS``.
_VERDICTS = (
    "Within both limits.",
    "Unusual: it follows the common pattern, but to an extreme.",
    "Unusual: it breaks the common pattern.",
    "Unusual: it is extreme, and breaks the common pattern.",
)


class Page(Exhibit):
    """An exhibit, with explanations of as many samples and values of as many variables as fit."""

    @cached_property
    def plane(self) -> ScoreMap:
        """The carried rows on the components, under each option of ``menus``."""
        plain = [Colouring.plain(len(self.rows), *colour) for colour in ((), (self.shade,))]
        styles = [*self.colourings.values(), *plain], list(self.shapes.values())
        return ScoreMap(self.coordinates, self.titles, self.samples, *styles, self.typical)

    @cached_property
    def shade(self) -> Shade:
        """The samples coloured by the chosen variable, over its usual range."""
        cells = self._cells(self.rows, self._coloured)
        low, _, high = (Pick(row, "variable") for row in self._usual)
        values = Pick(compact(cells.T), Pick(self._colour_slots, "variable"))
        return Shade(values, Pick(self.variables.short, "variable"), low=low, high=high)

    def tables(self) -> Section:
        """Scores and loadings."""
        samples, variables = self.samples, self.variables
        columns = [Column("Sample", samples.names, "text"), *self._by_sample(None)]
        whole = f" {self.sampling} scores.csv has them all." if self.sampling else ""
        blocks = [Listing("scores", columns, samples.all, f"Scores. A heading sorts.{whole}")]
        if self.loadings is not None:
            columns = [Column("Variable", variables.names, "text"), *self._by_variable(None)]
            cut = len(self.weights) < self.kept
            caption = "Loadings." + " loadings.csv has the later components too." * cut
            blocks.append(Listing("loadings", columns, variables.all, caption))
        return Section("Tables", blocks)

    def unusual(self) -> list[Listing]:
        """The table of the samples beyond a limit, worst first, if there are any."""
        rows = self.flagged[np.isin(self.flagged, self.rows)]
        if not len(rows):
            return []
        places = np.searchsorted(self.rows, rows)
        cause = Pick(self._explanation[0][:, 0], Pick(self._explained_slots, places))
        columns = [
            Column("Sample", Pick(self.samples.names, places), "text"),
            Column("Times the limit", compact(self._excess[places])),
            Column("Kind", Pick(ROW_KINDS, self._kinds[places]), "text"),
            Column("Main cause", Pick(self.variables.names, cause), "text"),
        ]
        return [Listing("unusual-samples", columns, self.samples[places], "The unusual samples.")]

    def about_sample(self) -> Section:
        """Its labels, scores and distances, and the variables that put it where it is."""
        count = len(self._explained)
        facts = _chosen(self._by_sample(_SHOWN_COMPONENTS), "sample")
        if self.outliers:
            facts.insert(0, Column("", Pick(_VERDICTS, Pick(self._kinds, "sample"))))
        if count < len(explained := self._explained_slots):
            text = f"This page has room to explain only the {count:,} most unusual samples."
            facts.append(Column("", Pick(["", text], Pick(explained < 0, "sample"))))
        causes = [self._causes(Pick(explained, "sample"))] if len(self._measured) else []
        return Section("Sample", [Facts(facts), *causes], self.samples)

    def about_variable(self) -> Section:
        """Its loadings and usual range."""
        texts = [
            "Its values can colour the scores.",
            f"This page holds the values of only {len(self._coloured):,} variables, those with the "
            "largest loadings, so this one cannot colour the scores.",
        ]
        facts = [
            Column("", Pick(texts, Pick(self._colour_slots < 0, "variable"))),
            Column("In this sample", Pick(self.shade.values, "sample"), "exact"),
            *_chosen([*self._ranges(), *self._by_variable(_SHOWN_COMPONENTS)], "variable"),
        ]
        return Section("Variable", [Facts(facts)], self.variables)

    def _causes(self, slot: Pick) -> Listing:
        variables, values, shares = (Pick(each, slot) for each in self._explanation)
        columns = [
            Column("Variable", Pick(self.variables.names, variables), "text"),
            Column("Value", values),
            *_chosen(self._ranges()[1:], variables),
            Column("Share", shares, "share"),
        ]
        caption = "The variables that are farthest from their medians, for their usual range."
        if self.outliers:
            caption = "The variables that put it farthest out, by their share of its T² and SPE."
        caption += " Values are as adjusted." * bool(self.settings.adjust)
        caption += " 95% of the samples lie between Low and High."
        return Listing("causes", columns, self.variables[variables], caption)

    @cached_property
    def _explanation(self) -> tuple[Array, Array, Array]:
        """For each explained sample its leading variables, their values and their shares."""
        rows = self.rows[self._explained]
        frame = self.values.iloc[rows] if len(rows) < len(self.values) else self.values
        cells = self._cells(rows, np.arange(len(self._measured)))
        if self.outliers:
            parts = distance_parts(self.model, frame, self.outliers.limits)
        else:
            low, median, high = self._usual[:, self._measured].astype(float)
            parts = np.nan_to_num(safe_divide(cells - median, high - low))
        count = min(_CAUSES, parts.shape[1])
        shares = np.abs(signed_shares(parts))
        top = np.argpartition(-shares, count - 1, axis=1)[:, :count]
        top = np.take_along_axis(top, np.argsort(-np.take_along_axis(shares, top, 1), 1), 1)
        cells, shares = (compact(np.take_along_axis(each, top, 1)) for each in (cells, shares))
        return self._measured[top], cells, shares

    def _ranges(self) -> list[Column]:
        low, median, high = self._usual
        return [Column("Median", median), Column("Low", low), Column("High", high)]

    def _by_sample(self, components: int | None) -> list[Column]:
        columns = [*self._thumbnails, *(_label(str(x), y) for x, y in self.labels.items())]
        for place, name in enumerate(self.scores.columns[: self.kept][:components]):
            columns.append(Column(name, Pick(self.coordinates, place)))
        if self.outliers:
            distances = compact(self.outliers.distances[self.rows].T)
            for place, name in enumerate(("Score distance", "Orthogonal distance")):
                columns.append(Column(name, Pick(distances, place)))
        return columns

    def _by_variable(self, components: int | None) -> list[Column]:
        weights, names = self.weights[: self.kept], self.scores.columns
        return [Column(names[i], Pick(weights, i)) for i in range(len(weights[:components]))]

    @cached_property
    def _thumbnails(self) -> list[Column]:
        if not self.picture:
            return []
        from eigenlens.commands.pca.page.pictures import thumbnails

        return [thumbnails(self, self.picture)]

    @cached_property
    def _kinds(self) -> Array:
        assert self.outliers
        return row_kinds(self.outliers.distances[self.rows], self.outliers.limits)

    @cached_property
    def _numbers(self) -> pd.DataFrame:
        values = self.values
        return values.select_dtypes("number") if self.settings.method == "mixed" else values

    @cached_property
    def _measured(self) -> Array:
        """The place of each numeric column among the variables, of which levels are some."""
        if self._numbers is self.values:
            return np.arange(self._numbers.shape[1])
        return pd.Index(self.variables.names).get_indexer(self._numbers.columns.astype(str))

    def _cells(self, rows: Array, columns: Array) -> Array:
        frame = self._numbers
        frame = frame if len(columns) == frame.shape[1] else frame.iloc[:, columns]
        return (frame if len(rows) == len(frame) else frame.iloc[rows]).to_numpy(float)

    @cached_property
    def _usual(self) -> Array:
        """The low end, median and high end of each variable, shaped (3, variables)."""
        rows, width = self.rows[self.typical], len(self._measured)
        count = int(np.clip(_RANGE_CELLS / (width or 1), *_RANGE_ROWS))
        cells = self._cells(rows[random_positions(len(rows), count)], np.arange(width))
        usual = np.full((3, len(self.variables)), np.nan)
        usual[:, self._measured] = column_quantiles(cells, _USUAL)
        return compact(usual)

    @cached_property
    def _excess(self) -> Array:
        """How unusual each carried row is."""
        if self.outliers is None:
            return np.square(self.coordinates.astype(float)).sum(axis=0)
        distances, limits = self.outliers.distances[self.rows], self.outliers.limits
        return safe_divide(distances, np.array(limits)).max(axis=1)

    @cached_property
    def _explained_slots(self) -> Array:
        return slots(self._explained, len(self.rows))

    @cached_property
    def _explained(self) -> Array:
        """Which of the carried rows are explained, ascending: the most unusual."""
        room = int(0.7 * self.spare_bytes) // (_CAUSES * _CAUSE_BYTES)
        count = max(min(room, _EXPLAINED_CELLS // (len(self._measured) or 1)), _RANGE_ROWS[0])
        return np.sort(np.argsort(-self._excess, kind="stable")[:count])

    @cached_property
    def _coloured(self) -> Array:
        """The numeric columns whose values are carried, ascending: those with large loadings."""
        spare = self.spare_bytes - len(self._explained) * _CAUSES * _CAUSE_BYTES
        count = max(spare // (4 * len(self.rows)), 1)
        sizes = np.abs(self.weights).max(axis=0, initial=0)[self._measured]
        return np.sort(np.argsort(-sizes, kind="stable")[:count])

    @cached_property
    def _colour_slots(self) -> Array:
        return slots(self._measured[self._coloured], len(self.variables))


def _chosen(columns: list[Column], key: Any) -> list[Column]:
    return [Column(x.title, Pick(x.values, key), x.form) for x in columns]


def _label(name: str, cells: pd.Series) -> Column:
    if cells.dtype.kind in "iuf":
        return Column(name, cells.to_numpy(float, na_value=np.nan), "exact")
    codes, levels = pd.factorize(cells)
    texts = np.array([*levels.astype(str), ""], object)
    return Column(name, Pick(texts, codes % len(texts)), "text")
