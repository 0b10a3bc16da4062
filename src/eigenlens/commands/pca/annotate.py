"""Writing a result into an AnnData, under the keys that scanpy reads."""

from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.core.wording import listed


def annotate(adata: Any, model: Any, scores: pd.DataFrame, variables: pd.Index) -> None:
    """Match by name, and change ``adata`` only once everything has matched."""
    if not hasattr(adata, "obsm"):
        raise InputError(f"annotate takes an AnnData, not {type(adata).__name__}")
    if not hasattr(model, "explained_variance_") or not hasattr(model, "components_"):
        raise InputError(
            f"{type(model).__name__} has no components that scanpy could read; "
            "put analysis.scores into adata.obsm under a key of your own"
        )
    rows = _positions(adata.obs_names, scores.index, "the analysis has no scores for")
    columns = _positions(variables, adata.var_names, "adata lacks the analysed variables")
    components = np.zeros((adata.n_vars, scores.shape[1]))
    components[columns] = model.components_.T
    adata.obsm["X_pca"] = scores.to_numpy()[rows]
    adata.varm["PCs"] = components
    adata.uns["pca"] = {
        "params": {"zero_center": model.recipe_.centers, "preprocess": str(model.recipe_)},
        "variance": np.array(model.explained_variance_),
        "variance_ratio": np.array(model.explained_variance_ratio_),
    }


def _positions(wanted: pd.Index, among: pd.Index, complaint: str) -> Array:
    wanted, among = wanted.astype(str), among.astype(str)
    if wanted.equals(among):
        return np.arange(len(wanted))
    if not among.is_unique:
        raise InputError(
            f"the names {listed(among[among.duplicated()].unique())} are repeated; call "
            "var_names_make_unique() and obs_names_make_unique() before the analysis"
        )
    found = among.get_indexer(wanted)
    if (found < 0).any():
        raise InputError(
            f"{complaint} {listed(wanted[found < 0])}; pass the data that was analysed"
        )
    return np.asarray(found)
