"""What the aligners share: two domains, a recipe for each, and guards against mixing them up."""

from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin

from eigenlens.adapt.linear_map import LARGEST_SAVED_SQUARE, LinearMap, map_rows
from eigenlens.adapt.pair import learn_together, open_pair
from eigenlens.core.devices import device_library, to_host
from eigenlens.core.errors import InputError, WrongDomainWarning, warn
from eigenlens.core.parameters import check_choice
from eigenlens.core.saving import saves
from eigenlens.core.typing import Array, Data, Tile
from eigenlens.export.recipe import preprocessing, undoing
from eigenlens.export.stages import Scale, Stage
from eigenlens.models.base import AffineMixin, Transformer
from eigenlens.models.tensors import like_tensor
from eigenlens.sources import tiles
from eigenlens.sources.source import Source
from eigenlens.stats.column_steps import SELECTIONS, name_of
from eigenlens.stats.recipe import Recipe
from eigenlens.stats.steps import CELL_STEPS

_NOT_PASSED: Any = object()

# A sample of new rows is taken for the other domain's when two things hold. Its squared distance
# from its own domain exceeds that from the other by a set factor, and it is significant.
_LEAST_ROWS, _SAMPLE_ROWS = 10, 256
_NEARER = 5
_SQUARED_ERRORS = 16

_MIX_UPS = {
    "source": "these rows look like the target's, but transform maps source rows, so they would "
    "be shifted a second time; use transform_target, or el.Adapted to train and predict",
    "target": "these rows look like the source's, but target rows were expected and they are not "
    "being aligned; pass source rows through the aligner's transform",
}


class BaseAligner(Transformer):
    """Maps source rows to where the target's lie. A subclass learns the map and applies it."""

    preprocess: str
    target_recipe_: Recipe

    saved = saves("target_recipe_")

    def fit(self, X: Data, y: object = None, *, target: Data | None = None) -> Self:
        """Learn the map from rows of both domains. The target needs no labels.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
            The source rows.
        y : array of shape (n,), optional
            Their classes. Only ``Aligner`` uses them.
        target : array, sparse matrix or frame of shape (m, p)
            The target rows. If both are frames, columns are matched by name.

        Returns
        -------
        self
        """
        if target is None:
            raise InputError(
                f"{type(self).__name__} needs the target rows by keyword: "
                "call fit(source, target=target)"
            )
        source, other = open_pair(X, target, Recipe.parse(self.preprocess))
        if any(name_of(step) in SELECTIONS for step in source.recipe.steps):
            # Each domain on its own would keep other columns.
            shared = learn_together(source, other).unlearnt(source.recipe.scaling)
            source, other = source.with_(recipe=shared), other.with_(recipe=shared)
        recipe, self.target_recipe_ = self._align(source, other, y)
        self._remember(source, recipe)
        return self

    def fit_transform(self, X: Data, y: object = _NOT_PASSED, *, target: Data | None = None) -> Any:
        """Fit, and map the source rows. It takes no ``y``, and cannot be a step of a Pipeline.

        Parameters
        ----------
        X, target
            As for ``fit``.
        y
            Refused if given.

        Returns
        -------
        array
            What ``transform`` gives for ``X``.
        """
        # scikit-learn's composite estimators always pass y, even when it is None.
        if y is not _NOT_PASSED:
            raise InputError(
                f"{type(self).__name__} cannot be a step of a Pipeline: predict would send target "
                "rows through the map for source rows, and shift them a second time. Use "
                "el.Adapted(aligner, estimator).fit(source, y, target=target). Outside a "
                "Pipeline, call fit_transform(source, target=target), without y"
            )
        return self.fit(X, target=target).transform(X)

    def transform(self, X: Data) -> Array:
        """Source rows as the target domain would show them.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)

        Returns
        -------
        array of shape (n, p) in the target's units; of a ``SubspaceAligner``, (n, k) scores
        """
        return self._moved(self._open_rows(X, "source"))

    def transform_target(self, X: Data) -> Data:
        """Target rows, comparable with what ``transform`` gives.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)

        Returns
        -------
        array or frame
            The rows, changed only by the recipe's row steps; of a ``SubspaceAligner``, scores.
        """
        values = self._comparable(self._open_rows(X, "target"))
        return self._labelled(values, X, list(self.get_feature_names_out()))

    def _moved(self, rows: Source) -> Array:
        raise NotImplementedError

    def _comparable(self, rows: Source) -> Array:
        raise NotImplementedError

    def _align(self, source: Source, target: Source, y: Data) -> tuple[Recipe, Recipe]:
        """Store the map, and give both learnt recipes."""
        raise NotImplementedError

    def _open_rows(self, X: Data, domain: str) -> Source:
        """New rows of one domain, seen through its recipe."""
        rows = self._open(X)
        own, other = self.recipe_, self.target_recipe_
        if domain == "target":
            own, other = other, own
        # Sampling a file or a Dask array would cost a pass of its own.
        if rows.resident and rows.shape[0] >= _LEAST_ROWS and _belongs_elsewhere(rows, own, other):
            warn(_MIX_UPS[domain], WrongDomainWarning)
        return rows.with_(recipe=own)


