"""Refusing work that cannot fit in memory, before it starts."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

from eigenlens.core.errors import TooLargeError

# Smaller requests skip the look-up, which would slow down small fits.
_ALWAYS_FITS = 2**27

_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")

# Half of the most to which glibc will raise its threshold for keeping freed memory.
_KEPT_BYTES = 2**24


@cache
def keep_freed_tiles() -> None:
    """Have glibc's allocator keep freed blocks of a tile's size, for the rest of the process.

    It keeps freed memory only up to twice the largest block that it has seen freed. Without this
    untouched block, every tile's temporaries are paged in anew, which takes half as long again.
    """
    np.empty(_KEPT_BYTES, np.uint8)


def require_memory(size: float, what: str, way_out: str) -> None:
    if not fits_in_memory(size):
        raise TooLargeError(
            f"{what} needs about {size / 1e9:,.1f} GB of memory and this machine has "
            f"{memory_limit() / 1e9:,.1f} GB; {way_out}"
        )


def fits_in_memory(size: float) -> bool:
    return size <= _ALWAYS_FITS or size <= memory_limit()


@cache
def memory_limit() -> int:
    """Installed memory in bytes, or the container's limit. Free memory would not be repeatable."""
    import psutil

    return min([int(psutil.virtual_memory().total), *_cgroup_limits()])


def _cgroup_limits() -> Iterator[int]:
    """The limits of this process's control group and of those above it, in version 1 or 2."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        root = _CGROUPS / "memory" if controllers else _CGROUPS
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        for level in (Path(group.lstrip("/")), *Path(group.lstrip("/")).parents):
            file = root / level / name
            if file.exists() and (limit := file.read_text().strip()).isdigit():
                yield int(limit)
