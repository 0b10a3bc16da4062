"""The fewest components that rebuild the data to within a given error, in its own units."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache

import numpy as np

from eigenlens.core.typing import Array, Tile
from eigenlens.solvers.decompose import as_solved, decompose
from eigenlens.solvers.em.iteration import Stopping
from eigenlens.solvers.em.solve import solve_em
from eigenlens.sources.learning import learn
from eigenlens.sources.missing import posterior_tile_size
from eigenlens.sources.source import Source
from eigenlens.stats.completion import Completion
from eigenlens.stats.spectrum import Spectrum

# The data is decomposed for at least this many components at once; fewer cost the same.
_FIRST_COUNT = 16


def budget_k(source: Source, max_error: float) -> tuple[int, float]:
    """The fewest components whose RMS error per observed cell is within the budget, and that error.

    A budget is a promise about the table, so all of it is measured, not a sample.
    """
    source, most = learn(source), min(source.shape)
    expected = solve_em(source, Stopping())[0] if source.missing else None

    @cache
    def solved(count: int) -> Spectrum:
        return decompose(source, count) if expected is None else expected.spectrum(count)

    @cache
    def error(k: int) -> float:
        spectrum = solved(min(max(1 << max(k - 1, 0).bit_length(), _FIRST_COUNT), most))
        completion = None if expected is None else expected.completion
        return _rms_error(as_solved(source, spectrum), spectrum.components[:k], completion)

    k = _fewest(lambda k: error(k) <= max_error, most)
    return k, error(k)


def _fewest(suffices: Callable[[int], bool], most: int) -> int:
    """The smallest k from 0 to ``most`` that suffices, or ``most``. Small ones are tried first."""
    low, high = 0, 0
    while high < most and not suffices(high):
        low, high = high + 1, min(max(2 * high, 1), most)
    return low + bisect_left(range(low, high), True, key=suffices)


def _rms_error(source: Source, components: Array, completion: Completion | None) -> float:
    size = float((source.recipe.columns.spread).max()) or 1.0  # Keeps the squares in range.

    def sums(tile: Tile, _: slice) -> tuple[float, int]:
        stepped, factors = source.run_steps(tile)
        block = source.scaled(stepped)
        if completion is not None:
            block = completion.filled(block)
        rebuilt = source.recipe.undo(block @ components.T @ components, factors)
        errors = (source.restorable(tile) - rebuilt) / size
        return float(np.nansum(errors**2)), int(np.count_nonzero(~np.isnan(errors)))

    squares, count = source.reduce_tiles(
        sums, posterior_tile_size(source.shape[1], len(components))
    )
    return size * float(np.sqrt(squares / count))
