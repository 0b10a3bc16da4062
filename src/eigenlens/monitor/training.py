"""From good rows to their covariance, and the statistics that each row gets when held out."""

from dataclasses import dataclass, replace

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.parameters import check_count_or_fraction
from eigenlens.core.typing import Array, Tile
from eigenlens.monitor.covariance import LEAST_SHRINKAGE, ShrunkCovariance
from eigenlens.monitor.drift import LOOKBACK
from eigenlens.monitor.folds import LEFT_OUT, RowOrder, make_folds, read_order, with_lags
from eigenlens.monitor.holdout import HeldOut, choose_shrinkage, held_out_statistics, hold_out
from eigenlens.monitor.rows import MonitorRows, sample_of
from eigenlens.monitor.trends import find_drift
from eigenlens.selection.evidence import Evidence
from eigenlens.selection.sample import QUICK
from eigenlens.sources import learning
from eigenlens.sources.open import open_source
from eigenlens.sources.source import Source
from eigenlens.stats.covariance import SpikedCovariance, conditional_draw
from eigenlens.stats.dependence import Dependence
from eigenlens.stats.recipe import Recipe
from eigenlens.stats.spectrum import count_for_share

# Each round of imputation multiplies the error by the fraction of cells missing. What is left
# inflates the covariance, which errs towards fewer alarms.
_FILL_ROUNDS = 5
# With this many rows per column, a row has little leverage on the model that imputes it.
_ROWS_PER_COLUMN = 2
# One singleton column, which varies in a single fold, may be an accident; this many are typical.
_FEWEST_SINGLETONS = 2
_SAMPLE_ROWS, _SAMPLE_CELLS = 10_000, 2**22


@dataclass(frozen=True, eq=False)
class FitConfig:
    """The parameters of the covariance estimate. None is automatic."""

    order: str
    max_missing: float
    lags: int = 0
    n_components: int | float | None = None
    shrinkage: float | None = None
    #: A code for each row; rows with one code are held out together.
    groups: Array | None = None
    #: Whether the rows are known to be a time series.
    dated: bool = False
    drift: bool = False


@dataclass(frozen=True, eq=False)
class TrainingFit:
    """A shrunk covariance, and the training rows behind it.

    Attributes
    ----------
    held_out : (3, rows) array
        T², SPE and distance of each row under the fit without its fold; NaN if it was left out.
    used : (rows,) boolean array
    missing : (rows,) array
        How many cells each row lacks.
    singleton_columns : int
        How many columns vary within one fold only.
    """

    rows: MonitorRows
    order: RowOrder
    covariance: ShrunkCovariance
    held_out: Array
    used: Array
    missing: Array
    singleton_columns: int

    @property
    def count(self) -> int:
        """The number of rows that were fitted."""
        return int(self.used.sum())

    def in_sample(self) -> Array:
        """The statistics of the fitted rows under the final covariance; NaN for the others."""
        return np.where(self.used, self.distances(), np.nan)

    def distances(self) -> Array:
        """The statistics of every training row under the final covariance, shape (3, rows)."""
        rows, covariance = self.rows, self.covariance
        return rows.map(lambda *window: covariance.distances(rows.block(*window)).T, 3).T

    def changes_are_common(self, rate: float) -> bool:
        """Whether good rows often change a column that was constant so far, as sparse counts do.

        Good and Turing's estimate of that rate is the number of singleton columns.
        """
        return self.singleton_columns >= max(_FEWEST_SINGLETONS, rate * self.count / 2)


def train(source: Source, config: FitConfig, kept: Array | None = None) -> TrainingFit:
    """Learn the recipe and the covariance from the ``kept`` rows, or from all."""
    source = _learnt(source, kept)
    rows = MonitorRows(source, config.max_missing)
    missing = rows.map(lambda *window: np.isnan(rows.block(*window)).sum(axis=1)).astype(np.int64)
    readable = missing < rows.width
    kept = readable if kept is None else kept & readable
    order = read_order(rows, config.order, config.groups, config.dated)
    if config.drift and order.may_drift:
        rows = _with_drift(rows, kept, config.lags, order.serial)
    if rows.drift is not None:
        order = replace(order, serial=True)
    if missing.any():
        rows = _with_fills(rows, missing, kept, order)
    if config.lags:
        rows = replace(rows, lags=config.lags)
        rows = rows if rows.drift else rows.windowed(config.lags)
    folds = make_folds(with_lags(kept, config.lags), order, config.lags, rows.width)
    held_out = hold_out(rows, folds)
    if not 0 < held_out.variances.sum() < np.inf:
        raise InputError(
            "the variances of the usable rows are zero, or do not fit in float64; pass rows that "
            'vary, and use preprocess="standardize"'
        )
    shrinkage = choose_shrinkage(held_out) if config.shrinkage is None else config.shrinkage
    shrinkage = max(shrinkage, LEAST_SHRINKAGE)
    k = _component_count(held_out, config.n_components)
    singleton = np.any([fit.gain == 0 for fit in held_out.fits], axis=0)
    return TrainingFit(
        rows,
        order,
        ShrunkCovariance(held_out.components, held_out.variances, shrinkage, k),
        held_out_statistics(held_out, shrinkage, k),
        held_out.folds.labels != LEFT_OUT,
        missing,
        int(singleton.sum()) // (config.lags + 1),
    )


