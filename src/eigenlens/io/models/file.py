"""Saving and loading fitted models: an ``.npz`` of plain arrays with a JSON description."""

import io
import json
import math
import os
import struct
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from eigenlens import __version__
from eigenlens.core.atomic import atomic_path
from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.io.models.codec import decode, encode
from eigenlens.io.models.migration import from_format_1, with_baselines

FORMAT_VERSION = 2
_DESCRIPTION = "eigenlens.json"
# A member's local header ends with the lengths of the name and the extra field that follow it.
_LOCAL_HEADER = struct.Struct("<26xHH")
# The longest header of an array that NumPy reads.
_NPY_HEADER_BYTES = 10_012

# What a damaged archive or description can raise, from zipfile, json, NumPy or the decoder.
_DAMAGE = (
    zipfile.BadZipFile,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    struct.error,
    SyntaxError,
    TokenError,
    TypeError,
    ValueError,
)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to ``path``, whole or not at all. No pickle is involved.

    Parameters
    ----------
    model : fitted eigenlens estimator
    path : str or path

    Examples
    --------
    >>> import numpy as np
    >>> from tempfile import TemporaryDirectory
    >>> import eigenlens as el
    >>> model = el.PCA(1).fit([[0.0, 0.0], [1.0, 2.0], [2.0, 4.0]])
    >>> with TemporaryDirectory() as folder:
    ...     el.save(model, f"{folder}/model.npz")
    ...     with np.load(f"{folder}/model.npz") as arrays:
    ...         arrays["coefficients_"].round(3)
    array([[0.447, 0.894]])
    """
    arrays: dict[str, Array] = {}
    tree = encode(model, "", arrays)
    if not (isinstance(tree, dict) and tree.get("state")):
        raise InputError(f"this {type(model).__name__} is not a fitted model; call fit first")
    description = {"format_version": FORMAT_VERSION, "written_by": __version__, "model": tree}
    with atomic_path(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        # A bare ZipInfo carries a fixed date, so equal models give equal bytes.
        archive.writestr(zipfile.ZipInfo(_DESCRIPTION), json.dumps(description))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, (2, 0), allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that ``save`` wrote. Loading runs no code from the file.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    fitted estimator

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> import eigenlens as el
    >>> model = el.PCA(1).fit([[0.0, 0.0], [1.0, 2.0], [2.0, 4.0]])
    >>> with TemporaryDirectory() as folder:
    ...     el.save(model, f"{folder}/model.npz")
    ...     el.load(f"{folder}/model.npz").explained_variance_
    array([5.])
    """
    if (inside := Path(path, "model.npz")).is_file():
        raise InputError(f"{path} is a folder of results; the model is {inside}")
    with Path(path).open("rb") as file:
        if file.read(2) != b"PK":
            raise InputError(
                f"{path} is not an eigenlens model; give a file that analyze, monitor fit or "
                "el.save wrote. On the command line the model comes before the table"
            )
        try:
            return _read(file, path)
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(
                f"{path} is damaged or is not an eigenlens model ({error}); "
                "restore it from a copy, or fit and save the model again"
            ) from error


def _read(file: io.BufferedReader, path: object) -> Any:
    archive, size = zipfile.ZipFile(file), os.fstat(file.fileno()).st_size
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
    tree = description["model"]
    if description["format_version"] == 1:
        tree = from_format_1(tree)
    model = decode(with_baselines(tree), lambda name: _array(file, unread.pop(f"{name}.npy")))
    if not hasattr(model, "get_params"):
        raise ValueError("it holds no estimator")
    return model


def _array(file: io.BufferedReader, member: zipfile.ZipInfo) -> Array:
    """The member is read straight into the array's memory; ``zipfile`` would copy it twice."""
    file.seek(member.header_offset)
    file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), os.SEEK_CUR)
    data = np.empty(member.file_size, np.uint8)
    if file.readinto(data.data) != len(data) or zlib.crc32(data.data) != member.CRC:
        raise ValueError(f"{member.filename} does not match its checksum")
    header = io.BytesIO(data[:_NPY_HEADER_BYTES].data)
    np.lib.format.read_magic(header)
    shape, fortran, dtype = np.lib.format.read_array_header_2_0(header)
    if dtype.hasobject or header.tell() + math.prod(shape) * dtype.itemsize != len(data):
        raise ValueError(f"{member.filename} claims {dtype} in a shape of {shape}")
    return np.ndarray(shape, dtype, data, header.tell(), order="F" if fortran else "C")
