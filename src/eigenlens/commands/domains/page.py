"""The tables and the page of a domain gap."""

import numpy as np

from eigenlens.adapt.gap import DomainGap
from eigenlens.adapt.trial import HoldOutEvaluation
from eigenlens.commands.domains.findings import LEVEL
from eigenlens.core.typing import Array
from eigenlens.core.wording import counted
from eigenlens.models.pca import PCA
from eigenlens.plot import domains as draw
from eigenlens.report.content import Figure, Grid, Section

_MEASURES = {
    "mean_angle_deg": ("Mean angle (°)", "The mean principal angle between the leading subspaces."),
    "mean_shift": ("Mean shift", "The distance between the means, in preprocessed units."),
    "covariance_distance": (
        "Covariance distance",
        "The Bures distance: how far rows must move, at least, to turn one covariance into the "
        "other. With the mean shift it makes up the Fréchet distance.",
    ),
    "whitened_shift": (
        "Whitened shift",
        "The mean shift in standard deviations (Mahalanobis), which sees quiet directions too.",
    ),
    "whitened_covariance": (
        "Whitened covariance",
        "The largest change in any one component's variance and correlations with the others.",
    ),
    "variance_change": ("Variance change", "The difference in total variance, over its mean."),
}
#: So many of the tables are about the gap itself. They come first.
GAP_GRIDS = 2
_HELD_OUT_MEASURES = ("mean_angle_deg", "mean_shift", "covariance_distance")
# Rows that move by less than this share of their size have only been rounded.
_STILL = 1e-6
_TERMINAL_FEATURES, _DRAWN_FEATURES, _DRAWN_COMPONENTS = 5, 15, 20


def gap_grids(gap: DomainGap) -> list[Grid]:
    """The tables that both the terminal and the page show."""
    measures = Grid(
        ["Measure", "Value", "Baseline", "95% limit", "p"],
        [(_MEASURES[name][0], *row) for name, *row in gap.measures.itertuples()],
        f"The gap on all rows, with {counted(gap.n_components, 'component')}",
        {"p": ".3f"},
    )
    top = gap.features.head(_TERMINAL_FEATURES)
    shift, ratio = top[["shift_baseline", "sd_ratio_baseline"]].median()
    shown = top[["source_mean", "target_mean", "shift", "sd_ratio", "p_value"]]
    features = Grid(
        ["Feature", "Source mean", "Target mean", "Shift (SD)", "SD ratio", "p"],
        [(str(name), *row) for name, *row in shown.itertuples()],
        "The features that differ most. Sampling alone gives shifts near "
        f"{shift:.2f} and ratios near {ratio:.2f}",
        {"Shift (SD)": "+.2f", "SD ratio": ".2f", "p": ".3f"},
    )
    return [measures, features]


def trial_grid(trial: HoldOutEvaluation) -> Grid:
    """The held-out rows' gap before and after."""
    before, after = trial.before.gap.measures, trial.after.gap.measures
    rows = [
        (_MEASURES[x][0], before.at[x, "value"], after.at[x, "value"], after.at[x, "baseline"])
        for x in _HELD_OUT_MEASURES
    ]
    rows.append(("Classifier's accuracy", trial.before.accuracy, trial.after.accuracy, 0.5))
    caption = (
        f"Alignment, on {len(trial.before.rows):,} source and {len(trial.target):,} target rows "
        "that it was not fitted on"
    )
    return Grid(["Measure", "Before", "After", "Baseline"], rows, caption)


def sections(gap: DomainGap, trial: HoldOutEvaluation | None) -> list[Section]:
    """The body of the page."""
    top = gap.features.head(_DRAWN_FEATURES)
    angles = draw.angles(gap.angles_deg, gap.baseline_angles_deg, gap.limit_angles_deg)
    where = [
        Figure(
            "angles",
            angles,
            "Principal angles between the leading subspaces. Two samples of one distribution "
            "stay inside the grey band 95% of the time.",
        ),
        Figure(
            "shifts",
            draw.feature_shifts(top.index, top["shift"], top["p_value"] <= LEVEL),
            "The target's mean less the source's. Grey features differ in neither mean nor spread.",
            wide=False,
        ),
        Figure(
            "spreads",
            draw.feature_spreads(top.index, top["sd_ratio"], top["p_value"] <= LEVEL),
            "The target's standard deviation over the source's.",
            wide=False,
        ),
    ]
    how = f"in blocks of {gap.block:,}" if gap.block > 1 else "which takes them as independent"
    how = "in sets of repeats" if gap.n_groups else how
    explained: list[str | Grid] = [
        "A baseline is what two samples of one distribution give at these sample sizes. It comes "
        f"from pooling the rows and permuting them at random, {how}.",
        Grid(["Measure", "Meaning"], list(_MEASURES.values())),
    ]
    return [
        *([_before_and_after(trial)] if trial else []),
        Section("Where the gap lies", where),
        Section("How to read the figures", explained),
    ]


def _before_and_after(trial: HoldOutEvaluation) -> Section:
    """Each pair of views shares its axes. The leading components alone can miss the gap."""
    samples = trial.before.rows, trial.after.rows, trial.target
    pooled = np.vstack([trial.before.rows, trial.target])
    model = PCA(min(_DRAWN_COMPONENTS, *pooled.shape)).fit(pooled)
    scores = [np.asarray(model.transform(rows))[:, : model.rank_] for rows in samples]
    shares = model.explained_variance_ratio_[: model.rank_]
    names = [f"PC{j + 1} ({share:.0%})" for j, share in enumerate(shares)]
    steps = samples[1] - samples[0]
    moves = PCA(min(2, pooled.shape[1]), preprocess="uncentered").fit(steps)
    still = np.abs(steps).max() <= _STILL * np.abs(pooled).max()
    moved = [rows @ moves.components_.T for rows in samples]
    directions = ["Main direction of movement", "Second direction"][: moves.n_components_]
    blocks: list[str | Figure] = [
        "An aligner suits the rows that it was fitted on by construction, so "
        "the rows shown here were held out of the fit. Each ellipse spans two standard deviations.",
        *(() if still else _views("movement", moved, directions, "where rows move most")),
        *_views("components", scores, names, "on the principal components of both domains"),
        Figure(
            "deviations",
            draw.deviations(*(np.std(each, axis=0, ddof=1) for each in scores)),
            "The standard deviation of each sample along the principal components of both.",
        ),
    ]
    return Section("Both domains, before and after", blocks)


def _views(name: str, samples: list[Array], titles: list[str], where: str) -> list[Figure]:
    before, after = draw.before_and_after(samples[0], samples[1], samples[2], titles)
    return [
        Figure(f"{name}-before", before, f"Before, {where}.", wide=False),
        Figure(f"{name}-after", after, "After, on the same axes.", wide=False),
    ]
