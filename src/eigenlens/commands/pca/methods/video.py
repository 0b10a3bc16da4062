"""The two parts of robust PCA as video, where the rows are pictures."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.typing import Array
from eigenlens.image.photos import as_bytes
from eigenlens.io.images.video import USUAL_RATE, write_video
from eigenlens.plot.pictures import gallery
from eigenlens.report.content import Figure, Section

_SHOWN_FRAMES = 3


def as_video(
    values: pd.DataFrame, low_rank: Array, sparse: Array, shape: tuple[int, ...]
) -> tuple[Callable[[], Section], dict[str, Any]]:
    """What makes a section of a few frames, and what writes each video, by its file's name.

    The background is the low-rank part, and the foreground the size of the sparse part.
    """
    top = np.nanmax(values.to_numpy())
    gain = 255 / top if top > 255 or 0 < top <= 1 else 1

    def frame(row: Array) -> Array:
        return as_bytes(gain * np.abs(np.nan_to_num(row))).reshape(shape)

    def write(rows: Array, path: Path) -> None:
        write_video(map(frame, rows), path, values.attrs.get("rate") or USUAL_RATE)

    def section() -> Section:
        busy, pictures = np.array([np.abs(row).sum() for row in sparse]), {}
        for third in np.array_split(np.arange(len(busy)), min(_SHOWN_FRAMES, len(busy))):
            name = values.index[row := third[busy[third].argmax()]]
            pictures[str(name)] = frame(values.iloc[row].to_numpy())
            pictures[f"Background of {name}"] = frame(low_rank[row])
            pictures[f"Foreground of {name}"] = frame(sparse[row])
        caption = "The busiest frame of each third. The two .mp4 files have them all."
        figure = Figure("parts", gallery(pictures, 3), caption)
        return Section("Background and foreground", [figure])

    parts = {"background.mp4": low_rank, "foreground.mp4": sparse}
    return section, {name: partial(write, rows) for name, rows in parts.items()}
