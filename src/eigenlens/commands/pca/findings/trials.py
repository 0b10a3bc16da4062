"""Trying a change before a finding recommends it, or calls its absence a risk."""

from dataclasses import dataclass
from functools import cached_property
from warnings import catch_warnings

import numpy as np
import pandas as pd

from eigenlens.commands.pca.studies import Studies
from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.models.applied import AppliedModel
from eigenlens.models.pca import PCA
from eigenlens.models.probabilistic import ProbabilisticPCA
from eigenlens.sources.sampling import random_positions

# A trial sees at most this many cells, but no fewer rows.
_MOST_CELLS, _FEWEST_ROWS = 1_000_000, 50
#: Two fits tell the same story while their scores correlate this well.
SAME = 0.9


@dataclass(frozen=True, eq=False)
class Trials:
    """Fits of a random part of the table, or of all of a small one."""

    studies: Studies

    @cached_property
    def rows(self) -> Array:
        """The positions of the rows that take part."""
        count, width = self.studies.table.values.shape
        return random_positions(count, max(_MOST_CELLS // width, _FEWEST_ROWS))

    @cached_property
    def cells(self) -> Array:
        """Those rows, as stored."""
        return np.asarray(self.studies.table.values.iloc[self.rows].to_numpy(float))

    @cached_property
    def lowest(self) -> float:
        """Their lowest cell."""
        return float(np.nanmin(self.cells))

    @cached_property
    def own(self) -> Array:
        """Their scores under the model."""
        return np.asarray(self.studies.reading.scores.to_numpy(float)[self.rows])

    def scores(self, recipe: str, count: int, kept: Array | slice = slice(None)) -> Array | None:
        """The scores of the ``kept`` rows under another recipe; None if it cannot be applied."""
        fit = self.fit(recipe, count, kept)
        return None if fit is None else fit.scores()

    def fit(self, recipe: str, count: int, kept: Array | slice) -> AppliedModel | None:
        """A model of the ``kept`` rows; None if the recipe cannot be applied to them."""
        cells = self.cells[kept]
        complete = not np.isnan(cells).any()
        model = (PCA if complete else ProbabilisticPCA)(min(count, *cells.shape), preprocess=recipe)
        try:
            with catch_warnings(action="ignore"):
                return AppliedModel.of(model.fit(cells), cells, complete=complete)
        except InputError:
            return None

    def changed_without(self, rows: Array) -> bool:
        """Whether a component that is read loses its meaning once these rows are left out."""
        kept, count = ~np.isin(self.rows, rows), self.studies.read
        if len(self.rows) < len(self.studies.table.values):
            return True
        # One more than is read, so that components that merely swap places are found again.
        other = self.scores(self.studies.settings.recipe, count + 1, kept)
        return other is None or self.changed_in(other, kept)

    def changed_in(self, other: Array, kept: Array | slice = slice(None)) -> bool:
        """Whether a component that is read is not among these ``other`` scores."""
        links = correlations(self.own[kept, : self.studies.read], other)
        return bool(links.max(axis=1).min() < SAME)


def correlations(first: Array, second: Array) -> Array:
    """The absolute correlation of each column of one with each of the other; 0 for a constant."""
    both = pd.DataFrame(np.column_stack([first, second])).corr().abs().fillna(0).to_numpy()
    count = 1 if first.ndim == 1 else first.shape[1]
    return np.asarray(both[:count, count:])
