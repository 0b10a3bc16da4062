"""Training on source rows and predicting on target rows."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from eigenlens.adapt.aligner import Aligner
from eigenlens.core.devices import device_library, to_host
from eigenlens.core.errors import InputError
from eigenlens.core.saving import Saveable, saves
from eigenlens.core.typing import Array, Data
from eigenlens.frames.kinds import frame_kind, frame_of, labelled
from eigenlens.models.base import Model
from eigenlens.models.tensors import is_tracked, like_tensor, warn_no_gradient
from eigenlens.sources.containers.batches import gathered, is_batches


def _offered(method: str) -> Callable[[Any], Any]:
    """Offer a method only when the wrapped estimator has it."""
    return available_if(lambda self: hasattr(getattr(self, "estimator_", _parts(self)[1]), method))


def _on_target_rows(name: str) -> Any:
    """The estimator's method of this name."""

    def method(self: "Adapted", X: Data, **params: Any) -> Any:
        """What the estimator's method of this name gives for target rows.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        **params
            Passed to the estimator.

        Returns
        -------
        array
        """
        return self._call(name, X, **params)

    method.__name__, method.__qualname__ = name, f"Adapted.{name}"
    return _offered(name)(method)


def _parts(model: Any) -> tuple[Any, Any]:
    """The aligner and the estimator, which may have been given alone."""
    if model.estimator is None and not hasattr(model.aligner, "transform_target"):
        return Aligner(), model.aligner
    return Aligner() if model.aligner is None else model.aligner, model.estimator


