"""Totals and footnotes below the data."""

from collections.abc import Callable

import numpy as np

from eigenlens.core.typing import Array
from eigenlens.frames.vocabulary import names_total
from eigenlens.io.tables.layout.rows import Layout, ParsedBlock

# A footer is a few lines; more rows without numbers are data.
_LONGEST_FOOTER = 10


def without_footer(
    parsed: ParsedBlock, layout: Layout, above: Callable[[], Array] | None = None
) -> ParsedBlock:
    """Leave out totals that the rows above add up to, and footnotes below a blank line.

    If the block only ends the table, ``above`` gives the ``tally`` of the rows before it.
    """
    if layout.options.keeps_every_row or not isinstance(parsed.numbers, np.ndarray):
        return parsed
    end = len(parsed.lines)
    blank = np.flip(np.isnan(parsed.numbers[-_LONGEST_FOOTER:]).all(axis=1))
    notes = int(blank.argmin()) if parsed.numbers.size else 0
    gaps = [row for row in range(end - notes, end) if parsed.lines[row] > parsed.lines[row - 1] + 1]
    if gaps and all(sum(map(bool, _words(parsed, row))) == 1 for row in range(gaps[0], end)):
        parsed = _cut(parsed, gaps[0], "Skipped as footnotes")
    end = len(parsed.lines)
    totals = 0
    most = end if above else end - 2
    while totals < most and any(map(names_total, _words(parsed, end - 1 - totals))):
        totals += 1
    if totals:
        rows, last = np.split(parsed.numbers, [end - totals])
        if _sums_up(column_totals(rows) + (above() if above else 0), last):
            return _cut(parsed, end - totals, "Skipped as totals of the rows above")
        remark = "Named like a total, but kept as data (see --drop-row)"
        parsed.remarks[remark] = parsed.lines[end - totals :].tolist()
    return parsed


@np.errstate(all="ignore")
def column_totals(rows: Array) -> Array:
    """Each column's sum and its count of values, shape (2, columns)."""
    return np.array([np.nansum(rows, axis=0, dtype=float), (~np.isnan(rows)).sum(axis=0)])


def _words(parsed: ParsedBlock, row: int) -> list[str]:
    bad_cells = [cell.text for cell in parsed.bad_cells[-100:] if cell.row == row]
    return [str(text[row].as_py() or "") for text in parsed.texts] + bad_cells


def _sums_up(tallied: Array, totals: Array) -> bool:
    with np.errstate(all="ignore"):
        sums, means = tallied[0], tallied[0] / tallied[1]
        # Totals are often shown rounded.
        agree = np.isclose(totals, sums, 0.01) | np.isclose(totals, means, 0.01, 0.005)
    return bool((2 * agree.sum(axis=1) > (~np.isnan(totals)).sum(axis=1)).all())


def _cut(parsed: ParsedBlock, end: int, remark: str) -> ParsedBlock:
    return ParsedBlock(
        parsed.numbers[:end],
        [text[:end] for text in parsed.texts],
        parsed.lines[:end],
        [cell for cell in parsed.bad_cells if cell.row < end],
        {**parsed.remarks, remark: parsed.lines[end:].tolist()},
    )
