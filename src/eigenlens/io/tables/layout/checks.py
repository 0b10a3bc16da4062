"""What only the rows themselves can show: totals, repeated IDs, late labels and bad cells.

A read gives these functions its one block, and a scan each of its many.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.core.wording import MOST_NAMED, counted, first_few, listed, shell_word
from eigenlens.frames.cells import EITHER_MARK, Kind, Notation
from eigenlens.frames.lookup import deduplicate_names, find_all
from eigenlens.frames.options import Options
from eigenlens.frames.table import Table
from eigenlens.frames.vocabulary import SUMMARY_NAME, TOTAL_NAME, names_a_summary
from eigenlens.io.tables.layout.blocks import HEAD_CELLS, BadCell, Layout, ParsedBlock
from eigenlens.io.tables.layout.records import shortened

EITHER_MARK_ADVICE = (
    "could have a decimal mark or a thousands separator; say which mark is the decimal one with "
    "--decimal . or --decimal ,"
)
# Beside so many others, a row that is called a total is one, whatever its values.
_MANY_ROWS = 5
# An exact sum of so many rows, in as many columns, is no chance unless the numbers are small.
_EXACT, _FEWEST_PARTS, _LEAST_SUM = 1e-9, 3, 100
# Subtotals are sought in so many columns, of a table that is short enough to be meant for reading.
_MOST_SUMS, _MOST_WITH_SUBTOTALS = 12, 5000
# So many cells, evenly spread, show what a whole column holds.
_PROBES = 100


def without_summaries(
    parsed: ParsedBlock, layout: Layout, ends: tuple[bool, bool] = (True, True)
) -> ParsedBlock:
    """Leave out tallies, statistics and totals. ``ends`` says which of a file's the block has."""
    dense = isinstance(parsed.numbers, np.ndarray)
    if layout.options.keeps_every_row or layout.is_matrix or not dense:
        return parsed
    totals = []
    if all(ends) and parsed.texts and len(parsed.lines) <= _MOST_WITH_SUBTOTALS:
        totals = parsed.lines[_sums_of_neighbours(parsed.numbers[:, :_MOST_SUMS])].tolist()
    for step in [-1] * ends[1] + [1] * ends[0]:
        count = len(parsed.lines)
        names = [*takewhile(bool, (_summary_name(parsed, layout, x) for x in range(count)[::step]))]
        if not names or len(names) > count - 2 * all(ends):
            continue
        lines = parsed.lines[::step][: len(names)].tolist()[::step]
        statistics = {name.lower() for name in names if SUMMARY_NAME.fullmatch(name)}
        if not statistics or len(statistics) == len(names) > 1:
            remark = "Skipped as summaries of the other rows"
            parsed = replace(parsed.without(lines), remarks={**parsed.remarks, remark: lines})
        elif len(names) == 1 and TOTAL_NAME.fullmatch(names[0]) and _is_total(parsed, step, ends):
            totals += lines
        elif not set(lines) <= set(totals):
            remark = "Named like a total, but kept as data (see --drop-row)"
            parsed = replace(parsed, remarks={**parsed.remarks, remark: lines})
    remarks = {"Skipped as totals of the other rows": sorted(set(totals))} if totals else {}
    return replace(parsed.without(totals), remarks=parsed.remarks | remarks)


def _summary_name(parsed: ParsedBlock, layout: Layout, row: int) -> str:
    line = parsed.lines[row]
    words = [text[row].as_py() for text in parsed.texts]
    words += [cell.text for cell in parsed.bad_cells[-100:] if cell.line == line]
    words += [] if layout.rows is None else [layout.rows.index[line - 1]]
    return str(next(filter(names_a_summary, words), ""))


@np.errstate(all="ignore")
def _is_total(parsed: ParsedBlock, step: int, ends: tuple[bool, bool]) -> bool:
    """Whether the row at one end is what it is called. It may weight the others, or count more."""
    row, others = parsed.numbers[::step][0], parsed.numbers[::step][1:]
    if len(others) >= _MANY_ROWS or not all(ends):  # Unless it is a level, as "free" is.
        columns = ((x, x[-(step < 0)]) for x in parsed.texts)
        return all(pc.equal(x, y).true_count == 1 for x, y in columns if names_a_summary(y))
    sums = np.nansum(others, axis=0)
    agree = np.isclose(row, [sums, sums / len(others)], 0.01, 0.005).any(axis=0)  # If rounded.
    return bool(2 * agree.sum() > np.isfinite(row).sum())


