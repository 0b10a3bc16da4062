"""A monitor's score as stages, for export and for gradients.

It is ``Baseline.judge`` for a complete row on its own. A row with a missing cell scores infinity.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from eigenlens.export.graph import Node
from eigenlens.export.recipe import preprocessing, step_stages
from eigenlens.export.stages import Formula, NotExportableError, Stage, through
from eigenlens.monitor.baseline import Baseline
from eigenlens.monitor.mixture import Mode, is_shortlisted
from eigenlens.stats.distances import SPE, T2
from eigenlens.stats.recipe import Recipe

_ONE_AT_A_TIME = 'it depends on earlier rows; fit with row_order="shuffled" (--row-order shuffled)'


def score_stages(fits: Sequence[tuple[Recipe, Baseline]], width: int) -> list[Stage]:
    """The least score under these baselines, on the scale of the first."""
    for _, baseline in fits:
        _require_exportable(baseline)
    recipe, first = fits[0]
    if (extra := next(_beyond_a_distance(fits), None)) is None:

        def envelope() -> dict[str, Any]:
            precision = first.covariance.shrunk.precision.matrix
            return {
                "location_": np.zeros(width),
                "precision_": precision,
                "offset_": -first.rule.limit,
            }

        distance = Formula("", lambda x: _readable(_charts(first, x), x).flat(), envelope)
        return [*preprocessing(recipe, width), distance]

    def score(rows: Node) -> Node:
        each = (_score(own, x, rows, width) * (first.rule.limit / x.rule.limit) for own, x in fits)
        return _least(each).flat()

    return [Formula(f"a monitor with {extra}", score)]


def _require_exportable(baseline: Baseline) -> None:
    states = {
        "lags": (baseline.rule.lags, "it depends on earlier rows; fit without them"),
        "a run rule": (baseline.rule.run > 1, "it depends on earlier rows; fit without it"),
        "drift": (baseline.drift, _ONE_AT_A_TIME),
        "smoothing": (baseline.smoothing, _ONE_AT_A_TIME),
        "sides": (
            baseline.sides is not None,
            "each row needs a solve of its own; fit without them",
        ),
        "many wide modes": (
            is_shortlisted(baseline.covariance.width, len(baseline.modes)),
            "each row chooses which to compare; fit with modes=2 (--modes 2) or fewer",
        ),
    }
    for name, (present, reason) in states.items():
        if present:
            raise NotExportableError(f"a monitor with {name} cannot be exported: {reason}")


def _beyond_a_distance(fits: Sequence[tuple[Recipe, Baseline]]) -> Iterator[str]:
    """What makes the score more than one Mahalanobis distance."""
    recipe, first = fits[0]
    parts = {
        "updates": len(fits) > 1,
        "modes": first.modes,
        "limits on the tails of single columns": first.fences is not None,
        "constant columns": recipe.columns.constant.any(),
        f'statistic="{first.rule.statistic}"': first.rule.statistic != "combined",
    }
    return (name for name, present in parts.items() if present)


def _score(recipe: Recipe, baseline: Baseline, rows: Node, width: int) -> Node:
    prepared, constant = through(preprocessing(recipe, width), rows), recipe.columns.constant
    levels = prepared.columns(np.flatnonzero(~constant))
    score, rule = _charts(baseline, levels), baseline.rule
    if baseline.fences is not None:
        for beyond in (levels < -baseline.fences[0], levels > baseline.fences[1]):
            score += beyond.where(rule.limit, 0).total()
    if (watched := np.flatnonzero(constant[recipe.kept])).size:
        level = recipe.columns.center[recipe.kept][watched]
        moved = through(step_stages(recipe, width), rows).columns(watched) - level
        # The rows may come as float32.
        tolerances = rule.tolerances(recipe, 4)[~recipe.dropped(width)[constant]]
        score += (moved.apply("Abs") > tolerances).where(rule.change_score, 0).total()
    return _readable(score, prepared)


def _readable(score: Node, levels: Node) -> Node:
    return (levels * 0).total().apply("IsNaN").where(np.inf, score)


def _charts(baseline: Baseline, levels: Node) -> Node:
    rule, own = baseline.rule, baseline.covariance
    if rule.statistic == "combined":
        return _least(_distance(mode, levels) for mode in baseline.mixture)
    t2, spe = (_weighted(levels, own.components, own.weights[which]) for which in (T2, SPE))
    if rule.statistic == "either":
        return (t2 / rule.t2_limit).apply("Max", spe / rule.spe_limit)
    return t2 if rule.statistic == "t2" else spe


def _least(scores: Iterable[Node]) -> Node:
    return reduce(lambda least, other: least.apply("Min", other), scores)


def _distance(mode: Mode, levels: Node) -> Node:
    weights = np.append(1 / mode.variances, 1 / mode.noise if mode.noise else 0)
    return _weighted(levels - mode.center, mode.components, weights)


def _weighted(rows: Node, components: Any, weights: Any) -> Node:
    """The squared scores, and last the squared residual, times their weights."""
    scores = rows @ components.T
    total = (scores * scores) @ weights[:-1, None]
    if len(components) == components.shape[1]:
        return total
    return total + (rows - scores @ components).squares() * weights[-1]
