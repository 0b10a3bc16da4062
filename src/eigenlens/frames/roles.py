"""Deciding from the first rows which columns are measurements, labels and the ID."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.core.wording import listed
from eigenlens.frames.cells import Kind, Notation, has_codes, is_number, to_text
from eigenlens.frames.lookup import deduplicate_names, find, find_all, position, unknown
from eigenlens.frames.options import Options
from eigenlens.frames.scales import Levels, Order, scored_columns
from eigenlens.frames.table import numbered_columns
from eigenlens.frames.vocabulary import (
    ANNOTATION_NAME,
    DATE_NAME,
    ID_LIKE,
    ID_SUFFIX,
    MISSING_WORDS,
    UNNAMED,
    names_codes,
)

_WHOLE = re.compile(r"(\d+([.,]0+)?)?")
# A column of consecutive integers counts the rows if it is this long: from 1, or from any start.
# Shorter ones may be measurements.
_COUNT_FROM_ONE, _COUNT_FROM_ANY = 3, 6

Row = list[str]


@dataclass(frozen=True)
class Roles:
    """The name of each column, and the positions of those that are read.

    ``id_is_guess`` says that only being unique made the column the ID. ``scales`` holds the levels
    of the measurements that are scored answers, by their place among the measurements.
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

    @property
    def texts(self) -> tuple[int, ...]:
        """The columns that are read as text."""
        return self.labels if self.id is None else (self.id, *self.labels)


def given_notation(options: Options) -> Notation:
    """What the flags say about numbers."""
    missing = MISSING_WORDS | {word.strip().lower() for word in options.missing}
    return Notation(options.decimal, options.decimal is not None, missing)


def decide_roles(header: Row | None, rows: Sequence[Row], width: int, options: Options) -> Roles:
    """Give each of ``width`` columns its role, from rows of exactly that length."""
    columns = list(zip(*rows, strict=True)) if rows else [()] * width
    kinds = given_notation(options).kinds([*chain.from_iterable(rows)]).reshape(-1, width).copy()
    return _roles(header, columns, kinds, options)


def _roles(
    header: Row | None, columns: Sequence[Sequence[str]], kinds: Array, options: Options
) -> Roles:
    """``kinds`` has shape (rows, columns). A column of typed numbers may come without cells."""
    notation = given_notation(options)
    names, kept, notes = _names(header, len(columns), options)
    _mark_whole_ids(names, columns, kinds)
    numeric = _measured(names, columns, kinds, options)
    forced, labelled = _flagged(names, options)
    first_is_id = header is None and not numeric[0] and len(kinds) >= _COUNT_FROM_ONE
    if not first_is_id and (expected := _expected(names, header is not None, options) - labelled):
        numeric[:] = False  # What the model does not use need not be a number.
        forced |= expected
    scales = scored_columns(options.order, names, columns.__getitem__, forced, notation.missing)
    ordered = {position(Order.of(text).columns or "", names) for text in options.order}
    labelled |= {place for place in ordered - forced if place is not None}
    forced |= scales.keys() - labelled

    guess = False
    if options.id is not None:
        if (id_ := position(options.id, names)) is None:
            raise unknown("--id", options.id, names)
    elif options.no_id:
        id_ = None
    else:
        id_, guess = _find_id(header, columns, kinds, forced | labelled, options)
    if id_ is not None and not (header and header[id_]) and "id" not in names:
        names[id_] = "id"
    numeric[list(forced)], numeric[list(labelled)] = True, False
    others = [place for place in np.flatnonzero(kept).tolist() if place != id_]
    measurements = tuple(place for place in others if numeric[place])
    labels = tuple(place for place in others if not numeric[place])
    if not options.features:
        notes += _ambiguous_column_notes(
            names, columns, kinds, [p for p in labels if p not in labelled], notation
        )
    notation = notation.learn(chain.from_iterable(columns[place] for place in measurements))
    named = header is not None
    scored = {n: scales[place] for n, place in enumerate(measurements) if place in scales}
    for levels in dict.fromkeys(scored.values()):
        which = [names[measurements[n]] for n in scored if scored[n] == levels]
        notes.append(f"Scored {listed(levels, 12)} as 1 to {len(levels)} in {listed(which)}.")
    return Roles(
        tuple(names), id_, measurements, labels, notation, named, guess, tuple(notes), scored
    )


def _names(header: Row | None, width: int, options: Options) -> tuple[list[str], Array, list[str]]:
    numbered = numbered_columns(width)
    if options.samples_in_columns:
        numbered = [name[1:] for name in numbered]  # These are samples; V1 is the first feature.
    given = to_text(pa.array(header or numbered, pa.string())).to_pylist()
    names = pd.Index([name or spare for name, spare in zip(given, numbered, strict=True)])
    names, kept, notes = deduplicate_names(names, options.duplicates, "column name")
    return list(names), kept, notes


def _flagged(names: list[str], options: Options) -> tuple[set[int], set[int]]:
    """The columns that must be measurements, and those that must be labels."""
    forced = find_all(options.numeric, names, "--numeric")
    labelled = {place for spec in options.label for place in find(spec, names) or ()}
    if both := sorted(forced & labelled):
        raise InputError(f'"{names[both[0]]}" is under --numeric and --label; give it one role')
    return forced, labelled


