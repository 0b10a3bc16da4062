"""Findings on what the components go with, and what else could be behind that."""

from collections.abc import Iterator

import pandas as pd

from eigenlens.core.wording import in_words, listed
from eigenlens.plot.studies import RATE
from eigenlens.report.content import Finding
from eigenlens.study.associate.confounding import NO_TECHNICAL, Confounded, confounded_sentence

_MOST_ASSOCIATIONS = 4
_SYMBOLS = {"Pearson r": "r", "Spearman rho": "rho", "eta squared": "η²"}


def association_findings(associations: pd.DataFrame | None) -> Iterator[Finding]:
    """Each variable's associations beyond chance, and the confounding that bears on them."""
    if associations is None or not len(associations):
        return
    significant = _significant(associations)
    variables = significant["variable"].unique()
    for variable in variables[:_MOST_ASSOCIATIONS]:
        rows = list(significant[significant["variable"] == variable].head(3).itertuples())
        parts = in_words(
            f"{row.component} ({_SYMBOLS.get(row.effect_name, row.effect_name)} = "
            f"{row.effect:.2f}, {_q_value(row.q_value)})"
            for row in rows
        )
        yield Finding("association", f'"{variable}" goes with {parts}.', value=rows[0].effect)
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
    for pair in _relevant_pairs(associations):
        yield Finding("confounding", confounded_sentence(pair), "caution", pair.strength)
    if not associations.attrs["confounding"].technical:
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


def _significant(associations: pd.DataFrame) -> pd.DataFrame:
    significant = associations[associations["q_value"] < RATE]
    return significant.sort_values("strength", ascending=False, kind="stable")


def _relevant_pairs(associations: pd.DataFrame) -> list[Confounded]:
    """The strongest confounded pairs of which a member goes with a component."""
    confounding = associations.attrs["confounding"]
    variables = set(_significant(associations)["variable"])
    pairs = (*confounding.pairs, *confounding.with_id_order)
    return [pair for pair in pairs if variables & {pair.first, pair.second}][:_MOST_ASSOCIATIONS]


def _q_value(q_value: float) -> str:
    return "q < 0.001" if q_value < 0.001 else f"q = {q_value:.2g}"
