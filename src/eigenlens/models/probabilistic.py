"""Probabilistic PCA: components, scores and imputed values for a table with holes."""

import warnings
from collections.abc import Callable
from functools import cache
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from eigenlens.core.errors import InputError
from eigenlens.core.memory import require_memory
from eigenlens.core.spectrum import Spectrum
from eigenlens.core.steps import ROW_STEPS
from eigenlens.core.typing import Array, Data, Tile
from eigenlens.core.wording import component_names, counted, listed
from eigenlens.models.linear import LinearModel
from eigenlens.selection.budget import fewest
from eigenlens.selection.evidence import Evidence
from eigenlens.solvers.decompose import decompose
from eigenlens.solvers.em import MOST_PASSES, TOLERANCE, Fit, recentred, solve_em
from eigenlens.solvers.holes import holes_per_row
from eigenlens.solvers.latent import NOISE_FLOOR, Cells, Latent, latent_lines
from eigenlens.sources import tiles
from eigenlens.sources.faults import checked
from eigenlens.sources.frames import labelled
from eigenlens.sources.source import Source


class Posterior(NamedTuple):
    """What each row's observed cells say about its latent coordinates, whose prior is N(0, I).

    Attributes
    ----------
    mean : array or frame of shape (rows, k)
    covariance : array of shape (rows, k, k)
    """

    mean: Any
    covariance: Array


