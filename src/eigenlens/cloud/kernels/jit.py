"""How the kernels are compiled.

Numba checks its cache against a kernel's own file only. After editing a part that other files
inline, delete this package's ``__pycache__``.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Callers allocate every array, so the kernels do without Numba's reference counts, which are
# atomic and would be shared between threads.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_njit: Any = numba.njit  # Its annotations leave out some of these options.


def kernel(function: Function) -> Function:
    """Compile at the first call, and cache beside the package or in the user's cache folder."""
    try:
        return _njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Neither folder can be written, so each process compiles for itself.
        return _njit(**_OPTIONS)(function)


def inlined(function: Function) -> Function:
    """Compile a part of a kernel. Python cannot call it."""
    return _njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
