"""What the variants of PCA share, on the way from a fitted estimator to its analysis."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.commands.pca.findings.associations import association_findings
from eigenlens.commands.pca.findings.components import driver_findings
from eigenlens.commands.pca.methods_text import variant_text
from eigenlens.commands.pca.overview import variance_frame
from eigenlens.commands.pca.page.exhibit import Outliers
from eigenlens.commands.pca.page.layout import OwnSections
from eigenlens.commands.pca.page.sections import associations_section, loadings_section
from eigenlens.commands.pca.request import Request
from eigenlens.commands.pca.result import Analysis
from eigenlens.commands.pca.studies import associations_of, dependence_of
from eigenlens.core.typing import Array
from eigenlens.core.wording import component_names, counted
from eigenlens.report.content import Finding
from eigenlens.study.outliers import row_kinds

#: A table in a report shows at most this many rows; the CSV files hold them all.
MOST_LISTED = 15

LINEAR_LOADINGS_NOTE = (
    "This method has no loadings. loadings.csv holds each preprocessed column's covariance with "
    "each standardised score, which shows only the straight-line part of their relation."
)
_LINEAR_CAPTION = "A loading is the variable's weight, times the standard deviation of the scores."
_NONLINEAR_CAPTION = "Each column's covariance with the standardised score: the straight-line part."

#: The further tables that some methods write.
METHOD_FILES = (
    *("low_rank.csv", "sparse.csv", "corrupted_cells.csv", "outliers.csv"),
    *("weights.csv", "errors.csv", "core.csv", "rotated_loadings.csv", "rotated_scores.csv"),
    *("contributions.csv", "cos2.csv", "sample_contributions.csv", "sample_cos2.csv"),
    *("categories.csv", "relations.csv", "scores_before.csv", "background.mp4", "foreground.mp4"),
)


def variant_analysis(
    request: Request,
    model: Any,
    scores: Any,
    loadings: Array | pd.DataFrame,
    *,
    sections: OwnSections,
    account: str,
    findings: Sequence[Finding],
    notes: Sequence[str],
    summary: Mapping[str, Any],
    tables: Mapping[str, pd.DataFrame] | None = None,
    variances: tuple[Array, Array] | None = None,
    outliers: Outliers | None = None,
    colours: pd.DataFrame | None = None,
) -> Analysis:
    """Label and test the model's numbers. ``variances`` and their shares replace its own.

    ``account`` is the method's sentence for the methods paragraph. The ``outliers`` are not
    tested. ``colours`` replaces the labels on the page.
    """
    values, settings, names = request.values, request.settings, component_names(model.n_components_)
    sizes, shares = variances or (model.explained_variance_, model.explained_variance_ratio_)
    scores = pd.DataFrame(np.asarray(scores), values.index, names)
    by_feature = (
        loadings
        if isinstance(loadings, pd.DataFrame)
        else pd.DataFrame(loadings.T, values.columns.rename("feature"), names)
    )
    rows = slice(None) if outliers is None else row_kinds(outliers.distances, outliers.limits) == 0
    shown, labels = scores[rows], request.labels[rows]
    dependence = dependence_of(request.table, settings)[0].take(np.arange(len(scores))[rows])
    associations = associations_of(shown, labels, settings, dependence)
    linear, weighted = hasattr(model, "loadings_"), _weighted_count(by_feature)
    drivers = driver_findings(model, by_feature.index, weighted) if linear else []
    return request.analysis(
        model,
        title="Autoencoder"
        if settings.method == "autoencoder"
        else f"{settings.method.title()} PCA",
        scores=scores,
        loadings=by_feature,
        variance=variance_frame(sizes, shares),
        associations=associations,
        findings=[
            *findings,
            *_unfinished(model),
            *drivers,
            *association_findings(associations, len(names)),
        ],
        notes=notes,
        summary={"converged": model.converged_, **summary},
        sections=lambda page: [
            *sections(page),
            loadings_section(page, _LINEAR_CAPTION if linear else _NONLINEAR_CAPTION),
            associations_section(associations),
        ],
        methods=variant_text(
            request.asked or settings, values.shape, account, shares, associations, dependence
        ),
        outliers=outliers,
        colours=colours,
        tables=tables,
    )


def _weighted_count(loadings: pd.DataFrame) -> int:
    """How many leading components have any weight."""
    return int(loadings.any().cumprod().sum())


def _unfinished(model: Any) -> list[Finding]:
    if model.converged_:
        return []
    limits = [name for name in ("max_iter", "max_steps") if name in model.get_params()]
    way_out = f"; raise {limits[0]} with --set" if limits else ""
    text = f"The fit had not settled after {counted(model.n_iter_, 'step')}{way_out}."
    return [Finding("not_converged", text, "caution", model.n_iter_)]