class ProbabilisticPCA(LinearModel):
    """PCA as the Gaussian model ``x = mean + W z + noise``, fitted to the observed cells.

    NaN marks a missing cell, in every method. Complete data is solved in closed form, and has the
    components, variances and scores of ``PCA``.

    Parameters
    ----------
    n_components : int, float, "auto" or None
        A count; a share of the variance; the count that best predicts held-out cells; or all.
    preprocess : str
        As for ``PCA``. The recipe is learnt from the observed cells.
    tol : float
        EM stops once a step adds less than this to the log-likelihood per observed cell.
    max_iter : int
        The most passes of EM over the data.

    Attributes
    ----------
    All those of ``PCA``, and:

    weights_ : array of shape (k, p)
        The model's ``Wᵀ``, in preprocessed units.
    converged_, n_iter_ : bool, int
        Whether EM met ``tol``, and its passes. The closed form counts as one.
    noise_floored_ : bool
        Whether the components fit the data exactly, so that the noise was set to its floor.
    n_missing_ : int
        The missing cells of the training data.
    empty_rows_ : list
        The training rows without any value.
    """

    def __init__(
        self,
        n_components: int | float | str | None = "auto",
        *,
        preprocess: str = "center",
        tol: float = TOLERANCE,
        max_iter: int = MOST_PASSES,
    ) -> None:
        self.n_components = n_components
        self.preprocess = preprocess
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: Data, y: object = None) -> Self:
        """Fit the model to the observed cells of an array, sparse matrix or frame."""
        if not (isinstance(self.tol, Real) and self.tol > 0):
            raise InputError(f"tol must be a number above 0, not {self.tol!r}")
        if not (isinstance(self.max_iter, Integral) and self.max_iter >= 1):
            raise InputError(f"max_iter must be a whole number from 1, not {self.max_iter!r}")
        source = self._open_training(X, self.preprocess)
        holes = holes_per_row(source)
        empty = _empty_rows(source, holes)
        spectrum, fit = self._solve(source, self._count(source))
        self._store(source, spectrum)
        left_out = source.shape[1] - self.n_components_
        noise = spectrum.residual / left_out if left_out else 0.0
        floor = NOISE_FLOOR * spectrum.total / source.shape[1]
        self.noise_floored_ = bool(fit.floored if fit else left_out and noise <= floor)
        self.noise_variance_ = max(noise, floor) if left_out else 0.0
        self.converged_, self.n_iter_ = (fit.converged, fit.passes) if fit else (True, 1)
        self.n_missing_, self.empty_rows_ = int(holes.sum()), empty
        if fit:
            _warn_about(fit, self.n_components_)
        return self

    @property
    def weights_(self) -> Array:
        """The model's ``Wᵀ``: each component times the deviation that it has beyond the noise."""
        return self._latent().weights * self._unit

    def transform(self, X: Data) -> Array:
        """The scores of ``X``, shape (rows, k); for a row with holes, their expected values."""
        source = self._open_with_holes(X)
        if not source.missing:
            return super().transform(X)
        fill = self._filler()
        scores = self._map(
            source, lambda block: fill(block) @ self.components_.T, self.n_components_
        )
        return checked(scores.astype(source.precision, copy=False), source)

    def impute(self, X: Data, *, return_std: bool = False) -> Any:
        """``X`` with each hole replaced by the model's prediction, in original units.

        With ``return_std``, also each cell's predictive standard deviation, which is zero where
        it was observed. After ``log`` or ``sqrt`` steps the prediction is a median, and the
        deviation is half the width of its 68% interval.
        """
        source, latent, unit = self._open_with_holes(X), self._latent(), self._unit
        varies = ~self.recipe_.columns.constant

        def restored(tile: Tile, spread: bool) -> Array:
            stepped, factors = source.run_steps(tile)
            belief = latent.infer(Cells.of(source.scaled(stepped) / unit))
            fitted, given = latent.fitted(belief.means) * unit, tiles.dense(tile)
            if not spread:
                return np.where(np.isnan(given), self.recipe_.undo(fitted, factors), given)
            deviation = np.sqrt((1 + latent.leverages(belief)) * latent.noise) * (unit * varies)
            low, high = (self.recipe_.undo(fitted + x, factors) for x in (-deviation, deviation))
            return np.where(np.isnan(given), (high - low) / 2, 0)

        values = self._like_input(self._rows_out(source, lambda x, _: restored(x, False)), X)
        if not return_std:
            return values
        return values, self._like_input(self._rows_out(source, lambda x, _: restored(x, True)), X)

    def posterior(self, X: Data) -> Posterior:
        """The mean and covariance of each row's latent coordinates, given its observed cells."""
        source, latent, k = self._open_with_holes(X), self._latent(), self.n_components_
        rows = source.shape[0]
        require_memory(8 * rows * k * (k + 1), f"{rows:,} covariances", "pass fewer rows at a time")

        def moments(block: Array) -> Array:
            belief = latent.infer(Cells.of(block / self._unit))
            return np.concatenate([belief.means[None], belief.covariances]).transpose(2, 0, 1)

        found = checked(self._map(source, moments, k + 1, k), source)
        return Posterior(labelled(found[:, 0], X, component_names(k)), found[:, 1:])

    def sample(self, n_samples: int = 1, random_state: Any = 0) -> Array:
        """New rows drawn from the model, in original units. Row steps stay applied."""
        latent, width = self._latent(), self.n_features_in_
        if not (isinstance(n_samples, Integral) and n_samples >= 1):
            raise InputError(f"n_samples must be a whole number from 1, not {n_samples!r}")
        require_memory(24 * int(n_samples) * width, f"drawing {n_samples:,} rows", "draw fewer")
        given = isinstance(random_state, np.random.Generator)
        random = random_state if given else check_random_state(random_state)
        rows = latent.draw(n_samples, random)
        rows *= self._unit * ~(self.recipe_.columns.constant & self.recipe_.centers)
        return self.recipe_.undo(rows)

    def residuals(self, X: Data, *, units: Literal["original", "preprocessed"] = "original") -> Any:
        """What the kept components leave out: ``X - reconstruct(X)``, with NaN in the holes."""
        source = self._open_with_holes(X)
        if not source.missing or units not in ("original", "preprocessed"):
            return super().residuals(X, units=units)
        project = self._projector()

        def left_out(tile: Tile, _: slice) -> Array:
            if units == "original":
                return tiles.dense(tile) - self._rebuilt(source, tile)
            block = source.block(tile)
            return block - project(block)

        rows, width = source.shape
        require_memory(8 * rows * width, f"a result of {rows:,} x {width:,}", "pass fewer rows")
        return self._like_input(source.map(left_out, (width,), source.dtype, self._lines), X)

    def reconstruction_error(self, X: Data) -> Any:
        """Each row's squared residuals, summed over its observed cells, in preprocessed units."""
        source = self._open_with_holes(X)
        if not source.missing:
            return super().reconstruction_error(X)
        project = self._projector()
        errors = self._map(source, lambda block: np.nansum((block - project(block)) ** 2, axis=1))
        return labelled(checked(errors, source), X, None, "reconstruction_error")

    def reconstruct(self, X: Data) -> Any:
        """Each row as the kept components see it, holes included, in original units."""
        source = self._open_with_holes(X)
        rebuilt = self._rows_out(source, lambda tile, _: self._rebuilt(source, tile))
        return self._like_input(rebuilt, X)

    def score_samples(self, X: Data) -> Array:
        """The log-likelihood of each row's observed cells, after preprocessing."""
        source = self._open_with_holes(X)
        if not source.missing:
            return super().score_samples(X)
        latent, unit = self._latent(), self._unit

        def likelihoods(block: Array) -> Array:
            cells = Cells.of(block / unit)
            return latent.infer(cells).likelihoods - cells.seen.sum(axis=1) * np.log(unit)

        return checked(self._map(source, likelihoods), source)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _count(self, source: Source) -> int | float:
        wanted: Any = self.n_components
        most = min(source.shape)
        if isinstance(wanted, str) and wanted == "auto":
            return Evidence.of(source).predictive()
        if wanted is None or (isinstance(wanted, float) and wanted == 1):
            return most
        if isinstance(wanted, Integral):
            if 0 <= int(wanted) <= most and not isinstance(wanted, bool):
                return int(wanted)
        elif isinstance(wanted, Real) and 0 < float(wanted) < 1:
            return float(wanted)
        raise InputError(
            f"n_components={wanted!r} does not suit data of {source.shape[0]} x {source.shape[1]}; "
            f'give a whole number from 0 to {most}, a variance share up to 1.0, "auto" or None'
        )

    def _solve(self, source: Source, k: int | float) -> tuple[Spectrum, Fit | None]:
        if not source.missing:
            return decompose(source, k), None

        @cache
        def solve(count: int) -> tuple[Spectrum, Fit]:
            return solve_em(source, count, self.tol, self.max_iter)

        if isinstance(k, float):
            share = k
            k = fewest(lambda count: solve(count)[0].shares.sum() > share, min(source.shape))
        spectrum, fit = solve(k)
        source.recipe = recentred(source, fit.latent)
        return spectrum, fit

    def _open_with_holes(self, X: Data) -> Source:
        source = self._open(X)
        _empty_rows(source, holes_per_row(source))
        return source

    @property
    def _unit(self) -> float:
        """The latent model is kept in this unit, so that its products stay in range."""
        return float(np.sqrt(self.total_variance_ / self.n_features_in_)) or 1.0

    @property
    def _lines(self) -> int:
        return latent_lines(self.n_features_in_, self.n_components_)

    def _latent(self) -> Latent:
        self._check_fitted()
        variances = self.explained_variance_ / self._unit**2
        # With every component kept, the last one plays the part of the noise.
        whole = self.n_components_ == self.n_features_in_
        noise = variances[-1] if whole else self.noise_variance_ / self._unit**2
        components = self.components_.astype(np.float64)
        return Latent.along(
            np.zeros(self.n_features_in_), components, variances, max(noise, NOISE_FLOOR)
        )

    def _filler(self) -> Callable[[Array], Array]:
        latent, unit = self._latent(), self._unit
        return lambda block: latent.filled(block / unit) * unit

    def _projector(self) -> Callable[[Array], Array]:
        fill = self._filler()
        return lambda block: (fill(block) @ self.components_.T) @ self.components_

    def _rebuilt(self, source: Source, tile: Tile) -> Array:
        if not source.missing:
            return super()._rebuilt(source, tile)
        stepped, factors = source.run_steps(tile)
        return self.recipe_.undo(self._projector()(source.scaled(stepped)), factors)

    def _map(self, source: Source, work: Callable[[Array], Array], *shape: int) -> Array:
        return source.map(lambda tile, _: work(source.block(tile)), shape, float, self._lines)


