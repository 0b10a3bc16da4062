"""Figures of models and studies. Each name loads its dependencies at first use."""

from importlib import import_module
from typing import Any

__all__ = [
    "associations",
    "biplot",
    "components_as_images",
    "contributions",
    "correlation_circle",
    "cumulative",
    "loadings",
    "loadings_scatter",
    "residuals",
    "routes",
    "scores",
    "scree",
    "unexplained",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'eigenlens.plot' has no attribute {name!r}")
    return getattr(import_module("eigenlens.plot.functions"), name)


def __dir__() -> list[str]:
    return __all__
