"""A centre and scale that spikes do not move."""

from dataclasses import replace

import numpy as np

from eigenlens.sources import learning, tiles
from eigenlens.sources.source import Source
from eigenlens.stats.robust import median_and_mad


def learn_robustly(source: Source) -> Source:
    """The source with its recipe learnt from medians and MADs, not means and deviations."""
    source = learning.learn(source)
    recipe = source.recipe
    if not recipe.centers:
        return source
    center, spread = source.map_columns(
        lambda tile, _: np.array(median_and_mad(tile.astype(np.float64))),
        2,
        np.float64,
        tiles.tile_size(source.shape[0], 8, least=8),
    )
    learnt = replace(recipe.columns, center=center, center_low=np.zeros_like(center))
    if recipe.scaling in ("standardize", "pareto"):
        scale = np.where(learnt.constant, 1.0, spread**recipe.scale_power)
        learnt = replace(learnt, scale=scale, inverse_scale=~learnt.constant / scale)
    return source.with_(recipe=replace(recipe, learnt=learnt))
