"""Findings on what the components go with, and what else could be behind that."""

from collections.abc import Iterator

import pandas as pd

from eigenlens.core.wording import in_words, listed, quoted
from eigenlens.frames.vocabulary import names_a_batch
from eigenlens.plot.studies import RATE
from eigenlens.report.content import Finding
from eigenlens.study.confounding import NO_TECHNICAL, Confounded, confounded_sentence

_MOST_ASSOCIATIONS, _MOST_CONFOUNDED = 4, 2
_SYMBOLS = {"Pearson r": "r", "Spearman rho": "Spearman ρ", "eta squared": "η²"}
# On a correlation's scale: below the first an effect is small (Cohen), and from the second on,
# groups hold half of the component's variance.
_SMALL, _SEPARATES = 0.3, 0.5**0.5


def association_findings(associations: pd.DataFrame | None, kept: int) -> Iterator[Finding]:
    """Each label's associations beyond chance, and the confounding that bears on them."""
    if associations is None or not len(associations):
        return
    significant = _significant(associations)
    variables = significant["variable"].unique()
    overall = {test.variable: test for test in associations.attrs["overall"]}
    names = list(associations["component"].unique())
    for variable in variables[:_MOST_ASSOCIATIONS]:
        rows = significant[significant["variable"] == variable]
        text = _association(rows, names[kept:], associations.attrs["levels"][str(variable)])
        if (test := overall.get(variable)) and len(names) > 1:
            text += (
                f" Over PC1 to {names[-1]} the label explains {test.r_squared:.0%} of the variance "
                f"(PERMANOVA, p = {test.p_value:.2g})."
            )
        yield Finding("association", text, value=rows["effect"].iloc[0])
    if len(more := variables[_MOST_ASSOCIATIONS:]):
        text = f"Also associated with a component, more weakly: {listed(more)}."
        yield Finding("association", text, value=len(more))
    if not len(variables):
        smallest = float(associations["q_value"].min())
        text = (
            f"No component goes with {listed(associations['variable'].unique())} beyond chance "
            f"(the smallest {_q_value(smallest)})."
        )
        yield Finding("no_association", text, value=smallest)
        return
    technical = associations.attrs["confounding"].technical
    for pair in _relevant_pairs(associations):
        yield _confounded(pair)
    if not technical:
        yield Finding("no_batch", NO_TECHNICAL)


def further_confounding(associations: pd.DataFrame) -> list[str]:
    """Sentences on the confounding that the findings leave out."""
    confounding, relevant = associations.attrs["confounding"], _relevant_pairs(associations)
    pairs = [
        pair for pair in (*confounding.pairs, *confounding.with_id_order) if pair not in relevant
    ]
    sentences = [confounded_sentence(pair) for pair in pairs]
    if not confounding.technical and _significant(associations).empty:
        sentences.append(NO_TECHNICAL)
    return sentences


def _association(rows: pd.DataFrame, left_out: list[str], levels: int) -> str:
    first = rows.iloc[0]
    rows = rows[rows["strength"] >= min(_SMALL, first["strength"])].head(3)

    def effects(chosen: pd.DataFrame) -> str:
        return in_words(
            f"{row.component} ({_SYMBOLS[row.effect_name]} = {row.effect:.2f}, "
            f"{_q_value(row.q_value)}{'; not kept' if row.component in left_out else ''})"
            for row in chosen.itertuples()
        )

    name = quoted(first["variable"])
    # Many small groups explain much by chance, which the adjusted η² allows for.
    adjusted = 1 - (1 - rows["effect"]) * (first["n"] - 1) / max(first["n"] - levels, 1)
    apart = (adjusted >= _SEPARATES**2) & (rows["kind"] == "unordered")
    if apart.any():
        rest = "" if apart.all() else f", and also differ on {effects(rows[~apart])}"
        return f"The groups of {name} separate along {effects(rows[apart])}{rest}."
    return f"{name} goes {'weakly ' if first['strength'] < _SMALL else ''}with {effects(rows)}."


def _confounded(pair: Confounded) -> Finding:
    batches = [name for name in (pair.first, pair.second) if names_a_batch(name)]
    if len(batches) != 1 or pair.strength < _SEPARATES:
        return Finding("confounding", confounded_sentence(pair), value=pair.strength)
    text = f"{confounded_sentence(pair)} Only samples that share {quoted(batches[0])} can tell."
    return Finding("confounding", text, "caution", pair.strength)


def _significant(associations: pd.DataFrame) -> pd.DataFrame:
    significant = associations[associations["q_value"] < RATE]
    return significant.sort_values("strength", ascending=False, kind="stable")


def _relevant_pairs(associations: pd.DataFrame) -> list[Confounded]:
    """The strongest confounded pairs of which both go with a component; batches first."""
    confounding = associations.attrs["confounding"]
    variables = set(_significant(associations)["variable"])
    pairs = [pair for pair in confounding.pairs if variables >= {pair.first, pair.second}]
    pairs.sort(key=lambda pair: {pair.first, pair.second}.isdisjoint(confounding.technical))
    return pairs[:_MOST_CONFOUNDED]


def _q_value(q_value: float) -> str:
    return "q < 0.001" if q_value < 0.001 else f"q = {q_value:.2g}"
