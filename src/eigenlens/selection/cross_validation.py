"""Cell-wise cross-validation: how well k components predict each cell from the rest of its row.

Holding out whole rows would always favour the largest k, because a row is then rebuilt from
itself. Here the model comes from other rows, and each cell is left out in turn. Under the Gaussian
latent model that needs no refit: the error is the cell's residual over one minus its leverage.
"""

from dataclasses import dataclass

import numpy as np

from eigenlens.core.progress import track
from eigenlens.core.typing import Array
from eigenlens.selection.spectra import compact, left_pairs
from eigenlens.solvers.em import fit_latent
from eigenlens.solvers.latent import NOISE_FLOOR, Cells, Latent, latent_lines

#: Smaller tables cannot spare any rows.
FEWEST_ROWS = 10
# Small tables get more folds: they can afford them, and would miss the rows held out.
_FOLD_RANGE, _FOLD_CELLS = (5, 20), 200_000
# The curve is followed this far past its lowest point, and at least to the second number.
_PATIENCE, _FIRST_LOOK = 3, 10
# An error this share above the lowest is never a tie, however much it varies between folds.
_LARGEST_TIE = 0.01
# The largest k tried, and the smaller one that bounds the k³ work per row with holes.
_MOST, _MOST_WITH_HOLES = 100, 32
# Ranking the ks needs only rough models.
_TOLERANCE, _PASSES = 1e-4, 40
# With holes, rows times k² stays below this.
_ROW_WORK = 2_000_000


@dataclass(frozen=True, eq=False)
class Curve:
    """The mean squared error per cell for k = 0, 1, …, and the k that it points to."""

    errors: Array
    k: int


@dataclass(frozen=True, eq=False)
class _Fold:
    """Held-out rows, and the spectrum of the others. ``total`` is their whole variance."""

    rows: Array
    mean: Array
    variances: Array
    components: Array
    total: float

    def squared_error(self, k: int) -> float:
        width = len(self.mean)
        variances, components = self.variances[:k], self.components[:k]
        noise = max((self.total - variances.sum()) / (width - k), NOISE_FLOOR * self.total / width)
        if noise == 0:
            return float(np.nansum(np.square(self.rows - self.mean)))
        if np.isnan(self.rows.sum()):
            return _error_with_holes(
                Latent.along(self.mean, components, variances, noise), self.rows
            )
        shrunk = components * np.maximum(1 - noise / variances, 0)[:, None]
        centred = self.rows - self.mean
        residuals = centred - (centred @ components.T) @ shrunk
        outside = 1 - np.einsum("aj,aj->j", components, shrunk)
        return float(np.einsum("ij,ij->j", residuals, residuals) @ outside**-2)


def cross_validate(values: Array, centers: bool, guess: int, random: np.random.Generator) -> Curve:
    """The error curve of a preprocessed table. ``guess`` is a k near which to look first."""
    order = random.permutation(len(values))
    parts = min(int(np.clip(_FOLD_CELLS // values.size, *_FOLD_RANGE)), len(values))
    most = min(len(values) * (parts - 1) // parts - 2, values.shape[1] - 1)
    if not np.isnan(values.sum()):
        folds = _complete_folds(values, order, parts, centers)
        return _curve(folds, min(most, _MOST), guess, values.size)
    most = min(most, _MOST_WITH_HOLES)
    top = min(max(guess + _PATIENCE, _FIRST_LOOK), most)
    while True:
        part = values[order[: _ROW_WORK // max(top, 1) ** 2]]
        folds = [
            _fold_with_holes(part, np.arange(len(part)) % parts == fold, top, centers)
            for fold in track(range(parts), "Cross-validating", parts)
        ]
        curve = _curve(folds, top, guess, int(np.count_nonzero(~np.isnan(part))))
        if top == most or curve.k < top - 1:
            return curve
        top = min(2 * top, most)


def _curve(folds: list[_Fold], most: int, guess: int, cells: int) -> Curve:
    """Choose the smallest k that is within a standard error of the best, fold by fold."""
    sums: list[list[float]] = []
    best = 0
    for k in range(most + 1):
        sums.append([fold.squared_error(k) for fold in folds])
        best = k if sum(sums[k]) < sum(sums[best]) else best
        if k >= max(best + best // 4 + _PATIENCE, guess + _PATIENCE, _FIRST_LOOK):
            break
    errors = np.array(sums) * (len(folds) / cells)
    excess = errors - errors[best]
    doubt = excess.std(axis=1, ddof=1) / np.sqrt(len(folds))
    doubt = np.minimum(doubt, _LARGEST_TIE * errors[best].mean())
    tied = excess.mean(axis=1) <= doubt + NOISE_FLOOR * errors[0].mean()
    return Curve(errors.mean(axis=1), int(tied.argmax()))


def _complete_folds(values: Array, order: Array, parts: int, centers: bool) -> list[_Fold]:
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
        folds.append(_Fold(pieces[fold], np.zeros(len(mean)), variances, components, total))
    return folds


def _leading(rows: Array) -> tuple[Array, Array]:
    if len(rows) > rows.shape[1]:
        squares, vectors = left_pairs(rows.T)
        return squares, vectors.T
    squares, vectors = left_pairs(rows)
    return squares[:_MOST], (vectors[:, :_MOST] / np.sqrt(squares[:_MOST])).T @ rows


def _fold_with_holes(values: Array, held: Array, top: int, centers: bool) -> _Fold:
    """One fit of ``top`` components serves every smaller k: the rest joins the noise."""
    latent = fit_latent(values[~held], top, centers, _TOLERANCE, _PASSES).latent
    variances, components = latent.axes()
    total = float(variances.sum()) + (values.shape[1] - top) * latent.noise
    return _Fold(values[held], latent.mean, variances, components, total)


def _error_with_holes(latent: Latent, rows: Array) -> float:
    total, lines = 0.0, latent_lines(rows.shape[1], len(latent.weights))
    for start in range(0, len(rows), lines):
        cells = Cells.of(rows[start : start + lines])
        belief = latent.infer(cells)
        outside = np.maximum(1 - latent.leverages(belief) * cells.seen, NOISE_FLOOR**1.5)
        errors = belief.residuals / outside
        total += float(np.vdot(errors, errors))
    return total
