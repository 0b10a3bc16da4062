"""Findings on what in the table may mislead, and on what would then serve."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eigenlens.commands.pca.findings.trials import Trials
from eigenlens.commands.pca.studies import Studies
from eigenlens.core.typing import Array
from eigenlens.core.wording import MOST_NAMED, counted, listed, quoted, shell_word
from eigenlens.report.content import Finding
from eigenlens.study.departures import Departures, far_rows, find_departures
from eigenlens.study.effects import unit_length
from eigenlens.study.outliers import outlying_cell

# A variable or a component means nothing once a cell or a few rows hold this share of it.
_SWAMPS = 0.8
# A column with a larger skewness than this has a long right tail.
_SKEWED = 2.0
# Among thousands of genes some always have an outlying cell. It cannot move a component while it
# weighs less than this share of one.
_SLIGHT = 0.05


class _Suspects(NamedTuple):
    """A few rows that hold this ``share`` of a variable or a component, and a sentence on that."""

    topic: str
    rows: Array
    share: float
    text: str
    slight: bool = False


def data_quality_findings(trials: Trials) -> Iterator[Finding]:
    """Outlying cells and rows, spikes and curves. Rows that change a component get one caution."""
    studies = trials.studies
    departures = find_departures(studies.model, studies.table.values, studies.reading.scores)
    judged = []
    for suspects in _suspects(studies, departures):
        judged.append(_judged(trials, suspects))
        if judged[-1].level == "caution":
            break
    if judged:  # A named cell says more than a share of a component.
        yield max(judged, key=lambda x: (x.level == "caution", x.topic == "gross_value", x.value))
    if count := len(unusual := studies.reading.unusual_rows):
        has, worst = ("has", "It") if count == 1 else ("have", "The worst")
        text = (
            f"{counted(count, 'sample')} ({count / len(studies.table.values):.1%}) {has} an "
            f"unusual score distance or residual: {listed(unusual.index)}. {worst} is at "
            f"{unusual['excess'].iloc[0]:.2f} times the limit."
        )
        yield Finding("unusual_rows", text, value=count)
    if (share := departures.spike_share) is not None:
        text = (
            f"About {share:.1%} of the cells are spikes, far from what the leading components "
            "predict and scattered over samples and variables. --method robust separates them "
            "from the pattern."
        )
        yield Finding("try_robust", text, "caution", share, {"method": "robust"})
    if departures.curve:
        axes, thinness = departures.curve
        shape = "curve in PC1 and PC2" if axes == 2 else "curve or sheet in PC1 to PC3"
        text = f"The samples lie along a bent {shape}, which straight components cannot follow."
        advice = {} if studies.n_missing.any() else {"method": "kernel"}
        if advice:
            text += " --method kernel or --method autoencoder may describe them with fewer."
        yield Finding("try_nonlinear", text, value=thinness, advice=advice)


def _suspects(studies: Studies, departures: Departures) -> Iterator[_Suspects]:
    model, values, reading = studies.model, studies.table.values, studies.reading
    observed = model.n_samples_ - studies.n_missing.to_numpy()
    if cell := outlying_cell(reading.fit, values, observed):
        column, share = values.iloc[:, cell.column].astype(float), min(cell.share, 1)
        text = (
            f"Row {quoted(values.index[cell.row])} has {column.iloc[cell.row]:.7g} in "
            f"{quoted(values.columns[cell.column])}, whose median is {column.median():.7g}: that "
            f"one cell is {share:.0%} of the variable's variance."
        )
        if cell.other_columns:
            text += f" The same holds in {counted(cell.other_columns, 'other variable')}."
        weight = share * model.recipe_.columns.variances[cell.column]
        slight = weight < _SLIGHT * model.explained_variance_[: max(studies.read, 2)][-1]
        yield _Suspects("gross_value", np.array([cell.row]), share, text, slight)
    far = [x for x in departures.far_rows if x.component < max(studies.read, 2)]
    for place, rows, share in far:
        who = f"{counted(len(rows), 'outlying sample')} ({listed(values.index[rows])})"
        text = f"{share:.0%} of the variance of PC{place + 1} comes from {who}."
        yield _Suspects("try_resistant", rows, share, text)
    carriers = reading.carriers.head(0 if far else studies.read)
    for name, row in carriers[carriers["carried"].to_numpy(bool)].head(1).iterrows():
        order = np.argsort(-reading.scores[name].abs().to_numpy(), kind="stable")
        rows = order[: row["rows_for_half"]]
        who = f"{counted(len(rows), 'sample')} ({listed(values.index[rows])})"
        text = f"Half of the variance of {name} comes from {who}."
        yield _Suspects("carried_component", rows, row["top_share"], text)


def _judged(trials: Trials, suspects: _Suspects) -> Finding:
    """A caution, with the step that mends it, if the components would change without the rows."""
    studies, values = trials.studies, trials.studies.table.values
    topic, rows, value, text, slight = suspects
    swamps = value > _SWAMPS and len(rows) <= MOST_NAMED and not slight
    if tamed := _taming_log(trials, rows):
        recipe, changed = tamed[0], swamps or trials.changed_in(tamed[1])
        text += f" The values are skewed; with --preprocess {recipe} no few samples dominate."
        text += "" if changed else " The components stay much the same."
        level: Any = "caution" if changed else "info"
        return Finding("skewed", text, level, value, {"preprocess": recipe})
    if slight or not (swamps or trials.changed_without(rows)):
        axes = "The axis of PC1 hardly depends" if studies.read == 1 else "The axes hardly depend"
        return Finding(topic, f"{text} {axes} on that.", value=value)
    if topic != "gross_value" and not studies.n_missing.any():
        text += " --method resistant fits the other samples and maps the outliers."
        return Finding(topic, text, "caution", value, {"method": "resistant"})
    if len(rows) > MOST_NAMED:
        return Finding(topic, f"{text} It says little about the others.", value=value)
    every = _with_masked_rows(trials, rows, topic == "gross_value")
    if len(every) > MOST_NAMED:
        text += " Check the source. Leaving rows out would only make others stand out."
        return Finding(topic, text, "caution", value)
    if len(masked := every[len(rows) :]):
        text += f" Next to stand out would be {listed(values.index[masked])}."
    ids = [str(name) for name in values.index[every]]
    flags = " ".join(f"--drop-row {shell_word(name)}" for name in ids)
    text += f" Check {'it, or leave it' if len(ids) == 1 else 'them, or leave them'} out: {flags}"
    return Finding(topic, text, "caution", value, {"drop_row": ids})


def _with_masked_rows(trials: Trials, rows: Array, by_cell: bool) -> Array:
    """These rows, then those that stand out in the same way once the earlier are left out."""
    studies = trials.studies
    count = max(studies.model.n_components_, 2)
    while len(rows) <= MOST_NAMED:
        kept = ~np.isin(trials.rows, rows)
        if (fit := trials.fit(studies.settings.recipe, count, kept)) is None:
            break
        if by_cell:
            cells = pd.DataFrame(trials.cells[kept])
            cell = outlying_cell(fit, cells, cells.count().to_numpy())
            more = [cell.row] if cell else []
        else:
            far = far_rows(fit.scores(fit.model.rank_))
            more = far[0].rows.tolist() if far else []
        if not more:
            break
        rows = np.append(rows, trials.rows[kept][more])
    return rows


def _taming_log(trials: Trials, rows: Array) -> tuple[str, Array] | None:
    """A logarithm's recipe and scores, if it mends, and the other rows are skewed too."""
    recipe = trials.studies.model.recipe_
    if recipe.steps or trials.lowest < 0:
        return None
    worst = np.isin(trials.rows, rows[:MOST_NAMED])  # More than these are a tail themselves.
    others = trials.cells[~worst]
    others = unit_length(np.nan_to_num(others - np.nanmean(others, axis=0)).T)
    if (others**3).sum(axis=1).max() * np.sqrt(others.shape[1]) <= _SKEWED:
        return None
    log = np.log if trials.lowest else np.log1p
    logged, cells = f"{log.__name__}+{recipe.scaling}", log(trials.cells)
    scores = trials.scores(logged, trials.studies.read + 1)
    squares = np.square(cells - np.nanmean(cells, axis=0))
    one_cell = (squares[worst] > np.nansum(squares, axis=0) / 2).any()
    if scores is None or one_cell or far_rows(scores[:, : max(trials.studies.read, 2)]):
        return None
    return logged, scores
