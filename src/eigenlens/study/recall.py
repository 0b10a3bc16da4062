"""How many of each row's nearest neighbours are still its nearest after a reduction."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from eigenlens.core.errors import InputError
from eigenlens.core.parameters import check_float, check_int
from eigenlens.core.typing import Array, Data
from eigenlens.models.pca import PCA
from eigenlens.sources import tiles
from eigenlens.sources.open import open_source
from eigenlens.sources.sampling import random_positions, take
from eigenlens.stats.recipe import Recipe

NEIGHBOURS = 10
# The search is among this many rows, or as many as have this many cells. A fifth of them, up to a
# number that gives the recall to about 0.005, are the queries.
_MOST_ROWS, _MOST_CELLS, _QUERY_SHARE, _MOST_QUERIES = 10_000, 10**7, 5, 400
# The curve has a point at these shares of the columns.
_SHARES = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 3, 1 / 2, 2 / 3, 5 / 6, 1)
# A count reaches a recall if its one-sided 95% confidence limit does.
_ERRORS = 1.645
_TIE_ROUNDINGS = 16
# Unit vectors stored in bfloat16 are this far from length 1. Fewer columns are directions.
_LENGTH_ERROR, _FEWEST_COLUMNS, _CHECKED_ROWS = 0.01, 16, 256


@dataclass(frozen=True, eq=False)
class NeighbourRecall:
    """The recall of a search in the leading components, against one in all columns.

    Attributes
    ----------
    curve : frame
        By count of components: the ``recall``, its standard ``error``, and the ``bytes`` of a row.
    k : int or None
        The fewest components that reach the recall asked for; None if even all do not.
    metric : "cosine" or "euclidean"
    n_rows, n_queries, n_neighbours : int
    """

    curve: pd.DataFrame
    k: int | None
    metric: str
    n_rows: int
    n_queries: int
    n_neighbours: int


def neighbour_recall(
    X: Data,
    recall: float = 0.95,
    preprocess: str | None = None,
    *,
    n_components: int | None = None,
    n_neighbours: int = NEIGHBOURS,
) -> NeighbourRecall:
    """Measure the recall of nearest neighbours against the number of components.

    Vectors of unit length are compared by cosine, and others by Euclidean distance, in their own
    units. The queries take no part in the fit. At most 10,000 rows are searched, and the
    recall in a larger collection can differ by a few points.

    Parameters
    ----------
    X : array, sparse matrix, frame or scanned table of shape (n, p)
    recall : float
        The recall that ``k`` must reach, with 95% confidence.
    preprocess : str, optional
        The recipe. By default ``"uncentered"`` for unit vectors, else ``"center"``.
    n_components : int, optional
        A further count to measure.
    n_neighbours : int

    Returns
    -------
    NeighbourRecall

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_digits
    >>> found = el.neighbour_recall(load_digits().data, 0.9)
    >>> 20 < found.k < 30, float(found.curve["recall"].iloc[-1])
    (True, 1.0)
    """
    recall, count = check_float("recall", recall, 0, 1), check_int("n_neighbours", n_neighbours)
    source = open_source(X, Recipe()).with_rows_counted()
    size = max(min(_MOST_ROWS, _MOST_CELLS // source.width), _MOST_QUERIES)
    rows = tiles.dense(take(source, random_positions(source.shape[0], size)))
    rows = rows.astype(source.precision, copy=False)
    if not np.isfinite(rows).all():
        raise InputError("neighbours need complete rows; fill or drop the missing cells")
    if len(rows) < (fewest := max(2 * count, 2 * _QUERY_SHARE)):
        raise InputError(f"measuring recall needs {fewest} rows, and there are {len(rows)}")
    rows, cosine = np.random.default_rng(0).permutation(rows), are_unit_vectors(rows)
    held = min(len(rows) // _QUERY_SHARE, _MOST_QUERIES)
    model = PCA(preprocess=preprocess or ("uncentered" if cosine else "center"))
    scores = model.set_output(transform="default").fit(rows[held:]).transform(rows)
    true = _closeness(rows if cosine else rows - rows.mean(axis=0), held, cosine)
    # A row that ties with the last neighbour, as a copy of it does, is as good as that one.
    bar = np.partition(true, -count, axis=1)[:, [-count]]
    rounding = np.finfo(true.dtype).eps * np.abs(true).max(axis=1, keepdims=True)
    near = true >= bar - _TIE_ROUNDINGS * rounding
    del true

    @cache
    def measured(k: int) -> tuple[float, float]:
        found = np.argpartition(_closeness(scores[:, :k], held, cosine), -count, axis=1)
        shares = np.take_along_axis(near, found[:, -count:], axis=1).mean(axis=1)
        return float(shares.mean()), float(shares.std(ddof=1) / np.sqrt(held))

    def reaches(k: int) -> bool:
        return measured(k)[0] - _ERRORS * measured(k)[1] >= recall

    most = scores.shape[1]
    counts = sorted({max(round(share * most), 1) for share in _SHARES})
    high = next(filter(reaches, counts), None)
    if high:
        low = max((k for k in counts if k < high), default=0)
        high = bisect_left(range(high), True, low + 1, key=reaches)
    counts = sorted({*counts, high or most, min(n_components or most, most)})
    curve = pd.DataFrame(map(measured, counts), pd.Index(counts, name="k"), ["recall", "error"])
    curve["bytes"] = curve.index * source.precision.itemsize
    metric = "cosine" if cosine else "euclidean"
    return NeighbourRecall(curve, high, metric, len(rows) - held, held, count)


def are_unit_vectors(X: Data) -> bool:
    """Whether the rows have length 1, as embeddings do. A few may be zero or missing."""
    source = open_source(X, Recipe())
    if source.width < _FEWEST_COLUMNS:
        return False
    rows = tiles.dense(source.guess_rows(_CHECKED_ROWS)).astype(float)
    with np.errstate(all="ignore"):
        lengths = np.linalg.norm(rows, axis=1)
    # Rows of a single 1 are categories.
    unit = (np.abs(lengths - 1) <= _LENGTH_ERROR) & (np.count_nonzero(rows, axis=1) > 1)
    return bool(unit.mean() > 0.5 and (unit | ~(lengths > 0)).all())


def _closeness(rows: Array, held: int, cosine: bool) -> Array:
    """Of the first ``held`` rows to each of the others. Only its order within a row has meaning."""
    queries, others = rows[:held], rows[held:]
    squares = np.vecdot(others, others)
    if cosine:
        return queries @ (others / np.sqrt(np.where(squares > 0, squares, 1))[:, None]).T
    closeness: Array = queries @ others.T
    closeness -= squares / 2
    return closeness
