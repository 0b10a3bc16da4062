"""Whether aligning helped a classifier: one sentence, and the accuracies that it rests on."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from eigenlens.adapt.pair import learn_together, open_pair
from eigenlens.commands.domains.findings import LEVEL
from eigenlens.commands.domains.labels import Classes
from eigenlens.core.typing import Array, Data
from eigenlens.core.wording import counted
from eigenlens.report.content import Finding, Grid
from eigenlens.sources.sampling import random_positions
from eigenlens.stats.recipe import Recipe

# The classifiers are trained and tested on at most this many rows.
_MOST_ROWS = 4000
_NEIGHBOURS = 5
# A gain that is surely below this is no help.
_SMALL_GAIN = 0.02
_NOTHING = "nothing"


@dataclass(frozen=True, eq=False)
class Verdict:
    """``answer`` is "helped", "did not help" or "cannot tell"."""

    answer: str
    finding: Finding
    accuracies: dict[str, dict[str, float]] | None = None
    grid: Grid | None = None


def judge(
    source: Data,
    target: Data,
    classes: Classes,
    choices: Mapping[str, Any],
    method: str,
    fitted: Any,
) -> Verdict:
    """Compare the ``fitted`` aligner of ``method``, and the other ``choices``, with doing nothing.

    No aligner sees the target's classes, so every labelled target row can be a test row.
    """
    still = getattr(fitted, "extent_", None) == _NOTHING
    unmoved = "Aligning did not help: the evidence supported no move, so the rows are unchanged."
    if classes.source is None or classes.target is None or classes.target.max() < 0:
        if still:
            return Verdict("did not help", Finding("verdict", unmoved))
        lack = "a label of classes in both tables"
        if classes.name:
            lack = f'"{classes.name}" on some target rows, with the source\'s classes'
        text = f"Cannot tell whether aligning helps a classifier: that takes {lack}."
        return Verdict("cannot tell", Finding("verdict", text))
    train, test = _labelled(classes.source), _labelled(classes.target)
    complete = classes.source if classes.source.min() >= 0 else None
    source, target = _in_shared_units(source, target, fitted.preprocess)
    right = {}
    for name, aligner in {_NOTHING: None, **choices, method: fitted}.items():
        if aligner is not None:
            scaling = Recipe.parse(aligner.preprocess).scaling
            aligner = clone(aligner).set_params(preprocess=scaling)
            aligner.fit(source, complete, target=target)
        predicted = _predictions(aligner, source[train], classes.source[train], target[test])
        right[name] = predicted == classes.target[test]
    units = np.arange(len(test)) if classes.groups is None else classes.groups[test]
    answer, finding = _sentence(right, method, units)
    if still:
        answer, finding = "did not help", Finding("verdict", unmoved, value=0.0)
    scores = {name: hits.mean(axis=1).tolist() for name, hits in right.items()}
    columns = ["Linear", "Neighbours"]
    grid = Grid(
        ["Method", *columns],
        [(f"{name} (written)" if name == method else name, *x) for name, x in scores.items()],
        f'Accuracy for "{classes.name}" on {counted(len(test), "target row")}, of a logistic '
        f"regression and of {_NEIGHBOURS} nearest neighbours trained on the source",
        dict.fromkeys(columns, ".1%"),
    )
    accuracies = {name: {"linear": x[0], "neighbours": x[1]} for name, x in scores.items()}
    return Verdict(answer, finding, accuracies, grid)


def _in_shared_units(source: Data, target: Data, preprocess: str) -> list[Array]:
    """Both tables after one recipe, at a variance of 1 a column on average."""
    pair = open_pair(source, target, Recipe.parse(preprocess))
    recipe = learn_together(*pair)
    unit = np.sqrt(recipe.columns.variances.mean()) or 1
    return [domain.with_(recipe=recipe).preprocessed() / unit for domain in pair]


def _labelled(codes: Array) -> Array:
    known = np.flatnonzero(codes >= 0)
    return known[random_positions(len(known), _MOST_ROWS)]


def _predictions(aligner: Any, source: Array, labels: Array, target: Array) -> Array:
    """Of shape (classifiers, target rows)."""
    rows, tested = source, target
    if aligner is not None:
        rows, tested = aligner.transform(source), np.asarray(aligner.transform_target(target))
    classifiers = LogisticRegression(), KNeighborsClassifier(min(_NEIGHBOURS, len(rows)))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return np.array([x.fit(rows, labels).predict(tested) for x in classifiers])


def _interval(gains: Array, units: Array) -> tuple[float, float]:
    """A t interval for the mean gain, with errors clustered by unit.

    A little variance is added, or a few rows that agree would make it too narrow.
    """
    codes = np.unique(units, return_inverse=True)[1]
    sums = np.bincount(codes, gains - gains.mean())
    if len(sums) < 2:
        return -1.0, 1.0
    error = np.sqrt(sums @ sums + (len(gains) / len(sums)) ** 2 / 2) / len(gains)
    margin = stats.t.isf(LEVEL / 2, len(sums) - 1) * error
    return float(gains.mean() - margin), float(gains.mean() + margin)


def _sentence(right: Mapping[str, Array], method: str, units: Array) -> tuple[str, Finding]:
    hits = {name: each.mean(axis=0) for name, each in right.items()}
    before, after = hits[_NOTHING].mean(), hits[method].mean()
    low, high = _interval(hits[method] - hits[_NOTHING], units)
    answer, start = "cannot tell", "Cannot tell whether aligning helped"
    if low > 0 or high < _SMALL_GAIN:
        answer = "helped" if low > 0 else "did not help"
        start = f"Aligning {answer}"
    text = (
        f"{start}: on {counted(len(units), 'labelled target row')}, accuracy goes from "
        f"{before:.1%} to {after:.1%} (95% interval of the change {100 * low:+.1f} to "
        f"{100 * high:+.1f} points)"
    )
    best, advice = max(hits, key=lambda name: hits[name].mean()), {}
    if best != _NOTHING and _interval(hits[best] - hits[method], units)[0] > 0:
        text += f", and --method {best} reaches {hits[best].mean():.1%}"
        advice = {"method": best}
    level: Any = "caution" if high < 0 else "info"
    return answer, Finding("verdict", f"{text}.", level, float(after - before), advice)
