"""``eigenlens adapt``."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from eigenlens.cli.domains import Method, SourceReading, TargetReading, read_domains
from eigenlens.cli.flags import Components, Number
from eigenlens.cli.output import JsonFlag, protect_inputs, show
from eigenlens.cli.reading import DEFAULT_READING, Reading
from eigenlens.core.errors import InputError


def adapt(
    source: Path,
    target: Path,
    /,
    *,
    out: Path,
    report: Annotated[Path | None, Parameter(alias="--page")] = None,
    model: Path | None = None,
    method: Method = "coral",
    shrinkage: Number = None,
    components: Components = None,
    preprocess: str = "standardize",
    quick: bool = False,
    json: JsonFlag = False,
    reading: Reading = DEFAULT_READING,
    source_reading: SourceReading = DEFAULT_READING,
    target_reading: TargetReading = DEFAULT_READING,
) -> None:
    """Write the source rows as the target domain would show them, in the target's units.

    Reading flags apply to both tables. For one alone, write --source.FLAG or --target.FLAG, as in
    --target.where site=B.

    Parameters
    ----------
    source
        The rows to move, such as simulated ones: a table or an .npy file.
    target
        The rows to match, such as real ones. Columns are matched to the source's by name.
    out
        The .csv or .npy file to write. A CSV file keeps the source's IDs and labels.
    report
        Also write a page that shows both domains before and after.
    model
        Also save the aligner, for eigenlens transform or el.load.
    method
        coral whitens and recolours; transport reaches the same covariance with the least
        movement; subspace keeps only what the leading subspaces share.
    shrinkage
        From 0 to 1. By default it is chosen from the data.
    components
        The size of the leading subspaces, or a share of the source's variance. By default, 0.8.
    preprocess
        The recipe, such as center or log1p+iqr. The aligner learns it for each table apart.
    quick
        Only align: skip measuring the gap before and after.
    """
    from eigenlens.commands.domains.run import (
        adapt_tables,
        check_adapt_files,
        make_aligner,
        write_adaptation,
    )

    files = [path for path in (out, report, model) if path is not None]
    protect_inputs(files, source, target)
    if quick and report is not None:
        raise InputError("--quick skips the measurements that --report shows; give one of them")
    check_adapt_files(files)
    aligner = make_aligner(method, preprocess, components, shrinkage)
    tables = read_domains(source, target, reading, source_reading, target_reading)
    adaptation = adapt_tables(*tables, aligner, components, measure=not quick)
    write_adaptation(adaptation, out, report, model)
    show(adaptation.report, json, files)
