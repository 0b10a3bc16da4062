"""``analyze --method mixed``."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from eigenlens.commands.pca.describe import Fit, Request
from eigenlens.commands.pca.findings.recipes import categories_of
from eigenlens.commands.pca.page.panels import Page
from eigenlens.commands.pca.page.sections import on_a_pair
from eigenlens.core.errors import InputError
from eigenlens.core.wording import component_names, counted, in_words, listed, quoted
from eigenlens.models.mixed import MixedPCA
from eigenlens.plot import methods as plots
from eigenlens.report.content import Figure, Finding, Section
from eigenlens.selection.evidence import FEWEST_PERMUTATIONS
from eigenlens.selection.rules import count_above
from eigenlens.sources.sampling import random_positions
from eigenlens.study.associate import require_labels

# Parallel analysis sees this many rows, and finds at most this many components.
_TESTED_ROWS, _MOST_CHOSEN = 3000, 10
# A level is rare below this share of the rows, and makes a component if it contributes the second.
_RARE, _DOMINANT = 0.02, 0.4
_MOST_DRAWN = 40


def run(request: Request) -> Fit:
    """Every category takes part, but those set ``supplementary``, which are only tested."""
    table, settings = request.table, request.settings
    passive = settings.parameters.get("supplementary", [])
    passive = (
        list(map(str, passive)) if isinstance(passive, list | tuple) else str(passive).split(",")
    )
    require_labels("supplementary", passive, table.labels)
    names = [name for name in categories_of(table) if name not in (str(settings.groups), *passive)]
    if not names and not table.values.shape[1]:
        raise InputError(
            f"{table.name} has neither numbers nor categories: {listed(table.labels.columns)} "
            "are constant, or differ in nearly every row"
        )
    order = {name: list(settings.order[name]) for name in names if name in settings.order}
    for name in names:
        if getattr(table.labels[name].dtype, "ordered", False):
            order.setdefault(name, table.labels[name].cat.categories.tolist())
    frame = pd.concat([table.values, table.labels[names].astype("category")], axis=1)
    model = settings.configured(
        MixedPCA(settings.n_components, order=order or None), "supplementary"
    )
    findings = []
    if settings.n_components is None:
        count, most = _supported(model, frame)
        model.set_params(n_components=min(max(count, 2), most))
        text = f"Parallel analysis, permuting whole variables, keeps {counted(count, 'component')}."
        findings.append(
            Finding("supported_components", text, "info" if count else "caution", count)
        )
    scores = model.fit(frame).transform(frame)
    features = pd.Index(model.encoded_features_, name="feature")
    loadings = pd.DataFrame(model.loadings_.T, features, component_names(model.n_components_))
    kind = "FAMD" if model.measurements_ else "multiple correspondence analysis"
    notes = [f"By {kind}. Categories: {listed(model.levels_, 20) or 'none'}."]
    if names and not passive:
        notes.append("--set supplementary=NAME,NAME tests a category instead of analysing it.")
    if order:
        notes.append(f"Scored 1, 2, … in their order, and so taken as numbers: {listed(order)}.")
    if missing := int(frame[model.measurements_].isna().to_numpy().sum()):
        notes.append(
            f"Missing, so estimated from the rest of their row: {counted(missing, 'number')}."
        )
    return Fit(
        model,
        scores,
        sections=lambda page: _sections(page, model),
        account=f"{'Numbers and categories' if model.measurements_ else 'The categories'} were "
        f"analysed by {kind}, with each level's indicator divided by the root of its share "
        "(Pagès, 2004).",
        findings=[*findings, *_rare_levels(model)],
        notes=notes,
        summary={"categories": model.levels_},
        tables={"categories.csv": _points(model), "relations.csv": model.relations_},
        loadings=loadings,
        values=frame,
    )


def _supported(model: MixedPCA, frame: pd.DataFrame) -> tuple[int, int]:
    """Horn's count, and the most that could be kept."""
    frame, random = frame.iloc[random_positions(len(frame), _TESTED_ROWS)], np.random.default_rng(0)
    # Random values keep the missing cells from costing a fit of their own each time.
    frame = frame.apply(lambda cells: _drawn(cells, random))
    sizes = [
        1 if x.dtype.kind in "iuf" or name in (model.order or ()) else x.nunique() - 1
        for name, x in frame.items()
    ]
    most = max(min(_MOST_CHOSEN, sum(sizes), len(frame) - 1), 1)
    trial = clone(model).set_params(n_components=most)
    variances, null = trial.fit(frame).explained_variance_, []
    for _ in range(FEWEST_PERMUTATIONS):
        permuted = {name: x.array[random.permutation(len(x))] for name, x in frame.items()}
        null.append(trial.fit(pd.DataFrame(permuted)).explained_variance_)
    return count_above(variances, np.max(null, axis=0)), most


def _drawn(cells: pd.Series, random: np.random.Generator) -> pd.Series:
    lacking = cells.isna().to_numpy()
    if cells.dtype.kind != "f" or lacking.all() or not lacking.any():
        return cells
    return cells.mask(lacking, random.choice(cells[~lacking].to_numpy(), len(cells)))


def _points(model: MixedPCA) -> pd.DataFrame:
    counts = np.concatenate([np.zeros(0, int), *model.frequencies_.values()])
    return model.category_points_.assign(rows=counts).reset_index("level")


def _rare_levels(model: MixedPCA) -> list[Finding]:
    points, numbers = _points(model), len(model.measurements_)
    rare = points["rows"].to_numpy() < _RARE * model.n_samples_
    shares = np.square(model.components_[:2, numbers:]) * rare
    for place, row in enumerate(shares):
        if row.sum() > _DOMINANT:
            top = np.argsort(-row, kind="stable")[:3]
            top = top[row[top] > row[top[0]] / 4]
            levels = in_words(quoted(model.encoded_features_[numbers + x]) for x in top)
            text = (
                f"{row.sum():.0%} of PC{place + 1} comes from rare levels, above all {levels}. "
                "Merge each with a neighbouring level, or leave its category out."
            )
            return [Finding("rare_level", text, "caution", float(row.sum()))]
    return []


def _sections(page: Page, model: MixedPCA) -> list[Section]:
    relations = model.relations_.iloc[:, :_MOST_CHOSEN]
    shown = relations.loc[relations.max(axis=1).nlargest(_MOST_DRAWN).index]
    chart = plots.cell_map(shown.to_numpy(), shown.index, shown.columns, "r² or η²")
    caption = "How each variable goes with each component: r² for a number, η² for a category."
    blocks: list[Any] = [Figure("relations", chart, caption)]
    if model.levels_ and model.n_components_ > 1:
        caption = "Each level lies at the mean of its samples. Near levels occur together."
        chart = page.plane.with_levels(model.category_points_)
        blocks.insert(0, on_a_pair(page, "categories", chart, caption, wide=True))
    return [Section("Categories", blocks)]
