"""Finding what should not set the limit: the few bad training rows, and excursions.

A group of outliers masks itself by inflating the covariance, so the search starts from a resistant
fit. From then on every row is scored by a fit that has not seen it.
"""

import numpy as np

from eigenlens.core.memory import require_memory
from eigenlens.core.typing import Array
from eigenlens.monitor.series import runs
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
# An excursion lasts this many rows. Unless most of the far rows are in it, holding it out raises
# its scores this many times as much as it raises those of other rows.
_FEWEST_IN_EXCURSION, _NOVELTY = 3, 2.5
# Its scores are also above this quantile of all.
_HIGH = 0.75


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


def excursions(held_out: Array, fitted: Array) -> Array:
    """A mask of the stretches of consecutive rows that nothing else in the training rows is like.

    Their held-out scores say how new they were, not how far new rows lie from a model that has
    seen them. ``fitted`` holds the scores under that model; NaN marks a row that took no part.
    """
    found = np.zeros(len(held_out), bool)
    used = ~np.isnan(held_out) & (fitted > 0)
    if not used.any():
        return found
    usual = np.median(held_out[used] / fitted[used])
    far = held_out > lognormal_outlier_cutoff(held_out[used])
    novel = held_out > np.maximum(_NOVELTY * usual * fitted, np.quantile(held_out[used], _HIGH))
    for mask, least in ((far, far.sum() / 2), (novel, 0)):
        for start, stop in zip(*runs(mask), strict=True):
            found[start:stop] |= stop - start >= max(least, _FEWEST_IN_EXCURSION)
    return found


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
