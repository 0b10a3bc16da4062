"""Findings on what in the table may mislead, and on which variant of PCA would then serve."""

from collections.abc import Iterator

import pandas as pd

from eigenlens.commands.pca.studies import Studies
from eigenlens.core.wording import counted, listed, quoted
from eigenlens.frames.vocabulary import names_a_subject
from eigenlens.report.content import Finding
from eigenlens.study.departures import Departures, find_departures
from eigenlens.study.outliers import outlying_cell

_MOST_CARRIED = 2


def data_quality_findings(studies: Studies) -> Iterator[Finding]:
    """Repeated subjects, outlying cells and rows, and curves."""
    if studies.settings.groups is None:
        yield from _repeated_rows(studies.table.labels)
    yield from _outlying_cell(studies)
    yield from _unusual_rows(studies)
    departures = find_departures(studies.model, studies.table.values, studies.reading.scores)
    if departures.far_rows is None:
        yield from _carried_components(studies)
    yield from suggestions(departures, studies.table.values.index)


def suggestions(departures: Departures, ids: pd.Index) -> Iterator[Finding]:
    """A better method for each way in which the rows depart from a linear Gaussian pattern."""
    if far := departures.far_rows:
        text = (
            f"{far.share:.0%} of PC{far.component + 1} comes from "
            f"{counted(len(far.rows), 'far row')} ({listed(ids[far.rows])}). "
            "--method resistant fits the other rows and maps the outliers."
        )
        yield Finding("try_resistant", text, "caution", far.share)
    if (share := departures.spike_share) is not None:
        text = (
            f"About {share:.1%} of the cells are spikes, far from what the leading components "
            "predict and scattered over rows and columns. --method robust separates them from the "
            "pattern."
        )
        yield Finding("try_robust", text, "caution", share)
    if curve := departures.curve:
        shape = "curve in PC1 and PC2" if curve.axes == 2 else "curve or sheet in PC1 to PC3"
        text = (
            f"The rows lie along a bent {shape}, which straight components cannot follow. "
            "--method kernel or --method autoencoder may describe them with fewer."
        )
        yield Finding("try_nonlinear", text, value=curve.thinness)


def _outlying_cell(studies: Studies) -> Iterator[Finding]:
    values = studies.table.values
    observed = studies.model.n_samples_ - studies.n_missing.to_numpy()
    cell = outlying_cell(studies.reading.fit, values, observed)
    if cell is None:
        return
    column = values.iloc[:, cell.column].astype(float)
    text = (
        f"Row {quoted(values.index[cell.row])} has {column.iloc[cell.row]:.6g} in "
        f"{quoted(values.columns[cell.column])}, whose median is {column.median():.6g}: that one "
        f"cell is {min(cell.share, 1):.0%} of the column's variance. Check it."
    )
    if cell.other_columns:
        text += f" The same holds in {counted(cell.other_columns, 'other column')}."
    yield Finding("gross_value", text, "caution", cell.share)


def _unusual_rows(studies: Studies) -> Iterator[Finding]:
    rows = studies.reading.unusual_rows
    if len(rows):
        share = len(rows) / len(studies.table.values)
        yield Finding(
            "unusual_rows",
            f"{counted(len(rows), 'row')} ({share:.1%}) {'lies' if len(rows) == 1 else 'lie'} "
            f"unusually far along or from the components: {listed(rows.index)}. The worst is at "
            f"{rows['excess'].iloc[0]:.2f} times the limit.",
            value=len(rows),
        )


def _carried_components(studies: Studies) -> Iterator[Finding]:
    carriers = studies.reading.carriers.head(studies.read)
    for name, row in carriers[carriers["carried"].to_numpy(bool)].head(_MOST_CARRIED).iterrows():
        yield Finding(
            "carried_component",
            f"Half of the variance of {name} comes from {counted(row['rows_for_half'], 'row')}, "
            f"{row['top_share']:.0%} from {listed([row['top_row']])} alone, so it says little "
            "about the others.",
            "caution",
            row["top_share"],
        )


def _repeated_rows(labels: pd.DataFrame) -> Iterator[Finding]:
    """A label that names subjects who have several rows each."""
    for name, cells in labels.items():
        if names_a_subject(name) and 1 < (count := cells.nunique()) <= cells.count() / 2:
            yield Finding(
                "repeated_rows",
                f"{quoted(name)} has only {count:,} different values, and rows were taken as "
                f"independent. If they are repeats, pass --groups {name}, or associations and "
                "intervals look surer than they are.",
                "caution",
                count,
            )
            return
