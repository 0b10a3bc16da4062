"""The sections of plain PCA, some of which its variants share."""

from typing import Any

import numpy as np
import pandas as pd

from eigenlens.commands.pca.findings.associations import further_confounding
from eigenlens.commands.pca.page.layout import Page
from eigenlens.commands.pca.studies import MOST_STUDIED, Studies
from eigenlens.core.linalg import safe_divide
from eigenlens.frames.pixels import picture_shape
from eigenlens.plot import columns, variance
from eigenlens.plot.outliers import outlier_map
from eigenlens.plot.picks import Menu, Pick
from eigenlens.plot.plane import MOST_PAIRED
from eigenlens.plot.studies import agreement_chart, association_chart
from eigenlens.report.content import Figure, Grid, Section
from eigenlens.selection.evidence import HORN
from eigenlens.study.rotate import Rotation
from eigenlens.study.routes import RouteComparison
from eigenlens.study.stability.stability import Stability

_MOST_LISTED = 10


def pca_sections(page: Page, studies: Studies, rotation: Rotation | None) -> list[Section | None]:
    """Those that apply, in reading order."""
    caption = "A loading is the variable's weight, times the standard deviation of the scores"
    correlation = page.model.recipe_.scaling == "standardize"
    caption += "; here that is their correlation." if correlation else "."
    return [
        _how_many(studies),
        loadings_section(page, caption, studies.intervals),
        biplot_section(page),
        _rotated(page, rotation),
        associations_section(studies.associations),
        _outliers(page, studies),
        _routes(studies.routes),
    ]


def loadings_section(
    page: Page, caption: str, intervals: Stability | None = None
) -> Section | None:
    """The loadings on each component, and on a pair. Those of pixels are shown as pictures."""
    if picture_shape(page.values.columns):
        return None
    if page.loadings is None or not (count := int(page.loadings.any().cumprod().sum())):
        return None
    loadings = page.loadings.iloc[:, : min(count, page.kept)]
    paired = count > 1 and not page.is_spectrum
    blocks = [_by_component(page, "loadings", loadings, caption, intervals, wide=not paired)]
    if paired:
        chart = columns.loadings_scatter(page.weights, page.variables, page.titles)
        caption = "Variables that lie together rise together. Click one to colour the scores by it."
        blocks.append(page.on_a_pair("loadings-scatter", chart, caption + _limit(page), wide=False))
    return Section("Loadings", blocks)


def biplot_section(page: Page) -> Section | None:
    """The biplot and the correlation circle of a linear model."""
    model, variables = page.model, page.variables
    if len(page.weights) < 2 or page.is_spectrum or picture_shape(page.values.columns):
        return None
    longest = " The longest are drawn." * (len(variables) > columns.FEW_COLUMNS) + _limit(page)
    loadings = page.weights[:MOST_PAIRED].astype(float)
    weights = safe_divide(loadings, np.linalg.norm(loadings, axis=1, keepdims=True))
    biplot = page.plane.biplot(weights, variables)
    circle = columns.correlation_circle(
        columns.correlations_of(model, loadings), variables, page.titles
    )
    moves = "An arrow shows where a sample moves as that variable rises."
    reaches = "Each variable's correlations with the two components, which describe it fully if it "
    reaches += "reaches the circle."
    figures = [
        page.on_a_pair("biplot", biplot, moves + longest, wide=False),
        page.on_a_pair("correlation-circle", circle, reaches + longest, wide=False),
    ]
    return Section("Biplot and correlation circle", figures)


def outlier_figure(page: Page, name: str, caption: str, *, wide: bool) -> Figure:
    """The outlier map of a page that has distances."""
    assert page.outliers is not None
    distances = page.outliers.distances[page.rows]
    chart = outlier_map(distances, page.outliers.limits, page.samples)
    return Figure(name, chart, f"{caption} {page.sampling}".strip(), wide)


