"""``analyze`` by plain PCA, or by probabilistic PCA where cells are missing."""

from dataclasses import astuple
from typing import Any

import pandas as pd

from eigenlens.commands.pca.describe import Fit, Request
from eigenlens.commands.pca.findings.associations import association_findings
from eigenlens.commands.pca.findings.components import (
    component_findings,
    reliability_findings,
    rotation_findings,
)
from eigenlens.commands.pca.findings.data_quality import data_quality_findings
from eigenlens.commands.pca.findings.recipes import column_findings, recipe_finding
from eigenlens.commands.pca.findings.trials import Trials
from eigenlens.commands.pca.page.exhibit import Outliers
from eigenlens.commands.pca.page.panels import Page
from eigenlens.commands.pca.page.sections import (
    MOST_LISTED,
    associations_section,
    biplot_section,
    by_component,
    loadings_section,
    outlier_figure,
)
from eigenlens.commands.pca.studies import Studies, run_studies
from eigenlens.core.wording import counted
from eigenlens.models.probabilistic import ProbabilisticPCA
from eigenlens.plot import columns
from eigenlens.plot.outliers import DISTANCES
from eigenlens.plot.studies import agreement_chart, cumulative_chart, scree_chart
from eigenlens.report.content import Figure, Grid, Section
from eigenlens.selection.evidence import BIC, CIRCULAR, HORN
from eigenlens.study.rotate import Rotation, rotate
from eigenlens.study.routes import RouteComparison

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
        *association_findings(
            studies.associations, model.n_components_, model.n_features_in_, studies.dependence
        ),
        *(data_quality_findings(trials) if suits else ()),
    ]
    return Fit(
        model,
        reading.scores,
        account=_account(studies),
        findings=sorted(findings, key=lambda finding: finding.topic != "supported_components"),
        notes=studies.notes,
        summary=_summary(studies),
        sections=lambda page: _sections(page, studies, rotation),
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


def _sections(page: Page, studies: Studies, rotation: Rotation | None) -> list[Section | None]:
    sections = [_how_many(studies), loadings_section(page, studies.intervals), biplot_section(page)]
    if rotation:
        caption = f"The loadings after {rotation.method}. They span the same subspace."
        figure = by_component(page, "rotated-loadings", rotation.loadings, caption)
        sections.append(Section("Rotated loadings", [figure]))
    sections.append(associations_section(studies.associations))
    if studies.model.rank_:
        caption = "A clean normal table would have a row beyond a dashed limit one time in twenty."
        chart = columns.unexplained_chart(studies.reading, page.variables)
        worst = "The variables that the kept components describe worst."
        figures = [
            outlier_figure(page, "residuals", caption, wide=False),
            Figure("unexplained", chart, worst, wide=False),
        ]
        sections.append(Section("Outliers", [*figures, *page.unusual()]))
    return [*sections, _routes(studies.routes)]


def _how_many(studies: Studies) -> Section:
    choice = studies.choice
    spectrum = (choice.variances, choice.total)
    if not len(choice.variances):
        return Section("Scree plot", [choice.reason])
    rules = Grid(
        ["Rule", "recommended", *choice.by_method],
        [["Components", choice.k, *choice.by_method.values()]],
    )
    scree = scree_chart(*spectrum, choice.k, choice.baseline)
    cumulative = cumulative_chart(*spectrum, choice.k)
    baseline = "The dashed line is what unrelated variables reach in parallel analysis."
    if choice.k > choice.by_method.get(HORN, choice.k):
        baseline += " A strong component lifts it above the weaker ones."
    figures = [
        Figure("scree", scree, baseline, wide=False),
        Figure("cumulative", cumulative, "The supported components are blue.", wide=False),
    ]
    return Section("Scree plot", [*figures, choice.reason, rules])


def _routes(routes: RouteComparison | None) -> Section | None:
    if routes is None or len(routes.agreement) < 2:
        return None
    caption = "The absolute correlation between the PC1 scores of each pair of recipes."
    concentration = Grid(
        ["Recipe", "PC1's share", "Top variable", "Its contribution"],
        [row[:4] for row in routes.concentration.astype({"top_feature": str}).itertuples()],
        formats={"PC1's share": ".1%", "Its contribution": ".1%"},
    )
    figure, grids = Figure("routes", agreement_chart(routes.agreement), caption), [concentration]
    differences = routes.differences[routes.differences["first"] == routes.agreement.index[0]]
    if routes.n_resamples and len(differences):
        order = differences["difference"].abs().nlargest(MOST_LISTED).index
        rows = [
            (str(x.variable), x.second, x.difference, x.low, x.high, "yes" if x.clear else "no")
            for x in differences.loc[order].itertuples()
        ]
        header = ["Label", "Compared with", "Difference", "From", "To", "Beyond chance"]
        caption = (
            f'How much stronger PC1\'s association is under "{routes.agreement.index[0]}", '
            "with paired 95% intervals"
        )
        grids.append(Grid(header, rows, caption, dict.fromkeys(header[2:5], "+.3f")))
    return Section("Effect of scaling", [figure, *grids])
