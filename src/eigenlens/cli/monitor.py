"""``eigenlens monitor fit``, ``update`` and ``check``."""

import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast, get_args

from cyclopts import App, Parameter

from eigenlens.cli.cluster import SchedulerFlag, open_table
from eigenlens.cli.flags import Components, Number, Share
from eigenlens.cli.inspection import (
    BackboneFlag,
    ResolutionFlag,
    check_images,
    fit_images,
    refuse_flags,
)
from eigenlens.cli.monitor_reading import is_live, new_rows, open_like_fit, remembered
from eigenlens.cli.output import JsonFlag, protect_inputs, show
from eigenlens.cli.reading import DEFAULT_READING, Reading
from eigenlens.core.errors import InputError
from eigenlens.frames.pixels import is_pictures
from eigenlens.report.content import Report
from eigenlens.report.outputs import names_a_page, output_files, write_files
from eigenlens.report.terminal import plain, print_note

if TYPE_CHECKING:
    from eigenlens.frames.table import Table

ALARMED = 1
_FALSE_ALARM = 0.01
RowOrder = Literal["auto", "time", "shuffled"]

Groups = Annotated[
    str | None,
    Parameter(
        help="A label whose rows are held out together, such as a lot or a sample's repeats. "
        "For photos: label, for their subfolders, or a table of file names and groups."
    ),
]
NoPage = Annotated[bool, Parameter(help="Write no page beside the model.")]

monitor = App(name="monitor", help="Alarm on defects and faults, at a false-alarm rate that holds.")


@monitor.command
def fit(
    table: Path,
    /,
    *,
    out: Path,
    false_alarm: Number = _FALSE_ALARM,
    groups: Groups = None,
    sides: tuple[str, ...] = (),
    modes: Number = None,
    no_drift: bool = False,
    smoothing: Number = None,
    components: Components = None,
    preprocess: str = "standardize",
    row_order: RowOrder = "auto",
    lags: int = 0,
    run: int = 1,
    robust: bool = False,
    statistic: Literal["combined", "t2", "spe", "either"] = "combined",
    limits: Literal["held-out", "classical", "training"] = "held-out",
    shrinkage: Number = None,
    max_missing: Share = 0.75,
    no_page: NoPage = False,
    backbone: BackboneFlag = None,
    resolution: ResolutionFlag = None,
    scheduler: SchedulerFlag = None,
    json: JsonFlag = False,
    reading: Reading = DEFAULT_READING,
) -> None:
    """Learn what good rows look like, and save the monitor with a page on what it learnt.

    Parameters
    ----------
    table
        Good rows only, in time order if they have one; or a folder of good photos.
    out
        The model file to write. For NAME.npz the page is NAME.report.html. An .html name gets the
        page alone.
    false_alarm
        The share of new good rows that may alarm.
    sides
        COL=low or COL=high: this column may alarm only on that side. Repeatable.
    modes
        The number of operating modes. Chosen on held-out rows if left out.
    no_drift
        Judge every column by its level, also one that wandered.
    smoothing
        The weight of the newest row in the moving averages; 1 turns them off.
    components
        How many components T² covers, or their share of the variance. Chosen if left out.
    preprocess
        The recipe, such as center or log1p+iqr.
    row_order
        Hold rows out in blocks (time) or at random. auto takes blocks unless the rows are merely
        sorted by a column.
    lags
        Judge each row together with this many rows before it.
    run
        Alarm only when this many rows in a row are over the limit.
    robust
        Find the few bad rows in the table, and leave them out.
    statistic
        What raises the alarm.
    limits
        The classical and training limits match a standard, and do not keep the rate.
    shrinkage
        From 0 to 1. Chosen on held-out rows if left out.
    max_missing
        A row that lacks a larger share of its cells is unreadable.
    """
    from eigenlens.commands.monitor.fit import fit_table
    from eigenlens.monitor.monitor import Monitor

    for word in set(reading.order) & set(get_args(RowOrder)):
        raise InputError(f"--order lists the levels of a scale; for rows, write --row-order {word}")
    saved, page = _targets(out, no_page)
    protect_inputs([saved, page], table)
    model = Monitor(
        _FALSE_ALARM if false_alarm is None else false_alarm,
        modes="auto" if modes is None else cast(int, modes),
        sides=_sides(sides),
        drift=not no_drift,
        smoothing="auto" if smoothing is None else smoothing,
        n_components="auto" if components is None else components,
        preprocess=preprocess,
        row_order=row_order,
        lags=lags,
        run=run,
        robust=robust,
        statistic=statistic,
        limits=limits,
        shrinkage="auto" if shrinkage is None else shrinkage,
        max_missing=max_missing,
    )
    own: dict[str, Any] = {"backbone": backbone, "resolution": resolution}
    if is_pictures(table):
        others = {**dict.fromkeys(reading.options(), True), "scheduler": scheduler}
        _publish(*fit_images(table, model, groups, others, **own), saved, page, json)
        return
    refuse_flags(own, "a table")
    with open_table(table, _labelling(reading, groups), scheduler) as opened:
        rows = opened
        if "photo" in getattr(opened, "labels", ()):  # Only then is the code for pictures loaded.
            from eigenlens.commands.image.measure import plan_monitor

            rows, groups, model.sides = plan_monitor(opened, groups, model.sides)
        report = fit_table(model, rows, groups, page is not None)
        model.reading_ = remembered(reading, table, opened)
    _publish(model, report, saved, page, json)


