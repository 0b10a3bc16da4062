"""Arrays that are not NumPy's: PyTorch tensors and CuPy arrays, through array-api-compat."""

import sys
from typing import Any

import numpy as np

from eigenlens.core.errors import require
from eigenlens.core.typing import Array

_ARRAY_TYPES = {"torch": "Tensor", "cupy": "ndarray"}


def device_library(values: Any) -> str | None:
    """``"torch"``, ``"cupy"`` or None, without importing either."""
    if not isinstance(values, np.ndarray):
        for library, kind in _ARRAY_TYPES.items():
            if isinstance(values, getattr(sys.modules.get(library), kind, ())):
                return library
    return None


def namespace(tile: Any) -> Any:
    if device_library(tile) is None:
        return np
    return require("array_api_compat", "torch").array_namespace(tile)


def to_device_like(values: Array, tile: Any) -> Any:
    """NumPy ``values`` on the device of ``tile``, in its type."""
    return cast(to_device(values, tile) if device_library(tile) else values, tile.dtype)


def cast(tile: Any, dtype: Any) -> Any:
    """The tile in another type, which may be NumPy's. It is copied only if that differs."""
    if device_library(tile) is None:
        return tile.astype(dtype, copy=False)
    xp = namespace(tile)
    dtype = getattr(xp, dtype.name) if isinstance(dtype, np.dtype) else dtype
    return xp.astype(tile, dtype, copy=False)


def to_device(values: Array, like: Any) -> Any:
    """NumPy ``values`` as the kind of array that ``like`` is, on its device."""
    return namespace(like).asarray(np.require(values, requirements=["C", "W"]), device=like.device)


def to_host(values: Any) -> Any:
    """An array, or a tuple of them, in NumPy. Anything else is returned as it is."""
    if isinstance(values, tuple):
        return tuple(map(to_host, values))
    library = device_library(values)
    if library is None:
        return values
    if library != "torch":
        return values.get()
    # NumPy has no bfloat16.
    return (values.float() if str(values.dtype) == "torch.bfloat16" else values).numpy(force=True)
