"""Plotly figures of models and studies. Each name loads its dependencies at first use."""

from importlib import import_module
from typing import Any

# Each public figure, and the module that defines it.
_HOMES = dict.fromkeys(
    (
        "associations",
        "biplot",
        "cumulative",
        "loadings",
        "residuals",
        "routes",
        "scores",
        "scree",
        "unexplained",
    ),
    "functions",
)

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'eigenlens.plot' has no attribute {name!r}")
    return getattr(import_module(f"eigenlens.plot.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
