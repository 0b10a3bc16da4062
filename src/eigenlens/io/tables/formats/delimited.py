"""CSV, TSV and whitespace tables. One thread cuts the text at row ends; any number parse it.

Arrow reads a block of plain rows. Any other is read again cell by cell.
"""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, compress, islice, repeat
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.progress import track
from eigenlens.core.threads import read_ahead
from eigenlens.core.typing import Array
from eigenlens.frames.cells import EITHER_MARK, Kind, Notation, is_number
from eigenlens.frames.codes import numbers_in, runs_one_way
from eigenlens.frames.options import WHITESPACE, Options
from eigenlens.frames.vocabulary import may_name_codes
from eigenlens.io.tables.formats.arrow_csv import read_with_arrow
from eigenlens.io.tables.formats.detect import Opened, opened, unpacked_size
from eigenlens.io.tables.formats.reader import Reader, SequentialChunks
from eigenlens.io.tables.formats.text import (
    Text,
    find_separator,
    lines_of,
    occurrences,
    split_lines,
)
from eigenlens.io.tables.layout.blocks import Contents, ParsedBlock, join_blocks
from eigenlens.io.tables.layout.checks import EITHER_MARK_ADVICE
from eigenlens.io.tables.layout.decide import decide_layout, take_head
from eigenlens.io.tables.layout.records import Record, chosen_lines, refuse_second_table
from eigenlens.io.tables.layout.rows import TextLayout, read_records

#: Large enough to repay the calls for each block, and small enough to share among threads.
BLOCK_BYTES = 2**22
# The first block is split into lines to find the layout, so it is this many times smaller.
_HEAD_SHARE = 8
# The first block has so many lines, which leaves room for a long title.
_HEAD_LINES = 100
# Lines of this length are no title, so fewer of them will do.
_LONG_LINE, _LONG_LINES = 2**16, 16
# A plain table's layout is decided from so many lines, and checked on so many more further down.
_PLAIN_LINES, _PROBES = 12, 12
# Numbered blocks stay, go up by one, or start again.
_FEW_STEPS = 3
_BLOCKS_AT_ONCE = 12
_SEPARATOR_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", WHITESPACE: "spaces"}


class _Block(NamedTuple):
    """Whole lines of a file: the number of the first, their count, and their bytes."""

    line: int
    lines: int
    data: bytes
    first: bool
    last: bool


def read(file: Opened, options: Options) -> Contents:
    """The whole file."""
    layout, parsed = read_rows(file.stream, file.path, options)
    return _unambiguous(layout), parsed


def read_rows(
    stream: IO[bytes], path: Path | None, options: Options
) -> tuple[TextLayout, ParsedBlock]:
    """The same with 1.234 taken for a decimal. ``path`` is set if the stream is just that file."""
    layout, blocks = _open_blocks(stream, options)
    first = next(blocks)
    # Short lines, such as blank ones, would make the file seem to hold more rows than it can.
    line = max(len(first.data) / first.lines, len(layout.roles.names))
    expected = 0 if first.last or path is None else int(path.stat().st_size / line)
    blocks = chain([first], blocks)
    batches = iter(lambda: list(islice(blocks, _BLOCKS_AT_ONCE)), [])
    parsed = (x for each in batches for x in read_ahead(partial(_read_block, layout), each))
    with closing(parsed):  # Closing ends the threads that read ahead.
        return layout, join_blocks(iter(track(parsed, "Reading")), expected)


