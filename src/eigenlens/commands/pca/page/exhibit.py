"""The rows and columns that a page carries, which all its figures and tables share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.commands.pca.findings.associations import labels_by_variance
from eigenlens.commands.pca.settings import Settings
from eigenlens.core.typing import Array
from eigenlens.frames.join import is_numbering
from eigenlens.frames.pixels import picture_shape
from eigenlens.plot.chart import MOST_POINTS, Catalogue, compact
from eigenlens.plot.colouring import Colouring, can_colour
from eigenlens.plot.columns import spectrum_axis
from eigenlens.plot.outliers import drawn_rows, outermost
from eigenlens.plot.picks import Menu
from eigenlens.plot.plane import axis_titles
from eigenlens.plot.score_map import FEWEST_FOR_ELLIPSE, can_shape
from eigenlens.study.outliers import worst_first

# A page stays under 15 MB. Plotly takes 5, and base64 makes these bytes a third more.
_PAGE_BYTES, _ROW_BYTES, _LOADING_BYTES = 6_000_000, 3_300_000, 1_600_000
# What a row costs for its distances and for each label, and a column for its usual range.
_DISTANCE_BYTES, _LABEL_BYTES, _RANGE_BYTES = 24, 10, 16
_MOST_LABELS = 8
# Up to this many samples are named until the reader says otherwise.
_FEW_SAMPLES = 45


@dataclass(frozen=True, eq=False)
class Outliers:
    """Every row's score distance and orthogonal distance, (n, 2), and their limits.

    They are ``excluded`` if the fit left out those beyond a limit.
    """

    distances: Array
    limits: tuple[float, float]
    excluded: bool = False

    @cached_property
    def worst(self) -> Array:
        """The rows beyond a limit, worst first."""
        return worst_first(self.distances, self.limits)


@dataclass(frozen=True, eq=False)
class Exhibit:
    """A fit, and as much of its table as a page has room for.

    ``loadings`` are variables by components, where a method has them.
    """

    model: Any
    settings: Settings
    values: pd.DataFrame
    all_labels: pd.DataFrame
    scores: pd.DataFrame
    shares: Array
    loadings: pd.DataFrame | None
    associations: pd.DataFrame | None
    outliers: Outliers | None

    @property
    def kept(self) -> int:
        """How many of the components are the model's."""
        return int(self.model.n_components_)

    @property
    def flagged(self) -> Array:
        """The rows of the table that are beyond a limit, worst first."""
        return self.outliers.worst if self.outliers else np.zeros(0, int)

    @cached_property
    def _drawn(self) -> tuple[Array, Array]:
        room = _ROW_BYTES // self._row_bytes
        flagged = self.flagged[: 3 * room // 4]
        always = np.r_[flagged, outermost(self.scores.to_numpy()[:, : self.kept])]
        return drawn_rows(len(self.scores), min(MOST_POINTS, room - len(flagged)), always)

    @property
    def rows(self) -> Array:
        """The rows of the table that the page carries, ascending."""
        return self._drawn[0]

    @cached_property
    def typical(self) -> Array:
        """Which of the carried rows stand for the data that was fitted."""
        if self.outliers and self.outliers.excluded:
            return self._drawn[1] & ~np.isin(self.rows, self.flagged)
        return self._drawn[1]

    @cached_property
    def sampling(self) -> str:
        """Which rows the page carries, if not all."""
        if len(self.rows) == len(self.scores):
            return ""
        kept, flagged = np.isin(self.flagged, self.rows).sum(), len(self.flagged)
        which = f"all {flagged:,}" if kept == flagged else f"the {kept:,} worst of the {flagged:,}"
        also = f", with {which} that are flagged" if flagged else ", with the farthest"
        return f"A random {self._drawn[1].sum():,} of {len(self.scores):,} rows are shown{also}."

    @cached_property
    def samples(self) -> Catalogue:
        return Catalogue("sample", self.scores.index[self.rows])

    @cached_property
    def variables(self) -> Catalogue:
        names = self.values.columns if self.loadings is None else self.loadings.index
        return Catalogue("variable", names)

    @cached_property
    def coordinates(self) -> Array:
        """The (k, n) scores of the carried rows."""
        return compact(self.scores.to_numpy()[self.rows].T)

    @cached_property
    def weights(self) -> Array:
        """The (k, p) loadings, of as many components as there is room for."""
        if self.loadings is None:
            return np.zeros((0, len(self.variables)))
        room = max(_LOADING_BYTES // (4 * len(self.loadings)), 2)
        return compact(self.loadings.to_numpy()[:, :room].T)

    @cached_property
    def titles(self) -> list[str]:
        return axis_titles(self.scores.columns, self.shares)

    @cached_property
    def labels(self) -> pd.DataFrame:
        """The labels of the carried rows: groups first, and then the most strongly associated."""
        labels = self.all_labels.iloc[self.rows]
        tested = [] if self.associations is None else labels_by_variance(self.associations)
        if (relations := getattr(self.model, "relations_", None)) is not None:
            tested += list(relations.iloc[:, :2].sum(axis=1).sort_values(ascending=False).index)
        # What was adjusted for is not tested, and comes second.
        order = [*tested[:1], *self.settings.adjust, *tested[1:], *labels]

        def rank(name: Any) -> tuple[bool, bool, int]:
            cells = labels[name]
            return not can_colour(cells), cells.dtype.kind in "iufM", order.index(name)

        return labels[sorted(labels, key=rank)[:_MOST_LABELS]]

    @property
    def spare_bytes(self) -> int:
        """What is left for explanations and values."""
        columns = len(self.variables) * (_RANGE_BYTES + _name_bytes(self.variables.names))
        return _PAGE_BYTES - len(self.rows) * self._row_bytes - self.weights.nbytes - columns

    @cached_property
    def colourings(self) -> dict[str, Colouring]:
        """By each label that can colour the rows."""
        order = self.settings.order
        return {
            str(name): Colouring.of(cells.rename(str(name)), order.get(name, ()))
            for name, cells in self.labels.items()
            if can_colour(cells)
        }

    @cached_property
    def shapes(self) -> dict[str, Colouring]:
        """By each label that can shape the points, if another can colour them."""
        shapes = {name: by for name, by in self.colourings.items() if can_shape(by)}
        return shapes if len(self.colourings) > 1 else {}

    @cached_property
    def along(self) -> pd.Series | None:
        """The variables' places, if they are a spectrum."""
        return None if self.loadings is None or self.picture else spectrum_axis(self.loadings)

    @cached_property
    def picture(self) -> tuple[int, ...] | None:
        """The shape of a row, if the rows are pictures."""
        return picture_shape(self.values.columns)

    def menus(self, *keys: str) -> list[Menu]:
        """The controls of these parts of the state, as far as they have any effect."""
        names, last = list(self.scores.columns), self.scores.shape[1] - 1
        named = len(self.scores) <= _FEW_SAMPLES and not is_numbering(self.scores.index)
        menus = [
            *(Menu(key, f"{key} axis", names, min(place, last)) for place, key in enumerate("xyz")),
            Menu("colour", "Colour", [*self.colourings, "none"], follows="variable"),
            Menu("names", "Names", default=int(named)),
        ]
        if self.shapes:
            menus.insert(4, Menu("shape", "Shape", ["as the colour", *self.shapes]))
        groups = [group for by in self.colourings.values() for group in by.groups]
        if any(len(group.rows) >= FEWEST_FOR_ELLIPSE for group in groups):
            menus.append(Menu("ellipses", "Ellipses", default=1))
        return [menu for menu in menus if menu.key in keys]

    @cached_property
    def _row_bytes(self) -> int:
        labels = self.all_labels.iloc[:100]
        # A label that differs in each row is stored as text.
        texts = sorted(_name_bytes(x) for _, x in labels.items() if not can_colour(x))
        labelled = _LABEL_BYTES * min(labels.shape[1], _MOST_LABELS) + sum(texts[-_MOST_LABELS:])
        own = _name_bytes(self.scores.index[-100:]) + 4 * self.scores.shape[1]
        return own + labelled + _DISTANCE_BYTES


def _name_bytes(names: Any) -> int:
    """About what one of these names takes, with its shortened or escaped form."""
    return 3 + int(1.5 * np.mean([len(ascii(str(name))) for name in names[:100]]))
