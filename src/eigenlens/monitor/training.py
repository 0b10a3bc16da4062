"""From good rows to their covariance, and the statistics that each row gets when held out."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.linalg import safe_divide
from eigenlens.core.memory import require_memory
from eigenlens.core.parameters import check_count_or_fraction
from eigenlens.core.typing import Array, Tile
from eigenlens.monitor.baseline import AlarmRule
from eigenlens.monitor.covariance import LEAST_SHRINKAGE, ShrunkCovariance
from eigenlens.monitor.drift import LOOKBACK, find_drift
from eigenlens.monitor.folds import RowOrder, make_folds, read_order
from eigenlens.monitor.holdout import HeldOut, hold_out
from eigenlens.monitor.rows import MonitorRows
from eigenlens.selection.sample import QUICK
from eigenlens.sources import learning, tiles
from eigenlens.sources.open import open_source
from eigenlens.sources.sampling import random_positions
from eigenlens.sources.source import Source
from eigenlens.stats.covariance import SpikedCovariance, conditional_draw
from eigenlens.stats.dependence import Dependence
from eigenlens.stats.distances import DISTANCE
from eigenlens.stats.limits import lognormal_outlier_cutoff
from eigenlens.stats.recipe import Recipe
from eigenlens.stats.spectrum import count_for_share

# Imputation multiplies its error by the fraction of cells missing in each round, and what is left
# errs towards fewer alarms. Good rows that a robust start set aside return within two or three.
_ROUNDS = 5
# With this many rows per column, a row has little leverage on the model that imputes it.
_ROWS_PER_COLUMN = 2
# One column that varies in a single fold may be an accident; this many are typical.
_FEWEST_SINGLETONS = 2
# These are enough to show the drift, the modes and the range of each column.
_SAMPLE_ROWS, _SAMPLE_CELLS = 10_000, 2**22
# The robust start's ``n_components``, ``support_fraction`` and ``false_alarm``.
_ROBUST_START = (0.8, 0.75, 0.01)


@dataclass(frozen=True, eq=False)
class Settings:
    """The checked parameters of a ``Monitor``, with None for automatic, and what its rows add.

    ``groups`` has a code for each row. ``dated`` says that the rows are known to be a series.
    """

    rule: AlarmRule
    limits: str
    row_order: str
    n_components: int | float | None
    shrinkage: float | None
    drift: bool
    modes: int | None
    smoothing: float | None
    sides: Array | None
    groups: Array | None
    dated: bool


@dataclass(frozen=True, eq=False)
class TrainingFit:
    """A shrunk covariance, and the training rows behind it.

    ``held_out`` has the T², SPE and distance of each ``used`` row under the fit without its fold.
    ``changes_are_common`` if good rows often move a column that was constant, as sparse counts do.
    """

    rows: MonitorRows
    order: RowOrder
    covariance: ShrunkCovariance
    held_out: Array
    used: Array
    missing: Array
    changes_are_common: bool

    @property
    def count(self) -> int:
        """The number of rows that were fitted."""
        return int(self.used.sum())

    @cached_property
    def chosen(self) -> Array:
        """A mask of the rows in ``sample``."""
        return sample_of(self.used, self.rows.width)

    @cached_property
    def sample(self) -> Array:
        """The block of the fitted rows; of a sample, if they are many."""
        return self.rows.take(self.chosen)

    def in_sample(self) -> Array:
        """The statistics of every training row under the final covariance, shape (3, rows)."""
        rows, covariance = self.rows, self.covariance
        return rows.map(lambda *window: covariance.distances(rows.block(*window)).T, 3).T


def train(source: Source, settings: Settings, kept: Array | None = None) -> TrainingFit:
    """Learn the recipe and the covariance from the ``kept`` rows, or from all."""
    source, rule = _learnt(source, kept), settings.rule
    rows = MonitorRows(source, tiles.gram_tile_size(source.width, 8), rule.max_missing)
    missing = rows.map(lambda tile, _: np.isnan(rows.levels(tile)).sum(axis=1)).astype(np.int64)
    kept = (missing < rows.width) & (True if kept is None else kept)
    order = read_order(rows, settings.row_order, settings.groups, settings.dated)
    if settings.drift and order.may_drift:
        rows = _with_drift(rows, sample_of(kept, rows.width), order.serial)
    if rows.drift is not None:
        order = replace(order, serial=True)
    if missing.any():
        rows = _with_fills(rows, missing, kept, order)
    if rule.lags:
        rows = replace(rows, lags=rule.lags).windowed(rule.lags + LOOKBACK)
        kept = np.convolve(kept, np.ones(rule.lags + 1, int))[: len(kept)] > rule.lags
    held_out = hold_out(rows, make_folds(kept, order, rule.lags, rows.width))
    if not 0 < held_out.variances.sum() < np.inf:
        raise InputError(
            "the variances of the usable rows are zero, or do not fit in float64; pass rows that "
            'vary, and use preprocess="standardize"'
        )
    shrinkage = held_out.best_shrinkage() if settings.shrinkage is None else settings.shrinkage
    shrinkage = max(shrinkage, LEAST_SHRINKAGE)
    k = _component_count(rows, held_out, settings.n_components)
    covariance = ShrunkCovariance(held_out.components, held_out.variances, shrinkage, k)
    # The columns that vary in one fold only are Good and Turing's estimate of new changes.
    singletons = np.any([fit.novelty for fit in held_out.fits], axis=0).sum() // (rule.lags + 1)
    common = bool(singletons >= max(_FEWEST_SINGLETONS, rule.false_alarm * kept.sum() / 2))
    statistics = held_out.statistics(shrinkage, k)
    return TrainingFit(rows, order, covariance, statistics, kept, missing, common)


def regular_rows(source: Source, settings: Settings) -> Array:
    """A mask of the rows that are not far out.

    A group of outliers masks itself by inflating the covariance, so the search starts from a
    resistant fit. From then on every row is scored by a fit that has not seen it.
    """
    from eigenlens.solvers.robust.robpca import fit_resistant

    start = learning.learn(source.with_(recipe=source.recipe.unlearnt("standardize")))
    if start.reduce_tiles(
        lambda tile, _: np.isnan(start.preprocess(tile)).sum(), start.tile_size()
    ):
        size = 8 * source.shape[0] * source.shape[1]
        require_memory(size, "a robust fit with missing cells", "fill them, or pass fewer rows")
        cells = np.nan_to_num(start.preprocessed(), copy=False)
        start = open_source(cells, Recipe((), "standardize"))
    kept = fit_resistant(start.with_(missing=False), *_ROBUST_START).support
    rule = replace(settings.rule, lags=0)
    settings = replace(settings, rule=rule, n_components=1, shrinkage=None, drift=False)
    for _ in range(_ROUNDS):
        fit = train(source, settings, kept)
        scores = np.where(fit.used, fit.held_out[DISTANCE], fit.in_sample()[DISTANCE])
        kept, before = scores <= lognormal_outlier_cutoff(scores[fit.used]), kept
        if (kept == before).all():
            break
    return kept


def sample_of(kept: Array, width: int, cells: int = _SAMPLE_CELLS) -> Array:
    """A mask of enough of the kept rows, the same every time."""
    positions, chosen = np.flatnonzero(kept), np.zeros(len(kept), bool)
    count = max(min(_SAMPLE_ROWS, cells // width), QUICK.side)
    chosen[positions[random_positions(len(positions), count)]] = True
    return chosen


def _learnt(source: Source, kept: Array | None) -> Source:
    weighted = source if kept is None else source.with_(weights=kept.astype(np.float64))
    source = learning.learn(weighted.in_float64()).with_(weights=None)
    if source.recipe.columns.constant.all():
        raise InputError(
            f"no column varies over the {source.shape[0]:,} training rows, so there is no spread "
            "to set a limit from; pass rows that show the normal variation"
        )
    return source


def _with_drift(rows: MonitorRows, chosen: Array, serial: bool) -> MonitorRows:
    if (drift := find_drift(rows.take(chosen), serial)) is None:
        return rows
    rows = replace(rows, drift=drift).windowed(LOOKBACK)
    left = np.sqrt(np.ma.masked_invalid(np.square(rows.take(chosen))).mean(axis=0).filled(0))
    gain = np.where(drift.slopes.any(axis=0) & (left > 0), safe_divide(rows.spread, left), 1)
    return replace(rows, drift=replace(drift, gain=gain))


def _with_fills(rows: MonitorRows, missing: Array, kept: Array, order: RowOrder) -> MonitorRows:
    """Draw each missing cell from its distribution given the rest of its row, refit, and repeat.

    Conditional means would vary less than observed cells do, and make the limit too low.
    """

    def draw(tile: Tile, part: slice) -> Array:
        cells = rows.select(tile, part, missing[part] > 0)
        random = np.random.default_rng([seed, part.start])
        return conditional_draw(model, cells, random)[np.isnan(cells)]

    offsets, folds = np.r_[0, np.cumsum(missing)], make_folds(kept, order, 0, rows.width)
    filled = replace(rows, fills=(offsets, np.zeros(offsets[-1])))
    for seed in range(_ROUNDS):  # noqa: B007
        model = _filling_model(filled, hold_out(filled, folds))
        filled = replace(rows, fills=(offsets, np.concatenate(rows.gather(draw))))
    return filled


def _filling_model(rows: MonitorRows, held_out: HeldOut) -> SpikedCovariance:
    components, variances = held_out.components, held_out.variances
    if (count := held_out.folds.used.sum()) >= _ROWS_PER_COLUMN * rows.width:
        return ShrunkCovariance(components, variances, held_out.best_shrinkage(), 0).shrunk
    # With so few rows, the weak components would overfit, and reproduce each row's last draw.
    k = _component_count(rows, held_out, None)
    left = max(variances[k:].sum(), LEAST_SHRINKAGE * variances.sum())
    noise = left / max(rows.width - k, 1) * (count - 1) / max(count - 1 - k, 1)
    return SpikedCovariance(components[:k], np.maximum(variances[:k], noise), noise)


def _component_count(rows: MonitorRows, held_out: HeldOut, wanted: int | float | None) -> int:
    variances = held_out.variances
    total = float(variances.sum())
    rank = int(np.sum(variances > LEAST_SHRINKAGE * total / rows.width))
    if wanted is None:
        from eigenlens.selection.evidence import Evidence

        recipe = Recipe() if rows.source.recipe.centers else Recipe((), "uncentered")
        sample = rows.take(sample_of(held_out.folds.used, rows.width, QUICK.cells))
        evidence = Evidence.of(open_source(sample, recipe), quick=True, groups=Dependence())
        # T² needs a component, and SPE a direction that is left.
        return max(min(evidence.recommended().k, rank, rows.width - 1), 1)
    wanted = check_count_or_fraction("n_components", wanted, rank)
    return wanted if isinstance(wanted, int) else count_for_share(variances[:rank], total, wanted)
