"""What ``analyze`` returns."""

import html
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.commands.pca.studies import Studies
from eigenlens.commands.transform import write_transformed
from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.core.wording import listed
from eigenlens.io.models.file import save
from eigenlens.io.tables.csv_writer import write_csv
from eigenlens.io.tables.row_writer import RowFormat, row_blocks
from eigenlens.io.tables.scan.table import ScannedTable
from eigenlens.report.content import Finding, Report
from eigenlens.report.figure_files import write_figures
from eigenlens.report.outputs import REPORT_FILES, writing_folder
from eigenlens.report.page import to_html, write_page

#: Every analysis writes these. A method may add tables of its own.
OUTPUT_FILES = (*REPORT_FILES, "scores.csv", "loadings.csv", "variance.csv", "model.npz")
# The scores of a column of vectors are also written as one; those of a large file, only so.
_SCORE_FILES = ("scores.csv", "scores.parquet")
#: What only some analyses write.
METHOD_FILES = (
    *_SCORE_FILES,
    *("low_rank.csv", "sparse.csv", "corrupted_cells.csv", "outliers.csv"),
    *("weights.csv", "errors.csv", "core.csv", "rotated_loadings.csv", "rotated_scores.csv"),
    *("contributions.csv", "cos2.csv", "sample_contributions.csv", "sample_cos2.csv"),
    *("categories.csv", "relations.csv", "scores_before.csv", "background.mp4", "foreground.mp4"),
)
FIGURES_FOLDER = "figures"


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """A fitted model, what was found about it, and the report. A notebook shows the page.

    Attributes
    ----------
    model : fitted estimator
    scores, loadings, variance : frames
        Rows by components, features by components, and one row per component.
    studies : Studies or None
        The results behind the findings of plain PCA: ``choice``, ``stability``,
        ``associations``, ``routes`` and ``reading``.
    tables : dict of frames
        A method's further results, by file name. A video is a function that writes it to a path.
    scan : ScannedTable or None
        The file, if it was too large to hold. ``scores`` is then that of a sample, and ``write``
        reads the file again for all of them.
    """

    model: Any
    scores: pd.DataFrame
    loadings: pd.DataFrame
    variance: pd.DataFrame
    report: Report
    studies: Studies | None = None
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    scan: ScannedTable | None = None
    form: RowFormat = field(default_factory=RowFormat)

    @property
    def findings(self) -> Sequence[Finding]:
        """Sentences about this data, each with a ``topic``, a ``level`` and a ``value``."""
        return self.report.findings

    @property
    def notes(self) -> Sequence[str]:
        """How the data was read, and what was sampled or skipped."""
        return self.report.notes

    @property
    def files(self) -> list[str]:
        """The names of the files that ``write`` makes."""
        names = [*OUTPUT_FILES, *self.tables]
        if self.form.vector is not None and self.scan is not None:
            names.remove(_SCORE_FILES[0])
        return names if self.form.vector is None else [*names, _SCORE_FILES[1]]

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str | None:
        """Write the report as one page that works offline; without a path, return it.

        Parameters
        ----------
        path : str or path, optional

        Returns
        -------
        str or None
        """
        if path is None:
            return to_html(self.report)
        write_page(self.report, path)
        return None

    def write(self, folder: str | os.PathLike[str], figures: str | None = None) -> None:
        """Write all result files into ``folder``. None is replaced unless all were written.

        Parameters
        ----------
        folder : str or path
        figures : {"pdf", "svg", "png"}, optional
            Also write every figure, at a journal's size, into the subfolder ``figures``.
        """
        tables = {"loadings.csv": self.loadings, "variance.csv": self.variance, **self.tables}
        with writing_folder(Path(folder), lambda: self.report) as temporary:
            save(self.model, temporary("model.npz"))
            for name in filter(_SCORE_FILES.__contains__, self.files):
                self._write_scores(temporary(name))
            for name, frame in tables.items():
                (frame if callable(frame) else partial(write_csv, frame))(temporary(name))
            if figures is not None:
                write_figures(self.report, Path(folder, FIGURES_FOLDER), figures)

    def annotate(self, adata: Any) -> None:
        """Write ``obsm["X_pca"]``, ``varm["PCs"]`` and ``uns["pca"]``, as scanpy's PCA does.

        Parameters
        ----------
        adata : AnnData
            It is changed in place. Cells and genes are matched by name. Every cell needs scores,
            and a gene that was not analysed gets zeros.
        """
        model, scores = self.model, self.scores
        if not hasattr(adata, "obsm"):
            raise InputError(f"annotate takes an AnnData, not {type(adata).__name__}")
        if not hasattr(model, "explained_variance_") or not hasattr(model, "components_"):
            raise InputError(
                f"{type(model).__name__} has no components that scanpy could read; "
                "put analysis.scores into adata.obsm under a key of your own"
            )
        rows = _positions(adata.obs_names, scores.index, "the analysis has no scores for")
        columns = _positions(
            self.loadings.index, adata.var_names, "adata lacks the analysed variables"
        )
        components = np.zeros((adata.n_vars, scores.shape[1]))
        components[columns] = model.components_.T
        adata.obsm["X_pca"] = scores.to_numpy()[rows]
        adata.varm["PCs"] = components
        adata.uns["pca"] = {
            "params": {"zero_center": model.recipe_.centers, "preprocess": str(model.recipe_)},
            "variance": np.array(model.explained_variance_),
            "variance_ratio": np.array(model.explained_variance_ratio_),
        }

    def _write_scores(self, path: Path) -> None:
        if self.scan is not None:
            write_transformed(self.model, self.scan, "scores", path, types=self.form.types)
            return
        with row_blocks(path, self.form) as write:
            write(self.scores, self.scores.iloc[:, :0])

    def __repr__(self) -> str:
        lines = [f"{self.report.title}: {self.report.subtitle}"]
        return "\n".join([*lines, *(f"- {finding}" for finding in self.findings)])

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and scripts apart from the notebook's.
        return (
            f'<iframe srcdoc="{html.escape(to_html(self.report))}" title="PCA report" '
            'sandbox="allow-scripts allow-downloads" '
            'style="width:100%;height:800px;border:0"></iframe>'
        )


def _positions(wanted: pd.Index, among: pd.Index, complaint: str) -> Array:
    wanted, among = wanted.astype(str), among.astype(str)
    if wanted.equals(among):
        return np.arange(len(wanted))
    if not among.is_unique:
        raise InputError(
            f"the names {listed(among[among.duplicated()].unique())} are repeated; call "
            "var_names_make_unique() and obs_names_make_unique() before the analysis"
        )
    found = among.get_indexer(wanted)
    if (found < 0).any():
        raise InputError(
            f"{complaint} {listed(wanted[found < 0])}; pass the data that was analysed"
        )
    return np.asarray(found)
