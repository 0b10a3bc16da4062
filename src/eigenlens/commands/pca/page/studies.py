"""The sections that show the studies of plain PCA."""

from eigenlens.commands.pca.page.panels import Page
from eigenlens.commands.pca.page.sections import (
    associations_section,
    biplot_section,
    by_component,
    loadings_section,
    outlier_figure,
)
from eigenlens.commands.pca.studies import Studies
from eigenlens.plot import columns, variance
from eigenlens.plot.studies import agreement_chart
from eigenlens.report.content import Figure, Grid, Section
from eigenlens.selection.evidence import HORN
from eigenlens.study.rotate import Rotation
from eigenlens.study.routes import RouteComparison

_MOST_LISTED = 10


def pca_sections(page: Page, studies: Studies, rotation: Rotation | None) -> list[Section | None]:
    """Those that apply, in reading order."""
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
    scree = variance.scree_chart(*spectrum, choice.k, choice.baseline)
    cumulative = variance.cumulative_chart(*spectrum, choice.k)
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
        order = differences["difference"].abs().nlargest(_MOST_LISTED).index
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
