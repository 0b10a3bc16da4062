"""Weka's ARFF. SciPy's reader refuses text attributes, accents and sparse rows."""

import re
from dataclasses import replace

from eigenlens.core.errors import InputError
from eigenlens.frames.options import Options
from eigenlens.frames.roles import Columns, decide_roles
from eigenlens.io.tables.formats.detect import Opened
from eigenlens.io.tables.formats.text import Text, lines_of
from eigenlens.io.tables.layout.blocks import Contents
from eigenlens.io.tables.layout.decide import take_head
from eigenlens.io.tables.layout.records import Record
from eigenlens.io.tables.layout.rows import TextLayout, read_records

# Weka's tokens: commas count as spaces, and a comment runs to the end of its line.
_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|%.*|[{}]|[^\s,{}%]+""")


def read(file: Opened, options: Options) -> Contents:
    """The file's instances. Only numeric attributes are measured, and weights are left out."""
    blocks = Text(file.stream.read, options.encoding).blocks()
    lines = [_tokens(line) for block in blocks for line in lines_of(block)]
    start = next((n for n, x in enumerate(lines, 1) if x and x[0].lower() == "@data"), 0)
    attributes = [x[1:] for x in lines[:start] if len(x) > 2 and x[0].lower() == "@attribute"]
    if not attributes:
        raise InputError("an ARFF file needs @attribute lines and then @data; check the export")
    names, kinds = [_unquoted(x[0]) for x in attributes], [x[1].lower() for x in attributes]
    # A sparse row leaves out zeros, and the first level of a nominal attribute.
    zeros = [x[2] if x[1] == "{" and len(x) > 2 else "0" for x in attributes]
    rows = [(number, tokens) for number, tokens in enumerate(lines[start:], start + 1) if tokens]
    weighted = [number for number, x in rows if len(x) > 3 and x[-3] == "{"]
    for number in weighted:
        del lines[number - 1][-3:]
    records = [
        Record(number, [*map(_unquoted, _expanded(x, zeros) if x[0] == "{" else x)])
        for number, x in rows
    ]
    options = replace(options, skip_rows=None)
    head = [cells for _, cells, _ in take_head(records, options) if len(cells) == len(names)]
    described = [p for p, kind in enumerate(kinds) if kind not in ("numeric", "real", "integer")]
    roles = decide_roles(Columns.of_text(names, head, len(names), options), options, described)
    roles = replace(roles, verbatim=frozenset(p for p in described if kinds[p] == "string"))
    notes = ["The weights of the instances were left out."] if weighted else []
    layout = TextLayout(roles, options, notes=(*notes, *roles.notes))
    return layout, read_records(records, layout)


def _tokens(line: str) -> list[str]:
    return [token for token in _TOKEN.findall(line) if token[0] != "%"]


def _unquoted(token: str) -> str:
    if token == "?":
        return ""
    return re.sub(r"\\(.)", r"\1", token[1:-1]) if token[0] in "'\"" else token


def _expanded(tokens: list[str], zeros: list[str]) -> list[str]:
    """A sparse row with all its cells. One that is broken comes out with too many."""
    cells = list(zeros)
    for place, value in zip(tokens[1:-1:2], tokens[2::2], strict=False):
        if not place.isdecimal() or int(place) >= len(cells) or value == "}":
            return [*cells, value]
        cells[int(place)] = value
    return cells
