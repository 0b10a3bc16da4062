"""Lining up a sample sheet with the rows that it describes."""

import os
import re
from dataclasses import dataclass, replace
from itertools import product, takewhile
from typing import Any

import pandas as pd
import pyarrow as pa

from eigenlens.core.devices import to_host
from eigenlens.core.errors import InputError
from eigenlens.core.typing import Data
from eigenlens.core.wording import counted, listed
from eigenlens.frames.cells import Notation, to_label
from eigenlens.frames.kinds import as_pandas, frame_kind
from eigenlens.frames.table import as_ids, has_ids
from eigenlens.frames.vocabulary import ID_LIKE


@dataclass(frozen=True, eq=False)
class Joined:
    """A sheet with a row for each row of the data, how they were paired, and the mismatches."""

    frame: pd.DataFrame
    #: "by ID" or "by row number".
    how: str
    matched: int
    notes: list[str]


def join_sheet(
    sheet: Data,
    ids: pd.Index | None,
    rows: int,
    what: str = "the metadata",
    *,
    partial: bool = False,
) -> Joined:
    """Line a sheet up with ``rows`` rows of data, which have these ``ids`` or none.

    The sheet's IDs are its index, or the column that shares the most IDs with the data. A row that
    is repeated exactly counts once. If only one side has IDs, rows are paired in order. With
    ``partial`` the data is a sample, so the sheet's other IDs are no mismatch.
    """
    frame = as_frame(sheet, what)
    if ids is None:
        return _in_order(frame, pd.RangeIndex(rows), what)
    # IDs that happen to run from 0 are not the sheet's row numbers.
    named = ids.name is not None and is_numbering(frame.index) and frame.index.name != ids.name
    if frame.index.equals(ids) and not named and (ids.name != "row" or frame.index.name == "row"):
        how = "by row number" if is_numbering(ids) else "by ID"
        return Joined(frame.set_axis(ids), how, rows, [])
    text, keys = as_ids(ids), candidate_ids(frame, ids)
    shared = {key: int(text.isin(values).sum()) for key, values in keys.items()}
    if any(shared.values()):
        key = max(shared, key=shared.__getitem__)
        frame = (frame if key is None else frame.drop(columns=key)).set_axis(keys[key])
        return _by_id(frame, text, ids, what, partial)
    if not is_numbering(ids) and (alike := _alike_but_for_affixes(text, keys)):
        key, ours, theirs = alike
        frame = (frame if key is None else frame.drop(columns=key)).set_axis(theirs)
        joined = _by_id(frame, ours, ids, what, partial)
        whole, part = (text[0], ours[0]) if text[0] != ours[0] else (keys[key][0], theirs[0])
        note = f'IDs were matched without what they all share: "{whole}" as "{part}".'
        return replace(joined, notes=[note, *joined.notes])
    first = int(ids.name == "row")
    numbers = not (has_ids(ids) or is_numbering(ids))
    if numbers and first <= ids.min() <= ids.max() < first + len(frame):
        # Some rows of a table without IDs, under their numbers in it.
        return Joined(frame.iloc[ids - first].set_axis(ids), "by row number", rows, [])
    own = next((values for key, values in keys.items() if _identifies(frame, key)), None)
    if own is not None and not is_numbering(ids):
        raise InputError(
            f"{what} shares no ID with the data: it has {listed(own[:3])}, and the data has "
            f"{listed(ids[:3])}; spell them alike, or choose the data's IDs with --id"
        )
    return _in_order(frame, ids, what)


def as_frame(sheet: Data, what: str) -> pd.DataFrame:
    """A frame of any kind, a series, a dict of columns or an array, as a pandas frame."""
    if isinstance(sheet, str | os.PathLike):
        raise InputError(
            f'{what} is the text "{sheet}"; pass the values, such as a column of a frame, or '
            "read_table(path, metadata=sheet).labels"
        )
    if frame_kind(sheet):
        return as_pandas(sheet)
    try:
        return pd.DataFrame(to_host(sheet))
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{what} cannot be read as a table ({error}); pass a frame with a row per sample"
        ) from error


def is_numbering(index: pd.Index) -> bool:
    """Whether an index only counts the rows: from 0 as pandas does, or from 1 as a file's do."""
    first = int(index.name == "row")
    return not has_ids(index) and bool(index.equals(pd.RangeIndex(first, first + len(index))))


