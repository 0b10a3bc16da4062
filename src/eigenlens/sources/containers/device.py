"""PyTorch tensors and CuPy arrays. The engine's products run where the array is.

They run in float64, which no reduced-precision mode touches: neither TF32 nor autocast.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from eigenlens.core.devices import cast, device_library, namespace, to_device, to_host
from eigenlens.core.errors import InputTypeError
from eigenlens.core.typing import Array
from eigenlens.sources import tiles
from eigenlens.sources.checks import checked
from eigenlens.sources.source import Access, Merge, Shape, Source, TileMap, ignore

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
        xp, kind = namespace(values), "cuda"
        if device_library(values) == "torch":
            if str(values.layout) != "torch.strided":
                raise InputTypeError(
                    f"the tensor has the layout {values.layout}; pass X.to_dense(), "
                    "or a SciPy sparse matrix"
                )
            values, kind = values.detach(), values.device.type
        if xp.isdtype(values.dtype, "bool"):
            values = values.view(xp.uint8)  # PyTorch does no arithmetic on booleans.
        single = xp.isdtype(values.dtype, "real floating") and values.dtype != xp.float64
        stored, double = np.dtype(np.float32 if single else float), kind not in _WITHOUT_FLOAT64
        access = Access(speed=_GPU_SPEED if double and kind != "cpu" else 1, double=double)
        super().__init__(tuple(values.shape), stored, values=values, kind=kind, access=access)

    @property
    def native(self) -> Source:
        return self._as(_OnDevice) if self.access.double and not self.missing else self

    def read(self, rows: slice) -> Array:
        return self._fetched(self.values[rows])

    def read_columns(self, columns: slice) -> Array:
        return self._fetched(self.values[:, columns])

    def map_to_output(self, work: TileMap, shape: Shape, dtype: Any, tile_size: int) -> Any:
        dtype = dtype if self.access.double else np.float32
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

    def put(self, values: Array) -> Any:
        return to_device(super().put(values), self.values)

    def map_to_output(self, work: TileMap, shape: Shape, dtype: Any, tile_size: int) -> Any:
        xp, size = namespace(self.values), (self.shape[0], *shape)
        out = xp.empty(size, dtype=getattr(xp, np.dtype(dtype).name), device=self.values.device)

        def fill(rows: slice) -> None:
            out[rows] = work(self.values[rows])

        self._walk(fill, 0, tile_size, ignore)
        if not xp.isfinite(out).all():
            checked(to_host(out), self._as(DeviceSource))
        return out

    def _fetched(self, cells: Any) -> Any:
        return cells

    def _walk(self, work: Callable[[slice], Any], axis: int, tile_size: int, merge: Merge) -> Any:
        size = _CPU_TILE_BYTES if self.kind == "cpu" else _GPU_TILE_BYTES
        step = max(tile_size, size // (8 * self.shape[1 - axis]))
        return to_host(reduce(merge, map(work, tiles.spans(self.shape[axis], step))))
