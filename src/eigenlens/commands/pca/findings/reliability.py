"""Findings on how far the components can be trusted."""

from collections.abc import Iterator

from eigenlens.commands.pca.findings.trials import SAME
from eigenlens.commands.pca.studies import Studies
from eigenlens.core.wording import correlation, in_words, quoted
from eigenlens.report.content import Finding
from eigenlens.study.routes import RouteComparison
from eigenlens.study.stability.stability import Stability

# Fits to two halves of a table differ by twice the bootstrap's angle. An axis is stable while that
# stays below about 45° in nineteen resamples of twenty.
_STABLE_HIGH_DEG = 25
# An axis that typically moves this far keeps only 3/4 of its variance.
_UNSTABLE_DEG = 30
# Variances that differ by more than this share are no tie, however few rows there are to show it.
_WIDE_GAP = 0.5
# A variable that contributes this share of a component dominates it, as do fewer than this many.
_DOMINANT, _FEW = 0.5, 4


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
    elif dependence.groups is not None and (studies.subject or not dependence.given):
        count = int(dependence.groups.max()) + 1
        what = dependence.description or (
            f"{quoted(studies.subject)} has {count:,} different values, so rows that share one "
            "were taken as repeats"
        )
        yield Finding("repeated_rows", f"{what}. {allowed}", value=count)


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
        if gap > _WIDE_GAP:
            text = f"{names} cannot be told apart: few samples decide their variances."
        else:
            by = "their variances differ by" if len(run) == 2 else "no step between them exceeds"
            text = f"{names} are tied: {by} {gap:.0%}, which is within sampling error."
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
    # Nor is one under which a few near-copies are, of many variables.
    alone = tops["top_share"] > max(_DOMINANT, 1.5 / width)
    dominated = (alone | (tops["effective_features"] < min(_FEW, width / _FEW))) & (others < SAME)
    sentences = []
    if len(rivals := others[~dominated]):
        links = in_words(f'{correlation(r)} with those under "{x}"' for x, r in rivals.items())
        verdict = "depends" if rivals.min() < SAME else "hardly depends"
        among = "choice among suitable scalings" if dominated.any() else "scaling"
        sentences.append(f"PC1 {verdict} on the {among}: its scores correlate at {links}.")
        if rivals.min() < SAME <= routes.subspace_agreement.iloc[0][rivals.index].min():
            sentences.append("The plane of PC1 and PC2 stays much the same.")
    for name, top in tops[dominated & (tops.index == "center")].iterrows():
        sentences.append(
            f'Under "{name}", {quoted(top["top_feature"])} alone would contribute '
            f"{top['top_share']:.1%} of PC1."
        )
    if sentences:
        yield Finding("scaling", " ".join(sentences), value=float(others.min()))
