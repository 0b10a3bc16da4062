"""From a batch of a stream to its summary.

A batch can be gone over twice while it is at hand. So its scatter is formed at full speed, and is
measured again along its own eigenvectors only if squaring has cost its small variances.
"""

from functools import partial

import numpy as np
from scipy.linalg import lapack

from eigenlens.core.typing import Array, Tile
from eigenlens.solvers.refine import scaled_root
from eigenlens.solvers.streaming.factor import ScatterFactor
from eigenlens.solvers.streaming.summary import SketchConfig, StreamState
from eigenlens.solvers.symmetric import DIAGONAL_ROUNDINGS
from eigenlens.sources import learning, products, tiles
from eigenlens.sources.source import Source
from eigenlens.stats.quantiles import QuantileSketch
from eigenlens.stats.row_steps import row_totals
from eigenlens.stats.spectrum import DOUBLE, EPS


def summarise(source: Source, config: SketchConfig) -> StreamState:
    """The summary of a source, in one pass. The total of a ``row-sum`` step must be known."""
    source = source.with_(recipe=source.recipe.unlearnt("center")).in_float64()
    return source.reduce_parts(partial(_part, config), partial(StreamState.merge, config=config))[1]


def _part(config: SketchConfig, part: Source) -> StreamState:
    count, width = part.shape
    part, scale = _weigh(part, config.forgetting)
    squared = config.size >= width and count > 2 * width
    part, moments, prescale = learning.first_moments(part, full=squared)
    roots = np.sqrt(np.maximum(moments.squares, 0))
    lengths = roots / prescale
    if not moments.weight:
        factor = ScatterFactor.of(np.zeros((1, width)))
    elif squared:
        factor = _from_scatter(part, moments.scatter, roots, lengths)
    else:
        factor = _from_rows(part, config.size, config.units(lengths))
    summary = StreamState(
        count,
        float(moments.weight),
        moments.origin / prescale,
        moments.offset / prescale,
        lengths,
        factor,
        learning.extremes(part) if config.scaling == "range" else None,
        _quantile_sketch(part) if config.scaling == "iqr" else None,
        _sides(part) if "row-sum" in part.recipe.steps else np.zeros(2),
    )
    return summary.scaled(scale)


def _weigh(part: Source, forgetting: float) -> tuple[Source, float]:
    """The part with its weights discounted and summing above 1, and the factor that they lost."""
    weights = part.weights
    if forgetting < 1:
        discounts = forgetting ** np.arange(part.shape[0] - 1.0, -1, -1)
        weights = discounts if weights is None else discounts * weights
    if weights is None or not weights.any():
        return part.with_(weights=weights), 1.0
    scale = float(weights.max()) / 2
    return part.with_(weights=weights / scale), scale


def _from_scatter(part: Source, scatter: Array, roots: Array, lengths: Array) -> ScatterFactor:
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
        return ScatterFactor.of(root, noise / smallest)
    axes = np.linalg.eigh(correlation)[1].T[::-1]
    gain = np.divide(products.divisor_of(part), lengths, out=inverse, where=roots > 0)
    return ScatterFactor.of(
        scaled_root(products.projected_covariance(part, axes * gain)) @ axes * lengths
    )


def _from_rows(part: Source, size: int, units: Array) -> ScatterFactor:
    return part.reduce_tiles(
        lambda tile, rows: ScatterFactor.of(part.weighted(part.preprocess(tile), rows)),
        # Two stripes of tiles this long never hold much more than the sketch does.
        size if size < part.width else part.shape[0],
        lambda first, later: first.join(later).condensed(size, units),
    )


def _quantile_sketch(part: Source) -> QuantileSketch:
    def of_tile(tile: Tile, rows: slice) -> QuantileSketch:
        return QuantileSketch.of(
            tiles.dense(part.apply_steps(tile)).astype(np.float64), _weights(part, rows)
        )

    return part.reduce_tiles(of_tile, part.tile_size(tiles.GRAM_TILE), QuantileSketch.merge)


def _sides(part: Source) -> Array:
    count, used = part.recipe.steps.index("row-sum"), part.recipe.row_total

    def of_tile(tile: Tile, rows: slice) -> Array:
        totals = row_totals(part.run_steps(tile, count, widen=False)[0])
        return np.array([totals < used, totals > used]) @ _weights(part, rows)

    return part.reduce_tiles(of_tile, part.product_tile_size())


def _weights(part: Source, rows: slice) -> Array:
    return np.ones(rows.stop - rows.start) if part.weights is None else part.weights[rows]