def _empty_rows(source: Source, holes: Array) -> list[Any]:
    """Name the rows without any value. They get the mean, unless a row step needs their level."""
    rows = np.flatnonzero(holes == source.shape[1])
    if not len(rows):
        return []
    labels = rows.tolist() if source.index is None else [_plain(x) for x in source.index[rows]]
    found = f"no value is observed in {'row' if len(rows) == 1 else 'rows'} {listed(labels)}"
    if steps := [step for step in source.recipe.steps if step in ROW_STEPS]:
        raise InputError(f'{found}, so "{steps[0]}" is undefined there; drop the empty rows')
    warnings.warn(f"{found}; an empty row scores zero and is imputed by the mean", stacklevel=3)
    return labels


def _plain(label: object) -> int | str:
    return int(label) if isinstance(label, Integral) else str(label)


def _warn_about(fit: Fit, k: int) -> None:
    if fit.floored:
        warnings.warn(
            f"with {counted(k, 'component')} the observed cells are fitted exactly, so the noise "
            "variance was set to its floor and the uncertainties are too small; if the data has "
            'noise, ask for fewer or use n_components="auto"',
            stacklevel=3,
        )
    elif not fit.converged:
        warnings.warn(
            f"EM did not converge in {counted(fit.passes, 'step')}; raise max_iter, or ask for "
            f"fewer than {counted(k, 'component')}",
            ConvergenceWarning,
            stacklevel=3,
        )
