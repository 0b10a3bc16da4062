"""``eigenlens analyze``."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

from eigenlens.cli.cluster import SchedulerFlag, open_table
from eigenlens.cli.flags import Components, Number
from eigenlens.cli.output import JsonFlag, protect_inputs, show
from eigenlens.cli.reading import DEFAULT_READING, Reading
from eigenlens.commands.pca import Method
from eigenlens.core.errors import InputError
from eigenlens.core.wording import shell_word
from eigenlens.report.outputs import names_a_page, output_files
from eigenlens.report.terminal import print_note


def analyze(
    table: Path,
    /,
    *,
    out: Path | None = None,
    components: Components = None,
    preprocess: str | None = None,
    metadata: Path | None = None,
    groups: str | None = None,
    adjust: tuple[str, ...] = (),
    max_error: float | None = None,
    recall: Number = None,
    method: Method = "pca",
    set_: tuple[str, ...] = (),
    quick: bool = False,
    rotate: Literal["varimax", "promax"] | None = None,
    figures: Literal["pdf", "svg", "png"] | None = None,
    scheduler: SchedulerFlag = None,
    json: JsonFlag = False,
    reading: Reading = DEFAULT_READING,
) -> None:
    """Find a table's principal components, and report what they mean and how far to trust them.

    Parameters
    ----------
    table
        The table, folder of photos or video to analyse, or - for standard input.
    out
        A folder for the results, by default named after the table, as in wine-pca; or an .html
        file for the page.
    components
        How many components to keep, or a share of the variance such as 0.9. By default, those
        that stand above the noise, and at least 2.
    preprocess
        The recipe, such as center or log1p+iqr. By default standardize; center for photos, a
        tensor or a recall, and uncentered for vectors of unit length.
    metadata
        A sample sheet, joined by ID. Its columns colour the rows and are tested for association.
    groups
        A label whose rows are not independent, such as a subject measured several times. By
        default, one that is named like a subject.
    adjust
        Remove the effect of this label before the fit: a batch, or a covariate. Repeatable.
    max_error
        Keep the fewest components whose RMS error per cell, in the data's units, is below this.
    recall
        Keep the fewest components in which a search finds this share of the 10 nearest neighbours.
    method
        A variant for missing cells (probabilistic), categories (mixed), curves (kernel,
        autoencoder), wrong cells (robust), outlying rows (resistant), few columns (sparse) or
        matrices (tensor).
    set_
        A parameter of that method's estimator, as in gamma=0.5. Repeatable.
    quick
        Skip the resampling studies.
    rotate
        Also rotate the kept components, so that each loads on few variables.
    figures
        Also write every figure in this format, at a journal's size, into the subfolder figures.
    """
    from eigenlens.commands.pca.analyze import run
    from eigenlens.commands.pca.result import FIGURES_FOLDER, METHOD_FILES, OUTPUT_FILES
    from eigenlens.commands.pca.settings import Origin, Settings
    from eigenlens.io.tables.scan.table import ScannedTable

    out = out or Path(f"{'stdin' if str(table) == '-' else table.name.partition('.')[0]}-pca")
    protect_inputs(output_files(out, OUTPUT_FILES), table, metadata)
    if figures and names_a_page(out):
        raise InputError(f"--figures writes into a folder; use --out {shell_word(out.stem)}")
    reading, order = reading.split_orders(metadata)
    if wrong := [word for word in set_ if "=" not in word]:
        raise InputError(f'--set got "{wrong[0]}"; write a name, "=" and a value, as in gamma=0.5')
    options = dict(word.split("=", 1) for word in set_)
    counts = components, max_error, recall
    settings = Settings(
        preprocess or "", *counts, method, options, order, groups, quick, rotate, adjust
    )
    if scheduler is not None and not settings.takes_a_scan:
        given = "--adjust" if adjust else f"--method {method}"
        raise InputError(f"{given} runs on one machine; leave out --scheduler")
    if method == "tensor" and (flags := reading.flags()):
        raise InputError(f"--method tensor reads a whole array; leave out {flags[0]}")
    with ExitStack() as stack:
        data: Any = table
        if settings.takes_a_scan:
            data = stack.enter_context(open_table(table, reading, scheduler, metadata=metadata))
        elif method != "tensor":
            data = reading.read(table, metadata=metadata, categories=method == "mixed")
        scanned = isinstance(data, ScannedTable)
        origin = Origin(table, metadata, reading.flags(), reading.options(), scanned)
        # A table that was read whole has its metadata joined already, so that --where can use it.
        unjoined = metadata if scanned or method == "tensor" else None
        analysis = run(data, unjoined, settings, origin)
        files = output_files(out, analysis.files)
        protect_inputs(files, table, metadata)
        if names_a_page(out):
            analysis.to_html(out)
        else:
            analysis.write(out, figures)
    show(analysis.report, json, [*files, *([out / FIGURES_FOLDER] if figures else [])])
    if stale := [x for x in METHOD_FILES if x not in analysis.files and (out / x).exists()]:
        print_note(f"Left in {out} by an earlier run, and not of this model: {', '.join(stale)}")