def candidate_ids(sheet: pd.DataFrame, ids: pd.Index) -> dict[Any, pd.Index]:
    """What could be the sheet's IDs, as text: its index, under None, and some of its columns."""
    keys: dict[Any, pd.Index] = {} if is_numbering(sheet.index) else {None: as_ids(sheet.index)}
    for place, (name, cells) in enumerate(sheet.items()):
        # An age or a dose may equal a numeric ID by chance.
        leads = place == 0 and not keys and has_ids(ids) and cells.is_unique
        named = name == ids.name or (sheet.shape[1] > 1 and ID_LIKE.fullmatch(str(name)))
        # A lone column is the label itself, unless it has the name of the data's IDs.
        if named or (sheet.shape[1] > 1 and (cells.dtype.kind not in "iuf" or leads)):
            keys[name] = _spelt_like(cells, ids) if cells.dtype.kind in "fM" else as_ids(cells)
    return keys


def _alike_but_for_affixes(
    ids: pd.Index, keys: dict[Any, pd.Index]
) -> tuple[Any, pd.Index, pd.Index] | None:
    """The sheet's key and both sides' IDs, once most match without a shared prefix or suffix.

    Only one side may lose a prefix, since "ctrl_1" is not "case_1".
    """
    for key, values in keys.items():
        for (ours, cut), (theirs, other_cut) in product(_trimmed(ids), _trimmed(values)):
            if not (cut and other_cut) and 2 * ours.isin(theirs).sum() > min(len(ids), len(values)):
                return key, ours, theirs
    return None


def _trimmed(ids: pd.Index) -> list[tuple[pd.Index, int]]:
    """The IDs without whole words that they all start or end with, and the prefix's length."""
    if len(ids) < 2:
        return [(ids, 0)]
    first, shortest = ids[0], min(map(len, ids))
    starts = (x.end() for x in re.finditer(r"[\W_]|[^\W\d](?=\d)", first[:shortest]))
    ends = (len(first) - x.start() for x in re.finditer(r"[\W_]|(?<=\d)[^\W\d]", first))
    prefixes = takewhile(lambda size: ids.str.startswith(first[:size]).all(), starts)
    suffixes = takewhile(lambda size: ids.str.endswith(first[-size:]).all(), sorted(ends))
    cuts = product([0, *prefixes], [0, *suffixes])
    return [(ids.str[start : -end or None], start) for start, end in cuts]


def _identifies(sheet: pd.DataFrame, key: Any) -> bool:
    """Whether a candidate is meant as the IDs, so that matching none of them is a mistake."""
    if key is None:
        return True
    cells = sheet[key]
    leading_text = key == sheet.columns[0] and cells.dtype.kind == "O"
    return bool(ID_LIKE.fullmatch(str(key)) or leading_text) and 2 * cells.nunique() > len(cells)


def _spelt_like(cells: pd.Series, ids: pd.Index) -> pd.Index:
    """Dates or decimals as the data's IDs spell them, such as 31.01.2024 or 1.10."""
    text = as_ids(ids)
    spellings = dict(zip(to_label(pa.array(text, pa.string()), Notation()), text, strict=True))
    return pd.Index(map(spellings.get, cells, as_ids(cells)), object)


def _by_id(sheet: pd.DataFrame, text: pd.Index, ids: pd.Index, what: str, partial: bool) -> Joined:
    used = sheet.index.isin(text)
    wanted = sheet[used]
    if not wanted.index.is_unique:
        wanted = wanted[~wanted.assign(_id=wanted.index).duplicated().to_numpy()]
    if not wanted.index.is_unique:
        raise InputError(
            f"{what} has rows that differ for the same ID: "
            f"{listed(wanted.index[wanted.index.duplicated()].unique())}; keep one row for each"
        )
    lacking, spare, notes = ids[~text.isin(sheet.index)], sheet.index[~used], []
    if len(lacking):
        notes.append(f"Not in {what}, so without its labels: {listed(lacking)}.")
    if len(spare) and not partial:
        notes.append(f"In {what} but not in the table: {listed(spare)}.")
    return Joined(wanted.reindex(text).set_axis(ids), "by ID", len(ids) - len(lacking), notes)


def _in_order(sheet: pd.DataFrame, ids: pd.Index, what: str) -> Joined:
    """The result keeps the IDs of the side that has any."""
    if len(sheet) != len(ids):
        raise InputError(
            f"{what} has {counted(len(sheet), 'row')} and the data has {len(ids):,}, and no ID "
            "matches; give one for each row in the same order, or give both the same IDs"
        )
    if is_numbering(ids) and is_numbering(sheet.index):
        return Joined(sheet, "by row number", len(ids), [])
    note = f"Only one of the data and {what} has IDs, so their rows were paired in order."
    sheet = sheet if is_numbering(ids) else sheet.set_axis(ids)
    return Joined(sheet, "by row number", len(ids), [note])
