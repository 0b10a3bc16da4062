"""Files are written whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from eigenlens.core.errors import InputError

# A temporary file keeps this many characters from the end of the name, so that a long one fits.
_KEPT_CHARACTERS = 48


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path that replaces ``path`` once the block ends without an error.

    The temporary name keeps the suffix, for writers that choose a format by it. To publish
    several files together, use ``atomic_folder``, or enter one of these for each in an
    ``ExitStack``. An ``OSError`` from writing names ``path``, never the temporary file.
    """
    if Path(path).is_dir():
        raise InputError(f"{path} is a folder; give the name of a file to write")
    # A pipe or a device cannot be replaced, only written to.
    direct = Path(path).exists() and not Path(path).is_file()
    target = Path(path).resolve()
    if not (direct or target.parent.is_dir()):
        raise InputError(f"cannot write {path}: its folder does not exist; create it first")
    hidden = target.with_name(f".{secrets.token_hex(4)}.{target.name[-_KEPT_CHARACTERS:]}")
    written = Path(path) if direct else hidden
    try:
        yield written
        if not direct:
            if target.exists():
                shutil.copymode(target, hidden)
            hidden.replace(target)
    except OSError as error:
        # A full disk names no file at all.
        if error.errno and error.filename in (None, written, str(written)):
            error.filename = os.fspath(path)
        raise
    finally:
        with suppress(OSError):  # A failure to tidy up must not hide the reason for it.
            hidden.unlink()


@contextmanager
def atomic_folder(folder: str | os.PathLike[str]) -> Iterator[Callable[[str], Path]]:
    """Give a function from a file's name in ``folder`` to its temporary path.

    The files are published once the block ends without an error. After one, the folder is as it
    was, or gone if it was made here.
    """
    folder = Path(folder)
    check_folder(folder)
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            yield lambda name: stack.enter_context(atomic_path(folder / name))
    except BaseException:
        for path in made:
            with suppress(OSError):
                path.rmdir()
        raise


def check_folder(folder: Path) -> None:
    """Refuse a folder that cannot be made, because a file has its name or a parent's."""
    for path in (folder, *folder.parents):
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file, and the results need a folder; choose another")
