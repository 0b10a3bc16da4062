"""The errors and warnings that eigenlens raises on purpose. Each message says what to do next."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

_LONGEST_CAUSE = 160


class EigenlensError(Exception):
    """Base of every deliberate error. The command line prints these without a traceback."""


class InputError(EigenlensError, ValueError):
    """The data, a file or a parameter cannot be used as given.

    Attributes
    ----------
    row : object or None
        The ID of the row that the message is about, if there is one.
    """

    def __init__(self, message: str, row: object = None) -> None:
        super().__init__(message)
        self.row = row


class MissingCellsError(InputError):
    """NaN was met by work that needs complete rows."""

    @property
    def cause(self) -> str:
        """The message without its way out."""
        return str(self).rpartition("; ")[0]


class InputTypeError(InputError, TypeError):
    """The input holds something other than real numbers."""


class TooLargeError(EigenlensError, MemoryError):
    """The work would not fit in memory, and was not started."""


class ConvergenceError(EigenlensError, ArithmeticError):
    """An iteration could not reach the promised accuracy."""


class MissingExtraError(EigenlensError, ImportError):
    """An optional dependency is not installed."""


class WrongDomainWarning(UserWarning):
    """Rows of one domain seem to have been passed where the other's were expected."""


class UnsupportedRateWarning(UserWarning):
    """The false-alarm rate is lower than the training rows can support."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line of the caller's code that led here, however deep the call."""
    level, frame = 2, inspect.currentframe().f_back  # type: ignore[union-attr]
    while frame and frame.f_globals.get("__name__", "").startswith(("eigenlens.", "sklearn.")):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def require(module: str, extra: str) -> ModuleType:
    """Import ``module``, or say in one line which extra brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'this needs {error.name}; install it with: pip install "eigenlens[{extra}]"'
        ) from error


@contextmanager
def file_errors(name: str, damage: bool = True) -> Iterator[None]:
    """Put the file's name before an error, and word a library's complaint as damage."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{name}: {error}", error.row) from error.__cause__
    except EigenlensError:
        raise
    except Exception as error:  # Each library has its own errors for a damaged file.
        if not damage:
            raise
        if isinstance(error, MemoryError):
            raise TooLargeError(
                f"{name} holds more than fits in memory, or is damaged and claims to; "
                "export it again, or in parts"
            ) from error
        cause = " ".join(str(error).split())[:_LONGEST_CAUSE]
        raise InputError(
            f"{name} is damaged, cut short or of an unknown kind ({cause}); copy or export it again"
        ) from error
