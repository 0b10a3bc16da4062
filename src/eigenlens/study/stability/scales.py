"""Learning a recipe's column scales again, for many resamples at once."""

import numpy as np

from eigenlens.core.typing import Array
from eigenlens.stats.quantiles import column_quantiles
from eigenlens.stats.recipe import SCALE_POWERS, Recipe
from eigenlens.study.groups import membership
from eigenlens.study.stability.resamples import Resamples

# Tables up to this many cells are sorted anew for each resample.
_SORTED_CELLS = 30_000
# A resample's variance below this many roundings of the table's means a constant column.
_CONSTANT_ROUNDINGS = 100
# The slope of a column's quantile function is measured this far either side of a quartile.
_SLOPE_SPAN = 0.1
_QUARTILES = np.array([0.25, 0.75])


class Scales:
    """Each resample's column gains, relative to those of the sampled rows.

    Attributes
    ----------
    method : {"exact", "influence", "fixed"}
        A large table's IQRs follow their influence function, and its ranges stay fixed.
    """

    def __init__(self, values: Array, drawn: Resamples, recipe: Recipe) -> None:
        self.values, self.units, self.scaling = values, drawn.units, recipe.scaling
        self.method = "exact"
        self.influence: Array | None = None
        if not recipe.scales:
            return
        self.variances = np.einsum("ij,ij->j", values, values) / len(values)
        self.variances -= values.mean(axis=0) ** 2
        self.variances *= len(values) / (len(values) - 1)
        self.by_spread = recipe.columns.zero_iqr
        if self.scaling in ("iqr", "range") and values.size <= _SORTED_CELLS:
            self.widths = self._widths(values)
        elif self.scaling == "iqr":
            self.influence = _iqr_influence(values, drawn.units)
            self.method = "influence"
        elif self.scaling == "range":
            self.method = "fixed"

    def gains(self, counts: Array, variances: Array) -> Array:
        """Shape (resamples, columns), from the units' counts and the resamples' variances."""
        if not SCALE_POWERS[self.scaling] or self.method == "fixed":
            return np.ones_like(variances)
        rounding = _CONSTANT_ROUNDINGS * np.finfo(variances.dtype).eps
        varies = (variances > rounding * self.variances) & (self.variances > 0)
        by_spread = np.sqrt(self.variances / np.where(varies, variances, np.inf))
        if self.scaling in ("standardize", "pareto"):
            return np.asarray(by_spread ** SCALE_POWERS[self.scaling])
        if self.influence is not None:
            by_width = np.exp((1 - counts).astype(self.influence.dtype) @ self.influence)
        else:
            widths = self._widths(self._resampled(counts)).reshape(variances.shape)
            by_width = self.widths / np.where(widths > 0, widths, np.inf)
        return np.where(self.by_spread | (by_width == 0), by_spread, by_width * varies)

    def _resampled(self, counts: Array) -> Array:
        """The resamples side by side. Groups make their lengths differ, so NaN pads them."""
        repeats = counts.astype(int)[:, self.units]
        lengths = repeats.sum(axis=1, keepdims=True)
        repeats = np.hstack([repeats, lengths.max() - lengths])
        rows = np.tile(np.arange(repeats.shape[1]), len(repeats)).repeat(repeats.ravel())
        padded = np.vstack([self.values, np.full(self.values.shape[1], np.nan)])
        return padded[rows.reshape(len(repeats), -1).T].reshape(lengths.max(), -1)

    def _widths(self, values: Array) -> Array:
        if self.scaling == "range":
            return np.asarray(np.fmax.reduce(values) - np.fmin.reduce(values))
        return np.asarray(np.diff(column_quantiles(values, _QUARTILES.tolist()), axis=0)[0])


def _iqr_influence(values: Array, units: Array) -> Array:
    """How much one more draw of each unit moves each column's log IQR (Bahadur, 1966)."""
    levels = _QUARTILES + _SLOPE_SPAN * np.array([[-1], [0], [1]])
    before, at, after = column_quantiles(values, levels.ravel().tolist()).reshape(3, 2, -1)
    width = at[1] - at[0]
    slopes = (after - before) / (2 * _SLOPE_SPAN * np.where(width > 0, width, np.inf))
    slopes = slopes.astype(values.dtype)
    influence = (values > at[1]) * slopes[1]
    influence -= (values > at[0]) * slopes[0]
    influence -= influence.mean(axis=0)
    return np.asarray(membership(units).T.astype(influence.dtype) @ influence) / len(units)