def _expected(names: list[str], named: bool, options: Options) -> set[int]:
    """Where a model's features are, if that is certain."""
    wanted = set(options.features)
    if options.samples_in_columns:
        return set()
    if named and wanted <= set(names):
        return {place for place, name in enumerate(names) if name in wanted}
    return set(range(len(names))) if not named and len(names) == len(wanted) else set()


def _mark_whole_ids(names: list[str], columns: Sequence[Sequence[str]], kinds: Array) -> None:
    """A frame with a gap writes its IDs as 1.0, 2.0; they are integers all the same."""
    for place, cells in enumerate(columns):
        if cells and all(map(_WHOLE.fullmatch, cells)) and ID_LIKE.fullmatch(names[place]):
            kinds[kinds[:, place] == Kind.NUMBER, place] = Kind.INTEGER


def _measured(
    names: list[str], columns: Sequence[Sequence[str]], kinds: Array, options: Options
) -> Array:
    """The columns of numbers that are no codes, dates or annotations."""
    numeric = _looks_numeric(kinds)
    whole = (kinds != Kind.NUMBER).all(axis=0)
    for place in np.flatnonzero(numeric & whole & is_number(kinds).any(axis=0)).tolist():
        numeric[place] = not (names_codes(names[place]) or has_codes(columns[place]))
    unmeasured = ANNOTATION_NAME if options.samples_in_columns else DATE_NAME
    numeric &= [not unmeasured.fullmatch(name) for name in names]
    return numeric


def _looks_numeric(kinds: Array) -> Array:
    """Columns in which text is the exception. One that is empty so far may yet hold numbers."""
    numbers = is_number(kinds).sum(axis=0) + (kinds == Kind.STAND_IN).sum(axis=0)
    words = (kinds == Kind.TEXT).sum(axis=0)
    return np.asarray((words == 0) | (is_number(kinds).any(axis=0) & (numbers >= words)))


def _find_id(
    header: Row | None,
    columns: Sequence[Sequence[str]],
    kinds: Array,
    taken: set[int],
    options: Options,
) -> tuple[int | None, bool]:
    """The ID column, and whether it rests on no more than being unique."""
    whole = (kinds != Kind.NUMBER).all(axis=0) | ~_looks_numeric(kinds)
    cells = columns[0]
    if 0 not in taken and any(cells):
        if header and (not header[0] or (ID_LIKE.fullmatch(header[0]) and whole[0])):
            return 0, False
        text = not _looks_numeric(kinds[:, :1])[0] or (whole[0] and has_codes(cells))
        distinct = 2 * len(set(cells)) > len(cells)
        if (text and (distinct or options.samples_in_columns)) or _counts(cells):
            return 0, True
    for place, name in enumerate(header or ()):
        named = place not in taken and whole[place] and ID_SUFFIX.fullmatch(name)
        if named and len(set(columns[place]) - {""}) == len(cells):
            return place, True
    return None, False


def _counts(cells: Sequence[str]) -> bool:
    """Whether the cells count the rows. The last may be a total, with a word in its place."""
    cells = cells if cells[-1].isdecimal() else cells[:-1]
    if not cells or not all(cell.isdecimal() and len(cell) < 19 for cell in cells):
        return False
    numbers = np.array([int(cell) for cell in cells])
    least = _COUNT_FROM_ONE if numbers[0] <= 1 else _COUNT_FROM_ANY
    return len(cells) >= least and bool((np.diff(numbers) == 1).all())


def _ambiguous_column_notes(
    names: Sequence[str],
    columns: Sequence[Sequence[str]],
    kinds: Array,
    labels: Sequence[int],
    notation: Notation,
) -> list[str]:
    """A note on the labels that could be meant as measurements."""
    ambiguous = []
    for place in labels:
        words = [c for c, kind in zip(columns[place], kinds[:, place], strict=False) if kind > 1]
        with_unit = (re.fullmatch(r"[$€£]?-?[\d.,]+ ?([%€°]C?| \w+/?\w*)?", c) for c in words)
        if is_number(kinds[:, place]).any() or (words and all(with_unit)):
            ambiguous.append(names[place])
    if not ambiguous:
        return []
    return [
        f"Taken as codes or text although they hold numbers: {listed(ambiguous)}; --numeric COLUMN "
        "measures one, and --odd-cells number reads 12 mg as 12."
    ]


def decide_typed_roles(
    names: Sequence[str] | None,
    numeric: Sequence[bool],
    first_cells: Callable[[int], Sequence[str]],
    categorical: Sequence[str],
    options: Options,
) -> Roles:
    """The roles of columns that come with types, by the same rules as for text.

    ``numeric`` says which are typed as numbers, and ``first_cells`` spells the head of one.
    """
    header = None if names is None else ["" if name in UNNAMED else name for name in names]
    columns = [first_cells(0)]
    for place in range(1, len(numeric)):
        # Typed numbers need a look only where they could be IDs or classes.
        plain = numeric[place] and not (header and names_codes(header[place].strip()))
        columns.append(() if plain else first_cells(place))
    kinds = np.full((len(columns[0]), len(columns)), Kind.NUMBER, np.int8)
    notation = given_notation(options)
    for place, cells in enumerate(columns):
        if cells:
            kinds[:, place] = notation.kinds(cells)
    levels = [name for name in categorical if name not in options.numeric]
    return _roles(header, columns, kinds, replace(options, label=(*options.label, *levels)))
