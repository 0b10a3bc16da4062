"""Cell-wise cross-validation: how well k components predict each cell from the rest of its row.

Holding out whole rows would always favour the largest k, because a row is then rebuilt from itself.
On complete data the model comes from other rows, and each cell is left out in turn, in closed form.
Missing cells are imputed by a model that has seen their rows, which overfits much sooner, so there
more cells are hidden and the model is fitted again.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eigenlens.core.progress import track
from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array
from eigenlens.selection.spectra import compact, left_pairs
from eigenlens.solvers.em.variational import rough_fit
from eigenlens.stats.covariance import SpikedCovariance
from eigenlens.stats.ppca import NOISE_FLOOR, pass_cost

#: Smaller tables cannot spare any rows.
FEWEST_ROWS = 10
# Small tables get more folds: they can afford them, and would miss the rows held out.
_FOLD_RANGE, _FOLD_CELLS = (5, 20), 200_000
# The curve is followed this far past its lowest point, and at least to the second number.
_PATIENCE, _FIRST_LOOK = 3, 10
# An error this share above the lowest is never a tie, however much it varies between folds.
_LARGEST_TIE = 0.01
# The largest k tried.
_MOST = 100
# Below this many columns, a fold takes less time than handing it to a thread.
_THREADED_WIDTH = 500
# With missing cells: the cells are split into this many folds, evenly within each row and column,
# and folds are used until this many cells have been hidden. Hiding more at once would favour a
# small k.
_CELL_FOLDS, _HIDDEN_CELLS = 20, 2000
# With missing cells, the longer side is cut to give this many cells, and the fits share about two
# seconds.
_REFITTED_CELLS, _REFIT_COST = 250_000, 2e9


@dataclass(frozen=True, eq=False)
class Curve:
    """The mean squared error per cell for k = 0, 1, …, and the k that it points to."""

    errors: Array
    k: int

    @property
    def still_falling(self) -> bool:
        """Whether the curve ends at its lowest point."""
        return bool(self.errors.argmin() == len(self.errors) - 1)


def cross_validate(values: Array, centers: bool, guess: int, random: np.random.Generator) -> Curve:
    """The error curve of a preprocessed table, followed at least until just after ``guess``."""
    if np.isnan(values.sum()):
        return _curve(_refitted_errors(_cut(values, random), random), guess)
    rows, width = values.shape
    parts = min(int(np.clip(_FOLD_CELLS // values.size, *_FOLD_RANGE)), rows)
    folds = _row_folds(values, random.permutation(rows), parts, centers)
    most = min(rows * (parts - 1) // parts - 2, width - 1, _MOST)
    share = parts / values.size
    each = ordered_map if width >= _THREADED_WIDTH else map

    def errors(k: int) -> list[float]:
        return list(each(lambda fold: fold.squared_error(k) * share, folds))

    return _curve(map(errors, range(most + 1)), guess)


def _curve(fold_errors: Iterable[list[float]], guess: int) -> Curve:
    """Choose the smallest k that is within a standard error of the best, fold by fold."""
    by_count, best = [], 0
    for k, folds in enumerate(fold_errors):
        by_count.append(folds)
        best = k if sum(folds) < sum(by_count[best]) else best
        if k >= max(best + best // 4 + _PATIENCE, guess + _PATIENCE, _FIRST_LOOK):
            break
    errors = np.array(by_count)
    excess = errors - errors[best]
    standard_error = excess.std(axis=1, ddof=1) / np.sqrt(errors.shape[1])
    standard_error = np.minimum(standard_error, _LARGEST_TIE * errors[best].mean())
    tied = excess.mean(axis=1) <= standard_error + NOISE_FLOOR * errors[0].mean()
    return Curve(errors.mean(axis=1), int(tied.argmax()))


def _cut(values: Array, random: np.random.Generator) -> Array:
    axis = int(np.argmax(values.shape))
    kept = random.permutation(values.shape[axis])[: _REFITTED_CELLS // min(values.shape)]
    return values.take(np.sort(kept), axis)


def _refitted_errors(values: Array, random: np.random.Generator) -> Iterable[list[float]]:
    """For k = 0, 1, … while the effort allows, each fold's error on the cells hidden from it."""
    rows, width = values.shape
    labels = (random.permutation(rows)[:, None] + random.permutation(width)) % _CELL_FOLDS
    labels[np.isnan(values)] = _CELL_FOLDS
    sizes = np.bincount(labels.ravel(), minlength=_CELL_FOLDS)[:_CELL_FOLDS]
    parts = int(np.clip(np.searchsorted(np.cumsum(sizes), _HIDDEN_CELLS) + 1, 2, _CELL_FOLDS))
    share = parts / max(sizes[:parts].sum(), 1)
    spent = 0.0
    for k in track(range(min(rows - 2, width - 1, _MOST) + 1), "Cross-validating"):
        errors = []
        for fold in range(parts):
            shown = np.where(labels == fold, np.nan, values)
            fit = rough_fit(shown, k)
            spent += fit.passes * pass_cost(rows, width, k)
            errors.append(
                float(np.nansum((fit.model.conditional_mean(shown) - values) ** 2)) * share
            )
        yield errors
        if spent > _REFIT_COST:
            return


@dataclass(frozen=True, eq=False)
class _Fold:
    """Held-out rows about the mean of the others, and the spectrum of those."""

    rows: Array
    variances: Array
    components: Array
    total: float

    @cached_property
    def scores(self) -> Array:
        return self.rows @ self.components[:_MOST].T

    def squared_error(self, k: int) -> float:
        """The error of predicting each held-out cell from the rest of its row, by k components."""
        width = self.rows.shape[1]
        variances = self.variances[:k]
        noise = max((self.total - variances.sum()) / (width - k), NOISE_FLOOR * self.total / width)
        model = SpikedCovariance(self.components[:k], np.maximum(variances, noise), noise)
        return model.leave_one_out_error(self.rows, self.scores[:, :k])


def _row_folds(values: Array, order: Array, parts: int, centers: bool) -> list[_Fold]:
    """Errors are quadratic in the rows, so each fold is first reduced to at most p + 1 of them."""
    counts, means, cores = [], [], []
    for fold in range(parts):
        rows = values[np.sort(order[fold::parts])]
        counts.append(len(rows))
        means.append(rows.mean(axis=0) * centers)
        cores.append(compact(rows - means[-1]))
    folds = []
    for fold in track(range(parts), "Cross-validating", parts):
        others = [other for other in range(parts) if other != fold]
        count = len(values) - counts[fold]
        mean = sum(counts[other] * means[other] for other in others) / count
        pieces = [
            np.vstack([core, np.sqrt(size) * (middle - mean)])
            for size, middle, core in zip(counts, means, cores, strict=True)
        ]
        training = np.vstack([pieces[other] for other in others]) / np.sqrt(count)
        variances, components = _leading(training)
        total = float(np.vdot(training, training))
        folds.append(_Fold(pieces[fold], variances, components, total))
    return folds


def _leading(rows: Array) -> tuple[Array, Array]:
    if len(rows) > rows.shape[1]:
        squares, vectors = left_pairs(rows.T)
        return squares, vectors.T
    squares, vectors = left_pairs(rows)
    return squares[:_MOST], (vectors[:, :_MOST] / np.sqrt(squares[:_MOST])).T @ rows
