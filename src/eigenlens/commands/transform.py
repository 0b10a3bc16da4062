"""Applying a saved model to a new table."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from eigenlens.core.errors import InputError, MissingCellsError
from eigenlens.core.threads import single_blas
from eigenlens.core.wording import component_names, counted, in_words, listed, quoted
from eigenlens.frames.columns import absent_columns, match_table, model_features
from eigenlens.frames.table import Table, is_sparse
from eigenlens.io.tables.row_writer import RowFormat, row_blocks
from eigenlens.models.applied import taking_missing
from eigenlens.models.linear import LinearModel
from eigenlens.report.content import Report

if TYPE_CHECKING:
    from eigenlens.io.tables.scan.table import ScannedTable

Output = Literal["scores", "reconstructions", "residuals", "imputed values"]

# The method behind each output, and the way out for a model that lacks it.
_METHODS = {
    "scores": ("transform", "a monitor is applied with eigenlens monitor check"),
    "reconstructions": ("reconstruct", "leave out --reconstruct to get its scores"),
    "residuals": ("residuals", "leave out --residuals to get its scores"),
    "imputed values": ("impute", "fit one with eigenlens analyze --method pca"),
}


# Shrinkage is mentioned for this many components, where it passes this factor.
_NAMED_COMPONENTS, _NOTICEABLE = 3, 0.9


@dataclass(frozen=True, eq=False)
class Transformed:
    """A row of results for each row of a table.

    Attributes
    ----------
    beside
        The distances and the labels, if they were asked for.
    notes
        How the columns were matched.
    missing_cells, incomplete_rows
        What the model had to estimate.
    """

    rows: pd.DataFrame
    beside: pd.DataFrame
    notes: tuple[str, ...]
    missing_cells: int
    incomplete_rows: int


def write_transformed(
    model: Any,
    table: "Table | ScannedTable",
    output: Output,
    path: Path,
    *,
    keep_labels: bool = False,
    distances: bool = False,
    dtype: str | None = None,
    types: Mapping[str, Any] | None = None,
) -> Report:
    """Write ``output`` for each row, by the suffix, and block by block if the table is scanned."""
    work = partial(
        transform_table, model, output=output, keep_labels=keep_labels, distances=distances
    )
    rows = cells = incomplete = 0
    form = row_format(table if isinstance(table, Table) else table.head, dtype, types)
    with row_blocks(path, form) as write, each_block(table, work) as blocks:
        for block in blocks:
            write(block.rows, block.beside)
            rows += len(block.rows)
            cells, incomplete = cells + block.missing_cells, incomplete + block.incomplete_rows
    notes = [*table.notes, *block.notes]
    if cells:
        where = f"{counted(cells, 'cell')} in {counted(incomplete, 'row')}"
        notes.append(f"Missing, so estimated from the rest of their row: {where}.")
    if output == "scores" and (shrunk := _shrinkage_note(model)):
        notes.append(shrunk)
    summary = {
        "n_samples": rows,
        "model": type(model).__name__,
        "output": output,
        "columns": [str(name) for name in (*block.rows.columns, *block.beside.columns)],
        "n_missing": cells,
    }
    subtitle = f"{counted(rows, 'row')}, {counted(block.rows.shape[1], 'column')}"
    # An aligner or a ZCA whitener gives the same columns back, which are no scores.
    moved = output == "scores" and list(block.rows.columns[:1]) != component_names(1)
    return Report(
        f"{'Transformed rows' if moved else output.capitalize()} of {table.name}",
        subtitle,
        summary,
        notes=notes,
    )


def row_format(
    table: Table, dtype: str | None = None, types: Mapping[str, Any] | None = None
) -> RowFormat:
    """Results are stored as the table's rows were: in their precision, and as vectors if they were.

    Whole numbers and columns of mixed types leave the results as they are.
    """
    kinds = {getattr(kind, "subtype", kind) for kind in table.values.dtypes}
    own = kinds.pop() if len(kinds) == 1 else None
    floats = isinstance(own, np.dtype) and own.kind == "f"
    vector = table.vector or (None if table.has_header else "vector")
    return RowFormat(dtype or (own if floats else None), vector, types or {})


@contextmanager
def each_block(
    table: "Table | ScannedTable", work: Callable[[Table], Transformed]
) -> Iterator[Iterable[Transformed]]:
    """``work`` on a whole table, or on several blocks of a scanned one at a time."""
    if isinstance(table, Table):
        yield [work(table)]
        return
    with single_blas():
        yield table.map(work)


def transform_table(
    model: Any,
    table: Table,
    output: Output = "scores",
    *,
    keep_labels: bool = False,
    distances: bool = False,
) -> Transformed:
    """Match the table's columns to the model's, and compute ``output`` for each row."""
    labels = _needed_labels(model, table)
    features = measured_features(model)
    values = table.values.iloc[:, :0] if features == [] else match_table(table, features)
    missing = np.zeros((0, 0), bool) if is_sparse(values) else values.isna().to_numpy()
    given = pd.concat([values, labels], axis=1) if labels.shape[1] else values
    incomplete = missing.any()
    try:
        applied = (taking_missing(model) if incomplete else None) or model
        rows = _labelled(method_for(applied, output)(given), values, model, output)
    except MissingCellsError:
        raise _cannot_take(missing, values, table, model) from None
    notes = []
    if not table.has_header or not set(given.columns) & set(table.header):
        if table.has_header and output != "scores" and table.values.shape == rows.shape:
            rows.columns = table.values.columns
        notes.append("Columns were matched to the model's by position.")
    elif unused := [name for name in table.values.columns if name not in given.columns]:
        notes.append(f"Not in the model, so not used: {listed(unused)}.")
    beside = _distances(model, given) if distances else table.labels.iloc[:, :0]
    beside = with_labels(beside, table.labels) if keep_labels else beside
    missing = missing[missing.any(axis=1)] if incomplete else missing[:0]
    return Transformed(rows, beside, tuple(notes), int(missing.sum()), len(missing))


def measured_features(model: Any) -> list[str] | int:
    """The columns that the model needs as numbers, or their count."""
    if not hasattr(model, "levels_") or not hasattr(model, "feature_names_in_"):
        return model_features(model)
    return [
        name for name in model.measurements_ if name not in (getattr(model, "order", None) or ())
    ]


def _needed_labels(model: Any, table: Table) -> pd.DataFrame:
    """The model's other columns, whatever the reader took them for."""
    names = [*getattr(model, "levels_", ()), *(getattr(model, "order", None) or ())] * hasattr(
        model, "levels_"
    )
    ids = table.values.index
    known = {ids.name: ids, **dict.fromkeys(table.empty, np.nan)} if names else {}
    known |= {name: x[name] for x in (table.values, table.labels) for name in names if name in x}
    if absent := [name for name in names if name not in known]:
        advice = "add them, or give the sample sheet with --metadata"
        raise absent_columns(absent, table.header, table.name, advice=advice)
    return pd.DataFrame({name: known[name] for name in names}, ids)


