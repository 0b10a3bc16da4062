"""Pictures as a table with a column for each pixel, read whole or a block at a time."""

import math
import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.errors import InputError
from eigenlens.core.memory import memory_limit
from eigenlens.core.typing import Array
from eigenlens.frames.options import Options
from eigenlens.frames.pixels import picture_shape, pixel_names
from eigenlens.frames.table import Table, matrix_frame
from eigenlens.image.photos import Size, as_photos
from eigenlens.image.stack import TABLE_PIXELS, checked_size, common_shape, resize_notes, stacked
from eigenlens.io.tables.layout.rows import ParsedBlock
from eigenlens.io.tables.scan.blocks import Stamps
from eigenlens.io.tables.scan.matrix import MatrixReader
from eigenlens.io.tables.scan.table import ScannedTable
from eigenlens.sources.containers.stored import PARSED, block_rows

# Pictures are streamed if they would take more than this share of the memory, or this many bytes.
_MEMORY_SHARE, _MOST_BYTES = 1 / 16, 2**30


class PictureReader(MatrixReader):
    """Decodes the pictures of each block when it is read. Levels run from 0 to 255."""

    cost = PARSED

    def __init__(self, source: Any, options: Options) -> None:
        self.options, self.photos = options, as_photos(source).readable()
        expected = picture_shape(options.features or ())
        self.shape = expected or common_shape(self.photos, _size(options), TABLE_PIXELS)
        self.names = tuple(pixel_names(self.shape))
        resized = resize_notes(self.photos, self.shape)
        if resized and not (expected or options.image_size):
            resized = [f"{resized[0]} --image-size WIDTHxHEIGHT sets another size."]
        self.notes = (*self.photos.notes, *resized)
        count, step = len(self.photos.items), block_rows((1, len(self.names)), 8 * len(self.names))
        self.chunks = [slice(start, min(start + step, count)) for start in range(0, count, step)]
        self.counts = [span.stop - span.start for span in self.chunks]
        self.blank = self._table(np.empty((0, len(self.names))))

    @property
    def is_large(self) -> bool:
        """Whether the pictures had better be streamed."""
        size = 8 * len(self.photos.items) * math.prod(self.shape)
        return size > min(_MEMORY_SHARE * memory_limit(), _MOST_BYTES)

    def whole(self) -> Table:
        """All the pictures."""
        pixels = stacked(self.photos.items, self.shape, float, f"Reading {self.photos.name}")
        return replace(self._table(pixels.reshape(len(pixels), -1)), notes=self.notes)

    def read(self, chunk: slice, columns: slice = slice(None)) -> ParsedBlock:
        pixels = stacked(self.photos.items[chunk], self.shape, float)
        lines = np.arange(chunk.start + 1, chunk.stop + 1)
        return ParsedBlock(pixels.reshape(len(pixels), -1)[:, columns], [], lines)

    def rows(self, lines: Any) -> pd.DataFrame:
        return self.photos.labels.iloc[lines - 1]

    def _table(self, numbers: Array) -> Table:
        labels = self.photos.labels.iloc[: len(numbers)]
        values = matrix_frame(numbers, labels.index, list(self.names))
        values.attrs["rate"] = self.photos.rate
        return Table(values, labels, name=self.photos.name)


def pixel_rows(source: Any, features: Any = None) -> Any:
    """What an estimator takes in place of files: a frame, or a scan if they are large."""
    reader = PictureReader(source, Options.of({"features": features and list(features)}))
    if reader.is_large:
        return ScannedTable(reader, reader.photos.name, Stamps())
    return reader.whole().values


def _size(options: Options) -> Size | None:
    if options.image_size is None:
        return None
    if not (sides := re.fullmatch(r"(\d+)(?:[x×](\d+))?", str(options.image_size))):
        raise InputError(
            f'--image-size got "{options.image_size}"; write WIDTHxHEIGHT, as in 96x64'
        )
    return checked_size((int(sides[2] or sides[1]), int(sides[1])))
