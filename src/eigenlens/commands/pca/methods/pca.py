"""``analyze`` by plain PCA, or by probabilistic PCA where cells are missing."""

from typing import Any

import pandas as pd

from eigenlens.commands.pca.findings.associations import association_findings
from eigenlens.commands.pca.findings.components import component_findings
from eigenlens.commands.pca.findings.data_quality import data_quality_findings
from eigenlens.commands.pca.findings.reliability import reliability_findings
from eigenlens.commands.pca.overview import variance_frame
from eigenlens.commands.pca.request import Request
from eigenlens.commands.pca.result import Analysis
from eigenlens.commands.pca.sections import pca_sections
from eigenlens.commands.pca.studies import Studies, run_studies
from eigenlens.models.probabilistic import ProbabilisticPCA
from eigenlens.plot.columns import by_feature


def run(request: Request) -> Analysis:
    """Choose k, fit, study the fit, and describe it."""
    studies = run_studies(request.table, request.settings, request.scan)
    model = studies.model
    return request.analysis(
        model,
        title="PCA",
        scores=studies.reading.scores,
        loadings=by_feature(model, model.loadings_),
        variance=_variance(studies),
        associations=studies.associations,
        findings=[
            *component_findings(studies),
            *reliability_findings(studies),
            *association_findings(studies.associations),
            *data_quality_findings(studies),
        ],
        notes=studies.notes,
        summary=_summary(studies),
        sections=lambda: pca_sections(studies),
        studies=studies,
    )


def _variance(studies: Studies) -> pd.DataFrame:
    model = studies.model
    frame = variance_frame(model.explained_variance_, model.explained_variance_ratio_)
    if studies.intervals is None:
        return frame
    intervals = studies.intervals.variances[["corrected", "low", "high"]]
    return frame.join(intervals).join(studies.intervals.axes[["angle_deg"]])


def _summary(studies: Studies) -> dict[str, Any]:
    model, stability, routes = studies.model, studies.stability, studies.routes
    return {
        "method": "probabilistic" if isinstance(model, ProbabilisticPCA) else "pca",
        "total_variance": model.total_variance_,
        "solver": model.solver_,
        "variance_error": model.variance_error_,
        "n_missing": int(studies.n_missing.sum()),
        "missing_by_feature": studies.n_missing[studies.n_missing > 0].to_dict(),
        "supported_components": studies.choice.k,
        "components_by_rule": studies.choice.by_method,
        "tied": stability and stability.tied,
        "subspace_angle_deg": stability and stability.subspace_angle_deg,
        "route_agreement": routes and routes.agreement.to_dict(),
        "n_unusual_rows": len(studies.reading.unusual_rows),
    }
