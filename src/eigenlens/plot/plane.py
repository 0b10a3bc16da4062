"""What the figures on a pair of components share. The pair is the state's ``x`` and ``y``."""

from collections.abc import Iterable, Sequence

import numpy as np

from eigenlens.core.typing import Array
from eigenlens.plot.chart import Arrows, Axis, Catalogue, Labels, Mark, Points, compact
from eigenlens.plot.picks import Pick
from eigenlens.plot.style import INK

#: What depends on both components of a pair is prepared for the pairs among this many.
MOST_PAIRED = 30
#: The angles of an outline.
TURN = np.linspace(0, 2 * np.pi, 61)
# The farthest items in any pair are sought among this many of the largest on each component.
_CANDIDATES = 60
# The axes reach this many times as far as the arrows, across and up.
_ROOM = 1.25, 1.05


def axis_titles(names: Iterable[object], shares: Sequence[float] | Array) -> list[str]:
    """``"PC1 (36.2%)"``; only the name where the share is unknown."""
    return [f"{x} ({shares[i]:.1%})" if len(shares) else str(x) for i, x in enumerate(names)]


def component_axes(titles: Sequence[str], keys: Iterable[str | int] = "xy") -> list[Axis]:
    """The axes of the chosen components."""
    return [Axis(Pick(list(titles), key)) for key in keys]


def ellipses(coordinates: Array, deviations: float) -> tuple[Array, Array]:
    """The outline at so many standard deviations around (k, n) points, in each pair (a, b).

    It passes through ``x[a]`` and ``y[a, b]``: the circle times the Cholesky factor of the pair's
    covariance.
    """
    mean, covariance = coordinates.mean(axis=1), np.atleast_2d(np.cov(coordinates))
    spread = np.sqrt(np.diag(covariance))
    along = covariance / np.where(spread > 0, spread, 1)[:, None]
    across = np.sqrt(np.maximum(spread**2 - along**2, 0))
    x = mean[:, None] + deviations * spread[:, None] * np.cos(TURN)
    turned = along[..., None] * np.cos(TURN) + across[..., None] * np.sin(TURN)
    return x, mean[:, None] + deviations * turned


def squared_lengths(coordinates: Array) -> Array:
    """Of (k, n) points in each pair, as ``[a, b, :]``."""
    squares = np.square(coordinates, dtype=float)
    return squares[:, None] + squares[None]


def farthest(coordinates: Array, count: int) -> Array:
    """For (k, n) points, the ``count`` farthest from the origin in each pair, as ``[a, b, :]``."""
    sizes = np.abs(coordinates[:MOST_PAIRED])
    kept = min(max(_CANDIDATES, count), sizes.shape[1])
    among = np.unique(np.argpartition(sizes, -kept, axis=1)[:, -kept:])
    lengths = squared_lengths(sizes[:, among])
    return among[np.argsort(-lengths, axis=-1, kind="stable")[..., :count]]


def in_pairs(coordinates: Array, positions: Array) -> tuple[Array, Array]:
    """The x and y of the points that ``farthest`` gave, in each pair."""
    components = np.arange(len(positions))[:, None]
    return coordinates[components[:, None], positions], coordinates[components, positions]


def named_arrows(
    tips: tuple[Array, Array], positions: Array, variables: Catalogue, colour: str
) -> list[Mark]:
    """An arrow and a name for the variables at ``positions``. All are indexed by the pair."""
    x, y, shown = (Pick(values, "x", "y") for values in (*map(compact, tips), positions))
    across, up = (Pick(compact(tips[i] * room), "x", "y") for i, room in enumerate(_ROOM))
    return [
        Arrows(x, y, positions.shape[-1], colour=colour),
        # Unseen points take the clicks, and bring the tips and room for their names into view.
        Points(x, y, opacity=0, items=variables[shown]),
        Points(across, up, opacity=0),
        Labels(x, y, Pick(variables.short, shown), colour=INK),
    ]
