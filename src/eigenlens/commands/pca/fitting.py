"""The model behind ``analyze``: plain PCA, or probabilistic PCA when cells are missing."""

from typing import Any

import pandas as pd

from eigenlens.commands.pca.settings import Settings, read_options, with_options
from eigenlens.core.errors import InputError
from eigenlens.core.typing import Data
from eigenlens.io.tables.scan.table import ScannedTable
from eigenlens.models.pca import PCA
from eigenlens.models.probabilistic import ProbabilisticPCA
from eigenlens.selection.choose_k import Choice
from eigenlens.sources.missing import count_missing_and_lowest
from eigenlens.sources.open import open_source
from eigenlens.stats.recipe import Recipe


def fit_model(
    data: Data, n_missing: pd.Series, choice: Choice, settings: Settings
) -> tuple[Any, pd.Series]:
    """The fitted model, and each column's missing cells.

    For a scanned file, the ``n_missing`` given are those of a sample. The file is searched for the
    others only if the sample has some, or plain PCA meets one.
    """
    if not isinstance(data, ScannedTable):
        return _unfitted(n_missing, choice, settings).fit(data), n_missing
    if not n_missing.any() and settings.method == "pca":
        try:
            return _unfitted(n_missing, choice, settings).fit(data), n_missing
        except InputError:
            if not (n_missing := missing_by_column(data)[0]).any():
                raise
    else:
        n_missing = missing_by_column(data)[0]
    return _unfitted(n_missing, choice, settings).fit(data), n_missing


def missing_by_column(data: Data) -> tuple[pd.Series, float]:
    """The missing cells of each column, and the lowest value of all (or 0, if that is lower)."""
    counts, lowest = count_missing_and_lowest(open_source(data, Recipe()))
    return pd.Series(counts, list(data.columns)), lowest


def _unfitted(n_missing: pd.Series, choice: Choice, settings: Settings) -> Any:
    k = settings.n_components
    if k is None:
        # Both the scores and the imputed cells depend on predicting missing cells well.
        k = choice.k_predictive if n_missing.any() else choice.k
        # A plane can be drawn, so two are kept if that leaves a direction for the noise.
        plane = len(choice.variances) > 2 and settings.max_error is None
        k = max(k, 2 if plane else 1)
    kind = ProbabilisticPCA if n_missing.any() or settings.method == "probabilistic" else PCA
    return with_options(kind(k, preprocess=settings.preprocess), read_options(settings.options))
