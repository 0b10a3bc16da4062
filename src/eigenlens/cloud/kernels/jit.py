"""How the kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Callers allocate every array, so the kernels do without Numba's reference counts, which are
# atomic and would be shared between threads.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}


def kernel(function: Function) -> Function:
    """Compile at the first call, and cache beside the package or in the user's cache folder."""
    try:
        return numba.njit(cache=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    except RuntimeError:  # Neither folder can be written, so each process compiles for itself.
        return numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function)


def inlined(function: Function) -> Function:
    """Compile a part of a kernel. Python cannot call it."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(**options, **_OPTIONS)(function)
