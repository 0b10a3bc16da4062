"""The part of a check's page that shows rejected objects on their photos."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from eigenlens.commands.image.measure import FOLDER, is_measured
from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.core.wording import counted, listed
from eigenlens.frames.table import Table
from eigenlens.image.objects import PHOTO, POSITION, placement
from eigenlens.image.photos import as_bytes, as_photos, resized, within
from eigenlens.plot.chart import Axis, Chart, Line, Picture
from eigenlens.plot.pictures import data_address
from eigenlens.plot.style import RED
from eigenlens.report.content import Column, Figure, Listing, Section

# A page has room for so many photos of so many pixels, and so many objects of this side.
_PHOTOS, _PHOTO_PIXELS, _OBJECTS, _SIDE = 8, 1_200_000, 600, 64
_MOST_KEPT = 20_000
# An outline or a crop is this many times as large as its object.
_MARGIN = 1.4
_TURN = np.r_[np.linspace(0, 2 * np.pi, 17), np.nan]
_FIGURE_WIDTH, _TALLEST = 1000, 800


@dataclass
class Rejects:
    """The worst measured objects of a check. Their photos are sought from ``folder``."""

    folder: Path = Path()
    _rows: pd.DataFrame = field(default_factory=pd.DataFrame)

    def add(self, table: Table, verdicts: pd.DataFrame) -> None:
        """Take the next rows, if they are measured objects."""
        if is_measured(table):
            where = table.labels.reindex(columns=[FOLDER, PHOTO, POSITION]).fillna("").astype(str)
            rows = pd.concat([verdicts, where.set_axis(verdicts.index)], axis=1)
            keep = (rows["verdict"] == "alarm") & rows[POSITION].map(placement).notna()
            self._rows = pd.concat([self._rows, rows[keep]]).nlargest(_MOST_KEPT, "score")

    def sections(self) -> list[Section]:
        """The photos with the most rejects, and a picture of each reject with its reason."""
        if self._rows.empty:
            return []
        by_photo = sorted(self._rows.groupby([FOLDER, PHOTO]), key=lambda x: -len(x[1]))
        figures: list[Figure] = []
        shown, lost = [], []
        for (folder, name), rows in by_photo[:_PHOTOS]:
            try:
                pixels = _load(self.folder / folder, name)
            except (InputError, OSError, LookupError):
                lost.append(name)
                continue
            places = np.array([placement(x) for x in rows[POSITION]], float)
            caption = f"{name}: {counted(len(rows), 'rejected object')}. Drag to zoom."
            figures.append(Figure(f"photo-{len(figures) + 1}", _outlined(pixels, places), caption))
            crops = [data_address(_crop(pixels, x)) for x in places[:_OBJECTS]]
            shown.append(rows.iloc[:_OBJECTS].assign(picture=crops))
        words = []
        if len(by_photo) > _PHOTOS:
            words.append(f"These are the {_PHOTOS} of {len(by_photo):,} photos with most rejects.")
        if lost:
            words.append(
                f"Not shown, because the photo is not where it was measured: {listed(lost)}."
            )
        listing = [_listing(pd.concat(shown).nlargest(_OBJECTS, "score"))] if shown else []
        return [Section("Rejected objects", [*words, *figures, *listing])]


def _load(folder: Path, name: str) -> Array:
    file = name if (folder / name).exists() else name.rpartition("#")[0]
    if not file:
        raise LookupError(name)
    pages = {photo.name: photo for photo in as_photos(folder / file).with_white().items}
    photo = pages[Path(name).name]
    return as_bytes(255 * photo.levels((photo.shape[0], photo.shape[1])))


def _outlined(pixels: Array, places: Array) -> Chart:
    height, width = pixels.shape[:2]
    x, y, length, across, angle = places.T[:, :, None]
    rings = _MARGIN / 2 * (length * np.cos(_TURN) + 1j * across * np.sin(_TURN))
    rings = (x + 1j * y + rings * np.exp(1j * np.radians(angle))).ravel()
    small = resized(pixels, within(pixels.shape, _PHOTO_PIXELS))
    marks = [Picture(small, -0.5, -0.5, width, height), Line(rings.real, rings.imag, colour=RED)]
    sides = Axis(range=(0, width), bare=True), Axis(range=(0, height), bare=True, reversed=True)
    return Chart(marks, *sides, equal=True, height=min(_FIGURE_WIDTH * height // width, _TALLEST))


def _crop(pixels: Array, place: Array) -> Array:
    x, y, length = place[:3]
    steps = np.linspace(-_MARGIN / 2, _MARGIN / 2, _SIDE) * max(length, _SIDE / 2)
    rows, columns = (
        np.clip(np.rint(middle + steps), 0, side - 1).astype(int)
        for middle, side in zip((y, x), pixels.shape, strict=False)
    )
    return pixels[np.ix_(rows, columns)]


def _listing(rows: pd.DataFrame) -> Listing:
    causes = zip(rows["cause_1"], rows["direction_1"].astype(object).fillna("unusual"), strict=True)
    columns = [
        Column("Object", np.array(rows.index.astype(str), object), "text"),
        Column("Picture", rows["picture"].to_numpy(object), "picture"),
        Column("Reason", np.array([f"{name} {way}" for name, way in causes], object), "text"),
        Column("Score", rows["score"].to_numpy(float)),
    ]
    return Listing("rejected-objects", columns, caption="Worst first. verdicts.csv has them all.")
