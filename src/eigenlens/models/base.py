"""What every estimator shares: opening its input, matching columns, labelling its output."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from eigenlens.core.devices import to_host
from eigenlens.core.errors import InputError, warn
from eigenlens.core.saving import Saveable, saves
from eigenlens.core.typing import Array, Data
from eigenlens.core.wording import component_names, counted
from eigenlens.frames.columns import match_columns
from eigenlens.frames.kinds import column_labels, frame_names, is_dask, labelled
from eigenlens.frames.pixels import is_pictures, picture_readers
from eigenlens.models.exports import ExportMixin
from eigenlens.models.tensors import TensorMixin
from eigenlens.sources import learning
from eigenlens.sources.open import open_source
from eigenlens.sources.source import Source
from eigenlens.stats.recipe import Recipe


class Model(TensorMixin, ExportMixin, Saveable, BaseEstimator):
    """An estimator that sees its data through a learnt recipe."""

    recipe_: Recipe
    n_features_in_: int
    feature_names_in_: Array

    saved = saves("recipe_", "n_features_in_", "feature_names_in_")

    def __sklearn_is_fitted__(self) -> bool:
        return "recipe_" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _check_fitted(self) -> None:
        if "recipe_" not in self.__dict__ and not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")

    def _open_training(
        self, X: Data, preprocess: str, weights: Data | None = None, *, missing: bool = False
    ) -> Source:
        X = picture_readers().pixel_rows(X) if is_pictures(X) else X
        return learning.open_training(X, Recipe.parse(preprocess), weights, missing=missing)

    def _remember(self, source: Source, recipe: Recipe | None = None) -> None:
        """Keep the names and the recipe. Call it last, so that a failed fit changes nothing."""
        self.recipe_ = recipe or source.recipe
        self._remember_columns(source.width, source.names)

    def _remember_columns(self, width: int, names: Any) -> None:
        self.n_features_in_ = width
        self.__dict__.pop("feature_names_in_", None)
        if names is not None:
            self.feature_names_in_ = np.array(names, dtype=object)

    def _record_convergence(
        self, converged: bool, steps: int, remedy: str = "raise max_iter"
    ) -> None:
        self.converged_, self.n_iter_ = converged, steps
        if not converged:
            message = f"{type(self).__name__} did not converge in {counted(steps, 'step')}"
            warn(f"{message}; {remedy}", ConvergenceWarning)

    def _labelled(self, values: Array, X: Data, columns: Any, name: str = "") -> Any:
        """Results for the rows of ``X``, labelled if it is a frame."""
        # A lazy result follows the partitions of the columns that it was computed from.
        return labelled(values, self._matched(X) if is_dask(X) else X, columns, name)

    def _open(self, X: Data, *, missing: bool = False) -> Source:
        """New rows, seen through the learnt recipe, with their columns in the training order."""
        self._check_fitted()
        source = open_source(self._matched(X), self.recipe_, missing=missing)
        self._check_width(source.width)
        return source

    def _check_width(self, width: int) -> None:
        if width != self.n_features_in_:
            raise InputError(
                f"X has {width} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input; pass the columns it was fitted on"
            )

    def _matched(self, X: Data) -> Data:
        if type(X) is not np.ndarray and is_pictures(X):
            X = picture_readers().pixel_rows(X, list(getattr(self, "feature_names_in_", ())))
        given = None if type(X) is np.ndarray else frame_names(X)
        if given is None:
            return X
        if "feature_names_in_" in self.__dict__:
            return match_columns(X, given, self.feature_names_in_.tolist())
        numbered = [str(position) for position in range(self.n_features_in_)]
        return match_columns(X, given, numbered) if set(given) == set(numbered) else X

    def _like_input(self, values: Array, X: Data) -> Any:
        """The same for results with one column per feature."""
        if type(X) is np.ndarray:
            return values
        return self._labelled(values, X, column_labels(self._matched(X)))

    def _column_labels(self, mask: Array) -> list[Any]:
        """The names, or else the positions, of the columns in ``mask``."""
        names = getattr(self, "feature_names_in_", np.arange(len(mask)))
        return list(names[mask].tolist())


class Transformer(TransformerMixin, Model):
    """A model that maps rows, and keeps their precision."""

    # Named here so that it is wrapped too, and reads batches only once.
    fit_transform: Any = TransformerMixin.fit_transform

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class ComponentModel(Transformer):
    """A model whose output columns are called PC1, PC2, …"""

    n_components_: int

    saved = saves("n_components_")

    def fit(self, X: Data, y: object = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
            Unless the class describes other input.
        y : ignored

        Returns
        -------
        self
        """
        self._fit(X)
        return self

    def transform(self, X: Data) -> Array:
        """The scores of rows.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)

        Returns
        -------
        array of shape (n, k)
        """
        return self._transform(X)

    @property
    def mean_(self) -> Array:
        """Each column's centre, after the recipe's steps. Always float64."""
        return self.recipe_.columns.center.reshape(getattr(self, "sample_shape_", -1))

    @mean_.setter
    def mean_(self, center: Array) -> None:
        columns, given = self.recipe_.columns, np.array(to_host(center), np.float64).ravel()
        if given.shape != columns.center.shape:
            raise InputError(f"mean_ needs {len(columns.center):,} values, not {len(given):,}")
        learnt = replace(columns, center=given, center_low=np.zeros_like(given))
        scaling = self.recipe_.scaling if self.recipe_.centers else "center"
        self.recipe_ = replace(self.recipe_, scaling=scaling, learnt=learnt)

    @property
    def scale_(self) -> Array:
        """Each column's divisor."""
        return self.recipe_.columns.scale.reshape(getattr(self, "sample_shape_", -1))

    @property
    def kept_features_(self) -> list[Any]:
        """The columns that the recipe keeps: all, unless it has ``top`` or ``observed``."""
        return self._column_labels(~self.recipe_.dropped(self.n_features_in_))

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Array:
        """The names of the components.

        Parameters
        ----------
        input_features : sequence of str, optional
            If given, they must be the names seen in ``fit``.

        Returns
        -------
        array of str
            ``PC1``, ``PC2``, …
        """
        self._check_fitted()
        if input_features is not None:
            known = getattr(self, "feature_names_in_", None)
            if known is not None and sorted(known) != sorted(input_features):
                raise InputError("input_features is not equal to feature_names_in_")
            if len(input_features) != self.n_features_in_:
                raise InputError(
                    "input_features should have length equal to number of features "
                    f"({self.n_features_in_}), got {len(input_features)}"
                )
        return np.array(component_names(self.n_components_), dtype=object)

    def _fit(self, X: Data) -> object:
        raise NotImplementedError

    def _transform(self, X: Data) -> Array:
        raise NotImplementedError

    def _open_scores(self, X: Data) -> Source:
        """What ``transform`` returned. A frame that has all its columns is matched by name."""
        names, given = list(self.get_feature_names_out()), frame_names(X) or []
        if set(names) <= set(given):
            X = match_columns(X, given, names)
        source = open_source(X, Recipe())
        if source.width != len(names):
            raise InputError(
                f"the scores have {counted(source.width, 'column')} and the model gives "
                f"{len(names)}; pass what transform returned"
            )
        return source


class AffineMixin(Saveable):
    """For a model whose ``transform`` is ``X @ coefficients_.T + intercept_``.

    Its file holds both arrays, so that NumPy alone can apply it.
    """

    def saved_state(self) -> dict[str, Any]:
        state = super().saved_state()
        if "recipe_" in state and self._has_small_coefficients():
            state |= {name: getattr(self, name) for name in ("coefficients_", "intercept_")}
        return state

    def _has_small_coefficients(self) -> bool:
        """Whether ``coefficients_`` is no larger than what the model holds anyway."""
        return True
