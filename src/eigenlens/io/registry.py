"""The only classes that a model file may name. Nothing else is ever imported or built."""

from importlib import import_module

# A name stays here for good: saved files refer to it.
_HOMES = {
    "Columns": "core.recipe",
    "PCA": "models.pca",
    "Recipe": "core.recipe",
}


def registered_class(name: str) -> type | None:
    """The class with this name, or None."""
    home = _HOMES.get(name)
    return None if home is None else getattr(import_module(f"eigenlens.{home}"), name)