@monitor.command
def update(
    model: Path,
    table: Path,
    /,
    *,
    out: Path,
    groups: Groups = None,
    no_page: NoPage = False,
    scheduler: SchedulerFlag = None,
    json: JsonFlag = False,
    reading: Reading = DEFAULT_READING,
) -> None:
    """Learn a new normal from more good rows. What was normal stays normal.

    Parameters
    ----------
    model
        A file that monitor fit or monitor update wrote.
    table
        The new good rows. They are read as the fit's were.
    out
        The model file to write, which may be MODEL itself.
    """
    from eigenlens.commands.monitor.fit import fit_table

    saved, page = _targets(out, no_page)
    protect_inputs([saved], table)
    protect_inputs([page], model, table)
    if hasattr(loaded := _load(model), "backbone"):
        raise InputError("a monitor of photos is not updated; run monitor fit on all good photos")
    with open_like_fit(loaded, table, _labelling(reading, groups), scheduler) as opened:
        report = fit_table(loaded, opened, groups, page is not None, update=True)
    _publish(loaded, report, saved, page, json)


@monitor.command
def check(
    model: Path,
    table: Path,
    /,
    *,
    out: Path | None = None,
    fail_on: Literal["any", "excess"] | None = None,
    history: Path | None = None,
    csv: bool = False,
    backbone: BackboneFlag = None,
    scheduler: SchedulerFlag = None,
    json: JsonFlag = False,
    reading: Reading = DEFAULT_READING,
) -> int:
    """Give each new row a verdict, with the causes of each alarm.

    Parameters
    ----------
    model
        A file that monitor fit wrote.
    table
        The new rows, read as the fit's were; or - for standard input, whose rows are answered and
        saved as they arrive. For a monitor of photos, a folder, a photo or a video.
    out
        A folder for verdicts.csv, events.csv, report.html and summary.json; or an .html file for
        the page.
    fail_on
        Exit with status 1 on any alarm, or on more alarms than good rows would give. A dead or
        frozen sensor fails both.
    history
        The rows just before the table, for the monitor of a time series.
    csv
        Print each row's verdict as CSV on standard output. This is the default for standard input.
    """
    from eigenlens.commands.monitor.check import CheckAccumulator
    from eigenlens.commands.monitor.findings import check_report, new_outages
    from eigenlens.commands.monitor.outputs import OUTPUTS, writing_live, writing_outputs

    if csv and json:
        raise InputError("--csv and --json both want standard output; give one, and use --out")
    written = output_files(out, OUTPUTS)
    protect_inputs(written, model, table, history)
    if hasattr(loaded := _load(model), "backbone"):
        others = {"history": history, "scheduler": scheduler}
        refuse_flags(dict.fromkeys(reading.options(), True) | others)
        loaded.backbone = backbone or loaded.backbone
        found = check_images(loaded, table, out, csv, json)
        failed = found["n_alarms"] if fail_on == "any" else found["excess"] or found["n_unreadable"]
        return ALARMED if fail_on and failed else 0
    if is_pictures(table):
        raise InputError(
            "this monitor judges a table; make one of the photos with: "
            "eigenlens measure PHOTOS --out FILE.csv"
        )
    refuse_flags({"backbone": backbone}, "a table")
    checked = CheckAccumulator(loaded, reading.label, out is not None, table.parent)
    told: set[tuple[str, int]] = set()
    for part in () if history is None else new_rows(loaded, history, reading):
        checked.remember(part)
    csv, live = csv or (str(table) == "-" and not json), is_live(table, reading, scheduler)
    writing = writing_live if live else writing_outputs
    with nullcontext(checked.add) if out is None else writing(checked, out) as judge:
        for part in new_rows(loaded, table, reading, scheduler):
            first, verdicts = checked.rows == 0, judge(part)
            if csv:
                _answer(part, verdicts, first)
            for line in new_outages(checked, told) if live else ():
                print_note(line)
    report = check_report(checked)
    if csv:
        for line in (*map(str, report.findings), *(f"Wrote {path}" for path in written)):
            print_note(line)
    else:
        show(report, json, written)
    failed = checked.alarms if fail_on == "any" else report.summary["excess"]
    return ALARMED if fail_on and (failed or report.summary["n_outages"]) else 0


