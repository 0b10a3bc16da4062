"""Opening a table that may be too large to hold, here or on a Dask cluster."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from eigenlens.cli.reading import Reading
from eigenlens.core.errors import InputError, require

if TYPE_CHECKING:
    from eigenlens.frames.table import Table
    from eigenlens.io.tables.scan.table import ScannedTable

SchedulerFlag = Annotated[
    str | None,
    Parameter(help="A Dask scheduler, such as tcp://HOST:8786, whose workers share the work."),
]

# Workers that are started together with the command need a moment to register.
_WORKER_SECONDS = 60


@contextmanager
def open_table(
    path: Path, reading: Reading, scheduler: str | None = None, **more: Any
) -> Iterator["Table | ScannedTable"]:
    """The table in memory, as ``reading.read`` gives it; or scanned, if large or on a cluster."""
    from eigenlens.io.tables.scan.open import scan_if_large

    with ExitStack() as stack:
        client = None if scheduler is None else stack.enter_context(connected(scheduler))
        options = {name: value for name, value in more.items() if name != "metadata"}
        scanned = scan_if_large(path, client=client, **{**options, **reading.options()})
        yield reading.read(path, **more) if scanned is None else scanned


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """A client of the scheduler at ``address``, once that has a worker."""
    distributed = require("distributed", "dask")
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {address} ({error}); "
            "start one with `dask scheduler`, and give the address that it prints"
        ) from error
    with client:
        try:
            client.wait_for_workers(1, _WORKER_SECONDS)
        except TimeoutError as error:
            raise InputError(
                f"the scheduler at {address} has no worker; start one with `dask worker {address}`"
            ) from error
        yield client