class Adapted(Saveable, MetaEstimatorMixin, BaseEstimator):
    """An estimator trained on aligned source rows, for use on target rows.

    ``fit`` takes source rows and every other method takes target rows, which is what a
    ``Pipeline`` cannot express.

    Parameters
    ----------
    aligner : Aligner, CovarianceAligner or SubspaceAligner, optional
        By default ``Aligner()``. It is given a classifier's labels, and since only the classifier
        sees its rows, ``extent="auto"`` then becomes ``"discriminant"``.
    estimator : any scikit-learn estimator, including a Pipeline
        With the default aligner it may come first: ``Adapted(estimator)``.

    Attributes
    ----------
    aligner_, estimator_
        The fitted copies.

    Examples
    --------
    >>> import numpy as np
    >>> import eigenlens as el
    >>> random = np.random.default_rng(0)
    >>> from sklearn.linear_model import LogisticRegression
    >>> y = np.arange(400) % 2
    >>> source = random.normal(size=(400, 3)) + 6 * y[:, None]
    >>> target = 2 * source + 30
    >>> model = el.Adapted(LogisticRegression())
    >>> model.fit(source, y, target=target).score(target, y)
    1.0
    """

    saved = saves("aligner_", "estimator_", "container_")

    def __init__(self, aligner: Any = None, estimator: Any = None) -> None:
        self.aligner = aligner
        self.estimator = estimator

    @property
    def classes_(self) -> Array:
        """The classifier's labels."""
        return self.estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        """The number of columns in either domain."""
        return self.aligner_.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        """The source's column names, if it had any."""
        return self.aligner_.feature_names_in_

    def fit(self, X: Data, y: Data = None, *, target: Data | None = None, **params: Any) -> Self:
        """Align the source with the target, and train on the result.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
            The source rows.
        y : array of shape (n,), optional
            Their labels.
        target : array, sparse matrix or frame of shape (m, p)
            Unlabelled target rows.
        **params
            Passed to the estimator's ``fit``, such as ``sample_weight``.

        Returns
        -------
        self
        """
        self._train(X, y, target, params)
        return self

    @_offered("transform")
    def fit_transform(
        self, X: Data, y: Data = None, *, target: Data | None = None, **params: Any
    ) -> Any:
        """Fit, and transform the aligned source rows. This makes it safe as a Pipeline's step.

        Parameters
        ----------
        X, y, target, **params
            As for ``fit``.

        Returns
        -------
        array of shape (n, outputs)
        """
        rows = self._train(X, y, target, params)
        return _as_given(self.estimator_.transform(rows), X, "transform")

    predict = _on_target_rows("predict")
    predict_proba = _on_target_rows("predict_proba")
    predict_log_proba = _on_target_rows("predict_log_proba")
    decision_function = _on_target_rows("decision_function")
    score_samples = _on_target_rows("score_samples")
    transform = _on_target_rows("transform")

    @_offered("score")
    def score(self, X: Data, y: Data = None, sample_weight: Data = None) -> Any:
        """The estimator's score on target rows and their labels.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        y, sample_weight : arrays of shape (n,), optional

        Returns
        -------
        float
        """
        params = {} if sample_weight is None else {"sample_weight": sample_weight}
        return self._call("score", X, y, **params)

    @_offered("get_feature_names_out")
    def get_feature_names_out(self, input_features: Data = None) -> Array:
        """The names of the estimator's output columns.

        Parameters
        ----------
        input_features : sequence of str, optional
            If given, they must be the names seen in ``fit``.

        Returns
        -------
        array of str
        """
        check_is_fitted(self)
        self.aligner_.get_feature_names_out(input_features)  # Refuses names that differ.
        return self.estimator_.get_feature_names_out()

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the container that the estimator's ``transform`` returns.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"}, optional

        Returns
        -------
        self
        """
        for estimator in (_parts(self)[1], getattr(self, "estimator_", _parts(self)[1])):
            if hasattr(estimator, "set_output"):
                estimator.set_output(transform=transform)
        return self

    def __sklearn_tags__(self) -> Any:
        tags, estimator = super().__sklearn_tags__(), _parts(self)[1]
        inner = deepcopy(tags if estimator is None else get_tags(estimator))
        for kind in ("target", "classifier", "regressor", "transformer"):
            setattr(tags, f"{kind}_tags", getattr(inner, f"{kind}_tags"))
        tags.estimator_type, tags.input_tags.sparse = inner.estimator_type, True
        return tags

    def _train(self, X: Data, y: Data, target: Data, params: dict[str, Any]) -> Data:
        aligner, estimator = _parts(self)
        if estimator is None:
            raise InputError("Adapted needs an estimator to train, as in Adapted(SVC())")
        if not hasattr(aligner, "transform_target"):
            raise InputError(
                f"the aligner is a {type(aligner).__name__}; pass an aligner such as el.Aligner() "
                "first, and the estimator second"
            )
        X, y = gathered(X) if is_batches(X) else X, to_host(y)
        aligner = clone(aligner).set_output(transform="default")
        if is_classifier(estimator) and getattr(aligner, "extent", None) == "auto":
            aligner.set_params(extent="discriminant")
        aligner.fit(X, y if is_classifier(estimator) else None, target=target)
        # The estimator sees names whenever it was trained on them, whatever it is given later.
        rows = labelled(aligner.transform(to_host(X)), X, list(aligner.get_feature_names_out()))
        self.estimator_ = clone(estimator).fit(rows, y, **params)
        self.aligner_, self.container_ = aligner, frame_kind(X)
        return rows

    def _call(self, method: str, X: Data, *args: Any, **params: Any) -> Any:
        check_is_fitted(self)
        ours = isinstance(self.estimator_, Model) and self.container_ is None
        rows = self.aligner_.transform_target(X if ours else to_host(X))
        if frame_kind(rows) != self.container_:
            rows, names = np.asarray(rows), self.aligner_.get_feature_names_out()
            if self.container_:
                rows = frame_of(dict(zip(names, rows.T, strict=True)), self.container_)
        result = getattr(self.estimator_, method)(rows, *to_host(args), **params)
        return result if ours else _as_given(result, X, method)


def _as_given(result: Any, X: Data, method: str) -> Any:
    """A tensor for a tensor, from an estimator that knows only NumPy."""
    if device_library(X) != "torch":
        return result
    if is_tracked(X) and method not in ("predict", "score"):
        warn_no_gradient(f"Adapted.{method}", "its estimator works on NumPy arrays")
    return like_tensor(result, X, method == "transform")