class TextReader(Reader):
    """Nothing says how many rows there are until they have been parsed."""

    layout: TextLayout

    def __init__(self, path: Path, layout: TextLayout) -> None:
        count = 2 + int(unpacked_size(path) // BLOCK_BYTES)
        self.layout, self.chunks = layout, SequentialChunks(partial(_walk, path, layout), count)

    def rows(self, chunk: _Block) -> ParsedBlock:
        return _read_block(self.layout, chunk)

    def id_blocks(self) -> Iterator[tuple[Array, Any]]:
        only = replace(self.layout, roles=replace(self.layout.roles, measurements=(), labels=()))

        def ids_in(chunk: _Block) -> tuple[Array, Any]:
            """Parsing only the IDs takes a third of the time."""
            plain = not (chunk.first or chunk.last) and read_with_arrow(*chunk[:3], only)
            parsed = plain or self.read(chunk)
            return parsed.lines, parsed.texts[0]

        return read_ahead(ids_in, self.chunks)


def scan(file: Opened, path: Path, options: Options, remote: bool) -> Reader:
    """The file's reader."""
    return TextReader(path, _unambiguous(_open_blocks(file.stream, options)[0]))


def text_layout(lines: list[str], encoding: str, options: Options) -> TextLayout:
    """The layout of a file that starts with these lines."""
    line, lines = 1 + (options.skip_rows or 0), lines[options.skip_rows :]
    separator = options.separator or find_separator(lines)
    if (layout := _plain_layout(lines, separator, line, options)) is None:
        head = take_head(split_lines(lines, separator, line), options)
        if not options.keeps_every_row:
            refuse_second_table(head)
        layout = decide_layout(head, options, separator)
        if separator == ";" and layout.roles.notation.decimal is None:
            # Semicolons come from countries in which a point may group thousands.
            rows = (x.cells for x in head if x.line >= layout.first_line)
            cells = (x[p] for x in rows for p in layout.roles.measurements if p < len(x))
            layout = replace(layout, either_mark=next(filter(EITHER_MARK.fullmatch, cells), ""))
    notation, mark = layout.roles.notation, _SEPARATOR_NAMES.get(separator, repr(separator))
    dialect = f"separated by {mark}" if len(layout.roles.names) > 1 else "in one column"
    dialect += ", with decimal commas" if notation.decimal == "," else ""
    dialect += ", with thousands separators" if notation.grouped and not options.decimal else ""
    assumed = encoding == "cp1252" and not options.encoding
    dialect += "; if names look garbled, pass --encoding, such as gbk or cp932" if assumed else ""
    return replace(layout, notes=(f"Text in {encoding}, {dialect}.", *layout.notes))


def _unambiguous(layout: TextLayout) -> TextLayout:
    if layout.either_mark:
        raise InputError(f'"{layout.either_mark}" {EITHER_MARK_ADVICE}')
    return layout


def _plain_layout(
    lines: list[str], separator: str, line: int, options: Options
) -> TextLayout | None:
    """The layout from a few rows, if they and some further down leave nothing in doubt."""
    if len(lines) < 5 * _PLAIN_LINES or options.order:
        return None
    head = list(split_lines(lines[:_PLAIN_LINES], separator, line))
    probes = split_lines(lines[: _PLAIN_LINES : -(len(lines) // _PROBES)], separator)
    rows = [record.cells for record in (*head[1:], *probes)]
    if any(len(row) != len(rows[0]) or not row[0] for row in rows):
        return None
    kinds = Notation.of(options).kinds([*chain(*rows)]).reshape(len(rows), -1)
    numeric, texts = is_number(kinds).all(axis=0), (kinds == Kind.TEXT).all(axis=0)
    coded = any(map(may_name_codes, compress(head[0].cells, np.ravel(numeric))))
    for place in {*np.flatnonzero(numeric)[:1], *np.flatnonzero(numeric)[-1:]}:
        # A column at either end that keeps an order may be an axis, or number blocks.
        values = numbers_in([record.cells[place] for record in head[1:]])
        coded |= len(set(np.diff(values))) <= _FEW_STEPS or runs_one_way(values)
    if (numeric | texts).all() and not coded:
        with suppress(InputError):
            layout = decide_layout(take_head(head, options), options, separator)
            roles = layout.roles
            counts = roles.id_is_guess and roles.id is not None and not (roles.id == 0 and texts[0])
            marked = roles.notation.decimal or Kind.NUMBER not in kinds
            return layout if marked and not counts and layout.header == head[0].cells else None
    return None


def _open_blocks(
    stream: IO[bytes], options: Options, layout: TextLayout | None = None
) -> tuple[TextLayout, Iterator[_Block]]:
    """The layout, unless it is known, and the blocks below the header. There is at least one."""
    sizes = chain([BLOCK_BYTES // _HEAD_SHARE], repeat(BLOCK_BYTES))
    text = Text(lambda: stream.read(next(sizes)), options.encoding)
    blocks = text.blocks()
    if options.key is not None:
        lines = lines_of(b"".join(blocks))
        records = list(split_lines(lines, options.separator or find_separator(lines)))
        span = chosen_lines(records, options.key)
        # The lines above the table turn blank, and so keep their numbers.
        table = "\n" * (span.start - 1) + "".join(lines[span.start - 1 : span.stop - 1])
        blocks = iter([table.encode()])
    start, lines = [], []
    for data in blocks:
        start += data.splitlines(keepends=True)
        lines += lines_of(data)
        head = [x for x in lines[options.skip_rows :][: 100 * _HEAD_LINES] if x[0] not in "#!\n"]
        if len(head) >= _HEAD_LINES or sum(len(x) > _LONG_LINE for x in head) >= _LONG_LINES:
            break
    layout = layout or text_layout(lines, text.encoding, options)
    return layout, _numbered(b"".join(start[layout.first_line - 1 :]), blocks, layout.first_line)


def _numbered(held: bytes, blocks: Iterator[bytes], top: int) -> Iterator[_Block]:
    """A short block joins the one before, so that footnotes lie in the last with rows above."""
    line = top
    for data in blocks:
        if not held or (len(data) < BLOCK_BYTES // _HEAD_SHARE and len(held) < 2 * BLOCK_BYTES):
            held += data
            continue
        yield _Block(line, count := occurrences("\n", held), held, line == top, False)
        line, held = line + count, data
    held = held.rstrip(b"\r\n") + b"\n"
    yield _Block(line, occurrences("\n", held), held, line == top, True)


def _walk(path: Path, layout: TextLayout, _: int) -> Iterator[tuple[int, _Block]]:
    with opened(path) as file:
        yield from enumerate(_open_blocks(file.stream, layout.options, layout)[1])


def _read_block(layout: TextLayout, block: _Block) -> ParsedBlock:
    declared, line = layout.declared or (0, 0)
    count = block.line + block.lines - layout.first_line
    if block.last and count < declared:
        raise InputError(
            f"the file declares {declared:,} rows and has {count:,}, so it seems cut short; copy "
            f"it again, or pass --skip-rows {line} to read what is there"
        )
    if layout.roles.measurements and (parsed := read_with_arrow(*block[:3], layout)):
        return parsed
    records = list(split_lines(lines_of(block.data), layout.separator, block.line))
    if not layout.options.keeps_every_row:
        header = [Record(block.line - 1, layout.header)] if layout.header else []
        refuse_second_table([*header, *records], whole=False)
    return read_records(records, layout, block.last)
