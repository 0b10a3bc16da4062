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
    method: Method | None = None,
    classes: str | None = None,
    shrinkage: Number = None,
    components: Components = None,
    preprocess: str = "standardize",
    block: Number = None,
    groups: str | None = None,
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
        The .csv, .parquet or .npy file to write. The first two keep the IDs and labels.
    report
        Also write a page that shows both domains before and after.
    model
        Also save the aligner, for eigenlens transform or el.load.
    method
        auto, the default, moves the rows only as far as the evidence supports; mean moves only
        their mean; coral whitens and recolours; transport reaches the same covariance with the
        least movement; subspace keeps only what the leading subspaces share.
    classes
        The label that a classifier is to predict, or none. By default, the source's only label of
        that kind. Target rows that have it decide whether aligning helped.
    shrinkage
        From 0 to 1, for coral (which it implies) and transport. By default it is chosen
        from the data.
    components
        The size of the leading subspaces, or a share of the source's variance.
    preprocess
        The recipe, such as center or log1p+iqr.
    block
        For the gap's test, permute blocks of this many consecutive rows, as in gap.
    groups
        A label whose rows are not independent, as in gap.
    quick
        Only align: skip the gap and the verdict.
    """
    from eigenlens.commands.domains.run import (
        GapOptions,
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
    tables = read_domains(
        source, target, reading, source_reading, target_reading, [groups, classes]
    )
    options = GapOptions(components, block=block, groups=groups)
    adaptation = adapt_tables(*tables, aligner, options, classes=classes, measure=not quick)
    write_adaptation(adaptation, out, report, model)
    show(adaptation.report, json, files)
