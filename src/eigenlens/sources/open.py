"""From whatever the user passed to a source."""

import numpy as np

from eigenlens.core.devices import to_host
from eigenlens.core.errors import InputError
from eigenlens.core.typing import Data
from eigenlens.core.wording import quoted
from eigenlens.frames.kinds import Scan, frame_names, is_anndata, is_dask
from eigenlens.sources.containers.batches import gathered, is_batches
from eigenlens.sources.containers.memory import check_shape, open_array, open_in_memory
from eigenlens.sources.containers.stored import is_stored, open_stored
from eigenlens.sources.source import Source
from eigenlens.stats.recipe import Recipe


def open_source(
    X: Data, recipe: Recipe, weights: Data | None = None, *, missing: bool = False
) -> Source:
    """See ``X`` through ``recipe``. Only shape and type are checked: no cell is read yet."""
    if type(X) is np.ndarray:  # A second view would add a fifth to the time for one row.
        source = open_array(X, recipe=recipe, missing=missing)
    else:
        source = container(X).with_(recipe=recipe, missing=missing)
    if source.counted and source.shape[0] == 0:
        raise InputError(f"the data has no rows (shape={source.shape}); pass at least one sample")
    if source.width == 0:
        raise InputError(
            f"the data has 0 feature(s) (shape={source.shape}) while a minimum of 1 is required; "
            "pass at least one numeric column"
        )
    if weights is not None:
        source = with_weights(source, weights)
        if source.weight <= 1 + source.shape[0] * np.finfo(float).eps:
            raise InputError(
                f"sample_weight sums to {source.weight:g}; weights are counts of rows, so they "
                "cannot all be zero and must sum to more than 1. Rescale them to sum to the row "
                "count"
            )
    return source


def container(X: Data) -> Source:
    """The source that suits ``X``, without a recipe."""
    if type(X) is np.ndarray:
        return open_array(X)
    if isinstance(X, Scan):
        return X.source()
    if is_batches(X):
        return container(gathered(X))
    if is_anndata(X):
        return container(X.X).with_(names=frame_names(X), index=X.obs_names)
    if is_dask(X):
        from eigenlens.sources.containers.dask import open_dask

        return open_dask(check_shape(X))
    return open_stored(check_shape(X)) if is_stored(X) else open_in_memory(X)


def with_weights(source: Source, weights: Data) -> Source:
    """The source with a weight for each row, none of them negative."""
    source = source.with_rows_counted()
    rows = source.shape[0]
    checked = np.asarray(to_host(weights), dtype=np.float64)
    if checked.ndim == 0:
        checked = np.full(rows, checked)
    if checked.shape != (rows,):
        raise InputError(
            f"sample_weight has shape {checked.shape}; give one weight per row, shape ({rows},)"
        )
    bad = np.flatnonzero(~(np.isfinite(checked) & (checked >= 0)))
    if len(bad):
        raise InputError(
            f"sample_weight is {checked[bad[0]]} for row {quoted(source.row_label(bad[0]))}; "
            "weights are counts of rows, so they must be finite and zero or more"
        )
    return source.with_(weights=checked)
