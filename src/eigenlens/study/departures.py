"""Evidence that a table departs from a linear Gaussian pattern: far rows, spikes and curves."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from eigenlens.core.typing import Array
from eigenlens.sources.open import open_source
from eigenlens.sources.sampling import random_positions
from eigenlens.stats.quantiles import column_quantiles
from eigenlens.stats.robust import median_and_mad

# The leading components that are examined, and the fewest rows that can give evidence.
_COMPONENTS, _FEWEST_ROWS = 5, 12
# A value is an outlier at this robust z-score, or at a higher one where Gaussian data would reach
# it in over this fraction of tables. The last number is the MAD's Gaussian efficiency.
_FAR, _CHANCE, _MAD_EFFICIENCY = 5.0, 1e-3, 0.37
# Far rows carry a component if they hold this share of it and are at most this share of the rows.
_CARRIED, _FEW = 0.4, 0.25
# Medians come from this many rows; cells are examined in this many rows, columns and cells.
_MEDIAN_ROWS, _CELL_ROWS, _CELL_COLUMNS, _CELLS_READ = 20_000, 500, 200, 2**21
# Spikes: at least this many and this share of cells, in a table of at least this many columns.
_FEWEST_SPIKES, _SPIKE_SHARE, _FEWEST_COLUMNS = 8, 0.003, 8
# Beyond this quartile skewness the long tail is the data's own shape, and a log is the remedy.
_SKEWED = 0.15
# A heavy tail has about twice as many cells between this share of the cutoff and the cutoff as
# beyond it. Spikes stand apart, and have fewer.
_NEARLY_FAR = 0.7
_POINTS, _FEWEST_POINTS, _CENTRES = 1000, 80, 48
# Small neighbourhoods see a tight roll; large ones see a curve through its noise.
_SMALL_NEIGHBOURHOOD, _LARGE_SHARE = 12, 0.1
# Neighbourhoods are thin below this share of what they are once the axes are shuffled apart.
_THIN = 0.25
# They bend if no one direction takes more than this share of their normals.
_ONE_DIRECTION = 0.8


class FarRows(NamedTuple):
    """The positions of a few ``rows``, farthest first, that hold ``share`` of a component."""

    component: int
    rows: Array
    share: float


class Departures(NamedTuple):
    """The share of the cells that are spikes; the axes that a curve lies in, and its thinness."""

    far_rows: Sequence[FarRows] = ()
    spike_share: float | None = None
    curve: tuple[int, float] | None = None


def find_departures(model: Any, values: pd.DataFrame, scores: Any) -> Departures:
    """What a plain PCA and its scores show. NaN and sparse frames are allowed.

    The effort is bounded: only the scores are read in full.
    """
    scores = np.asarray(scores)[:, : min(model.rank_, 2 * _COMPONENTS)].astype(float)
    if len(scores) < _FEWEST_ROWS or not scores.shape[1]:
        return Departures()
    random, leading = np.random.default_rng(0), scores[:, :_COMPONENTS]
    spikes = _spike_share(model, values, scores, random)
    near = leading[~_far(leading).any(axis=1)]
    bends = ((axes, _bend(near[:, :axes], random)) for axes in (2, 3) if axes <= near.shape[1])
    curve = next(((axes, thinness) for axes, thinness in bends if thinness is not None), None)
    return Departures(far_rows(leading), spikes, curve)


def _cutoff(shape: tuple[int, ...]) -> float:
    tail = _CHANCE / (2 * shape[0] * shape[1])
    return max(_FAR, float(-special.stdtrit(_MAD_EFFICIENCY * shape[0], tail)))


def _far(scores: Array) -> Array:
    middle, spread = median_and_mad(scores[random_positions(len(scores), _MEDIAN_ROWS)])
    return np.asarray(np.abs(scores - middle) > _cutoff(scores.shape) * spread)


def far_rows(scores: Array) -> list[FarRows]:
    """For each component of which a few outlying rows hold much, those rows."""
    far = _far(scores)
    squares = np.square(scores / np.abs(scores).max(axis=0))
    shares = (squares * far).sum(axis=0) / squares.sum(axis=0)
    found = []
    for place in np.flatnonzero((shares >= _CARRIED) & (far.mean(axis=0) <= _FEW)):
        rows = np.flatnonzero(far[:, place])
        rows = rows[np.argsort(-squares[rows, place], kind="stable")]
        found.append(FarRows(int(place), rows, float(shares[place])))
    return found


def _spike_share(
    model: Any, values: pd.DataFrame, scores: Array, random: np.random.Generator
) -> float | None:
    count, width = values.shape
    # A table that is mostly zeros has spikes by nature, and no dense low-rank part.
    if width < _FEWEST_COLUMNS or isinstance(values.dtypes.iloc[0], pd.SparseDtype):
        return None
    rows = random_positions(count, max(_FEWEST_ROWS, min(_CELL_ROWS, _CELLS_READ // width)), random)
    columns = random_positions(width, _CELL_COLUMNS, random)
    source = open_source(values.iloc[rows], model.recipe_, missing=True)
    cells = source.preprocessed()[:, columns].astype(float)
    low, middle, high = column_quantiles(cells, (0.25, 0.5, 0.75))
    varied = (low < middle) & (middle < high)
    if varied.sum() < _FEWEST_COLUMNS:
        return None
    if abs(np.median((high + low - 2 * middle)[varied] / (high - low)[varied])) > _SKEWED:
        return None
    k = min(scores.shape[1], min(count, width) // _FEWEST_COLUMNS)
    residuals = (cells - scores[rows, :k] @ model.components_[:k, columns])[:, varied]
    middle, spread = median_and_mad(residuals)
    spread = np.maximum(spread, np.finfo(np.float32).eps ** 0.5 * (high - low)[varied])
    sizes = np.abs(residuals - middle) / (_cutoff((len(rows), 1)) * spread)
    spikes = sizes > 1
    if np.count_nonzero((sizes > _NEARLY_FAR) & ~spikes) > np.count_nonzero(spikes):
        return None
    # Many spikes in one row make an outlying row, and many in one column a heavy-tailed column.
    spikes[spikes.mean(axis=1) > _FEW] = False
    share = float(spikes.mean())
    spread_out = min(spikes.any(axis=0).sum(), spikes.any(axis=1).sum()) >= _FEWEST_SPIKES
    if share < _SPIKE_SHARE or not spread_out or spikes.any(axis=1).mean() < 2 * share:
        return None
    return share


def _bend(scores: Array, random: np.random.Generator) -> float | None:
    """How thin the cloud is locally, if it is thin and turns; otherwise None.

    Shuffling each axis by itself keeps the spreads, tails and gaps along it, and removes only
    the dependence between axes. Parallel sheets, as from a yes-or-no column, do not turn.
    """
    points = np.unique(scores[random_positions(len(scores), _POINTS, random)], axis=0)
    if len(points) < _FEWEST_POINTS:
        return None
    points = random.permutation(points / np.abs(points).max())
    sizes = (_SMALL_NEIGHBOURHOOD, max(_SMALL_NEIGHBOURHOOD, int(_LARGE_SHARE * len(points))))
    shuffled = _neighbourhoods(random.permuted(points, axis=0), sizes)
    for (thin, normals), (usual, _) in zip(_neighbourhoods(points, sizes), shuffled, strict=True):
        agreement = np.linalg.eigvalsh(normals.T @ normals / len(normals))[-1]
        if thin < _THIN * usual and agreement < _ONE_DIRECTION:
            return thin / usual
    return None


def _neighbourhoods(points: Array, sizes: tuple[int, int]) -> list[tuple[float, Array]]:
    """For each size, the median ratio of least to most local variance, and the local normals."""
    distances = np.vecdot(points, points) - 2 * points[:_CENTRES] @ points.T
    nearest = np.argsort(distances, axis=1)
    shapes = []
    for size in sizes:
        near = points[nearest[:, :size]]
        near -= near.mean(axis=1, keepdims=True)
        values, vectors = np.linalg.eigh(near.mT @ near)
        ratios = values[:, 0] / np.maximum(values[:, -1], np.finfo(float).tiny)
        shapes.append((float(np.median(ratios)), vectors[:, :, 0]))
    return shapes
