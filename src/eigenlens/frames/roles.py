"""Deciding from the first rows which columns are measurements, labels and the ID."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain, filterfalse

import numpy as np
import pandas as pd
import pyarrow as pa

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.core.wording import listed
from eigenlens.frames import vocabulary as words
from eigenlens.frames.cells import Exact, Kind, Notation, has_codes, is_number, to_text
from eigenlens.frames.codes import counts_up, find_codes, is_axis
from eigenlens.frames.lookup import deduplicate_names, find, find_all, position, unknown
from eigenlens.frames.options import Options
from eigenlens.frames.scales import Levels, Order, scored_columns
from eigenlens.frames.table import numbered_columns
from eigenlens.frames.where import Condition

_WHOLE = re.compile(r"(\d+([.,]0+)?)?")
_PRICE_OR_SHARE = re.compile(r"\(?[-+]?([$€£¥] ?-?[\d.,]+|[\d.,]+ ?[%€])\)?")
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
    """The name of each column, and the positions of those that are read.

    Attributes
    ----------
    id_is_guess
        Only being unique made the column the ID.
    scales
        The levels of each measurement that is a scored answer, by its place among them.
    verbatim
        Columns whose cells have their type already, and are not read again as numbers or dates.
    blank
        Columns that are empty so far, and may yet turn out to be labels.
    """

    names: tuple[str, ...]
    id: int | None
    measurements: tuple[int, ...]
    labels: tuple[int, ...]
    notation: Notation
    has_header: bool
    id_is_guess: bool = False
    notes: tuple[str, ...] = ()
    scales: dict[int, Levels] = field(default_factory=dict)
    verbatim: frozenset[int] = frozenset()
    blank: frozenset[int] = frozenset()

    @property
    def texts(self) -> tuple[int, ...]:
        """The columns that are read as text."""
        return self.labels if self.id is None else (self.id, *self.labels)

    def with_labels(self, places: Sequence[int]) -> "Roles":
        """The same roles, but with these measurements as labels."""
        kept = [n for n, place in enumerate(self.measurements) if place not in places]
        return replace(
            self,
            measurements=tuple(self.measurements[n] for n in kept),
            labels=(*self.labels, *places),
            scales={new: self.scales[old] for new, old in enumerate(kept) if old in self.scales},
        )


@dataclass(frozen=True)
class Columns:
    """The head of each column.

    Attributes
    ----------
    cells
        Spells the head of one.
    kinds
        What those cells look like, shape (rows, columns).
    described
        The columns that the file itself declares to be no measurements.
    """

    header: Row | None
    cells: Callable[[int], Sequence[str]]
    kinds: Array
    described: Collection[int] = ()

    @classmethod
    def of_text(
        cls,
        header: Row | None,
        rows: Sequence[Row],
        width: int,
        options: Options,
        described: Collection[int] = (),
    ) -> "Columns":
        """From rows of exactly ``width`` cells."""
        columns = list(zip(*rows, strict=True)) if rows else [()] * width
        kinds = given_notation(options).kinds([*chain.from_iterable(rows)]).reshape(-1, width)
        return cls(header, columns.__getitem__, kinds, described)

    @classmethod
    def of_types(
        cls,
        names: Sequence[str] | None,
        numeric: Sequence[bool],
        cells: Callable[[int], Sequence[str]],
        options: Options,
        described: Collection[int] = (),
    ) -> "Columns":
        """From columns that come with types. Typed numbers are spelt only if they may be codes."""
        header = None if names is None else ["" if x in words.UNNAMED else x for x in names]
        cells, notation = cache(cells), given_notation(options)
        kinds = np.full((len(cells(0)), len(numeric)), Kind.NUMBER, np.int8)
        for place, typed in enumerate(numeric):
            if not (place and typed) or (header and words.may_name_codes(header[place].strip())):
                kinds[:, place] = notation.kinds(cells(place))
        return cls(header, cells, kinds, described)


def given_notation(options: Options) -> Notation:
    """What the flags say about numbers."""
    missing = words.MISSING_WORDS | {word.strip().lower() for word in options.missing}
    return Notation(options.decimal, options.decimal is not None, missing)


def decide_roles(columns: Columns, options: Options, texts: Collection[int] | None = None) -> Roles:
    """Give each column its role. Only ``texts``, by default all, show the decimal mark."""
    header, cells, kinds = columns.header, columns.cells, columns.kinds
    notation = given_notation(options)
    given = _given_names(header, kinds.shape[1], options)
    repeats = len(set(given)) < len(given)
    names = list(deduplicate_names(pd.Index(given), "rename", "")[0]) if repeats else given
    numbers = _hold_numbers(names, columns, options)
    numeric = numbers.copy()
    numeric[list({*columns.described, *_not_measured(names, columns, numbers, options)})] = False
    forced, labelled, unread = _flagged(names, columns, numbers, options)
    first_is_id = header is None and not numeric[0] and len(kinds) >= _FEWEST_IDS
    if not first_is_id and (expected := _expected(names, header is not None, options) - labelled):
        numeric[:] = False  # What the model does not use need not be a number.
        forced |= expected
    scales = scored_columns(options.order, names, cells, forced, notation.missing)
    ordered = {position(Order.of(text).columns or "", names) for text in options.order}
    labelled |= {place for place in ordered - forced if place is not None}
    forced |= scales.keys() - labelled

    numbers[list(columns.described)] = False
    id_, guess = _find_id(names, columns, numbers, forced | labelled, options)
    if id_ is not None and not (header and header[id_]) and "id" not in names:
        names[id_] = "id"
    numeric[list(forced)], numeric[list(labelled)] = True, False
    skipped = {place for place in unread if numeric[place] and place != id_}
    numeric[list(skipped)] = False
    repeated, notes = _repeated(pd.Index(given), numeric, options) if repeats else ([], [])
    gone = {id_, *skipped, *repeated}
    others = [place for place in range(len(names)) if place not in gone]
    measurements = tuple(place for place in others if numeric[place])
    labels = tuple(place for place in others if not numeric[place])
    if skipped:
        flags = " and ".join(f"--{x}" for x in ("columns", "exclude") if getattr(options, x))
        notes.append(f"Left out by {flags}: {listed(names[place] for place in sorted(skipped))}.")
    if not options.features:
        notes += _doubtful_labels(names, columns, set(labels) - labelled - unread)
    scored = {n: scales[place] for n, place in enumerate(measurements) if place in scales}
    for levels in dict.fromkeys(scored.values()):
        which = [names[measurements[n]] for n in scored if scored[n] == levels]
        notes.append(f"Scored {listed(levels, 12)} as 1 to {len(levels)} in {listed(which)}.")
    spelt = chain.from_iterable(cells(p) for p in measurements if texts is None or p in texts)
    notation = notation.learn(filterfalse(Exact.__instancecheck__, spelt))
    named = header is not None
    blank = frozenset(np.flatnonzero((kinds <= Kind.MISSING).all(axis=0)).tolist()) - forced
    roles = Roles(tuple(names), id_, measurements, labels, notation, named, guess, tuple(notes))
    return replace(roles, scales=scored, blank=blank)


def _given_names(header: Row | None, width: int, options: Options) -> list[str]:
    numbered = numbered_columns(width)
    if options.samples_in_columns:
        numbered = [name[1:] for name in numbered]  # These are samples; V1 is the first feature.
    given = to_text(pa.array(header, pa.string())).to_pylist() if header else numbered
    return [name or spare for name, spare in zip(given, numbered, strict=True)]


def _repeated(names: pd.Index, numeric: Array, options: Options) -> tuple[list[int], list[str]]:
    """The columns that ``--duplicates`` leaves out. Labels, such as "Flag", may share a name."""
    checked = np.flatnonzero(numeric | ~names.duplicated())
    _, kept, notes = deduplicate_names(names[checked], options.duplicates, "column name")
    return checked[~kept].tolist(), notes


def _hold_numbers(names: list[str], columns: Columns, options: Options) -> Array:
    """Columns in which text is the exception. One that is empty so far may yet hold numbers."""
    kinds = columns.kinds
    real, stand_ins = is_number(kinds).sum(axis=0), (kinds == Kind.STAND_IN).sum(axis=0)
    texts = (kinds == Kind.TEXT).sum(axis=0)
    numeric = (texts == 0) | ((real > 0) & (real + stand_ins >= texts))
    for place in np.flatnonzero(~numeric | ((real == 0) & (stand_ins > 0))).tolist():
        odd = _odd_cells(columns, place)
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
    return np.asarray(numeric)


def _odd_cells(columns: Columns, place: int) -> set[str]:
    cells = zip(columns.cells(place), columns.kinds[:, place].tolist(), strict=True)
    return {cell for cell, kind in cells if kind > Kind.NUMBER}


def _not_measured(names: list[str], columns: Columns, numbers: Array, options: Options) -> set[int]:
    """The columns of numbers that are codes or, beside samples, describe the features."""
    places = np.flatnonzero(numbers).tolist()
    whole = np.flatnonzero(numbers & (columns.kinds != Kind.NUMBER).all(axis=0)).tolist()
    found = {place for place in whole if has_codes(columns.cells(place))}
    worded = np.flatnonzero(numbers & (columns.kinds == Kind.TEXT).any(axis=0)).tolist()
    found |= {place for place in worded if words.SURE_CODE.fullmatch(names[place])}
    if columns.header is None:
        return found
    if not options.samples_in_columns:
        return found | find_codes(names, places, columns.cells)
    found |= {place for place in whole if words.SURE_CODE.fullmatch(names[place])}
    described = {place for place in places if words.names_an_annotation(names[place])}
    # A lone column called "count" is the sample.
    return found | described if set(places) - found - described else found | (described & {0})


def _flagged(
    names: list[str], columns: Columns, numbers: Array, options: Options
) -> tuple[set[int], set[int], set[int]]:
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
            forced |= {p for p in places if numbers[p] and p not in labelled | unread}
    needed = {Condition.of(text, names).name for text in options.where}
    return forced, labelled, {place for place in unread if names[place] not in needed}


def _expected(names: list[str], named: bool, options: Options) -> set[int]:
    """Where a model's features are, if that is certain."""
    wanted = set(options.features)
    if options.samples_in_columns:
        return set()
    if named and wanted <= set(names):
        return {place for place, name in enumerate(names) if name in wanted}
    return set(range(len(names))) if not named and len(names) == len(wanted) else set()


