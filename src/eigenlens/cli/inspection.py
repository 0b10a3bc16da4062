"""What ``monitor fit``, ``monitor check`` and ``gap`` do when they are given photos."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from eigenlens.cli.output import protect_inputs, show
from eigenlens.core.errors import InputError
from eigenlens.frames.options import flag
from eigenlens.report.content import Report
from eigenlens.report.outputs import REPORT_FILES, output_files, writing_results

if TYPE_CHECKING:
    from eigenlens.image.monitor import ImageMonitor

_VERDICTS = "verdicts.csv"
# The monitor's parameters whose flags have other names.
_FLAGS = {"n_components": "components", "drift": "no_drift"}

BackboneFlag = Annotated[
    str | None,
    Parameter(
        group="Photos",
        help="The network that describes photos: a name on the Hugging Face hub, or a folder. By "
        "default facebook/dinov2-small, or the one that the monitor was fitted on.",
    ),
]
ResolutionFlag = Annotated[
    int | None,
    Parameter(
        group="Photos",
        help="Photos are scaled to the area of a square with this side, by default 336. Raise it "
        "for small defects.",
    ),
]


def refuse_flags(given: Mapping[str, Any], kind: str = "photos") -> None:
    """Refuse the first of these parameters that is set."""
    for name, value in given.items():
        if value is not None and value is not False:
            raise InputError(
                f"{flag(_FLAGS.get(name, name))} does not apply to {kind}; leave it out"
            )


def fit_images(
    source: Path, asked: Any, groups: str | None, others: Mapping[str, Any], **own: Any
) -> tuple["ImageMonitor", Report]:
    """``asked`` is the ``Monitor`` that the flags describe, and ``others`` the flags for tables."""
    from eigenlens.commands.image.inspection import fit_photos
    from eigenlens.image.monitor import ImageMonitor
    from eigenlens.image.photos import as_photos

    usual = type(asked)(asked.false_alarm, modes=asked.modes).get_params()
    refuse_flags({x: value != usual[x] for x, value in asked.get_params().items()} | dict(others))
    given = {name: value for name, value in own.items() if value is not None}
    monitor = ImageMonitor(asked.false_alarm, modes=asked.modes, **given)
    return monitor, fit_photos(monitor, as_photos(source), groups)


def check_images(
    monitor: "ImageMonitor", source: Path, out: Path | None, csv: bool, json: bool
) -> Mapping[str, Any]:
    """Judge the photos, write and show the results, and give the summary."""
    from eigenlens.commands.image.inspection import check_photos
    from eigenlens.frames.pixels import is_pictures
    from eigenlens.image.photos import as_photos
    from eigenlens.io.tables.csv_writer import csv_pieces, write_csv
    from eigenlens.report.terminal import plain, print_note

    if not (is_pictures(source) or source.is_dir() or source.suffix == ".npy"):
        raise InputError(f"this monitor judges photos, and {source} is none; give a folder of them")
    written = output_files(out, (_VERDICTS, *REPORT_FILES))
    protect_inputs(written, source)
    verdicts, report = check_photos(monitor, as_photos(source))
    if out is not None:
        with writing_results(out, lambda: report) as temporary:
            if temporary is not None:
                write_csv(verdicts, temporary(_VERDICTS))
    if not csv:
        show(report, json, written)
        return report.summary
    # CSV is UTF-8, whatever the terminal's code page.
    for piece in csv_pieces(verdicts, True):
        sys.stdout.buffer.write(plain(piece.to_pybytes().decode()).plain.encode())
    for line in (*map(str, report.findings), *(f"Wrote {path}" for path in written)):
        print_note(line)
    return report.summary
