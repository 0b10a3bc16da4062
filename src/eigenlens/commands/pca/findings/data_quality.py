"""Findings on what in the table may mislead, and on what would then serve."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from eigenlens.commands.pca.findings.trials import Trials
from eigenlens.commands.pca.studies import Studies
from eigenlens.core.typing import Array
from eigenlens.core.wording import MOST_NAMED, counted, listed, quoted, shell_word
from eigenlens.report.content import Finding
from eigenlens.study.data_kind import data_kind
from eigenlens.study.departures import Departures, far_rows, find_departures
from eigenlens.study.outliers import outlying_cell

# A cell with this share of its variable's variance leaves that variable's loadings meaningless.
_SWAMPS = 0.8


def data_quality_findings(trials: Trials) -> Iterator[Finding]:
    """Outlying cells and rows, spikes and curves. Rows that change a component get one caution."""
    studies = trials.studies
    departures = find_departures(studies.model, studies.table.values, studies.reading.scores)
    if outlying := _outliers(trials, departures):
        yield outlying
    yield from _unusual_rows(studies)
    if (share := departures.spike_share) is not None:
        text = (
            f"About {share:.1%} of the cells are spikes, far from what the leading components "
            "predict and scattered over samples and variables. --method robust separates them "
            "from the pattern."
        )
        yield Finding("try_robust", text, "caution", share, {"method": "robust"})
    if curve := departures.curve:
        shape = "curve in PC1 and PC2" if curve.axes == 2 else "curve or sheet in PC1 to PC3"
        text = f"The samples lie along a bent {shape}, which straight components cannot follow."
        advice = {} if studies.n_missing.any() else {"method": "kernel"}
        if advice:
            text += " --method kernel or --method autoencoder may describe them with fewer."
        yield Finding("try_nonlinear", text, value=curve.thinness, advice=advice)


def _outliers(trials: Trials, departures: Departures) -> Finding | None:
    studies, far = trials.studies, departures.far_rows
    values = studies.table.values
    observed = studies.model.n_samples_ - studies.n_missing.to_numpy()
    if cell := outlying_cell(studies.reading.fit, values, observed):
        column = values.iloc[:, cell.column].astype(float)
        topic, rows, value = "gross_value", np.array([cell.row]), min(cell.share, 1)
        text = (
            f"Row {quoted(values.index[cell.row])} has {column.iloc[cell.row]:.7g} in "
            f"{quoted(values.columns[cell.column])}, whose median is {column.median():.7g}: that "
            f"one cell is {value:.0%} of the variable's variance."
        )
        if cell.other_columns:
            text += f" The same holds in {counted(cell.other_columns, 'other variable')}."
    elif far and far.component < max(studies.read, 2):
        topic, rows, value = "try_resistant", far.rows, far.share
        text = (
            f"{value:.0%} of the variance of PC{far.component + 1} comes from "
            f"{counted(len(rows), 'outlying sample')} ({listed(values.index[rows])})."
        )
    elif carried := _carried_component(studies):
        topic, (rows, value, text) = "carried_component", carried
    else:
        return None
    if recipe := _taming_log(trials, rows):
        text += f" The values are skewed; with --preprocess {recipe} no few samples dominate."
        return Finding("skewed", text, "caution", value, {"preprocess": recipe})
    swamps = topic == "gross_value" and value > _SWAMPS
    if not (swamps or trials.changed_without(rows)):
        return Finding(topic, f"{text} The components hardly depend on that.", value=value)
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
            more = far.rows.tolist() if far else []
        if not more:
            break
        rows = np.append(rows, trials.rows[kept][more])
    return rows


def _taming_log(trials: Trials, rows: Array) -> str | None:
    """A recipe with a logarithm, if the values are skewed without these rows too, and it mends."""
    kind, recipe = trials.kind, trials.studies.model.recipe_
    if recipe.steps or not kind.non_negative:
        return None
    if not data_kind(trials.cells[~np.isin(trials.rows, rows)]).skewed:
        return None
    logged = f"{'log' if kind.positive else 'log1p'}+{recipe.scaling}"
    scores = trials.scores(logged, max(trials.studies.read, 2))
    cells = np.log(trials.cells) if kind.positive else np.log1p(trials.cells)
    squares = np.square(cells - np.nanmean(cells, axis=0))
    one_cell = (np.nanmax(squares, axis=0) > np.nansum(squares, axis=0) / 2).any()
    return None if scores is None or one_cell or far_rows(scores) else logged


def _unusual_rows(studies: Studies) -> Iterator[Finding]:
    rows = studies.reading.unusual_rows
    if len(rows):
        share = len(rows) / len(studies.table.values)
        yield Finding(
            "unusual_rows",
            f"{counted(len(rows), 'sample')} ({share:.1%}) {'has' if len(rows) == 1 else 'have'} "
            f"an unusual score distance or residual: {listed(rows.index)}. "
            f"{'It' if len(rows) == 1 else 'The worst'} is at {rows['excess'].iloc[0]:.2f} times "
            "the limit.",
            value=len(rows),
        )


def _carried_component(studies: Studies) -> tuple[Array, float, str] | None:
    """The few rows that hold half of a component, the share of the first, and a sentence."""
    carriers = studies.reading.carriers.head(studies.read)
    for name, row in carriers[carriers["carried"].to_numpy(bool)].iterrows():
        sizes = studies.reading.scores[name].abs().to_numpy()
        rows = np.argsort(-sizes, kind="stable")[: row["rows_for_half"]]
        ids = listed(studies.table.values.index[rows])
        text = f"Half of the variance of {name} comes from {counted(len(rows), 'sample')} ({ids})."
        return rows, row["top_share"], text
    return None
