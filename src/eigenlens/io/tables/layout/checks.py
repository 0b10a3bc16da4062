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
# So many different statistics in the last rows are a summary, whatever their values.
_SURELY_STATISTICS = 2
# So many cells, evenly spread, show what a whole column holds.
_PROBES = 100


def without_summaries(
    parsed: ParsedBlock,
    layout: Layout,
    ends: tuple[bool, bool] = (True, True),
    totals: Callable[[], Array] | None = None,
) -> ParsedBlock:
    """Leave out tallies, statistics, and totals that the other rows add up to.

    ``ends`` says whether the block starts the file, and whether it ends it. If it does not do both,
    ``totals`` gives the ``column_totals`` of the whole file.
    """
    dense = isinstance(parsed.numbers, np.ndarray)
    if layout.options.keeps_every_row or layout.is_matrix or not dense:
        return parsed
    for step in [-1] * ends[1] + [1] * ends[0]:
        count = len(parsed.lines)
        names = [*takewhile(bool, (_summary_name(parsed, layout, x) for x in range(count)[::step]))]
        if not names or len(names) > count - 2 * all(ends):
            continue
        cut = len(names) if step > 0 else count - len(names)
        named, rest = (parsed.take(x) for x in (slice(cut), slice(cut, None))[::step])
        statistics = {name.lower() for name in names if SUMMARY_NAME.fullmatch(name)}
        remark = "Named like a total, but kept as data (see --drop-row)"
        if not statistics or len(statistics) == len(names) >= _SURELY_STATISTICS:
            parsed, remark = rest, "Skipped as summaries of the other rows"
        elif all(map(TOTAL_NAME.fullmatch, names)):
            whole = column_totals(parsed.numbers) if totals is None or all(ends) else totals()
            if _sums_up(whole - column_totals(named.numbers), named.numbers):
                parsed, remark = rest, "Skipped as totals of the other rows"
        parsed = replace(parsed, remarks={**parsed.remarks, remark: named.lines.tolist()})
    return parsed


@np.errstate(all="ignore")
def column_totals(rows: Array) -> Array:
    """Each column's sum and its count of values, shape (2, columns)."""
    return np.array([np.nansum(rows, axis=0, dtype=float), (~np.isnan(rows)).sum(axis=0)])


def _summary_name(parsed: ParsedBlock, layout: Layout, row: int) -> str:
    line = parsed.lines[row]
    words = [text[row].as_py() for text in parsed.texts]
    words += [cell.text for cell in parsed.bad_cells[-100:] if cell.line == line]
    words += [] if layout.rows is None else [layout.rows.index[line - 1]]
    return str(next(filter(names_a_summary, words), ""))


@np.errstate(all="ignore")
def _sums_up(others: Array, totals: Array) -> bool:
    sums, means = others[0], others[0] / others[1]
    agree = np.isclose(totals, sums, 0.01) | np.isclose(totals, means, 0.01, 0.005)  # If rounded.
    return bool((2 * agree.sum(axis=1) > (~np.isnan(totals)).sum(axis=1)).all())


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
        ways.append("--header if the first line holds names")
    raise InputError(
        f"{counted(len(cells), 'cell')} among the numbers cannot be read: {which}; pass "
        f"{', or '.join(ways)}"
    )


def _ways_out(cells: list[BadCell]) -> list[str]:
    """The likeliest comes first."""
    first, ways = cells[0].text, ["--odd-cells missing to read such cells as missing"]
    if not math.isnan(Notation().learn([first]).number_in(first)):
        # Prices, shares and flagged values are numbers. A limit such as <0.01 may not be one.
        ways.insert(first[0] in "<>≤≥#", "--odd-cells number to take the number in them")
    if len(names := dict.fromkeys(cell.column for cell in cells)) <= MOST_NAMED:
        labels = " ".join(f"--label {shell_word(name)}" for name in names)
        # A failed reading has few spellings. Many, such as 2010-11, are no numbers at all.
        many = len(ways) == 1 and len({cell.text for cell in cells}) > MOST_NAMED * len(names)
        ways.insert(0 if many else len(ways), f"{labels} if that is no measurement")
    if Kind.NUMBER in Notation().kinds([first]):
        ways.append(f"--decimal {max('.,', key=first.rfind)} if that is the decimal mark")
    return ways