class AffineAligner(AffineMixin, OneToOneFeatureMixin, BaseAligner):
    """An aligner whose output is in the target's columns and units. ``_align`` stores ``map_``."""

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

    def _moved(self, rows: Source) -> Array:
        rows = rows.with_(dtype=np.result_type(rows.precision, self.map_.dtype))
        linear, undo = self.map_.astype(rows.dtype), self._arrival().undo
        return map_rows(rows, lambda tile: undo(linear(rows.preprocess(tile))), rows.width)

    def _comparable(self, rows: Source) -> Array:
        def comparable(tile: Tile) -> Array:
            if CELL_STEPS.keys() >= set(rows.recipe.steps):
                return tiles.dense(tile)
            return rows.recipe.undo_steps(tiles.dense(rows.apply_steps(tile)))

        return map_rows(rows, comparable, rows.width)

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
        linear, width = self._in_units(), self.n_features_in_
        check_choice("layer", layer, ("next", "previous"))
        if self.recipe_.steps:
            raise InputError(
                f'preprocess="{self.recipe_}" has steps that a linear layer cannot hold; '
                "apply them yourself and fit with the scaling alone"
            )
        matrix = np.asarray(to_host(weight), np.float64)
        if matrix.ndim != 2 or matrix.shape[int(layer == "next")] != width:
            wanted = f"(outputs, {width})" if layer == "next" else f"({width}, inputs)"
            raise InputError(f"weight has shape {matrix.shape}; the {layer} layer's is {wanted}")
        offset = np.zeros(len(matrix)) if bias is None else np.asarray(to_host(bias), np.float64)
        if offset.shape != (len(matrix),):
            raise InputError(f"bias has shape {offset.shape}; give one of shape ({len(matrix)},)")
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


@np.errstate(all="ignore")
def _belongs_elsewhere(rows: Source, own: Recipe, other: Recipe) -> bool:
    """Whether the columns' means and spreads are plainly those of the ``other`` domain."""
    unit = np.hypot(own.columns.spread, other.columns.spread)
    used = ~(own.columns.constant & other.columns.constant)
    sample = rows.guess_rows(_SAMPLE_ROWS)

    def distance(recipe: Recipe) -> float:
        stepped = rows.with_(recipe=recipe).apply_steps(sample)
        cells = ((stepped - recipe.columns.center) / unit)[:, used]
        mean = cells.mean(axis=0) * recipe.centers
        spread = np.sqrt(np.square(cells - mean).mean(axis=0))
        misfit = mean**2 + (spread - (recipe.columns.spread / unit)[used]) ** 2
        return float(misfit.sum() / used.sum())

    away = distance(own)
    return away * len(sample) > _SQUARED_ERRORS and away > _NEARER * distance(other)
