"""Deciding what each metadata column is: a number, an order, or plain groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.core.wording import listed
from eigenlens.frames.join import is_numbering
from eigenlens.frames.vocabulary import (
    names_a_batch,
    names_a_clock,
    names_a_code,
    names_an_id,
    names_technical,
)

#: For some columns, their values from first to last.
Order: TypeAlias = Mapping[Any, Sequence[Any]]
Kind: TypeAlias = Literal["numeric", "ordered", "unordered"]

# Labels are IDs when more than this share of them differ: they leave nothing to compare.
_ID_SHARE = 0.8
# Numbers or dates written as text count as such beyond this many distinct values.
_MOST_TEXT_CODES = 10
# A correlation of fewer rows has no error to test against.
_FEWEST_ROWS = 4


@dataclass(frozen=True, eq=False)
class Variable:
    """A metadata column as numbers: values, places in an order, or group codes. NaN is missing."""

    name: Any
    kind: Kind
    values: Array
    technical: bool = False

    def take(self, rows: Array) -> "Variable":
        """The same variable on some of the rows."""
        return replace(self, values=self.values[rows])


def read_variables(frame: pd.DataFrame, order: Order | None) -> tuple[list[Variable], list[str]]:
    """The usable columns of a sample sheet, and notes on the others."""
    order = _checked_order(order, frame)
    variables: list[Variable] = []
    skipped: dict[str, list[Any]] = {}
    for name, cells in frame.items():
        variable = _declared(name, cells, order[name]) if name in order else _read(name, cells)
        if reason := _unusable(variable):
            skipped.setdefault(reason, []).append(name)
        else:
            technical = variable.technical or names_technical(name)
            variables.append(replace(variable, technical=technical))
    return variables, [f"Not tested, {why}: {listed(names)}." for why, names in skipped.items()]


def sample_ids(frame: pd.DataFrame) -> pd.Index:
    """The sheet's index or, where that is only a count, its first column of IDs."""
    if is_numbering(frame.index):
        for name, cells in frame.items():
            if names_an_id(name) and cells.is_unique:
                return pd.Index(cells)
    return frame.index


def _checked_order(order: Order | None, frame: pd.DataFrame) -> Order:
    if order is None:
        return {}
    if not isinstance(order, Mapping) or any(isinstance(x, str) for x in order.values()):
        raise InputError(
            f'order={order!r} is not understood; give a dict such as {{"dose": ["low", "high"]}}'
        )
    if absent := [name for name in order if name not in frame.columns]:
        raise InputError(
            f"an order is given for {listed(absent)}, but the metadata has only "
            f"{listed(frame.columns)}; check the name"
        )
    return order


def _declared(name: Any, cells: pd.Series, levels: Sequence[Any]) -> Variable:
    codes, distinct = pd.factorize(cells)
    places = {_as_key(level): place for place, level in enumerate(levels)}
    if len(places) < len(levels):
        raise InputError(f'the order of "{name}" repeats a value: {listed(levels)}; list each once')
    if unknown := [value for value in distinct if _as_key(value) not in places]:
        raise InputError(
            f'column "{name}" holds {listed(unknown)}, which its order ({listed(levels)}) lacks; '
            "add to the order or correct the spelling"
        )
    values = np.array([*(places[_as_key(value)] for value in distinct), np.nan])
    return Variable(name, "ordered", values[codes])


def _as_key(value: Any) -> str:
    """A level as text, so that an order typed on the command line fits a column of numbers."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _read(name: Any, cells: pd.Series) -> Variable:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return _coded(name, "ordered" if cells.dtype.ordered else "unordered", cells.cat.codes)
    if cells.dtype.kind == "O" and not isinstance(cells.dtype, pd.PeriodDtype):
        cells = _parsed(cells)
    if cells.dtype.kind in "Mm" or isinstance(cells.dtype, pd.PeriodDtype):
        dated = _coded(name, "ordered", pd.factorize(cells, sort=True)[0])
        return replace(dated, technical=cells.dtype.kind != "m")
    if cells.dtype.kind in "iuf":
        values = cells.to_numpy(float, na_value=np.nan)
        values = np.where(np.isfinite(values), values, np.nan)
        coded = names_a_code(name) and not (names_a_clock(name) or names_a_batch(name))
        if not (
            _numbers_a_batch(name, values) or names_an_id(name) or (coded and _are_codes(values))
        ):
            return Variable(name, "numeric", values)
    return _coded(name, "unordered", pd.factorize(cells)[0])


def _parsed(cells: pd.Series) -> pd.Series:
    """Objects and text as the numbers or dates that they all are, if they are."""
    held = pd.api.types.infer_dtype(cells)
    if held in ("integer", "floating", "mixed-integer-float", "decimal"):
        return pd.to_numeric(cells)
    if held in ("date", "datetime"):
        return pd.to_datetime(cells, utc=True)
    if held != "string":
        return cells
    head = cells.dropna().head(1000)
    if head.str.fullmatch(r"\d{4}-\d\d-\d\d([ T].*)?").all():
        parsed = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
    elif head.nunique() > _MOST_TEXT_CODES and head.str.fullmatch(r"(?!0\d)[-+.\deE]+").all():
        parsed = pd.to_numeric(cells, errors="coerce")
    else:
        return cells
    return parsed if parsed.count() == cells.count() else cells


def _numbers_a_batch(name: Any, values: Array) -> bool:
    if not names_a_batch(name):
        return False
    observed = values[~np.isnan(values)]
    return bool(
        (observed == observed.round()).all() and 2 * len(np.unique(observed)) <= len(observed)
    )


def _coded(name: Any, kind: Kind, codes: Any) -> Variable:
    codes = np.asarray(codes)
    return Variable(name, kind, np.where(codes < 0, np.nan, codes.astype(float)))


def _unusable(variable: Variable) -> str | None:
    observed = variable.values[~np.isnan(variable.values)]
    if len(observed) < _FEWEST_ROWS:
        return f"having fewer than {_FEWEST_ROWS} values"
    if observed.min() == observed.max():
        return "being constant"
    if variable.kind == "unordered" and len(np.unique(observed)) > _ID_SHARE * len(observed):
        return "being different in nearly every row, like an ID"
    return None


def _are_codes(values: Array) -> bool:
    """Whole numbers with more levels than a scale such as 0, 1, 2 has."""
    levels = np.unique(values[~np.isnan(values)])
    return len(levels) > 3 and bool((levels == np.rint(levels)).all())
