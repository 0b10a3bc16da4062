"""Totals and footnotes below the data."""

from collections.abc import Callable

import numpy as np

from eigenlens.core.typing import Array
from eigenlens.frames.vocabulary import names_total
from eigenlens.io.tables.layout.rows import Layout, ParsedBlock

# A footer is a few lines; more rows without numbers are data.
_LONGEST_FOOTER = 10


def without_footer(
    piece: ParsedBlock, layout: Layout, above: Callable[[], Array] | None = None
) -> ParsedBlock:
    """Leave out totals that the rows above add up to, and footnotes below a blank line.

    If the piece only ends the table, ``above`` gives the ``tally`` of the rows before it.
    """
    if layout.options.keeps_every_row or not isinstance(piece.numbers, np.ndarray):
        return piece
    end = len(piece.lines)
    blank = np.flip(np.isnan(piece.numbers[-_LONGEST_FOOTER:]).all(axis=1))
    notes = int(blank.argmin()) if piece.numbers.size else 0
    gaps = [row for row in range(end - notes, end) if piece.lines[row] > piece.lines[row - 1] + 1]
    if gaps and all(sum(map(bool, _words(piece, row))) == 1 for row in range(gaps[0], end)):
        piece = _cut(piece, gaps[0], "Skipped as footnotes")
    end = len(piece.lines)
    totals = 0
    most = end if above else end - 2
    while totals < most and any(map(names_total, _words(piece, end - 1 - totals))):
        totals += 1
    if totals:
        rows, last = np.split(piece.numbers, [end - totals])
        if _sums_up(tally(rows) + (above() if above else 0), last):
            return _cut(piece, end - totals, "Skipped as totals of the rows above")
        remark = "Named like a total, but kept as data (see --drop-row)"
        piece.remarks[remark] = piece.lines[end - totals :].tolist()
    return piece


@np.errstate(all="ignore")
def tally(rows: Array) -> Array:
    """Each column's sum and its count of values, shape (2, columns)."""
    return np.array([np.nansum(rows, axis=0, dtype=float), (~np.isnan(rows)).sum(axis=0)])


def _words(piece: ParsedBlock, row: int) -> list[str]:
    odd = [cell.text for cell in piece.odd[-100:] if cell.row == row]
    return [str(text[row].as_py() or "") for text in piece.texts] + odd


def _sums_up(tallied: Array, totals: Array) -> bool:
    with np.errstate(all="ignore"):
        sums, means = tallied[0], tallied[0] / tallied[1]
        # Totals are often shown rounded.
        agree = np.isclose(totals, sums, 0.01) | np.isclose(totals, means, 0.01, 0.005)
    return bool((2 * agree.sum(axis=1) > (~np.isnan(totals)).sum(axis=1)).all())


def _cut(piece: ParsedBlock, end: int, remark: str) -> ParsedBlock:
    return ParsedBlock(
        piece.numbers[:end],
        [text[:end] for text in piece.texts],
        piece.lines[:end],
        [cell for cell in piece.odd if cell.row < end],
        {**piece.remarks, remark: piece.lines[end:].tolist()},
    )