def sample_size(width: int) -> int:
    """How many rows are enough to show the drift, the modes and the range of each column."""
    return max(min(_SAMPLE_ROWS, _SAMPLE_CELLS // width), QUICK.side)


def _with_drift(rows: MonitorRows, kept: Array, lags: int, serial: bool) -> MonitorRows:
    chosen = sample_of(kept, sample_size(rows.width))
    if (drift := find_drift(rows.take(chosen), serial)) is None:
        return rows
    rows = replace(rows, drift=drift).windowed(LOOKBACK + lags)
    squares = np.square(rows.take(chosen))
    squares = np.nansum(squares, axis=0) / np.maximum(np.isfinite(squares).sum(axis=0), 1)
    spread = np.sqrt(rows.source.recipe.columns.variances[rows.varying])
    return replace(rows, drift=drift.rescaled(spread, squares))


def _with_fills(rows: MonitorRows, missing: Array, kept: Array, order: RowOrder) -> MonitorRows:
    """Draw each missing cell from its distribution given the rest of its row, refit, and repeat.

    Conditional means would vary less than observed cells do, and make the limit too low.
    """
    offsets = np.concatenate([[0], np.cumsum(missing)])
    folds = make_folds(kept, order, 0, rows.width)
    values = np.zeros(offsets[-1])
    for number in range(_FILL_ROUNDS):
        held_out = hold_out(replace(rows, fills=(offsets, values)), folds)
        values = _draws(rows, _filling_model(held_out), number)
    return replace(rows, fills=(offsets, values))


def _filling_model(held_out: HeldOut) -> SpikedCovariance:
    variances, count, width = held_out.variances, held_out.count, held_out.rows.width
    if count >= _ROWS_PER_COLUMN * width:
        return ShrunkCovariance(
            held_out.components, variances, choose_shrinkage(held_out), 0
        ).shrunk
    # With so few rows, the weak components would overfit, and reproduce each row's last draw.
    k = _component_count(held_out, None)
    left = max(variances[k:].sum(), LEAST_SHRINKAGE * variances.sum())
    noise = left / max(width - k, 1) * (count - 1) / max(count - 1 - k, 1)
    return SpikedCovariance(held_out.components[:k], np.maximum(variances[:k], noise), noise)


def _draws(rows: MonitorRows, covariance: SpikedCovariance, seed: int) -> Array:
    def draw(tile: Tile, part: slice) -> Array:
        cells = rows.preprocess(tile, part)
        cells = cells[np.isnan(cells).any(axis=1)]
        random = np.random.default_rng([seed, part.start])
        return conditional_draw(covariance, cells, random)[np.isnan(cells)]

    return np.concatenate(rows.gather(draw))


def _component_count(held_out: HeldOut, wanted: int | float | None) -> int:
    variances = held_out.variances
    total = float(variances.sum())
    rank = int(np.sum(variances > LEAST_SHRINKAGE * total / held_out.rows.width))
    if wanted is None:
        recommended = (
            Evidence.of(_sample(held_out), quick=True, groups=Dependence()).recommended().k
        )
        # T² needs a component, and SPE a direction that is left.
        return max(min(recommended, rank, held_out.rows.width - 1), 1)
    wanted = check_count_or_fraction("n_components", wanted, rank)
    return wanted if isinstance(wanted, int) else count_for_share(variances[:rank], total, wanted)


def _sample(held_out: HeldOut) -> Source:
    """As many of the fitted rows as a quick choice of k would look at."""
    rows = held_out.rows
    count = max(QUICK.cells // rows.width, QUICK.side)
    recipe = Recipe() if rows.source.recipe.centers else Recipe((), "uncentered")
    return open_source(rows.take(sample_of(held_out.folds.labels != LEFT_OUT, count)), recipe)


def _learnt(source: Source, kept: Array | None) -> Source:
    weighted = source if kept is None else source.with_(weights=kept.astype(np.float64))
    source = learning.learn(weighted.in_float64()).with_(weights=None)
    if source.recipe.columns.constant.all():
        raise InputError(
            f"no column varies over the {source.shape[0]:,} training rows, so there is no spread "
            "to set a limit from; pass rows that show the normal variation"
        )
    return source
