"""Whitening: uncorrelated columns of unit variance."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
from sklearn.base import OneToOneFeatureMixin

from eigenlens.adapt.linear_map import LARGEST_SAVED_SQUARE, LinearMap, map_rows
from eigenlens.adapt.shrinkage import Estimate, check_shrinkage, estimate_covariance, varying
from eigenlens.core.linalg import completed
from eigenlens.core.parameters import check_choice, check_int
from eigenlens.core.saving import saves
from eigenlens.core.typing import Array, Data
from eigenlens.export.recipe import preprocessing, undoing
from eigenlens.export.stages import Stage
from eigenlens.models.base import AffineMixin, ComponentModel
from eigenlens.solvers.decompose import decompose
from eigenlens.sources import tiles
from eigenlens.sources.source import Source
from eigenlens.stats.covariance import SpikedCovariance


@dataclass(eq=False, repr=False)
class Whitener(AffineMixin, ComponentModel):
    """Decorrelates the columns and gives them unit variance.

    Directions in which the training rows did not vary give zero, so deficient rank is safe.
    With fewer rows than columns, no p x p matrix is built.

    Parameters
    ----------
    method : "zca" or "pca"
        ``"zca"`` keeps the columns, and moves the rows least of all whitenings. ``"pca"`` gives
        the scores, each divided by its standard deviation.
    n_components : int or None
        Whiten only the leading components and drop the rest. None keeps all.
    shrinkage : "auto" or float from 0 to 1
        As for ``CovarianceAligner``. Above 0, variances that few rows understate are not blown
        up in new rows, and the training rows come out only nearly white.
    preprocess : str
        A recipe, as for ``PCA``. ``"standardize"`` whitens the correlation matrix.

    Attributes
    ----------
    components_ : array of shape (k, p)
    explained_variance_ : array of shape (k,)
        The variances that are divided out, after shrinkage.
    noise_variance_ : float
        What shrinkage gives the directions that the rows did not span. Only ``"zca"`` uses it.
    rank_ : int
        How many of the components have variance.
    shrinkage_ : float
        The intensity used.
    coefficients_, intercept_ : arrays
        ``transform`` as ``X @ coefficients_.T + intercept_``, for X after the recipe's steps.

    Examples
    --------
    >>> import numpy as np
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> np.allclose(np.cov(el.Whitener().fit_transform(X).T), np.eye(4))
    True
    """

    saved = saves("components_", "explained_variance_", "noise_variance_", "rank_", "shrinkage_")
    _exported = "transform", "whitened"

    method: str = "zca"
    _: KW_ONLY
    n_components: int | None = None
    shrinkage: float | str = 0.0
    preprocess: str = "center"

    @property
    def coefficients_(self) -> Array:
        """The whitening matrix, laid out like a linear layer's weight."""
        return np.asarray(self._power(-0.5).matrix().T * self.recipe_.columns.inverse_scale)

    @property
    def intercept_(self) -> Array:
        """Where a row of zeros goes."""
        return -self._power(-0.5)(self.mean_ * self.recipe_.columns.inverse_scale)

    def _fit(self, X: Data) -> None:
        check_choice("method", self.method, ("zca", "pca"))
        check_shrinkage(self.shrinkage)
        source = self._open_training(X, self.preprocess)
        k = most = min(source.shape)
        if self.n_components is not None:
            k = check_int("n_components", self.n_components, 1, most)
        if self.shrinkage == 0 and k < most:
            spectrum = decompose(source, k)
            leading = SpikedCovariance(spectrum.components, spectrum.variances[: spectrum.rank])
            estimate = Estimate(leading, spectrum.recipe)
        else:
            estimate = estimate_covariance(source, self.shrinkage, divisor=True)
        covariance = estimate.covariance
        self.n_components_ = k
        self.rank_ = min(len(covariance.variances), k)
        self.components_ = completed(covariance.components[:k], k).astype(source.precision)
        self.explained_variance_ = np.pad(covariance.variances[:k], (0, k - self.rank_))
        self.noise_variance_ = covariance.noise if self.n_components is None else 0.0
        self.shrinkage_ = estimate.intensity
        self._remember(source, estimate.recipe)

    def _transform(self, X: Data) -> Array:
        source = self._open(X)
        whiten = self._power(-0.5, source).astype(source.dtype)
        return map_rows(source, lambda tile: whiten(source.preprocess(tile)), whiten.shape[1])

    def inverse_transform(self, X: Data) -> Array:
        """The rows that whiten to ``X``, in original units. Row steps stay applied.

        Parameters
        ----------
        X : array or frame
            What ``transform`` returned.

        Returns
        -------
        array of shape (n, p)
        """
        source = self._open_scores(X)
        colour = self._power(0.5, source).transposed().astype(source.dtype)
        undo = self.recipe_.undo
        return map_rows(source, lambda tile: undo(colour(tiles.dense(tile))), colour.shape[1])

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Array:
        """The input's names for ``"zca"``, and PC1, PC2, … for ``"pca"``.

        Parameters
        ----------
        input_features : sequence of str, optional
            If given, they must be the names seen in ``fit``.

        Returns
        -------
        array of str
        """
        if self.method == "pca":
            return super().get_feature_names_out(input_features)
        return OneToOneFeatureMixin.get_feature_names_out(self, input_features)

    def _stages(self, method: str) -> list[Stage]:
        if method == "inverse_transform":
            return [self._power(0.5).transposed().stage(), *undoing(self.recipe_)]
        return [*preprocessing(self.recipe_, self.n_features_in_), self._power(-0.5).stage()]

    def _power(self, exponent: float, source: Source | None = None) -> LinearMap:
        """From columns to outputs, with each variance raised to ``exponent``."""
        self._check_fitted()
        rank, width = self.rank_, self.n_features_in_
        variances = self.explained_variance_[:rank]
        if self.method == "pca":
            factors = np.pad(variances**exponent, (0, self.n_components_ - rank))
            return LinearMap((self.components_.T * factors,))
        live = varying(self.recipe_)
        covariance = SpikedCovariance(self.components_[:rank], variances, self.noise_variance_)
        root = LinearMap.power(covariance, exponent).scaled(live, live)
        # One square halves the work per row, and costs as much as `width` rows to form.
        many = source is not None and (not source.counted or source.shape[0] > width)
        return LinearMap((root.matrix(),)) if many and width == self.n_components_ else root

    def _has_small_coefficients(self) -> bool:
        return self.method == "pca" or self.n_features_in_ <= max(self.rank_, LARGEST_SAVED_SQUARE)
