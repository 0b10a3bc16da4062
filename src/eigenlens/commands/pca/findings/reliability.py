"""Findings on how far the components can be trusted."""

from collections.abc import Iterator

import pandas as pd

from eigenlens.commands.pca.studies import Studies
from eigenlens.core.wording import in_words
from eigenlens.report.content import Finding
from eigenlens.study.routes import RouteComparison
from eigenlens.study.stability.stability import Stability

# An axis that typically turns this far between resamples keeps only 3/4 of its variance.
_UNSTABLE_DEG = 30
# Two recipes disagree when their scores correlate below this.
_AGREES = 0.9
# A column that supplies this share of a component dominates it.
_DOMINANT = 0.5


def reliability_findings(studies: Studies) -> Iterator[Finding]:
    """Ties, stability, and the dependence on the scaling."""
    if studies.stability:
        yield from _ties(studies.stability, studies.read)
        yield from _stability(studies.stability)
    if studies.routes and len(studies.routes.agreement) > 1:
        yield _scaling(studies.routes)


def _ties(stability: Stability, read: int) -> Iterator[Finding]:
    runs: list[list[str]] = []
    for first, second in stability.tied:
        if runs and runs[-1][-1] == first:
            runs[-1].append(second)
        elif first in stability.axes.index[:read]:
            runs.append([first, second])
    for run in runs:
        gap = float(stability.axes.loc[run[:-1], "gap"].max())
        if len(run) == 2:
            text = f"{in_words(run)} are tied: their variances differ by {gap:.0%}"
        else:
            text = (
                f"From {run[0]} to {run[-1]}, each is tied with the next: no step exceeds {gap:.0%}"
            )
        text += f", which {stability.n_rows:,} rows cannot show to be real."
        text += " Read them together, not singly."
        if run[-1] not in stability.axes.index:
            text += f" Stopping before {run[-1]} is an arbitrary cut."
        yield Finding("tied", text, "caution", gap)


def _stability(stability: Stability) -> Iterator[Finding]:
    angles = stability.axes.loc[stability.axes["separated"].to_numpy(), "angle_deg"]
    steady, loose = angles[angles < _UNSTABLE_DEG], angles[angles >= _UNSTABLE_DEG]

    def turns(degrees: pd.Series) -> str:
        return in_words(f"{name} by {_degrees(angle)}" for name, angle in degrees.items())

    if len(steady):
        verdict = "each can be read alone" if len(steady) > 1 else "it can be read alone"
        text = f"Resampling the rows typically turns {turns(steady)}, so {verdict}."
        yield Finding("stable", text, value=float(steady.max()))
    if len(loose):
        text = f"Resampling the rows typically turns {turns(loose)}: too far to trust the loadings."
        yield Finding("unstable", text, "caution", float(loose.max()))


def _degrees(angle: float) -> str:
    return f"{angle:.0f}°" if angle >= 1 else "under 1°"


def _scaling(routes: RouteComparison) -> Finding:
    others = routes.agreement.iloc[0, 1:].dropna().sort_values()
    chosen, worst = routes.agreement.index[0], float(others.min())
    links = in_words(f'|r| = {link:.4f} with that of "{name}"' for name, link in others.items())
    if not worst < _AGREES:
        text = f'PC1 hardly depends on the scaling: under "{chosen}" it has {links}.'
        return Finding("scaling", text, value=worst)
    text = f'PC1 depends on the scaling: under "{chosen}" it has {links}.'
    route = others.index[0]
    top = routes.concentration.loc[route]
    if top["top_share"] > _DOMINANT:
        text += (
            f' Under "{route}", "{top["top_feature"]}" alone supplies {top["top_share"]:.1%} of it.'
        )
    elif routes.subspace_agreement.iloc[0].min() >= _AGREES:
        text += " The plane of PC1 and PC2 stays much the same."
    return Finding("scaling", text, "caution", worst)
