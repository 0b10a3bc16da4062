"""The body of the page that ``analyze`` writes."""

from dataclasses import replace
from typing import Any

import pandas as pd

from eigenlens.commands.pca.findings.associations import further_confounding
from eigenlens.commands.pca.methods_text import methods_text
from eigenlens.commands.pca.settings import Settings
from eigenlens.commands.pca.studies import MOST_STUDIED, Studies
from eigenlens.plot import colouring, columns, variance
from eigenlens.plot.marks import MOST_POINTS
from eigenlens.plot.outliers import residual_map
from eigenlens.plot.score_map import MOST_PAIRED, ScoreMap, component_pairs
from eigenlens.plot.studies import agreement_figure, association_figure
from eigenlens.report.content import Explorer, Figure, Grid, Section
from eigenlens.selection.evidence import HORN
from eigenlens.sources.sampling import random_positions
from eigenlens.study.rotate import Rotation
from eigenlens.study.routes import RouteComparison
from eigenlens.study.stability.stability import Stability

# The menus offer this many labels to colour by.
_MOST_COLOURS = 8
_MOST_LISTED = 10


def pca_sections(studies: Studies, rotation: Rotation | None) -> list[Section]:
    """Every section that applies, in reading order."""
    shares = studies.model.explained_variance_ratio_
    labels = studies.table.labels
    sections = [
        _how_many(studies),
        scores_section(
            studies.reading.scores, shares, labels, studies.associations, studies.settings
        ),
        _loadings(studies),
        _rotated(rotation),
        associations_section(studies.associations),
        _routes(studies.routes),
        _residuals(studies),
        _methods(studies),
    ]
    return [section for section in sections if section]


def scores_section(
    scores: pd.DataFrame,
    shares: Any,
    labels: pd.DataFrame,
    associations: pd.DataFrame | None,
    settings: Settings,
) -> Section | None:
    """The score plot, with a choice of components and of colour."""
    if scores.shape[1] < 2:
        return None
    rows = random_positions(len(scores), MOST_POINTS)
    drawn, pairs = ScoreMap(scores.iloc[rows, :MOST_PAIRED], shares), component_pairs(scores)
    labels = labels.iloc[rows]
    names = [
        name for name in _by_strength(labels, associations) if colouring.can_colour(labels[name])
    ]
    names = names[:_MOST_COLOURS]
    layers = [colouring.layers(labels[x], len(rows), settings.order.get(x, ())) for x in names]
    layers.append(colouring.layers(None, len(rows)))
    titles = [*map(str, names), ""]
    caption = "Both axes have the same scale, so distances are true. Hover over a point for its ID."
    if any(layer.group for each in layers for layer in each):
        caption += " An ellipse would hold 95% of its group if the group were normal."
    if len(rows) < len(scores):
        caption += f" A random {len(rows):,} of {len(scores):,} rows are drawn."
    explorer = Explorer(
        "scores",
        {"Components": list(pairs), "Colour": [*titles[:-1], "none"]},
        lambda pair, by: drawn.figure(list(pairs.values())[pair], layers[by], titles[by]),
        caption,
    )
    return Section("Scores", [explorer])


def loadings_explorer(
    loadings: pd.DataFrame, caption: str, intervals: Stability | None = None
) -> Explorer:
    """Each component's loadings, as bars or as a curve."""
    curve = columns.is_spectrum(loadings)

    def draw(position: int) -> Any:
        bounds = columns.loading_bounds(intervals, loadings.columns[position])
        return columns.loadings_figure(loadings.iloc[:, position], bounds, curve=curve)

    if not curve and len(loadings) > columns.MOST_BARS:
        caption += f" The {columns.MOST_BARS} largest of {len(loadings):,} are shown."
    if intervals:
        caption += " Intervals are 95%; a tied component has no axis of its own, and so none."
    return Explorer("loadings", {"Component": list(loadings)}, draw, caption)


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
        "Associations",
        [
            Figure("associations", association_figure(associations), caption),
            *confounding[:_MOST_LISTED],
        ],
    )


