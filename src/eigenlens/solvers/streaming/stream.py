"""Data that is seen once: what is kept of it so far, and the spectrum that follows from that.

A batch can be gone over twice while it is at hand. So its scatter is formed at full speed, and is
measured again along its own eigenvectors only if squaring has cost its small variances.
"""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import lapack

from eigenlens.core.errors import InputError
from eigenlens.core.linalg import safe_divide
from eigenlens.core.saving import Saveable
from eigenlens.core.threads import single_blas
from eigenlens.core.typing import Array, Tile
from eigenlens.solvers.decompose import count_rank, decompose
from eigenlens.solvers.refine import scaled_root, svd_error
from eigenlens.solvers.streaming.summary import ScatterFactor, SketchConfig, StreamState
from eigenlens.solvers.symmetric import DIAGONAL_ROUNDINGS
from eigenlens.sources import learning, products, tiles
from eigenlens.sources.checks import checked
from eigenlens.sources.open import open_source
from eigenlens.sources.source import Source
from eigenlens.stats.moments import Moments, prescale_for
from eigenlens.stats.quantiles import QuantileSketch
from eigenlens.stats.recipe import ColumnScaling, Recipe
from eigenlens.stats.row_steps import row_totals
from eigenlens.stats.spectrum import DOUBLE, EPS, PROMISES, Spectrum, fix_signs

# Small batches are buffered up to this many cells, or rows, whichever is more.
_PENDING_CELLS, _PENDING_ROWS = 2**17, 256
# Under "row-sum" more are buffered at first, since they fix the total for all later rows.
_SETTLING_CELLS = 2**21
# A factor up to this size gains less from BLAS's threads than their spinning takes from the pool.
_SERIAL_SIZE = 1000


@dataclass(frozen=True, eq=False)
class Stream(Saveable):
    """A summary of the earlier rows, and the latest ones as they came.

    The ``recipe`` has no centre or scale, which change with every row. ``pending`` holds blocks of
    falling length, each row followed by its weight. ``single`` says that every batch was float32.
    """

    recipe: Recipe
    summary: StreamState | None = None
    pending: tuple[Array, ...] = ()
    single: bool = True

    @property
    def count(self) -> int:
        return (self.summary.count if self.summary else 0) + sum(map(len, self.pending))

    def without_rows(self, config: SketchConfig) -> "Stream":
        """A stream with the same statistics, from which no row can be read back."""
        if not (state := (stream := self.flushed(config)).summary):
            return stream
        factor, sketch = (
            state.factor.triangular(),
            state.quantiles and state.quantiles.without_rows(),
        )
        return replace(stream, summary=replace(state, factor=factor, quantiles=sketch))

    def with_batch(self, batch: Source, config: SketchConfig) -> "Stream":
        batch, single = batch.with_(recipe=self.recipe), batch.precision.itemsize == 4
        if not batch.resident or batch.shape[0] >= self._pending_limit(batch.width):
            return self._absorb(batch, single, config)
        rows = np.empty((batch.shape[0], batch.width + 1))
        rows[:, :-1] = tiles.dense(batch.read(slice(None)))
        rows[:, -1] = 1 if batch.weights is None else batch.weights
        with np.errstate(all="ignore"):
            checked(batch.apply_steps(rows[:, :-1]), batch)
        return self._with_rows(rows, single, config)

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
        if not self.pending:
            return self
        rows = np.vstack(self.pending)
        weights = None if (rows[:, -1] == 1).all() else rows[:, -1]
        batch = open_source(rows[:, :-1], self.recipe).with_(weights=weights)
        return replace(self, pending=())._absorb(batch, self.single, config)

    def take(self, order: Array) -> "Stream":
        pending = tuple(rows[:, [*order, -1]] for rows in self.pending)
        return replace(self, summary=self.summary and self.summary.take(order), pending=pending)

    def _absorb(self, batch: Source, single: bool, config: SketchConfig) -> "Stream":
        with single_blas() if config.size <= _SERIAL_SIZE else nullcontext():
            batch = learning.learn_steps(batch)
            centred = batch.with_(recipe=batch.recipe.unlearnt("center")).in_float64()
            merge = partial(StreamState.merge, config=config)
            summary = centred.reduce_parts(partial(_summary, config), merge)[1]
            return self.merge(Stream(batch.recipe, summary, (), single), config)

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
        widths = None if summary.extremes is None else summary.extremes.sum(axis=0)
        widths = summary.quantiles.iqrs() if summary.quantiles else widths
        prescale = prescale_for(np.maximum(summary.lengths, np.abs(summary.origin)))
        origin, offset, lengths = prescale * [summary.origin, summary.offset, summary.lengths]
        moments = Moments(summary.weight, origin, offset, np.square(lengths))
        learnt = ColumnScaling.learn(recipe.scaling, moments, widths, prescale, stream.single)
        precision = np.dtype(np.float32 if stream.single else np.float64)
        fields = {"dtype": np.dtype(np.float64), "recipe": replace(recipe, learnt=learnt)}
        super().__init__((summary.count, len(lengths)), precision, summary=summary, **fields)

    @property
    def weight(self) -> float:
        return self.summary.weight


