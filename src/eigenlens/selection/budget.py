"""The fewest components that rebuild the data to within a given error, in its own units."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache

import numpy as np

from eigenlens.core.typing import Array, Tile
from eigenlens.solvers.decompose import as_solved, decompose
from eigenlens.solvers.em import solve_em
from eigenlens.sources import tiles
from eigenlens.sources.learning import learn
from eigenlens.sources.missing import posterior_tile_size
from eigenlens.sources.source import Source
from eigenlens.stats.ppca import PPCAParams
from eigenlens.stats.spectrum import Spectrum

# Complete data is decomposed for at least this many components at once; fewer cost the same.
_FIRST_COUNT = 16
# The error needs only a rough model.
_TOLERANCE = 1e-6


def budget_k(source: Source, max_error: float) -> tuple[int, float]:
    """The fewest components whose RMS error per observed cell is within the budget, and that error.

    A budget is a promise about the table, so all of it is measured, not a sample.
    """
    source, most = learn(source), min(source.shape)

    @cache
    def solved(count: int) -> Spectrum:
        return decompose(source, count)

    @cache
    def error(k: int) -> float:
        if not source.missing:
            count = min(max(1 << max(k - 1, 0).bit_length(), _FIRST_COUNT), most)
            spectrum = solved(count)
            return _rms_error(as_solved(source, spectrum), spectrum.components[:k], None)
        em_spectrum, fit = solve_em(source, k, _TOLERANCE)
        return _rms_error(as_solved(source, em_spectrum), em_spectrum.components, fit.latent)

    k = fewest(lambda k: error(k) <= max_error, most)
    return k, error(k)


def fewest(suffices: Callable[[int], bool], most: int) -> int:
    """The smallest k from 0 to ``most`` that suffices, or ``most``. Small ones are tried first."""
    low, high = 0, 0
    while high < most and not suffices(high):
        low, high = high + 1, min(max(2 * high, 1), most)
    return low + bisect_left(range(low, high), True, key=suffices)


def _rms_error(source: Source, components: Array, latent: PPCAParams | None) -> float:
    size = float((source.recipe.columns.spread).max()) or 1.0  # Keeps the squares in range.

    unit = source.unit
    mean = 0.0 if latent is None else latent.mean * unit

    def sums(tile: Tile, _: slice) -> tuple[float, int]:
        stepped, factors = source.run_steps(tile)
        block = source.scaled(stepped)
        if latent is not None:
            block = latent.conditional_mean(block, unit)
        rebuilt = source.recipe.undo((block - mean) @ components.T @ components + mean, factors)
        errors = (tiles.dense(tile) - rebuilt) / size
        return float(np.nansum(errors**2)), int(np.count_nonzero(~np.isnan(errors)))

    squares, count = source.reduce_tiles(
        sums, posterior_tile_size(source.shape[1], len(components))
    )
    return size * float(np.sqrt(squares / count))
