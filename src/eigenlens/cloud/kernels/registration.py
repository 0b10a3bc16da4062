"""The kernels of alignment: closest points and their equations, descriptors, and votes."""

import numpy as np

from eigenlens.cloud.kernels import simd, tree
from eigenlens.cloud.kernels.simd import WIDTH, Lanes, Triple, absolute, dot, minus, point, where
from eigenlens.core.typing import Array

#: A descriptor has a histogram for each shell of distance and each of three angles.
SHELLS, ANGLES, BINS = 3, 3, 5
#: The sectors in which the turn about a normal is voted on.
SECTORS = 32

# The middle of the first shell, as a share of the radius. The last one's is at the rim.
_INNER = 0.2
# Angles are stretched by x / (this + (1 − this) |x|): on a surface, most are near zero.
_STRETCH = 0.4
# What a normal's error, of about this many radians, adds to the slack at a distance.
_TILT = 0.12
# Matched normals have the same slope to the seed's to within this.
_SLOPE = 0.3


def closest(
    index: tree.Tree, points: Array, poses: Array, limit: float, beyond: float = -1.0
) -> tuple[Array, Array]:
    """For each pose and point, the squared distance and row of the tree's closest record.

    With none within ``limit``, the row is −1. Squared distances up to ``beyond`` do not count.
    Sixteen points walk the tree together, so they should come in some tree's order.
    """
    squares, rows = simd.aligned(2, len(poses), -(-len(points) // WIDTH) * WIDTH)
    _closest(index.walk(), points, poses, limit * limit, beyond, squares, rows)
    return squares[:, : len(points)], rows[:, : len(points)].astype(np.intp)


@simd.kernel
def _closest(
    walk: tree.Walk,
    points: Array,
    poses: Array,
    limit: float,
    beyond: float,
    squares: Array,
    rows: Array,
) -> None:
    (records, nodes, stack, queries), leaves = walk, squares.shape[1] // WIDTH
    for task in range(len(poses) * leaves):
        here = _moved(poses[task // leaves], tree.gather(points, task % leaves, queries))
        for axis in range(3):
            simd.store(queries, axis, here[axis])
        bound, best = simd.spread(limit), simd.spread(-1.0)
        top = tree.push(stack, np.int64(0), tree.root(nodes))
        while top >= 0:
            leaf, top = tree.next_leaf(nodes, queries, bound, stack, top)
            for row in tree.rows_of(records, leaf, leaf + (top >= 0)):
                distance = simd.squared(minus(point(records, row), here))
                closer = (distance < bound) & (distance > beyond)
                bound, best = where(closer, distance, bound), where(closer, row, best)
        simd.store(squares, task, bound)
        simd.store(rows, task, best)


@simd.kernel
def linearize(
    moving: tuple[Array, Array], fixed: tuple[Array, Array], poses: Array, rows: Array, out: Array
) -> None:
    """From points and normals, fill eight rows of ``out[pose]`` with a column for each pair.

    They are the derivatives of the height by a turn about the moving cloud's origin and by a
    shift, the height, and the cosine between the normals. The height is along the mean of the two
    normals, so that it is zero on any circular arc (Rusinkiewicz, 2019). Where neither point has
    a normal, as on a wire, it is the whole distance.
    """
    for number, pose in enumerate(poses):
        for column, row in enumerate(rows[number]):
            if row < 0:
                continue
            arm = _turned(pose, point(moving[0], column))
            gap = minus(_moved(pose, point(moving[0], column)), point(fixed[0], row))
            one, other = point(fixed[1], row), _turned(pose, point(moving[1], column))
            cosine = dot(one, other)
            normal = simd.mix(1.0, one, np.copysign(1.0, cosine), other)
            if dot(normal, normal) == 0.0:
                normal, cosine = gap, 1.0
            length = np.sqrt(dot(normal, normal))
            unit = 1.0 / length if length > 0.0 else 0.0
            for term, value in enumerate((*_cross(arm, normal), *normal, dot(normal, gap))):
                out[number, term, column] = unit * value
            out[number, 7, column] = abs(cosine)


def histograms(points: Array, normals: Array, radius: float) -> Array:
    """Soft counts of each point's neighbours, of shape ``(n, SHELLS, ANGLES, BINS)``.

    The angles are the sines of a neighbour's elevation over the point's tangent plane, of the
    point's over the neighbour's, and of the twist between their normals. A flip of the point's
    normal reverses the first two histograms; a flip of the neighbour's changes nothing.
    """
    (out := simd.aligned(-(-len(points) // WIDTH), SHELLS * ANGLES * BINS, WIDTH)).fill(0.0)
    _count(points, normals, radius, out, simd.aligned(3, WIDTH))
    return out.mT.reshape(-1, SHELLS, ANGLES, BINS)[: len(points)]


@simd.kernel
def _count(points: Array, normals: Array, radius: float, out: Array, scratch: Array) -> None:
    """Thinned clouds are small enough for each leaf to look at every point."""
    for leaf in range(len(out)):
        here, normal = tree.gather(points, leaf, scratch), tree.gather(normals, leaf, scratch)
        for row in range(len(points)):
            step = minus(point(points, row), here)
            square = simd.squared(step)
            inside = (square < radius * radius) & (square > 0.0)
            if not simd.count(inside):
                continue
            distance, other = simd.sqrt(square), point(normals, row)
            unit = where(inside, 1.0 / distance, 0.0)
            signed = where(dot(normal, other) < 0.0, 0.0 - unit, unit)
            twist = dot(_cross(normal, other), step) * signed
            sines = dot(normal, step) * unit, dot(other, step) * signed, twist
            depth = simd.upper(distance * (1 / radius) - _INNER, 0.0)
            depth = where(inside, depth * ((SHELLS - 1) / (1 - _INNER)), -1.0)
            shells = _hat(depth), _hat(depth - 1.0), _hat(depth - 2.0)
            for angle in range(ANGLES):
                sine = sines[angle]
                place = sine * (BINS // 2) / (_STRETCH + (1 - _STRETCH) * absolute(sine))
                for position in range(BINS):
                    share = _hat(place - (position - BINS // 2))
                    for shell in range(SHELLS):
                        cell = ((leaf * SHELLS + shell) * ANGLES + angle) * BINS + position
                        total = simd.multiply_add(share, shells[shell], simd.load(out, cell))
                        simd.store(out, cell, total)


def vote(points: Array, normals: Array, frames: Array, slack: float) -> tuple[Array, Array]:
    """Each match's ballot for each seed, and their tallies. ``SECTORS`` is an abstention.

    The first axis of each argument is the cloud. ``frames`` are poses that put a seed's point at
    the origin and its normal along z, which leaves only a turn about z. Each match that has the
    same height, radius and slope in both frames votes for a turn (Drost and others, 2010).
    """
    ballots = np.empty((frames.shape[1], points.shape[1]), np.uint8)
    tallies = np.zeros((len(ballots), SECTORS + 1), np.int32)
    _vote((points, normals, frames), slack, ballots, tallies, simd.aligned(3, WIDTH))
    return ballots, tallies[:, :SECTORS]


@simd.kernel
def _vote(
    matches: tuple[Array, ...], slack: float, ballots: Array, tallies: Array, scratch: Array
) -> None:
    points, normals, frames = matches
    for leaf in range(-(-points.shape[1] // WIDTH)):
        source, target = (
            tree.gather(points[0], leaf, scratch),
            tree.gather(points[1], leaf, scratch),
        )
        one, other = tree.gather(normals[0], leaf, scratch), tree.gather(normals[1], leaf, scratch)
        for seed in range(len(ballots)):
            first, second = frames[0, seed], frames[1, seed]
            (x, y, z), (u, v, w) = _moved(first, source), _moved(second, target)
            length = simd.sqrt(simd.squared((x, y, z)))
            slopes = absolute(dot(point(first, 2), one)), absolute(dot(point(second, 2), other))
            agrees = (
                (absolute(length - simd.sqrt(simd.squared((u, v, w)))) < slack)
                & (absolute(z - w) < slack + _TILT * length)
                & (absolute(slopes[0] - slopes[1]) < _SLOPE)
            )
            cosine, sine = x * u + y * v, x * v - y * u
            # Dividing by the L1 norm stands in for an arctangent.
            cosine = cosine / (absolute(cosine) + absolute(sine))
            sector = where(sine >= 0.0, 1.0 - cosine, 3.0 + cosine) * (SECTORS // 4)
            simd.store(scratch, 0, where(agrees, simd.lower(sector, SECTORS - 1), SECTORS))
            for lane, row in enumerate(tree.rows_of(points[0], leaf, leaf + 1)):
                ballots[seed, np.uint64(row)] = ballot = np.uint8(scratch[0, lane])
                tallies[seed, ballot] += 1


@simd.inlined
def _hat(offset: Lanes) -> Lanes:
    return simd.upper(1.0 - absolute(offset), 0.0)


@simd.inlined
def _cross(a: Triple, b: Triple) -> Triple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@simd.inlined
def _turned(pose: Array, vector: Triple) -> Triple:
    return dot(point(pose, 0), vector), dot(point(pose, 1), vector), dot(point(pose, 2), vector)


@simd.inlined
def _moved(pose: Array, place: Triple) -> Triple:
    x, y, z = _turned(pose, place)
    return x + pose[0, 3], y + pose[1, 3], z + pose[2, 3]
