"""``eigenlens analyze``."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from eigenlens.cli.output import JsonFlag, protect_inputs, show
from eigenlens.cli.reading import DEFAULT_READING, Reading


def analyze(
    table: Path,
    /,
    *,
    out: Path | None = None,
    components: Annotated[float | None, Parameter(alias="-k")] = None,
    preprocess: str = "standardize",
    json: JsonFlag = False,
    reading: Reading = DEFAULT_READING,
) -> None:
    """Find the principal components of a table.

    Parameters
    ----------
    table
        The file to analyse.
    out
        The folder for the results. By default it is named after the table, as in wine-pca.
    components
        How many components to keep, or a share of the variance such as 0.9.
    preprocess
        The recipe, such as center or log1p+iqr.
    """
    from eigenlens.analysis.analyze import OUTPUT_FILES, analyze

    out = out or Path(f"{table.stem}-pca")
    protect_inputs([out / name for name in OUTPUT_FILES], table)
    k = int(components) if components is not None and components.is_integer() else components
    analysis = analyze(reading.read(table), preprocess=preprocess, n_components=k)
    analysis.write(out)
    show(analysis.report, json, [out])
