"""Which columns put a row far from a model's centre."""

from typing import Any

import numpy as np

from eigenlens.core.linalg import safe_divide
from eigenlens.core.typing import Array, Data
from eigenlens.models.applied import AppliedModel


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
