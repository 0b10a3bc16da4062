"""Giving source rows the target's mean and covariance."""

from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin

from eigenlens.adapt.aligner import Aligner
from eigenlens.adapt.linear_map import LARGEST_SAVED_SQUARE, LinearMap, map_rows
from eigenlens.adapt.pair import in_domain
from eigenlens.adapt.shrinkage import check_shrinkage, estimate_covariance, varying
from eigenlens.core.errors import InputError
from eigenlens.core.parameters import check_choice
from eigenlens.core.saving import saves
from eigenlens.core.typing import Array, Data, Tile
from eigenlens.models.base import AffineMixin
from eigenlens.sources import tiles
from eigenlens.sources.source import Source
from eigenlens.stats.covariance import SpikedCovariance
from eigenlens.stats.recipe import Recipe
from eigenlens.stats.steps import CELL_STEPS

METHODS = ("coral", "transport")


class CovarianceAligner(AffineMixin, OneToOneFeatureMixin, Aligner):
    """Maps source rows so that they have the target's mean and covariance.

    ``transform`` always takes source rows. To train on them and predict on target rows, use
    ``Adapted``. When both domains have fewer rows than columns, no p x p matrix is built.

    Parameters
    ----------
    shrinkage : "auto" or float from 0 to 1
        How far each domain's covariance is moved towards that of uncorrelated columns.
        ``"auto"`` chooses from the data; 0 matches the sample covariances exactly.
    method : "coral" or "transport"
        ``"coral"`` whitens with the source's covariance and colours with the target's.
        ``"transport"`` reaches the same covariance while moving the rows least.
    preprocess : str
        A recipe, as for ``PCA``. Each domain learns its own, and the target's is undone on the
        result. What a row step removed is not put back.

    Attributes
    ----------
    coefficients_, intercept_ : arrays of shape (p, p) and (p,)
        The map as ``X @ coefficients_.T + intercept_``, between rows that have had the recipe's
        steps. The matrix is built when asked for; ``fold`` does without it.
    source_shrinkage_, target_shrinkage_ : float
        The intensities used.
    source_rank_, target_rank_ : int
        The number of directions in which each domain varied.

    References
    ----------
    Sun, Feng and Saenko (2017), "Correlation alignment for unsupervised domain adaptation".

    Examples
    --------
    >>> import numpy as np
    >>> import eigenlens as el
    >>> random = np.random.default_rng(0)
    >>> source = random.normal(size=(500, 3))
    >>> target = 5 + 2 * random.normal(size=(200, 3))
    >>> moved = el.CovarianceAligner(shrinkage=0).fit_transform(source, target=target)
    >>> np.allclose(np.cov(moved.T), np.cov(target.T))
    True
    """

    saved = saves("map_", "source_shrinkage_", "target_shrinkage_", "source_rank_", "target_rank_")

    def __init__(
        self, shrinkage: float | str = "auto", *, method: str = "coral", preprocess: str = "center"
    ) -> None:
        self.shrinkage = shrinkage
        self.method = method
        self.preprocess = preprocess

    @property
    def coefficients_(self) -> Array:
        """The matrix of the affine map, laid out like a linear layer's weight."""
        return self._in_units().matrix().T

    @property
    def intercept_(self) -> Array:
        """Where a row of zeros goes."""
        moved = self._in_units()(self.recipe_.columns.center)
        return np.asarray(self.target_recipe_.columns.center - moved)

    def transform(self, X: Data) -> Array:
        """Source rows as the target domain would show them, in the target's units.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)

        Returns
        -------
        array of shape (n, p)
        """
        rows = self._open_rows(X, "source")
        rows = rows.with_(dtype=np.result_type(rows.precision, self.map_.dtype))
        linear, undo = self.map_.astype(rows.dtype), self.target_recipe_.undo
        return map_rows(rows, lambda tile: undo(linear(rows.preprocess(tile))), rows.width)

    def transform_target(self, X: Data) -> Data:
        """Target rows, comparable with what ``transform`` gives: unchanged by steps on cells.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)

        Returns
        -------
        array or frame of shape (n, p)
        """
        rows = self._open_rows(X, "target")
        steps = rows.recipe.steps

        def comparable(tile: Tile) -> Array:
            if CELL_STEPS.keys() >= set(steps):
                return tiles.dense(tile)
            return rows.recipe.undo_steps(tiles.dense(rows.apply_steps(tile)))

        return self._target_output(map_rows(rows, comparable, rows.width), X)

    def fold(
        self,
        weight: ArrayLike,
        bias: ArrayLike | None = None,
        *,
        layer: Literal["next", "previous"] = "next",
    ) -> tuple[Array, Array]:
        """Fold the map into the linear layer ``x @ weight.T + bias``.

        Parameters
        ----------
        weight : array of shape (outputs, inputs)
        bias : array of shape (outputs,), optional
        layer : "next" or "previous"
            Whether the layer takes the aligned rows, or produces the source rows.

        Returns
        -------
        weight, bias : arrays
            One layer that does the work of both.
        """
        linear = self._in_units()
        weight, bias = self._checked_layer(weight, bias, layer)
        if layer == "next":
            return linear.transposed()(weight), weight @ self.intercept_ + bias
        centred = bias - self.recipe_.columns.center
        return linear(weight.T).T, linear(centred) + self.target_recipe_.columns.center

    def _align(self, source: Source, target: Source) -> tuple[Recipe, Recipe]:
        check_shrinkage(self.shrinkage)
        check_choice("method", self.method, METHODS)
        with in_domain("source"):
            start = estimate_covariance(source, self.shrinkage, divisor=True)
        with in_domain("target"):
            goal = estimate_covariance(target, self.shrinkage, divisor=False)
        wide = max(source.shape[0], target.shape[0]) < source.shape[1]
        solve = _coral if self.method == "coral" else _transport
        linear = solve(start.covariance, goal.covariance, wide)
        # The noise variance must not give a constant column any variation.
        linear = linear.scaled(varying(start.recipe), varying(goal.recipe))
        self.map_ = linear.astype(np.result_type(source.precision, target.precision))
        self.source_shrinkage_, self.target_shrinkage_ = start.intensity, goal.intensity
        self.source_rank_, self.target_rank_ = (len(x.covariance.variances) for x in (start, goal))
        return start.recipe, goal.recipe

    def _has_small_coefficients(self) -> bool:
        return len(self.map_.factors) == 1 or self.n_features_in_ <= LARGEST_SAVED_SQUARE

    def _in_units(self) -> LinearMap:
        self._check_fitted()
        linear = self.map_.astype(np.float64)
        return linear.scaled(self.recipe_.columns.inverse_scale, self.target_recipe_.columns.scale)

    def _checked_layer(
        self, weight: ArrayLike, bias: ArrayLike | None, layer: str
    ) -> tuple[Array, Array]:
        check_choice("layer", layer, ("next", "previous"))
        if self.recipe_.steps:
            raise InputError(
                f'preprocess="{self.recipe_}" has steps that a linear layer cannot hold; '
                "apply them yourself and fit with the scaling alone"
            )
        matrix, width = np.asarray(weight, np.float64), self.n_features_in_
        if matrix.ndim != 2 or matrix.shape[int(layer == "next")] != width:
            wanted = f"(outputs, {width})" if layer == "next" else f"({width}, inputs)"
            raise InputError(f"weight has shape {matrix.shape}; the {layer} layer's is {wanted}")
        offset = np.zeros(len(matrix)) if bias is None else np.asarray(bias, np.float64)
        if offset.shape != (len(matrix),):
            raise InputError(f"bias has shape {offset.shape}; give one of shape ({len(matrix)},)")
        return matrix, offset


