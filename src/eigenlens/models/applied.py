"""A fitted model applied to a table that may have missing cells. The studies start from this."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from sklearn.utils import get_tags

from eigenlens.core.errors import InputTypeError
from eigenlens.core.typing import Array, Data, Tile
from eigenlens.models.base import Model
from eigenlens.models.linear import AffineModel, LinearModel
from eigenlens.sources import products
from eigenlens.sources.checks import checked
from eigenlens.sources.missing import completion_tile_size, find_missing
from eigenlens.sources.source import Source
from eigenlens.stats.completion import Completion

Kind = TypeVar("Kind", bound=Model)


@dataclass(frozen=True, eq=False)
class AppliedModel:
    """A fitted model and a table seen through its recipe. ``source.missing`` tells of NaN."""

    model: LinearModel
    source: Source

    @classmethod
    def of(cls, model: Any, X: Data, *, complete: bool = False) -> "AppliedModel":
        """Pair a fitted model with a table that has its columns, and may be known complete."""
        source = linear(model)._open(X)
        return cls(model, (source if complete else find_missing(source)[0]).in_float64())

    @property
    def components(self) -> Array:
        return np.asarray(self.model.components_, np.float64)

    def scores(self, count: int | None = None) -> Array:
        """The rows' coordinates along the first ``count`` components, never whitened."""
        source, components = self.source, self.components[:count]
        if not source.missing:
            return checked(products.project(source, components), source)
        encode = self.model._encoder(source)

        def scores(tile: Tile, _: slice) -> Array:
            return encode(source.preprocess(tile))[:, :count]

        return checked(source.map(scores, (len(components),), float, self.tile_size), source)

    @cached_property
    def completion(self) -> Completion:
        return self.model._completion()

    @property
    def tile_size(self) -> int:
        """Rows per tile for work that fills missing cells."""
        return completion_tile_size(self.source, self.completion)

    @cached_property
    def filled(self) -> Callable[[Array], Array]:
        """From preprocessed rows to the same with each missing cell as the model expects it."""
        return self.model._filler()


def taking_missing(model: Any) -> Any:
    """The model as one that takes NaN without a word; None if it cannot take any."""
    if get_tags(model).input_tags.allow_nan:
        return model
    if not isinstance(model, AffineModel):
        return None
    model = copy(model)
    model._allows_missing = True
    return model


def linear(model: Any) -> LinearModel:
    """``model``, if it is fitted and has orthonormal components."""
    kinds = "PCA, IncrementalPCA, ProbabilisticPCA or ResistantPCA"
    return fitted(model, LinearModel, f"an eigenlens {kinds}")


def fitted(model: Any, kind: type[Kind], wanted: str) -> Kind:
    """``model``, if it is fitted and of this ``kind``, which ``wanted`` puts into words."""
    if not isinstance(model, kind):
        library = type(model).__module__.partition(".")[0]
        way_out = "its .model" if hasattr(model, "model") else wanted
        raise InputTypeError(f"the model is a {library}.{type(model).__name__}; pass {way_out}")
    model._check_fitted()
    return model


def row_ids(source: Source) -> pd.Index:
    """The rows' IDs, or their positions."""
    return pd.RangeIndex(source.shape[0]) if source.index is None else source.index


def feature_names(model: Any) -> pd.Index:
    """The names of a model's columns, or their positions."""
    names = getattr(model, "feature_names_in_", None)
    return pd.Index(range(model.n_features_in_) if names is None else names, name="feature")
