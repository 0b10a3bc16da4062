"""SciPy sparse matrices. Centring and scaling stay implicit."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from eigenlens.core.typing import Array, Tile
from eigenlens.sources.source import Once, Source
from eigenlens.stats.steps import stay_sparse

_CACHED_CELLS = 2**21


class SparseSource(Source):
    """Tiles are CSR arrays. Other formats are converted once."""

    matrix: Any
    by_column: Callable[[], Any]

    def __init__(self, matrix: Any) -> None:
        matrix = sparse.csr_array(matrix)
        if not matrix.has_canonical_format:
            # Turning it twice sorts the rows sooner than a sort does, while it fits in cache.
            matrix = matrix.tocsc().tocsr() if matrix.nnz <= _CACHED_CELLS else matrix.copy()
            matrix.sum_duplicates()
        # Every view of the source shares the one conversion to CSC.
        by_column = Once(matrix.tocsc)
        super().__init__(matrix.shape, matrix.dtype, matrix=matrix, by_column=by_column)

    @property
    def stored_per_row(self) -> float | None:  # type: ignore[override]
        return self.matrix.nnz / self.shape[0] if stay_sparse(self.recipe.steps) else None

    def read(self, rows: slice) -> Tile:
        if rows.step not in (None, 1):
            return self.matrix[rows]
        start, stop, _ = rows.indices(self.shape[0])
        bounds = self.matrix.indptr[start : stop + 1]
        cells = slice(bounds[0], bounds[-1])
        parts = (self.matrix.data[cells], self.matrix.indices[cells], bounds - bounds[0])
        return sparse.csr_array(parts, shape=(stop - start, self.shape[1]))

    def read_columns(self, columns: slice) -> Array:
        return np.asarray(self.by_column()[:, columns].toarray())
