"""The labels that ``gap`` and ``adapt`` use: classes to predict, and groups of dependent rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from eigenlens.adapt.aligner import ROWS_PER_CLASS
from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.core.wording import listed
from eigenlens.frames.table import Table


@dataclass(frozen=True, eq=False)
class Classes:
    """A code for each row of both tables: −1 where it has no class, or one the source lacks."""

    name: str | None = None
    source: Array | None = None
    target: Array | None = None
    groups: Array | None = None
    notes: tuple[str, ...] = ()


def class_labels(source: Table, target: Table, name: str | None, groups: str | None) -> Classes:
    """The label ``name``. By default it is the source's only one that could name classes."""
    possible = [x for x in source.labels if _names_classes(source.labels[x])]
    if name is None:
        possible = [x for x in possible if x != groups]
        possible = [x for x in possible if x in target.labels] or possible
        if len(possible) != 1:
            note = f"Any of {listed(possible)} could name the classes; choose one with --classes."
            return Classes(notes=(note,) if possible else ())
        name = possible[0]
    elif name == "none" and name not in source.labels:
        return Classes()
    elif name not in possible:
        raise InputError(
            f'--classes is "{name}", but it takes a label of the source with two or more classes '
            f"of several rows each ({listed(possible) or 'there is none'})"
        )
    codes, known = pd.factorize(_comparable(source.labels[name]))
    answers = known.get_indexer(_comparable(target.labels[name])) if name in target.labels else None
    notes = [f'"{name}" was taken for the classes; see --classes.']
    if blank := int((codes < 0).sum()):
        notes.append(f"The aligner did not use them, because {blank:,} source rows have none.")
    units = _group_codes(target, groups) if groups else None
    return Classes(name, codes, answers, units, tuple(notes))


def group_labels(
    source: Table, target: Table, name: str | None
) -> tuple[Array | None, Array | None] | None:
    """Each table's groups by the label ``name``. One of the tables may lack it."""
    if name is None:
        return None
    if name not in source.labels and name not in target.labels:
        known = listed(dict.fromkeys([*source.labels, *target.labels])) or "there are none"
        raise InputError(f'--groups is "{name}", which is a label of neither table ({known})')
    return _group_codes(source, name), _group_codes(target, name)


def _group_codes(table: Table, name: str) -> Array | None:
    """A row without a label stands alone."""
    if name not in table.labels:
        return None
    codes, known = pd.factorize(table.labels[name])
    return np.where(codes < 0, len(known) + np.arange(len(codes)), codes)


def _names_classes(column: pd.Series) -> bool:
    return bool(2 <= column.nunique() <= column.count() / ROWS_PER_CLASS)


def _comparable(column: pd.Series) -> pd.Series:
    """Blank cells turn whole numbers into floats, so 1, 1.0 and "1" are one class."""
    text = column.astype(object).map(str, na_action="ignore")
    numbers = pd.to_numeric(text, errors="coerce").astype(float)
    return text.where(numbers.isna(), numbers.map(repr))
