"""Rotating the kept components towards axes that each load on few columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.errors import ConvergenceError, InputError
from eigenlens.core.parameters import check_choice, check_float, check_int
from eigenlens.core.typing import Array, Data
from eigenlens.frames.kinds import labelled
from eigenlens.models.applied import AppliedModel, feature_names, linear
from eigenlens.models.linear import LinearModel
from eigenlens.stats.spectrum import fix_signs

ROTATIONS = ("varimax", "promax")
# Sweeps end when no pair of axes rotates by more than this many radians.
_TOLERANCE, _MOST_SWEEPS = 1e-9, 2000
# A pair whose criterion varies by less than this share of its size has no preferred angle.
_FLAT = 1e-12
# A column with loadings below this share of the largest is rounding, and is not normalised.
_EMPTY = 1e-12


@dataclass(frozen=True, eq=False)
class Rotation:
    """Rotated components RC1, RC2, …, by falling variance. They span the model's subspace.

    Attributes
    ----------
    model : the model that was rotated, unchanged
    method : str
    loadings_ : array of shape (k, p)
        ``rotation_.T @ model.loadings_``. For promax these are the pattern coefficients.
    rotation_ : array of shape (k, k)
        Orthogonal for varimax.
    correlation_ : array of shape (k, k)
        Between the rotated scores; the identity for varimax.
    explained_variance_, explained_variance_ratio_ : arrays of shape (k,)
        They add up to the model's.
    """

    model: LinearModel
    method: str
    loadings_: Array
    rotation_: Array
    correlation_: Array
    explained_variance_: Array
    explained_variance_ratio_: Array

    @property
    def names(self) -> list[str]:
        """``["RC1", "RC2", ...]``."""
        return [f"RC{number + 1}" for number in range(len(self.loadings_))]

    @property
    def components_(self) -> Array:
        """The loadings as unit vectors. They are not orthogonal, even for varimax."""
        return np.asarray(self.loadings_ / np.linalg.norm(self.loadings_, axis=1, keepdims=True))

    @property
    def loadings(self) -> pd.DataFrame:
        """``loadings_`` as a frame, with a row per feature."""
        return pd.DataFrame(self.loadings_.T, feature_names(self.model), self.names)

    @property
    def structure(self) -> pd.DataFrame:
        """The covariance of each preprocessed column with each rotated score."""
        values = self.loadings_.T @ self.correlation_
        return pd.DataFrame(values, feature_names(self.model), self.names)

    def transform(self, X: Data) -> Any:
        """Rotated scores of unit variance; times ``loadings_`` they rebuild the same rows.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)

        Returns
        -------
        array or frame of shape (n, k)
        """
        k = len(self.loadings_)
        deviations = np.sqrt(self.model.explained_variance_[:k])
        scores = AppliedModel.of(self.model, X).scores(k) / deviations
        return labelled(scores @ np.linalg.inv(self.rotation_).T, X, self.names)


def rotate(
    model: Any,
    method: str = "varimax",
    *,
    n_components: int | None = None,
    normalize: bool = True,
    power: float = 4,
) -> Rotation:
    """Rotate a fitted model's loadings so that they are easier to name.

    Parameters
    ----------
    model : fitted PCA
    method : "varimax" or "promax"
        Varimax keeps the scores uncorrelated. Promax starts from it and lets them correlate.
    n_components : int, optional
        Rotate only the first few. By default, all that have variance.
    normalize : bool
        Kaiser's normalisation: every column has the same say in varimax.
    power : float
        Promax's exponent, above 1. Larger gives simpler and more correlated axes.

    Returns
    -------
    Rotation

    References
    ----------
    Kaiser (1958), "The varimax criterion for analytic rotation in factor analysis".

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> rotated = el.rotate(el.PCA(2, preprocess="standardize").fit(X))
    >>> list(rotated.loadings), round(float(rotated.explained_variance_ratio_.sum()), 3)
    (['RC1', 'RC2'], 0.958)
    """
    model = linear(model)
    check_choice("method", method, ROTATIONS)
    power = check_float("power", power, 1, strict=True)
    if model.rank_ == 0:
        raise InputError("the model has no component with variance, so there is nothing to rotate")
    k = model.rank_ if n_components is None else n_components
    loadings = np.asarray(model.loadings_[: check_int("n_components", k, 1, model.rank_)], float)
    scaled = loadings / np.abs(loadings).max()
    lengths = np.linalg.norm(scaled, axis=0)
    normalized = scaled / np.where(lengths > _EMPTY, lengths, np.inf)
    rotation = _varimax(normalized if normalize else scaled)
    if method == "promax":
        rotation = _promax(rotation @ scaled, power) @ rotation
    fix_signs(rotated := rotation @ loadings)
    rotation *= np.sign(np.vecdot(rotated, rotation @ loadings))[:, None]
    correlation = np.linalg.inv(rotation @ rotation.T)
    variances = np.vecdot(correlation @ rotated, rotated)
    order = np.argsort(-variances, kind="stable")
    sizes = variances[order], variances[order] / model.total_variance_
    correlation = correlation[np.ix_(order, order)]
    return Rotation(model, method, rotated[order], rotation[order].T, correlation, *sizes)


def _varimax(loadings: Array) -> Array:
    """Kaiser's sweeps over pairs of axes. Each pair's best angle is exact, so none stalls."""
    k, width = loadings.shape
    state, axes = np.hstack([loadings, np.eye(k)]), np.arange(k)
    # All pairs of axes, in rounds within which no axis appears twice.
    rounds = [(axes[axes < other], other[axes < other]) for other in (axes[:, None] - axes) % k]
    for _ in range(_MOST_SWEEPS):
        largest = 0.0
        for first, second in rounds:
            plane = state[first] + 1j * state[second]
            squares = plane[:, :width] ** 2
            criterion = np.sum(squares**2, axis=1) - squares.sum(axis=1) ** 2 / width
            flat = np.abs(criterion) <= _FLAT * np.vecdot(squares, squares).real
            angles = np.where(flat, 0, np.angle(criterion) / 4)
            plane *= np.exp(-1j * angles)[:, None]
            state[first], state[second] = plane.real, plane.imag
            largest = max(largest, np.abs(angles).max(initial=0))
        if largest < _TOLERANCE:
            return state[:, width:]
    raise ConvergenceError(
        f"varimax did not settle on {k} components, which have no simple structure; rotate fewer"
    )


def _promax(loadings: Array, power: float) -> Array:
    """The least-squares map to the loadings raised to ``power``, scaled to unit-variance scores."""
    sizes = np.abs(loadings)
    target = np.copysign((sizes / sizes.max(axis=1, keepdims=True)) ** power, loadings)
    rotation = np.linalg.lstsq(loadings.T, target.T)[0].T
    return np.asarray(rotation * np.linalg.norm(np.linalg.inv(rotation), axis=0)[:, None])
