"""Arrow's parsing of text in which each line is a row, and each measurement a plain number."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from eigenlens.core.typing import Array
from eigenlens.frames.cells import to_text
from eigenlens.frames.options import WHITESPACE
from eigenlens.io.tables.layout.blocks import ParsedBlock
from eigenlens.io.tables.layout.rows import TextLayout

# Arrow spends 20 kB, and the time of 200 cells, on each column of each block. A table that is
# wider than this is given to it as one long column.
_WIDE = 1000
# In that column, the cell that follows each row.
_ROW_END = "\x1e"
_SMALL_BYTES, _NUMERALS = 2**17, b"0123456789.,-"


def read_with_arrow(line: int, lines: int, data: bytes, layout: TextLayout) -> ParsedBlock | None:
    """The rows in so many lines from number ``line`` on; None unless each is a plain row."""
    roles, spaced = layout.roles, layout.separator == WHITESPACE
    if roles.scales or (spaced and b'"' in data):
        return None
    if spaced:
        data = b"".join([b" ".join(row.split()) + b"\n" for row in data.splitlines()])
    try:
        numbers, cells = (_as_one_column if len(roles.names) > _WIDE else _as_columns)(data, layout)
    except pa.ArrowInvalid:
        return None
    texts = [to_text(column) for column in cells]
    # A quote after padding is Arrow's text.
    unsure: Any = len(numbers) != lines or any(pc.starts_with(x, '"').true_count for x in texts)
    # A row without numbers may be blank, a comment or the header again.
    if roles.measurements:
        unsure = unsure or np.isnan(numbers[np.isnan(numbers[:, 0])]).all(axis=1).any()
    elif not unsure:
        remarks = pc.match_substring_regex(texts[0], "^([#%/!`]|$)")
        unsure = roles.id or pc.or_(remarks, pc.equal(texts[0], roles.names[0])).true_count
    return None if unsure else ParsedBlock(numbers, texts, np.arange(line, line + lines))


def _as_columns(data: bytes, layout: TextLayout) -> tuple[Array, list[Any]]:
    """The measurements, and the columns of text."""
    roles = layout.roles
    names = [*map(str, range(max(layout.fields, len(roles.names))))]
    types = {names[place]: pa.float64() for place in roles.measurements}
    types |= {names[place]: pa.string() for place in roles.texts}
    types |= dict.fromkeys(names[len(roles.names) :], pa.null())
    table = csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        csv.ParseOptions(delimiter=layout.separator),
        csv.ConvertOptions(
            column_types=types,
            include_columns=list(types),
            null_values=_missing(roles.notation.missing, data),
            decimal_point=roles.notation.decimal or ".",
        ),
    )
    if not len(table):
        raise pa.ArrowInvalid("only blank lines")
    batch, count = table.combine_chunks().to_batches()[0], len(roles.measurements)
    measured = batch.select(range(count))
    numbers = measured.to_tensor(null_to_nan=True) if count else np.empty((len(batch), 0))
    return np.asarray(numbers), [batch.column(count + x) for x in range(len(roles.texts))]


def _as_one_column(data: bytes, layout: TextLayout) -> tuple[Array, list[Any]]:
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
    places = (starts + np.array(roles.measurements, int)).ravel()
    measured = cells.take(pa.array(places, mask=absent[places]))
    if b" " in data or b"\t" in data:
        measured = pc.ascii_trim(measured, " \t")
    if roles.notation.decimal == ",":
        measured = pc.replace_substring(pc.replace_substring(measured, ".", "?"), ",", ".")
    numbers = measured.cast(pa.float64()).to_numpy().reshape(len(ends), len(roles.measurements))
    texts = (cells.take(starts[:, 0] + place).combine_chunks() for place in roles.texts)
    return numbers, [pc.replace_substring(text, "\n", separator) for text in texts]


def _missing(words: frozenset[str], data: bytes) -> list[str]:
    """Arrow indexes the spellings anew for each column, so a small block gets only its own."""
    spellings = {case(word) for word in words for case in (str, str.upper, str.title)}
    if len(data) > _SMALL_BYTES:
        return sorted(spellings)
    present = set(data.translate(None, _NUMERALS)) | set(_NUMERALS)
    return [word for word in spellings if present.issuperset(word.encode())]
