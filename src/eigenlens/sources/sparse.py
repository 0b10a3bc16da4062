"""SciPy sparse matrices. Centring and scaling stay implicit."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from eigenlens.core.steps import SPARSE_STEPS
from eigenlens.core.typing import Array, Tile
from eigenlens.sources.source import Source


class SparseSource(Source):
    """Tiles are CSR arrays. Other formats are converted once."""

    def __init__(self, matrix: Any) -> None:
        matrix = sparse.csr_array(matrix)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        super().__init__(matrix.shape, matrix.dtype)
        self.matrix = matrix

    @property
    def stored_per_row(self) -> float | None:  # type: ignore[override]
        stays_sparse = SPARSE_STEPS.issuperset(self.recipe.steps)
        return self.matrix.nnz / self.shape[0] if stays_sparse else None

    def read(self, rows: slice) -> Tile:
        if rows.step not in (None, 1):
            return self.matrix[rows]
        start, stop, _ = rows.indices(self.shape[0])
        bounds = self.matrix.indptr[start : stop + 1]
        cells = slice(bounds[0], bounds[-1])
        parts = (self.matrix.data[cells], self.matrix.indices[cells], bounds - bounds[0])
        return sparse.csr_array(parts, shape=(stop - start, self.shape[1]))

    def read_columns(self, columns: slice) -> Array:
        return np.asarray(self._by_column[:, columns].toarray())

    @cached_property
    def _by_column(self) -> Any:
        return self.matrix.tocsc()
