"""Cell-wise cross-validation: how well k components predict each cell from the rest of its row.

Holding out whole rows would always favour the largest k, because a row is then rebuilt from itself.
So the model comes from other rows, and each cell is left out in turn, in closed form.
"""

from dataclasses import dataclass
from functools import cached_property
from operator import methodcaller
from typing import NamedTuple

import numpy as np

from eigenlens.core.progress import track
from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array
from eigenlens.selection.spectra import compact, left_pairs
from eigenlens.stats.ppca import NOISE_FLOOR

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
# A small fold is predicted by several k at once, up to this many cells.
_BATCH_CELLS = 10_000


class Curve(NamedTuple):
    """The mean squared error per cell for k = 0, 1, …, and the k that it points to."""

    errors: Array
    k: int


def cross_validate(values: Array, centers: bool, guess: int, random: np.random.Generator) -> Curve:
    """The error curve of a complete table, followed at least until just after ``guess``.

    It points to the smallest k that is within a standard error of the best, fold by fold.
    """
    rows, width = values.shape
    parts = min(int(np.clip(_FOLD_CELLS // values.size, *_FOLD_RANGE)), rows)
    folds = _row_folds(values, random.permutation(rows), parts, centers)
    each = ordered_map if width >= _THREADED_WIDTH else map
    counts = np.arange(min(rows * (parts - 1) // parts - 2, width - 1, _MOST) + 1)
    by_count: list[Array] = []
    batch, best = max(_BATCH_CELLS // folds[0].rows.size, 1), 0
    for k in counts.tolist():
        if k == len(by_count):
            by_fold = each(methodcaller("squared_errors", counts[k : k + batch]), folds)
            by_count.extend(np.column_stack(list(by_fold)))
        best = k if sum(by_count[k]) < sum(by_count[best]) else best
        if k >= max(best + best // 4 + _PATIENCE, guess + _PATIENCE, _FIRST_LOOK):
            break
    errors = np.array(by_count[: k + 1]) * (parts / values.size)
    excess = errors - errors[best]
    standard_error = excess.std(axis=1, ddof=1) / np.sqrt(parts)
    standard_error = np.minimum(standard_error, _LARGEST_TIE * errors[best].mean())
    tied = excess.mean(axis=1) <= standard_error + NOISE_FLOOR * errors[0].mean()
    return Curve(errors.mean(axis=1), int(tied.argmax()))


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

    def squared_errors(self, counts: Array) -> Array:
        """The error of predicting each cell from the rest of its row, by each of these counts.

        A cell's error is ``(P x)ⱼ / Pⱼⱼ``, with P the precision of the probabilistic PCA.
        """
        width, most = self.rows.shape[1], counts[-1]
        variances, components = self.variances[:most], self.components[:most]
        kept = np.arange(len(variances)) < counts[:, None]
        noise = (self.total - kept @ variances) / (width - counts)
        noise = np.maximum(noise, NOISE_FLOOR * self.total / width)[:, None]
        explained = kept * np.maximum(1 - noise / variances, 0)
        residuals = (self.scores[:, :most] * explained[:, None]) @ components
        residuals -= self.rows
        diagonals = 1 - explained @ np.square(components)
        return np.vecdot(np.einsum("kij,kij->kj", residuals, residuals), diagonals**-2)


def _row_folds(values: Array, order: Array, parts: int, centers: bool) -> list[_Fold]:
    """Errors are quadratic in ``[1, row]``, so each fold is first reduced to p + 1 such rows."""
    members = [values[np.sort(order[fold::parts])] for fold in range(parts)]
    stacked = np.vstack([compact(np.column_stack([np.ones(len(x)), x])) for x in members])
    owners = np.repeat(range(parts), [min(len(x), stacked.shape[1]) for x in members])
    folds, whole = [], values.sum(axis=0)
    for fold in track(range(parts), "Cross-validating", parts):
        count = len(values) - len(members[fold])
        mean = centers * (whole - members[fold].sum(axis=0)) / count
        centred = stacked[:, 1:] - stacked[:, :1] * mean
        held_out, training = centred[owners == fold], centred[owners != fold]
        training /= np.sqrt(count)
        folds.append(_Fold(held_out, *_leading(training), float(np.vdot(training, training))))
    return folds


def _leading(rows: Array) -> tuple[Array, Array]:
    if len(rows) > rows.shape[1]:
        squares, vectors = left_pairs(rows.T)
        return squares, vectors.T
    squares, vectors = left_pairs(rows)
    return squares[:_MOST], (vectors[:, :_MOST] / np.sqrt(squares[:_MOST])).T @ rows
