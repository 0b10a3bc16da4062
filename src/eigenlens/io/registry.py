"""The only classes that a model file may name. Nothing else is ever imported or built."""

from importlib import import_module

# A name stays here for good: saved files refer to it.
_HOMES = {
    "Adapted": "adapt.adapted",
    "Autoencoder": "models.autoencoder",
    "Calibration": "monitor.limits",
    "Columns": "core.recipe",
    "CovarianceAligner": "adapt.covariance",
    "Ellipsoid": "monitor.ellipsoid",
    "Factor": "core.factor",
    "IncrementalPCA": "models.incremental",
    "KernelPCA": "models.kernel",
    "LinearMap": "adapt.linear_map",
    "Moments": "core.moments",
    "Monitor": "monitor.monitor",
    "PCA": "models.pca",
    "ProbabilisticPCA": "models.probabilistic",
    "Ranks": "core.ranks",
    "Recipe": "core.recipe",
    "ResistantPCA": "models.resistant",
    "RobustPCA": "models.robust",
    "Rule": "monitor.rule",
    "SparsePCA": "models.sparse",
    "Spectrum": "core.spectrum",
    "Stream": "solvers.stream",
    "SubspaceAligner": "adapt.subspace",
    "Summary": "core.summary",
    "TensorPCA": "models.tensor",
    "Whitener": "adapt.whitener",
}


def registered_class(name: str) -> type | None:
    """The class with this name, or None."""
    home = _HOMES.get(name)
    return None if home is None else getattr(import_module(f"eigenlens.{home}"), name)
