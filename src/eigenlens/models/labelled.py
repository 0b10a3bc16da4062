"""What the models share that take labels beside numbers: they prepare rows for an inner model."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from eigenlens.core.saving import saves
from eigenlens.core.typing import Array, Data
from eigenlens.frames.columns import match_columns
from eigenlens.frames.kinds import as_pandas, frame_kind, frame_names
from eigenlens.frames.table import matrix_frame
from eigenlens.models.base import ComponentModel
from eigenlens.sources import tiles
from eigenlens.sources.containers.memory import open_in_memory

#: The level of the rows that lack a category.
NOT_GIVEN = "not given"


class LabelledModel(ComponentModel):
    """``levels_`` holds each label's levels, or None for one that is a number.

    The recipe is that of the other columns, the measurements.
    """

    model_: Any
    levels_: dict[str, Any]
    #: The inner model's attributes that are this model's too.
    _shared: ClassVar[tuple[str, ...]] = (
        *("n_components_", "components_", "loadings_", "rank_", "n_samples_"),
        *("explained_variance_", "explained_variance_ratio_", "total_variance_"),
        *("converged_", "n_iter_"),
    )

    saved = saves("model_", "levels_")

    def __getattr__(self, name: str) -> Any:
        if name not in self._shared or "model_" not in self.__dict__:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self.model_, name)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags

    @property
    def measurements_(self) -> list[str]:
        """The names of the columns that are no labels."""
        return [name for name in self._names() if name not in self.levels_]

    def _names(self) -> list[str]:
        names = self.__dict__.get("feature_names_in_", range(self.n_features_in_))
        return [str(name) for name in names]

    def _frame(self, X: Data) -> pd.DataFrame:
        """New rows with the training columns."""
        self._check_fitted()
        frame = named_frame(X)
        if frame_names(X) is not None and "feature_names_in_" in self.__dict__:
            return match_columns(frame, list(frame.columns), self._names())
        self._check_width(frame.shape[1])
        return frame.set_axis(self._names(), axis=1)


def named_frame(X: Data) -> pd.DataFrame:
    """A frame of any kind, or a matrix, as a pandas frame whose columns are named by text."""
    if frame_kind(X):
        frame = as_pandas(X).copy(deep=False)
    elif isinstance(X, np.ndarray) and X.dtype.kind in "OSU" and X.ndim == 2:
        frame = pd.DataFrame(X).infer_objects()
    else:
        frame = matrix_frame(tiles.dense(open_in_memory(X).read(slice(None))), None, None)
    frame.columns = [str(name) for name in frame.columns]
    return frame


def levels_of(cells: pd.Series) -> tuple[Array, list[str]]:
    """Each row's level, and the levels as text, so that 1 and 1.0 and "1" are one."""
    ordered = cells.dtype.kind != "O" or cells.dtype == "category"
    codes, distinct = pd.factorize(cells, sort=ordered)
    texts = [level_text(value) for value in distinct]
    levels = list(dict.fromkeys(texts if ordered else sorted(texts)))
    if NOT_GIVEN not in levels and codes.min(initial=0) < 0:
        levels.append(NOT_GIVEN)
    return pd.Index(levels).get_indexer([*texts, NOT_GIVEN])[codes], levels


def level_text(value: object) -> str:
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def known_codes(cells: pd.Series, levels: Sequence[str]) -> tuple[Array, list[str]]:
    """Each row's place among ``levels``, or -1; and the levels that are not among them."""
    codes, found = levels_of(cells)
    places = pd.Index(levels).get_indexer(found)
    return places[codes], [level for level, place in zip(found, places, strict=True) if place < 0]


def design(columns: Sequence[tuple[Array, Array | float, int]], rows: int) -> Any:
    """A sparse matrix of blocks, each given as a column for every row, its value, and a width."""
    edges = np.cumsum([0, *(width for _, _, width in columns)])
    indices, values = np.empty((rows, len(columns)), np.int32), np.empty((rows, len(columns)))
    for place, (codes, cells, _) in enumerate(columns):
        indices[:, place], values[:, place] = codes + edges[place], cells
    starts = np.arange(rows + 1) * len(columns)
    return sparse.csr_array((values.ravel(), indices.ravel(), starts), shape=(rows, edges[-1]))
