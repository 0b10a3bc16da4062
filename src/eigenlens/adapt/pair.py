"""Opening two domains so that their columns correspond, and seeing them as one table."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.parameters import check_count_or_fraction
from eigenlens.core.typing import Array, Data
from eigenlens.core.wording import counted
from eigenlens.frames.columns import match_columns
from eigenlens.frames.kinds import frame_names
from eigenlens.sources.containers.chunked import Job, PartedSource, Results
from eigenlens.sources.learning import learn, open_training
from eigenlens.sources.source import Source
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
    with in_domain("source"):
        first = open_training(source, recipe)
    if first.names is not None and (given := frame_names(target)) is not None:
        target = match_columns(target, given, list(first.names), "the target", "of the source")
    with in_domain("target"):
        second = open_training(target, recipe)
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
    scale, inverse = shared.columns.scale, shared.columns.inverse_scale
    own = replace(domain.recipe.columns, scale=scale, inverse_scale=inverse)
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


class Stacked(PartedSource):
    """The source's rows followed by the target's. Neither is copied."""

    parts: tuple[Source, Source]

    def __init__(self, first: Source, second: Source, recipe: Recipe) -> None:
        # The coarser type says what is rounding; the arithmetic must still hold the finer one.
        coarser = min(first.precision, second.precision, key=lambda dtype: dtype.itemsize)
        sizes, resident = (first.shape[0], second.shape[0]), first.resident and second.resident
        fields = {"recipe": recipe, "resident": resident, "names": first.names}
        super().__init__(
            first.width, coarser, sizes, dtype=np.dtype(float), parts=(first, second), **fields
        )

    def run(self, job: Job, numbers: Sequence[int] | None = None) -> Results:
        return nullcontext(job(self.parts[x], x) for x in ((0, 1) if numbers is None else numbers))

    def part(self, block: Source, number: int) -> Source:
        return block.with_(recipe=self.recipe, dtype=self.dtype)

    def read_columns(self, columns: slice) -> Array:
        return np.vstack([part.read_columns(columns) for part in self.parts])
