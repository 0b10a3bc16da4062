"""Importing a dependency that only an extra installs."""

from importlib import import_module
from types import ModuleType

from eigenlens.core.errors import MissingExtraError


def require(module: str, extra: str) -> ModuleType:
    """Import ``module``, or say in one line which extra brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'this needs {error.name}; install it with: pip install "eigenlens[{extra}]"'
        ) from error