def _find_id(
    names: list[str], columns: Columns, numbers: Array, taken: set[int], options: Options
) -> tuple[int | None, bool]:
    """The ID column, and whether it rests on no more than being unique."""
    if options.id is not None:
        if (place := position(options.id, names)) is None:
            raise unknown("--id", options.id, names)
        return place, False
    if options.no_id:
        return None, False

    def whole(place: int) -> bool:
        # A frame with a gap writes its IDs as 1.0, 2.0.
        integers = not numbers[place] or Kind.NUMBER not in columns.kinds[:, place]
        return integers or all(map(_WHOLE.fullmatch, columns.cells(place)))

    header, cells, turned = columns.header, columns.cells(0), options.samples_in_columns
    if 0 not in taken and any(cells):
        name = words.plain_name(names[0])
        if header and (not header[0] or (words.ID_LIKE.fullmatch(name) and whole(0))):
            return 0, name.lower() == "name"  # People share names.
        text = not numbers[0] or has_codes(cells)
        if text and (2 * len(set(cells)) > len(cells) or turned):
            return 0, True
        if not text and (_counts(cells) or is_axis(name, cells, named_only=not turned)):
            return 0, True
    for place, name in enumerate(map(words.plain_name, header or ())):
        named = words.ID_SUFFIX.fullmatch(name) or (
            not numbers[place] and words.ID_LIKE.fullmatch(name)
        )
        free = named and place not in taken and whole(place)
        if free and len(set(columns.cells(place)) - {""}) == len(cells):
            return place, True
    return None, False


def _counts(cells: Sequence[str]) -> bool:
    """Whether the cells count the rows. The last may be a total, with a word in its place."""
    cells = cells if cells[-1].isdecimal() else cells[:-1]
    if not cells or not all(cell.isdecimal() and len(cell) < 19 for cell in cells):
        return False
    return counts_up(np.array([int(cell) for cell in cells]))


def _doubtful_labels(names: Sequence[str], columns: Columns, labels: set[int]) -> list[str]:
    """A note on the labels that could be meant as measurements."""
    holds_numbers = is_number(columns.kinds).sum(axis=0)
    codes = [names[place] for place in sorted(labels) if holds_numbers[place]]
    odd = {names[p]: _odd_cells(columns, p) for p in sorted(labels) if not holds_numbers[p]}
    units = [name for name, cells in odd.items() if cells and all(map(_WITH_UNIT.fullmatch, cells))]
    notes = {
        "Not measured, although they hold numbers: {}; --numeric COLUMN measures one.": codes,
        "Labels, for their units: {}; --numeric COLUMN --odd-cells number measures one.": units,
    }
    return [note.format(listed(which)) for note, which in notes.items() if which]
