"""Points as text: a line each, with x, y and z first unless a heading says otherwise."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from charset_normalizer import from_bytes

from eigenlens.cloud.formats.columns import (
    AXES,
    check_count,
    flattened,
    from_columns,
    to_columns,
    write_rows,
)
from eigenlens.cloud.formats.headings import column_names, typed
from eigenlens.cloud.points import Cloud
from eigenlens.core.errors import InputError

# The encoding and the layout are judged from the start of the file.
_FIRST_BYTES, _FIRST_LINES = 2**16, 200
# A spreadsheet's error, such as #DIV/0!, starts a damaged point and not a comment.
_COMMENT = re.compile(r"//|%|#(?![A-Z/0]+[!?]|N/A)")
_QUOTED = re.compile(r'"([^"]*)"')
_FILLER = ' \t\r\n,;|"\x1a'
_SWAP_MARKS = str.maketrans(",.", ".,")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+")


@dataclass(frozen=True)
class _Layout:
    """What parts the cells (None for any spaces), and whether a comma is the decimal mark."""

    separator: str | None
    decimal_comma: bool = False

    def standard(self, line: str) -> str:
        line = line.strip().rstrip(self.separator or "").replace("\u2212", "-")
        if '"' in line:  # A separator within quotes must not part the cell.
            line = _QUOTED.sub(lambda x: x[1].strip().replace(self.separator or " ", "_"), line)
        return line.translate(_SWAP_MARKS) if self.decimal_comma else line

    def cells(self, line: str) -> list[str]:
        return [cell.strip() for cell in self.standard(line).split(self.separator)]

    def numbers(self, line: str) -> int:
        return sum(map(_is_number, self.cells(line)))


_LAYOUTS = (
    _Layout(","),
    *(_Layout(mark, comma) for mark in (";", "|", "\t", None) for comma in (False, True)),
)


def read(path: Path) -> Cloud:
    """Read numbers parted by spaces, tabs, commas or semicolons, under an optional heading."""
    with path.open("rb") as file:
        start = file.read(_FIRST_BYTES)
    if (text := from_bytes(start).best()) is None:
        raise InputError(f"{path} is not text; give it the suffix of its real format")
    encoding = "utf-8-sig" if text.encoding in ("ascii", "utf_8") else text.encoding
    with path.open(encoding=encoding, errors="replace") as file:
        head = list(islice(file, _FIRST_LINES))
        if len(head) == 1 and (alone := head[0].lstrip("#").replace(",", " ").split())[:3] == [
            *AXES
        ]:
            return from_columns(dict.fromkeys(alone, np.empty(0)), path)  # An empty selection.
        layout, first = _find_layout(head, path)
        cells = layout.cells(head[first])
        heading = _heading(head[:first], layout, head[first], path)
        numeric = [i for i, cell in enumerate(cells) if _is_number(cell)]
        file.seek(0)
        values = _parse(islice(enumerate(file, 1), first, None), layout, cells, path)
    above = [line.strip() for line in head[:first] if _has_content(line)]
    if len(above) == 1 and above[0].isdecimal():  # A .pts file begins with its count.
        check_count(path, len(values), int(above.pop()))
    names, notes = column_names(heading, values, numeric, path)
    if len(above) > (heading is not None):
        notes.append(f"the points begin on line {first + 1}.")
    if layout.decimal_comma:
        notes.append("commas were read as decimal marks.")
    columns = {name: typed(name, column) for name, column in zip(names, values.T, strict=True)}
    for name in (name for position, name in enumerate(names) if position not in numeric):
        if np.isnan(columns[name]).all():
            del columns[name]
        notes.append(f'text in "{name}" {"became NaN" if name in columns else "was left out"}.')
    return from_columns(columns, path, notes=tuple(f"{path.name}: {note}" for note in notes))


def write(path: Path, cloud: Cloud, encoding: str) -> None:
    """Write every digit. A heading names the fields; in XYZ it is a comment, which readers skip."""
    columns, csv = flattened(to_columns(cloud, narrow=False)), path.suffix.lower() == ".csv"
    with path.open("wb") as file:
        if csv or tuple(columns) != AXES or not len(cloud):
            file.write(f"{','.join(columns) if csv else ' '.join(['#', *columns])}\n".encode())
        write_rows(file, columns, "," if csv else " ")


def _find_layout(head: list[str], path: Path) -> tuple[_Layout, int]:
    """The layout under which the most cells are numbers, and the first point's line from 0."""
    lines = {index: line for index, line in enumerate(head) if _has_content(line)}

    def score(layout: _Layout) -> int:
        return sum(found for line in lines.values() if (found := layout.numbers(line)) >= 3)

    layout = max(_LAYOUTS, key=score)
    if not score(layout):
        shown = f", such as {list(lines.values())[-1].strip()[:60]!r}" if lines else ""
        raise InputError(f"{path} has no lines of three numbers{shown}; each needs x, y and z")
    marked = [x for line in lines.values() for x in re.split(r"[\s;|\"]+", line) if "," in x]
    if layout.decimal_comma and all(map(_GROUPED.fullmatch, marked)):
        raise InputError(
            f'{path}: the comma in "{marked[0]}" could mark decimals or thousands; save the '
            "numbers with a decimal point and no grouping"
        )
    widths = [layout.numbers(line) for line in lines.values()]
    usual = max(widths, key=lambda width: (width >= 3) * widths.count(width))

    def is_point(line: str) -> bool:
        # A damaged first point still counts, so that it is refused rather than taken for a title.
        found = layout.numbers(line)
        return found >= usual or (found >= 2 and 2 * found > len(layout.cells(line)))

    return layout, next(index for index, line in lines.items() if is_point(line))


