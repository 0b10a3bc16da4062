"""Finding the few bad rows among the training rows.

A group of bad rows hides itself, by stretching the ellipsoid towards it, so the search starts from
a resistant fit. From then on every row is judged by an ellipsoid that has not seen it.
"""

from copy import copy
from dataclasses import replace

import numpy as np
from scipy import special

from eigenlens.core.memory import require_memory
from eigenlens.core.recipe import Recipe
from eigenlens.core.typing import Array
from eigenlens.monitor.ellipsoid import DISTANCE
from eigenlens.monitor.training import Design, train
from eigenlens.solvers.resistant import fit_resistant
from eigenlens.sources import learning
from eigenlens.sources.open import open_source
from eigenlens.sources.source import Source

# The resistant start: its share of the variance, of regular rows, and of good rows set aside.
_START = (0.8, 0.75, 0.01)
# Good rows that the start set aside return within two or three rounds.
_MOST_ROUNDS = 5
# A row is far out where one good table in this many would hold such a row.
_TABLES = 20
# The spread of the scores is read between their median and this quantile.
_UPPER = 0.85
# That spread has a relative error of about 1.5 / √n, and the limit allows for two such errors.
_MARGIN = 3


def regular_rows(source: Source, design: Design) -> Array:
    """A mask of the rows that are not far out."""
    design = Design(design.order, design.max_missing, n_components=1)
    kept = fit_resistant(_complete(source), *_START).support
    for _ in range(_MOST_ROUNDS):
        fit = train(source, design, kept)
        scores = np.where(fit.used, fit.held_out[DISTANCE], fit.distances()[DISTANCE])
        regular = scores <= far_limit(scores[fit.used])
        if (regular == kept).all():
            break
        kept = regular
    return kept


def far_limit(scores: Array) -> float:
    """The score beyond which a row is unlikely to be good, judged by the body of the scores.

    It extrapolates a log-normal, whose tail is heavy enough to spare the good rows of most data.
    """
    median, upper = np.quantile(scores, [0.5, _UPPER])
    if not 0 < median < upper:
        return np.inf
    steps = -special.ndtri(1 / (_TABLES * len(scores))) / special.ndtri(_UPPER)
    steps *= 1 + _MARGIN / np.sqrt(len(scores))
    return float(median * (upper / median) ** steps)


def _complete(source: Source) -> Source:
    """The standardised rows, with any missing cell at its column's mean."""
    source = copy(source)
    source.recipe = replace(source.recipe, scaling="standardize")
    learning.learn(source)
    if not source.fold(lambda tile, _: np.isnan(source.block(tile)).sum(), source.lines()):
        source.missing = False
        return source
    size = 8 * source.shape[0] * source.shape[1]
    require_memory(size, "a robust fit with missing cells", "fill the cells, or pass fewer rows")
    return open_source(np.nan_to_num(source.preprocessed(), copy=False), Recipe((), "standardize"))
