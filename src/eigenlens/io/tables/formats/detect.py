"""Opening a file, and telling its format from its first bytes: names are often wrong."""

import bz2
import gzip
import io
import lzma
import os
import re
import sys
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeAlias

from eigenlens.core.errors import InputError, file_errors
from eigenlens.core.wording import listed

#: A path, ``"-"`` for standard input, or an open binary stream.
Origin: TypeAlias = str | os.PathLike[str] | IO[bytes]

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
_SAMPLE_BYTES = 2**23
_PACKINGS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh\d1AY": bz2, rb"\xfd7zXZ": lzma}
_SIGNATURES = {
    rb"PAR1[^ -~]": "parquet",
    rb"\x93NUMPY": "npy",
    rb"PK\x03\x04|PK\x05\x06|\xd0\xcf\x11\xe0": "workbook",
    rb"MATLAB \d\.\d MAT-file": "mat",
    rb"\x89HDF": "hdf5",
    rb'(?s).{4}\0{4}\{\s*"': "safetensors",
    rb"ARROW1\0|FEA1[^ -~]": "feather",
    rb"(?s)\xff{4}.{3}\0": "arrow",
    rb"ORC[^ -~].{0,40}\0|ORC\n\x0b": "orc",
    rb'(\xef\xbb\xbf)?\s*\{\s*"': "jsonl",
    rb"\$FL[23]": "sav",
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01": "dta",
    rb"\0{12}\xc2\xea\x81\x60": "sas7bdat",
    rb"HEADER RECORD\*{7}LIB": "xport",
    rb"RD[XA][23]\n|X\n\0\0\0": "r",
    rb"%%MatrixMarket\s+matrix": "mtx",
    rb"(?i)(\xef\xbb\xbf)?(\s*%.*\n)*\s*@relation\s": "arff",
}
_SUFFIXES = {".arff": "arff", ".jsonl": "jsonl", ".mat": "mat", ".por": "por"}
# What other commands read.
_NO_TABLES = {
    rb"(?s)PK\x03\x04.{26}eigenlens\.json": "no table but a saved model; give it first to "
    "transform or monitor check, or open it with el.load",
    rb"ply\r?\nformat |(#.*\n)?VERSION .*\nFIELDS |LASF[^ -~]": "no table but a point cloud; "
    "use eigenlens cloud, or el.cloud.read",
}
_UNPACK = "an archive ({}); unpack it, and give the table in it"
_EXPORT = "{}, which is not read; export the table as CSV or Parquet"
_NOT_READ = {
    rb"7z\xbc\xaf": _UNPACK.format("7-Zip"),
    rb"Rar!\x1a": _UNPACK.format("RAR"),
    rb"(?s).{257}ustar": _UNPACK.format("tar"),
    rb"\x28\xb5\x2f\xfd": _UNPACK.format("Zstandard"),
    rb"SQLite format 3": _EXPORT.format("an SQLite database"),
    rb"(?s).{8}DUCK\x40": _EXPORT.format("a DuckDB database"),
    rb"\0\x01\0\0Standard (Jet|ACE)": _EXPORT.format("an Access database"),
    rb"%PDF-": _EXPORT.format("a PDF document"),
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)": _EXPORT.format("XML or HTML"),
    rb'(\xef\xbb\xbf)?\s*\[\s*(\{\s*"|\[)': _EXPORT.format("a JSON array"),
    rb"\x80[\x02-\x05][\x95c(\]}]": _EXPORT.format("a Python pickle"),
    rb"CDF[\x01\x02\x05]": _EXPORT.format("netCDF"),
    rb"Obj\x01": _EXPORT.format("Avro"),
    rb"FCS\d\.\d {4}": _EXPORT.format("flow cytometry's FCS"),
    rb"##TITLE=": _EXPORT.format("a JCAMP-DX spectrum"),
    rb"TDSm[^ -~]": _EXPORT.format("LabVIEW's TDMS"),
    rb"\x89PNG|\xff\xd8\xff|II\*\0|MM\0\*|GIF8[79]a": "an image, and no table; give a table's file",
}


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
        if isinstance(origin, str | os.PathLike) and os.fspath(origin) == "-":
            stream = sys.stdin.buffer
        elif isinstance(origin, str | os.PathLike):
            path = Path(origin)
            stream = stream if path.is_dir() else stack.enter_context(path.open("rb"))
        with file_errors(name):
            folder = path is not None and path.is_dir()
            yield Opened("10x", io.BytesIO(), path) if folder else _identified(stream, path, name)


def parquet_files(folder: Path) -> list[Path]:
    """The Parquet files in and below a folder, with part 2 before part 10."""

    def is_parquet(path: Path) -> bool:
        if not path.is_file() or any(x[0] in "._" for x in path.relative_to(folder).parts):
            return False
        with path.open("rb") as file:
            return path.suffix.lower() in PARQUET_SUFFIXES or file.read(4) == b"PAR1"

    paths = filter(is_parquet, folder.rglob("*"))
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda x: x[0].zfill(20), path.as_posix()))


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
    for signature, what in (_NO_TABLES | _NOT_READ if kind == "text" else _NO_TABLES).items():
        if re.match(signature, start):
            raise InputError(f"this is {what}")
    return Opened(_zipped(stream) if start[:2] == b"PK" and kind != "text" else kind, stream, path)


def _zipped(stream: IO[bytes]) -> str:
    """Workbooks and NumPy's archives are zip files."""
    with zipfile.ZipFile(stream) as archive:
        names = archive.namelist()
    stream.seek(0)
    if any(name.endswith(".npy") for name in names):
        return "npz"
    if not any(name.lower().startswith("xl/") or name == "content.xml" for name in names):
        raise InputError(f"this is {_UNPACK.format(f'zip, with {listed(names, 3)}')}")
    return "workbook"


def unpacked_size(path: Path) -> float:
    """The bytes in a file once it is unpacked, judging by its start."""
    size = path.stat().st_size
    with path.open("rb") as packed:
        start = packed.read(8)
        library = next((x for mark, x in _PACKINGS.items() if re.match(mark, start)), None)
        if library is None:
            return size
        packed.seek(0)
        estimate = len(library.open(packed).read(_SAMPLE_BYTES)) * size / packed.tell()
        packed.seek(-4, os.SEEK_END)  # gzip ends with the size, less any whole 4 GiB.
        return max(estimate, int.from_bytes(packed.read(), "little") * (library is gzip))


def _peek(stream: Any) -> tuple[bytes, Any]:
    if hasattr(stream, "peek"):
        return stream.peek(512)[:4096], stream
    data = stream.read()
    return data[:4096], io.BytesIO(data)
