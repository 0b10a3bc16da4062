"""The two parts of robust PCA as video, where the rows are pictures."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from eigenlens.core.typing import Array
from eigenlens.frames.pixels import picture_shape
from eigenlens.image.photos import as_bytes
from eigenlens.io.images.video import USUAL_RATE, write_video
from eigenlens.plot.pictures import gallery
from eigenlens.report.content import Figure, Section

_SHOWN_FRAMES = 3


class Parts:
    """The background is the low-rank part, and the foreground the size of the sparse part."""

    def __init__(self, values: pd.DataFrame, low_rank: Array, sparse: Array) -> None:
        self.values, self.low_rank, self.sparse = values, low_rank, sparse
        self.shape = picture_shape(values.columns) or ()
        top = np.nanmax(values.to_numpy())
        self.gain = 255 / top if top > 255 or 0 < top <= 1 else 1

    def writers(self) -> dict[str, Callable[[Path], None]]:
        """What writes each video, by its file's name."""
        return {
            "background.mp4": partial(self._write, self.low_rank),
            "foreground.mp4": partial(self._write, self.sparse),
        }

    def section(self) -> Section:
        """A few frames, each beside its two parts."""
        busy = np.array([np.abs(row).sum() for row in self.sparse])
        thirds = np.array_split(np.arange(len(busy)), min(_SHOWN_FRAMES, len(busy)))
        pictures: dict[str, Array] = {}
        for row in (third[busy[third].argmax()] for third in thirds):
            name = self.values.index[row]
            parts = [self.values.iloc[row].to_numpy(), self.low_rank[row], self.sparse[row]]
            titles = str(name), f"Background of {name}", f"Foreground of {name}"
            pictures |= dict(zip(titles, self._frames(parts), strict=True))
        caption = (
            "The busiest frame of each third. background.mp4 and foreground.mp4 have them all."
        )
        return Section(
            "Background and foreground", [Figure("parts", gallery(pictures, 3), caption)]
        )

    def _frames(self, rows: Array | list[Array]) -> Iterator[Array]:
        return (as_bytes(self.gain * np.abs(np.nan_to_num(x))).reshape(self.shape) for x in rows)

    def _write(self, rows: Array, path: Path) -> None:
        write_video(self._frames(rows), path, self.values.attrs.get("rate") or USUAL_RATE)