def _sums_of_neighbours(numbers: Array) -> Array:
    """The rows that are the sum of a run of rows right above or below them, whatever their name."""
    found, summed = np.zeros((2, len(numbers)), bool)
    rows = np.arange(len(numbers))[:, None]
    for step in (1, -1) if (numbers >= _LEAST_SUM).any() else ():
        cells = np.where(np.isfinite(numbers) & (numbers > 0), numbers, 0)[::step].astype(float)
        above, starts = np.cumsum(cells, axis=0) - cells, np.zeros(cells.shape, int)
        for place, (sums, values) in enumerate(zip(above.T, cells.T, strict=True)):
            starts[:, place] = sums.searchsorted(sums - values * (1 - _EXACT), "right") - 1
        runs = above - np.take_along_axis(above, starts, 0)
        exact = (abs(runs - cells) < _EXACT * cells) & (rows - starts >= _FEWEST_PARTS)
        exact &= cells >= _LEAST_SUM
        for row in np.flatnonzero(exact.sum(axis=1) >= _FEWEST_PARTS):
            start = np.bincount(starts[row, exact[row]]).argmax()
            agree = exact[row] & (starts[row] == start)
            # Shares and rates do not add up, so a third of the columns is enough.
            if len(set(cells[row, agree])) >= max(_FEWEST_PARTS, len(agree) / 3):
                found[::step][row] = summed[::step][start : row + 1] = True
    # Totals organise a table. One pack of 40 after those of 4, 6, 10 and 20 is a sample.
    return found & (2 * summed.sum() > len(numbers))


def settle_ids(layout: Layout, blocks: Callable[[], Iterable[tuple[Array, Any]]]) -> Layout:
    """Refuse, number or leave out repeated IDs, or make a label of them. Each row takes 8 bytes.

    ``blocks`` gives the lines and the IDs of all rows, some at a time.
    """
    roles, options = layout.roles, layout.options
    hashes, blank = np.concatenate([_hashes(ids) for _, ids in blocks()]), _hashes(pa.array([""]))
    hashes.sort()
    repeats = hashes[1:][(hashes[1:] == hashes[:-1]) & (hashes[1:] != blank)]
    if roles.id is None or not (len(repeats) or blank in hashes):
        return layout
    free = options.id is None and options.duplicates == "error" and not options.samples_in_columns
    if free and len(repeats) and (roles.id_is_guess or 2 * len(repeats) >= len(hashes)):
        note = (
            f'"{roles.names[roles.id]}" repeats, so it is a label and not the ID; --duplicates '
            "rename keeps it the ID."
        )
        roles = replace(roles, id=None, labels=roles.texts)
        return replace(layout, roles=roles, notes=(*layout.notes, note))
    parts, row = [], 1
    for lines, ids in blocks():
        odd = np.flatnonzero(np.isin(_hashes(ids), np.append(repeats, blank)))
        spelt = ids.take(odd).cast(pa.string()).fill_null("")
        parts.append((lines[odd], row + odd, np.array(spelt)))
        row += len(lines)
    lines, rows, given = map(np.concatenate, zip(*parts, strict=True))
    ids = pd.Index(np.where(unnamed := given == "", "row " + pd.Index(rows).astype(str), given))
    notes = [f"Without an ID, so called {listed(ids[unnamed])}."] if unnamed.any() else []
    noun = "feature name" if options.samples_in_columns else "ID"
    ids, keep, more = deduplicate_names(ids, options.duplicates, noun)
    notes = [*layout.notes, *notes, *more]
    return replace(layout, renamed=pd.Series(ids, lines), dropped=lines[~keep], notes=tuple(notes))


def _hashes(ids: Any) -> Array:
    text = ids.cast(pa.string()).fill_null("") if ids.null_count else ids
    return np.asarray(pd.util.hash_array(text.to_numpy(zero_copy_only=False), categorize=False))


