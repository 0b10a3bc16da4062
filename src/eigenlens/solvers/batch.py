"""From a batch of a stream to its summary.

A batch can be gone over twice while it is at hand. So its scatter is formed at full speed, and is
measured again along its own eigenvectors only if squaring has cost its small variances.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import lapack

from eigenlens.core.factor import Factor
from eigenlens.core.ranks import Ranks
from eigenlens.core.spectrum import DOUBLE, EPS
from eigenlens.core.steps import row_totals
from eigenlens.core.summary import Keeping, Summary
from eigenlens.core.typing import Array, Tile
from eigenlens.solvers.refine import scaled_root
from eigenlens.solvers.symmetric import DIAGONAL_ROUNDINGS
from eigenlens.sources import learning, products, tiles
from eigenlens.sources.source import Source


def summarise(source: Source, keeping: Keeping) -> Summary:
    """The summary of a source, in one pass. The total of a ``row-sum`` step must be known."""
    source.recipe = replace(source.recipe, scaling="center")
    source.dtype = np.dtype(np.float64)
    return source.fold_parts(partial(_part, keeping), partial(Summary.then, keeping=keeping))


def _part(keeping: Keeping, part: Source) -> Summary:
    count, width = part.shape
    scale = _weigh(part, keeping.forgetting)
    squared = keeping.size >= width and count > 2 * width
    moments, lift = learning.first_moments(part, full=squared)
    roots = np.sqrt(np.maximum(moments.squares, 0))
    lengths = roots / lift
    if not moments.weight:
        factor = Factor.of(np.zeros((1, width)))
    elif squared:
        factor = _from_scatter(part, moments.scatter, roots, lengths)
    else:
        factor = _from_rows(part, keeping.size, keeping.units(lengths))
    summary = Summary(
        count,
        float(moments.weight),
        moments.origin / lift,
        moments.offset / lift,
        lengths,
        factor,
        learning.extremes(part) if keeping.scaling == "range" else None,
        _ranks(part) if keeping.scaling == "iqr" else None,
        _sides(part) if "row-sum" in part.recipe.steps else np.zeros(2),
    )
    return summary.times(scale)


def _weigh(part: Source, forgetting: float) -> float:
    """Fade the part's weights, bring their sum above 1, and give the factor that undoes that."""
    if forgetting < 1:
        fading = forgetting ** np.arange(part.shape[0] - 1.0, -1, -1)
        part.weights = fading if part.weights is None else fading * part.weights
    if part.weights is None or not part.weights.any():
        return 1.0
    scale = float(part.weights.max()) / 2
    part.weights = part.weights / scale
    return scale


def _from_scatter(part: Source, scatter: Array, roots: Array, lengths: Array) -> Factor:
    """Columns are judged at unit length, so the verdict holds under any later scaling."""
    inverse = np.divide(1, roots, out=np.zeros_like(roots), where=roots > 0)
    correlation = scatter * inverse
    correlation *= inverse[:, None]
    # A constant column then passes for an independent one, and its length of 0 removes it again.
    np.fill_diagonal(correlation, 1)
    size = lapack.dlange("1", correlation.T)
    root, failed = lapack.dpotrf(correlation.T)
    smallest = 0.0 if failed else size * lapack.dpocon(root, size)[0]
    noise = EPS * (size + DIAGONAL_ROUNDINGS)
    if noise <= smallest * DOUBLE.tolerance / 2:
        root *= lengths
        return Factor.of(root, noise / smallest)
    axes = np.linalg.eigh(correlation)[1].T[::-1]
    gain = np.divide(products.divisor_of(part), lengths, out=inverse, where=roots > 0)
    return Factor.of(scaled_root(products.projected_covariance(part, axes * gain)) @ axes * lengths)


def _from_rows(part: Source, size: int, units: Array) -> Factor:
    return part.fold(
        lambda tile, rows: Factor.of(part.weighted(part.block(tile), rows)),
        # Two stripes of tiles this long never hold much more than the sketch does.
        size if size < part.width else part.shape[0],
        lambda first, later: first.join(later).condensed(size, units),
    )


def _ranks(part: Source) -> Ranks:
    def of_tile(tile: Tile, rows: slice) -> Ranks:
        return Ranks.of(tiles.dense(part.stepped(tile)).astype(np.float64), _weights(part, rows))

    return part.fold(of_tile, part.lines(tiles.SQUARE_LINES), Ranks.merge)


def _sides(part: Source) -> Array:
    count, used = part.recipe.steps.index("row-sum"), part.recipe.row_total

    def of_tile(tile: Tile, rows: slice) -> Array:
        totals = row_totals(part.run_steps(tile, count)[0])
        return np.array([totals < used, totals > used]) @ _weights(part, rows)

    return part.fold(of_tile, part.product_lines())


def _weights(part: Source, rows: slice) -> Array:
    return np.ones(rows.stop - rows.start) if part.weights is None else part.weights[rows]
