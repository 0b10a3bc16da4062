"""Files are written whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from eigenlens.core.errors import InputError


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path that replaces ``path`` once the block ends without an error.

    The temporary name keeps the suffix, for writers that choose a format by it. To publish
    several files together, enter one of these for each in an ``ExitStack``.
    """
    if Path(path).is_dir():
        raise InputError(f"{path} is a folder; give the name of a file to write")
    if Path(path).exists() and not Path(path).is_file():
        yield Path(path)  # A pipe or a device cannot be replaced, only written to.
        return
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: its folder does not exist; create it first")
    draft = target.with_name(f".{secrets.token_hex(4)}.{target.name}")
    try:
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
