"""Opening two domains so that their columns correspond, and seeing them as one table."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.parameters import check_count_or_fraction
from eigenlens.core.typing import Array, Data, Tile
from eigenlens.core.wording import counted
from eigenlens.frames.columns import match_columns
from eigenlens.frames.kinds import frame_names
from eigenlens.sources import tiles
from eigenlens.sources.containers.chunked import moved
from eigenlens.sources.learning import learn, open_training
from eigenlens.sources.source import Result, Source
from eigenlens.stats.recipe import Recipe
from eigenlens.stats.spectrum import Spectrum, count_for_share

DOMAINS = ("source", "target")

# By default the leading subspace holds this share of the source's variance, within three limits:
# a count that can be read, the rows that a direction needs, and half the columns, beyond which
# any two subspaces intersect.
_DEFAULT_SHARE = 0.8
_MOST_COMPONENTS = 20
_ROWS_PER_COMPONENT = 5


def open_pair(source: Data, target: Data, recipe: Recipe) -> tuple[Source, Source]:
    """Both domains, with the target's columns in the source's order. No cell is read yet."""
    first = _open_domain(source, recipe, "source")
    if first.names is not None and (given := frame_names(target)) is not None:
        target = match_columns(target, given, list(first.names), "the target", "of the source")
    second = _open_domain(target, recipe, "target")
    if first.shape[1] != second.shape[1]:
        raise InputError(
            f"the source has {counted(first.shape[1], 'column')} and the target has "
            f"{second.shape[1]:,}; pass the same features for both, a row per sample"
        )
    return first, second


@contextmanager
def in_domain(name: str) -> Iterator[None]:
    """Say which domain a complaint about the input concerns."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"in the {name}, {error}", error.row) from None


@contextmanager
def blaming_domain(source: Source, target: Source) -> Iterator[None]:
    """For work on the pooled rows: a bad cell is named by its own domain and row."""
    try:
        yield
    except InputError:
        for name, domain in zip(DOMAINS, (source, target), strict=True):
            with in_domain(name):
                learn(domain)
        raise


def learn_together(source: Source, target: Source) -> Recipe:
    """Their recipe, learnt from the rows of both. It always centres."""
    recipe = source.recipe if source.recipe.centers else source.recipe.unlearnt("center")
    with blaming_domain(source, target):
        return learn(Stacked(source, target, recipe)).recipe


def about_own_mean(domain: Source, shared: Recipe) -> Source:
    """The domain with the shared steps and scales, centred on its own mean."""
    domain = learn(domain.with_(recipe=shared.unlearnt("center")).in_float64())
    own = replace(
        domain.recipe.columns,
        scale=shared.columns.scale,
        inverse_scale=shared.columns.inverse_scale,
    )
    return domain.with_(recipe=replace(shared, learnt=own))


def mean_shift(source: Source, target: Source) -> Array:
    """The target's mean less the source's, after ``about_own_mean``, in preprocessed units."""
    start, goal = source.recipe.columns, target.recipe.columns
    low = goal.center_low - start.center_low
    return (goal.center - start.center + low) * start.inverse_scale


def most_components(pair: tuple[Source, Source], asked: object) -> int:
    """How many components to find in each domain, given the ``n_components`` that was asked."""
    rows, columns = min(domain.shape[0] for domain in pair), pair[0].shape[1]
    if asked is None:
        return max(1, min(_MOST_COMPONENTS, rows // _ROWS_PER_COMPONENT, columns // 2))
    wanted = check_count_or_fraction("n_components", asked, math.inf)
    return min(rows, columns) if isinstance(wanted, float) else min(wanted, rows, columns)


def shared_count(spectra: list[Spectrum], most: int, asked: float | None) -> int:
    """The size of the leading subspaces. Both domains must vary in that many directions."""
    rank, name = min(zip((spectrum.rank for spectrum in spectra), DOMAINS, strict=True))
    if rank == 0:
        raise InputError(f"the rows of the {name} are all the same; pass rows that vary")
    if asked is None or asked < 1:
        share = asked or _DEFAULT_SHARE
        return min(count_for_share(spectra[0].variances, spectra[0].total, share), most, rank)
    if asked > rank:
        raise InputError(
            f"{asked} components were asked for, but the {name} varies in only "
            f"{counted(rank, 'direction')}; ask for at most {rank}"
        )
    return int(asked)


class Stacked(Source):
    """The source's rows followed by the target's. Only a tile at a time is copied."""

    parts: tuple[Source, Source]

    def __init__(self, first: Source, second: Source, recipe: Recipe) -> None:
        # The coarser type says what is rounding; the arithmetic must still hold the finer one.
        coarser = min(first.precision, second.precision, key=lambda dtype: dtype.itemsize)
        super().__init__(
            (first.shape[0] + second.shape[0], first.shape[1]),
            coarser,
            dtype=np.dtype(np.float64),
            parts=(first, second),
            recipe=recipe,
            resident=first.resident and second.resident,
            names=first.names,
        )

    def read(self, rows: slice) -> Array:
        first, second = self.parts
        wanted, edge = range(self.shape[0])[rows], first.shape[0]
        before = len(range(wanted.start, min(wanted.stop, edge), wanted.step))
        pieces = [
            tiles.dense(part.read(slice(span.start - start, span[-1] + 1 - start, span.step)))
            for part, span, start in ((first, wanted[:before], 0), (second, wanted[before:], edge))
            if span
        ]
        return pieces[0] if len(pieces) == 1 else np.vstack(pieces)

    def read_columns(self, columns: slice) -> Array:
        return np.vstack([part.read_columns(columns) for part in self.parts])

    def reduce_tiles(
        self,
        work: Callable[[Tile, slice], Result],
        tile_size: int,
        merge: Callable[[Any, Any], Any] = tiles.add,
    ) -> Result:
        first, second = (
            part.reduce_tiles(each, tile_size, merge) for part, each in self._shares(work)
        )
        with np.errstate(all="ignore"):
            merged: Result = merge(first, second)
        return merged

    def map(
        self, work: Callable[[Tile, slice], Any], shape: tuple[int, ...], dtype: Any, tile_size: int
    ) -> Array:
        results = [part.map(each, shape, dtype, tile_size) for part, each in self._shares(work)]
        return np.concatenate(results)

    def _shares(self, work: Callable[[Tile, slice], Any]) -> list[tuple[Source, Any]]:
        """Each domain, with ``work`` adapted to it: dense tiles, at their place in the stack."""

        def on_dense(tile: Tile, rows: slice) -> Any:
            return work(tiles.dense(tile), rows)

        first, second = self.parts
        return [(first, on_dense), (second, moved(on_dense, first.shape[0]))]


def _open_domain(X: Data, recipe: Recipe, name: str) -> Source:
    with in_domain(name):
        return open_training(X, recipe)