def associations_section(associations: pd.DataFrame | None) -> Section | None:
    """The heat map of components against labels."""
    if associations is None or not len(associations):
        return None
    caption = (
        "The share of each component's variance that a label explains: r² for numbers, ρ² for "
        "ordered labels and η² for groups. A "
        "star marks q < 0.05, after correcting for all these tests. An association is not a cause."
    )
    confounding = further_confounding(associations)
    return Section(
        "Associations with metadata",
        [
            Figure("associations", association_chart(associations), caption),
            *confounding[:_MOST_LISTED],
        ],
    )


def _limit(page: Page) -> str:
    count = min(MOST_PAIRED, len(page.weights))
    return f" It covers the first {count} components." * (count < page.scores.shape[1])


def _by_component(
    page: Page,
    name: str,
    loadings: pd.DataFrame,
    caption: str,
    intervals: Stability | None = None,
    *,
    wide: bool = True,
) -> Figure:
    """Each component's loadings, as bars or as a curve."""
    loadings = loadings.iloc[:, :MOST_STUDIED]
    charts = [
        columns.loadings_chart(
            x, page.variables, columns.loading_bounds(intervals, key), page.along
        )
        for key, x in loadings.items()
    ]
    if not page.is_spectrum and len(loadings) > columns.MOST_BARS:
        caption += f" The {columns.MOST_BARS} largest of {len(loadings):,} are shown."
    if intervals:
        caption += " Intervals are 95%; a tied component has no axis of its own, and so none."
    menu = Menu(name, "Component", list(loadings))
    return Figure(name, Pick(charts, name), caption, wide, [menu], each=name)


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
    return Section(
        "Scree plot",
        [
            Figure("scree", scree, baseline, wide=False),
            Figure("cumulative", cumulative, "The supported components are blue.", wide=False),
            choice.reason,
            rules,
        ],
    )


def _routes(routes: RouteComparison | None) -> Section | None:
    if routes is None or len(routes.agreement) < 2:
        return None
    caption = "The absolute correlation between the PC1 scores of each pair of recipes."
    concentration = Grid(
        ["Recipe", "PC1's share", "Top variable", "Its contribution"],
        [row[:4] for row in routes.concentration.astype({"top_feature": str}).itertuples()],
        formats={"PC1's share": ".1%", "Its contribution": ".1%"},
    )
    blocks: list[Figure | Grid] = [
        Figure("routes", agreement_chart(routes.agreement), caption),
        concentration,
    ]
    differences = routes.differences[routes.differences["first"] == routes.agreement.index[0]]
    if routes.n_resamples and len(differences):
        order = differences["difference"].abs().nlargest(_MOST_LISTED).index
        rows = [
            (str(x.variable), x.second, x.difference, x.low, x.high, "yes" if x.clear else "no")
            for x in differences.loc[order].itertuples()
        ]
        blocks.append(
            Grid(
                ["Label", "Compared with", "Difference", "From", "To", "Beyond chance"],
                rows,
                f'How much stronger PC1\'s association is under "{routes.agreement.index[0]}", '
                "with paired 95% intervals",
                dict.fromkeys(["Difference", "From", "To"], "+.3f"),
            )
        )
    return Section("Effect of scaling", blocks)


def _outliers(page: Page, studies: Studies) -> Section | None:
    if not studies.model.rank_:
        return None
    caption = "A clean normal table would have a row beyond a dashed limit one time in twenty."
    blocks: list[Any] = [
        outlier_figure(page, "residuals", caption, wide=False),
        Figure(
            "unexplained",
            columns.unexplained_chart(studies.reading, page.variables),
            "The variables that the kept components describe worst.",
            wide=False,
        ),
    ]
    return Section("Outliers", [*blocks, *page.panels.flagged()])


def _rotated(page: Page, rotation: Rotation | None) -> Section | None:
    if rotation is None:
        return None
    caption = f"The loadings after {rotation.method}. They span the same subspace."
    figure = _by_component(page, "rotated-loadings", rotation.loadings, caption)
    return Section("Rotated loadings", [figure])
