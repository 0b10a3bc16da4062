"""The sections that every method's page has, around the method's own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from eigenlens.commands.pca.page.exhibit import Exhibit
from eigenlens.commands.pca.page.panels import Panels
from eigenlens.commands.pca.page.pictures import picture_sections
from eigenlens.commands.pca.studies import Studies
from eigenlens.core.linalg import safe_divide
from eigenlens.frames.pixels import picture_shape
from eigenlens.plot.chart import Chart, compact
from eigenlens.plot.columns import spectrum_axis
from eigenlens.plot.plane import axis_titles
from eigenlens.plot.score_map import ScoreMap
from eigenlens.report.content import Figure, Section
from eigenlens.study.diagnostics import column_correlations

#: The topics that answer a reader's first questions.
LEADING_TOPICS = (
    *("adjusted", "supported_components", "kernel_share", "sparse_share", "tensor_share", "rank"),
    *("autoencoder_gain", "outliers", "corrupted_cells", "nonlinear_components", "association"),
    *("no_association", "drivers", "unusual_rows", "stable", "roughly_stable", "tied"),
)


@dataclass(frozen=True, eq=False)
class Before:
    """The scores before an adjustment, and their shares of the variance."""

    scores: pd.DataFrame
    shares: pd.Series


@dataclass(frozen=True, eq=False)
class Page(Exhibit):
    """An exhibit, with what a method's own sections draw on."""

    @cached_property
    def panels(self) -> Panels:
        """What is said about a chosen sample or variable."""
        return Panels(self)

    @cached_property
    def plane(self) -> ScoreMap:
        """The carried rows on the components."""
        return self.score_map(self.panels.shade)

    @cached_property
    def along(self) -> pd.Series | None:
        """The variables' places, if they are a spectrum."""
        return (
            None
            if self.loadings is None or picture_shape(self.loadings.index)
            else spectrum_axis(self.loadings)
        )

    @property
    def is_spectrum(self) -> bool:
        """Whether loadings are curves."""
        return self.along is not None

    def on_a_pair(self, name: str, chart: Chart, caption: str, *, wide: bool = True) -> Figure:
        """A figure on the chosen pair of components."""
        return Figure(name, chart, caption, wide, self.menus("x", "y"))


OwnSections = Callable[[Page], Sequence[Section | None]]


def with_later_components(page: Page, studies: Studies) -> Page:
    """The same with the components that were tested but not kept, since findings name them."""
    model, later = studies.model, studies.tested.iloc[:, page.scores.shape[1] :]
    if page.loadings is None or not later.shape[1]:
        return page
    spreads = later.std().to_numpy()
    standard = safe_divide(later.to_numpy(float), spreads)
    loadings = column_correlations(studies.reading.fit.source, standard)
    loadings *= np.sqrt(model.recipe_.columns.variances)[:, None]
    return replace(
        page,
        scores=studies.tested,
        shares=np.r_[page.shares, spreads**2 / model.total_variance_],
        loadings=page.loadings.assign(**dict(zip(later.columns, loadings.T, strict=True))),
    )


def page_sections(page: Page, own: OwnSections, before: Before | None) -> list[Section]:
    """Every section up to the methods, in reading order, and the panels."""
    panels = page.panels
    sections = [_scores(page), _comparison(page, before), *picture_sections(page)]
    sections += [*own(page), _scores_3d(page)]
    return [
        *filter(None, sections),
        panels.tables(),
        panels.about_sample(),
        panels.about_variable(),
    ]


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


def _scores_3d(page: Page) -> Section | None:
    if page.kept < 3:
        return None
    caption = "Drag to turn and scroll to zoom; on a touch screen, tap it first."
    figure = Figure("scores-3d", page.plane.scores_3d(), caption, menus=page.menus("x", "y", "z"))
    return Section("3D score plot", [figure])


def _comparison(page: Page, before: Before | None) -> Section | None:
    if before is None or min(before.scores.shape[1], page.scores.shape[1]) < 2:
        return None
    earlier = replace(
        page.plane,
        coordinates=compact(before.scores.to_numpy()[page.rows, :2].T),
        titles=axis_titles(before.scores.columns, before.shares.to_numpy()),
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
