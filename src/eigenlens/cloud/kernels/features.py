"""Histograms of point pair features, and the votes of matched points for a pose."""

import numpy as np

from eigenlens.cloud.kernels.jit import inlined, kernel
from eigenlens.cloud.kernels.simd import (
    WIDTH,
    Lanes,
    absolute,
    count,
    load,
    multiply_add,
    sqrt,
    store,
    upper,
    where,
)
from eigenlens.cloud.kernels.tree import aligned, gather_leaf, squared
from eigenlens.core.typing import Array

#: A descriptor has a histogram for each shell of distance and each of three angles.
SHELLS, ANGLES, BINS = 3, 3, 5

# The middle of the first shell, as a share of the radius. The last one's is at the rim.
_INNER = 0.2
# Angles are stretched by x / (this + (1 − this) |x|): on a surface, most are near zero.
_STRETCH = 0.4
# Sectors in which the turn about a normal is voted on. Two that adjoin count together.
_SECTORS = 32
# What a normal's error, of about this many radians, adds to the slack at a distance.
_TILT = 0.12
# Matched normals have the same slope to the seed's to within this.
_SLOPE = 0.3


def histograms(records: Array, normals: Array, radius: float) -> Array:
    """Soft counts of each record's neighbours, of shape ``(n, SHELLS, ANGLES, BINS)``.

    The angles are the sines of a neighbour's elevation over the point's tangent plane, of the
    point's over the neighbour's, and of the twist between their normals. A flip of the point's
    normal reverses the first two histograms; a flip of the neighbour's changes nothing.
    """
    out = aligned(-(-len(records) // WIDTH), SHELLS * ANGLES * BINS, WIDTH)
    out.fill(0.0)
    _count(records, normals, radius, out, aligned(3, WIDTH))
    return out.mT.reshape(-1, SHELLS, ANGLES, BINS)[: len(records)]


@kernel
def _count(records: Array, normals: Array, radius: float, out: Array, queries: Array) -> None:
    """Thinned clouds are small enough for each leaf to look at every point."""
    for leaf in range(len(out)):
        gather_leaf(normals, leaf, queries)
        u, v, w = load(queries, 0), load(queries, 1), load(queries, 2)
        gather_leaf(records, leaf, queries)
        x, y, z = load(queries, 0), load(queries, 1), load(queries, 2)
        for row in range(len(records)):
            at = np.uint64(row)
            dx, dy, dz = records[at, 0] - x, records[at, 1] - y, records[at, 2] - z
            square = squared(dx, dy, dz)
            inside = (square < radius * radius) & (square > 0.0)
            if not count(inside):
                continue
            distance = sqrt(square)
            unit = where(inside, 1.0 / distance, 0.0)
            a, b, c = normals[at, 0], normals[at, 1], normals[at, 2]
            signed = where(a * u + b * v + c * w < 0.0, 0.0 - unit, unit)
            twist = (v * c - w * b) * dx + (w * a - u * c) * dy + (u * b - v * a) * dz
            store(queries, 0, (u * dx + v * dy + w * dz) * unit)
            store(queries, 1, (a * dx + b * dy + c * dz) * signed)
            store(queries, 2, twist * signed)
            depth = upper(distance * (1 / radius) - _INNER, 0.0) * ((SHELLS - 1) / (1 - _INNER))
            depth = where(inside, depth, -1.0)
            shells = _hat(depth), _hat(depth - 1.0), _hat(depth - 2.0)
            for angle in range(ANGLES):
                sine = load(queries, angle)
                place = sine * (BINS // 2) / (_STRETCH + (1 - _STRETCH) * absolute(sine))
                for position in range(BINS):
                    share = _hat(place - (position - BINS // 2))
                    for shell in range(SHELLS):
                        cell = ((leaf * SHELLS + shell) * ANGLES + angle) * BINS + position
                        store(out, cell, multiply_add(share, shells[shell], load(out, cell)))


@inlined
def _hat(offset: Lanes) -> Lanes:
    return upper(1.0 - absolute(offset), 0.0)


def voters(matches: Array, frames: Array, slack: float, seeds: Array) -> Array:
    """For each seed, a mask of the matches that agree with it on one pose.

    ``matches`` is float32 of shape ``(2, 6, n)``: in either cloud, the points and their normals.
    ``frames`` is ``(2, n, 3, 3)``: axes in rows, the normal last. Laying a seed's two frames on
    each other leaves only a turn about the normal. Each match that has the same height, radius
    and slope in both frames votes for a turn, as in Drost and others (2010).
    """
    size = matches.shape[2]
    out, (cosines, sines) = np.zeros((len(seeds), size), bool), np.empty((2, size), np.float32)
    ballots, tally = np.empty(size, np.int64), np.empty(_SECTORS, np.int64)
    _vote(matches, frames, seeds, np.float32(slack), out, cosines, sines, ballots, tally)
    return out


@kernel
def _vote(
    matches: Array,
    frames: Array,
    seeds: Array,
    slack: np.float32,
    out: Array,
    cosines: Array,
    sines: Array,
    ballots: Array,
    tally: Array,
) -> None:
    size = matches.shape[2]
    for number in range(len(seeds)):
        seed = seeds[number]
        one, other = _frame(matches, frames, 0, seed), _frame(matches, frames, 1, seed)
        for match in range(size):  # No branches, so that it is vectorised.
            x, y, z, slope = _in_frame(matches, 0, match, one)
            u, v, w, other_slope = _in_frame(matches, 1, match, other)
            length = np.sqrt(x * x + y * y + z * z)
            agrees = (
                (abs(length - np.sqrt(u * u + v * v + w * w)) < slack)
                & (abs(z - w) < slack + np.float32(_TILT) * length)
                & (abs(slope - other_slope) < np.float32(_SLOPE))
            )
            cosine, sine = x * u + y * v, x * v - y * u
            # Dividing by the L1 norm stands in for an arctangent.
            cosines[match] = cosine / (abs(cosine) + abs(sine)) if agrees else np.float32(np.nan)
            sines[match] = sine
        cast = 0
        for match in range(size):
            ballots[cast] = match
            cast += cosines[match] == cosines[match]
        for sector in range(_SECTORS):
            tally[sector] = 0
        for ballot in range(cast):
            sector = _sector(cosines[ballots[ballot]], sines[ballots[ballot]])
            tally[sector] += 1
            tally[(sector - 1) % _SECTORS] += 1
        winner = 0
        for sector in range(_SECTORS):
            winner = sector if tally[sector] > tally[winner] else winner
        for ballot in range(cast):
            match = ballots[ballot]
            out[number, match] = (_sector(cosines[match], sines[match]) - winner) % _SECTORS < 2
        out[number, seed] = True


@inlined
def _frame(matches: Array, frames: Array, cloud: int, seed: int) -> tuple[tuple[float, ...], ...]:
    return (
        (frames[cloud, seed, 0, 0], frames[cloud, seed, 0, 1], frames[cloud, seed, 0, 2]),
        (frames[cloud, seed, 1, 0], frames[cloud, seed, 1, 1], frames[cloud, seed, 1, 2]),
        (frames[cloud, seed, 2, 0], frames[cloud, seed, 2, 1], frames[cloud, seed, 2, 2]),
        (matches[cloud, 0, seed], matches[cloud, 1, seed], matches[cloud, 2, seed]),
    )


@inlined
def _in_frame(
    matches: Array, cloud: int, match: int, frame: tuple[tuple[float, ...], ...]
) -> tuple[float, float, float, float]:
    """A point's coordinates in a seed's frame, and the unsigned cosine between their normals."""
    a, b, c, origin = frame
    x = matches[cloud, 0, match] - origin[0]
    y = matches[cloud, 1, match] - origin[1]
    z = matches[cloud, 2, match] - origin[2]
    u, v, w = matches[cloud, 3, match], matches[cloud, 4, match], matches[cloud, 5, match]
    return (
        a[0] * x + a[1] * y + a[2] * z,
        b[0] * x + b[1] * y + b[2] * z,
        c[0] * x + c[1] * y + c[2] * z,
        abs(c[0] * u + c[1] * v + c[2] * w),
    )


@inlined
def _sector(cosine: float, sine: float) -> int:
    quarters = 1.0 - cosine if sine >= 0 else 3.0 + cosine
    return int(quarters * (_SECTORS // 4)) % _SECTORS
