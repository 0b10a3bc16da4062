"""Outlying rows and cells of the table that a model was fitted on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from eigenlens.core.typing import Array
from eigenlens.models.applied import AppliedModel
from eigenlens.sources.learning import extremes
from eigenlens.stats.limits import t2_limit_fitted_row
from eigenlens.stats.tests import grubbs_threshold

# Half of a Gaussian component's variance lies in 12% of the rows. At this share it is "a few".
_FEW_ROWS = 0.03

# One cell is named when it outweighs all the rest of its column.
_MOST_OF_COLUMN = 0.5
# Where more columns than this share have such a cell, long tails are the nature of the data.
_FEW_COLUMNS = 0.25
#: The quarters of the outlier map, by (beyond the score limit) + 2 · (beyond the orthogonal one).
ROW_KINDS = ("regular", "far along the subspace", "off the subspace", "far and off")


@dataclass(frozen=True)
class Limits:
    """The distances beyond which a row is unusual; infinite where one cannot be judged."""

    score_distance: float
    orthogonal_distance: float


def influential_rows(shares: Array, ids: pd.Index, names: pd.Index, rate: float) -> pd.DataFrame:
    """For each component, how few rows hold half of its variance. ``shares`` is (rows, k)."""
    rows, k = shares.shape
    largest = t2_limit_fitted_row(1, rows, rate / (rows * max(k, 1))) / max(rows - 1, 1)
    records = []
    for column in shares.T:
        half = min(int(np.searchsorted(np.cumsum(np.sort(column)[::-1]), 0.5)) + 1, rows)
        carried = half <= max(_FEW_ROWS * rows, 1) and column.max() > largest
        records.append((half, ids[int(column.argmax())], column.max(), carried))
    return pd.DataFrame(records, names, ["rows_for_half", "top_row", "top_share", "carried"])


def row_kinds(distances: Array, limits: tuple[float, float]) -> Array:
    """The place in ``ROW_KINDS`` of each pair of a score distance and an orthogonal distance."""
    return (distances[:, 0] > limits[0]) + 2 * (distances[:, 1] > limits[1])


def worst_first(distances: Array, limits: tuple[float, float]) -> Array:
    """The positions of the rows beyond a limit, by how many times they exceed it."""
    beyond = np.flatnonzero(row_kinds(distances, limits))
    excess = (distances[beyond] / np.maximum(limits, np.finfo(float).eps)).max(axis=1)
    return beyond[np.argsort(-excess, kind="stable")]


@dataclass(frozen=True)
class OutlyingCell:
    """A cell's position, its share of its column's variance, and how many columns have another."""

    row: int
    column: int
    share: float
    other_columns: int


def outlying_cell(fit: AppliedModel, values: pd.DataFrame, observed: Array) -> OutlyingCell | None:
    """The cell that most outweighs its column, such as one with a slipped decimal point.

    ``observed`` counts each column's cells in the rows that the model was fitted on.
    """
    source = fit.source
    columns = source.recipe.columns
    if source.stored_per_row is not None or not source.recipe.centers:
        return None
    farthest = (extremes(source) - [columns.center, -columns.center]).max(axis=0)
    shares = np.square(farthest / np.where(columns.constant, np.inf, columns.spread))
    shares /= np.maximum(observed - 1, 1)
    threshold = max(grubbs_threshold(fit.model.n_samples_, len(shares)), _MOST_OF_COLUMN)
    outlying = np.flatnonzero((shares > threshold) & (2 * observed > fit.model.n_samples_))
    if len(outlying) > max(_FEW_COLUMNS * len(shares), 1):
        return None
    # A column that is mostly one value, such as a rare flag, has no ordinary spread to judge by.
    cells = values.iloc[:, outlying].astype(float)
    outlying = outlying[(cells.quantile(0.75) > cells.quantile(0.25)).to_numpy()]
    if not len(outlying):
        return None
    worst = int(outlying[shares[outlying].argmax()])
    column = source.map(
        lambda tile, _: source.preprocess(tile)[:, worst], (), float, source.tile_size()
    )
    row = int(np.nanargmax(np.abs(column)))
    return OutlyingCell(row, worst, float(shares[worst]), len(outlying) - 1)
