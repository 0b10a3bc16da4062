"""Deciding from the first rows which columns are measurements, labels and the ID."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.core.wording import listed
from eigenlens.frames import vocabulary as words
from eigenlens.frames.cells import DATE_LIKE, Kind, Notation, has_codes, is_number, to_text
from eigenlens.frames.codes import FEWEST_ON_AXIS, LONG_AXIS, counts_rows, find_codes, is_axis
from eigenlens.frames.lookup import deduplicate_names, find, find_all, locate, position
from eigenlens.frames.options import Options
from eigenlens.frames.scales import Levels, Order, scored_columns
from eigenlens.frames.selection import Condition
from eigenlens.frames.table import numbered_columns

_WHOLE = re.compile(r"(\d+([.,]0+)?)?")
_PRICE_OR_SHARE = re.compile(r"\(?[-+]?([$€£¥] ?-?[\d.,]+|[\d.,]+\s?[%€])\)?")
_WITH_UNIT = re.compile(r"[$€£]?-?[\d.,]+( ?[%€°*]+C?| \w+/?\w*|[a-z])?")
# In fewer rows than this, a first column of text may be of measurements that failed.
_FEWEST_IDS = 3
# A column of numbers may hold this many different words, such as "Bad" and "Offline".
_FEW_WORDS = 3
# Up to so many different shares or prices may name the levels of a treatment.
_FEW_LEVELS = 8

Row = list[str]


@dataclass(frozen=True)
class Roles:
    """The name of each column, and the positions of those that are read."""

    names: tuple[str, ...]
    measurements: Sequence[int]
    labels: tuple[int, ...] = ()
    id: int | None = None
    notation: Notation = field(default_factory=Notation)
    has_header: bool = True
    #: Only being unique made the column the ID.
    id_is_guess: bool = False
    notes: tuple[str, ...] = ()
    #: The levels of each column that holds scored answers.
    scales: dict[int, Levels] = field(default_factory=dict)
    #: Columns whose cells have their type already, and are not read again as numbers or dates.
    verbatim: frozenset[int] = frozenset()
    #: Columns that are empty so far, and may yet turn out to be labels.
    blank: frozenset[str] = frozenset()

    @property
    def texts(self) -> tuple[int, ...]:
        """The columns that are read as text."""
        return self.labels if self.id is None else (self.id, *self.labels)


class Columns(NamedTuple):
    """The head of each column: its name, its cells, and their kinds in shape (rows, columns)."""

    header: Row | None
    cells: Callable[[int], Sequence[str]]
    kinds: Array
    #: The columns that may show the decimal mark.
    spelt: Collection[int]

    @classmethod
    def of_text(cls, header: Row | None, rows: list[Row], width: int, flags: Options) -> "Columns":
        """From rows of exactly ``width`` cells."""
        columns = list(zip(*rows, strict=True)) if rows else [()] * width
        kinds = Notation.of(flags).kinds([*chain.from_iterable(rows)]).reshape(-1, width)
        return cls(header, columns.__getitem__, kinds, range(width))

    @classmethod
    def of_types(
        cls, names: Row | None, numeric: list[bool], cells: Callable[[int], Row], flags: Options
    ) -> "Columns":
        """From columns that come with types. Typed numbers are spelt only if they may be codes."""
        header = None if names is None else ["" if x in words.UNNAMED else x for x in names]
        cells, notation = cache(cells), Notation.of(flags)
        kinds = np.full((len(cells(0)), len(numeric)), Kind.NUMBER, np.int8)
        for place, typed in enumerate(numeric):
            if not (place and typed) or (header and words.may_name_codes(header[place].strip())):
                kinds[:, place] = notation.kinds(cells(place))
        return cls(header, cells, kinds, {p for p, typed in enumerate(numeric) if not typed})

    def words(self, place: int) -> set[str]:
        """The cells of a column that are neither numbers nor missing."""
        cells = zip(self.cells(place), self.kinds[:, place].tolist(), strict=True)
        return {cell for cell, kind in cells if kind > Kind.NUMBER}


def decide_roles(columns: Columns, options: Options, declared: Collection[int] = ()) -> Roles:
    """Give each column its role. The file may have ``declared`` some to be no measurements."""
    header, cells, kinds, spelt = columns
    notation = Notation.of(options)
    names = numbered_columns(kinds.shape[1], options.samples_in_columns)
    if header:
        written = to_text(pa.array(header, pa.string())).to_pylist()
        names = [name or spare for name, spare in zip(written, names, strict=True)]
    given = pd.Index(names)
    if not given.is_unique:
        names = list(deduplicate_names(given, "rename", "")[0])

    numbers = _hold_numbers(names, columns, options)
    numeric = numbers.copy()
    numeric[[*declared, *_not_measured(names, columns, numbers, options)]] = False
    forced, labelled, unread = _flagged(names, numbers, options)
    first_is_id = header is None and not numeric[0] and len(kinds) >= _FEWEST_IDS
    if not first_is_id and (expected := _expected(names, header is not None, options) - labelled):
        numeric[:] = False  # What the model does not use need not be a number.
        forced |= expected
    scales = scored_columns(options.order, names, cells, forced, notation.missing)
    ordered = {position(Order.of(text).columns or "", names) for text in options.order}
    labelled |= {place for place in ordered - forced if place is not None}
    forced |= scales.keys() - labelled
    numeric[list(forced)], numeric[list(labelled)] = True, False

    numbers[list(declared)] = False
    id_, guess = _find_id(names, columns, numbers, forced | labelled, options)
    if id_ is not None and not (header and header[id_]) and "id" not in names:
        names[id_] = "id"
    read, blank, notes = np.ones(len(names), bool), (kinds <= Kind.MISSING).all(axis=0), []
    read[[] if id_ is None else id_] = False
    if skipped := sorted(place for place in unread if numeric[place] and read[place]):
        read[skipped] = numeric[skipped] = False
        flags = " and ".join(f"--{x}" for x in ("columns", "exclude") if getattr(options, x))
        notes.append(f"Left out by {flags}: {listed(names[place] for place in skipped)}.")
    if not given.is_unique:
        # Labels, such as "Flag", and empty columns may share a name.
        checked = (numeric & ~blank) | ~given.duplicated()
        _, kept, more = deduplicate_names(given[checked], options.duplicates, "column name")
        read[checked] &= kept
        notes += more
    measured, labels = (tuple(np.flatnonzero(read & x).tolist()) for x in (numeric, ~numeric))
    if not options.features:
        notes += _doubtful_labels(names, columns, set(labels) - labelled - unread)
    scales = {place: scales[place] for place in measured if place in scales}
    for levels in dict.fromkeys(scales.values()):
        which = listed(names[place] for place in scales if scales[place] == levels)
        notes.append(f"Scored {listed(levels, 12)} as 1 to {len(levels)} in {which}.")
    notation = notation.learn([x for p in measured if p in spelt for x in cells(p)])
    return Roles(
        tuple(names),
        measured,
        labels,
        id_,
        notation,
        has_header=header is not None,
        id_is_guess=guess,
        notes=tuple(notes),
        scales=scales,
        blank=frozenset(names[place] for place in np.flatnonzero(blank) if place not in forced),
    )


def _hold_numbers(names: Row, columns: Columns, options: Options) -> Array:
    """Columns in which text is the exception. One that is empty so far may yet hold numbers."""
    kinds = columns.kinds
    real, stand_ins = is_number(kinds).sum(axis=0), (kinds == Kind.STAND_IN).sum(axis=0)
    texts = (kinds == Kind.TEXT).sum(axis=0)
    numeric: Array = (texts == 0) | ((real > 0) & (real + stand_ins >= texts))
    for place in np.flatnonzero(~numeric | ((real == 0) & (stand_ins > 0))).tolist():
        odd = columns.words(place)
        if not texts[place]:  # Both "<60" and ">=60" name classes.
            numeric[place] = len({cell[0] for cell in odd} & {"<", ">"}) < 2
        elif all(map(_PRICE_OR_SHARE.fullmatch, odd)):
            varied = len(odd) > _FEW_LEVELS or 2 * len(odd) > texts[place] > _FEW_WORDS
            numeric[place] = real[place] or varied
        elif all(map(_WITH_UNIT.fullmatch, odd)):  # Such as 97 b, flagged as a break in a series.
            spaced = all(" " in cell for cell in odd)
            numeric[place] = spaced and (real[place] or names[place].isdecimal())
        else:
            few = len(odd) <= _FEW_WORDS < len(set(columns.cells(place))) - 2 * len(odd)
            numeric[place] = few and not options.categories
    return numeric


def _not_measured(names: Row, columns: Columns, numbers: Array, options: Options) -> set[int]:
    """The columns of numbers that are codes or, beside samples, describe the features."""
    places = np.flatnonzero(numbers).tolist()
    whole = np.flatnonzero(numbers & (columns.kinds != Kind.NUMBER).all(axis=0)).tolist()
    worded = np.flatnonzero(numbers & (columns.kinds == Kind.TEXT).any(axis=0)).tolist()
    found = {place for place in whole if has_codes(columns.cells(place))}
    unsure = worded + (whole if options.samples_in_columns else [])
    found |= {place for place in unsure if words.SURE_CODE.fullmatch(names[place])}
    if not options.samples_in_columns:
        return found | find_codes(names, places, columns.cells)
    described = {place for place in places if words.names_an_annotation(names[place])}
    # A lone column called "count" is the sample.
    return found | (described if set(places) - found - described else described & {0})


def _flagged(names: Row, numbers: Array, options: Options) -> tuple[set[int], set[int], set[int]]:
    """The columns that must be measurements, those that must be labels, and the unwanted ones."""
    forced = find_all(options.numeric, names, "--numeric")
    labelled = find_all(options.label, names)
    if both := sorted(forced & labelled):
        raise InputError(f'"{names[both[0]]}" is under --numeric and --label; give it one role')
    unread = find_all(options.exclude, names)
    if chosen := find_all(options.columns, names):
        unread |= set(range(len(names))) - chosen
    for spec in options.columns:
        # A range may happen to span codes. A name or a pattern means what it matches.
        if not isinstance(places := find(spec, names) or (), range) or len(places) == 1:
            forced |= {place for place in places if numbers[place]} - labelled - unread
    needed = {Condition.of(text, names).name for text in options.where}
    return forced, labelled, {place for place in unread if names[place] not in needed}


def _expected(names: Row, named: bool, options: Options) -> set[int]:
    """Where a model's features are, if that is certain."""
    wanted = set() if options.samples_in_columns else set(options.features)
    if named and wanted <= set(names):
        return {place for place, name in enumerate(names) if name in wanted}
    return set(range(len(names))) if not named and len(names) == len(wanted) else set()


