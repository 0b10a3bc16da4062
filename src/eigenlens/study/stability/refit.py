"""Fitting the recipe and the components again on many resamples, by stacked linear algebra.

A resample is a set of row weights, so no row is copied. Its covariance ``C*`` is applied to the
table's own leading axes. When only a share of the rows takes part, the table's covariance is
moved by ``sqrt(share) (C* − C_sample)``, which is the error of the whole table's size.
"""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from eigenlens.core.errors import ConvergenceError
from eigenlens.core.linalg import descending_eigh, safe_divide
from eigenlens.core.threads import ordered_map, parallel, single_blas
from eigenlens.core.typing import Array, Tile
from eigenlens.core.wording import percent
from eigenlens.models.applied import AppliedModel
from eigenlens.solvers.lanczos import Eigenpairs, block_krylov
from eigenlens.sources.products import squared
from eigenlens.sources.sampling import take
from eigenlens.stats.quantiles import column_quantiles
from eigenlens.stats.recipe import SCALE_POWERS
from eigenlens.study.effects import membership
from eigenlens.study.stability.resamples import (
    LARGE_CELLS,
    NARROW,
    Resamples,
    axes_needed,
    fit_for_resampling,
)

Result = TypeVar("Result")

#: Variances below this share of the largest are rounding.
NULL = 1e-14
# A batch's stacked arrays hold about this many numbers each, to stay in cache; but enough vectors
# for a product with the rows to near its peak.
_BATCH_CELLS, _BATCH_VECTORS = 2**17, 64
# A large table is multiplied in float32, whose rounding is far below sampling error unless the
# variances span more than this ratio.
_SINGLE_SPAN = 1e4
# Spare axes often lie in flat noise, where an exact solve is slow. This accuracy is enough.
_ROUGH = 0.02
# Tables up to this many cells are sorted anew for each resample's IQRs and ranges.
_SORTED_CELLS = 30_000
# A resample's variance below this many roundings of the table's means a constant column.
_CONSTANT_ROUNDINGS = 100
# The slope of a column's quantile function is measured this far either side of a quartile.
_QUARTILES, _SLOPE_SPAN = np.array([0.25, 0.75]), 0.1
_APPROXIMATE_SCALES = {
    "iqr": "each resample's IQRs come from its counts around the table's quartiles",
    "range": "the columns' ranges were kept as they are in the whole table",
}


@dataclass(frozen=True, eq=False)
class Refits:
    """A batch of b resamples, each with m ``variances`` and (m, p) ``axes`` of arbitrary sign.

    ``along`` is a resample's (m, m) covariance along the table's own axes, and ``gains`` what its
    recipe multiplies the table's preprocessed columns by.
    """

    variances: Array
    axes: Array
    along: Array
    gains: Array
    counts: Array