def _coral(start: SpikedCovariance, goal: SpikedCovariance, wide: bool) -> LinearMap:
    """``S^(−1/2) T^(1/2)``, on rows."""
    both = LinearMap.power(start, -0.5).then(LinearMap.power(goal, 0.5))
    return both if wide else LinearMap((both.matrix(),))


def _transport(start: SpikedCovariance, goal: SpikedCovariance, wide: bool) -> LinearMap:
    """``S^(−1/2) (S^(1/2) T S^(1/2))^(1/2) S^(−1/2)``, without squaring anything.

    It is the CORAL map with a rotation in the middle: the polar factor of ``S^(1/2) T^(1/2)``.
    Outside the joint span of the components, both covariances are multiples of the identity.
    """
    if wide:
        basis = np.linalg.qr(np.vstack([start.components, goal.components]).T)[0].T
    else:
        basis = np.eye(start.components.shape[1])
    inner_start, inner_goal = (replace(x, components=x.components @ basis.T) for x in (start, goal))
    colour = LinearMap.power(inner_goal, 0.5)
    left, _, right = np.linalg.svd(colour(LinearMap.power(inner_start, 0.5).matrix()))
    inside = colour(LinearMap.power(inner_start, -0.5).matrix() @ (left @ right))
    if not wide:
        return LinearMap((inside,))
    outside = float(np.sqrt(goal.noise) / np.sqrt(start.noise)) if start.noise else 0.0
    return LinearMap.on_span(basis, inside, outside)
