"""Principal component analysis that is fast, right by default, and says how far to trust it.

Importing the package loads nothing heavy: each name brings its dependencies at first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from eigenlens.analysis.analyze import analyze as analyze
    from eigenlens.core.angles import principal_angles as principal_angles
    from eigenlens.core.errors import EigenlensError as EigenlensError
    from eigenlens.core.errors import InputError as InputError
    from eigenlens.io.model_file import load as load
    from eigenlens.io.model_file import save as save
    from eigenlens.io.table import read_table as read_table
    from eigenlens.models.pca import PCA as PCA

__version__ = "0.1.0"

# Each public name, and the module that defines it. A subpackage names itself.
_HOMES = {
    "EigenlensError": "core.errors",
    "InputError": "core.errors",
    "PCA": "models.pca",
    "analyze": "analysis.analyze",
    "load": "io.model_file",
    "principal_angles": "core.angles",
    "read_table": "io.table",
    "save": "io.model_file",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'eigenlens' has no attribute {name!r}")
    module = import_module(f"eigenlens.{_HOMES[name]}")
    value = module if _HOMES[name] == name else getattr(module, name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
