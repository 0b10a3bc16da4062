"""Applying a saved model to a new table."""

from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from eigenlens.core.errors import InputError, MissingCellsError
from eigenlens.core.threads import single_blas
from eigenlens.core.typing import Array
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
    whole = isinstance(table, Table)
    form = row_format(table if isinstance(table, Table) else table.head, dtype, types)
    work = partial(_transformed, model, output, keep_labels, distances)
    count = cells = incomplete = 0
    with row_blocks(path, form) as write, nullcontext() if whole else single_blas():
        for block in [work(table)] if isinstance(table, Table) else table.map(work):
            rows, beside, matching, missing = block
            write(rows, beside)
            count, cells = count + len(rows), cells + int(missing.sum())
            incomplete += int(np.count_nonzero(missing))
    notes = [*table.notes, *matching]
    if cells:
        where = f"{counted(cells, 'cell')} in {counted(incomplete, 'row')}"
        notes.append(f"Missing, so estimated from the rest of their row: {where}.")
    if output == "scores" and (shrunk := _shrinkage_note(model)):
        notes.append(shrunk)
    summary = {
        "n_samples": count,
        "model": type(model).__name__,
        "output": output,
        "columns": [str(name) for name in (*rows.columns, *beside.columns)],
        "n_missing": cells,
    }
    # An aligner or a ZCA whitener gives the same columns back, which are no scores.
    moved = output == "scores" and list(rows.columns[:1]) != component_names(1)
    title = f"{'Transformed rows' if moved else output.capitalize()} of {table.name}"
    subtitle = f"{counted(count, 'row')}, {counted(rows.shape[1], 'column')}"
    return Report(title, subtitle, summary, notes=notes)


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


def _transformed(
    model: Any, output: Output, keep_labels: bool, distances: bool, table: Table
) -> tuple[pd.DataFrame, pd.DataFrame, list[str], Array]:
    """The results, what goes beside them, notes on matching, and each row's missing cells."""
    labels, features = _needed_labels(model, table), measured_features(model)
    values = table.values.iloc[:, :0] if features == [] else match_table(table, features)
    missing = np.zeros((0, 0), bool) if is_sparse(values) else values.isna().to_numpy()
    given = pd.concat([values, labels], axis=1) if labels.shape[1] else values
    incomplete = missing.any()
    try:
        result = method_for((incomplete and taking_missing(model)) or model, output)(given)
    except MissingCellsError:
        row, column = np.unravel_index(missing.argmax(), missing.shape)
        raise InputError(
            f"{table.name} has {counted(int(missing.sum()), 'missing cell')} (first in row "
            f"{quoted(values.index[row])}, column {quoted(values.columns[column])}), and a "
            f"{type(model).__name__} model needs complete rows. Leave those rows out with "
            "--drop-row, or fit a model that takes them: eigenlens analyze --method pca",
            values.index[row],
        ) from None
    names = model.get_feature_names_out() if output == "scores" else values.columns
    rows = pd.DataFrame(
        np.asarray(result).reshape(len(values), -1), values.index, names, copy=False
    )
    notes = []
    if not table.has_header or not set(given.columns) & set(table.header):
        if table.has_header and output != "scores" and table.values.shape == rows.shape:
            rows.columns = table.values.columns
        notes.append("Columns were matched to the model's by position.")
    elif unused := [name for name in table.values.columns if name not in given.columns]:
        notes.append(f"Not in the model, so not used: {listed(unused)}.")
    beside = _distances(model, given) if distances else table.labels.iloc[:, :0]
    beside = with_labels(beside, table.labels) if keep_labels else beside
    return rows, beside, notes, (missing if incomplete else missing[:0]).sum(axis=1)


def measured_features(model: Any) -> list[str] | int:
    """The columns that the model needs as numbers, or their count."""
    features, labels = model_features(model), _label_names(model)
    return features if isinstance(features, int) else [x for x in features if x not in labels]


def _label_names(model: Any) -> list[str]:
    return (
        [*model.levels_, *(getattr(model, "order", None) or ())]
        if hasattr(model, "levels_")
        else []
    )


def _needed_labels(model: Any, table: Table) -> pd.DataFrame:
    """The model's other columns, whatever the reader took them for."""
    names, ids = _label_names(model), table.values.index
    known = {ids.name: ids, **dict.fromkeys(table.empty, np.nan)}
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
