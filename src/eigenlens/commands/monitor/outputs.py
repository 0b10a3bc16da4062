"""The files of a check. Those of a table appear together at the end; a live check's grow."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

import pandas as pd

from eigenlens.commands.monitor.check import CheckAccumulator
from eigenlens.commands.monitor.findings import check_report
from eigenlens.commands.transform import with_labels
from eigenlens.core.atomic import check_folder
from eigenlens.frames.table import Table
from eigenlens.io.tables.csv_writer import csv_blocks, csv_pieces, write_csv
from eigenlens.monitor.events import event_columns
from eigenlens.report.outputs import REPORT_FILES, names_a_page, writing_results

_VERDICTS, _EVENTS = "verdicts.csv", "events.csv"
OUTPUTS = (_VERDICTS, _EVENTS, *REPORT_FILES)

#: Judges the next rows, and gives their verdicts.
Judge = Callable[[Table], pd.DataFrame]

# A live check renews its page, summary and events this often, in case it is killed.
_RENEWAL_SECONDS = 60
_STOPS = [getattr(signal, x) for x in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, x)]


@contextmanager
def writing_outputs(check: CheckAccumulator, out: Path) -> Iterator[Judge]:
    """The page, or the ``OUTPUTS`` in a folder, appear when the block ends: all, or none."""
    with writing_results(out, lambda: check_report(check)) as temporary:
        if temporary is None:
            yield check.add
            return
        with csv_blocks(temporary(_VERDICTS)) as write:

            def judge(table: Table) -> pd.DataFrame:
                write(with_labels(verdicts := check.add(table), table.labels))
                return verdicts

            yield judge
        _write_events(check, temporary(_EVENTS))


@contextmanager
def writing_live(check: CheckAccumulator, out: Path) -> Iterator[Judge]:
    """Each verdict is written before it is given, and the rest however the block ends."""
    page, renewed = names_a_page(out), time.monotonic()
    check_folder(out.parent if page else out)

    def renew() -> None:
        with writing_results(out, lambda: check_report(check)) as temporary:
            if temporary is not None:
                _write_events(check, temporary(_EVENTS))

    def judge(table: Table) -> pd.DataFrame:
        nonlocal renewed
        with _unbroken():
            first, verdicts = not check.rows, check.add(table)
            if not page:
                if first:
                    _set_aside(out)
                with (out / _VERDICTS).open("ab") as file:
                    file.write(b"".join(csv_pieces(with_labels(verdicts, table.labels), first)))
        if time.monotonic() - renewed > _RENEWAL_SECONDS:
            renew()
            renewed = time.monotonic()
        return verdicts

    with _handling(signal.default_int_handler):
        try:
            yield judge
        finally:
            if check.rows:
                with _unbroken():
                    renew()


def _write_events(check: CheckAccumulator, path: Path) -> None:
    columns = event_columns(check.log.events(), pd.Index([], object))
    del columns["features"]
    write_csv(pd.DataFrame(columns).set_index("start"), path)


def _set_aside(folder: Path) -> None:
    """A service that is started again must not write over what it judged before."""
    folder.mkdir(parents=True, exist_ok=True)
    if earlier := [folder / name for name in OUTPUTS if (folder / name).exists()]:
        names = (folder / f"earlier-{number}" for number in count(1))
        (aside := next(path for path in names if not path.exists())).mkdir()
        for path in earlier:
            path.rename(aside / path.name)


@contextmanager
def _unbroken() -> Iterator[None]:
    """A signal to stop waits for the end of the block."""
    received: list[object] = []
    with _handling(lambda *signalled: received.append(signalled)):
        yield
    if received:
        raise KeyboardInterrupt


@contextmanager
def _handling(handler: Callable[..., object]) -> Iterator[None]:
    """Handle the signals to stop, apart from those that are ignored, as under ``nohup``."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in _STOPS:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    stack.callback(signal.signal, number, signal.signal(number, handler))
        yield
