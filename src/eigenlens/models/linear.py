"""Everything that follows from orthonormal components: scores, reconstructions, likelihood."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from eigenlens.core.errors import InputError, MissingCellsError, warn
from eigenlens.core.linalg import safe_divide
from eigenlens.core.memory import require_memory
from eigenlens.core.saving import saves
from eigenlens.core.typing import Array, Data, Tile
from eigenlens.core.wording import counted, listed
from eigenlens.export.recipe import step_stages
from eigenlens.export.stages import Linear, Project, Scale, Stage
from eigenlens.models.base import AffineMixin
from eigenlens.models.encoder_decoder import BlockMap, EncoderDecoder, times_matrix
from eigenlens.sources import products, tiles
from eigenlens.sources.missing import completion_tile_size, find_missing
from eigenlens.sources.source import Source, TileMap
from eigenlens.stats.completion import Completion
from eigenlens.stats.covariance import SpikedCovariance
from eigenlens.stats.distances import squared_residuals
from eigenlens.stats.ppca import NOISE_FLOOR, PPCAParams
from eigenlens.stats.row_steps import ROW_STEPS
from eigenlens.stats.spectrum import Spectrum

_SKLEARN_ATTRIBUTES = (
    *("n_components_", "n_samples_", "explained_variance_", "explained_variance_ratio_"),
    *("singular_values_", "noise_variance_"),
)


class AffineModel(AffineMixin, EncoderDecoder):
    """A model whose scores are a linear function of the preprocessed columns."""

    explained_variance_: Array

    @property
    def loadings_(self) -> Array:
        """The components times their standard deviations, shape (k, p)."""
        return self.components_ * np.sqrt(self.explained_variance_)[:, None] + 0.0  # No -0.

    @property
    def coefficients_(self) -> Array:
        """``X @ coefficients_.T + intercept_`` gives the scores, for X after the recipe's steps."""
        return self._projection() * self.recipe_.columns.inverse_scale

    @property
    def intercept_(self) -> Array:
        """The scores of a row of zeros; see ``coefficients_``."""
        return -self.coefficients_ @ self.mean_

    def _projection(self) -> Array:
        """The matrix whose rows take preprocessed rows to their scores."""
        raise NotImplementedError

    def _encoding(self) -> list[Stage]:
        return [Linear.of(self._projection().T)]

    def _open_incomplete(self, X: Data) -> Source:
        source, counts = find_missing(self._open(X))
        empty_rows(source, counts)
        return source

    def _on_rows(self, X: Data, work: Callable[[Source], Any]) -> Any:
        """Missing cells show in the products of ``work``, and only then are sought."""
        try:
            return work(self._open_rows(X))
        except MissingCellsError as raised:
            source, error = self._open_incomplete(X).in_float64(), raised
        k, width = self.n_components_, source.kept_shape[1]
        # Fewer than three cells cannot tell a component from noise.
        if width - 1 <= max(k, 2):
            raise MissingCellsError(
                f"{error.cause}; with {counted(k, 'component')} of {counted(width, 'column')}, the "
                "rest of a row has nothing to spare for it, so keep fewer, fill it first, or use "
                "ProbabilisticPCA",
                error.row,
            ) from None
        warn(f"{error.cause}; missing cells were estimated from the rest of their rows")
        return work(source)

    def _tile_size(self, source: Source) -> int:
        least = tiles.least_tile_size(self.n_components_)
        return tiles.tile_size(self.n_features_in_, source.dtype.itemsize, least)


