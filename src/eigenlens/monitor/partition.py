"""Dividing rows into operating modes, by hyperplanes that pass where held-out rows are scarce.

This is divisive partitioning (Boley, 1998). Each cut is refined by Fisher's discriminant.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from eigenlens.core.errors import InputError
from eigenlens.core.linalg import descending_eigh, safe_divide
from eigenlens.core.typing import Array

# A mode needs this many rows, from this many groups, for some to be held out.
_FEWEST_ROWS, _FEWEST_GROUPS, _MOST_MODES = 10, 3, 16
# The search sees this many components, and has at least this many rows for each.
_DIMENSIONS, _ROWS_PER_DIMENSION = 32, 8
_STARTS, _ROUNDS, _RIDGE = 2, 3, 1e-6
# Two halves are apart when their centres differ by this many times the sum of their standard
# deviations. The halves of a Gaussian give 1.32, and those of a uniform 1.73.
_APART = 1.8
# With the centres at 0 and 1, the density between them must dip to this share of either peak.
# So many rows are added to both, or a few would leave a gap by chance.
_GRID, _BANDWIDTH, _DIP, _CHANCE = np.linspace(-0.3, 1.3, 17), 0.08, 0.33, 3
# A cut without even this slight a dip is not refined.
_FLAT = 0.9
# A half that is nearer to this many rows of the other, for each of its own, would hide its faults.
_MOST_TAKEN = 0.5
# A sensor is coarsely rounded if this share of its values repeat another.
_REPEATED = 0.5


@dataclass(frozen=True, eq=False)
class Cut:
    """The rows of mode ``parent`` whose product with ``normal`` is above ``offset`` form a new one.

    ``dip`` is the density of held-out rows there, over the lower peak. A cut that only halves its
    rows has one above 1, and the less so the more rows it has.
    """

    parent: int
    normal: Array
    offset: float
    dip: float


def assign(cuts: list[Cut], block: Array) -> Array:
    """Each row's mode."""
    labels = np.zeros(len(block), int)
    for label, cut in enumerate(cuts, 1):
        labels[(labels == cut.parent) & (block @ cut.normal > cut.offset)] = label
    return labels


def find_cuts(sample: Array, components: Array, wanted: int | None, groups: Array) -> list[Cut]:
    """The cuts into ``wanted`` modes, or as many as the rows support.

    Rows with one code in ``groups`` are held out together.
    """
    basis = components[:_DIMENSIONS]
    points = _dithered(sample) @ basis.T
    cuts: list[Cut] = []
    offers, changed = [], [0]
    while len(cuts) + 1 < (wanted or _MOST_MODES):
        labels = assign(cuts, sample)
        for mode in changed:
            own = labels == mode
            offers += _offers(mode, sample[own], points[own], basis, groups[own])
        offers = [cut for cut in offers if cut.dip < _DIP or wanted]
        if not offers:
            break
        cuts.append(best := min(offers, key=lambda cut: cut.dip))
        offers, changed = [x for x in offers if x.parent != best.parent], [best.parent, len(cuts)]
    if wanted and len(cuts) + 1 < wanted:
        raise InputError(
            f"modes={wanted}, but the rows divide into only {len(cuts) + 1} of at least "
            f'{_FEWEST_ROWS} rows each; ask for fewer, or for "auto"'
        )
    return cuts


def _dithered(sample: Array) -> Array:
    """The levels of a coarsely rounded sensor are no modes, so they are blurred into each other.

    The noise is half the usual gap, each gap weighted by its share of the mean difference between
    two rows. A set point seldom changes from row to row, and is blurred only by as much as it does.
    """
    gaps, count = np.diff(np.sort(sample, axis=0), axis=0), len(sample)
    if not (rounded := np.mean(gaps == 0, axis=0) > _REPEATED).any():
        return sample
    pairs = np.arange(1.0, count) * np.arange(count - 1.0, 0, -1)
    steps = safe_divide(pairs @ np.square(gaps), pairs @ gaps)
    flicker = np.sqrt(np.square(np.diff(sample, axis=0)).mean(axis=0))
    return np.random.default_rng(0).normal(sample, rounded * np.minimum(steps / 2, 2 * flicker))


