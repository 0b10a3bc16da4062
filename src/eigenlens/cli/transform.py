"""``eigenlens transform``."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

from eigenlens.cli.cluster import SchedulerFlag, open_table
from eigenlens.cli.output import JsonFlag, protect_inputs, show
from eigenlens.cli.reading import DEFAULT_READING, Reading
from eigenlens.core.errors import InputError


def transform(
    model: Path,
    table: Path,
    /,
    *,
    out: Path,
    metadata: Path | None = None,
    reconstruct: bool = False,
    residuals: bool = False,
    impute: bool = False,
    distances: bool = False,
    keep_labels: bool = False,
    dtype: Literal["float16", "float32", "float64"] | None = None,
    scheduler: SchedulerFlag = None,
    json: JsonFlag = False,
    reading: Reading = DEFAULT_READING,
) -> None:
    """Apply a saved model to new rows and write their scores.

    Parameters
    ----------
    model
        A model file, such as the model.npz that analyze writes.
    table
        The new rows, or - for standard input. Columns are matched to the model's by name.
    out
        The file to write: .csv, .npy, or .parquet, where vectors stay one column.
    metadata
        A sample sheet, joined by ID, for a model that was adjusted for one of its labels.
    reconstruct
        Write the rows as the kept components see them, instead of scores.
    residuals
        Write what the kept components leave out, instead of scores.
    impute
        Write the rows with their missing cells filled in, instead of scores.
    distances
        Also write each row's Hotelling T² and squared prediction error, as t2 and spe.
    keep_labels
        Also write the table's label columns.
    dtype
        The precision of the results. By default, that of the table.
    """
    from eigenlens.commands.transform import measured_features, method_for, write_transformed
    from eigenlens.io.models.file import load
    from eigenlens.io.tables.row_writer import check_row_file, stored_types

    asked: dict[Any, bool] = {
        "reconstructions": reconstruct,
        "residuals": residuals,
        "imputed values": impute,
    }
    if sum(asked.values()) > 1:
        raise InputError("--reconstruct, --residuals and --impute exclude each other; give one")
    output: Any = next((name for name, given in asked.items() if given), "scores")
    protect_inputs([out], model, table, metadata)
    check_row_file(out)
    if out.suffix.lower() == ".npy" and (keep_labels or distances):
        raise InputError("an .npy file has no room for labels or distances; write .parquet or .csv")
    fitted = load(model)
    method_for(fitted, output)  # Refuse before a long read.
    features = measured_features(fitted)
    more = {"features": None if isinstance(features, int) else features}
    with ExitStack() as stack:
        if metadata is None and features != []:
            opened = stack.enter_context(open_table(table, reading, scheduler, **more))
        elif scheduler is None:
            opened = reading.read(table, metadata=metadata, categories=True, **more)
        else:
            raise InputError("these labels are read on one machine; leave out --scheduler")
        beside = {"keep_labels": keep_labels, "distances": distances}
        types = stored_types(table)
        report = write_transformed(fitted, opened, output, out, **beside, dtype=dtype, types=types)
    show(report, json, [out])
