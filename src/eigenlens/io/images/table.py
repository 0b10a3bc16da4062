"""Pictures as a table with a column for each pixel, read whole or a block at a time."""

import math
import re
from dataclasses import replace
from typing import Any

import pandas as pd

from eigenlens.core.errors import InputError
from eigenlens.core.memory import memory_limit
from eigenlens.frames.options import Options
from eigenlens.frames.pixels import picture_shape, pixel_names
from eigenlens.frames.table import Table
from eigenlens.image.photos import Size, as_photos
from eigenlens.image.stack import TABLE_PIXELS, checked_size, common_shape, resize_notes, stacked
from eigenlens.io.tables.formats.reader import Reader
from eigenlens.io.tables.layout.blocks import ParsedBlock, block_table, matrix_block, matrix_layout
from eigenlens.io.tables.scan.table import ScannedTable
from eigenlens.sources.containers.stored import block_rows

# Pictures are streamed if they would take more than this share of the memory, or this many bytes.
_MEMORY_SHARE, _MOST_BYTES = 1 / 16, 2**30


class PictureReader(Reader):
    """Decodes the pictures of each block when it is read. Levels run from 0 to 255."""

    def __init__(self, source: Any, options: Options) -> None:
        self.photos = as_photos(source).readable()
        expected = picture_shape(options.features or ())
        self.shape = expected or common_shape(self.photos, _size(options), TABLE_PIXELS)
        pixels = pd.DataFrame(index=pixel_names(self.shape))
        resized = resize_notes(self.photos, self.shape)
        if resized and not (expected or options.image_size):
            resized = [f"{resized[0]} --image-size WIDTHxHEIGHT sets another size."]
        layout = matrix_layout(self.photos.labels, pixels, options)
        self.layout = replace(layout, notes=(*self.photos.notes, *resized))
        count, step = len(self.photos.items), block_rows((1, len(pixels)), 8 * len(pixels))
        self.chunks = [slice(start, min(start + step, count)) for start in range(0, count, step)]
        self.counts = [span.stop - span.start for span in self.chunks]

    @property
    def is_large(self) -> bool:
        """Whether the pictures had better be streamed."""
        size = 8 * len(self.photos.items) * math.prod(self.shape)
        return size > min(_MEMORY_SHARE * memory_limit(), _MOST_BYTES)

    def whole(self) -> Table:
        """All the pictures."""
        pixels = stacked(self.photos.items, self.shape, float, f"Reading {self.photos.name}")
        table = block_table(matrix_block(pixels.reshape(len(pixels), -1)), self.layout)
        table.values.attrs["rate"] = self.photos.rate
        return replace(table, name=self.photos.name, notes=self.layout.notes)

    def rows(self, chunk: slice) -> ParsedBlock:
        pixels = stacked(self.photos.items[chunk], self.shape, float)
        return matrix_block(pixels.reshape(len(pixels), -1), chunk.start)


def pixel_rows(source: Any, features: Any = None) -> Any:
    """What an estimator takes in place of files: a frame, or a scan if they are large."""
    reader = PictureReader(source, Options.of({"features": features and list(features)}))
    if reader.is_large:
        return ScannedTable(reader, reader.photos.name)
    return reader.whole().values


def _size(options: Options) -> Size | None:
    if options.image_size is None:
        return None
    if not (sides := re.fullmatch(r"(\d+)(?:[x×](\d+))?", str(options.image_size))):
        raise InputError(
            f'--image-size got "{options.image_size}"; write WIDTHxHEIGHT, as in 96x64'
        )
    return checked_size((int(sides[2] or sides[1]), int(sides[1])))