def solve_summary(source: StreamSource, k: int | float) -> Spectrum:
    """The leading ``k`` components, or enough for the variance share ``k``."""
    summary, columns = source.summary, source.recipe.columns
    mean = (summary.origin + summary.offset) * np.sqrt(source.weight)
    blocks = [*summary.factor.blocks, *([] if source.recipe.centers else [mean[None]])]
    lacking = max(int(k), 2) - sum(map(len, blocks))
    rows = np.vstack([*blocks, np.zeros((max(lacking, 0), source.width))])
    gain = columns.inverse_scale / np.sqrt(source.weight - 1 or 1)
    rows *= gain * np.sqrt(len(rows) - 1)
    total, lost = float(columns.variances.sum()), float(np.max(summary.factor.lost * gain) ** 2)
    if lost and isinstance(k, float):
        k *= total * (len(rows) - 1) / float(np.vdot(rows, rows))
        k = k if k < 1 else min(rows.shape)
    spectrum = decompose(open_source(rows, Recipe(scaling="uncentered")), k)
    deviations, accuracy = np.sqrt(spectrum.variances), PROMISES[source.precision.itemsize]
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


def _summary(config: SketchConfig, part: Source) -> StreamState:
    (count, width), weights, scale, steps = part.shape, part.weights, 1.0, part.recipe.steps
    if config.forgetting < 1:
        discounts = config.forgetting ** np.arange(count - 1.0, -1, -1)
        weights = discounts if weights is None else discounts * weights
    if weights is not None:  # They must sum above 1; the summary is scaled back at the end.
        scale = float(weights.max()) / 2 or 1.0
        part = part.with_(weights=weights / scale)
    squared = config.size >= width and count > 2 * width
    part, moments, prescale = learning.first_moments(part, full=squared)
    roots = np.sqrt(np.maximum(moments.squares, 0))
    lengths = roots / prescale

    def weights_of(rows: slice) -> Array:
        return np.ones(rows.stop - rows.start) if part.weights is None else part.weights[rows]

    def sketch(tile: Tile, rows: slice) -> QuantileSketch:
        cells = tiles.dense(part.apply_steps(tile)).astype(np.float64)
        return QuantileSketch.of(cells, weights_of(rows))

    def sides(tile: Tile, rows: slice) -> Array:
        totals = row_totals(part.run_steps(tile, steps.index("row-sum"), widen=False)[0])
        used = part.recipe.row_total
        return np.array([totals < used, totals > used]) @ weights_of(rows)

    if not moments.weight:
        factor = ScatterFactor.of(np.zeros((1, width)))
    elif squared:
        factor = _from_scatter(part, moments.scatter, roots, lengths)
    else:
        factor = part.reduce_tiles(
            lambda tile, rows: ScatterFactor.of(part.weighted(part.preprocess(tile), rows)),
            # Two stripes of tiles this long never hold much more than the sketch does.
            config.size if config.size < width else count,
            lambda first, later: first.join(later).condensed(config.size, config.units(lengths)),
        )
    long = part.tile_size(tiles.GRAM_TILE)
    return StreamState(
        count,
        float(moments.weight),
        moments.origin / prescale,
        moments.offset / prescale,
        lengths,
        factor,
        learning.extremes(part) if config.scaling == "range" else None,
        part.reduce_tiles(sketch, long, QuantileSketch.merge) if config.scaling == "iqr" else None,
        part.reduce_tiles(sides, part.product_tile_size()) if "row-sum" in steps else np.zeros(2),
    ).scaled(scale)


def _from_scatter(part: Source, scatter: Array, roots: Array, lengths: Array) -> ScatterFactor:
    """Columns are judged at unit length, so the verdict holds under any later scaling."""
    inverse = safe_divide(1.0, roots)
    correlation = scatter * inverse
    correlation *= inverse[:, None]
    # A constant column then passes for an independent one, and its length of 0 removes it again.
    np.fill_diagonal(correlation, 1)
    size = lapack.dlange("1", correlation.T)
    root, failed = lapack.dpotrf(correlation.T)
    smallest = 0.0 if failed else size * lapack.dpocon(root, size)[0]
    noise = EPS * (size + DIAGONAL_ROUNDINGS)
    if noise <= smallest * DOUBLE.tolerance / 2:
        root *= lengths
        return ScatterFactor.of(root, noise / smallest)
    axes = np.linalg.eigh(correlation)[1].T[::-1]
    gain = safe_divide(products.divisor_of(part), lengths)
    root = scaled_root(products.projected_covariance(part, axes * gain))
    return ScatterFactor.of(root @ axes * lengths)
