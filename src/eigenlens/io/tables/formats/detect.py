"""Opening a file, and telling its format from its first bytes: names are often wrong."""

import bz2
import gzip
import io
import lzma
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeAlias

from eigenlens.core.errors import InputError, file_errors

#: A path, ``"-"`` for standard input, or an open binary stream.
Origin: TypeAlias = str | os.PathLike[str] | IO[bytes]

_PACKINGS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh\d1AY": bz2, rb"\xfd7zXZ": lzma}
_SIGNATURES = {
    rb"PAR1[^ -~]": "parquet",
    rb"\x93NUMPY": "npy",
    rb"PK\x03\x04|PK\x05\x06|\xd0\xcf\x11\xe0": "workbook",
    rb"MATLAB \d\.\d MAT-file": "mat",
    rb"\x89HDF": "h5ad",
    rb"(?i)(\xef\xbb\xbf)?(\s*%.*\n)*\s*@relation\s": "arff",
}
# What other commands read.
_NO_TABLES = {
    rb"(?s)PK\x03\x04.{26}eigenlens\.json": "a saved model; give it first to transform or monitor "
    "check, or open it with el.load",
    rb"ply\r?\nformat |(#.*\n)?VERSION .*\nFIELDS |LASF[^ -~]": "a point cloud; use eigenlens "
    "cloud, or el.cloud.read",
}
_SUFFIXES = {".arff": "arff", ".mat": "mat"}


@dataclass(frozen=True)
class Opened:
    """An unpacked stream and its format. ``path`` is set if the stream is just that file."""

    format: str
    stream: IO[bytes]
    path: Path | None


def name_of(origin: Origin) -> str:
    """What messages call the input."""
    if not isinstance(origin, str | os.PathLike):
        return "stream"
    return "standard input" if os.fspath(origin) == "-" else Path(origin).absolute().name


@contextmanager
def opened(origin: Origin) -> Iterator[Opened]:
    """Open and unpack ``origin``. Errors raised meanwhile get its name."""
    name = name_of(origin)
    with ExitStack() as stack:
        path, stream = None, origin
        if isinstance(origin, str | os.PathLike):
            if os.fspath(origin) == "-":
                stream = sys.stdin.buffer
            elif (path := Path(origin)).is_dir():
                stream = io.BytesIO()
            else:
                stream = stack.enter_context(path.open("rb"))
        with file_errors(name):
            folder = path is not None and path.is_dir()
            yield Opened("10x", io.BytesIO(), path) if folder else _identified(stream, path, name)


def _identified(stream: Any, path: Path | None, name: str) -> Opened:
    if isinstance(stream, io.TextIOBase):
        stream = io.BytesIO(stream.read().encode())
    start, stream = _peek(stream)
    for signature, library in _PACKINGS.items():
        if re.match(signature, start):
            start, stream = _peek(library.open(stream))
            path, name = None, Path(name).stem
            break
    by_content = (kind for signature, kind in _SIGNATURES.items() if re.match(signature, start))
    kind = next(by_content, _SUFFIXES.get(Path(name).suffix.lower(), "text"))
    if path is None or not path.is_file():
        path = None
        stream = stream if kind in ("text", "arff") else io.BytesIO(stream.read())
    if kind == "workbook" and re.match(rb"(?s)PK\x03\x04.{26}[^\0]*?\.npy", start):
        kind = "npz"
    for signature, what in _NO_TABLES.items():
        if re.match(signature, start):
            raise InputError(f"this is no table but {what}")
    return Opened(kind, stream, path)


def _peek(stream: Any) -> tuple[bytes, Any]:
    if hasattr(stream, "peek"):
        return stream.peek(512)[:4096], stream
    data = stream.read()
    return data[:4096], io.BytesIO(data)
