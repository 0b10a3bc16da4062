"""``eigenlens monitor fit`` and ``eigenlens monitor check``."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cyclopts import App

from eigenlens.cli.cluster import SchedulerFlag, open_table
from eigenlens.cli.flags import Components, Number
from eigenlens.cli.output import JsonFlag, protect_inputs, show
from eigenlens.cli.reading import DEFAULT_READING, Reading
from eigenlens.core.errors import InputError
from eigenlens.frames.options import LENIENT
from eigenlens.report.outputs import output_files
from eigenlens.report.terminal import plain, print_note

if TYPE_CHECKING:
    from eigenlens.frames.table import Table

ALARMED = 1
_FALSE_ALARM = 0.01

monitor = App(name="monitor", help="Alarm on defects and faults, at a false-alarm rate that holds.")


@monitor.command
def fit(
    table: Path,
    /,
    *,
    out: Path,
    false_alarm: Number = _FALSE_ALARM,
    components: Components = None,
    preprocess: str = "standardize",
    order: Literal["auto", "time", "shuffled"] = "auto",
    lags: int = 0,
    run: int = 1,
    robust: bool = False,
    statistic: Literal["combined", "t2", "spe", "either"] = "combined",
    limits: Literal["held-out", "classical", "training"] = "held-out",
    shrinkage: Number = None,
    max_missing: float = 0.75,
    scheduler: SchedulerFlag = None,
    json: JsonFlag = False,
    reading: Reading = DEFAULT_READING,
) -> None:
    """Learn what good rows look like, and save the monitor.

    Parameters
    ----------
    table
        Good rows only, in time order if they have one.
    out
        The model file to write.
    false_alarm
        The share of new good rows that may alarm.
    components
        How many components T² covers, or their share of the variance. Chosen if left out.
    preprocess
        The recipe, such as center or log1p+iqr.
    order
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
    from eigenlens.io.models.file import save
    from eigenlens.monitor.monitor import Monitor

    protect_inputs([out], table)
    model = Monitor(
        _FALSE_ALARM if false_alarm is None else false_alarm,
        n_components="auto" if components is None else components,
        preprocess=preprocess,
        order=order,
        lags=lags,
        run=run,
        robust=robust,
        statistic=statistic,
        limits=limits,
        shrinkage="auto" if shrinkage is None else shrinkage,
        max_missing=max_missing,
    )
    with open_table(table, reading, scheduler) as opened:
        report = fit_table(model, opened)
    save(model, out)
    show(report, json, [out])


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
        The new rows, or - for standard input, whose rows are answered as they arrive.
    out
        A folder for verdicts.csv, report.html and summary.json; or an .html file for the page.
    fail_on
        Exit with status 1 on any alarm, or on more alarms than good rows would give.
    history
        The rows just before the table, for a monitor with lags or a run rule.
    csv
        Print each row's verdict as CSV on standard output. This is the default for standard input.
    """
    from eigenlens.commands.monitor.check import CheckAccumulator
    from eigenlens.commands.monitor.findings import OUTPUTS, check_report, writing_outputs
    from eigenlens.io.models.file import load

    if csv and json:
        raise InputError("--csv and --json both want standard output; give one, and use --out")
    written = output_files(out, OUTPUTS)
    protect_inputs(written, model, table, history)
    checked = CheckAccumulator(load(model), reading.label, keep=out is not None)
    options = {**LENIENT, "odd_cells": "infinite", "features": checked.features}
    if history is not None:
        checked.remember(reading.read(history, **options))
    csv = csv or (str(table) == "-" and not json)
    with nullcontext() if out is None else writing_outputs(checked, out) as write:
        for part in _tables(table, reading, scheduler, options):
            first = checked.rows == 0
            verdicts = checked.add(part)
            if write:
                write(verdicts, part.labels)
            if csv:
                _answer(part, verdicts, first)
    report = check_report(checked)
    if csv:
        for line in (*map(str, report.findings), *(f"Wrote {path}" for path in written)):
            print_note(line)
    else:
        show(report, json, written)
    return (
        ALARMED
        if {"any": checked.alarms > 0, "excess": checked.excess, None: False}[fail_on]
        else 0
    )


def _tables(
    path: Path, reading: Reading, scheduler: str | None, options: dict[str, Any]
) -> Iterator["Table"]:
    from eigenlens.frames.table import Table
    from eigenlens.io.tables.stream import stream_rows

    if str(path) == "-" and not (reading.samples_in_columns or scheduler):
        yield from stream_rows(sys.stdin.buffer, **{**options, **reading.options()})
        return
    with open_table(path, reading, scheduler, **options) as table:
        if isinstance(table, Table):
            yield table
            return
        notes = table.notes
        for block in table.blocks():
            yield replace(block, notes=(*notes, *block.notes))
            notes = ()


def _answer(table: "Table", verdicts: Any, header: bool) -> None:
    from eigenlens.io.tables.csv_writer import csv_pieces

    for note in table.notes:
        print_note(note)
    # CSV is UTF-8, whatever the terminal's code page.
    for piece in csv_pieces(verdicts, header):
        sys.stdout.buffer.write(plain(piece.to_pybytes().decode()).plain.encode())
    sys.stdout.flush()
