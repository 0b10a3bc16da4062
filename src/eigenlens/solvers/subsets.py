"""Random rows of a source. Every n-th row would fall in step with a periodic pattern."""

import numpy as np
from scipy import sparse

from eigenlens.core.typing import Array, Tile
from eigenlens.sources.source import Source


def random_positions(rows: int, count: int, random: np.random.Generator) -> Array:
    """At most ``count`` of ``range(rows)``, ascending."""
    if rows <= count:
        return np.arange(rows)
    return np.sort(random.choice(rows, count, replace=False))


def stepped_rows(source: Source, positions: Array) -> Tile:
    """The rows at these ascending positions, after the recipe's steps. Sparse rows stay sparse."""

    def pick(tile: Tile, rows: slice) -> list[Tile]:
        first, last = np.searchsorted(positions, [rows.start, rows.stop])
        return [tile[positions[first:last] - rows.start]] if last > first else []

    parts = source.fold(pick, source.product_lines(), list.__add__)
    rows = sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.vstack(parts)
    return source.stepped(rows.astype(np.float64, copy=False))
