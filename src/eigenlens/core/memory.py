"""Refusing work that cannot fit in memory, before it starts."""

from functools import cache
from pathlib import Path

from eigenlens.core.errors import TooLargeError

# Smaller requests skip the look-up, which would slow down small fits.
_ALWAYS_FITS = 2**27
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def require_memory(size: float, what: str, way_out: str) -> None:
    """Raise ``TooLargeError`` unless ``size`` bytes could be held."""
    if not fits_in_memory(size):
        raise TooLargeError(
            f"{what} needs about {size / 1e9:,.1f} GB of memory and this machine has "
            f"{memory_limit() / 1e9:,.1f} GB; {way_out}"
        )


def fits_in_memory(size: float) -> bool:
    """Whether ``size`` bytes are within this machine's memory."""
    return size <= _ALWAYS_FITS or size <= memory_limit()


@cache
def memory_limit() -> int:
    """Installed memory in bytes, or the container's limit. Free memory would not be repeatable."""
    import psutil

    installed = int(psutil.virtual_memory().total)
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    return min(installed, int(limit)) if limit.isdigit() else installed
