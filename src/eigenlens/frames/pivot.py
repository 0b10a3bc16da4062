"""``--pivot``: from a row for each sample and variable to a row for each sample."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from eigenlens.core.errors import InputError
from eigenlens.core.memory import require_memory
from eigenlens.core.wording import counted, listed, quoted
from eigenlens.frames.lookup import find_all
from eigenlens.frames.options import Options
from eigenlens.frames.selection import as_ids
from eigenlens.frames.table import Table, matrix_frame


def long_options(options: Options) -> Options:
    """The options for reading the long table, in which the value is the only measurement."""
    *keys, value = _names(options)
    return replace(
        options,
        no_id=True,
        id=None,
        label=(*options.label, *keys),
        numeric=(value,),
        columns=(),
        features=(),
    )


def pivot(table: Table, options: Options) -> Table:
    """Samples and variables keep the order in which they first appear."""
    places = (min(find_all([name], table.header, "--pivot")) for name in _names(options))
    *keys, variable, value = (table.header[place] for place in places)
    if gone := [x for x in (*keys, variable) if x not in table.labels] + [value] * (
        value not in table.values
    ):
        raise InputError(f"--pivot needs {listed(gone)}, which another flag leaves out")
    others = table.values.drop(columns=value)
    long = pd.concat([table.labels, others], axis=1)
    if blank := [name for name in (*keys, variable) if long[name].isna().any()]:
        raise InputError(
            f"some rows have no {quoted(blank[0])}, so --pivot cannot place them; leave them out "
            f'with --where "{blank[0]}!="'
        )
    rows = long.groupby(keys, sort=False, observed=True).ngroup().to_numpy()
    columns, names = pd.factorize(long[variable])
    repeats = pd.Index(rows * len(names) + columns).duplicated()
    if repeats.any() and options.duplicates != "first":
        raise InputError(
            f"{listed(long[[*keys, variable]][repeats].iloc[0])} has more than one value; name "
            "more columns in --pivot, choose rows with --where, or pass --duplicates first"
        )
    shape = (rows.max() + 1, len(names))
    require_memory(8 * shape[0] * shape[1], "the pivoted table", "check the order of --pivot")
    matrix = np.full(shape, np.nan)
    matrix[rows[~repeats], columns[~repeats]] = table.values[value].to_numpy()[~repeats]
    labels = _constant_within(long, rows, [variable])
    annotations = _constant_within(long, columns, [variable, *labels])
    parts = zip(*(as_ids(labels[key]) for key in keys), strict=True)
    ids, names = pd.Index([*map(" ".join, parts)], name=" ".join(keys)), as_ids(names)
    note = f"Pivoted {counted(len(long), 'row')}, with a column for each {quoted(variable)}."
    return Table(
        matrix_frame(matrix, ids, names),
        labels.drop(columns=keys if len(keys) == 1 else []).set_axis(ids),
        (*table.notes, note),
        table.name,
        annotations.set_axis(names),
    )


def _names(options: Options) -> list[str]:
    names = [name.strip() for name in str(options.pivot).split(",")]
    if len(set(names)) < max(len(names), 3):
        raise InputError(
            f'--pivot is "{options.pivot}"; name the columns as in sample,variable,value'
        )
    return names


def _constant_within(long: pd.DataFrame, groups: np.ndarray, but: Sequence[str]) -> pd.DataFrame:
    """A row for each group, with the columns that do not vary within any."""
    grouped = long.drop(columns=but).groupby(groups)
    return grouped.first().loc[:, (grouped.nunique(dropna=False) == 1).all()]
