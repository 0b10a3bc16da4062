"""Giving each sample a row, where a file has a column for each, or a row for each of its values."""

from dataclasses import replace
from itertools import takewhile

import numpy as np
import pandas as pd

from eigenlens.core.errors import InputError
from eigenlens.core.memory import require_memory
from eigenlens.core.typing import Array
from eigenlens.core.wording import counted, first_few, listed, quoted
from eigenlens.frames.lookup import locate
from eigenlens.frames.options import Options
from eigenlens.frames.table import Table, as_ids, has_ids, is_sparse, matrix_frame
from eigenlens.frames.vocabulary import TRAIT_NAME

# Counts are small below this many for each sample.
_SMALL_COUNT = 10
# Among fewer features than this, an age or a weight is one of them.
_MANY_FEATURES = 50


def transpose(table: Table, options: Options) -> Table:
    """Rows become features and their labels annotations; columns become samples."""
    if len(table.values) >= _MANY_FEATURES and not (options.header_rows or options.features):
        table = _with_traits_annotated(table)
    values, named = table.values, has_ids(table.values.index)
    features = values.index.astype(str) if named else pd.Index([f"V{row}" for row in values.index])
    samples = values.columns.rename("sample")
    if not table.has_header and samples.str.isdecimal().all():
        samples = samples.astype(int).rename("row")
    matrix = values.sparse.to_coo() if is_sparse(values) else values.to_numpy()
    repeats = [] if is_sparse(values) or values.empty else _repeated_features(matrix, features)
    return Table(
        matrix_frame(matrix.T, samples, features),
        table.annotations.set_axis(samples),
        (*table.notes, "Turned, so that the file's columns are the rows.", *repeats),
        table.name,
        table.labels.set_axis(features),
        named,
    )


def _with_traits_annotated(table: Table) -> Table:
    """First rows such as Age and BMI describe the samples, as the header's rows do."""
    names = [*takewhile(TRAIT_NAME.fullmatch, map(str, table.values.index))]
    if not names or is_sparse(table.values):
        return table
    facts = pd.concat([table.annotations, table.values.iloc[: len(names)].T], axis=1)
    table = replace(table, annotations=facts).with_rows(np.arange(len(table.values)) >= len(names))
    return table.noting(f"Taken to describe the samples: {listed(names)}; see --header-rows.")


def _repeated_features(matrix: Array, names: pd.Index) -> list[str]:
    """A note on features with equal values, as one peak under two names has."""
    # Small counts agree by chance, unless all of a feature's values differ.
    steps = np.count_nonzero(np.diff(np.sort(matrix, axis=1), axis=1) > 0, axis=1)
    small = np.fmax.reduce(np.abs(matrix), axis=1) < matrix.shape[1] * _SMALL_COUNT
    counts = small & (matrix == np.rint(matrix)).all(axis=1)
    seen: dict[int, int] = {}
    pairs = []
    for place in np.flatnonzero(steps >= np.where(counts, max(matrix.shape[1] - 1, 1), 1)).tolist():
        if (first := seen.setdefault(hash(matrix[place].tobytes()), place)) != place:
            pairs.append(f'"{names[place]}" repeats "{names[first]}"')
    note = f"Duplicate features, which count twice: {first_few(pairs)}; --exclude leaves one out."
    return [note] if pairs else []


def long_options(options: Options) -> Options:
    """The options for reading a long table, in which the value is the only measurement."""
    *keys, value = _pivot_names(options)
    options = replace(options, no_id=True, id=None, columns=(), features=())
    return replace(options, label=(*options.label, *keys), numeric=(value,))


def pivot(table: Table, options: Options) -> Table:
    """Samples and variables keep the order in which they first appear."""
    places = (locate(name, table.header, "--pivot") for name in _pivot_names(options))
    *keys, variable, value = (table.header[place] for place in places)
    long = pd.concat([table.labels, table.values], axis=1)
    if gone := [name for name in (*keys, variable, value) if name not in long]:
        raise InputError(f"--pivot needs {listed(gone)}, which another flag leaves out")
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
    matrix[rows[~repeats], columns[~repeats]] = long[value].to_numpy()[~repeats]
    labels = _constant_within(long.drop(columns=[variable, value]), rows)
    annotations = _constant_within(long.drop(columns=[variable, value, *labels]), columns)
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


def _pivot_names(options: Options) -> list[str]:
    names = [name.strip() for name in str(options.pivot).split(",")]
    if len(set(names)) < max(len(names), 3):
        raise InputError(f'--pivot is "{options.pivot}"; name columns as in sample,variable,value')
    return names


def _constant_within(long: pd.DataFrame, groups: Array) -> pd.DataFrame:
    grouped = long.groupby(groups)
    return grouped.first().loc[:, (grouped.nunique(dropna=False) == 1).all()]