class LinearModel(AffineModel):
    """A fitted subspace. A subclass finds a spectrum and hands it to ``_store``."""

    whiten: bool = False

    saved = saves(
        *("components_", "explained_variance_", "explained_variance_ratio_", "singular_values_"),
        *("total_variance_", "noise_variance_", "rank_", "n_samples_"),
        *("solver_", "solver_reason_", "variance_error_"),
    )

    def _store(self, source: Source, spectrum: Spectrum) -> None:
        self._remember(source, spectrum.recipe)
        k = len(spectrum.variances)
        self.n_samples_ = source.shape[0]
        self.n_components_ = k
        self.components_ = spectrum.components.astype(source.precision, copy=False)
        self.explained_variance_ = spectrum.variances
        self.explained_variance_ratio_ = spectrum.shares
        self.singular_values_ = np.sqrt(spectrum.variances) * np.sqrt(source.weight - 1)
        self.total_variance_ = spectrum.total
        left_out = min(source.weight, spectrum.recipe.kept_count(source.width)) - k
        self.noise_variance_ = spectrum.residual / left_out if left_out > 0 else 0.0
        self.rank_ = spectrum.rank
        self.solver_ = spectrum.solver
        self.solver_reason_ = spectrum.reason
        self.variance_error_ = spectrum.error

    @property
    def constant_features_(self) -> list[Any]:
        """The columns that did not vary. A scaling gives them zero weight."""
        dropped = self.recipe_.dropped(self.n_features_in_)
        return self._column_labels(self.recipe_.columns.constant & ~dropped)

    @property
    def zero_iqr_features_(self) -> list[Any]:
        """The varying columns that ``iqr`` had to scale by their standard deviation."""
        return self._column_labels(self.recipe_.columns.zero_iqr)

    @property
    def score_shrinkage_(self) -> Array:
        """How large new rows' scores come out beside the fitted rows', for each component.

        It is near 1 unless the columns are many for the rows. The estimate is that of Lee, Zou and
        Wright (2010) for the spiked covariance model, and 0 for a component within the noise.
        """
        rows, k = max(self.n_samples_ - 1, 1), self.n_components_
        width = self.recipe_.kept_count(self.n_features_in_)
        left = self.total_variance_ - self.explained_variance_.sum()
        if not (left > 0 and k < min(rows, width)):
            return np.ones(k)
        ratio, noise = (width - k) / rows, left / (width - k)
        # The kept components took their share of the noise along.
        sample = self.explained_variance_ / (noise * rows / (rows - k))
        middle = (sample + 1 - ratio) / 2
        excess = middle + np.sqrt(np.maximum(middle**2 - sample, 0)) - 1
        above = sample > (1 + np.sqrt(ratio)) ** 2
        return np.where(above, safe_divide(excess, excess + ratio), 0)

    def impute(self, X: Data, *, return_std: bool = False) -> Any:
        """Replace each missing cell by the model's prediction, in original units.

        After ``log`` or ``sqrt`` steps the prediction is a median, and its deviation is half the
        width of its 68% interval.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        return_std : bool
            Also give each cell's predictive standard deviation.

        Returns
        -------
        filled : array or frame of shape (n, p)
        std : array or frame of shape (n, p)
            Only with ``return_std``. It is zero where a cell was observed.
        """
        source = self._open_incomplete(X)
        completion, recipe = self._completion(), source.recipe
        if recipe.lasting_steps:
            raise InputError(
                f'"{recipe.steps[recipe.lasting_steps - 1]}" cannot be undone, so this model fills '
                "no cell; fit one without the derivative"
            )

        def filled(tile: Tile) -> Array:
            given = tiles.dense(tile)
            stepped, factors = source.run_steps(given)
            expected = recipe.undo(completion.filled(source.scaled(stepped)), factors)
            if completion.nonnegative is not None:
                expected[completion.nonnegative & (expected < 0)] = 0
            return np.where(np.isnan(given), expected, given)

        def deviations(tile: Tile) -> Array:
            stepped, factors = source.run_steps(tile)
            means, variances, _ = completion.expect(source.scaled(stepped))
            spread = np.sqrt(variances) * completion.scale
            if not recipe.steps:
                return spread * recipe.columns.scale
            return (recipe.undo(means + spread, factors) - recipe.undo(means - spread, factors)) / 2

        def result(work: TileMap) -> Any:
            return self._like_input(self._rows_out(source, work), X)

        return (result(filled), result(deviations)) if return_std else result(filled)

    def get_covariance(self) -> Array:
        """The covariance of the preprocessed columns under the probabilistic PCA model.

        Returns
        -------
        array of shape (p, p)
        """
        return self._matrix(self._covariance())

    def get_precision(self) -> Array:
        """The inverse of ``get_covariance()``.

        Returns
        -------
        array of shape (p, p)
        """
        return self._matrix(self._invertible_covariance().precision)

    def score_samples(self, X: Data) -> Array:
        """The log-likelihood of each preprocessed row under the probabilistic PCA model.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)

        Returns
        -------
        array of shape (n,)
        """
        source = self._open_rows(X).in_float64()
        return source.map_to_output(self._likelihoods(source), (), float, self._tile_size(source))

    def score(self, X: Data, y: object = None) -> float:
        """The mean of ``score_samples``.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        y : ignored

        Returns
        -------
        float
        """
        return float(self.score_samples(X).mean())

    def _open_rows(self, X: Data) -> Source:
        # A bad cell shows in the products, so none is looked for first.
        return self._open_incomplete(X) if self._allows_missing else self._open(X)

    def _in_arithmetic(self, source: Source) -> Source:
        return source

    def _encoder(self, source: Source) -> BlockMap:
        """A row with missing cells is first completed by its conditional mean."""
        if not source.missing:
            return times_matrix(self.components_.T, source.dtype)
        fill, project = self._filler(), times_matrix(self.components_.T, np.float64)
        return lambda block: project(fill(block))

    def _stages(self, method: str) -> list[Stage]:
        if method != "transform":
            return super()._stages(method)
        columns, kept, factors = self.recipe_.columns, self.recipe_.kept, self._whitening()
        # A constant column loses its weight here, which leaves the scaling one that can be undone.
        components = (self.components_ * (columns.inverse_scale != 0))[:, kept]
        components = components.astype(self.components_.dtype)
        attributes = {name: getattr(self, name) for name in _SKLEARN_ATTRIBUTES}
        mean = np.zeros(components.shape[1], components.dtype)
        attributes |= {"components_": components, "mean_": mean}
        return [
            *step_stages(self.recipe_, self.n_features_in_),
            Scale(columns.center[kept], 1 / columns.scale[kept]),
            Project(lambda: components.T, fitted=attributes),
            *(() if factors is None else [Scale(gain=factors)]),
        ]

    def _inverse(self, dtype: Any) -> BlockMap:
        return times_matrix(self.loadings_ if self.whiten else self.components_, dtype)

    def _scores(self, source: Source) -> Array:
        if source.missing:
            return super()._scores(source)
        least = self.explained_variance_[-1] if self.n_components_ else 0.0
        return products.scores(source, self.components_, self._whitening(), least)

    def _squared_errors(self, source: Source) -> TileMap:
        if source.missing:
            return super()._squared_errors(source)
        components = self.components_.astype(source.dtype, copy=False)
        return lambda tile: squared_residuals(source.preprocess(tile), components)

    def _likelihoods(self, source: Source) -> TileMap:
        covariance = self._invertible_covariance()
        return lambda tile: covariance.log_density(source.preprocess(tile))

    def _tile_size(self, source: Source) -> int:
        if source.missing:
            return completion_tile_size(source, self._completion())
        return super()._tile_size(source)

    def _covariance(self) -> SpikedCovariance:
        self._check_fitted()
        variances = np.maximum(self.explained_variance_, self.noise_variance_)
        components = self.components_.astype(np.float64, copy=False)
        return SpikedCovariance(components, variances, self.noise_variance_)

    def _invertible_covariance(self) -> SpikedCovariance:
        covariance = self._covariance()
        complete = self.n_components_ == self.n_features_in_
        rounding = (self.n_features_in_ * np.finfo(self.components_.dtype).eps) ** 2
        flat = self.noise_variance_ <= rounding * self.total_variance_ / self.n_features_in_
        if self.rank_ < self.n_components_ or (flat and not complete):
            raise InputError(
                f"the data has rank {self.rank_} in {self.n_features_in_} columns, so a model of "
                f"{self.n_components_} components has no noise and no likelihood or precision; "
                f"fit with n_components below {self.rank_}"
            )
        return covariance

    def _matrix(self, covariance: SpikedCovariance) -> Array:
        width = self.n_features_in_
        require_memory(8 * width**2, f"a {width:,} x {width:,} matrix", "work with components_")
        return np.asarray(covariance.matrix, self.components_.dtype)

    def _projection(self) -> Array:
        factors = self._whitening()
        return self.components_ if factors is None else self.components_ * factors[:, None]

    def _whitening(self) -> Array | None:
        """What each score is multiplied by, if anything. Directions without variance give zero."""
        if not self.whiten:
            return None
        factors = np.zeros(self.n_components_)
        factors[: self.rank_] = 1 / np.sqrt(self.explained_variance_[: self.rank_])
        return factors

    def _filler(self) -> BlockMap:
        """From preprocessed rows to the same without NaN. A column without weight stays 0."""
        completion, weighted = self._completion(), self.recipe_.columns.inverse_scale > 0
        return lambda block: completion.filled(block) * weighted

    def _completion(self) -> Completion:
        """The one that a fit to missing cells learnt, or else the model's own."""
        if (learnt := self.__dict__.get("completion_")) is not None:
            return learnt
        (latent, unit), learnt, width = self._latent(), self.recipe_.columns, self.n_features_in_
        columns = np.flatnonzero(~learnt.constant | (not self.recipe_.centers))
        latent = PPCAParams(latent.mean[columns], latent.weights[:, columns], latent.noise)
        return Completion(latent, columns, np.zeros(width), np.full(width, unit))

    def _latent(self) -> tuple[PPCAParams, float]:
        """The Gaussian model, in a unit that keeps its products in range, and that unit."""
        self._check_fitted()
        width, unit = self.n_features_in_, self.recipe_.columns.unit
        variances = self.explained_variance_ / unit**2
        floor = NOISE_FLOOR * (self.total_variance_ / unit**2 or 1.0) / width
        # With every component kept, the last one plays the part of the noise.
        noise = variances[-1] if self.n_components_ == width else self.noise_variance_ / unit**2
        model = SpikedCovariance(self.components_.astype(np.float64), variances, max(noise, floor))
        return PPCAParams.of(model, np.zeros(width)), unit


def empty_rows(source: Source, n_missing: Array) -> list[Any]:
    """Name the rows without any value. They get the mean, unless a row step needs their level."""
    rows = np.flatnonzero(n_missing == source.width).tolist()
    if not rows:
        return []
    labels = [int(x) if isinstance(x, Integral) else str(x) for x in map(source.row_label, rows)]
    complaint = f"no value is observed in {'row' if len(rows) == 1 else 'rows'} {listed(labels)}"
    if steps := [step for step in source.recipe.steps if step in ROW_STEPS]:
        raise InputError(f'{complaint}, so "{steps[0]}" is undefined there; drop the empty rows')
    warn(f"{complaint}; an empty row scores zero and is imputed by the mean")
    return labels