def _heading(above: list[str], layout: _Layout, point: str, path: Path) -> list[str] | None:
    """The nearest line above the points that has a word for each column, if any."""
    width, with_blanks = len(layout.cells(point)), len(point.split(layout.separator))
    for line in reversed(above):
        bare = re.sub(r"\s*[(\[].*?[)\]]", "", line.strip().lstrip("#/% "))  # No units: "x (m)".
        names = _Layout(layout.separator).cells(bare)
        names = names[:width] if len(names) == with_blanks else names
        names = names if len(names) == width else re.split(r"[\s,;]+", bare.strip())
        if len(names) == width and any(names) and not any(map(_is_number, names)):
            return names
        if (
            set(AXES) <= {name.lower() for name in names}
            and len(names) <= 2 * width
            and _has_content(line)
        ):
            raise InputError(
                f"{path}: the heading names {len(names)} columns and the first point has {width} "
                "cells; name every column, and keep separators out of the numbers"
            )
    return None


def _parse(lines: Iterator[tuple[int, str]], layout: _Layout, first: list[str], path: Path) -> Any:
    number, line = 0, ""

    def points() -> Iterator[str]:
        nonlocal number, line
        for number, line in lines:  # noqa: B007  (kept for the message below)
            if _has_content(line):
                yield layout.standard(line)

    words: Any = {i: _number_or_nan for i, cell in enumerate(first) if not _is_number(cell)}
    try:
        return np.loadtxt(
            points(), delimiter=layout.separator, converters=words, comments=None, ndmin=2
        )
    except ValueError as error:
        raise InputError(
            f"{path}, line {number:,}: expected {len(first)} numbers, as for the first point, "
            f"and found {line.strip()[:80]!r}; mend or remove that line (write nan for a gap)"
        ) from error


def _has_content(line: str) -> bool:
    bare = line.strip(_FILLER)
    return bool(bare) and not _COMMENT.match(bare)


def _number_or_nan(cell: str) -> float:
    return float(cell) if _is_number(cell) else np.nan


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return "_" not in cell
