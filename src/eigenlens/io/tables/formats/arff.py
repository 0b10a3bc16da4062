"""Weka's ARFF. SciPy's reader refuses text attributes, accents and sparse rows."""

import csv
import re
from dataclasses import replace
from functools import partial
from typing import IO

from eigenlens.core.errors import InputError
from eigenlens.frames.options import Options
from eigenlens.frames.roles import decide_roles
from eigenlens.io.tables.formats.delimited import BLOCK_BYTES
from eigenlens.io.tables.formats.text import Text, lines_of
from eigenlens.io.tables.layout.assemble import RawTable, assemble
from eigenlens.io.tables.layout.rows import Layout, Record, read_records, take_head

_ATTRIBUTE = re.compile(r"""(?i)@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)\s*(.*)""")


def read_arff(stream: IO[bytes], options: Options) -> RawTable:
    """The file's instances. Nominal attributes are labels, even if their levels are numbers."""
    blocks = Text(partial(stream.read, BLOCK_BYTES), options.encoding).blocks()
    lines = [line.strip() for block in blocks for line in lines_of(block)]
    start = next((n for n, line in enumerate(lines, 1) if line.lower().startswith("@data")), 0)
    attributes = [match for line in lines[:start] if (match := _ATTRIBUTE.match(line))]
    if not attributes:
        raise InputError("an ARFF file needs @attribute lines and then @data; check the export")
    names = [match[1].strip("'\"") for match in attributes]
    # A sparse row leaves out zeros, and the first level of a nominal attribute.
    zeros = [_split(m[2].strip("{} "))[0] if m[2].startswith("{") else "0" for m in attributes]
    records = [
        Record(number, _expanded(line, zeros) if line.startswith("{") else _split(line))
        for number, line in enumerate(lines[start:], start + 1)
        if line and not line.startswith("%")
    ]
    nominal = [name for name, m in zip(names, attributes, strict=True) if m[2].startswith("{")]
    nominal = [name for name in nominal if name not in options.numeric]
    options = replace(options, label=(*options.label, *nominal), skip_rows=None)
    head = [cells for _, cells, _ in take_head(records, options) if len(cells) == len(names)]
    roles = decide_roles(names, head, len(names), options)
    layout = Layout(roles, options, notes=roles.notes)
    return assemble(read_records(records, layout), layout)


def _split(line: str) -> list[str]:
    quote = next((character for character in line if character in "'\""), "'")
    try:
        cells = next(csv.reader([line], quotechar=quote, escapechar="\\", skipinitialspace=True))
    except csv.Error:
        cells = [line]
    return [cell.strip() for cell in cells] or [""]


def _expanded(line: str, zeros: list[str]) -> list[str]:
    cells = list(zeros)
    for place, value in re.findall(r"""(\d{1,9})\s+('[^']*'|"[^"]*"|[^,}]+)""", line):
        if int(place) >= len(cells):
            return [*cells, value]
        cells[int(place)] = value.strip("'\" ")
    return cells
