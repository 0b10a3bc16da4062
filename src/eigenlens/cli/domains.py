"""``eigenlens gap`` and ``eigenlens adapt``."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from eigenlens.cli.flags import Components, Number
from eigenlens.cli.inspection import BackboneFlag, refuse_flags
from eigenlens.cli.output import JsonFlag, protect_inputs, show
from eigenlens.cli.reading import DEFAULT_READING, Reading
from eigenlens.core.errors import InputError
from eigenlens.frames.pixels import is_pictures
from eigenlens.report.outputs import REPORT_FILES, output_files, writing_results

if TYPE_CHECKING:
    from eigenlens.frames.table import Table

SourceReading = Annotated[Reading, Parameter(name="source", show=False)]
TargetReading = Annotated[Reading, Parameter(name="target", show=False)]

_FEATURES_FILE = "features.csv"
# These choose the source's columns. The target's follow by name, and it may lack the labels.
_COLUMN_FLAGS = ("label", "numeric", "columns", "exclude")


@Parameter(name="*", group="Comparing the tables")
@dataclass(frozen=True)
class Comparing:
    """The flags of both commands.

    Parameters
    ----------
    components
        The size of the leading subspaces, or a share of the source's variance.
    preprocess
        The recipe, such as center or log1p+iqr.
    permutations
        How often the pooled rows are permuted. The smallest p-value is 1 / (this + 1).
    block
        Permute blocks of this many consecutive rows. By default a time series is recognised, and
        other rows are permuted singly.
    groups
        A label whose rows are not independent, such as a subject measured several times.
    method
        auto, the default, moves the rows only as far as the evidence supports; discriminant also
        draws each class together, for a classifier; mean moves only their mean; coral whitens and
        recolours; transport reaches the same covariance with the least movement; subspace keeps
        only what the leading subspaces share.
    shrinkage
        From 0 to 1, for coral (which it implies) and transport. By default it is chosen from the
        data.
    """

    components: Components = None
    preprocess: str = "standardize"
    permutations: int = 199
    block: Number = None
    groups: str | None = None
    method: Literal["auto", "discriminant", "mean", "coral", "transport", "subspace"] | None = None
    shrinkage: Number = None


_DEFAULTS = Comparing()


def gap(
    source: Path,
    target: Path,
    /,
    *,
    out: Path | None = None,
    quick: bool = False,
    backbone: BackboneFlag = None,
    json: JsonFlag = False,
    comparing: Comparing = _DEFAULTS,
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
    quick
        Skip the trial of the aligner on held-out rows.
    """
    from eigenlens.commands.domains.run import Comparison
    from eigenlens.io.tables.csv_writer import write_csv

    files = output_files(out, (*REPORT_FILES, _FEATURES_FILE))
    protect_inputs(files, source, target)
    comparison = Comparison(**asdict(comparing))
    readings, photos = (reading, source_reading, target_reading), None
    if is_pictures(source) or is_pictures(target):
        from eigenlens.commands.image.gap import PhotoDomains

        refuse_flags({name: True for each in readings for name in each.options()})
        photos = PhotoDomains.of(source, target, backbone)
    else:
        refuse_flags({"backbone": backbone}, "tables")
    tables = photos.tables if photos else _read(source, target, *readings, [comparing.groups])
    features, report = comparison.gap(*tables, trial=not quick)
    report = photos.added_to(report) if photos else report
    if out is not None:
        with writing_results(out, lambda: report) as temporary:
            if temporary:
                write_csv(features, temporary(_FEATURES_FILE))
    show(report, json, files)


def adapt(
    source: Path,
    target: Path,
    /,
    *,
    out: Path,
    report: Annotated[Path | None, Parameter(alias="--page")] = None,
    model: Path | None = None,
    classes: str | None = None,
    quick: bool = False,
    json: JsonFlag = False,
    comparing: Comparing = _DEFAULTS,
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
    classes
        The label that a classifier is to predict, or none. By default, the source's only label of
        that kind. Target rows that have it decide whether aligning helped.
    quick
        Only align: skip the gap and the verdict.
    """
    from eigenlens.commands.domains.run import Comparison, write_adapted
    from eigenlens.io.tables.row_writer import check_row_file

    files = [path for path in (out, report, model) if path is not None]
    protect_inputs(files, source, target)
    if quick and report is not None:
        raise InputError("--quick skips the measurements that --report shows; give one of them")
    check_row_file(out)
    if len({path.resolve() for path in files}) < len(files):
        raise InputError("two of --out, --report and --model name one file; give each its own")
    comparison, labels = Comparison(**asdict(comparing)), [comparing.groups, classes]
    tables = _read(source, target, reading, source_reading, target_reading, labels)
    aligner, result = comparison.adapt(*tables, classes, measure=not quick)
    write_adapted(aligner, tables[0], result, out, report, model)
    show(result, json, files)


def _read(
    source: Path,
    target: Path,
    both: Reading,
    for_source: Reading,
    for_target: Reading,
    labels: list[str | None],
) -> tuple["Table", "Table"]:
    """Both tables. ``labels`` are columns that other flags name, and are not to be measured."""
    from eigenlens.io.tables.read import read_table

    def read(path: Path, shared: dict[str, Any], own: dict[str, Any]) -> "Table":
        # A table's own flags add to a repeatable one, and replace any other.
        added = {name: shared.get(name, []) + x for name, x in own.items() if isinstance(x, list)}
        table = read_table(path, **shared | own | added)
        if not (named := {x: table.values[x] for x in labels if x and x in table.values}):
            return table
        values = table.values.drop(columns=list(named))
        return replace(table, values=values, labels=table.labels.assign(**named))

    if str(source) == str(target) == "-":
        raise InputError("standard input can hold only one of the two tables; name a file")
    first = read(source, shared := both.options(), for_source.options())
    if first.has_header and not (both.samples_in_columns or for_target.samples_in_columns):
        shared = {name: value for name, value in shared.items() if name not in _COLUMN_FLAGS}
        shared["features"] = list(first.values.columns)
    return first, read(target, shared, for_target.options())
