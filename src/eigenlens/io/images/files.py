"""Finding the photos in a folder or a list."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from natsort import natsorted

from eigenlens.core.errors import InputError
from eigenlens.core.progress import track
from eigenlens.core.wording import listed
from eigenlens.frames.pixels import PHOTO_SUFFIXES, VIDEO_SUFFIXES
from eigenlens.image.photos import Photos, as_photos
from eigenlens.io.images.stills import open_still

# Folders that archivers and file servers fill with their own copies.
_LITTER = ("__MACOSX", "@eaDir")


def find_photos(source: str | os.PathLike[str]) -> Photos:
    """Those in a folder and its subfolders, in natural order; or in a file, stack or video."""
    path = Path(source)
    path.stat()
    if path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir():
        from eigenlens.io.images.video import open_video

        return open_video(path)
    if path.suffix == ".npy" and not path.is_dir():
        from eigenlens.io.tables.formats.arrays import read_stack

        return Photos(as_photos(read_stack(path)).items, path.name)
    if not path.is_dir():
        return _opened([path], path.parent, path.name)
    files = natsorted(_walk(path), key=lambda file: file.parts)
    photos = [file for file in files if file.suffix.lower() in PHOTO_SUFFIXES]
    others = [_name(x, path) for x in files if x.suffix.lower() not in PHOTO_SUFFIXES]
    name = path.resolve().name
    if not photos:
        found = f", only {listed(others)}" if others else ""
        raise InputError(f"{name} holds no photo{found}; give a folder of JPEG, PNG or TIFF files")
    notes = [f"Left out, because they are no photos: {listed(others)}."] if others else []
    return _opened(photos, path, name, notes)


def list_photos(sources: Sequence[str | os.PathLike[str]]) -> Photos:
    """These files in their order, named from the folder that holds them all."""
    paths = [Path(os.path.normpath(Path(source).absolute())) for source in sources]
    root = Path(os.path.commonpath([path.parent for path in paths]))
    if repeated := [_name(path, root) for path, count in Counter(paths).items() if count > 1]:
        raise InputError(f"the list repeats {listed(repeated)}; name each file once")
    return _opened(paths, root, root.name)


def _opened(paths: Sequence[Path], root: Path, name: str, notes: Sequence[str] = ()) -> Photos:
    photos = []
    for path in track(paths, f"Listing {name}"):
        own = _name(path, root)
        photos += open_still(path.absolute(), own, own.rpartition("/")[0])
    return Photos(photos, name, tuple(notes))


def _name(path: Path, root: Path) -> str:
    return os.fsencode(path.relative_to(root).as_posix()).decode(errors="backslashreplace")


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Every file that is not hidden. Links are followed, though not in a circle."""
    if (real := folder.resolve()) in above:
        return
    for path in folder.iterdir():
        if not path.name.startswith(".") and path.name not in _LITTER:
            yield from _walk(path, (*above, real)) if path.is_dir() else [path]
