"""How the rows of a source depend on each other: as the user says, or as they show."""

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array, Data
from eigenlens.core.wording import counted
from eigenlens.frames.join import join_sheet
from eigenlens.sources import tiles
from eigenlens.sources.learning import learn_steps
from eigenlens.sources.source import Source
from eigenlens.sources.stamps import is_dated
from eigenlens.stats.autocorrelation import middle_stretch
from eigenlens.stats.dependence import (
    MOST_SEARCHED_ROWS,
    Dependence,
    find_replicates,
    one_row_each,
    searched_columns,
    series_lag,
)


def row_dependence(source: Source, groups: Data | None = None, dated: bool = False) -> Dependence:
    """The given ``groups``; otherwise replicates, or else a time order, if the rows show them.

    ``dated`` says that the rows are known to be in time order, as time stamps for IDs do.
    """
    if isinstance(groups, Dependence):
        return groups
    if groups is not None:
        return Dependence(group_codes(groups, source), given=True)
    source = learn_steps(source)
    if (replicates := replicate_codes(source)) is not None:
        return Dependence(replicates)
    cells = _cells(source, middle_stretch(source.shape))
    return Dependence(lag=series_lag(cells, dated or has_dated_rows(source)))


def has_dated_rows(source: Source) -> bool:
    """Whether the IDs are time stamps in order, in the stretch that a lag is read from."""
    return source.index is not None and is_dated(source.index[middle_stretch(source.shape)])


def replicate_codes(source: Source) -> Array | None:
    """A code per row that near-duplicates share. Only a table in memory is searched."""
    if not source.resident or source.shape[0] > MOST_SEARCHED_ROWS:
        return None
    cells = _cells(source, slice(0, source.shape[0]))
    groups = find_replicates(cells)
    # A slow sensor repeats its readings too, and then the series is what matters.
    return None if groups is None or series_lag(cells[one_row_each(groups)]) else groups


def group_codes(groups: Data, source: Source) -> Array:
    """A code per row, from a label per row. A series is joined by index."""
    frame = join_sheet(groups, source.index, source.shape[0], "groups").frame
    if frame.shape[1] != 1:
        raise InputError(f"groups has {frame.shape[1]} columns; give one label per row")
    codes = np.asarray(frame.iloc[:, 0].factorize()[0])
    if (codes < 0).any():
        raise InputError(
            f"groups has no label for {counted(int((codes < 0).sum()), 'row')} "
            f'(first "{source.row_label(int(codes.argmin()))}"); label every row'
        )
    return codes


def _cells(source: Source, rows: slice) -> Array:
    """Some columns of these rows, after the recipe's steps. A bad cell is left for the fit."""
    step = source.product_tile_size() if source.resident else rows.stop - rows.start
    spans, columns = tiles.spans(rows.stop, step, rows.start), searched_columns(source.width)
    with np.errstate(all="ignore"):
        parts = [tiles.dense(source.apply_steps(source.read(x))[:, columns]) for x in spans]
    return np.vstack(parts, dtype=float)
