"""``analyze --method resistant``."""

import numpy as np
import pandas as pd

from eigenlens.commands.pca.describe import Fit, Request
from eigenlens.commands.pca.page.exhibit import Outliers
from eigenlens.commands.pca.page.panels import Page
from eigenlens.commands.pca.page.sections import biplot_section, outlier_figure
from eigenlens.core.wording import counted, listed, quoted
from eigenlens.models.resistant import ResistantPCA
from eigenlens.report.content import Finding, Section
from eigenlens.study.outliers import ROW_KINDS, row_kinds

# Flagged rows are a group if this many share a label that is rare among the others.
_GROUP_ROWS, _GROUP_SHARE, _GROUP_ELSEWHERE = 5, 0.8, 0.2


def run(request: Request) -> Fit:
    """Fit the regular rows, and list the others."""
    values = request.table.values
    model = request.settings.configured(ResistantPCA(request.settings.n_components)).fit(values)
    limits = model.score_limit_, model.orthogonal_limit_
    distances = np.column_stack([model.score_distances_, model.orthogonal_distances_])
    outliers = Outliers(distances, limits, excluded=True)
    rows = pd.DataFrame(distances, values.index, ["score_distance", "orthogonal_distance"])
    rows = rows.assign(
        outlier=model.outliers_, kind=np.take(ROW_KINDS, row_kinds(distances, limits))
    )
    worst = rows.iloc[outliers.worst]
    notes = ["Centre, scale, variances and loadings come from the regular and borderline rows."]
    notes.append("The ellipses and the associations leave out the flagged rows.")
    if request.settings.n_components is None:
        notes.append("By default, components are kept until they hold 80% or number 10.")
    return Fit(
        model,
        model.transform(values),
        sections=_sections,
        account=f"By ROBPCA (Hubert and others, 2005), {counted(len(worst), 'sample')} lay beyond "
        "the limit of the score distance or the orthogonal distance.",
        findings=[_count(model, worst), *_groups(request.table.labels, model.outliers_)],
        notes=notes,
        summary={"n_outliers": len(worst), "score_limit": limits[0], "orthogonal_limit": limits[1]},
        tables={"outliers.csv": rows},
        outliers=outliers,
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
    return [Section("Outliers", [figure, *page.unusual()]), biplot_section(page)]
