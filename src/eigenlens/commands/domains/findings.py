"""The sentences about a domain gap, and about what alignment left of it."""

import math
from typing import Any

import pandas as pd

from eigenlens.adapt.covariance import METHODS
from eigenlens.adapt.gap import DomainGap
from eigenlens.adapt.trial import HoldOutEvaluation
from eigenlens.core.wording import counted, listed
from eigenlens.report.content import Finding
from eigenlens.stats.row_steps import ROW_STEPS

LEVEL = 0.05

# A part of the gap, its words, and the measures that speak for it.
_PARTS = (
    ("subspace", "leading subspaces", " on average", ["mean_angle_deg"]),
    ("means", "means", "", ["mean_shift", "whitened_shift"]),
    (
        "covariances",
        "covariances",
        " by the Bures distance",
        ["covariance_distance", "whitened_covariance", "variance_change"],
    ),
)


def gap_findings(gap: DomainGap) -> list[Finding]:
    """Whether there is a gap and, if so, where."""
    findings = [_verdict(gap)]
    if gap.p_value <= LEVEL:
        if gap.block < gap.suggested_block:
            text = (
                "Neighbouring rows resemble each other. If they are a time series, and not merely "
                "sorted, even two stretches of one process differ this way: test again with "
                f"--block {gap.suggested_block}."
            )
            findings.append(Finding("serial_rows", text, "caution", gap.suggested_block))
        findings += [_part(gap, *part) for part in _PARTS]
        differing = gap.features.index[gap.features["p_value"] <= LEVEL]
        text = (
            f"{counted(len(differing), 'feature')} of {len(gap.features):,} "
            f"{'differs' if len(differing) == 1 else 'differ'} in mean or spread"
        )
        named = f"{text}, most of all {listed(differing[:5])}."
        alone = "No single feature differs in mean or spread beyond noise."
        findings.append(
            Finding("features", named if len(differing) else alone, value=len(differing))
        )
    rows, name = min((gap.n_source, "source"), (gap.n_target, "target"))
    if rows <= len(gap.features):
        text = (
            f"The {name} has {counted(rows, 'row')} for {counted(len(gap.features), 'column')}, so "
            "most of its covariance is unmeasured. Read each figure against its baseline."
        )
        findings.append(Finding("few_rows", text, "caution", rows))
    return findings


def trial_findings(trial: HoldOutEvaluation, method: str) -> list[Finding]:
    """What alignment did for rows that it had not seen."""
    before, after = trial.before, trial.after
    start, end = before.gap.frechet_distance, after.gap.frechet_distance
    text = (
        f"On held-out rows, --method {method} takes the Fréchet distance from {start:.3g} to "
        f"{end:.3g}; sampling alone gives about {_noise(before.gap):.3g} before and "
        f"{_noise(after.gap):.3g} after."
    )
    if end >= start:
        text += " It brings the domains no closer"
        wide = method in METHODS and after.gap.n_source < len(after.gap.features)
        text += "; with so many columns, try --method subspace." if wide else "."
    distance = Finding("held_out", text, "caution" if end >= start else "info", end)
    text = (
        f"A classifier tells the domains apart {before.accuracy:.0%} of the time before and "
        f"{after.accuracy:.0%} after. Guessing would score up to {trial.chance_limit:.0%}."
    )
    left = after.accuracy > trial.chance_limit
    if left:
        text += (
            " Something remains that this map does not match, such as clusters, skew, bounds or "
            "rounding, or the noise of fitting it on few rows."
        )
    return [distance, Finding("classifier", text, "caution" if left else "info", after.accuracy)]


def aligner_notes(aligner: Any, columns: pd.Index) -> list[str]:
    """What the fitted aligner did to the rows."""
    notes = ["The aligner learnt its recipe for each table apart, and wrote the target's units."]
    if extent := getattr(aligner, "extent_", None):
        share = aligner.covariance_share_
        moved = "The source's mean was moved to the target's"
        moved += (
            f", and its covariance {share:.0%} of the way." if share else ", its covariance not."
        )
        notes = ["The rows were written as they are." if extent == "nothing" else moved]
        if aligner.class_shares_ is not None:
            notes.append("The target seems to have other class shares, which was allowed for.")
        if extent in ("classes", "discriminant"):
            drawn = " and drawn together, for a classifier" if extent == "discriminant" else ""
            notes.append(f"Each class was then moved towards its own rows in the target{drawn}.")
    if kept := [step for step in aligner.recipe_.steps if step in ROW_STEPS]:
        notes.append(
            f"The rows written stay normalised by {listed(kept)}; treat target rows alike before "
            "comparing them."
        )
    flat = aligner.recipe_.columns.constant & ~aligner.target_recipe_.columns.constant
    if count := getattr(aligner, "n_components_", None):
        leading = counted(count, "component")
        notes.append(f"The rows written vary only along the target's leading {leading}.")
    elif flat.any():
        notes.append(
            f"Constant in the source, so short of the target's spread: {listed(columns[flat])}."
        )
    return notes


def _noise(gap: DomainGap) -> float:
    return math.hypot(*gap.measures.loc[["mean_shift", "covariance_distance"], "baseline"])


def _verdict(gap: DomainGap) -> Finding:
    figure = f"p = {gap.p_value:.2g}"
    if gap.p_value * (gap.n_permutations + 1) < 1.5:
        figure += f", the least that {gap.n_permutations:,} permutations can give"
    if gap.p_value <= LEVEL:
        text = f"The domains differ by more than sampling noise ({figure})."
    else:
        text = (
            f"No gap in means or covariances stands out from sampling noise ({figure}). One too "
            "small for these sample sizes may remain."
        )
    return Finding("gap", text, value=gap.p_value)


def _part(gap: DomainGap, topic: str, subject: str, how: str, names: list[str]) -> Finding:
    measures = gap.measures.loc[names]
    value, baseline = measures.iloc[0][["value", "baseline"]]
    number = "{:.1f}°" if topic == "subspace" else "{:.3g}"
    figures = f"{number.format(value)} apart{how}, against {number.format(baseline)}"
    # Bonferroni's rule, since any of the measures may speak for the part.
    significant = measures["p_value"] * len(names) <= LEVEL
    verdict = "differ" if significant.any() else "are within noise"
    text = f"The {subject} {verdict}: they lie {figures} for two samples of one distribution."
    if significant.any() and not significant.iloc[0]:
        text += f" It is the {significant.idxmax().replace('_', ' ')} that shows it."
    return Finding(topic, text, value=float(value))