def with_labels(rows: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    """The rows followed by their labels, which give way where a name is taken."""
    rows = rows.copy(deep=False)
    for label, column in labels.items():
        rows[f"label_{label}" if label in rows else label] = column.array
    return rows


def method_for(model: Any, output: Output) -> Any:
    """The model's method that gives ``output``, or an error that says what to do instead."""
    name, way_out = _METHODS[output]
    if not hasattr(model, name):
        raise InputError(f"this model is a {type(model).__name__} and gives no {output}; {way_out}")
    return getattr(model, name)


def _labelled(result: Any, values: pd.DataFrame, model: Any, output: Output) -> pd.DataFrame:
    matrix = np.asarray(result).reshape(len(values), -1)
    names = model.get_feature_names_out() if output == "scores" else values.columns
    return pd.DataFrame(matrix, values.index, names, copy=False)


def _cannot_take(missing: Any, values: pd.DataFrame, table: Table, model: Any) -> InputError:
    row, column = np.unravel_index(missing.argmax(), missing.shape)
    return InputError(
        f"{table.name} has {counted(int(missing.sum()), 'missing cell')} (first in row "
        f"{quoted(values.index[row])}, column {quoted(values.columns[column])}), and a "
        f"{type(model).__name__} model needs complete rows. Leave those rows out with --drop-row, "
        "or fit a model that takes them: eigenlens analyze --method pca",
        values.index[row],
    )


def _distances(model: Any, values: pd.DataFrame) -> pd.DataFrame:
    from eigenlens.study.interpret import interpret

    if hasattr(model, "adjust"):
        model, values = model.model_, model.adjust(values)
    roots = interpret(model, values).distances[["score_distance", "orthogonal_distance"]]
    return (roots**2).set_axis(["t2", "spe"], axis=1)


def _shrinkage_note(model: Any) -> str | None:
    """On a wide table a fit leans towards its own rows, so others land nearer the centre."""
    if not isinstance(model, LinearModel) or not model.rank_:
        return None
    factors = model.score_shrinkage_[: min(model.rank_, _NAMED_COMPONENTS)]
    if factors.min() > _NOTICEABLE or model.n_features_in_ < model.n_samples_:
        return None
    text = (
        "The model was fitted on few samples for its variables, so the scores of new samples "
        "shrink towards the centre"
    )
    parts = [f"{x:.2f} on PC{place}" for place, x in enumerate(factors, 1) if x]
    if not parts:
        return f"{text}, by too much to estimate."
    return f"{text}, by a factor of about {in_words(parts)}. Divide by that to compare the two."
