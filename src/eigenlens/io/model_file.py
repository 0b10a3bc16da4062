"""Saving and loading fitted models: an ``.npz`` of plain arrays with a JSON description."""

import json
import math
import os
import zipfile
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from eigenlens import __version__
from eigenlens.core.atomic import atomic_path
from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.io.model_codec import decode, encode

FORMAT_VERSION = 1
_DESCRIPTION = "eigenlens.json"

# What a damaged archive or description can raise, from zipfile, json, NumPy or the decoder.
_DAMAGE = (
    zipfile.BadZipFile,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TokenError,
    TypeError,
    ValueError,
)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to ``path``, whole or not at all. No pickle is involved."""
    arrays: dict[str, Array] = {}
    tree = encode(model, "", arrays)
    if not any(name.endswith("_") for name in getattr(model, "__dict__", ())):
        raise InputError(f"this {type(model).__name__} is not a fitted model; call fit first")
    description = {"format_version": FORMAT_VERSION, "written_by": __version__, "model": tree}
    with atomic_path(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        # A bare ZipInfo carries a fixed date, so equal models give equal bytes.
        archive.writestr(zipfile.ZipInfo(_DESCRIPTION), json.dumps(description))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, (2, 0), allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that ``save`` wrote. Loading runs no code from the file."""
    if (inside := Path(path, "model.npz")).is_file():
        raise InputError(f"{path} is a folder of results; the model is {inside}")
    with Path(path).open("rb") as file:
        if file.read(2) != b"PK":
            raise InputError(
                f"{path} is not an eigenlens model; give a file that analyze, monitor fit or "
                "el.save wrote. On the command line the model comes before the table"
            )
        try:
            return _read(zipfile.ZipFile(file), os.fstat(file.fileno()).st_size, path)
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(
                f"{path} is damaged or is not an eigenlens model ({error}); "
                "restore it from a copy, or fit and save the model again"
            ) from error


def _read(archive: zipfile.ZipFile, size: int, path: object) -> Any:
    # Nothing is compressed, so no member can honestly claim more than the file's size.
    members = archive.infolist()
    if any(m.compress_type != zipfile.ZIP_STORED for m in members):
        raise ValueError("it is compressed")
    if sum(member.file_size for member in members) > size:
        raise ValueError("it claims more data than it holds")
    description = json.loads(archive.read(_DESCRIPTION))
    if description["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has model format {description['format_version']} and this eigenlens reads "
            f"up to {FORMAT_VERSION}; upgrade to eigenlens {description['written_by']} or later"
        )
    unread = {member.filename: member for member in members}
    model = decode(description["model"], lambda name: _array(archive, unread.pop(f"{name}.npy")))
    if not hasattr(model, "get_params"):
        raise ValueError("it holds no estimator")
    return model


def _array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    with archive.open(member) as stream:
        np.lib.format.read_magic(stream)
        shape, _, dtype = np.lib.format.read_array_header_2_0(stream)
        if stream.tell() + math.prod(shape) * dtype.itemsize != member.file_size:
            raise ValueError(f"{member.filename} claims a shape of {shape}")
        stream.seek(0)
        return np.lib.format.read_array(stream, allow_pickle=False)
