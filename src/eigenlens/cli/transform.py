"""``eigenlens transform``."""

from pathlib import Path

from eigenlens.cli.output import JsonFlag, protect_inputs, show
from eigenlens.cli.reading import DEFAULT_READING, Reading
from eigenlens.core.errors import InputError
from eigenlens.core.wording import counted
from eigenlens.report.content import Report


def transform(
    model: Path,
    table: Path,
    /,
    *,
    out: Path,
    reconstruct: bool = False,
    residuals: bool = False,
    json: JsonFlag = False,
    reading: Reading = DEFAULT_READING,
) -> None:
    """Apply a saved model to new rows and write their scores.

    Parameters
    ----------
    model
        A model file, such as the model.npz that analyze writes.
    table
        The new rows. Columns are matched to the model's by name.
    out
        The CSV file to write.
    reconstruct
        Write the rows as the kept components see them, instead of scores.
    residuals
        Write what the kept components leave out, instead of scores.
    """
    from eigenlens.io.csv_writer import write_csv
    from eigenlens.io.model_file import load

    if reconstruct and residuals:
        raise InputError("--reconstruct and --residuals exclude each other; give one")
    protect_inputs([out], model, table)
    fitted = load(model).set_output(transform="pandas")
    read = reading.read(table)
    kind = "reconstructions" if reconstruct else "residuals" if residuals else "scores"
    method = (
        fitted.reconstruct if reconstruct else fitted.residuals if residuals else fitted.transform
    )
    result = method(read.values)
    write_csv(result, out)
    summary = {"n_samples": len(result), "output": kind, "columns": list(result.columns)}
    subtitle = f"{counted(len(result), 'row')}, {counted(result.shape[1], 'column')}"
    show(
        Report(f"{kind.capitalize()} of {read.name}", subtitle, summary, notes=read.notes),
        json,
        [out],
    )
