"""``analyze`` by plain PCA, or by probabilistic PCA where cells are missing."""

from dataclasses import astuple
from typing import Any

import pandas as pd

from eigenlens.commands.pca.findings.associations import association_findings
from eigenlens.commands.pca.findings.components import component_findings, rotation_findings
from eigenlens.commands.pca.findings.data_quality import data_quality_findings
from eigenlens.commands.pca.findings.recipes import column_findings, recipe_finding
from eigenlens.commands.pca.findings.reliability import reliability_findings
from eigenlens.commands.pca.findings.trials import Trials
from eigenlens.commands.pca.page.exhibit import Outliers
from eigenlens.commands.pca.page.studies import pca_sections
from eigenlens.commands.pca.request import Fit, Request
from eigenlens.commands.pca.studies import Studies, run_studies
from eigenlens.core.wording import counted
from eigenlens.models.probabilistic import ProbabilisticPCA
from eigenlens.plot.outliers import DISTANCES
from eigenlens.selection.evidence import BIC, CIRCULAR, HORN
from eigenlens.study.rotate import Rotation, rotate

# Each sample's contributions and cos² are written for tables of up to this many.
_MOST_SAMPLES = 10_000
_RULES = {
    HORN: "parallel analysis (Horn, 1965) with permuted variables, at the 95th percentile",
    CIRCULAR: "parallel analysis (Horn, 1965) with circularly shifted variables",
    BIC: "maximum-likelihood factor analysis with the BIC (Schwarz, 1978)",
}


def run(request: Request) -> Fit:
    """Choose k, fit, study the fit, and describe it."""
    studies = run_studies(request.table, request.settings, request.scan)
    model, method = studies.model, request.settings.rotate
    rotation = None if method is None else rotate(model, method)
    trials, reading = Trials(studies), studies.reading
    recipe = recipe_finding(trials)
    # Under a recipe that does not suit the data, outliers and scalings are beside the point.
    suits = recipe is None or recipe.level != "caution"
    findings = [
        *column_findings(trials),
        *component_findings(studies),
        *filter(None, [recipe]),
        *(rotation_findings(rotation) if rotation else ()),
        *(x for x in reliability_findings(studies) if suits or x.topic != "scaling"),
        *association_findings(studies.associations, model.n_components_, studies.dependence),
        *(data_quality_findings(trials) if suits else ()),
    ]
    return Fit(
        model,
        reading.scores,
        account=_account(studies),
        findings=sorted(findings, key=lambda finding: finding.topic != "supported_components"),
        notes=studies.notes,
        summary=_summary(studies),
        sections=lambda page: pca_sections(page, studies, rotation),
        outliers=Outliers(reading.distances[DISTANCES].to_numpy(), astuple(reading.limits)),
        tables=_tables(studies, rotation, request.scan is None),
        studies=studies,
    )


def _tables(studies: Studies, rotation: Rotation | None, whole: bool) -> dict[str, pd.DataFrame]:
    reading, values = studies.reading, studies.table.values
    tables = {"contributions.csv": reading.column_contributions, "cos2.csv": reading.column_cos2}
    if whole and len(values) <= _MOST_SAMPLES:
        tables["sample_contributions.csv"] = reading.row_contributions
        tables["sample_cos2.csv"] = reading.row_cos2
    if rotation:
        tables["rotated_loadings.csv"] = rotation.loadings
        if whole:
            tables["rotated_scores.csv"] = rotation.transform(values)
    return tables


def _account(studies: Studies) -> str:
    model, choice, sentences = studies.model, studies.choice, []
    if model.solver_ == "em":
        how = "a censored regression, as values below a detection limit, on "
        sentences.append(
            f"The {counted(int(studies.n_missing.sum()), 'missing value')} entered through their "
            f"expectation under {how if model.censored_features_ else ''}a regularised Gaussian "
            "model, fitted by the EM algorithm (Dempster and others, 1977)."
        )
    if choice.rule in _RULES:
        sentences.append(f"By {_RULES[choice.rule]}, the number of components was {choice.k}.")
    return " ".join(sentences)


def _summary(studies: Studies) -> dict[str, Any]:
    model, stability, routes = studies.model, studies.stability, studies.routes
    tests = studies.associations
    return {
        "method": "probabilistic" if isinstance(model, ProbabilisticPCA) else "pca",
        "total_variance": model.total_variance_,
        "solver": model.solver_,
        "variance_error": model.variance_error_,
        "n_missing": int(studies.n_missing.sum()),
        "missing_by_feature": studies.n_missing[studies.n_missing > 0].to_dict(),
        "supported_components": studies.choice.k,
        "components_by_rule": studies.choice.by_method,
        "deciding_rule": studies.choice.rule,
        "permanova": None if tests is None else [x._asdict() for x in tests.attrs["overall"]],
        "tied": stability and stability.tied,
        "subspace_angle_deg": stability and stability.subspace_angle_deg,
        "route_agreement": routes and routes.agreement.to_dict(),
        "n_unusual_rows": len(studies.reading.unusual_rows),
    }
