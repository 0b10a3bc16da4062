"""A program as a fitted pipeline of scikit-learn's own classes, of those that skl2onnx has."""

from typing import Any

import numpy as np
from sklearn.covariance import EllipticEnvelope
from sklearn.decomposition import PCA
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, PowerTransformer, StandardScaler
from sklearn.random_projection import GaussianRandomProjection

from eigenlens.export.stages import (
    Formula,
    Linear,
    NotExportableError,
    Program,
    Project,
    Scale,
    Stage,
)

# Box and Cox's transform refuses 0, so this is added before a root. float32 can hold it.
_ABOVE_ZERO = 1e-36


def sklearn_pipeline(program: Program) -> Pipeline:
    """The first step checks the columns' names, if the model has them."""
    stages = list(program.stages)
    if not isinstance(stages[0], Scale):
        stages.insert(0, Scale())
    steps, width = [], program.width
    for stage in stages:
        for step in _steps(stage, width):
            step.n_features_in_ = width
            steps.append(step)
        if isinstance(stage, Linear):
            width = len(steps[-1].components_)
    if program.columns is not None:
        steps[0].feature_names_in_ = np.array(program.columns, dtype=object)
    return make_pipeline(*steps)


def _steps(stage: Stage, width: int) -> list[Any]:
    match stage:
        case Scale(center, gain):
            return [_scaler(width, center, gain)]
        case Project(fitted=dict(attributes)):
            return [_fitted(PCA(attributes["n_components_"]), **attributes)]
        case Linear(matrix):
            # The one transformer that is a bare product with any matrix, and knows its inverse.
            weights = np.ascontiguousarray(matrix().T)
            product = GaussianRandomProjection(len(weights))
            count = {"n_components_": len(weights), "_n_features_out": len(weights)}
            return [_fitted(product, components_=weights, **count)]
        case Formula("sqrt"):
            root = PowerTransformer("box-cox", standardize=False)
            root = _fitted(root, lambdas_=np.full(width, 0.5))
            return [_scaler(width, -_ABOVE_ZERO, 1), root, _scaler(width, -2, 0.5)]
        case Formula("exp" | "log" as name):
            # skl2onnx refuses this. It would take a Box-Cox power of 0, and give NaN.
            return [FunctionTransformer(getattr(np, name), feature_names_out="one-to-one")]
        case Formula("l2"):
            return [Normalizer()]
        case Formula(envelope=attributes) if attributes is not None:
            return [_fitted(EllipticEnvelope(), **attributes())]
    raise NotExportableError(
        f"scikit-learn has no class for {getattr(stage, 'name', 'this stage')}; export to ONNX or "
        "PyTorch instead"
    )


def _fitted(estimator: Any, **attributes: Any) -> Any:
    for name, value in attributes.items():
        setattr(estimator, name, np.array(value) if isinstance(value, np.ndarray) else value)
    return estimator


def _scaler(width: int, center: Any, gain: Any) -> Any:
    with np.errstate(divide="ignore"):
        scale = np.ones(width) / gain
    return _fitted(StandardScaler(), mean_=np.zeros(width) + center, scale_=scale, var_=scale**2)
