"""Between a fitted model and a JSON tree that points at named arrays.

A file may name only the classes listed here. Nothing else is ever imported or built.
"""

import math
import os
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array

# Files refer to the keys, so those stay for good. The classes are free to move or be renamed.
ESTIMATORS = {
    "Adapted": "adapt.adapted.Adapted",
    "Adjusted": "models.adjusted.Adjusted",
    "Aligner": "adapt.aligner.Aligner",
    "Autoencoder": "models.autoencoder.Autoencoder",
    "CovarianceAligner": "adapt.covariance.CovarianceAligner",
    "ImageMonitor": "image.monitor.ImageMonitor",
    "IncrementalPCA": "models.incremental.IncrementalPCA",
    "KernelPCA": "models.kernel.KernelPCA",
    "MixedPCA": "models.mixed.MixedPCA",
    "Monitor": "monitor.monitor.Monitor",
    "PCA": "models.pca.PCA",
    "ProbabilisticPCA": "models.probabilistic.ProbabilisticPCA",
    "ResistantPCA": "models.resistant.ResistantPCA",
    "RobustPCA": "models.robust.RobustPCA",
    "SparsePCA": "models.sparse.SparsePCA",
    "SubspaceAligner": "adapt.subspace.SubspaceAligner",
    "TensorPCA": "models.tensor.TensorPCA",
    "Whitener": "adapt.whitener.Whitener",
}
RECORDS = {
    "alarm rule": "monitor.baseline.AlarmRule",
    "baseline": "monitor.baseline.Baseline",
    "calibration": "monitor.calibration.Calibration",
    "column scaling": "stats.recipe.ColumnScaling",
    "completion": "stats.completion.Completion",
    "detection limits": "stats.completion.DetectionLimits",
    "drift": "monitor.drift.Drift",
    "factor model": "stats.ppca.PPCAParams",
    "feature spec": "image.backbone.FeatureSpec",
    "gaussian mixture": "stats.gaussians.GaussianMixture",
    "linear map": "adapt.linear_map.LinearMap",
    "mode": "monitor.mixture.Mode",
    "quantile sketch": "stats.quantiles.QuantileSketch",
    "recipe": "stats.recipe.Recipe",
    "scatter factor": "solvers.streaming.summary.ScatterFactor",
    "shrunk covariance": "monitor.covariance.ShrunkCovariance",
    "smoothing": "monitor.baseline.Smoothing",
    "stream": "solvers.streaming.stream.Stream",
    "stream state": "solvers.streaming.summary.StreamState",
}


def encode(value: Any, path: str, arrays: dict[str, Array]) -> Any:
    """``value`` as JSON. Its numeric arrays go into ``arrays``, named by their ``path``."""

    def each(items: Any) -> dict[str, Any]:
        return {key: encode(item, f"{path}.{key}".lstrip("."), arrays) for key, item in items}

    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return {"objects": encode(value.tolist(), path, arrays)}
        arrays[path] = value
        return {"array": path}
    if isinstance(value, list | tuple):
        items = list(each(enumerate(value)).values())
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"dict": each(value.items())}
    if isinstance(value, Mapping):
        return {"pairs": encode([list(pair) for pair in value.items()], path, arrays)}
    if isinstance(value, np.random.RandomState):
        return {"random_state": encode(value.get_state(), path, arrays)}
    if record := key_of(type(value), RECORDS):
        return {"record": record, "fields": each(value.saved_state().items())}
    if estimator := key_of(type(value), ESTIMATORS):
        return {
            "estimator": estimator,
            "parameters": each(value.get_params(deep=False).items()),
            # scikit-learn has no public way to ask what set_output chose.
            "output": getattr(value, "_sklearn_output_config", {}).get("transform"),
            "state": each(value.saved_state().items()),
        }
    raise InputError(
        f"cannot save {path or 'this object'}: a model file holds eigenlens models, numbers "
        f"and text, and this is a {type(value).__name__}; use pickle or joblib for it"
    )


def decode(node: Any, array: Callable[[str], Array]) -> Any:
    """Undo ``encode``. A tree that it did not write raises KeyError, TypeError or ValueError."""
    match node:
        case list():
            return [decode(item, array) for item in node]
        case {"float": text}:
            return float(text)
        case {"array": name}:
            return array(name)
        case {"objects": items}:
            return np.array(decode(items, array), dtype=object)
        case {"tuple": items}:
            return tuple(decode(items, array))
        case {"dict": dict(items)}:
            return {key: decode(item, array) for key, item in items.items()}
        case {"pairs": items}:
            return dict(decode(items, array))
        case {"random_state": state}:
            generator = np.random.RandomState()
            generator.set_state(decode(state, array))
            return generator
        case {"record": key, "fields": dict(fields)}:
            kind = registered_class(key, RECORDS)
            return kind(**_attributes(kind, fields, array))
        case {"estimator": key, "parameters": parameters, "output": output, "state": dict(state)}:
            # A parameter added since the file was written takes its default.
            model = registered_class(key, ESTIMATORS)(**decode({"dict": parameters}, array))
            vars(model).update(_attributes(model, state, array))
            return model if output is None else model.set_output(transform=output)
        case dict():
            raise ValueError(f"unknown entry {sorted(node)}")
    return node


def _attributes(kind: Any, saved: dict[str, Any], array: Callable[[str], Array]) -> dict[str, Any]:
    """The values that ``kind`` states. Others, such as ``coefficients_``, follow from those."""
    keys = kind.saved_keys()
    return {keys[key]: decode(node, array) for key, node in saved.items() if key in keys}


def registered_class(key: str, among: Mapping[str, str]) -> Any:
    """The class that a file calls ``key``."""
    if key not in among:
        raise ValueError(f"it holds a {key!r}, which this version does not have")
    module, _, name = among[key].rpartition(".")
    return getattr(import_module(f"eigenlens.{module}"), name)


def key_of(kind: type, among: Mapping[str, str]) -> str | None:
    """What a file calls this class; None if it is not listed."""
    home = f"{kind.__module__}.{kind.__qualname__}"
    return next((key for key, path in among.items() if f"eigenlens.{path}" == home), None)
