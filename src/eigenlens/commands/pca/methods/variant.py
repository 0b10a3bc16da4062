"""What the variants of PCA share, on the way from a fitted estimator to its analysis."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.commands.pca.findings.associations import association_findings
from eigenlens.commands.pca.findings.components import driver_findings
from eigenlens.commands.pca.overview import variance_frame
from eigenlens.commands.pca.request import Request
from eigenlens.commands.pca.result import Analysis
from eigenlens.commands.pca.sections import associations_section, loadings_explorer, scores_section
from eigenlens.commands.pca.studies import MOST_STUDIED, associations_of, dependence_of
from eigenlens.core.typing import Array
from eigenlens.core.wording import component_names, counted
from eigenlens.report.content import Finding, Section

#: A table in a report shows at most this many rows; the CSV files hold them all.
MOST_LISTED = 15

LINEAR_LOADINGS_NOTE = (
    "This method has no loadings. loadings.csv holds each preprocessed column's covariance with "
    "each standardised score, which shows only the straight-line part of their relation."
)


#: The further tables that some methods write.
METHOD_FILES = (
    *("low_rank.csv", "sparse.csv", "corrupted_cells.csv", "outliers.csv"),
    *("weights.csv", "errors.csv", "core.csv", "rotated_loadings.csv", "rotated_scores.csv"),
    *("contributions.csv", "cos2.csv", "sample_contributions.csv", "sample_cos2.csv"),
    *("categories.csv", "relations.csv", "scores_before.csv"),
)


def variant_analysis(
    request: Request,
    model: Any,
    scores: Any,
    loadings: Array | pd.DataFrame,
    *,
    sections: Callable[[], Sequence[Section]],
    findings: Sequence[Finding],
    notes: Sequence[str],
    summary: Mapping[str, Any],
    tables: Mapping[str, pd.DataFrame] | None = None,
    variances: tuple[Array, Array] | None = None,
    regular: Array | None = None,
    colours: pd.DataFrame | None = None,
) -> Analysis:
    """Label and test the model's numbers. ``variances`` and their shares replace its own.

    Only the ``regular`` rows are tested, and shown in their groups. ``colours`` replaces the
    labels in the score plot.
    """
    values, settings, names = request.values, request.settings, component_names(model.n_components_)
    sizes, shares = variances or (model.explained_variance_, model.explained_variance_ratio_)
    scores = pd.DataFrame(np.asarray(scores), values.index, names)
    by_feature = (
        loadings
        if isinstance(loadings, pd.DataFrame)
        else pd.DataFrame(loadings.T, values.columns.rename("feature"), names)
    )
    rows = slice(None) if regular is None else regular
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
        sections=lambda: [
            scores_section(
                shown, shares, labels if colours is None else colours, associations, settings
            ),
            _columns(by_feature, linear) if request.stack is None else None,
            *sections(),
            associations_section(associations),
        ],
        tables=tables,
    )


def _weighted_count(loadings: pd.DataFrame) -> int:
    """How many leading components have any weight."""
    return int(loadings.any().cumprod().sum())


def _columns(loadings: pd.DataFrame, linear: bool) -> Section | None:
    if not (count := min(_weighted_count(loadings), MOST_STUDIED)):
        return None
    caption = (
        "A loading is the variable's weight, times the standard deviation of the scores."
        if linear
        else "Each column's covariance with the standardised score: the straight-line part only."
    )
    return Section("Loadings", [loadings_explorer(loadings.iloc[:, :count], caption)])


def _unfinished(model: Any) -> list[Finding]:
    if model.converged_:
        return []
    limits = [name for name in ("max_iter", "max_steps") if name in model.get_params()]
    way_out = f"; raise {limits[0]} with --set" if limits else ""
    text = f"The fit had not settled after {counted(model.n_iter_, 'step')}{way_out}."
    return [Finding("not_converged", text, "caution", model.n_iter_)]
