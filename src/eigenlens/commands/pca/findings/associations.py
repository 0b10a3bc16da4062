"""Findings on what the components go with, and what else could be behind that."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.wording import in_words, listed, quoted
from eigenlens.frames.vocabulary import names_a_batch
from eigenlens.plot.studies import RATE
from eigenlens.report.content import Finding
from eigenlens.stats.dependence import Dependence
from eigenlens.study.confounding import CRAMER, NO_TECHNICAL, Confounded, confounded_sentence
from eigenlens.study.significance import FEWEST_RANKED

_MOST_ASSOCIATIONS, _MOST_CONFOUNDED = 4, 2
_SYMBOLS = {"Pearson r": "r", "Spearman rho": "Spearman ρ", "eta squared": "η²"}
# On a correlation's scale: below the first an effect is small, and from the second on large
# (Cohen). From the third on, groups hold half of the component's variance.
_SMALL, _LARGE, _SEPARATES = 0.3, 0.5, 0.5**0.5
# The η² that a label of many small groups has by chance is stated from this size on.
_CHANCE = 0.2
# This many variables come from an instrument, whose batches matter.
_ASSAY = 30


def association_findings(
    associations: pd.DataFrame | None, kept: int, width: int, dependence: Dependence
) -> Iterator[Finding]:
    """Each label's associations beyond chance, and the confounding that bears on them."""
    if associations is None or not len(associations):
        return
    tests, names = _strongest_first(associations), list(associations["component"].unique())
    significant = tests[tests["q_value"] < RATE]
    pairs, levels = _relevant_pairs(associations), associations.attrs["levels"]
    # One grouping under two names is described once.
    twins = [x.second for x in pairs if _finer(x, levels) == 0]
    variables = [name for name in labels_by_variance(significant) if name not in twins]
    overall = {test.variable: test for test in associations.attrs["overall"]}
    for variable in variables[:_MOST_ASSOCIATIONS]:
        rows = significant[significant["variable"] == variable]
        text = _association(rows, names[kept:])
        if (test := overall.get(variable)) and len(names) > 1:
            span = f"PC1 {'and' if len(names) == 2 else 'to'} {names[-1]}"
            text += (
                f" Over {span} the label explains {test.r_squared:.0%} of their "
                f"variance (PERMANOVA, p = {test.p_value:.2g})."
            )
        yield Finding("association", text, value=rows["effect"].iloc[0])
    if len(more := variables[_MOST_ASSOCIATIONS:]):
        text = f"Also associated with a component, more weakly: {listed(more)}."
        yield Finding("association", text, value=len(more))
    # A label's largest effect may be unproven while a slight one passes.
    largest = tests.drop_duplicates("variable")
    if len(rest := tests[tests["variable"].isin(largest["variable"][largest["q_value"] >= RATE])]):
        yield from _unproven(rest, names[kept:], dependence, alone=not len(variables))
    yield from (_confounded(pair, _finer(pair, levels)) for pair in pairs)
    if len(variables) and width >= _ASSAY and not associations.attrs["confounding"].technical:
        yield Finding("no_batch", NO_TECHNICAL)


def further_confounding(associations: pd.DataFrame) -> list[str]:
    """Sentences on the confounding that the findings leave out."""
    confounding, relevant = associations.attrs["confounding"], _relevant_pairs(associations)
    pairs = *confounding.pairs, *confounding.with_id_order
    return [confounded_sentence(pair) for pair in pairs if pair not in relevant]


def labels_by_variance(associations: pd.DataFrame) -> list[Any]:
    """The labels, by the most variance that each explains in one component, beyond chance."""
    tests = _strongest_first(associations)
    explained = tests["adjusted"] * tests["component"].map(tests.attrs["variances"]).astype(float)
    return list(tests["variable"].iloc[np.argsort(-explained.to_numpy(), kind="stable")].unique())


def _strongest_first(associations: pd.DataFrame) -> pd.DataFrame:
    """With the share that a label explains by ``chance``, and that ``adjusted`` for it."""
    counts = [associations.attrs["levels"].get(str(name)) for name in associations["variable"]]
    levels = pd.Series(counts, associations.index, float)
    chance = (levels - 1).where(associations["kind"] == "unordered", 1) / (associations["n"] - 1)
    adjusted = (associations["strength"] ** 2 - chance) / (1 - chance)
    tests = associations.assign(levels=levels, chance=chance, adjusted=adjusted)
    return tests.sort_values("adjusted", ascending=False, kind="stable")


