"""What a bootstrap starts from: a fit, and as many rows and resamples as its effort allows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.errors import InputError
from eigenlens.core.parameters import generator
from eigenlens.core.typing import Array, Data
from eigenlens.models.applied import AppliedModel
from eigenlens.models.pca import PCA
from eigenlens.models.probabilistic import ProbabilisticPCA
from eigenlens.sources import tiles
from eigenlens.sources.learning import learn_steps
from eigenlens.sources.missing import find_missing
from eigenlens.sources.open import open_source
from eigenlens.sources.sampling import random_positions, take
from eigenlens.stats.recipe import Recipe

#: Up to this many columns, every resample's covariance is formed and decomposed in full.
NARROW = 64
#: A table is large beyond this many cells.
LARGE_CELLS = 2_000_000
# The dense copy that is resampled holds at most this many cells (200 MB). EM takes many passes, so
# a table with missing cells is fitted on about the second number.
_MOST_CELLS, _MOST_CELLS_WITH_MISSING = 25_000_000, 4_000_000
# The number of resamples, and what a large table may lower it to.
_RESAMPLES, _FEWEST_RESAMPLES = 200, 60
# Multiplications that one product over all resamples may take: about a second.
_MOST_WORK = 1e10
# Sampling leaves at least this many rows and groups, whatever they cost.
_FEWEST_ROWS, _FEWEST_GROUPS = 500, 100
# Beyond this many units, units are pooled at random: pools of independent units are independent
# too, so the resamples vary just as much and cost far less.
_MOST_UNITS = 1000
# Fewer units give too few distinct resamples to measure anything.
_FEWEST_UNITS = 3
# Axes carried beyond those asked for, so that a kept axis can rotate towards its neighbours.
_SPARE_AXES, _SPARE_AXES_IF_LARGE = 5, 2
# Up to this short side the whole spectrum is found, which makes the bias correction exact.
_WHOLE_SPECTRUM = 128


@dataclass(frozen=True, eq=False)
class Resamples:
    """The ``rows`` that take part, which are a ``share`` of the table's.

    Each is drawn with its unit: itself, its group, or a pool. ``counts`` is (resamples, units).
    """

    rows: Array
    units: Array
    counts: Array
    share: float


def draw_resamples(
    fit: AppliedModel, k: int, groups: Array, resamples: int | None, seed: Any, most: float = np.inf
) -> Resamples:
    """Draw whole ``groups`` (a code per row), from about as many rows as can be afforded."""
    affordable, usual = _effort(fit, k)
    most, resamples = int(min(most, affordable)), resamples or usual
    random, sizes = generator(seed), np.bincount(groups)
    if len(sizes) < _FEWEST_UNITS:
        raise InputError(
            f"there are only {len(sizes)} rows or groups to resample; "
            f"at least {_FEWEST_UNITS} are needed, and 10 or more for useful intervals"
        )
    order = random.permutation(len(sizes))
    taken = order[: max(np.count_nonzero(np.cumsum(sizes[order]) <= most), _FEWEST_GROUPS)]
    unit_of_group = np.full(len(sizes), -1)
    unit_of_group[taken] = np.arange(len(taken)) % _MOST_UNITS
    rows = np.flatnonzero(unit_of_group[groups] >= 0)
    share = len(rows) / len(groups)
    if len(rows) > 2 * most:  # Few large groups: all stay, and each is thinned.
        rows = np.sort(random.choice(rows, most, replace=False))
    units = np.unique(unit_of_group[groups[rows]], return_inverse=True)[1]
    pools = int(units.max()) + 1
    drawn = random.integers(pools, size=(resamples, pools)) + pools * np.arange(resamples)[:, None]
    counts = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
    return Resamples(rows, units, counts.astype(float), share)


def _effort(fit: AppliedModel, k: int) -> tuple[int, int]:
    """How many rows can take part, and in how many resamples."""
    rows, columns = shape = fit.source.shape
    most = max(_MOST_CELLS // columns, 2 * (k + _SPARE_AXES))
    if fit.source.missing:  # The errors must not be those of more rows than the model saw.
        most = min(most, _rows_with_missing(columns, k), fit.model.n_samples_)
    if columns <= NARROW:
        return most, _RESAMPLES
    products = _MOST_WORK / (columns * axes_needed(shape, k))
    most = min(most, max(int(products / _RESAMPLES), _FEWEST_ROWS))
    return most, int(np.clip(products / min(most, rows), _FEWEST_RESAMPLES, _RESAMPLES))


def fit_for_resampling(X: Data, k: int, preprocess: str, model: Any = None) -> AppliedModel:
    """A fit of ``k`` components, and more where they are cheap; ``model`` if it will do."""
    if model is not None:
        given = AppliedModel.of(model, X)
        if model.n_components_ < k or str(model.recipe_) != preprocess:
            raise InputError(
                f'the model has {model.n_components_} components and the recipe "{model.recipe_}", '
                f'not {k} and "{preprocess}"; pass its own n_components and preprocess'
            )
        enough = model.n_components_ >= _variances_needed(given.source.kept_shape, k)
        if given.source.missing or (enough and isinstance(model, PCA)):
            return given
    source = open_source(X, Recipe())
    if not find_missing(source)[0].missing:
        stepped = learn_steps(source.with_(recipe=Recipe.parse(preprocess)))
        count = max(_variances_needed(stepped.kept_shape, k), k)
        return AppliedModel.of(PCA(count, preprocess=preprocess).fit(X), X, complete=True)
    (rows, columns), table = source.shape, X
    if (count := _rows_with_missing(columns, k)) < rows:
        sample = tiles.dense(take(source, random_positions(rows, count)))
        if not np.isnan(sample).all(axis=0).any():
            table = pd.DataFrame(sample, columns=source.names)
    return AppliedModel.of(ProbabilisticPCA(k, preprocess=preprocess).fit(table), X)


def fit_notes(fit: AppliedModel) -> list[str]:
    """Says so when ``fit_for_resampling`` used only some of the rows."""
    used, rows = fit.model.n_samples_, fit.source.shape[0]
    note = f"Because cells are missing, the fit used a random {used:,} of {rows:,} rows."
    return [note] if used < rows else []


def axes_needed(shape: tuple[int, ...], k: int) -> int:
    """The ``k`` axes and their spares; all of a narrow table."""
    rows, columns = shape
    spare = _SPARE_AXES if rows * columns <= LARGE_CELLS else _SPARE_AXES_IF_LARGE
    return columns if columns <= min(NARROW, rows) else min(k + spare, rows, columns)


def _variances_needed(shape: tuple[int, ...], k: int) -> int:
    if min(shape) <= _WHOLE_SPECTRUM:
        return min(shape)
    return k if shape[0] * shape[1] > LARGE_CELLS else axes_needed(shape, k)


def _rows_with_missing(columns: int, k: int) -> int:
    return max(_MOST_CELLS_WITH_MISSING // columns, _FEWEST_ROWS, 4 * k)