def _by_strength(labels: pd.DataFrame, associations: pd.DataFrame | None) -> list[Any]:
    """The labels' names; groups first, and then the most strongly associated."""
    if associations is None:
        return list(labels)
    strength = associations.groupby("variable")["strength"].max()
    return sorted(labels, key=lambda x: (labels[x].dtype.kind in "iufM", -strength.get(x, 0)))


def _how_many(studies: Studies) -> Section:
    choice = studies.choice
    spectrum = (choice.variances, choice.total)
    if not len(choice.variances):
        return Section("How many components", [choice.reason])
    rules = Grid(
        ["Rule", "recommended", *choice.by_method],
        [["Components", choice.k, *choice.by_method.values()]],
    )
    scree = variance.scree_figure(*spectrum, choice.k, choice.baseline)
    cumulative = variance.cumulative_figure(*spectrum, choice.k)
    baseline = "The dashed line is what unrelated variables reach in parallel analysis."
    if choice.k > choice.by_method.get(HORN, choice.k):
        baseline += " A strong component lifts it above the weaker ones."
    return Section(
        "How many components",
        [
            Figure("scree", scree, baseline, wide=False),
            Figure("cumulative", cumulative, "Filled points are supported.", wide=False),
            choice.reason,
            rules,
        ],
    )


def _loadings(studies: Studies) -> Section:
    model, scores = studies.model, studies.reading.scores
    loadings = columns.by_feature(model, model.loadings_[:MOST_STUDIED])
    caption = "A loading is the variable's weight, times the standard deviation of the scores"
    caption += (
        "; here that is their correlation." if model.recipe_.scaling == "standardize" else "."
    )
    blocks = [loadings_explorer(loadings, caption, studies.intervals)]
    if model.n_components_ > 1 and not columns.is_spectrum(loadings):
        rows = random_positions(len(scores), MOST_POINTS)
        plane = ScoreMap(scores.iloc[rows, :MOST_PAIRED], model.explained_variance_ratio_)
        components = columns.by_feature(model, model.components_[:MOST_PAIRED])
        pairs = component_pairs(scores)
        blocks.append(
            Explorer(
                "biplot",
                {"Components": list(pairs)},
                lambda pair: plane.biplot(list(pairs.values())[pair], components),
                "Points are scores. An arrow shows where a sample moves as that variable rises; "
                "the longest are drawn.",
            )
        )
    return Section("Loadings", blocks)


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
        Figure("routes", agreement_figure(routes.agreement), caption),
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
    return Section("Scaling", blocks)


def _residuals(studies: Studies) -> Section | None:
    reading = studies.reading
    if not studies.model.rank_:
        return None
    left_out = columns.left_out_shares(reading)
    blocks: list[Figure | Grid] = [
        Figure(
            "residuals",
            residual_map(reading),
            "A clean normal table would have a row beyond a dashed limit one time in twenty.",
            wide=False,
        ),
        Figure(
            "unexplained",
            columns.unexplained_figure(left_out),
            "The variables that the kept components describe worst.",
            wide=False,
        ),
    ]
    if len(worst := reading.unusual_rows.head(_MOST_LISTED)):
        header = [
            "Sample",
            "Score distance",
            "Orthogonal distance",
            "Times the limit",
            "Unusual in",
        ]
        rows = [(str(label), *rest) for label, *rest in worst.itertuples()]
        blocks.append(Grid(header, rows, "The most unusual samples", {"Times the limit": ".2f"}))
    return Section("Residuals", blocks)


def _rotated(rotation: Rotation | None) -> Section | None:
    if rotation is None:
        return None
    caption = f"The loadings after {rotation.method}. They span the same subspace."
    explorer = loadings_explorer(rotation.loadings.iloc[:, :MOST_STUDIED], caption)
    return Section("Rotated loadings", [replace(explorer, name="rotated-loadings")])


def _methods(studies: Studies) -> Section:
    text, references = methods_text(studies)
    return Section("Methods", [text, " ".join(references)] if references else [text])