def late_labels(parsed: ParsedBlock, layout: Layout) -> dict[str, pd.Series]:
    """The measurements that were empty in the first rows, and hold only this text further down."""
    texts: dict[str, dict[int, str]] = {}
    for line, column, text in parsed.bad_cells:
        if column in layout.roles.blank:
            texts.setdefault(column, {})[line] = text
    late = {}
    for name, cells in texts.items():
        others = parsed.numbers[~np.isin(parsed.lines, [*cells]), layout.columns.get_loc(name)]
        if np.isnan(others).all() and (Notation().kinds([*cells.values()]) == Kind.TEXT).all():
            late[name] = pd.Series(cells, dtype=object).reindex(parsed.lines)
    return late


def refuse_late_numbers(parsed: ParsedBlock, layout: Layout) -> None:
    """Stop at a label that said only "Offline" in the first rows, and is mostly readings."""
    roles, options, count = layout.roles, layout.options, len(parsed.lines)
    if count * len(roles.names) <= HEAD_CELLS or options.columns or options.features:
        return
    for place, text in zip(roles.texts, parsed.texts, strict=True):
        if place == roles.id or place in roles.verbatim or not pa.types.is_string(text.type):
            continue
        cells = text.take(np.arange(0, count, 1 + count // _PROBES)).fill_null("").to_pylist()
        kinds, name = roles.notation.kinds(cells), roles.names[place]
        late = kinds[0] == Kind.TEXT and (kinds == Kind.NUMBER).mean() > 0.5
        if late and place not in find_all((*options.label, *options.exclude), roles.names):
            raise InputError(
                f'"{name}" starts with {shortened(cells[0])} but holds mostly numbers; pass '
                f"--numeric {shell_word(name)} --odd-cells missing, or --label {shell_word(name)}"
            )


def check_cells(table: Table, parsed: ParsedBlock, ids: pd.Index, options: Options) -> Table:
    """Refuse the bad cells that the flags left in a block with these IDs, or note their reading."""
    if not parsed.bad_cells:
        return table
    lines, names = set(parsed.lines[ids.isin(table.values.index)].tolist()), set(table.values)
    if not (cells := [x for x in parsed.bad_cells if x.line in lines and x.column in names]):
        return table
    which = first_few(
        cells, say=lambda x: f'{shortened(x.text)} (line {x.line}, column "{x.column}")'
    )
    if options.odd_cells != "error":
        meanings = {"number": "the number in them, or missing", "infinite": "unreadable"}
        meaning = meanings.get(options.odd_cells, "missing")
        return table.noting(f"Read {counted(len(cells), 'odd cell')} as {meaning}: {which}.")
    if EITHER_MARK.fullmatch(cells[0].text):
        raise InputError(f"{which} {EITHER_MARK_ADVICE}")
    ways = _ways_out(cells)
    if options.order:
        ways.append("the answer among those of --order")
    if not table.has_header and cells[0].line == cells[-1].line:
        ways.insert(0, "--header if the first line holds names")
    raise InputError(
        f"{counted(len(cells), 'cell')} among the numbers cannot be read: {which}; pass "
        f"{', or '.join(ways)}"
    )


def _ways_out(cells: list[BadCell]) -> list[str]:
    """The likeliest comes first."""
    first, ways = cells[0].text, ["--odd-cells missing to read such cells as missing"]
    if not math.isnan(Notation().learn([first]).number_in(first)):
        # Prices, shares and flagged values are numbers. A limit such as <0.01, or B12, may not be.
        unsure = first[0] in "<>≤≥#" or first[0].isalpha()
        ways.insert(unsure, "--odd-cells number to take the number in them")
    if len(names := dict.fromkeys(cell.column for cell in cells)) <= MOST_NAMED:
        labels = " ".join(f"--label {shell_word(name)}" for name in names)
        # A failed reading has few spellings. Many, such as 2010-11, are no numbers at all.
        many = len(ways) == 1 and len({cell.text for cell in cells}) > MOST_NAMED * len(names)
        ways.insert(0 if many else len(ways), f"{labels} if that is no measurement")
    if Kind.NUMBER in Notation().kinds([first]):
        ways.append(f"--decimal {max('.,', key=first.rfind)} if that is the decimal mark")
    return ways
