"""The default aligner: it moves the source only as far as the evidence supports."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from eigenlens.adapt.affine import AffineAligner
from eigenlens.adapt.classes import class_map
from eigenlens.adapt.covariance import transport_map
from eigenlens.adapt.evidence import (
    at_shares,
    changed_shares,
    class_means,
    furthest_supported,
    moments_differ,
    shares_alone,
)
from eigenlens.adapt.linear_map import LinearMap
from eigenlens.adapt.pair import about_own_mean, learn_together
from eigenlens.adapt.shrinkage import estimate_covariance
from eigenlens.core.devices import to_host
from eigenlens.core.errors import InputError
from eigenlens.core.parameters import check_choice
from eigenlens.core.saving import saves
from eigenlens.core.typing import Array, Data
from eigenlens.sources import tiles
from eigenlens.sources.learning import open_training
from eigenlens.sources.sampling import random_positions, take
from eigenlens.sources.source import Source
from eigenlens.stats.covariance import SpikedCovariance
from eigenlens.stats.recipe import Recipe

# The evidence is weighed on this many rows of each domain, or as many as have this many cells.
_SAMPLE_ROWS, _LEAST_SAMPLE_ROWS, _SAMPLE_CELLS = 2000, 200, 2**24
# Fewer rows than this cannot be halved and still show a covariance.
_ROWS_FOR_COVARIANCE = 10
#: Labels with fewer rows to a class, on average, are taken for measurements and not used.
ROWS_PER_CLASS = 3
# With as many columns as rows, half of the way to the target's covariance did best on real shifts.
_WIDE_SHARE = 0.5


class Aligner(AffineAligner):
    """Moves source rows towards the target's, only as far as the evidence supports.

    The steps are nothing, the mean, and a share of the optimal transport to the target's
    covariance. One is taken if the samples differ in that moment beyond chance, and if held-out
    target rows then lie no further from their nearest source rows.

    Given the source's classes, it allows for other class shares in the target. Where the
    covariances differ, it also moves each class towards its own rows in the target, and may halve
    the variation that does not tell the classes apart. That suits training a classifier; for rows
    with the target's full spread, leave out ``y``. The result is always one affine map.

    Parameters
    ----------
    extent : "auto" or "mean"
        ``"mean"`` moves the mean and nothing else, whatever the evidence.
    preprocess : str
        A recipe, as for ``PCA``, which both domains share. Its scaling sets the units in which
        distances are measured; use ``"standardize"`` if the columns differ in units.

    Attributes
    ----------
    extent_ : "nothing", "mean", "covariance" or "classes"
        The furthest step taken.
    covariance_share_ : float
        How much of the way to the target's covariance was gone, from 0 to 1.
    class_shares_ : array or None
        The target's estimated class shares, in sorted order, if they differ from the source's.
    coefficients_, intercept_ : arrays of shape (p, p) and (p,)
        The map as ``X @ coefficients_.T + intercept_``, for rows that have had the recipe's steps.

    See Also
    --------
    CovarianceAligner : Always matches the mean and the whole covariance.

    Examples
    --------
    >>> import numpy as np
    >>> import eigenlens as el
    >>> source, more = np.random.default_rng(0).normal(size=(2, 500, 3))
    >>> [el.Aligner().fit(source, target=x).extent_ for x in (more, more + 2, 3 * more)]
    ['nothing', 'mean', 'covariance']
    """

    saved = saves("destination_", "extent_", "covariance_share_", "class_shares_")

    def __init__(self, extent: str = "auto", *, preprocess: str = "center") -> None:
        self.extent = extent
        self.preprocess = preprocess

    def _align(self, source: Source, target: Source, y: Data) -> tuple[Recipe, Recipe]:
        check_choice("extent", self.extent, ("auto", "mean"))
        precision = np.result_type(source.precision, target.precision)
        source, target = _in_shared_units(source, target)
        start, goal = source.recipe.columns, target.recipe.columns
        # From here on, the origin is the source's mean.
        shift = (goal.center - start.center) * start.inverse_scale / source.unit
        move = _Move(LinearMap.identity(source.width), shift, "mean")
        if self.extent == "auto":
            (rows, positions), (others, _) = (_sample(x, source.unit) for x in (source, target))
            members = _members(y, source.shape[0], positions)
            move = _chosen_move(_Domains(source, target, rows, others + shift, shift), members)
        self.map_ = move.linear.astype(precision)
        self.destination_ = start.center + move.offset * source.unit * start.scale
        self.extent_, self.covariance_share_ = move.extent, move.share
        self.class_shares_ = move.class_shares
        return source.recipe, target.recipe

    def _destination(self) -> Array:
        return self.destination_


@dataclass(frozen=True, eq=False)
class _Domains:
    """Both domains, a sample of each, and the target's mean."""

    source: Source
    target: Source
    rows: Array
    others: Array
    shift: Array


