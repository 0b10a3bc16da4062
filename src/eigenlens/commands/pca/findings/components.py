"""Findings on what the components are: how many, and what each is made of."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.commands.pca.studies import Studies
from eigenlens.core.typing import Array
from eigenlens.core.wording import counted, in_words, listed, percent, quoted
from eigenlens.report.content import Finding
from eigenlens.study.diagnostics import row_mean_correlation

# The findings describe this many components, each by this many columns.
_MOST_DESCRIBED, _MOST_DRIVERS = 4, 4
# A column that supplies this share of a component dominates it.
_DOMINANT = 0.5
# A column is named among the drivers while it has this share of the first one's contribution.
_WORTH_NAMING = 0.25
# A component is diffuse when its named columns supply less than this share.
_DIFFUSE = 0.25
# PC1 is the overall level when this share of its weight has one sign, it spreads over this share
# of the columns, and it correlates this well with the rows' means.
_ONE_SIGN, _WIDE_SPREAD, _LEVEL = 0.95, 0.5, 0.98


def component_findings(studies: Studies) -> Iterator[Finding]:
    """What a reader needs first."""
    yield _supported(studies)
    yield from _missing(studies)
    yield from _overall_level(studies)
    yield from driver_findings(studies.model, studies.table.values.columns, studies.read)
    yield from _rank(studies)


def driver_findings(model: Any, names: pd.Index, count: int) -> list[Finding]:
    """What each of the first few of ``count`` components is made of."""
    return [_drivers(model, names, position) for position in range(min(count, _MOST_DESCRIBED))]


def _supported(studies: Studies) -> Finding:
    choice, kept = studies.choice, studies.model.n_components_
    held = f"{studies.model.explained_variance_ratio_.sum():.1%} of the variance"
    if choice.k == 0:
        text = (
            "No component stands above the noise: the columns vary much as if they were "
            f"unrelated. The results keep {kept}, with {held}, only so that there is something "
            "to look at."
        )
    else:
        text = f"The data supports {counted(choice.k, 'component')}"
        text += (
            f", holding {held}." if kept == choice.k else f"; the model keeps {kept}, with {held}."
        )
    if kept > choice.k and studies.n_missing.any() and studies.settings.n_components is None:
        text += " The weaker ones help to predict the missing cells."
    if counts := list(choice.disagreeing.values()):
        low, high = min(counts), max(counts)
        text += f" Taken singly, other rules give {low}{'' if low == high else f' to {high}'}."
    return Finding("supported_components", text, "info" if choice.k else "caution", choice.k)


def _missing(studies: Studies) -> Iterator[Finding]:
    n_missing = studies.n_missing[studies.n_missing > 0].sort_values(ascending=False, kind="stable")
    if not len(n_missing):
        return
    share = n_missing.sum() / (studies.model.n_samples_ * studies.model.n_features_in_)
    worst = in_words(f'"{name}" ({count:,})' for name, count in n_missing.head(3).items())
    yield Finding(
        "missing_cells",
        f"{counted(int(n_missing.sum()), 'cell')} ({percent(share)}) in "
        f"{counted(len(n_missing), 'column')} "
        f"{'is' if n_missing.sum() == 1 else 'are'} missing, most in {worst}. Probabilistic PCA "
        "was fitted to the observed cells, so no row was dropped; it assumes that a cell is not "
        "missing because of its own value.",
        value=float(share),
    )


def _overall_level(studies: Studies) -> Iterator[Finding]:
    first = studies.model.components_[0].astype(float)
    shares = first**2
    if (
        len(first) < 3
        or not studies.model.rank_
        or shares[first > 0].sum() < _ONE_SIGN
        or _effective_count(shares) < _WIDE_SPREAD * len(first)
    ):
        return
    scores = studies.reading.scores.to_numpy()[:, 0]
    link = abs(row_mean_correlation(studies.reading.fit.source, scores))
    if link >= _LEVEL:
        yield Finding(
            "overall_level",
            f"PC1 is the overall level of each row: the columns rise together on it, and it "
            f"follows the row's mean at |r| = {link:.4f}. To study the profile instead, add "
            '"row-center" to the preprocessing.',
            "caution",
            link,
        )


def _drivers(model: Any, names: pd.Index, position: int) -> Finding:
    weights = model.components_[position].astype(float)
    shares = weights**2
    top = np.argsort(-shares, kind="stable")[:_MOST_DRIVERS]
    top = top[shares[top] >= _WORTH_NAMING * shares[top[0]]]
    name = f"PC{position + 1} ({model.explained_variance_ratio_[position]:.1%})"
    largest = float(shares[top[0]])
    if largest > _DOMINANT and len(shares) > 2:
        text = f'{name} is mostly one column: "{names[top[0]]}" supplies {largest:.1%} of it.'
        if not model.recipe_.scales:
            text += " The columns are not scaled, so this may only reflect its unit."
        return Finding("dominant_column", text, "caution", largest)
    moves = [
        f"{verb} with {in_words(map(quoted, names[side]))}"
        for verb, side in (("rises", top[weights[top] > 0]), ("falls", top[weights[top] < 0]))
        if len(side)
    ]
    held = float(shares[top].sum())
    which = "that column holds" if len(top) == 1 else "these hold"
    if held < _DIFFUSE:
        spread = f"spreads over about {_effective_count(shares):,.0f} columns"
        text = f"{name} {spread}. It {', and '.join(moves)} most, but {which} only {held:.1%}."
    else:
        text = f"{name} {', and '.join(moves)}; {which} {held:.0%} of its weight."
    return Finding("drivers", text, value=held)


def _rank(studies: Studies) -> Iterator[Finding]:
    model = studies.model
    rows, columns = model.n_samples_, model.n_features_in_
    most = rows - model.recipe_.centers
    if most < columns:
        yield Finding(
            "rank_capped",
            f"With {rows:,} rows the rank is at most {most:,}, although there are {columns:,} "
            "columns. The other directions are unseen, not absent, and the leading shares "
            "are inflated by chance.",
            value=most,
        )
    if constant := model.constant_features_:
        text = f"{counted(len(constant), 'column')} never var{'ies' if len(constant) == 1 else 'y'}"
        yield Finding("constant_columns", f"{text}: {listed(constant)}.", value=len(constant))
    if flat := model.zero_iqr_features_:
        yield Finding(
            "zero_iqr",
            f"Scaled by the standard deviation, because the IQR is zero: {listed(flat)}.",
            value=len(flat),
        )


def _effective_count(shares: Array) -> float:
    """How many equal columns would be as concentrated as these shares."""
    return float(1 / (shares @ shares))
