"""Findings on the components: how many, what each is made of, and how far to trust them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.commands.pca.findings.trials import SAME
from eigenlens.commands.pca.studies import Studies
from eigenlens.core.typing import Array
from eigenlens.core.wording import correlation, counted, in_words, listed, percent, quoted
from eigenlens.frames.pixels import picture_shape
from eigenlens.plot.columns import is_spectrum
from eigenlens.report.content import Finding
from eigenlens.selection.choose_k import Choice
from eigenlens.study.rotate import Rotation
from eigenlens.study.routes import RouteComparison
from eigenlens.study.stability.stability import Stability

# The findings describe this many components, each by this many variables or bands.
_MOST_DESCRIBED, _MOST_DRIVERS = 4, 4
# A variable dominates a component if it contributes this share, and twice as much as the next.
_DOMINANT = 0.5
# A variable is named among the drivers while it has this share of the first one's contribution.
_WORTH_NAMING = 0.25
# A component is diffuse when its named variables contribute less than this share.
_DIFFUSE = 0.25
# An uncentred PC1 is the mean when its scores lie this many standard deviations from zero.
_OFFSET = 2
# New samples' scores are said to shrink below this factor.
_SHRUNK = 0.9
# Fits to two halves of a table differ by twice the bootstrap's angle. An axis is stable while that
# stays below about 45° in nineteen resamples of twenty.
_STABLE_HIGH_DEG = 25
# An axis that typically moves this far keeps only 3/4 of its variance.
_UNSTABLE_DEG = 30
# Variances that differ by more than this share are no tie, however few rows there are to show it.
_WIDE_GAP = 0.5


def component_findings(studies: Studies) -> Iterator[Finding]:
    """What a reader needs first."""
    yield _supported(studies)
    yield from _missing(studies)
    drivers = driver_findings(studies.model, studies.table.values.columns, studies.read)
    if drivers and drivers[0].topic == "drivers" and _is_mean_direction(studies):
        share = float(studies.model.explained_variance_ratio_[0])
        text = f"PC1 ({share:.1%}) is the samples' common direction, as they were not centred."
        drivers[0] = Finding("mean_direction", text, value=share)
    yield from drivers
    yield from _rank(studies)


def _is_mean_direction(studies: Studies) -> bool:
    first = studies.reading.scores.iloc[:, 0].to_numpy(float)
    return not studies.model.recipe_.centers and bool(abs(first.mean()) > _OFFSET * first.std())


def driver_findings(model: Any, names: pd.Index, count: int) -> list[Finding]:
    """What each of the first few of ``count`` components is made of."""
    if picture_shape(names):  # The page shows these as pictures.
        return []
    bands = is_spectrum(pd.DataFrame(model.loadings_[:_MOST_DESCRIBED].T, names))
    findings = []
    for place in range(min(count, _MOST_DESCRIBED)):
        name = f"PC{place + 1} ({model.explained_variance_ratio_[place]:.1%})"
        weights = model.components_[place].astype(float)
        dominant = _dominant(model, name, weights, names)
        findings.append(dominant or _drivers(name, weights, names, bands))
    return findings


def rotation_findings(rotation: Rotation) -> Iterator[Finding]:
    """What each of the first few rotated components is made of."""
    shares, names = rotation.explained_variance_ratio_, rotation.loadings.index
    for place, weights in enumerate(rotation.components_[:_MOST_DESCRIBED]):
        name = f"After {rotation.method}, RC{place + 1} ({shares[place]:.1%})"
        yield _drivers(name, weights, names, is_spectrum(rotation.loadings), "rotated")


def _supported(studies: Studies) -> Finding:
    choice, kept = studies.choice, studies.model.n_components_
    held = f"{studies.model.explained_variance_ratio_.sum():.1%} of the variance"
    asked = "" if studies.settings.n_components is None else " as asked,"
    result = f"The plots and files have {kept},{asked} with {held}."
    if kept == choice.k:
        result = f"{'It holds' if kept == 1 else 'They hold'} {held}."
    text = " ".join(filter(None, [choice.reason, result, _other_rules(choice)]))
    if choice.k:
        return Finding("supported_components", text, value=choice.k)
    text += " Study the variables one at a time."
    return Finding("supported_components", text, "caution", 0)


def _other_rules(choice: Choice) -> str:
    counts = [k for rule, k in choice.by_method.items() if rule != choice.rule]
    others = sorted(k for k in counts if k != choice.k)
    if not others:
        return "The other rules agree." if counts else ""
    span = f"{others[0]}" if others[0] == others[-1] else f"{others[0]} to {others[-1]}"
    if len(others) == len(counts):
        return f"The other rules give {span}."
    agreeing = len(counts) - len(others)
    return (
        f"Of the other {len(counts)} rules, {agreeing} {'agrees' if agreeing == 1 else 'agree'} "
        f"and {len(others)} {'gives' if len(others) == 1 else 'give'} {span}."
    )


def _missing(studies: Studies) -> Iterator[Finding]:
    n_missing = studies.n_missing[studies.n_missing > 0].sort_values(ascending=False, kind="stable")
    if not len(n_missing):
        return
    share = n_missing.sum() / (studies.model.n_samples_ * studies.model.n_features_in_)
    worst = in_words(f'"{name}" ({count:,})' for name, count in n_missing.head(3).items())
    worst = quoted(n_missing.index[0]) if len(n_missing) == 1 else worst
    model = studies.model
    censored = [name for name in model.censored_features_ if name in n_missing.index]
    how = "Probabilistic PCA was fitted to the observed cells, so no sample was dropped"
    if model.solver_ != "em":
        how = "The recipe fills them, or drops their variables"
    elif not censored:
        how += "; it takes them as missing at random"
    count, most = int(n_missing.sum()), "the most " * (len(n_missing) > 3)
    cells = f"{counted(count, 'cell')} ({percent(share)}) {'is' if count == 1 else 'are'}"
    yield Finding("missing_cells", f"{cells} missing, {most}in {worst}. {how}.", value=float(share))
    if censored:
        where = "" if len(censored) == len(n_missing) else f" in {listed(censored)}"
        text = (
            f"Cells{where} go missing where values are low, as below a detection limit, so they "
            "were filled from the low end."
        )
        if "censored" not in studies.settings.options:
            text += " --set censored=false takes them as missing at random."
        yield Finding("detection_limit", text, value=len(censored))


def _dominant(model: Any, name: str, weights: Array, names: pd.Index) -> Finding | None:
    if len(weights) <= 2:
        return None
    second, largest = np.sort(weights**2)[-2:].tolist()
    if largest <= max(_DOMINANT, 2 * second):
        return None
    text = (
        f"{name} is mostly one variable: {quoted(names[np.argmax(weights**2)])} contributes "
        f"{largest:.1%}."
    )
    unitless = any(step.startswith(("log", "clr")) for step in model.recipe_.steps)
    if unitless or model.recipe_.scales or hasattr(model, "levels_"):
        return Finding("dominant_column", text, value=largest)
    recipe = str(model.recipe_.unlearnt("standardize"))
    text += f" That may only reflect its unit; --preprocess {recipe} weighs all alike."
    return Finding("dominant_column", text, "caution", largest, {"preprocess": recipe})


def _drivers(
    name: str, weights: Array, names: pd.Index, bands: bool, topic: str = "drivers"
) -> Finding:
    shares = weights**2
    parts = _bands(weights) if bands else np.arange(len(weights))[:, None]
    held = np.array([shares[part].sum() for part in parts]) if bands else shares
    worth = np.argsort(-held, kind="stable")[: np.sum(held >= _WORTH_NAMING * held.max())]
    signs = np.sign(weights[[part[0] for part in parts]])
    # A contrast is named by both its poles, even if one side has all the largest loadings.
    opposite = worth[signs[worth] != signs[worth[0]]][:1]
    top = list(dict.fromkeys([*worth[: _MOST_DRIVERS - 1], *opposite, *worth[:_MOST_DRIVERS]]))
    top = top[:_MOST_DRIVERS]

    def label(part: Array) -> str:
        return quoted(names[part[0]]) + (f" to {quoted(names[part[-1]])}" if len(part) > 1 else "")

    diffuse = (total := float(held[top].sum())) < _DIFFUSE
    moves = ", and ".join(
        f"{verb}{' most' * diffuse} with{(' the bands' if side[1:] else ' the band') * bands} "
        f"{in_words(label(parts[place]) for place in side)}"
        for verb, sign in (("rises", 1), ("falls", -1))
        if (side := [place for place in top if signs[place] == sign])
    )
    who = "that contributes" if len(top) == 1 else "together they contribute"
    if diffuse:
        text = f"{name} draws on many variables. It {moves}; {who} only {100 * total:.2g}%."
    elif sum(len(parts[place]) for place in top) == len(weights):
        text = f"{name} {moves}."
    else:
        text = f"{name} {moves}; {who} {total:.0%}."
    return Finding(topic, text, value=total)


def _bands(weights: Array) -> list[Array]:
    """The runs of neighbouring variables whose loadings share a sign and reach half the largest."""
    signs = np.sign(weights) * (np.abs(weights) >= np.abs(weights).max() / 2)
    runs = np.split(np.arange(len(weights)), np.flatnonzero(np.diff(signs)) + 1)
    return [run for run in runs if signs[run[0]]]


def _rank(studies: Studies) -> Iterator[Finding]:
    model = studies.model
    rows, columns = model.n_samples_, model.n_features_in_
    most = rows - model.recipe_.centers
    if most < columns:
        text = (
            f"With {rows:,} samples the rank is at most {most:,}, although there are {columns:,} "
            "variables."
        )
        if model.rank_ and (factor := model.score_shrinkage_[0]) < _SHRUNK:
            how = f"about {factor:.2f} times as far out" if factor else "far nearer to the centre"
            text += f" Chance inflates the leading shares, and new samples will lie {how} on PC1."
        yield Finding("rank_capped", text, value=most)
    if constant := model.constant_features_:
        verb = "varies" if len(constant) == 1 else "vary"
        if getattr(model, "n_missing_", 0):
            verb += " among the observed cells"
        text = f"{counted(len(constant), 'variable')} never {verb}: {listed(constant)}."
        yield Finding("constant_columns", text, value=len(constant))
    if flat := model.zero_iqr_features_:
        text = f"Scaled by the standard deviation, because the IQR is zero: {listed(flat)}."
        yield Finding("zero_iqr", text, value=len(flat))


def reliability_findings(studies: Studies) -> Iterator[Finding]:
    """Dependent rows, ties, stability, and the dependence on the scaling."""
    yield from _dependent_rows(studies)
    # Two standardised variables have their axes on the diagonals, whatever the data.
    fixed = studies.model.n_features_in_ <= 1 + (studies.model.recipe_.scaling == "standardize")
    if studies.stability and studies.choice.k and not fixed:
        yield from _ties(studies.stability, studies.read)
        yield from _stability(studies.stability, studies.read)
    if studies.routes and len(studies.routes.agreement) > 1 and studies.choice.k:
        yield from _scaling(studies.routes, studies.model.n_features_in_)


def _dependent_rows(studies: Studies) -> Iterator[Finding]:
    dependence = studies.dependence
    allowed = "The count of components, the intervals and the tests allow for that."
    if dependence.lag:
        yield Finding("serial_rows", f"{dependence.description}. {allowed}", value=dependence.lag)
    elif dependence.groups is not None and (what := studies.repeats or dependence.description):
        yield Finding("repeated_rows", f"{what}. {allowed}", value=int(dependence.groups.max()) + 1)


def _ties(stability: Stability, read: int) -> Iterator[Finding]:
    runs: list[list[str]] = []
    for first, second in stability.tied:
        if first in stability.axes.index[:read]:
            if runs and runs[-1][-1] == first:
                runs[-1].append(second)
            else:
                runs.append([first, second])
    for run in runs:
        gap = float(stability.axes.loc[run[:-1], "gap"].max())
        names = in_words(run) if len(run) < 4 else f"{run[0]} to {run[-1]}"
        # A tie is no transitive relation: the ends of a run may well differ.
        who = f"{names} are tied" if len(run) == 2 else f"Of {names}, each is tied with the next"
        by = f"{'up to ' * (len(run) > 2)}{gap:.0%}"
        text = f"{who}: their variances differ by {by}, which is within sampling error."
        if gap > _WIDE_GAP:
            text = f"{who}: few samples decide their variances."
        yield Finding("tied", f"{text} Read them together, not singly.", value=gap)


def _stability(stability: Stability, read: int) -> Iterator[Finding]:
    axes = stability.axes.head(read)
    axes = axes[axes["separated"].to_numpy()]
    steady, loose = axes["angle_high_deg"] < _STABLE_HIGH_DEG, axes["angle_deg"] >= _UNSTABLE_DEG

    alone = f", so {'each' if steady.sum() > 1 else 'it'} can be read alone"
    rough = ", and at times much more, so read only the largest loadings"
    too_far = ": too far to trust the loadings. Only more samples can mend that"
    kinds = {
        "stable": (steady, alone),
        "roughly_stable": (~steady & ~loose, rough),
        "unstable": (loose, too_far),
    }
    for topic, (chosen, verdict) in kinds.items():
        if len(angles := axes.loc[chosen, "angle_deg"]):
            moves = (f"{x} by {f'{by:.0f}' if by >= 1 else 'under 1'}°" for x, by in angles.items())
            text = f"Bootstrapping typically moves {in_words(moves)}{verdict}."
            yield Finding(topic, text, "caution" if topic == "unstable" else "info", angles.max())


def _scaling(routes: RouteComparison, width: int) -> Iterator[Finding]:
    """A recipe under which one variable is PC1 is no alternative that anyone would choose."""
    others = routes.agreement.iloc[0, 1:].dropna().sort_values()
    tops = routes.concentration.loc[others.index]
    dominated = (tops["top_share"] > max(_DOMINANT, 1.5 / width)) & (others < SAME)
    sentences = []
    if len(rivals := others[~dominated]):
        links = in_words(f'{correlation(r)} with those under "{x}"' for x, r in rivals.items())
        among = "choice among suitable scalings" if dominated.any() else "scaling"
        verdict = (
            "depends on the scaling" if rivals.min() < SAME else f"hardly depends on the {among}"
        )
        sentences.append(f"PC1 {verdict}: its scores correlate at {links}.")
        if rivals.min() < SAME <= routes.subspace_agreement.iloc[0][rivals.index].min():
            sentences.append("The plane of PC1 and PC2 stays much the same.")
    for name, top in tops[dominated & (tops.index == "center")].iterrows():
        sentences.append(
            f'Under "{name}", {quoted(top["top_feature"])} alone would contribute '
            f"{top['top_share']:.1%} of PC1."
        )
    if sentences:
        yield Finding("scaling", " ".join(sentences), value=float(others.min()))
