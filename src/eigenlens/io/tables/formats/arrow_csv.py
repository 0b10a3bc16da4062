"""Arrow's parsing of text in which each line is a row, and each measurement a plain number."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from eigenlens.core.typing import Array
from eigenlens.frames.cells import to_text
from eigenlens.frames.options import WHITESPACE
from eigenlens.io.tables.layout.rows import Layout, ParsedBlock

# Arrow spends 20 kB, and the time of 200 cells, on each column of each block. A table that is
# wider than this is given to it as one long column.
_WIDE = 1000
# In that column, the cell that follows each row.
_ROW_END = "\x1e"
_SMALL_BYTES, _NUMERALS = 2**17, b"0123456789.,-"


def read_with_arrow(data: bytes, line: int, lines: int, layout: Layout) -> ParsedBlock | None:
    """The rows in so many lines from number ``line`` on; None unless each is a plain row."""
    if not layout.roles.measurements or not lines or layout.roles.scales:
        return None
    if layout.separator == WHITESPACE:
        if b'"' in data:
            return None
        data = b"".join([b" ".join(row.split()) + b"\n" for row in data.splitlines()])
    try:
        parse = _as_one_column if len(layout.roles.names) > _WIDE else _as_columns
        numbers, cells = parse(data, layout)
    except pa.ArrowInvalid:
        return None
    if len(numbers) != lines:
        return None
    texts = [to_text(column) for column in cells]
    # A quote after padding is Arrow's text; a row without numbers may be blank or a comment.
    padded_quote = any(pc.starts_with(text, '"').true_count for text in texts)
    if padded_quote or np.isnan(numbers[np.isnan(numbers[:, 0])]).all(axis=1).any():
        return None
    return ParsedBlock(numbers, texts, np.arange(line, line + lines))


def read_ids(data: bytes, lines: int, layout: Layout) -> Any:
    """Only the IDs, which takes a third of the time; None unless each line is surely a row."""
    roles, name = layout.roles, str(layout.roles.id)
    if layout.separator == WHITESPACE or len(roles.names) > _WIDE or roles.id != 0:
        return None
    try:
        ids = _read_csv(data, layout, column_types={name: pa.string()}, include_columns=[name])
    except pa.ArrowInvalid:
        return None
    ids = to_text(ids.column(0).combine_chunks())
    unsure = pc.or_(pc.match_substring_regex(ids, '^([#%/!`"]|$)'), pc.equal(ids, roles.names[0]))
    return None if len(ids) != lines or pc.any(unsure).as_py() else ids


def _read_csv(data: bytes, layout: Layout, **conversion: Any) -> Any:
    names = [str(place) for place in range(max(layout.fields, len(layout.roles.names)))]
    return csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        csv.ParseOptions(delimiter=layout.separator),
        csv.ConvertOptions(**conversion),
    )


def _as_columns(data: bytes, layout: Layout) -> tuple[Array, list[Any]]:
    """The measurements, and the columns of text."""
    roles = layout.roles
    types = [pa.string()] * len(roles.names) + [pa.null()] * (layout.fields - len(roles.names))
    for place in roles.measurements:
        types[place] = pa.float64()
    table = _read_csv(
        data,
        layout,
        column_types={str(place): kind for place, kind in enumerate(types)},
        null_values=_missing(roles.notation.missing, data),
        decimal_point=roles.notation.decimal or ".",
    )
    if not len(table):
        raise pa.ArrowInvalid("only blank lines")
    batch = table.combine_chunks().to_batches()[0]
    numbers = np.asarray(batch.select(roles.measurements).to_tensor(null_to_nan=True))
    return numbers, [batch.column(place) for place in roles.texts]


def _as_one_column(data: bytes, layout: Layout) -> tuple[Array, list[Any]]:
    """The same, with each separator turned into a line end. Within quotes it is turned back."""
    roles, separator, width = layout.roles, layout.separator, len(layout.roles.names)
    if b"\r" in data and b"\r" in (data := data.replace(b"\r\n", b"\n")):
        raise pa.ArrowInvalid("a stray line end")
    data = data.replace(b"\n", f"\n{_ROW_END}\n".encode()).replace(separator.encode(), b"\n")
    cells = csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=["cell"]),
        csv.ParseOptions(delimiter=separator, newlines_in_values=True, ignore_empty_lines=False),
        csv.ConvertOptions(column_types={"cell": pa.string()}),
    ).column(0)
    step = max(layout.fields, width) + 1
    ends = np.flatnonzero(pc.equal(cells, _ROW_END).to_numpy())
    if not np.array_equal(ends, np.arange(step - 1, len(cells) + step - 1, step)):
        raise pa.ArrowInvalid("a row of another length")
    starts = ends[:, None] + 1 - step
    absent = pc.is_in(cells, pa.array(_missing(roles.notation.missing, data))).to_numpy()
    if not absent[starts + np.arange(width, step - 1)].all():
        raise pa.ArrowInvalid("a cell after the last column")
    places = (starts + np.array(roles.measurements)).ravel()
    measured = cells.take(pa.array(places, mask=absent[places]))
    if b" " in data or b"\t" in data:
        measured = pc.ascii_trim(measured, " \t")
    if roles.notation.decimal == ",":
        measured = pc.replace_substring(pc.replace_substring(measured, ".", "?"), ",", ".")
    numbers = measured.cast(pa.float64()).to_numpy().reshape(len(ends), -1)
    texts = (cells.take(starts[:, 0] + place).combine_chunks() for place in roles.texts)
    return numbers, [pc.replace_substring(text, "\n", separator) for text in texts]


def _missing(words: frozenset[str], data: bytes) -> list[str]:
    """Arrow indexes the spellings anew for each column, so a small block gets only its own."""
    spellings = {case(word) for word in words for case in (str, str.upper, str.title)}
    if len(data) > _SMALL_BYTES:
        return sorted(spellings)
    present = set(data.translate(None, _NUMERALS)) | set(_NUMERALS)
    return [word for word in spellings if present.issuperset(word.encode())]
