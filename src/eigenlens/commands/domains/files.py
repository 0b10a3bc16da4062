"""The files that ``gap`` and ``adapt`` write. None is replaced unless all were written."""

from functools import partial
from pathlib import Path

import pandas as pd

from eigenlens.commands.domains.run import Adaptation, Comparison
from eigenlens.core.errors import InputError
from eigenlens.io.models.file import save
from eigenlens.io.tables.csv_writer import write_csv
from eigenlens.io.tables.formats.arrays import write_npy
from eigenlens.report.outputs import REPORT_FILES, write_files, writing_results
from eigenlens.report.page import write_page

GAP_FILES = (*REPORT_FILES, "features.csv")


def write_gap(comparison: Comparison, out: Path) -> None:
    """Write the page, or ``GAP_FILES`` in a folder."""
    with writing_results(out, lambda: comparison.report) as temporary:
        if temporary:
            write_csv(comparison.gap.features, temporary(GAP_FILES[-1]))


def check_adapt_files(files: list[Path]) -> None:
    """Refuse, before any work, names that cannot be written. The rows' file comes first."""
    if files[0].suffix.lower() not in (".csv", ".npy", ""):
        raise InputError(f"--out is {files[0]}; give a name that ends in .csv or .npy")
    if len({path.resolve() for path in files}) < len(files):
        raise InputError("two of --out, --report and --model name one file; give each its own")


def write_adaptation(
    adaptation: Adaptation, out: Path, page: Path | None, model: Path | None
) -> None:
    """Write the rows, and the page and the aligner if they are wanted."""

    def write_rows(temporary: Path) -> None:
        if out.suffix.lower() == ".npy":
            write_npy(adaptation.rows.to_numpy(), temporary)
        else:
            write_csv(pd.concat([adaptation.labels, adaptation.rows], axis=1), temporary)

    write_files(
        {
            out: write_rows,
            page: partial(write_page, adaptation.report),
            model: partial(save, adaptation.aligner),
        }
    )
