"""Aligning the source's leading subspace with the target's."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from eigenlens.adapt.base import BaseAligner
from eigenlens.adapt.linear_map import map_rows
from eigenlens.adapt.pair import DOMAINS, in_domain, most_components, shared_count
from eigenlens.core.saving import saves
from eigenlens.core.typing import Array, Data
from eigenlens.export.recipe import preprocessing, undoing
from eigenlens.export.stages import Linear, Stage
from eigenlens.models.base import AffineMixin, ComponentModel
from eigenlens.solvers.decompose import decompose
from eigenlens.sources import products, tiles
from eigenlens.sources.source import Source
from eigenlens.stats.angles import principal_angles
from eigenlens.stats.recipe import Recipe

# What tells classes apart often lies in small components, so by default little variance is dropped.
_DEFAULT_SHARE, _MOST_COMPONENTS = 0.99, 512


@dataclass(eq=False, repr=False)
class SubspaceAligner(AffineMixin, BaseAligner, ComponentModel):
    """Expresses both domains in the target's leading components.

    Source rows are projected on their own leading subspace and from there on the target's, so
    only what the two subspaces share survives. Target rows get their ordinary scores.

    Parameters
    ----------
    n_components : int, float or None
        The size of both subspaces, or a share of the source's variance. None is 0.99, but at most
        512 components.
    preprocess : str
        A recipe, as for ``PCA``. Each domain learns its own.

    Attributes
    ----------
    source_components_, target_components_ : arrays of shape (k, p)
    alignment_ : array of shape (k, k)
        Takes the source's scores to the target's: ``scores @ alignment_``.
    angles_deg_ : array of shape (k,)
        The principal angles. A direction at angle θ is shortened by cos θ.
    coefficients_, intercept_ : arrays of shape (k, p) and (k,)
        ``transform`` as ``X @ coefficients_.T + intercept_``, for X after the recipe's steps.

    References
    ----------
    Fernando, Habrard, Sebban and Tuytelaars (2013), "Unsupervised visual domain adaptation using
    subspace alignment".

    Examples
    --------
    >>> import numpy as np
    >>> import eigenlens as el
    >>> random = np.random.default_rng(0)
    >>> source = random.normal(size=(500, 3))
    >>> target = 5 + 2 * random.normal(size=(200, 3))
    >>> aligner = el.SubspaceAligner(2).fit(source, target=target)
    >>> aligner.transform(source).shape, aligner.transform_target(target).shape
    ((500, 2), (200, 2))
    """

    saved = saves("source_components_", "target_components_", "alignment_", "angles_deg_")

    n_components: int | float | None = None
    _: KW_ONLY
    preprocess: str = "center"

    @property
    def coefficients_(self) -> Array:
        """The matrix of the map for source rows, laid out like a linear layer's weight."""
        return np.asarray(self._projection() * self.recipe_.columns.inverse_scale)

    @property
    def intercept_(self) -> Array:
        """Where a source row of zeros goes."""
        return np.asarray(-self.coefficients_ @ self.recipe_.columns.center)

    def to_target_units(self, X: Data) -> Array:
        """The rows of the target's subspace that have these scores.

        Parameters
        ----------
        X : array of shape (n, k)

        Returns
        -------
        array of shape (n, p)
        """
        rows, basis, recipe = self._open_scores(X), self.target_components_, self.target_recipe_
        rows = rows.with_(dtype=np.result_type(rows.precision, basis))
        return map_rows(rows, lambda tile: recipe.undo(tiles.dense(tile) @ basis), basis.shape[1])

    def _moved(self, rows: Source) -> Array:
        return products.scores(rows, self._projection())

    def _comparable(self, rows: Source) -> Array:
        return products.scores(rows, self.target_components_)

    def _align(self, source: Source, target: Source, y: Data) -> tuple[Recipe, Recipe]:
        asked = _DEFAULT_SHARE if self.n_components is None else self.n_components
        most = most_components((source, target), asked)
        if self.n_components is None:
            most = min(most, _MOST_COMPONENTS)
        spectra = []
        for name, domain in zip(DOMAINS, (source, target), strict=True):
            with in_domain(name):
                spectra.append(decompose(domain, most))
        k = shared_count(spectra, most, asked)
        start, goal = (spectrum.head(k).components for spectrum in spectra)
        self.n_components_ = k
        self.source_components_ = start.astype(source.precision, copy=False)
        self.target_components_ = goal.astype(target.precision, copy=False)
        self.alignment_ = start @ goal.T
        self.angles_deg_ = np.degrees(principal_angles(start.T, goal.T))
        return spectra[0].recipe, spectra[1].recipe

    def _stages(self, method: str) -> list[Stage]:
        if method == "to_target_units":
            return [Linear.of(self.target_components_), *undoing(self.target_recipe_)]
        recipe, vectors = self.recipe_, self._projection()
        if method == "transform_target":
            recipe, vectors = self.target_recipe_, self.target_components_
        return [*preprocessing(recipe, self.n_features_in_), Linear.of(vectors.T)]

    def _projection(self) -> Array:
        self._check_fitted()
        return np.asarray(self.alignment_.T @ self.source_components_)
