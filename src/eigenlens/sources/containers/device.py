"""PyTorch tensors and CuPy arrays. The engine's products run where the array is.

They run in float64, which no reduced-precision mode touches: neither TF32 nor autocast.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from eigenlens.core.devices import cast, device_library, namespace, to_device, to_host
from eigenlens.core.errors import InputTypeError
from eigenlens.core.typing import Array, Tile
from eigenlens.sources import tiles
from eigenlens.sources.checks import checked
from eigenlens.sources.source import IN_MEMORY, Access, Result, Source

# The float64 bytes of a tile: enough to keep a GPU busy between launches, or to stay in cache.
_GPU_TILE_BYTES, _CPU_TILE_BYTES = 2**29, 2**23
# Between a desktop card, slow in float64, and a data-centre one.
_GPU_SPEED = 100
_WITHOUT_FLOAT64 = ("mps",)


class DeviceSource(Source):
    """Tiles are copied to NumPy one at a time, for code that knows nothing else; see ``native``."""

    values: Any
    kind: str

    def __init__(self, values: Any) -> None:
        xp = namespace(values)
        if xp.isdtype(values.dtype, "complex floating"):
            raise InputTypeError("Complex data not supported; pass its real and imaginary parts")
        kind = "cuda"
        if device_library(values) == "torch":
            if str(values.layout) != "torch.strided":
                raise InputTypeError(
                    f"the tensor has the layout {values.layout}; pass X.to_dense(), "
                    "or a SciPy sparse matrix"
                )
            values, kind = values.detach(), values.device.type
        if xp.isdtype(values.dtype, "bool"):
            values = values.view(xp.uint8)  # PyTorch does no arithmetic on booleans.
        floating = xp.isdtype(values.dtype, "real floating")
        single = floating and values.dtype != xp.float64
        rows, columns = values.shape
        stored = np.dtype(np.float32 if single else np.float64)
        access = IN_MEMORY
        if kind not in _WITHOUT_FLOAT64:
            access = Access(speed=1 if kind == "cpu" else _GPU_SPEED, double=True)
        super().__init__((rows, columns), stored, values=values, kind=kind, access=access)

    @property
    def native(self) -> Source:
        if self.missing or self.kind in _WITHOUT_FLOAT64:
            return self
        return self._as(_OnDevice)

    def read(self, rows: slice) -> Array:
        return self._fetched(self.values[rows])

    def read_columns(self, columns: slice) -> Array:
        return self._fetched(self.values[:, columns])

    def map_to_output(
        self, work: Callable[[Tile], Any], shape: tuple[int, ...], dtype: Any, tile_size: int
    ) -> Any:
        dtype = np.float32 if self.kind in _WITHOUT_FLOAT64 else dtype
        return to_device(super().map_to_output(work, shape, dtype, tile_size), self.values)

    def _as(self, kind: type["DeviceSource"]) -> Source:
        view = object.__new__(kind)
        vars(view).update(vars(self.in_float64()))
        return view

    def _fetched(self, cells: Any) -> Any:
        # NumPy has no bfloat16, and is slow in float16.
        return to_host(cast(cells, self.precision) if self.precision == np.float32 else cells)


class _OnDevice(DeviceSource):
    """The same data in large tiles that stay on the device. Only sums and results leave it."""

    @property
    def native(self) -> Source:
        return self

    def put(self, values: Array) -> Any:
        return to_device(super().put(values), self.values)

    def reduce_tiles(
        self,
        work: Callable[[Tile, slice], Result],
        tile_size: int,
        merge: Callable[[Any, Any], Any] = tiles.add,
    ) -> Result:
        results = (work(self.values[rows], rows) for rows in self._cuts(0, tile_size))
        return to_host(reduce(merge, results))

    def reduce_columns(self, work: Callable[[Array, slice], Array], tile_size: int) -> Array:
        read = self._column_reader()
        return to_host(
            reduce(tiles.add, (work(read(part), part) for part in self._cuts(1, tile_size)))
        )

    def each_columns(self, work: Callable[[Array, slice], object], tile_size: int) -> None:
        read = self._column_reader()
        for columns in self._cuts(1, tile_size):
            work(read(columns), columns)

    def map(
        self, work: Callable[[Tile, slice], Any], shape: tuple[int, ...], dtype: Any, tile_size: int
    ) -> Array:
        return to_host(self._stacked(work, shape, dtype, tile_size))

    def map_to_output(
        self, work: Callable[[Tile], Any], shape: tuple[int, ...], dtype: Any, tile_size: int
    ) -> Any:
        out = self._stacked(lambda tile, _: work(tile), shape, dtype, tile_size)
        if not namespace(out).isfinite(out).all():
            checked(to_host(out), self._as(DeviceSource))
        return out

    def _fetched(self, cells: Any) -> Any:
        return cells

    def _stacked(
        self, work: Callable[[Tile, slice], Any], shape: tuple[int, ...], dtype: Any, tile_size: int
    ) -> Any:
        xp, size = namespace(self.values), (self.shape[0], *shape)
        out = xp.empty(size, dtype=getattr(xp, np.dtype(dtype).name), device=self.values.device)
        for rows in self._cuts(0, tile_size):
            out[rows] = work(self.values[rows], rows)
        return out

    def _cuts(self, axis: int, least: int) -> list[slice]:
        size = _CPU_TILE_BYTES if self.kind == "cpu" else _GPU_TILE_BYTES
        length, tile_size = self.shape[axis], max(least, size // (8 * self.shape[1 - axis]))
        return [
            slice(start, min(start + tile_size, length)) for start in range(0, length, tile_size)
        ]
