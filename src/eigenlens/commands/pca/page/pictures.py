"""What an analysis adds when the rows of its table are pictures."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.commands.pca.page.exhibit import Exhibit
from eigenlens.core.typing import Array
from eigenlens.image.photos import as_bytes, resized, within
from eigenlens.io.images.video import USUAL_RATE, write_video
from eigenlens.plot.pictures import data_address, gallery, signed
from eigenlens.report.content import Column, Figure, Section

_COMPONENTS, _ACROSS, _EXAMPLES, _COUNTS = 17, 6, 4, 5
_FIGURE_PIXELS = 160**2
# Thumbnails have at most the first number of pixels each, and the second together. Fewer than the
# third would show nothing, so then only the most unusual samples have one.
_THUMBNAIL_PIXELS, _ALL_PIXELS, _FEWEST_PIXELS = 96**2, 4_000_000, 40**2
_SHOWN_FRAMES = 3


def picture_section(page: Exhibit, shape: tuple[int, ...]) -> Section | None:
    """The components as pictures, and some pictures rebuilt from more and more of them."""
    blocks, shown = [], _Greys(page.values, shape)
    if page.loadings is not None and len(page.loadings) == math.prod(shape):
        pictures = {"Mean": shown(page.values.mean().to_numpy())}
        for place, name in enumerate(page.loadings.columns[: min(page.kept, _COMPONENTS)]):
            component = signed(page.loadings[name].to_numpy().reshape(shape))
            pictures[f"{name} ({page.shares[place]:.1%})"] = _small(component, _FIGURE_PIXELS)
        key = "lighter" if len(shape) == 3 else "red"
        caption = f"A high score brightens the mean picture where the component is {key}."
        blocks.append(Figure("component-pictures", gallery(pictures.items(), _ACROSS), caption))
    if page.settings.method in ("pca", "robust", "resistant") and not page.settings.adjust:
        blocks.append(_reconstructions(page, shown))
    return Section("Components as pictures", blocks) if blocks else None


def thumbnails(page: Exhibit, shape: tuple[int, ...]) -> Column:
    """A small picture of each sample."""
    first = np.argsort(~np.isin(page.rows, page.flagged), kind="stable")
    first = first[: _ALL_PIXELS // _FEWEST_PIXELS]
    pixels, shown = min(_THUMBNAIL_PIXELS, _ALL_PIXELS // len(first)), _Greys(page.values, shape)
    cells, addresses = page.values.to_numpy(), np.full(len(page.rows), "", object)
    addresses[first] = [data_address(shown(cells[row], pixels)) for row in page.rows[first]]
    return Column("Picture", addresses, "picture")


class _Greys:
    """Turns a row into bytes, on the scale of the whole table."""

    def __init__(self, values: pd.DataFrame, shape: tuple[int, ...]) -> None:
        cells = values.to_numpy()
        self.shape, self.low = shape, min(float(np.nanmin(cells)), 0)
        self.step = (float(np.nanmax(cells)) - self.low) / 255 or 1

    def __call__(self, row: Array, most: int = _FIGURE_PIXELS) -> Array:
        levels = np.nan_to_num((row - self.low) / self.step)
        return _small(as_bytes(levels).reshape(self.shape), most)


def _small(pixels: Array, most: int) -> Array:
    return resized(pixels, within(pixels.shape, most))


def _reconstructions(page: Exhibit, shown: _Greys) -> Figure:
    rows = np.unique(np.linspace(0, len(page.values) - 1, _EXAMPLES).astype(int))
    counts = np.unique(np.geomspace(1, page.kept, _COUNTS).round().astype(int))
    scores, pictures = page.scores.to_numpy()[rows, : page.kept], []
    rebuilt = [page.model.inverse_transform(scores * (np.arange(page.kept) < k)) for k in counts]
    for place, row in enumerate(rows):
        pictures.append((str(page.values.index[row]), shown(page.values.iloc[row].to_numpy())))
        for k, each in zip(counts, rebuilt, strict=True):
            pictures.append((f"k = {k}", shown(np.asarray(each)[place])))
    caption = "Some pictures, and what the first k components keep of them."
    return Figure("reconstructions", gallery(pictures, len(counts) + 1), caption)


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
            pictures[f"Frame {name}"] = frame(values.iloc[row].to_numpy())
            pictures[f"Background of {name}"] = frame(low_rank[row])
            pictures[f"Foreground of {name}"] = frame(sparse[row])
        caption = "The busiest frame of each third. The two .mp4 files have them all."
        figure = Figure("parts", gallery(pictures.items(), 3), caption)
        return Section("Background and foreground", [figure])

    parts = {"background.mp4": low_rank, "foreground.mp4": sparse}
    return section, {name: partial(write, rows) for name, rows in parts.items()}