class Refitter:
    """Copies out the drawn rows of a fit, over its ``unit``, and refits resamples of them.

    ``leading`` is the fit that the ``spectrum`` and the ``axes`` come from, and ``observed`` each
    column's share of cells that are not missing.
    """

    def __init__(self, fit: AppliedModel, k: int, drawn: Resamples) -> None:
        source, self.leading, unit = fit.source, fit, fit.source.unit
        values, self.observed = _sampled_rows(fit, drawn.rows, k)
        self.row_notes = _row_notes(fit, len(values), 1 - self.observed.mean())
        self.recipe, self.centers = source.recipe, source.recipe.centers
        if source.missing:
            # Only the filled rows have axes beyond the model's, and they bring their own error.
            self.leading = fit_for_resampling(values, k, "center" if self.centers else "uncentered")
            drawn, unit = replace(drawn, share=1.0), 1.0
        count = axes_needed(source.kept_shape, k)
        variances, axes = _with_spare_axes(self.leading, count)
        self.spectrum = variances / unit**2
        self.total = self.leading.model.total_variance_ / unit**2
        if variances[0] >= _SINGLE_SPAN * variances[count - 1]:
            values = values.astype(float, copy=False)
        self.values, self.drawn = values, drawn
        self.variances, self.axes = self.spectrum[:count], axes.astype(values.dtype)
        self.narrow = len(axes) == values.shape[1] <= NARROW
        if self.narrow:
            self.unit_sums = _unit_sums(values, drawn.units)
        else:
            self.squares = values * values if self.recipe.scales else None
        self.sorts = values.size <= _SORTED_CELLS
        rough = None if self.sorts else _APPROXIMATE_SCALES.get(self.recipe.scaling)
        self.scale_notes = [f'Under "{self.recipe}", {rough}.'] if rough else []
        with np.errstate(all="ignore"):
            self.unmoved = self._apply(np.ones_like(drawn.counts[:1]))[0]

    def each(
        self, digest: Callable[[Refits], Result], description: str
    ) -> AbstractContextManager[Iterable[Result]]:
        """``digest`` of each batch of resamples, in order."""
        counts = self.drawn.counts
        longest = self.values.shape[1] if self.narrow else max(self.values.shape)
        size = max(max(_BATCH_CELLS // longest, _BATCH_VECTORS) // len(self.axes), 1)
        batches = [counts[start : start + size] for start in range(0, len(counts), size)]
        return parallel(lambda batch: digest(self._refit(batch)), batches, description)

    def _refit(self, counts: Array) -> Refits:
        images, gains = self._apply(counts)
        images -= self.unmoved
        images *= np.sqrt(self.drawn.share)
        images += self.axes * self.variances[:, None]
        along = _times(images, self.axes.T).astype(float, copy=False)
        variances, rotations = descending_eigh(along)
        if len(self.axes) == self.axes.shape[1]:
            return Refits(variances, _times(rotations, self.axes), along, gains, counts)
        # One step of subspace iteration: C V (Vᵀ C V)^(-1/2) holds the loadings, up to a rotation.
        rotations *= _inverse_roots(variances)[..., None]
        variances, second = descending_eigh(rotations @ (images @ images.mT) @ rotations.mT)
        second *= _inverse_roots(variances)[..., None]
        return Refits(
            variances, (second @ rotations).astype(images.dtype) @ images, along, gains, counts
        )

    def _apply(self, counts: Array) -> tuple[Array, Array]:
        """Each resample's covariance times the axes, and its gains."""
        return self._by_moments(counts) if self.narrow else self._by_rows(counts)

    def _by_moments(self, counts: Array) -> tuple[Array, Array]:
        """From the units' sums of products."""
        side = self.values.shape[1] + 1
        sums = (counts @ self.unit_sums).reshape(-1, side, side)
        weight, first, scatter = sums[:, :1, :1], sums[:, :1, 1:], sums[:, 1:, 1:]
        if self.centers:
            scatter = scatter - first.mT * first / weight
        covariance = scatter / np.maximum(weight - 1, 1)
        gains = self._gains(counts, np.diagonal(covariance, axis1=1, axis2=2))
        return (self.axes * gains[:, None]) @ covariance * gains[:, None], gains

    def _by_rows(self, counts: Array) -> tuple[Array, Array]:
        """From two products with the rows, shared by the whole batch."""
        values = self.values
        weights = counts.astype(values.dtype)[:, self.drawn.units]
        total = weights.sum(axis=1, keepdims=True)
        divisor = np.maximum(total - 1, 1)
        if self.squares is None:
            gains = np.ones((len(counts), values.shape[1]), values.dtype)
            scores = (self.axes @ values.T)[None]
        else:
            variances = (weights @ self.squares - (weights @ values) ** 2 / total) / divisor
            gains = self._gains(counts, variances).astype(values.dtype, copy=False)
            scores = _times(self.axes * gains[:, None], values.T)
        if self.centers:
            scores = scores - scores @ (weights / total)[..., None]
        images = _times(scores * (weights / divisor)[:, None], values)
        images *= gains[:, None]
        return images, gains

    def _gains(self, counts: Array, variances: Array) -> Array:
        """The table's column scales over those of the resamples, which have these variances."""
        scaling = self.recipe.scaling
        if not self.recipe.scales or (scaling == "range" and not self.sorts):
            return np.ones_like(variances)
        own = self._column_variances
        varies = (variances > _CONSTANT_ROUNDINGS * np.finfo(variances.dtype).eps * own) & (own > 0)
        by_spread = np.sqrt(own / np.where(varies, variances, np.inf))
        if scaling not in _APPROXIMATE_SCALES:
            return by_spread ** SCALE_POWERS[scaling]
        if self.sorts:
            repeats = counts.astype(int)[:, self.drawn.units]
            widths = np.array([self._widths(self.values.repeat(x, axis=0)) for x in repeats])
            by_width = safe_divide(self._widths(self.values), widths)
        else:
            by_width = np.exp((1 - counts).astype(self.values.dtype) @ self._iqr_influence)
        spread = self.recipe.columns.zero_iqr | (by_width == 0)
        return np.where(spread, by_spread, by_width * varies)

    def _widths(self, rows: Array) -> Array:
        if self.recipe.scaling == "range":
            return np.ptp(rows, axis=0)
        return np.diff(column_quantiles(rows, _QUARTILES.tolist()), axis=0)[0]

    @cached_property
    def _column_variances(self) -> Array:
        values, rows = self.values, len(self.values)
        squares = np.einsum("ij,ij->j", values, values) - rows * values.mean(axis=0) ** 2
        return squares / (rows - 1)

    @cached_property
    def _iqr_influence(self) -> Array:
        """How much one more draw of each unit moves each column's log IQR (Bahadur, 1966)."""
        values, levels = self.values, _QUARTILES + _SLOPE_SPAN * np.array([[-1], [0], [1]])
        before, at, after = column_quantiles(values, levels.ravel().tolist()).reshape(3, 2, -1)
        slopes = safe_divide(after - before, 2 * _SLOPE_SPAN * (at[1] - at[0])).astype(values.dtype)
        influence = (values > at[1]) * slopes[1]
        influence -= (values > at[0]) * slopes[0]
        influence -= influence.mean(axis=0)
        return membership(self.drawn.units).T.astype(values.dtype) @ influence / len(values)


def _sampled_rows(fit: AppliedModel, rows: Array, k: int) -> tuple[Array, Array]:
    """These rows, preprocessed, complete and over ``unit``; and each column's observed fraction.

    A missing cell takes the model's expected value, which has no residual. The observed residuals
    are inflated to make up for that, so that the noise keeps its variance.
    """
    source, unit, variances = fit.source, fit.source.unit, fit.model.explained_variance_[:k]
    large = source.shape[1] > NARROW and len(rows) * source.shape[1] > LARGE_CELLS
    dtype = np.float32 if large and variances[0] < _SINGLE_SPAN * variances[-1] else np.float64

    def prepare(tile: Tile) -> Array:
        block = source.preprocess(tile)
        block /= unit
        return block if source.missing else block.astype(dtype, copy=False)

    values = take(source, rows, prepare, source.tile_size(64))
    if not source.missing:
        return values, np.ones(source.width)
    observed = np.maximum(np.count_nonzero(~np.isnan(values), axis=0), 1) / len(rows)
    blocks = np.array_split(values, -(-len(rows) // fit.tile_size))
    values = np.vstack(
        ordered_map(lambda block: fit.filled(block * unit) / unit, blocks), dtype=dtype
    )
    components = fit.components.astype(dtype)
    residuals = values - (values @ components.T) @ components
    residuals *= observed**-0.5 - 1
    values += residuals
    return values, observed


def _with_spare_axes(fit: AppliedModel, count: int) -> tuple[Array, Array]:
    """At least ``count`` variances, and ``count`` axes. Those that the model lacks are rough."""
    variances, axes = fit.model.explained_variance_, fit.components[:count]
    if len(axes) < count:
        squared_unit = fit.source.unit**2
        known = Eigenpairs(variances / squared_unit, axes, np.zeros(len(axes)))
        operator = squared(fit.source, on_rows=False)
        with single_blas():
            spare = block_krylov(operator, axes.shape[1], count - len(axes), _ROUGH, locked=known)
        if spare is None:
            raise ConvergenceError("the components after the kept ones could not be found")
        # Erring upwards, so that a tie at the boundary is not missed.
        more = np.clip((spare.values + spare.errors) * squared_unit, 0, variances[-1])
        variances, axes = np.append(variances, more), np.vstack([axes, spare.vectors])
    return variances, axes


def _row_notes(fit: AppliedModel, sampled: int, missing: float) -> list[str]:
    notes = []
    if sampled < (rows := fit.source.shape[0]):
        outcome = "so the errors are those of a table that size"
        if not fit.source.missing:
            outcome = "and the errors were scaled to the whole table"
        notes.append(f"A random {sampled:,} of {rows:,} rows were resampled, {outcome}.")
    if fit.source.missing:
        notes.append(
            f"Missing cells ({percent(missing)}) were filled from the model for resampling, and "
            "the errors were widened to match."
        )
    return notes


def _unit_sums(values: Array, units: Array) -> Array:
    """Each unit's sum of outer products of ``[1, row]``, flattened."""
    side = values.shape[1] + 1
    if units.max() + 1 == len(units):
        single = np.column_stack([np.ones(len(units)), values[np.argsort(units)]])
        return (single[:, :, None] * single[:, None]).reshape(len(units), -1)
    members = np.split(np.argsort(units, kind="stable"), np.cumsum(np.bincount(units))[:-1])
    sums = np.empty((len(members), side, side))
    for square, rows in zip(sums, members, strict=True):
        block = np.ones((len(rows), side))
        block[:, 1:] = values[rows]
        np.matmul(block.T, block, out=square)
    return sums.reshape(len(members), -1)


def _times(stack: Array, matrix: Array) -> Array:
    """``stack @ matrix`` as one large product."""
    return np.asarray(stack.reshape(-1, stack.shape[-1]) @ matrix).reshape(*stack.shape[:-1], -1)


def _inverse_roots(variances: Array) -> Array:
    return np.asarray(np.where(variances > NULL * variances[:, :1], variances, np.inf) ** -0.5)
