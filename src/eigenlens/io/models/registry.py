"""The only classes that a model file may name. Nothing else is ever imported or built."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

# Files refer to the keys, so those stay for good. The classes are free to move or be renamed.
ESTIMATORS = {
    "Adapted": "adapt.adapted.Adapted",
    "Autoencoder": "models.autoencoder.Autoencoder",
    "CovarianceAligner": "adapt.covariance.CovarianceAligner",
    "IncrementalPCA": "models.incremental.IncrementalPCA",
    "KernelPCA": "models.kernel.KernelPCA",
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
    "alarm rule": "monitor.rule.AlarmRule",
    "calibration": "monitor.calibration.Calibration",
    "column scaling": "stats.recipe.ColumnScaling",
    "linear map": "adapt.linear_map.LinearMap",
    "quantile sketch": "stats.quantile_sketch.QuantileSketch",
    "recipe": "stats.recipe.Recipe",
    "scatter factor": "solvers.streaming.factor.ScatterFactor",
    "shrunk covariance": "monitor.covariance.ShrunkCovariance",
    "stream": "solvers.streaming.stream.Stream",
    "stream state": "solvers.streaming.summary.StreamState",
}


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