def _find_id(
    names: Row, columns: Columns, numbers: Array, taken: set[int], options: Options
) -> tuple[int | None, bool]:
    """The ID column, and whether it rests on no more than being unique."""
    if options.id is not None or options.no_id:
        return (None if options.id is None else locate(options.id, names, "--id")), False

    def whole(place: int) -> bool:
        # A frame with a gap writes its IDs as 1.0, 2.0.
        integers = not numbers[place] or Kind.NUMBER not in columns.kinds[:, place]
        return integers or all(map(_WHOLE.fullmatch, columns.cells(place)))

    def unique(place: int) -> bool:
        return place not in taken and len(set(columns.cells(place)) - {""}) == len(cells)

    header, turned, last = columns.header, options.samples_in_columns, len(names) - 1
    first = int(bool(last and header and not header[0] and not any(columns.cells(0))))  # A margin.
    cells, name = columns.cells(first), words.plain_name(names[first])
    if first not in taken and any(cells):
        if header and (not header[first] or (words.ID_LIKE.fullmatch(name) and whole(first))):
            return first, name.lower() == "name"  # People share names.
        text = not numbers[first] or has_codes(cells)
        if text and (2 * len(set(cells)) > len(cells) or turned):
            return first, True
        if not text and (counts_rows(cells) or is_axis(name, cells, 0 if turned else LONG_AXIS)):
            return first, True
    for place, name in enumerate(map(words.plain_name, header or ())):
        named = cells and words.ID_LIKE.fullmatch(name) and unique(place)
        sure = named and (not numbers[place] or words.ID_SUFFIX.fullmatch(name))
        if named and whole(place) and (sure or counts_rows(columns.cells(place))):
            return place, True
    # Without a name that says so, IDs in the last column are short, unlike remarks and times.
    if not numbers[last] and len(cells) >= FEWEST_ON_AXIS and unique(last):
        short = all(x.count(" ") < 2 and not DATE_LIKE.match(x) for x in columns.cells(last))
        return (last if short and numbers.any() else None), True
    return None, False


def _doubtful_labels(names: Row, columns: Columns, labels: set[int]) -> list[str]:
    codes, units = [], []
    for place in sorted(labels):
        odd = columns.words(place)
        if is_number(columns.kinds[:, place]).any():
            codes.append(names[place])
        elif odd and all(map(_WITH_UNIT.fullmatch, odd)):
            units.append(names[place])
    notes = {
        "Not measured, although they hold numbers: {}; --numeric COLUMN measures one.": codes,
        "Labels, for their units: {}; --numeric COLUMN --odd-cells number measures one.": units,
    }
    return [note.format(listed(which)) for note, which in notes.items() if which]