def _association(rows: pd.DataFrame, left_out: list[str]) -> str:
    first = rows.iloc[0]
    rows = rows[rows["strength"] >= min(_SMALL, first["strength"])].head(3).sort_index()
    name, weakly = quoted(first["variable"]), "weakly " * bool(first["strength"] < _SMALL)
    apart = (rows["adjusted"] >= _SEPARATES**2) & (rows["kind"] == "unordered")
    if apart.any():
        rest = "" if apart.all() else f", and also differ on {_effects(rows[~apart], left_out)}"
        text = f"The groups of {name} separate along {_effects(rows[apart], left_out)}{rest}."
    else:
        text = f"{name} goes {weakly}with {_effects(rows, left_out)}."
    if first["kind"] == "unordered" and first["chance"] >= _CHANCE:
        text += (
            f" Its {first['levels']:,.0f} groups would give η² = {first['chance']:.2f} by chance."
        )
    return text


def _unproven(
    rows: pd.DataFrame, left_out: list[str], dependence: Dependence, alone: bool
) -> Iterator[Finding]:
    """A test that fails proves no absence, so the largest effect is named, and a weak test too."""
    first, smallest = rows.iloc[0], float(rows["q_value"].min())
    name, where = f"of {quoted(first['variable'])} ", f"on {_effects(rows.head(1), left_out)}"
    weak = ""
    if dependence.groups is not None and dependence.groups.max() < first["n"] - 1:
        weak = f"the rows are only {dependence.groups.max() + 1:,} sets of repeats"
    elif dependence.lag:
        weak = "in a series, a label that changes slowly cannot be told from drift"
    if weak and first["adjusted"] >= _LARGE**2:
        text = f"The effect {name}{where} is large, but not proven: {weak}."
        yield Finding("no_association", text, value=smallest)
    elif alone:
        names = rows.sort_index()["variable"].unique()
        largest = f"the largest effect is {name * (len(names) > 1)}{where}"
        text = f"No component goes with {listed(names)} beyond chance; {largest}."
        if dependence.lag or first["n"] < FEWEST_RANKED:
            few = f"{first['n']} samples can show only very strong effects"
            text += f" The test is weak: {weak or few}."
        yield Finding("no_association", text, value=smallest)


def _effects(rows: pd.DataFrame, left_out: list[str]) -> str:
    return in_words(
        f"{row.component} ({_SYMBOLS[row.effect_name]} = {row.effect:.2f}, "
        f"{'q < 0.001' if row.q_value < 0.001 else f'q = {row.q_value:.2g}'}"
        f"{'; not kept' if row.component in left_out else ''})"
        for row in rows.itertuples()
    )


def _finer(pair: Confounded, levels: dict[str, int]) -> int | None:
    """If one label's groups lie within the other's, how many more the first has."""
    nested = pair.measure == CRAMER and math.isclose(pair.strength, 1)
    return levels[str(pair.first)] - levels[str(pair.second)] if nested else None


def _confounded(pair: Confounded, finer: int | None) -> Finding:
    (other, batch), text = sorted(pair[:2], key=names_a_batch), confounded_sentence(pair)
    if finer == 0:
        text = f"{quoted(pair.second)} marks the same groups as {quoted(pair.first)}."
    if names_a_batch(other) == names_a_batch(batch) or pair.strength < _SEPARATES:
        return Finding("confounding", text, value=pair.strength)
    text += f" Only samples that share {quoted(batch)} but not {quoted(other)} can tell"
    nested = finer is not None and (finer >= 0 if batch == pair.first else finer <= 0)
    return Finding("confounding", f"{text}{', and none do' * nested}.", "caution", pair.strength)


def _relevant_pairs(associations: pd.DataFrame) -> list[Confounded]:
    """The strongest confounded pairs of which both go with a component; batches first."""
    confounding = associations.attrs["confounding"]
    variables = set(associations["variable"][associations["q_value"] < RATE])
    pairs = [pair for pair in confounding.pairs if variables >= {pair.first, pair.second}]
    pairs.sort(key=lambda pair: {pair.first, pair.second}.isdisjoint(confounding.technical))
    return pairs[:_MOST_CONFOUNDED]
