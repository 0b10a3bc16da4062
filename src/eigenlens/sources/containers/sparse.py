"""SciPy sparse matrices. Centring and scaling stay implicit."""

from collections.abc import Callable
from functools import cache
from typing import Any

from scipy import sparse

from eigenlens.core.typing import Array, Tile
from eigenlens.sources.source import Source
from eigenlens.stats.steps import stay_sparse

# A matrix with up to this many cells stays in cache.
_CACHED_CELLS = 2**21


class SparseSource(Source):
    """Tiles are CSR arrays. Other formats are converted once, and unsorted rows at first need."""

    given: Any
    canonical: Callable[[], Any]
    by_column: Callable[[], Any]

    def __init__(self, matrix: Any) -> None:
        given = sparse.csr_array(matrix)
        # Every view of the source shares these conversions.
        canonical = cache(lambda: _canonical(given))
        by_column = cache(lambda: canonical().tocsc())
        fields = {"given": given, "canonical": canonical, "by_column": by_column}
        super().__init__(given.shape, given.dtype, **fields)

    def as_one_tile(self) -> Tile | None:
        given = self.given
        few = given.nnz <= _CACHED_CELLS or not given.has_canonical_format
        return given if few and given.dtype == self.dtype else None

    @property
    def stored_per_row(self) -> float | None:  # type: ignore[override]
        return self.given.nnz / self.shape[0] if stay_sparse(self.recipe.steps) else None

    def read(self, rows: slice) -> Tile:
        matrix = self.canonical()
        if rows.step not in (None, 1):
            return matrix[rows]
        start, stop, _ = rows.indices(self.shape[0])
        bounds = matrix.indptr[start : stop + 1]
        cells = slice(bounds[0], bounds[-1])
        parts = (matrix.data[cells], matrix.indices[cells], bounds - bounds[0])
        return sparse.csr_array(parts, shape=(stop - start, self.shape[1]))

    def read_columns(self, columns: slice) -> Array:
        return self.by_column()[:, columns].toarray()


def _canonical(matrix: Any) -> Any:
    """With sorted rows and no cell twice. The user's matrix is left as it is."""
    if matrix.has_canonical_format:
        return matrix
    # Turning it twice sorts the rows sooner than a sort does, within the cache.
    matrix = matrix.tocsc().tocsr() if matrix.nnz <= _CACHED_CELLS else matrix.copy()
    matrix.sum_duplicates()
    return matrix
