"""From a table to a fitted model and its report."""

import os
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from eigenlens.core.atomic import atomic_path
from eigenlens.core.typing import Data
from eigenlens.core.wording import component_names, counted, listed
from eigenlens.io.csv_writer import write_csv
from eigenlens.io.model_file import save
from eigenlens.io.table import Table
from eigenlens.models.pca import PCA
from eigenlens.report.content import Grid, Report
from eigenlens.report.summary import to_json

OUTPUT_FILES = ("scores.csv", "loadings.csv", "variance.csv", "model.npz", "summary.json")
_MOST_SHOWN = 10


@dataclass(frozen=True, eq=False)
class Analysis:
    """A fitted model, its tables, and the report on it."""

    model: PCA
    scores: pd.DataFrame
    loadings: pd.DataFrame
    variance: pd.DataFrame
    report: Report

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Write the result files into ``folder``. None is replaced unless all were written."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            draft = {x: stack.enter_context(atomic_path(Path(folder, x))) for x in OUTPUT_FILES}
            write_csv(self.scores, draft["scores.csv"])
            write_csv(self.loadings, draft["loadings.csv"])
            write_csv(self.variance, draft["variance.csv"])
            save(self.model, draft["model.npz"])
            draft["summary.json"].write_text(to_json(self.report), "utf-8")


def analyze(
    table: Data, *, preprocess: str = "standardize", n_components: int | float | None = None
) -> Analysis:
    """Fit a PCA to a table or frame and describe it."""
    if not isinstance(table, Table):
        frame = pd.DataFrame(table)
        table = Table(frame, frame[[]])
    values = table.values
    model = PCA(n_components, preprocess=preprocess).fit(values)
    names = component_names(model.n_components_)
    shares = model.explained_variance_ratio_
    variance = pd.DataFrame(
        {"variance": model.explained_variance_, "share": shares, "cumulative": np.cumsum(shares)},
        index=pd.Index(names, name="component"),
    )
    notes = list(table.notes)
    if model.constant_features_:
        notes.append(f"Constant, so without weight: {listed(model.constant_features_)}.")
    report = Report(
        title=f"PCA of {table.name}",
        subtitle=f"{counted(len(values), 'row')}, {counted(values.shape[1], 'column')}, "
        f"preprocessed by {model.recipe_}",
        summary={
            "n_samples": len(values),
            "n_features": values.shape[1],
            "features": [str(name) for name in values.columns],
            "preprocess": preprocess,
            "n_components": model.n_components_,
            "explained_variance": model.explained_variance_,
            "explained_variance_ratio": shares,
            "solver": model.solver_,
            "variance_error": model.variance_error_,
        },
        grids=[
            Grid(
                ["Component", "Variance", "Share", "Cumulative"],
                list(variance.head(_MOST_SHOWN).itertuples()),
                formats={"Share": ".1%", "Cumulative": ".1%"},
            )
        ],
        notes=notes,
    )
    scores = pd.DataFrame(np.asarray(model.transform(values)), values.index, names)
    loadings = pd.DataFrame(model.loadings_.T, values.columns.rename("feature"), names)
    return Analysis(model, scores, loadings, variance, report)
