"""``analyze --method resistant``."""

import numpy as np
import pandas as pd

from eigenlens.commands.pca.methods.variant import variant_analysis
from eigenlens.commands.pca.page.exhibit import Outliers
from eigenlens.commands.pca.page.layout import Page
from eigenlens.commands.pca.page.sections import biplot_section, outlier_figure
from eigenlens.commands.pca.request import Request
from eigenlens.commands.pca.result import Analysis
from eigenlens.core.wording import counted, listed, quoted
from eigenlens.models.resistant import ResistantPCA
from eigenlens.report.content import Finding, Section
from eigenlens.study.outliers import ROW_KINDS, row_kinds, worst_first

# Flagged rows are a group if this many share a label that is rare among the others.
_GROUP_ROWS, _GROUP_SHARE, _GROUP_ELSEWHERE = 5, 0.8, 0.2


def run(request: Request) -> Analysis:
    """Fit the regular rows, and list the others."""
    values = request.values
    model = request.configured(ResistantPCA(request.settings.n_components)).fit(values)
    limits = model.score_limit_, model.orthogonal_limit_
    rows = pd.DataFrame(
        {
            "score_distance": model.score_distances_,
            "orthogonal_distance": model.orthogonal_distances_,
            "outlier": model.outliers_,
        },
        values.index,
    )
    distances = np.column_stack([model.score_distances_, model.orthogonal_distances_])
    rows["kind"] = np.array(ROW_KINDS, object)[row_kinds(distances, limits)]
    worst = rows.iloc[worst_first(distances, limits)]
    notes = ["Centre, scale, variances and loadings come from the regular and borderline rows."]
    notes.append("The ellipses and the associations leave out the flagged rows.")
    if request.settings.n_components is None:
        notes.append("By default, components are kept until they hold 80% or number 10.")
    return variant_analysis(
        request,
        model,
        model.transform(values),
        model.loadings_,
        sections=_sections,
        account=f"By ROBPCA (Hubert and others, 2005), {counted(len(worst), 'sample')} lay beyond "
        "the limit of the score distance or the orthogonal distance.",
        findings=[_count(model, worst), *_groups(request.labels, model.outliers_)],
        notes=notes,
        summary={
            "n_outliers": len(worst),
            "score_limit": model.score_limit_,
            "orthogonal_limit": model.orthogonal_limit_,
        },
        tables={"outliers.csv": rows},
        outliers=Outliers(distances, limits, excluded=True),
    )


def _count(model: ResistantPCA, worst: pd.DataFrame) -> Finding:
    total = len(model.outliers_)
    chance = f"Clean Gaussian data would give about {model.false_alarm * total:,.1f}."
    if not len(worst):
        return Finding("outliers", "No row is beyond either limit.", value=0)
    text = (
        f"Flagged as outlying: {len(worst):,} of {counted(total, 'row')} "
        f"({listed(worst.index)}, worst first). {chance}"
    )
    return Finding("outliers", text, "caution", len(worst))


def _groups(labels: pd.DataFrame, flagged: np.ndarray) -> list[Finding]:
    """Outliers that share a label may be a population of their own rather than errors."""
    findings = []
    for name, column in labels.items():
        counts = column[flagged].value_counts()
        if not len(counts) or counts.iloc[0] < max(_GROUP_ROWS, _GROUP_SHARE * flagged.sum()):
            continue
        if column[~flagged].isin(counts.index[:1]).mean() < _GROUP_ELSEWHERE:
            text = (
                f"{counts.iloc[0]:,} of the {flagged.sum():,} flagged rows have {quoted(name)} = "
                f"{quoted(counts.index[0])}, so they may be a group of their own, not errors."
            )
            findings.append(Finding("outlying_group", text, value=int(counts.iloc[0])))
    return findings


def _sections(page: Page) -> list[Section | None]:
    caption = (
        "Rows right of the line follow the pattern, but to an extreme. Rows above it break the "
        "pattern. Those that do both would have turned plain PCA the most."
    )
    figure = outlier_figure(page, "outlier-map", caption, wide=True)
    return [Section("Outliers", [figure, *page.panels.flagged()]), biplot_section(page)]
