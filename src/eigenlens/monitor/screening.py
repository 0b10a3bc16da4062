"""Finding the few bad rows among the training rows.

A group of outliers masks itself by inflating the covariance, so the search starts from a resistant
fit. From then on every row is scored by a fit that has not seen it.
"""

import numpy as np

from eigenlens.core.memory import require_memory
from eigenlens.core.typing import Array
from eigenlens.monitor.training import FitConfig, train
from eigenlens.solvers.robust.robpca import fit_resistant
from eigenlens.sources import learning
from eigenlens.sources.open import open_source
from eigenlens.sources.source import Source
from eigenlens.stats.distances import DISTANCE
from eigenlens.stats.limits import lognormal_outlier_cutoff
from eigenlens.stats.recipe import Recipe

# The resistant start's ``n_components``, ``support_fraction`` and ``false_alarm``.
_START = (0.8, 0.75, 0.01)
# Good rows that the start set aside return within two or three rounds.
_MOST_ROUNDS = 5


def regular_rows(source: Source, config: FitConfig) -> Array:
    """A mask of the rows that are not far out."""
    config = FitConfig(config.order, config.max_missing, n_components=1)
    kept = fit_resistant(_complete(source), *_START).support
    for _ in range(_MOST_ROUNDS):
        fit = train(source, config, kept)
        scores = np.where(fit.used, fit.held_out[DISTANCE], fit.distances()[DISTANCE])
        regular = scores <= lognormal_outlier_cutoff(scores[fit.used])
        if (regular == kept).all():
            break
        kept = regular
    return kept


def _complete(source: Source) -> Source:
    """The standardised rows, with any missing cell at its column's mean."""
    source = learning.learn(source.with_(recipe=source.recipe.unlearnt("standardize")))
    if not source.reduce_tiles(
        lambda tile, _: np.isnan(source.preprocess(tile)).sum(), source.tile_size()
    ):
        return source.with_(missing=False)
    size = 8 * source.shape[0] * source.shape[1]
    require_memory(size, "a robust fit with missing cells", "fill the cells, or pass fewer rows")
    return open_source(np.nan_to_num(source.preprocessed(), copy=False), Recipe((), "standardize"))
