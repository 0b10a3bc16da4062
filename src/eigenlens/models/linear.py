"""Everything that follows from orthonormal components: scores, reconstructions, likelihood."""

from collections.abc import Callable
from typing import Any

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.linalg import safe_divide
from eigenlens.core.memory import require_memory
from eigenlens.core.saving import saves
from eigenlens.core.typing import Array, Data, Tile
from eigenlens.models.base import AffineMixin
from eigenlens.models.encoder_decoder import BlockMap, EncoderDecoder, times_matrix
from eigenlens.sources import products, tiles
from eigenlens.sources.missing import posterior_tile_size
from eigenlens.sources.source import Source
from eigenlens.stats.covariance import SpikedCovariance
from eigenlens.stats.distances import squared_residuals
from eigenlens.stats.ppca import NOISE_FLOOR, PPCAParams
from eigenlens.stats.spectrum import Spectrum


class LinearModel(AffineMixin, EncoderDecoder):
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
        left_out = min(source.weight, source.shape[1]) - k
        self.noise_variance_ = spectrum.residual / left_out if left_out > 0 else 0.0
        self.rank_ = spectrum.rank
        self.solver_ = spectrum.solver
        self.solver_reason_ = spectrum.reason
        self.variance_error_ = spectrum.error

    @property
    def loadings_(self) -> Array:
        """The components times their standard deviations, shape (k, p)."""
        return np.asarray(self.components_ * np.sqrt(self.explained_variance_)[:, None])

    @property
    def coefficients_(self) -> Array:
        """``X @ coefficients_.T + intercept_`` gives the scores, for X after the recipe's steps."""
        return np.asarray(self._projection() * self.recipe_.columns.inverse_scale)

    @property
    def intercept_(self) -> Array:
        """The scores of a row of zeros; see ``coefficients_``."""
        return np.asarray(-self.coefficients_ @ self.mean_)

    @property
    def constant_features_(self) -> list[Any]:
        """The columns that did not vary. A scaling gives them zero weight."""
        return self._column_labels(self.recipe_.columns.constant)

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
        left = self.total_variance_ - self.explained_variance_.sum()
        if not (left > 0 and k < min(rows, self.n_features_in_)):
            return np.ones(k)
        ratio, noise = (self.n_features_in_ - k) / rows, left / (self.n_features_in_ - k)
        # The kept components took their share of the noise along.
        sample = self.explained_variance_ / (noise * rows / (rows - k))
        middle = (sample + 1 - ratio) / 2
        excess = middle + np.sqrt(np.maximum(middle**2 - sample, 0)) - 1
        above = sample > (1 + np.sqrt(ratio)) ** 2
        return np.asarray(np.where(above, safe_divide(excess, excess + ratio), 0))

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
        return source.map_to_output(
            self._likelihoods(source), (), np.float64, self._tile_size(source)
        )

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
        return self._open(X)  # A bad cell shows in the products, so none is looked for first.

    def _in_arithmetic(self, source: Source) -> Source:
        return source

    def _encoder(self, source: Source) -> BlockMap:
        """A row with missing cells is first completed by its conditional mean."""
        if not source.missing:
            return times_matrix(self.components_.T, source.dtype)
        (latent, unit), project = self._latent(), times_matrix(self.components_.T, np.float64)
        return lambda block: project(latent.conditional_mean(block, unit))

    def _decoder(self, dtype: Any) -> BlockMap:
        return times_matrix(self.components_, dtype)

    def _inverse(self, dtype: Any) -> BlockMap:
        return times_matrix(self.loadings_ if self.whiten else self.components_, dtype)

    def _scores(self, source: Source) -> Array:
        if source.missing:
            return super()._scores(source)
        least = self.explained_variance_[-1] if self.n_components_ else 0.0
        return products.scores(source, self.components_, self._whitening(), least)

    def _squared_errors(self, source: Source) -> Callable[[Tile], Array]:
        if source.missing:
            return super()._squared_errors(source)
        components = self.components_.astype(source.dtype, copy=False)
        return lambda tile: squared_residuals(source.preprocess(tile), components)

    def _likelihoods(self, source: Source) -> Callable[[Tile], Array]:
        covariance = self._invertible_covariance()
        return lambda tile: covariance.log_density(source.preprocess(tile))

    def _tile_size(self, source: Source) -> int:
        if source.missing:
            return posterior_tile_size(self.n_features_in_, self.n_components_)
        least = tiles.least_tile_size(self.n_components_)
        return tiles.tile_size(self.n_features_in_, source.dtype.itemsize, least)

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
        """The components, whitened if asked."""
        factors = self._whitening()
        return self.components_ if factors is None else self.components_ * factors[:, None]

    def _whitening(self) -> Array | None:
        """What each score is multiplied by, if anything. Directions without variance give zero."""
        if not self.whiten:
            return None
        factors = np.zeros(self.n_components_)
        factors[: self.rank_] = 1 / np.sqrt(self.explained_variance_[: self.rank_])
        return factors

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
