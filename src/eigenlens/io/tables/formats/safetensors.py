"""Files of safetensors, whose tensors stay in the file until they are sliced."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from eigenlens.core.errors import InputError, require
from eigenlens.core.typing import Array


class _Tensor:
    """As much of an HDF5 dataset's interface as the readers use."""

    def __init__(self, stored: Any) -> None:
        self._stored, self.shape = stored, tuple(stored.get_shape())
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        self.dtype = self[:1].dtype

    def __getitem__(self, place: Any) -> Array:
        cells: Array = self._stored[place]
        return cells.astype(np.float32) if cells.dtype.kind == "V" else cells  # Such as bfloat16.

    def __array__(self, *_: Any, **__: Any) -> Array:
        return self[:]


@contextmanager
def open_tensors(path: Path | None) -> Iterator[dict[str, Any]]:
    """Each tensor with an axis and some cells, under its name."""
    if path is None:
        raise InputError(
            "safetensors are read in place; unpack or save the file, and give its path"
        )
    require("ml_dtypes", "formats")  # Importing it teaches NumPy bfloat16.
    with require("safetensors", "formats").safe_open(path, "numpy") as file:
        stored = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
        yield {k: _Tensor(x) for k, x in stored.items() if min(x.get_shape(), default=0)}