@dataclass(frozen=True, eq=False)
class _Move:
    """``linear(rows) + offset``, and how it came about."""

    linear: LinearMap
    offset: Array
    extent: str
    share: float = 0.0
    class_shares: Array | None = None

    def __call__(self, rows: Array) -> Array:
        return self.linear(rows) + self.offset


def _chosen_move(pair: _Domains, members: Array | None) -> _Move:
    rows, others = pair.rows, pair.others
    centre, like, shares = np.zeros(rows.shape[1]), rows, None
    identity = LinearMap.identity(len(centre))
    nothing = _Move(identity, centre, "nothing")
    if members is not None:
        if (shares := shares_alone(rows, members, others)) is not None:
            return replace(nothing, class_shares=shares)
        if (shares := changed_shares(rows, members, others)) is not None:
            centre, like = shares @ class_means(rows, members), at_shares(rows, members, shares)
    means, covariances = moments_differ(like, others)
    covariances &= min(len(like), len(others)) >= _ROWS_FOR_COVARIANCE
    move = nothing = replace(nothing, class_shares=shares)
    if means or covariances:
        steps = [(0.0, identity, identity), *(_transports(pair, like) if covariances else ())]
        fitted, held = others[::2].mean(axis=0), others[1::2]
        tried = (trial(rows - centre) + fitted for _, trial, _ in steps)
        if chosen := furthest_supported([rows, *tried], held):
            share, _, linear = steps[chosen - 1]
            extent = "covariance" if share else "mean"
            move = _Move(linear, pair.shift - linear(centre), extent, share, shares)
    if members is None or move is nothing or not covariances:
        return move
    expected = members.mean(axis=0) if shares is None else shares
    if (found := class_map(move(rows), members, others, expected)) is None:
        return move
    linear, offset = found
    return _Move(
        move.linear.then(linear), linear(move.offset) + offset, "classes", move.share, shares
    )


def _transports(pair: _Domains, like: Array) -> list[tuple[float, LinearMap, LinearMap]]:
    """Shares of the transport, each with its map to half of the target's sample, and to all."""

    def covariance(domain: Source | Array, divisor: bool) -> SpikedCovariance:
        if not isinstance(domain, Source):
            domain = open_training(domain * pair.source.unit, Recipe())
        return estimate_covariance(domain, "auto", divisor=divisor).covariance

    whole = like is pair.rows
    start = covariance(pair.source if whole else like, True)
    counts, width = (
        (pair.source.shape[0] if whole else len(like), pair.target.shape[0]),
        start.width,
    )
    trial, final = (
        transport_map(start, covariance(goal, False), max(counts) < width)
        for goal in (pair.others[::2], pair.target)
    )
    most = max(_WIDE_SHARE, 1 - width / min(counts))
    return [(x, trial.partly(x), final.partly(x)) for x in (most / 2, most)]


def _in_shared_units(source: Source, target: Source) -> tuple[Source, Source]:
    """Each domain about its own mean. The shift between them does not count towards the scale."""
    shared = learn_together(source, target)
    pair = [about_own_mean(domain, shared) for domain in (source, target)]
    columns, (first, second) = shared.columns, (x.recipe.columns for x in pair)
    within = np.hypot(first.spread, second.spread) / np.sqrt(2)
    flat = first.constant & second.constant
    ratio = np.divide(within, columns.spread, out=np.ones(len(flat)), where=~flat)
    scale = columns.scale * ratio**shared.scale_power
    source, target = (
        x.with_(recipe=replace(shared, learnt=replace(own, scale=scale, inverse_scale=1 / scale)))
        for x, own in zip(pair, (first, second), strict=True)
    )
    return source, target


def _sample(domain: Source, unit: float) -> tuple[Array, Array]:
    """Some preprocessed rows in random order, and their positions."""
    count = int(np.clip(_SAMPLE_CELLS // domain.width, _LEAST_SAMPLE_ROWS, _SAMPLE_ROWS))
    positions = random_positions(domain.shape[0], count)
    rows = tiles.dense(take(domain, positions, domain.preprocess))
    order = np.random.default_rng(0).permutation(len(rows))
    return rows[order] / unit, positions[order]


def _members(y: Data, rows: int, positions: Array) -> Array | None:
    """A 1 for the class of each sampled row; None unless ``y`` names classes."""
    if y is None:
        return None
    labels = np.asarray(to_host(y))
    if len(labels) != rows:
        raise InputError(f"y has {len(labels):,} labels for {rows:,} source rows; give one to each")
    if labels.size != rows:
        return None
    codes, classes = pd.factorize(labels.ravel()[positions], sort=True)
    if (codes < 0).any():
        raise InputError("y has missing labels; drop those source rows, or leave out y")
    return np.eye(len(classes))[codes] if 2 <= len(classes) <= len(codes) / ROWS_PER_CLASS else None
