"""Rows that belong together, such as the repeats of one subject."""

import numpy as np
from scipy import sparse

from eigenlens.core.typing import Array


def membership(codes: Array) -> sparse.csr_array:
    """A row per sample and a column per group that occurs, with a 1 for its own."""
    groups = np.unique(codes, return_inverse=True)[1]
    return sparse.csr_array((np.ones(len(groups)), (np.arange(len(groups)), groups)))
