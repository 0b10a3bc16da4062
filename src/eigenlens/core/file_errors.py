"""One message for whatever a library raises on a damaged file."""

from collections.abc import Iterator
from contextlib import contextmanager

from eigenlens.core.errors import EigenlensError, InputError, TooLargeError

_LONGEST_CAUSE = 160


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
