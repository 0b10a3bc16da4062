"""The sections that every method's page has, and those that several share."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from eigenlens.commands.pca.findings.associations import further_confounding
from eigenlens.commands.pca.page.panels import Page
from eigenlens.commands.pca.settings import PLAIN_METHODS
from eigenlens.commands.pca.studies import MOST_STUDIED
from eigenlens.core.linalg import safe_divide
from eigenlens.core.typing import Array
from eigenlens.plot import columns
from eigenlens.plot.chart import Chart, compact
from eigenlens.plot.outliers import outlier_map
from eigenlens.plot.picks import Menu, Pick
from eigenlens.plot.plane import MOST_PAIRED, axis_titles
from eigenlens.plot.studies import association_chart
from eigenlens.report.content import Figure, Section
from eigenlens.study.stability.stability import Stability

#: The scores before an adjustment, and their shares of the variance.
Before = tuple[pd.DataFrame, Array]
#: A table in a report shows at most this many rows; the CSV files hold them all.
MOST_LISTED = 15


def page_sections(
    page: Page, own: Sequence[Section | None], before: Before | None
) -> list[Section]:
    """Every section up to the methods, in reading order, around the method's ``own``."""
    sections = [_scores(page), _comparison(page, before)]
    if page.picture and page.kept:
        from eigenlens.commands.pca.page.pictures import picture_section

        sections.append(picture_section(page, page.picture))
    sections += own
    if page.kept >= 3:
        caption = "Drag to turn and scroll to zoom; on a touch screen, tap it first."
        figure = Figure("scores-3d", page.plane.scores_3d(), caption, menus=page.menus(*"xyz"))
        sections.append(Section("3D score plot", [figure]))
    return [*filter(None, sections), page.tables(), page.about_sample(), page.about_variable()]


def on_a_pair(page: Page, name: str, chart: Chart, caption: str, *, wide: bool = False) -> Figure:
    """A figure on the chosen pair of components."""
    return Figure(name, chart, caption, wide, page.menus("x", "y"))


def loadings_section(page: Page, intervals: Stability | None = None) -> Section | None:
    """The loadings on each component, and on a pair. Those of pixels are shown as pictures."""
    if page.picture or page.loadings is None or not (count := page.loadings.any().cumprod().sum()):
        return None
    caption = "A loading is the variable's weight, times the standard deviation of the scores"
    if not hasattr(page.model, "loadings_"):
        caption = "Each column's covariance with the standardised score: the straight-line part"
    elif page.settings.method in PLAIN_METHODS and page.model.recipe_.scaling == "standardize":
        caption += "; here that is their correlation"
    loadings = page.loadings.iloc[:, : min(count, page.kept)]
    paired = count > 1 and page.along is None
    blocks = [by_component(page, "loadings", loadings, f"{caption}.", intervals, wide=not paired)]
    if paired:
        chart = columns.loadings_scatter(page.weights, page.variables, page.titles)
        caption = "Variables that lie together rise together. Click one to colour the scores by it."
        blocks.append(on_a_pair(page, "loadings-scatter", chart, caption + _limit(page)))
    return Section("Loadings", blocks)


def biplot_section(page: Page) -> Section | None:
    """The biplot and the correlation circle of a linear model."""
    model, variables = page.model, page.variables
    if len(page.weights) < 2 or page.along is not None or page.picture:
        return None
    longest = " The strongest are drawn." * (len(variables) > columns.FEW_COLUMNS) + _limit(page)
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
        on_a_pair(page, "biplot", biplot, moves + longest),
        on_a_pair(page, "correlation-circle", circle, reaches + longest),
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
        "ordered labels and η² for groups. A star marks q < 0.05, after correcting for all these "
        "tests. An association is not a cause."
    )
    figure = Figure("associations", association_chart(associations), caption)
    confounding = further_confounding(associations)[:MOST_LISTED]
    return Section("Associations with metadata", [figure, *confounding])


def by_component(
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
    bounds = {key: columns.loading_bounds(intervals, key) for key in loadings}
    charts = [
        columns.loadings_chart(loadings[x], page.variables, bounds[x], page.along) for x in loadings
    ]
    if page.along is None and len(loadings) > columns.MOST_BARS:
        caption += f" The {columns.MOST_BARS} largest of {len(loadings):,} are shown."
    if intervals:
        caption += " Intervals are 95%; a tied component has no axis of its own, and so none."
    menu = Menu(name, "Component", list(loadings))
    return Figure(name, Pick(charts, name), caption, wide, [menu], each=name)


def _limit(page: Page) -> str:
    count = min(MOST_PAIRED, len(page.weights))
    return f" It covers the first {count} components." * (count < page.scores.shape[1])


def _scores(page: Page) -> Section:
    menus = page.menus("x", "y", "colour", "shape", "names", "ellipses")
    words = ["Click a point to see why it lies there."]
    if any(menu.key == "ellipses" for menu in menus):
        words.append("An ellipse would hold 95% of its group if the group were normal.")
    if page.kept < page.scores.shape[1]:
        words.append(f"Components after PC{page.kept} were tested, but not kept.")
    chart = page.plane.scores()
    if page.scores.shape[1] < 2:
        chart, menus, words = page.plane.along_rows(page.rows + 1), page.menus("colour"), words[:1]
    caption = " ".join([*words, page.sampling]).strip()
    return Section("Score plot", [Figure("scores", chart, caption, menus=menus, lead=True)])


def _comparison(page: Page, before: Before | None) -> Section | None:
    if before is None or min(before[0].shape[1], page.scores.shape[1]) < 2:
        return None
    scores, shares = before
    coordinates = compact(scores.to_numpy()[page.rows, :2].T)
    earlier = replace(
        page.plane, coordinates=coordinates, titles=axis_titles(scores.columns, shares)
    )
    later = replace(page.plane, coordinates=page.coordinates[:2])
    figures = [
        Figure(
            f"scores-{when.lower()}",
            replace(plane, axes=(0, 1)).scores(),
            f"{when} the adjustment, on the first two components.",
            wide=False,
            menus=page.menus("colour"),
        )
        for when, plane in (("Before", earlier), ("After", later))
    ]
    return Section("Before and after the adjustment", figures)
