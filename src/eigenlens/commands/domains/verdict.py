"""Whether aligning helped a classifier: one sentence, and the accuracies that it rests on."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from eigenlens.adapt.aligner import ROWS_PER_CLASS
from eigenlens.adapt.pair import learn_together, open_pair
from eigenlens.commands.domains.findings import LEVEL
from eigenlens.commands.domains.page import GAP_GRIDS
from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array, Data
from eigenlens.core.wording import counted, listed
from eigenlens.frames.table import Table
from eigenlens.report.content import Finding, Grid, Report
from eigenlens.sources.sampling import random_positions
from eigenlens.stats.recipe import Recipe

# The classifiers are trained and tested on at most this many rows.
_MOST_ROWS = 4000
_NEIGHBOURS = 5
# A gain that is surely below this is no help.
_SMALL_GAIN = 0.02
_NOTHING = "nothing"


@dataclass(frozen=True, eq=False)
class Classes:
    """A code for each row of both tables: −1 where it has no class, or one the source lacks."""

    name: str | None = None
    source: Array | None = None
    target: Array | None = None
    groups: Array | None = None
    notes: tuple[str, ...] = ()

    @property
    def complete(self) -> Array | None:
        """The source's codes, if every row has one."""
        return self.source if self.source is not None and self.source.min() >= 0 else None


def class_labels(source: Table, target: Table, name: str | None, groups: str | None) -> Classes:
    """The label ``name``. By default it is the source's only one that could name classes."""
    possible = [
        x
        for x, each in source.labels.items()
        if 2 <= each.nunique() <= each.count() / ROWS_PER_CLASS
    ]
    if name is None:
        possible = [x for x in possible if x != groups]
        possible = [x for x in possible if x in target.labels] or possible
        if len(possible) != 1:
            note = f"Any of {listed(possible)} could name the classes; choose one with --classes."
            return Classes(notes=(note,) if possible else ())
        name = possible[0]
    elif name == "none" and name not in source.labels:
        return Classes()
    elif name not in possible:
        raise InputError(
            f'--classes is "{name}", but it takes a label of the source with two or more classes '
            f"of several rows each ({listed(possible) or 'there is none'})"
        )
    codes, known = pd.factorize(_comparable(source.labels[name]))
    answers = known.get_indexer(_comparable(target.labels[name])) if name in target.labels else None
    notes = [f'"{name}" was taken for the classes; see --classes.']
    if blank := int((codes < 0).sum()):
        notes.append(f"The aligner did not use them, because {blank:,} source rows have none.")
    return Classes(name, codes, answers, group_codes(target, groups), tuple(notes))


def group_codes(table: Table, name: str | None) -> Array | None:
    """A code for each row, if the table has this label. A row without one stands alone."""
    if name not in table.labels:
        return None
    codes, known = pd.factorize(table.labels[name])
    return np.where(codes < 0, len(known) + np.arange(len(codes)), codes)


def _comparable(column: pd.Series) -> pd.Series:
    """Blank cells turn whole numbers into floats, so 1, 1.0 and "1" are one class."""
    text = column.astype(object).map(str, na_action="ignore")
    numbers = pd.to_numeric(text, errors="coerce").astype(float)
    return text.where(numbers.isna(), numbers.map(repr))


def with_verdict(
    report: Report,
    source: Data,
    target: Data,
    classes: Classes,
    choices: Mapping[str, Any],
    method: str,
) -> Report:
    """Compare the fitted aligner of ``method``, and the other ``choices``, with doing nothing.

    No aligner sees the target's classes, so every labelled target row can be a test row.
    """
    lack = "a label of classes in both tables"
    if classes.name:
        lack = f'"{classes.name}" on some target rows, with the source\'s classes'
    text = f"Cannot tell whether aligning helps a classifier: that takes {lack}."
    answer, finding, accuracy = "cannot tell", Finding("verdict", text), None
    if classes.source is not None and classes.target is not None and classes.target.max() >= 0:
        train, test = (np.flatnonzero(x >= 0) for x in (classes.source, classes.target))
        train, test = (x[random_positions(len(x), _MOST_ROWS)] for x in (train, test))
        # All are judged after one recipe, at a variance of 1 a column on average.
        pair = open_pair(source, target, recipe := Recipe.parse(choices[method].preprocess))
        shared = learn_together(*pair)
        unit = np.sqrt(shared.columns.variances.mean()) or 1
        source, target = (x.with_(recipe=shared).preprocessed() / unit for x in pair)
        right = {}
        for name, choice in {_NOTHING: None, **choices}.items():
            rows, tested = source[train], target[test]
            if choice is not None:
                aligner = clone(choice).set_params(preprocess=recipe.scaling)
                aligner.fit(source, classes.complete, target=target)
                rows, tested = aligner.transform(rows), aligner.transform_target(tested)
            right[name] = _predictions(rows, classes.source[train], tested) == classes.target[test]
        answer, finding = _sentence(
            right, method, test if classes.groups is None else classes.groups[test]
        )
        scores = {name: hits.mean(axis=1).tolist() for name, hits in right.items()}
        accuracy = {name: {"linear": x[0], "neighbours": x[1]} for name, x in scores.items()}
        grid = Grid(
            ["Method", "Linear", "Neighbours"],
            [(f"{name} (written)" if name == method else name, *x) for name, x in scores.items()],
            f'Accuracy for "{classes.name}" on {counted(len(test), "target row")}, of a logistic '
            f"regression and of {_NEIGHBOURS} nearest neighbours trained on the source",
            {"Linear": ".1%", "Neighbours": ".1%"},
        )
        # The accuracies decide it, so other measures of the aligner are left out.
        kept = [x for x in report.findings if x.topic not in ("held_out", "classifier")]
        report = replace(report, findings=kept, grids=[grid, *report.grids[:GAP_GRIDS]])
    if getattr(choices[method], "extent_", None) == _NOTHING:
        text = "Aligning did not help: the evidence supported no move, so the rows are unchanged."
        answer, finding = "did not help", Finding("verdict", text, value=0.0)
    summary = {**report.summary, "verdict": answer, "accuracy": accuracy}
    return replace(report, summary=summary, findings=[finding, *report.findings])


def _predictions(rows: Array, labels: Array, tested: Array) -> Array:
    """Of shape (classifiers, tested rows). The classifiers are slow to load."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.neighbors import KNeighborsClassifier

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
    margin = stdtrit(len(sums) - 1, 1 - LEVEL / 2) * error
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
        f"{start}: on {counted(len(units), 'labelled target row')}, the classifiers' mean "
        f"accuracy goes from {before:.1%} to {after:.1%} (95% interval of the change "
        f"{100 * low:+.1f} to {100 * high:+.1f} points)"
    )
    best, advice = max(hits, key=lambda name: hits[name].mean()), {}
    if best != _NOTHING and _interval(hits[best] - hits[method], units)[0] > 0:
        text += f", and --method {best} reaches {hits[best].mean():.1%}"
        advice = {"method": best}
    level: Any = "caution" if high < 0 else "info"
    return answer, Finding("verdict", f"{text}.", level, float(after - before), advice)
