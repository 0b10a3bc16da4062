"""What the steps of a recipe learn from the training rows: references, profiles and totals."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import issparse

from eigenlens.core.devices import to_host
from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array, Tile
from eigenlens.sources import tiles
from eigenlens.sources.checks import raise_for_bad_cells
from eigenlens.sources.quantiles import multipass_quantiles
from eigenlens.sources.source import Source
from eigenlens.stats.column_steps import arguments_of, name_of
from eigenlens.stats.quantiles import column_quantiles
from eigenlens.stats.recipe import LEARNING, SCALINGS
from eigenlens.stats.row_steps import REFERENCES, ROW_STEPS, row_totals, with_cells
from eigenlens.stats.steps import mending_count

_PROFILE_ROUNDS, _SHARE_ROUNDING = 3, 1e-9


@np.errstate(all="ignore")
def with_references(source: Source, learn: Callable[[Source], Source]) -> Source:
    """The source with what each step needs. ``learn`` learns a scaling after some of the steps."""
    if source.recipe.learnt:
        return source
    for count, step in enumerate(source.recipe.steps):
        recipe, name = source.recipe, name_of(step)
        if name in LEARNING and recipe.references[count] is None:
            reference = _reference(source, count, learn)
            source = source.with_(recipe=recipe.knowing("references", count, reference))
        if name in ROW_STEPS and _incomplete(source, count):
            source = _with_profile(source, count)
        if name == "row-sum" and recipe.row_total is None:
            source = _with_row_total(source, count)
    return source


def _incomplete(source: Source, count: int) -> bool:
    """Whether the step after the first ``count`` may meet missing cells."""
    return source.missing or count < mending_count(source.recipe.steps)


def _reference(source: Source, count: int, learn: Callable[[Source], Source]) -> Array:
    step = source.recipe.steps[count]
    if step in REFERENCES:
        return _summary(source, count)
    if name_of(step) == "observed":
        return _observed_columns(source, count)
    head = source.recipe.head(count, step if step in SCALINGS else "center")
    columns = learn(source.with_(recipe=head, missing=_incomplete(source, count))).recipe.columns
    if step in SCALINGS:
        return np.array([columns.center, columns.inverse_scale, columns.scale])[:, head.kept]
    spread = columns.spread[head.kept]
    wanted = min(int(arguments_of(step)[0]), len(spread))
    least = np.partition(spread, -wanted)[-wanted]
    kept = spread > least
    kept[np.flatnonzero(spread == least)[: wanted - kept.sum()]] = True
    return np.array([kept, columns.center[head.kept]])


def _summary(source: Source, count: int) -> Array:
    rule = REFERENCES[source.recipe.steps[count]]

    def summarise(tile: Tile, rows: slice) -> Array:
        cells = to_host(tiles.dense(source.run_steps(tile, count, widen=False)[0]))
        if source.weights is None:
            return rule.summarise(cells, np.ones(len(cells)))
        counts = source.weights[rows] > 0
        return rule.summarise(cells[counts], source.weights[rows][counts])

    summary = source.reduce_tiles(summarise, source.tile_size(), rule.merge)
    if np.isnan(summary).any() or np.isposinf(summary).any():
        raise_for_bad_cells(source)
    return rule.finish(summary)


def _column_tallies(source: Source, count: int) -> Array:
    """After ``count`` steps, each column's mean, and its shares of NaN and of other non-zeros."""

    def tally(tile: Tile, rows: slice) -> tuple[Any, Array]:
        tile = source.run_steps(tile, count, widen=False)[0]
        weights = np.ones(tile.shape[0]) if source.weights is None else source.weights[rows]
        cells = tile.data if issparse(tile) else tile
        blank = np.isnan(cells)
        values = np.where(blank, 0, cells) if blank.any() else cells
        parts = [values, blank, values != 0]
        sums = [weights @ (with_cells(tile, x) if issparse(tile) else x) for x in parts]
        return weights.sum(), np.array(sums)

    weight, (sums, blank, filled) = source.reduce_tiles(tally, source.product_tile_size(1))
    seen = weight - blank
    # A column without any value takes the mean of all cells.
    means = np.where(seen > 0, sums / seen, sums.sum() / seen.sum())
    return np.array([means, blank / weight, filled / weight])


def _observed_columns(source: Source, count: int) -> Array:
    """A table without any NaN writes what it did not see as 0."""
    step = source.recipe.steps[count]
    means, blank, filled = _column_tallies(source, count)
    seen = 1 - blank if blank.any() else filled
    kept = seen >= arguments_of(step)[0] - _SHARE_ROUNDING
    if not kept.any():
        raise InputError(
            f'"{step}" keeps no column: the fullest has values in {seen.max():.0%} of the rows; '
            "lower the share"
        )
    return np.array([kept, means])


def _with_profile(source: Source, count: int) -> Source:
    """The mean row after a step. Each round evens the rows out by the last one's estimate."""
    recipe = source.recipe
    if ROW_STEPS[recipe.steps[count]].uses_profile and recipe.profiles[count] is None:
        for _ in range(_PROFILE_ROUNDS):
            means, blank, _ = _column_tallies(source, count + 1)
            source = source.with_(recipe=source.recipe.knowing("profiles", count, means))
            if not blank.any():
                break
    return source


def _with_row_total(source: Source, count: int) -> Source:
    def totals(tile: Tile) -> Array:
        if source.recipe.step_values[count].profile is None:
            return row_totals(source.run_steps(tile, count, widen=False)[0])[:, None]
        return 1 / source.run_steps(tile, count + 1)[1][:, count, 1:]

    if source.resident or source.weights is not None:
        every = source.map(lambda tile, _: totals(tile), (1,), float, source.product_tile_size())
        counted, medians = source, column_quantiles(every, [0.5], source.weights)
    else:
        counted, medians = multipass_quantiles(source, totals, 1, [0.5])
    # Rows without a positive total are named by the pass that follows.
    total = medians.item() if 0 < medians.item() < np.inf else 1.0
    return counted.with_(recipe=replace(source.recipe, row_total=total))