def _offers(mode: int, sample: Array, points: Array, basis: Array, groups: Array) -> list[Cut]:
    """Cuts of a mode, as far as they leave enough rows on either side.

    They start from halves, and from the clearest gaps along the components and the invariant
    coordinates (Tyler et al., 2009), which show clusters in a direction of any variance.
    """
    if len(points) < 2 * _FEWEST_ROWS:
        return []
    center, kept = points.mean(axis=0), slice(len(points) // _ROWS_PER_DIMENSION)
    variances, axes = descending_eigh((points - center).T @ (points - center) / len(points))
    axes = safe_divide(axes, np.sqrt(variances + _RIDGE * variances.mean())[:, None])[kept]
    white = (points - center) @ axes.T
    invariant = descending_eigh((white.T * np.vecdot(white, white)) @ white)[1]
    views = np.vstack([np.eye(len(axes)), invariant[[0, -1]]])
    gains, thresholds = _clearest_gaps(white @ views.T)
    offers = []
    starts = [(views[0], 0), *((views[x], thresholds[x]) for x in np.argsort(-gains)[:_STARTS])]
    for axis, threshold in starts:
        second = white @ axis > threshold
        halving = axis, threshold, 1 + 1 / (1 + min(second.sum(), (~second).sum()))
        axis, threshold, dip = _refined(white, groups, second) or halving
        offset = threshold + axis @ axes @ center
        second = sample @ (normal := axis @ axes @ basis) > offset
        if _are_enough(groups, second):
            offers.append(Cut(mode, normal, offset, dip))
    return offers


def _clearest_gaps(views: Array) -> tuple[Array, Array]:
    """Each column's minimum-error threshold, after its gain."""
    ordered, count = np.sort(views, axis=0), len(views)
    share = np.arange(1, count)[:, None] / count
    sums = np.cumsum(ordered - ordered.mean(axis=0), axis=0)[:-1] / count
    within = 1 - safe_divide(np.square(sums) / (share * (1 - share)), ordered.var(axis=0))
    gains = -np.log(np.maximum(within, _RIDGE)) / 2 - special.entr(share) - special.entr(1 - share)
    gains[: _FEWEST_ROWS - 1] = gains[count - _FEWEST_ROWS :] = -np.inf
    best, each = gains.argmax(axis=0), np.arange(views.shape[1])
    return gains[best, each], (ordered[best, each] + ordered[best + 1, each]) / 2


def _refined(white: Array, groups: Array, second: Array) -> tuple[Array, float, float] | None:
    """The axis, threshold and dip of two modes near this division; None unless they are apart."""
    for _ in range(_ROUNDS):
        if not _are_enough(groups, second):
            return None
        axis, places = _discriminant(white, second)
        threshold, dip = _valley(places)
        if dip > _FLAT:
            return None
        second = places > threshold
    if not _are_enough(groups, second):
        return None
    # Each side is cut into two contiguous folds, so a mode may be one stretch of the rows.
    late = groups > np.where(second, np.median(groups[second]), np.median(groups[~second]))
    for held in (late, ~late):
        if second[~held].all() or not second[~held].any():
            return None
        places[held] = _discriminant(white, second, ~held)[1][held]
    one, other = places[~second], places[second]
    apart = other.mean() - one.mean() > _APART * (one.std() + other.std())
    if not (apart and (dip := _valley(places)[1]) < _DIP and _are_own(white, second)):
        return None
    return axis, float((white[~second] @ axis).max() + (white[second] @ axis).min()) / 2, dip


def _discriminant(white: Array, second: Array, fitted: Array | bool = True) -> tuple[Array, Array]:
    """Fisher's axis, and the rows' places on it, with the two centres at 0 and 1."""
    centers, covariances = _halves(white[fitted & ~second], white[fitted & second])
    step = centers[1] - centers[0]
    axis = np.linalg.solve(covariances.sum(axis=0), step)
    return axis, safe_divide((white - centers[0]) @ axis, axis @ step)


def _halves(*parts: Array) -> tuple[Array, Array]:
    """The centres and covariances. A small part borrows its shape from both (Friedman, 1989)."""
    centers, counts = np.array([x.mean(axis=0) for x in parts]), np.array([len(x) for x in parts])
    scatters = np.array([(x - c).T @ (x - c) for x, c in zip(parts, centers, strict=True)])
    prior = centers.shape[1] + 1
    scatters += prior * scatters.sum(axis=0) / counts.sum()
    return centers, scatters / (counts + prior)[:, None, None] + _RIDGE * np.eye(prior - 1)


def _are_enough(groups: Array, second: Array) -> bool:
    sizes = (np.bincount(groups[side]) for side in (second, ~second))
    return all(x.sum() >= _FEWEST_ROWS and np.count_nonzero(x) >= _FEWEST_GROUPS for x in sizes)


def _valley(places: Array) -> tuple[float, float]:
    """Where rows are scarcest between the centres, and their density there over the lower peak."""
    density = np.exp(-np.square((places - _GRID[:, None]) / _BANDWIDTH) / 2).sum(axis=1)
    peaks = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    depths = np.where(np.abs(_GRID - 0.5) < 0.5, (density + _CHANCE) / (peaks + _CHANCE), np.inf)
    best = np.lexsort((np.abs(_GRID - 0.5), depths))[0]
    return _GRID[best], depths[best]


def _are_own(white: Array, second: Array) -> bool:
    """Whether neither half is so broad that it takes the other's rows."""
    centers, covariances = _halves(white[~second], white[second])
    residuals = white - centers[:, None]
    nearer = np.vecdot(residuals @ np.linalg.inv(covariances), residuals).argmin(axis=0)
    taken = np.bincount(nearer[nearer != second], minlength=2)
    return bool((taken <= _MOST_TAKEN * np.bincount(second)).all())
