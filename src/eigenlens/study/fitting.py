"""What the studies share: fitting a table that may have holes, and labelling results."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.errors import InputError, InputTypeError
from eigenlens.core.typing import Array, Data, Tile
from eigenlens.models.linear import LinearModel
from eigenlens.sources import products
from eigenlens.sources.faults import checked
from eigenlens.sources.source import Source

# A model without noise still needs a ridge for rows with fewer cells than components.
_LEAST_NOISE = 1e-12


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted model and a table seen through its recipe. ``source.missing`` tells of holes."""

    model: LinearModel
    source: Source

    @classmethod
    def of(cls, model: Any, X: Data, missing: bool | None = None) -> "Fit":
        """Pair a fitted model with a table that has its columns."""
        source = linear(model)._open(X)
        source.missing = has_holes(source) if missing is None else missing
        source.dtype = np.dtype(np.float64)
        return cls(model, source)

    @classmethod
    def with_holes(cls, X: Data, k: int, preprocess: str) -> "Fit":
        """Fit ``k`` components to a table with missing cells."""
        from eigenlens.models.probabilistic import ProbabilisticPCA

        return cls.of(ProbabilisticPCA(k, preprocess=preprocess).fit(X), X, missing=True)

    @property
    def components(self) -> Array:
        """The model's components in float64."""
        return np.asarray(self.model.components_, np.float64)

    def scores(self, count: int | None = None) -> Array:
        """The rows' coordinates along the components, never whitened, with holes filled."""
        source, components = self.source, self.components[:count]
        if not source.missing:
            return checked(products.project(source, components), source)
        found = source.map(
            lambda tile, _: self.filled(source.block(tile)) @ components.T,
            components.shape[:1],
            float,
            source.lines(),
        )
        return checked(found, source)

    def filled(self, block: Array) -> Array:
        """Preprocessed rows with each hole set to what the model expects there."""
        holes = np.isnan(block)
        rows = np.flatnonzero(holes.any(axis=1))
        if not len(rows):
            return block
        block = np.where(holes, 0.0, block)
        variances, components = self.model.explained_variance_, self.components
        if not len(variances) or not variances[0] > 0:
            return block
        noise = max(self.model.noise_variance_, _LEAST_NOISE * variances[0])
        weights = components * np.sqrt(np.maximum(variances / noise - 1, 0))[:, None]
        precision = np.stack([~holes[rows] @ (weights * line).T for line in weights], axis=1)
        precision += np.eye(len(weights))
        latent = np.linalg.solve(precision, (block[rows] @ weights.T)[..., None])[..., 0]
        block[rows] += holes[rows] * (latent @ weights)
        return block


def linear(model: Any) -> LinearModel:
    """``model``, if it is fitted and has orthonormal components."""
    if not isinstance(model, LinearModel):
        raise InputTypeError(
            f"the model is a {type(model).__name__}, and this needs orthonormal components; "
            "pass a fitted eigenlens PCA, IncrementalPCA or ProbabilisticPCA"
        )
    model._check_fitted()
    return model


def has_holes(source: Source) -> bool:
    """Whether any cell is NaN."""

    def found(tile: Tile, _: slice) -> bool:
        return bool(np.isnan(tile if isinstance(tile, np.ndarray) else tile.data).any())

    return source.fold(found, source.product_lines(), max)


def row_ids(source: Source) -> pd.Index:
    """The rows' IDs, or their positions."""
    return pd.RangeIndex(source.shape[0]) if source.index is None else source.index


def feature_names(model: Any) -> pd.Index:
    """The names of a model's columns, or their positions."""
    names = getattr(model, "feature_names_in_", None)
    return pd.Index(range(model.n_features_in_) if names is None else names, name="feature")


def checked_count(value: Any, name: str, least: int, most: float = np.inf) -> int:
    """``value``, if it is a whole number within the bounds."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        bounds = f"of {least} or more" if most == np.inf else f"from {least} to {most}"
        raise InputError(f"{name}={value!r} cannot be used here; give a whole number {bounds}")
    return int(value)


def checked_share(value: Any, name: str) -> float:
    """``value``, if it lies strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{name}={value!r} cannot be used; give a share between 0 and 1")
    return float(value)
