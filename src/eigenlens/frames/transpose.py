"""Transposing a table whose samples stand in columns."""

import numpy as np
import pandas as pd

from eigenlens.core.typing import Array
from eigenlens.core.wording import MOST_NAMED
from eigenlens.frames.table import Table, is_sparse, matrix_frame

# Counts are small below this many for each sample.
_SMALL_COUNT = 10


def transpose(table: Table) -> Table:
    """Rows become features and their labels annotations; columns become samples."""
    values = table.values
    named = values.index.dtype.kind not in "iu" or values.index.name not in (None, "row")
    features = values.index.astype(str) if named else pd.Index([f"V{row}" for row in values.index])
    samples = values.columns.rename("sample")
    if not table.has_header and samples.str.isdecimal().all():
        samples = samples.astype(int).rename("row")
    matrix = values.sparse.to_coo() if is_sparse(values) else values.to_numpy()
    result = Table(
        matrix_frame(matrix.T, samples, features),
        table.annotations.set_axis(samples),
        (*table.notes, "Turned, so that the file's columns are the rows."),
        table.name,
        table.labels.set_axis(features),
        named,
    )
    if is_sparse(values) or values.empty:
        return result
    return result.noting(*_repeated_features(matrix, features))


def _repeated_features(matrix: Array, names: pd.Index) -> list[str]:
    """A note on features with equal values, as one peak under two names has. They count twice."""
    observed: dict[int, int] = {}
    pairs = []
    # Small counts agree by chance, unless all of a feature's values differ.
    steps = np.count_nonzero(np.diff(np.sort(matrix, axis=1), axis=1) > 0, axis=1)
    small = np.fmax.reduce(np.abs(matrix), axis=1) < matrix.shape[1] * _SMALL_COUNT
    counts = small & (matrix == np.rint(matrix)).all(axis=1)
    varying = (steps > 0) & ~(counts & (steps < matrix.shape[1] - 1))
    for place in np.flatnonzero(varying).tolist():
        first = observed.setdefault(hash(matrix[place].tobytes()), place)
        if first != place and np.array_equal(matrix[first], matrix[place], equal_nan=True):
            pairs.append(f'"{names[place]}" repeats "{names[first]}"')
    if not pairs:
        return []
    more = f" and {len(pairs) - MOST_NAMED:,} more" if len(pairs) > MOST_NAMED else ""
    return [
        f"Duplicate features, which count twice: {', '.join(pairs[:MOST_NAMED])}{more}; "
        "--exclude leaves one out."
    ]
