"""The table of measured objects: writing it, and what a monitor should know about it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.wording import counted, listed
from eigenlens.frames.table import Table
from eigenlens.image.objects import PHOTO, POSITION, measure, placement
from eigenlens.io.tables.csv_writer import write_csv
from eigenlens.monitor.folds import FEWEST_GROUPS
from eigenlens.report.content import Finding, Grid, Report

#: The label that leads from the table's folder to its photos.
FOLDER = "folder"

_SHOWN_PHOTOS = 20
# A column follows the camera and the light when the photos differ by this share of its variance,
# beyond chance. From this many photos on, the monitor can learn that spread as well.
_PHOTO_SHARE, _ENOUGH_PHOTOS = 0.1, 20
# An object this much longer than wide becomes rounder when it breaks.
_ELONGATED = 2.0


@dataclass(frozen=True, eq=False)
class MonitorPlan:
    """A table, the label by which its rows are held out, and the sides that may alarm."""

    table: Any
    groups: str | None
    sides: dict[str, str] | None


def write_measurements(sources: Sequence[Path], out: Path, scale: float, touching: str) -> Report:
    """Measure the photos, write the table, and count what was set aside."""
    table = measure(sources[0] if len(sources) == 1 else sources, scale=scale, touching=touching)
    folders = [path.absolute() if path.is_dir() else path.absolute().parent for path in sources]
    root = Path(os.path.commonpath([os.path.normpath(x) for x in folders])).resolve()
    home = out.resolve().parent
    folder = Path(os.path.relpath(root, home)) if root.drive == home.drive else root
    write_csv(table.labels.assign(**{FOLDER: f"{folder.as_posix()}/"}).join(table.values), out)
    counts = table.values.attrs["counts"]
    totals = pd.DataFrame(counts).sum(axis=1).to_dict()
    rows = [(name, *photo.values()) for name, photo in counts.items()][:_SHOWN_PHOTOS]
    caption = f"The first {len(rows)} photos; --json lists all" * (len(rows) < len(counts))
    findings = []
    if totals["touching"] > totals["measured"]:
        text = (
            "Most objects seem to touch others and were not measured; spread them out more, or, "
            "if they lie apart and are not convex, give --touching none."
        )
        findings.append(Finding("touching", text, "caution", totals["touching"]))
    return Report(
        f"Objects in {table.name}",
        f"{counted(totals['measured'], 'object')} measured in {counted(len(counts), 'photo')}",
        {"n_photos": len(counts), **{f"n_{x}": n for x, n in totals.items()}, "photos": counts},
        findings,
        [Grid(("Photo", "Measured", "Touching", "At an edge", "Specks"), rows, caption)],
        table.notes,
    )


def is_measured(table: Any) -> bool:
    """Whether this is a table in memory that ``measure`` made."""
    if not isinstance(table, Table) or not {PHOTO, POSITION} <= set(table.labels):
        return False
    return len(table.labels) > 0 and placement(table.labels[POSITION].iloc[0]) is not None


def plan_monitor(table: Any, groups: str | None, sides: Any, chosen: bool) -> MonitorPlan:
    """The defaults for measured objects. ``chosen`` says that the user has chosen the columns."""
    if not is_measured(table):
        return MonitorPlan(table, groups, sides)
    values, photos, notes = table.values, table.labels[PHOTO], []
    count = photos.nunique()
    if groups is None and count >= FEWEST_GROUPS:
        groups = PHOTO
        notes.append("Photos are held out whole.")
    elif groups is None:
        notes.append(
            f"With {counted(count, 'photo')} none can be held out, so new photos may alarm more "
            f"often than stated; measure at least {FEWEST_GROUPS}."
        )
    if sides is None and "aspect" in values and values["aspect"].median() > _ELONGATED:
        sides = {"aspect": "low"}
        notes.append(
            '"aspect" alarms only when low, as when broken; --sides aspect=both undoes it.'
        )
    if not chosen and 1 < count < _ENOUGH_PHOTOS:
        # The aspect depends on neither distance nor light.
        follows = (_between_photos(values, photos) > _PHOTO_SHARE) & ~values.columns.isin(
            ["aspect", *(sides or ())]
        )
        if follows.any() and not follows.all():
            table = table.with_columns(~follows)
            notes.append(
                f"Left out, because they change from photo to photo with the distance or the "
                f"light: {listed(values.columns[follows], 9)}. Fix the camera and the lamp, or "
                f"give {_ENOUGH_PHOTOS} photos; --columns '*' keeps them."
            )
    return MonitorPlan(table.noting(*notes), groups, sides)


def _between_photos(values: pd.DataFrame, photos: pd.Series) -> Any:
    """Each column's intraclass correlation, by one-way analysis of variance."""
    by_photo, rows, count = values.groupby(photos.to_numpy()), len(values), photos.nunique()
    means = by_photo.transform("mean")
    within = ((values - means) ** 2).sum() / max(rows - count, 1)
    between = ((means - values.mean()) ** 2).sum() / (count - 1)
    size = (rows - np.square(by_photo.size()).sum() / rows) / (count - 1)
    return ((between - within) / (between + (size - 1) * within)).fillna(0).to_numpy()
