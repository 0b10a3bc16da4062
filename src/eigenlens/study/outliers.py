"""Outlying rows and cells, and the columns that put a row far out."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eigenlens.core.linalg import safe_divide
from eigenlens.core.typing import Array, Data
from eigenlens.models.applied import AppliedModel
from eigenlens.sources.learning import extremes
from eigenlens.stats.tests import grubbs_threshold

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


def row_kinds(distances: Array, limits: tuple[float, float]) -> Array:
    """The place in ``ROW_KINDS`` of each pair of a score distance and an orthogonal distance."""
    return (distances[:, 0] > limits[0]) + 2 * (distances[:, 1] > limits[1])


def worst_first(distances: Array, limits: tuple[float, float]) -> Array:
    """The positions of the rows beyond a limit, by how many times they exceed it."""
    beyond = np.flatnonzero(row_kinds(distances, limits))
    excess = (distances[beyond] / np.maximum(limits, np.finfo(float).eps)).max(axis=1)
    return beyond[np.argsort(-excess, kind="stable")]


class OutlyingCell(NamedTuple):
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


def distance_parts(model: Any, rows: Data, limits: tuple[float, float]) -> Array:
    """Signed parts, shaped like ``rows``, whose squares sum to each row's combined index.

    That is T² and SPE, each over its limit (Yue and Qin, 2001), in its complete decomposition
    (Alcala and Qin, 2009). ``limits`` are those of the score and the orthogonal distance.
    """
    fit, rank = AppliedModel.of(model, rows), min(model.n_components_, model.rank_)
    standard = fit.scores(rank) / np.sqrt(model.explained_variance_[:rank])
    residuals = np.nan_to_num(np.asarray(model.residuals(rows, units="preprocessed"), float))
    inside, outside = (1 / limit if limit > 0 else 0.0 for limit in limits)
    return (inside * standard) @ fit.components[:rank] + outside * residuals


def signed_shares(parts: Array) -> Array:
    """Each part's share of its row's sum of squares, with its sign."""
    return safe_divide(parts * np.abs(parts), np.square(parts).sum(axis=-1, keepdims=True))
