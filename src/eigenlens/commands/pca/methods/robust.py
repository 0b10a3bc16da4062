"""``analyze --method robust``."""

from functools import partial

import numpy as np
import pandas as pd

from eigenlens.commands.pca.describe import Fit, Request
from eigenlens.commands.pca.page.sections import MOST_LISTED
from eigenlens.core.wording import counted, listed, percent
from eigenlens.frames.pixels import picture_shape
from eigenlens.models.robust import RobustPCA
from eigenlens.plot import methods as plots
from eigenlens.report.content import Figure, Finding, Grid, Section

# S also takes up ordinary noise. A cell stands out when it is this many times its column's upper
# quartile of |S|, and at least this share of the column's deviation in L.
_QUARTILES, _LEAST_SHARE = 8, 0.01
# L is not of low rank when it has more than this share of the most it could have.
_HIGH_RANK = 0.5


def run(request: Request) -> Fit:
    """Split the table, and list the cells that stand out in the sparse part."""
    values = request.table.values
    model = request.settings.configured(RobustPCA())
    scores = model.fit_transform(values)
    excess = _excess(model)
    cells = _cells(model, values, excess)
    findings = _findings(model, cells)
    notes = ["Variances and loadings describe the low-rank part, so the shares sum to 100%."]
    if model.recipe_.centers:
        notes.append("Columns were centred on medians, and any standard deviation is a robust one.")
    if missing := int(values.isna().to_numpy().sum()):
        text = (
            f"Missing, so left out of the fit: {counted(missing, 'cell')} "
            f"({percent(missing / values.size)}). low_rank.csv has an estimate of each."
        )
        findings.append(Finding("missing_cells", text, value=missing / values.size))
    if request.settings.n_components is not None:
        notes.append("Robust PCA finds the rank itself, so -k was not used; see sparse_weight.")
    if shape := picture_shape(values.columns):
        from eigenlens.commands.pca.page.pictures import as_video

        section, tables = as_video(values, model.low_rank_, model.sparse_, shape)
    else:
        section = partial(_section, values, excess, cells)
        parts = {"low_rank.csv": model.low_rank_, "sparse.csv": model.sparse_}
        tables = {name: pd.DataFrame(x, values.index, values.columns) for name, x in parts.items()}
        tables["corrupted_cells.csv"] = cells
    return Fit(
        model,
        scores,
        sections=lambda _: [section()],
        account="The table was split into a low-rank and a sparse part by principal component "
        f"pursuit with λ = {model.sparse_weight_:.4g} (Candès and others, 2011).",
        findings=findings,
        notes=notes,
        summary={
            "rank": model.rank_,
            "n_corrupted_cells": len(cells),
            "objective": model.objective_,
            "sparse_weight": model.sparse_weight_,
        },
        tables=tables,
    )


def _excess(model: RobustPCA) -> np.ndarray:
    """S over the size at which a cell of its column stands out."""
    usual = _QUARTILES * np.quantile(np.abs(model.sparse_), 0.75, axis=0)
    rounding = model.tol**0.5 * np.abs(model.sparse_).max(axis=0)
    bound = np.max([usual, rounding, _LEAST_SHARE * model.low_rank_.std(axis=0)], axis=0)
    return np.asarray(model.sparse_ / np.where(bound > 0, bound, 1))


def _cells(model: RobustPCA, values: pd.DataFrame, excess: np.ndarray) -> pd.DataFrame:
    rows, columns = np.nonzero(np.abs(excess) > 1)
    order = np.argsort(-np.abs(excess[rows, columns]), kind="stable")
    place = rows[order], columns[order]
    expected, difference = model.low_rank_[place], model.sparse_[place]
    parts = {"value": expected + difference, "expected": expected, "difference": difference}
    return pd.DataFrame({"feature": values.columns[place[1]], **parts}, values.index[place[0]])


def _findings(model: RobustPCA, cells: pd.DataFrame) -> list[Finding]:
    most = min(model.sparse_.shape)
    text = f"The low-rank part has rank {model.rank_}, of at most {most}."
    rank = Finding("rank", text, value=model.rank_)
    if model.rank_ > _HIGH_RANK * most:
        text += " That is high: the table has noise or little redundancy, so the split is rough."
        rank = Finding("rank", text, "caution", model.rank_)
    text = "No cell stands out from the low-rank pattern."
    if len(cells):
        text = (
            f"Standing out from the low-rank pattern: {counted(len(cells), 'cell')} "
            f"({len(cells) / model.sparse_.size:.1%}), most often in "
            f"{listed(cells['feature'].value_counts().index[:3])}."
        )
    return [rank, Finding("corrupted_cells", text, value=len(cells))]


def _section(values: pd.DataFrame, excess: np.ndarray, cells: pd.DataFrame) -> Section:
    chart = plots.cell_map(excess, values.index, values.columns, "Departure", limit=2)
    caption = (
        "The sparse part, scaled so that a cell stands out beyond ±1. Where a large table is "
        "pooled, each square shows its largest cell and is named after its first."
    )
    blocks: list[Figure | Grid] = [Figure("sparse-part", chart, caption)]
    if len(cells):
        rows = [(str(x[0]), str(x[1]), *x[2:]) for x in cells.head(MOST_LISTED).itertuples()]
        columns = ["Row", "Column", "Value", "Expected", "Difference"]
        blocks.append(Grid(columns, rows, "The worst cells; corrupted_cells.csv has them all"))
    return Section("Corrupted cells", blocks)
