"""The table of measured objects: writing it, and what a monitor should know about it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from eigenlens.core.wording import counted
from eigenlens.frames.table import Table
from eigenlens.image.objects import PHOTO, POSITION, measure, placement
from eigenlens.io.tables.csv_writer import write_csv
from eigenlens.monitor.folds import FEWEST_GROUPS
from eigenlens.report.content import Finding, Grid, Report

#: The label that leads from the table's folder to its photos.
FOLDER = "folder"

_SHOWN_PHOTOS = 20
# An object this much longer than wide becomes rounder when it breaks.
_ELONGATED = 2.0


def write_measurements(sources: Sequence[Path], out: Path, **options: Any) -> Report:
    """Measure the photos, write the table, and count what was set aside."""
    table = measure(sources[0] if len(sources) == 1 else sources, **options)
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


def plan_monitor(table: Any, groups: str | None, sides: Any) -> tuple[Any, str | None, Any]:
    """The same three, with the defaults for measured objects and notes that say so."""
    if not is_measured(table):
        return table, groups, sides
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
    return table.noting(*notes), groups, sides
