"""What a method is asked and gives back, and the part of the report that all methods share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.commands.pca.findings.associations import association_findings
from eigenlens.commands.pca.findings.components import driver_findings
from eigenlens.commands.pca.methods_text import methods_text
from eigenlens.commands.pca.page.exhibit import Outliers
from eigenlens.commands.pca.page.panels import Page
from eigenlens.commands.pca.page.sections import (
    Before,
    associations_section,
    loadings_section,
    page_sections,
)
from eigenlens.commands.pca.result import Analysis
from eigenlens.commands.pca.settings import PLAIN_METHODS, Settings
from eigenlens.commands.pca.studies import Studies, associations_of, dependence_of
from eigenlens.core.typing import Array
from eigenlens.core.wording import component_names, counted
from eigenlens.frames.table import Table
from eigenlens.io.tables.row_writer import RowFormat
from eigenlens.io.tables.scan.table import ScannedTable
from eigenlens.report.content import Finding, Grid, Report, Section
from eigenlens.stats.dependence import Dependence
from eigenlens.study.diagnostics import linear_loadings

_MOST_SHOWN = 10
# The topics that answer a reader's first questions.
_LEADING = (
    *("recall", "adjusted", "supported_components", "kernel_share", "sparse_share", "tensor_share"),
    *("rank", "autoencoder_gain", "outliers", "corrupted_cells", "nonlinear_components"),
    *("association", "no_association", "drivers", "unusual_rows"),
    *("stable", "roughly_stable", "tied"),
)
_CODES = "Variances are the codes' own, in no unit of the data; shares are of what they rebuild."
_LINEAR_NOTE = (
    "This method has no loadings. loadings.csv holds each preprocessed column's covariance with "
    "each standardised score, which shows only the straight-line part of their relation."
)


@dataclass(frozen=True, eq=False)
class Request:
    """A table and the settings, and the section that says how to ask for the same again.

    With a ``scan`` the table is a sample of its rows, and with a ``stack`` its unrolled samples.
    """

    table: Table
    settings: Settings
    reproduce: Section
    form: RowFormat
    scan: ScannedTable | None = None
    stack: Array | None = None


@dataclass(frozen=True, eq=False)
class Fit:
    """A method's model and scores, and what it has to say about them.

    ``account`` is its part of the methods paragraph. ``loadings`` and ``variances`` (with their
    shares) replace the model's own, and ``values`` the table's, if labels took part too.
    """

    model: Any
    scores: Any
    account: str
    findings: Sequence[Finding]
    notes: Sequence[str]
    summary: Mapping[str, Any]
    sections: Callable[[Page], Sequence[Section | None]]
    tables: Mapping[str, Any] = field(default_factory=dict)
    loadings: pd.DataFrame | None = None
    variances: tuple[Array, Array] | None = None
    values: pd.DataFrame | None = None
    outliers: Outliers | None = None
    studies: Studies | None = None


def analysis_of(request: Request, before: Before | None = None) -> Analysis:
    """Run the method, test its scores against the labels, and build the report."""
    table, settings = request.table, request.settings
    module = "pca" if settings.method in PLAIN_METHODS else settings.method
    fit: Fit = import_module(f"eigenlens.commands.pca.methods.{module}").run(request)
    model, studies, values, labels = fit.model, fit.studies, table.values, table.labels
    if fit.values is not None:
        values, labels = fit.values, labels.drop(columns=fit.values.columns, errors="ignore")
    names = component_names(model.n_components_)
    scores = pd.DataFrame(np.asarray(fit.scores), values.index, names)
    if (loadings := fit.loadings) is None:
        if (own := getattr(model, "loadings_", None)) is None:
            own = linear_loadings(model, values, scores)
            fit = replace(fit, notes=[_LINEAR_NOTE, *fit.notes])
        loadings = pd.DataFrame(own.T, values.columns.rename("feature"), names)
    if studies is None:
        rows = np.arange(len(scores))
        rows = rows if fit.outliers is None else np.delete(rows, fit.outliers.worst)
        dependence = dependence_of(table, settings)[0].take(rows)
        tests = associations_of(scores.iloc[rows], labels.iloc[rows], settings, dependence)
        fit = _as_variant(fit, loadings, tests, dependence)
    else:
        tests, dependence = studies.associations, studies.dependence
    variance = _variance(fit, names)
    shape = len(scores) if request.scan is None else model.n_samples_, values.shape[1]
    shares = variance["share"].to_numpy()
    methods = methods_text(settings, shape, fit.account, shares, studies, tests, dependence)

    def sections() -> list[Section]:
        shown = loadings if request.stack is None else None
        page = Page(
            model, settings, values, table.labels, scores, shares, shown, tests, fit.outliers
        )
        page = page if studies is None else _with_later_components(page, studies)
        own = page_sections(page, fit.sections(page), before)
        return [*own, Section("Methods", methods), request.reproduce]

    summary = {
        "n_samples": shape[0],
        "n_features": shape[1],
        "features": list(values.columns),
        "labels": list(labels.columns),
        "preprocess": settings.preprocess,
        "method": settings.method,
        "n_components": model.n_components_,
        "explained_variance": variance["variance"].to_numpy(),
        "explained_variance_ratio": shares,
        "methods": methods[0],
        "associations": None if tests is None else tests.to_dict("records"),
    }
    title = {"pca": "PCA", "autoencoder": "Autoencoder"}.get(module, f"{module.title()} PCA")
    report = Report(
        title=f"{title} of {table.name}",
        subtitle=_subtitle(shape, settings),
        summary={**summary, **fit.summary},
        findings=fit.findings,
        grids=[_variance_grid(variance, _CODES if fit.variances else "")],
        notes=[*table.notes, *fit.notes, *([] if tests is None else tests.attrs["notes"])],
        sections=sections,
        leading=_LEADING,
    )
    whole = loadings
    if table.annotations.shape[1] and fit.loadings is None:
        whole = pd.concat([loadings, table.annotations.set_axis(loadings.index)], axis=1)
    return Analysis(
        model, scores, whole, variance, report, studies, fit.tables, request.scan, request.form
    )


def _as_variant(
    fit: Fit, loadings: pd.DataFrame, tests: pd.DataFrame | None, dependence: Dependence
) -> Fit:
    """With the findings and sections that plain PCA has from its studies."""
    model, findings = fit.model, list(fit.findings)
    if not model.converged_:
        limits = [name for name in ("max_iter", "max_steps") if name in model.get_params()]
        way_out = f"; raise {limits[0]} with --set" if limits else ""
        text = f"The fit had not settled after {counted(model.n_iter_, 'step')}{way_out}."
        findings.append(Finding("not_converged", text, "caution", model.n_iter_))
    if hasattr(model, "loadings_"):
        findings += driver_findings(model, loadings.index, int(loadings.any().cumprod().sum()))
    findings += association_findings(tests, model.n_components_, len(loadings), dependence)
    said = tests is not None and dependence.description
    return replace(
        fit,
        notes=[*fit.notes, f"{said}. The tests allow for that."] if said else fit.notes,
        findings=findings,
        summary={"converged": model.converged_, **fit.summary},
        sections=lambda page: [
            *fit.sections(page),
            loadings_section(page),
            associations_section(tests),
        ],
    )


def _with_later_components(page: Page, studies: Studies) -> Page:
    """The same with the components that were tested but not kept, since findings name them."""
    later = studies.tested.iloc[:, page.scores.shape[1] :]
    if page.loadings is None or not later.shape[1]:
        return page
    more = linear_loadings(page.model, page.values, later)
    return replace(
        page,
        scores=studies.tested,
        shares=np.r_[page.shares, later.var() / page.model.total_variance_],
        loadings=page.loadings.assign(**dict(zip(later.columns, more, strict=True))),
    )


def _subtitle(shape: tuple[int, int], settings: Settings) -> str:
    size = f"{counted(shape[0], 'sample')}, {counted(shape[1], 'variable')}"
    # Robust PCA scales by the MAD, not by the standard deviation.
    if settings.preprocess == "standardize" and settings.method != "robust":
        scaled = "number" if settings.method == "mixed" else "variable"
        return f'{size}; each {scaled} scaled to unit variance ("standardize")'
    return f'{size}; preprocessed by "{settings.preprocess}"'


def _variance(fit: Fit, names: list[str]) -> pd.DataFrame:
    sizes, shares = fit.variances or (
        fit.model.explained_variance_,
        fit.model.explained_variance_ratio_,
    )
    columns = {"variance": sizes, "share": shares, "cumulative": np.cumsum(shares)}
    frame = pd.DataFrame(columns, pd.Index(names, name="component"))
    if fit.studies and (intervals := fit.studies.intervals):
        return frame.join([intervals.variances.drop(columns="estimate"), intervals.axes.angle_deg])
    return frame


def _variance_grid(variance: pd.DataFrame, caption: str) -> Grid:
    shown = variance.head(_MOST_SHOWN)
    header = ["Component", "Variance", "Share", "Cumulative"]
    rows = [list(row[:4]) for row in shown.itertuples()]
    if "low" in shown:
        header += ["Population variance (95%)", "Bootstrap angle"]
        for row, x in zip(rows, shown.itertuples(), strict=True):
            low, high = (float(f"{end:.3g}") for end in (x.low, x.high))
            interval = [f"{low:g} to {high:g}", f"{x.angle_deg:.0f}°"]
            row += ["", ""] if np.isnan(x.low) else interval
    if len(shown) < len(variance):
        caption = f"The first {len(shown)} of {len(variance)}. {caption}".strip()
    return Grid(header, rows, caption, {"Share": ".1%", "Cumulative": ".1%"})
