"""Data that is seen once: what is kept of it so far, and the spectrum that follows from that."""

from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.saving import Saveable, saves
from eigenlens.core.threads import single_blas
from eigenlens.core.typing import Array
from eigenlens.solvers.decompose import count_rank, decompose
from eigenlens.solvers.refine import svd_error
from eigenlens.solvers.streaming.batch import summarise
from eigenlens.solvers.streaming.summary import SketchConfig, StreamState
from eigenlens.sources import learning, tiles
from eigenlens.sources.checks import checked
from eigenlens.sources.open import open_source
from eigenlens.sources.source import Source
from eigenlens.stats.recipe import ColumnScaling, Recipe
from eigenlens.stats.spectrum import DOUBLE, SINGLE, Spectrum, fix_signs

# Small batches are buffered up to this many cells, or rows, whichever is more.
_PENDING_CELLS, _PENDING_ROWS = 2**17, 256
# Under "row-sum" more are buffered at first, since they fix the total for all later rows.
_SETTLING_CELLS = 2**21
# A factor up to this size gains less from BLAS's threads than their spinning takes from the pool.
_SERIAL_SIZE = 1000


@dataclass(frozen=True, eq=False)
class Stream(Saveable):
    """A summary of the earlier rows, and the latest ones as they came.

    Attributes
    ----------
    recipe
        Without a centre or scale, which change with every row.
    pending
        Blocks of rows, each row followed by its weight. Each block is longer than the next.
    single
        Whether every batch was float32.
    """

    recipe: Recipe
    summary: StreamState | None = None
    pending: tuple[Array, ...] = ()
    single: bool = True

    saved = saves("recipe", "summary", "pending", "single")

    @property
    def count(self) -> int:
        """The number of rows so far."""
        return (self.summary.count if self.summary else 0) + sum(map(len, self.pending))

    def without_rows(self, config: SketchConfig) -> "Stream":
        """A stream with the same statistics, from which no row can be read back."""
        stream = self.flushed(config)
        return replace(stream, summary=stream.summary and stream.summary.without_rows())

    def with_batch(self, batch: Source, config: SketchConfig) -> "Stream":
        """The stream after one more batch."""
        batch, single = batch.with_(recipe=self.recipe), batch.precision.itemsize == 4
        if batch.resident and batch.shape[0] < self._pending_limit(batch.width):
            return self._with_rows(_checked_rows(batch), single, config)
        return self._absorb(batch, single, config)

    def merge(self, later: "Stream", config: SketchConfig) -> "Stream":
        """This stream followed by another of the same recipe."""
        ours, theirs = self.recipe.row_total, later.recipe.row_total
        if ours and theirs and ours != theirs:
            raise InputError(
                f'"row-sum" rescales rows to {ours:g} in one model and to {theirs:g} in the '
                "other; give both the same row_total"
            )
        stream = replace(self, recipe=self.recipe if ours else later.recipe)
        if later.summary:
            earlier = stream.flushed(config).summary
            summary = earlier.merge(later.summary, config) if earlier else later.summary
            stream = Stream(stream.recipe, summary, (), self.single and later.single)
        for rows in later.pending:
            stream = stream._with_rows(rows, later.single, config)
        return stream

    def flushed(self, config: SketchConfig) -> "Stream":
        """The same stream with no rows left in the buffer."""
        if not self.pending:
            return self
        rows = np.vstack(self.pending)
        weights = None if (rows[:, -1] == 1).all() else rows[:, -1]
        batch = open_source(rows[:, :-1], self.recipe).with_(weights=weights)
        return replace(self, pending=())._absorb(batch, self.single, config)

    def take(self, order: Array) -> "Stream":
        """The same with the columns in this order."""
        pending = tuple(rows[:, [*order, -1]] for rows in self.pending)
        return replace(self, summary=self.summary and self.summary.take(order), pending=pending)

    def _absorb(self, batch: Source, single: bool, config: SketchConfig) -> "Stream":
        with single_blas() if config.size <= _SERIAL_SIZE else nullcontext():
            batch = learning.learn_steps(batch)
            return self.merge(Stream(batch.recipe, summarise(batch, config), (), single), config)

    def _with_rows(self, rows: Array, single: bool, config: SketchConfig) -> "Stream":
        pending = self.pending
        while pending and len(pending[-1]) <= len(rows):
            pending, rows = pending[:-1], np.concatenate([pending[-1], rows])
        stream = Stream(self.recipe, self.summary, (*pending, rows), self.single and single)
        full = sum(map(len, stream.pending)) >= self._pending_limit(rows.shape[1] - 1)
        return stream.flushed(config) if full else stream

    def _pending_limit(self, width: int) -> int:
        settling = "row-sum" in self.recipe.steps and self.recipe.row_total is None
        return max((_SETTLING_CELLS if settling else _PENDING_CELLS) // width, _PENDING_ROWS)


class StreamSource(Source):
    """What a model asks of its training data, for data that is gone."""

    summary: StreamState

    def __init__(self, stream: Stream, config: SketchConfig) -> None:
        stream = stream.flushed(config)
        summary, recipe = stream.summary, stream.recipe
        if summary is None or (summary.weight <= 1 and summary.weight != summary.count):
            raise InputError(
                "the weights of the rows seen so far sum to 1 or less, and they count rows; "
                "pass more rows or larger weights"
            )
        precision = np.dtype(np.float32 if stream.single else np.float64)
        widths = None if summary.extremes is None else summary.extremes.sum(axis=0)
        if summary.quantiles:
            widths = summary.quantiles.iqrs()
        moments, prescale = summary.prescaled()
        learnt = ColumnScaling.learn(
            recipe.scaling, moments, widths=widths, prescale=prescale, single=stream.single
        )
        super().__init__(
            (summary.count, len(summary.lengths)),
            precision,
            summary=summary,
            dtype=np.dtype(np.float64),
            recipe=replace(recipe, learnt=learnt),
        )

    @property
    def weight(self) -> float:
        return self.summary.weight


def solve_summary(source: StreamSource, k: int | float) -> Spectrum:
    """The leading ``k`` components, or enough for the variance share ``k``."""
    summary, columns = source.summary, source.recipe.columns
    mean = (
        []
        if source.recipe.centers
        else [(summary.origin + summary.offset) * np.sqrt(source.weight)]
    )
    lacking = max(int(k), 2) - len(mean) - sum(map(len, summary.factor.blocks))
    rows = np.vstack([*summary.factor.blocks, *mean, np.zeros((max(lacking, 0), source.width))])
    gain = columns.inverse_scale / np.sqrt(source.weight - 1 or 1)
    rows *= gain * np.sqrt(len(rows) - 1)
    total, lost = float(columns.variances.sum()), float(np.max(summary.factor.lost * gain) ** 2)
    if lost and isinstance(k, float):
        k *= total * (len(rows) - 1) / float(np.vdot(rows, rows))
        k = k if k < 1 else min(rows.shape)
    spectrum = decompose(open_source(rows, Recipe(scaling="uncentered")), k)
    deviations = np.sqrt(spectrum.variances)
    accuracy = SINGLE if source.precision == np.float32 else DOUBLE
    fix_signs(spectrum.components, accuracy.tie)
    rounding = svd_error(source, deviations / (deviations[0] or 1), accuracy)
    with np.errstate(divide="ignore"):
        shortfall = lost and float(lost / spectrum.variances[-1])
    return replace(
        spectrum,
        solver="sketch" if lost else "factor",
        error=max(spectrum.error, summary.factor.error, rounding) + shortfall,
        recipe=source.recipe,
        total=total,
        residual=max(total - float(spectrum.variances.sum()), 0.0) if lost else spectrum.residual,
        rank=count_rank(source, deviations, spectrum.components),
        reason=f"{summary.count:,} rows seen once, and kept as {len(rows):,}",
    )


def _checked_rows(batch: Source) -> Array:
    rows = np.empty((batch.shape[0], batch.width + 1))
    rows[:, :-1] = tiles.dense(batch.read(slice(None)))
    rows[:, -1] = 1 if batch.weights is None else batch.weights
    with np.errstate(all="ignore"):
        checked(batch.apply_steps(rows[:, :-1]), batch)
    return rows
