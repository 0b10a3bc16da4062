"""Rows that sum the others up, above or below them."""

from collections.abc import Callable

import numpy as np

from eigenlens.core.typing import Array
from eigenlens.frames.vocabulary import SUMMARY_NAME, TALLY_NAME, TOTAL_NAME
from eigenlens.io.tables.layout.rows import Layout, ParsedBlock

# So many different statistics in the last rows are a summary, whatever their values.
_SURELY_STATISTICS = 2


def without_summaries(
    parsed: ParsedBlock,
    layout: Layout,
    first: bool = True,
    last: bool = True,
    others: Callable[[], Array] | None = None,
) -> ParsedBlock:
    """Leave out tallies, statistics, and totals that the other rows add up to.

    If the block is not both the ``first`` and the ``last``, ``others`` gives the
    ``column_totals`` of the rest of the table.
    """
    if layout.options.keeps_every_row or not isinstance(parsed.numbers, np.ndarray):
        return parsed
    for step in [-1] * last + [1] * first:
        rows, names = range(len(parsed.lines))[::step], []
        for row in rows:
            if not (name := next(filter(names_summary, _words(parsed, row)), "")):
                break
            names.append(name.lower() if SUMMARY_NAME.fullmatch(name) else "")
        if not names or len(names) > len(parsed.lines) - (0 if others else 2):
            continue
        named = np.isin(np.arange(len(parsed.lines)), rows[: len(names)])
        if not any(names) or len(set(names)) == len(names) >= _SURELY_STATISTICS:
            parsed = _without(parsed, named, "Skipped as summaries of the other rows")
        elif all(map(TOTAL_NAME.fullmatch, names)) and _sums_up(
            column_totals(parsed.numbers[~named]) + (others() if others else 0),
            parsed.numbers[named],
        ):
            parsed = _without(parsed, named, "Skipped as totals of the other rows")
        else:
            remark = "Named like a total, but kept as data (see --drop-row)"
            parsed.remarks[remark] = parsed.lines[named].tolist()
    return parsed


def names_summary(text: str) -> bool:
    """Whether a row with this ID or label may sum the others up."""
    return bool(SUMMARY_NAME.fullmatch(text) or TALLY_NAME.fullmatch(text))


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


def _without(parsed: ParsedBlock, rows: Array, remark: str) -> ParsedBlock:
    """These rows are the block's first or last."""
    start, count = (int(rows.sum()) if rows[0] else 0), int((~rows).sum())
    kept = slice(start, start + count)
    return ParsedBlock(
        parsed.numbers[kept],
        [text[kept] for text in parsed.texts],
        parsed.lines[kept],
        [cell._replace(row=cell.row - start) for cell in parsed.bad_cells if not rows[cell.row]],
        {**parsed.remarks, remark: parsed.lines[rows].tolist()},
    )
