"""Type aliases shared by all layers."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

#: Rows by columns, in any container that ``open_source`` accepts.
Data: TypeAlias = Any

#: A piece of the data in memory: a NumPy array or a SciPy CSR array.
Tile: TypeAlias = Any
