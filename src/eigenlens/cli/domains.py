"""What ``gap`` and ``adapt`` share: their flags, and reading two tables that belong together."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from eigenlens.cli.reading import Reading
from eigenlens.core.errors import InputError

if TYPE_CHECKING:
    from eigenlens.frames.table import Table

Method = Literal["auto", "mean", "coral", "transport", "subspace"]
SourceReading = Annotated[Reading, Parameter(name="source", show=False)]
TargetReading = Annotated[Reading, Parameter(name="target", show=False)]

# These choose the source's columns. The target's follow by name, and it may lack the labels.
_COLUMN_FLAGS = ("label", "numeric", "columns", "exclude")


def read_domains(
    source: Path,
    target: Path,
    both: Reading,
    for_source: Reading,
    for_target: Reading,
    labels: list[str | None],
) -> tuple["Table", "Table"]:
    """Read both tables with the shared flags, and each with its own.

    ``labels`` holds the columns that other flags name, which are not to be measured.
    """
    from eigenlens.io.tables.read import read_table

    if str(source) == str(target) == "-":
        raise InputError("standard input can hold only one of the two tables; name a file")
    shared = both.options()
    first = read_table(source, **_merged(shared, for_source.options()))
    first = _with_labels(first, labels)
    if first.has_header and not (both.samples_in_columns or for_target.samples_in_columns):
        shared = {name: value for name, value in shared.items() if name not in _COLUMN_FLAGS}
        shared["features"] = list(first.values.columns)
    return first, _with_labels(read_table(target, **_merged(shared, for_target.options())), labels)


def _with_labels(table: "Table", names: list[str | None]) -> "Table":
    named = {x: table.values[x] for x in names if x is not None and x in table.values}
    if not named:
        return table
    values = table.values.drop(columns=list(named))
    return replace(table, values=values, labels=table.labels.assign(**named))


def _merged(shared: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """A table's own flags add to a repeatable one, and replace any other."""
    added = {k: shared.get(k, []) + value for k, value in own.items() if isinstance(value, list)}
    return shared | own | added