def _load(path: Path) -> Any:
    from eigenlens.io.models.file import load

    if not hasattr(model := load(path), "calibration_"):
        raise InputError(
            f"the model is a {type(model).__name__}, not a monitor; "
            "make one with: eigenlens monitor fit TABLE --out MODEL"
        )
    return model


def _targets(out: Path, no_page: bool) -> tuple[Path | None, Path | None]:
    """Where the model goes, and where its page does."""
    if names_a_page(out):
        return None, out
    # A folder is refused later, and a pipe or a device has nothing beside it.
    alone = no_page or (out.exists() and not out.is_file())
    return out, None if alone else out.with_suffix(".report.html")


def _publish(model: Any, report: Report, saved: Path | None, page: Path | None, json: bool) -> None:
    from eigenlens.io.models.file import save

    def write(path: Path) -> None:
        from eigenlens.report.page import to_html

        path.write_text(to_html(report), "utf-8")

    write_files({saved: lambda path: save(model, path), page: write})
    show(report, json, filter(None, (saved, page)))
    if saved is None:
        print_note("No monitor was saved; --out NAME.npz writes it and the page.")


def _labelling(reading: Reading, groups: str | None) -> Reading:
    return reading if groups is None else replace(reading, label=(*reading.label, groups))


def _sides(texts: tuple[str, ...]) -> dict[str, str] | None:
    if bad := [text for text in texts if "=" not in text]:
        raise InputError(f'--sides got "{bad[0]}"; write COL=low or COL=high')
    return {name: side for name, _, side in (text.rpartition("=") for text in texts)} or None


def _answer(table: "Table", verdicts: Any, header: bool) -> None:
    from eigenlens.io.tables.csv_writer import csv_pieces

    for note in table.notes:
        print_note(note)
    # CSV is UTF-8, whatever the terminal's code page.
    for piece in csv_pieces(verdicts, header):
        sys.stdout.buffer.write(plain(piece.to_pybytes().decode()).plain.encode())
    sys.stdout.flush()
