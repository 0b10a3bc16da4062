"""Rows that belong together, such as the repeats of one subject."""

import numpy as np
import pandas as pd
from scipy import sparse

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array, Data
from eigenlens.core.wording import counted
from eigenlens.frames.join import join_sheet
from eigenlens.models.applied import row_ids
from eigenlens.sources.source import Source


def group_codes(groups: Data | None, source: Source) -> Array:
    """A code per row: its group's, or its own."""
    if groups is None:
        return np.arange(source.shape[0])
    ids = row_ids(source)
    frame = join_sheet(groups, source.index, len(ids), "groups").frame
    if frame.shape[1] != 1:
        raise InputError(f"groups has {frame.shape[1]} columns; give one label per row")
    codes = pd.factorize(frame.iloc[:, 0])[0]
    if (codes < 0).any():
        raise InputError(
            f"groups has no label for {counted(int((codes < 0).sum()), 'row')} "
            f'(first "{ids[int(codes.argmin())]}"); label every row'
        )
    return np.asarray(codes)


def membership(codes: Array) -> sparse.csr_array:
    """A row per sample and a column per group that occurs, with a 1 for its own."""
    groups = np.unique(codes, return_inverse=True)[1]
    return sparse.csr_array((np.ones(len(groups)), (np.arange(len(groups)), groups)))
