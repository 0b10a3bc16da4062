"""The choices that override how a table is read. The command line's flags are these fields."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass, fields
from types import MappingProxyType
from typing import Any, Literal

from eigenlens.core.errors import InputError

#: Options under which no row is refused: what cannot be read becomes missing, with a note.
LENIENT: Mapping[str, Any] = MappingProxyType(
    {"odd_cells": "missing", "ragged": "missing", "duplicates": "rename"}
)

#: The separator that stands for any run of spaces and tabs.
WHITESPACE = " "

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": WHITESPACE, "comma": ",", "semicolon": ";"}
_CHOICES = {
    "decimal": (None, ".", ","),
    "odd_cells": ("error", "missing", "number", "infinite"),
    "ragged": ("error", "pad", "skip", "missing"),
    "duplicates": ("error", "rename", "first"),
}


@dataclass(frozen=True)
class Flags:
    """How to read a table.

    Parameters
    ----------
    samples_in_columns
        Each column of the file is a sample, and each row a feature.
    pivot
        The table is long: its columns SAMPLE,VARIABLE,VALUE hold one cell to a row. Several
        columns may name the sample.
    id
        The column that names the rows, by name or position.
    no_id
        Take no column as the ID, and number the rows.
    label
        Keep this column as a label, not as a measurement. Repeatable.
    numeric
        Take this column as a measurement, whatever it looks like. Repeatable.
    columns
        Measure only these columns: a name, a position, FIRST:LAST or a pattern such as 'LFQ*'.
        Repeatable.
    exclude
        Leave out these columns, given in the same ways. Repeatable.
    order
        Score answers from 1, as in low,mid,high or 'Q*=low,mid,high'. For one column, as in
        group=Control,Mild,Severe, give a label its order, or score it with --numeric. Repeatable.
    where
        Keep the rows where COL=VALUE or COL!=VALUE; or, for numbers and times, 'COL<VALUE', with
        <, <=, > or >=. Repeatable.
    drop_row
        Leave out the row with this ID. Repeatable.
    sheet
        The sheet of a workbook, by name or position.
    key
        The table, array, layer or vector column to read, if the file holds several.
    image_size
        Resize photos or video to WIDTHxHEIGHT. By default, to at most 32,768 pixels.
    header
        Whether the table starts with column names.
    header_rows
        The number of rows in the header. They give joined names, or the labels of samples.
    skip_rows
        The number of lines above the table.
    separator
        The character between cells, or tab or space.
    decimal
        The decimal mark. The other mark then groups thousands.
    encoding
        The text encoding, such as cp1250.
    missing
        One more spelling of a missing value, such as n.d. or -999. Repeatable.
    odd_cells
        Text in a numeric column: stop, read it as missing, take the number in it, or read it as
        infinite, which makes its row unreadable to a monitor.
    ragged
        A row of the wrong length: stop, pad it if short, skip it, or read it as all missing.
    duplicates
        A repeated ID or column name: stop, number the repeats, or keep the first.
    """

    samples_in_columns: bool = False
    pivot: str | None = None
    id: str | None = None
    no_id: bool = False
    label: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    order: tuple[str, ...] = ()
    where: tuple[str, ...] = ()
    drop_row: tuple[str, ...] = ()
    sheet: str | None = None
    key: str | None = None
    image_size: str | None = None
    header: bool | None = None
    header_rows: int | None = None
    skip_rows: int | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    missing: tuple[str, ...] = ()
    odd_cells: Literal["error", "missing", "number", "infinite"] = "error"
    ragged: Literal["error", "pad", "skip", "missing"] = "error"
    duplicates: Literal["error", "rename", "first"] = "error"


@dataclass(frozen=True)
class Options(Flags):
    """The flags, checked, and what the caller will do with the table.

    Attributes
    ----------
    features
        The columns that a fitted model expects.
    categories
        The labels will be analysed as categories, so the table needs no numeric column.
    """

    features: tuple[str, ...] = ()
    categories: bool = False

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Options":
        """Options from keyword arguments. One value may stand for a list of one."""
        defaults = {field.name: field.default for field in fields(cls)}
        if unknown := [name for name in given if name not in defaults]:
            raise InputError(f"{unknown[0]} is no reading option; they are {', '.join(defaults)}")
        options = cls(**{name: _tidy(name, value, defaults[name]) for name, value in given.items()})
        options._check()
        return options

    @property
    def keeps_every_row(self) -> bool:
        """Whether a line below the header must come out as a row, however it looks."""
        return self.ragged == "missing"

    def _check(self) -> None:
        for name, allowed in _CHOICES.items():
            if (value := getattr(self, name)) not in allowed:
                raise InputError(f"{flag(name)} is {value!r}; give one of {allowed}")
        mark = self.separator
        if mark is not None and (len(mark.encode()) != 1 or mark in '"\r\n\0'):
            raise InputError(f"--separator is {mark!r}; give one ASCII character, tab or space")
        if self.skip_rows is not None and self.skip_rows < 0:
            raise InputError(f"--skip-rows is {self.skip_rows}; give zero or more")
        if self.header_rows is not None and (self.header_rows < 1 or self.header is False):
            raise InputError("--header-rows takes 1 or more; for none, pass only --no-header")
        if self.pivot is not None and self.samples_in_columns:
            raise InputError("--pivot and --samples-in-columns exclude each other; give one")
        if self.id is not None and self.no_id:
            raise InputError("--id and --no-id exclude each other; give one")
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise InputError(
                f"--encoding is {self.encoding!r}; give a name such as utf-8 or cp1250"
            ) from None


def flag(name: str) -> str:
    """The command line's spelling of an option."""
    return "--" + name.replace("_", "-")


def _tidy(name: str, value: Any, default: Any) -> Any:
    if value is None:
        return default
    if name == "where" and isinstance(value, Mapping):
        return tuple(f"{column}={wanted}" for column, wanted in value.items())
    if name == "order" and isinstance(value, Mapping):
        return tuple(f"{column}={','.join(map(str, levels))}" for column, levels in value.items())
    if name == "pivot" and not isinstance(value, str):
        return ",".join(map(str, value))
    if default == ():
        return tuple(map(str, [value] if isinstance(value, str | int | float) else value))
    if name == "separator":
        return _SEPARATORS.get(value, value)
    return str(value) if name in ("id", "sheet", "key") else value
