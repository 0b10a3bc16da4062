"""The ``eigenlens`` command: it finds the subcommand, and turns errors into one message."""

import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from cyclopts import App, CycloptsError, Parameter

from eigenlens import __version__
from eigenlens.cli.analyze import analyze
from eigenlens.cli.cloud import cloud
from eigenlens.cli.domains import adapt, gap
from eigenlens.cli.export import export
from eigenlens.cli.flags import shown_default
from eigenlens.cli.measure import measure
from eigenlens.cli.monitor import monitor
from eigenlens.cli.output import Bars
from eigenlens.cli.transform import transform
from eigenlens.core.errors import EigenlensError
from eigenlens.core.progress import showing
from eigenlens.report.reproduce import invoked_with
from eigenlens.report.terminal import print_note

USAGE_ERROR, INTERRUPTED, CLOSED_PIPE = 2, 130, 141
_OBJECTS_PER_COLLECTION = 200_000

app = App(
    name="eigenlens",
    help="Principal component analysis that says how far to trust it.",
    version=__version__,
    default_parameter=Parameter(negative=(), show_default=shown_default),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
for _command in (analyze, transform, export, monitor, measure, gap, adapt, cloud):
    app.command(_command)


def run() -> int:
    """The process's entry point. Imports make many objects, and no garbage to search for."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    # SIGTERM then unwinds like Ctrl-C, which removes the temporary files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    status = main()
    gc.freeze()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # Python flushes again on exit, and would report it with status 120.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and give its exit status. A command may return a status of its own."""
    # A redirected stream on Windows has a code page that lacks most characters.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    words = sys.argv[1:] if arguments is None else arguments
    try:
        with showing(Bars()), invoked_with(words), warnings.catch_warnings():
            once = cache(print_note)  # Each step of a command may meet the same rows.
            warnings.showwarning = lambda message, *_, **__: once(f"warning: {message}")
            status = app(words, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except BrokenPipeError:
        return CLOSED_PIPE
    except KeyboardInterrupt:
        _last_words("interrupted; no file was left half written", "dim")
        return INTERRUPTED
    except (EigenlensError, CycloptsError, OSError, MemoryError) as error:
        _last_words(f"error: {_message(error)}", "red")
        return USAGE_ERROR
    return status or 0


def _last_words(text: str, style: str) -> None:
    # Standard error is closed too; the exit status still reports the failure.
    with suppress(OSError):
        print_note(text, style)


def _message(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) or "out of memory"
