"""An aligner whose output is in the target's own columns and units."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin

from eigenlens.adapt.base import BaseAligner
from eigenlens.adapt.linear_map import LARGEST_SAVED_SQUARE, LinearMap, map_rows
from eigenlens.core.devices import device_library, to_host
from eigenlens.core.errors import InputError
from eigenlens.core.parameters import check_choice
from eigenlens.core.saving import saves
from eigenlens.core.typing import Array, Data, Tile
from eigenlens.export.recipe import preprocessing, undoing
from eigenlens.export.stages import Scale, Stage
from eigenlens.models.base import AffineMixin
from eigenlens.models.tensors import like_tensor
from eigenlens.sources import tiles
from eigenlens.stats.recipe import Recipe
from eigenlens.stats.steps import CELL_STEPS


class AffineAligner(AffineMixin, OneToOneFeatureMixin, BaseAligner):
    """Applies ``map_`` between the two recipes. A subclass's ``_align`` stores it."""

    map_: LinearMap

    saved = saves("map_")
    _exported = "transform", "aligned"

    @property
    def coefficients_(self) -> Array:
        """The matrix of the affine map, laid out like a linear layer's weight."""
        return self._in_units().matrix().T

    @property
    def intercept_(self) -> Array:
        """Where a row of zeros goes."""
        moved = self._in_units()(self.recipe_.columns.center)
        return np.asarray(self._destination() - moved)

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
        linear, undo = self.map_.astype(rows.dtype), self._arrival().undo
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
    ) -> tuple[Any, Any]:
        """Fold the map into the linear layer ``x @ weight.T + bias``.

        Parameters
        ----------
        weight : array or tensor of shape (outputs, inputs)
            Such as a ``torch.nn.Linear``'s own parameter.
        bias : array or tensor of shape (outputs,), optional
        layer : "next" or "previous"
            Whether the layer takes the aligned rows, or produces the source rows.

        Returns
        -------
        weight, bias : arrays, or tensors like ``weight``
            One layer that does the work of both.
        """
        linear = self._in_units()
        matrix, offset = self._checked_layer(to_host(weight), to_host(bias), layer)
        if layer == "next":
            folded = linear.transposed()(matrix), matrix @ self.intercept_ + offset
        else:
            centred = offset - self.recipe_.columns.center
            folded = linear(matrix.T).T, linear(centred) + self._destination()
        if device_library(weight) != "torch":
            return folded
        return like_tensor(folded[0], weight), like_tensor(folded[1], weight)

    def _stages(self, method: str) -> list[Stage]:
        if method == "transform":
            prepare = preprocessing(self.recipe_, self.n_features_in_)
            return [*prepare, self.map_.stage(), *undoing(self._arrival())]
        if CELL_STEPS.keys() >= set(self.recipe_.steps):
            return [Scale()]
        target = self.target_recipe_
        return [*preprocessing(target, self.n_features_in_), *undoing(target)]

    def _destination(self) -> Array:
        """Where the source's centre goes, in the units that the recipe's steps leave."""
        return self.target_recipe_.columns.center

    def _arrival(self) -> Recipe:
        """The recipe that is undone on the mapped rows."""
        recipe = self.target_recipe_
        return replace(recipe, learnt=replace(recipe.columns, center=self._destination()))

    def _has_small_coefficients(self) -> bool:
        return self.map_.factors[0].size >= self.n_features_in_**2 or (
            self.n_features_in_ <= LARGEST_SAVED_SQUARE
        )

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
