"""Deciding what each metadata column is: a number, an order, or plain groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.core.wording import listed
from eigenlens.frames import vocabulary as words
from eigenlens.frames.join import is_numbering
from eigenlens.frames.scales import in_order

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
        variable = _read(name, pd.Series(in_order(cells, order[name])) if name in order else cells)
        if reason := _unusable(variable):
            skipped.setdefault(reason, []).append(name)
        else:
            technical = variable.technical or words.names_technical(name)
            variables.append(replace(variable, technical=technical))
    return variables, [f"Not tested, {why}: {listed(names)}." for why, names in skipped.items()]


def sample_ids(frame: pd.DataFrame) -> pd.Index:
    """The sheet's index or, where that is only a count, its first column of IDs."""
    if is_numbering(frame.index):
        for name, cells in frame.items():
            if words.names_an_id(name) and cells.is_unique:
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


def _read(name: Any, cells: pd.Series) -> Variable:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return _coded(name, "ordered" if cells.dtype.ordered else "unordered", cells.cat.codes)
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    cells = _parsed(cells) if cells.dtype.kind == "O" else cells
    if cells.dtype.kind in "Mm":
        dated = _coded(name, "ordered", pd.factorize(cells, sort=True)[0])
        return replace(dated, technical=cells.dtype.kind == "M")
    if cells.dtype.kind in "iuf":
        values = cells.to_numpy(float, na_value=np.nan)
        if not _are_codes(name, values[finite := np.isfinite(values)]):
            return Variable(name, "numeric", np.where(finite, values, np.nan))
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


def _are_codes(name: Any, values: Array) -> bool:
    """Whether numbers only name groups. Up to three levels may be a scale, such as 0, 1, 2."""
    if not words.names_a_code(name) or words.names_an_id(name):
        return words.names_an_id(name)
    levels = np.unique(values)
    if words.names_a_batch(name):
        return 2 * len(levels) <= len(values) and not (levels % 1).any()
    return len(levels) > 3 and not (words.names_a_clock(name) or (levels % 1).any())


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
