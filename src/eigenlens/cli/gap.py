"""``eigenlens gap``."""

from dataclasses import replace
from pathlib import Path

from eigenlens.cli.domains import Method, SourceReading, TargetReading, read_domains
from eigenlens.cli.flags import Components, Number
from eigenlens.cli.inspection import BackboneFlag, refuse_flags
from eigenlens.cli.output import JsonFlag, protect_inputs, show
from eigenlens.cli.reading import DEFAULT_READING, Reading
from eigenlens.frames.pixels import is_pictures
from eigenlens.report.outputs import output_files


def gap(
    source: Path,
    target: Path,
    /,
    *,
    out: Path | None = None,
    components: Components = None,
    preprocess: str = "standardize",
    permutations: int = 199,
    block: Number = None,
    groups: str | None = None,
    method: Method | None = None,
    shrinkage: Number = None,
    quick: bool = False,
    backbone: BackboneFlag = None,
    json: JsonFlag = False,
    reading: Reading = DEFAULT_READING,
    source_reading: SourceReading = DEFAULT_READING,
    target_reading: TargetReading = DEFAULT_READING,
) -> None:
    """Measure how two tables differ, and whether that is more than sampling noise.

    Reading flags apply to both tables. For one alone, write --source.FLAG or --target.FLAG, as in
    --target.where site=B.

    Parameters
    ----------
    source
        The plentiful rows, such as simulated ones: a table, an .npy file or a folder of photos.
    target
        The rows that matter, such as real ones. Columns are matched to the source's by name.
    out
        A folder for report.html, summary.json and features.csv; or an .html file for the page.
    components
        The size of the leading subspaces, or a share of the source's variance. By default, 0.8.
    preprocess
        The recipe, such as center or log1p+iqr. Both tables share it.
    permutations
        How often the pooled rows are permuted. The smallest p-value is 1 / (this + 1).
    block
        Permute blocks of this many consecutive rows. By default a time series is recognised, and
        other rows are permuted singly.
    groups
        A label whose rows are not independent, such as a subject measured several times.
    method
        The aligner to try on held-out rows, as for adapt.
    shrinkage
        For coral and transport: from 0 to 1. By default it is chosen from the data.
    quick
        Skip the trial of the aligner.
    """
    from eigenlens.commands.domains.run import (
        GAP_FILES,
        GapOptions,
        compare_tables,
        make_aligner,
        write_gap,
    )

    files = output_files(out, GAP_FILES)
    protect_inputs(files, source, target)
    aligner = make_aligner(method, preprocess, components, shrinkage)
    readings, photos = (reading, source_reading, target_reading), None
    if is_pictures(source) or is_pictures(target):
        from eigenlens.commands.image.gap import PhotoDomains

        refuse_flags({name: True for each in readings for name in each.options()})
        photos = PhotoDomains.of(source, target, backbone)
    else:
        refuse_flags({"backbone": backbone}, "tables")
    tables = photos.tables if photos else read_domains(source, target, *readings, [groups])
    options = GapOptions(components, permutations, block, groups)
    comparison = compare_tables(*tables, aligner, options, trial=not quick)
    if photos:
        comparison = replace(comparison, report=photos.added_to(comparison.report))
    if out is not None:
        write_gap(comparison, out)
    show(comparison.report, json, files)
