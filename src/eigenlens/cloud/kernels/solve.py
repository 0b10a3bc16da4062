"""From a neighbourhood's sums to its eigenvalues and oriented normal.

Jacobi rotations have no branches, so they fill the lanes, and unlike the cubic formula they lose
no digits when two eigenvalues are close.
"""

from typing import TypeAlias

import numpy as np

from eigenlens.cloud.kernels.jit import inlined, kernel
from eigenlens.cloud.kernels.simd import (
    WIDTH,
    Lanes,
    absolute,
    count,
    load,
    lower,
    spread,
    sqrt,
    store,
    upper,
    where,
)
from eigenlens.cloud.kernels.sums import SUMS
from eigenlens.cloud.kernels.tree import leaf_end
from eigenlens.core.typing import Array

Triple: TypeAlias = tuple[Lanes, Lanes, Lanes]

#: The rows of scratch space that ``solve`` needs: three eigenvalues and the normal.
SCRATCH = 6

# Entries off the diagonal count as zero below this share of the trace, which is rounding.
_CONVERGED = 1e-16
# Convergence is quadratic and takes about ten rotations; this only bounds the loop.
_MOST_ROTATIONS = 60
# With the two smallest eigenvalues closer than this share of the largest, rounding in the sums
# could turn the normal by a thousandth of a degree or more.
_LEAST_GAP = 1e-10
# A normal this close to perpendicular to the direction that it should face takes its sign from
# `_TIE_BREAK`, so that the points of an exact wall agree. No axis-aligned wall is perpendicular to
# both.
_SQUARE = 1e-7
_TIE_BREAK = (0.8191725133961645, 0.1710436067037892, 0.0497004779019703)


@kernel
def solve(
    sums: Array,
    records: Array,
    facing: Array,
    precision: float,
    normals: Array,
    eigenvalues: Array,
    counts: Array,
    scratch: Array,
) -> None:
    """Write the results of ``records``, whose leaves ``sums`` describes, in the input's order.

    ``facing`` is a viewpoint followed by 1, or a direction followed by 0. ``precision`` is the
    relative rounding of the coordinates: a line that is no wider than that is still a line.
    """
    for leaf in range(len(sums)):
        _decompose(sums, leaf * SUMS, scratch)
        for row in range(leaf * WIDTH, leaf_end(records, leaf + 1)):
            lane, position = row - leaf * WIDTH, np.uint64(records[row, 3])
            x, y, z = records[row, 0], records[row, 1], records[row, 2]
            large, middle, small = scratch[0, lane], scratch[1, lane], scratch[2, lane]
            nx, ny, nz = scratch[3, lane], scratch[4, lane], scratch[5, lane]
            rounding = 0.25 * precision * precision * (x * x + y * y + z * z)
            valid = (middle - small > _LEAST_GAP * large) & (middle > rounding)
            x, y, z = (
                facing[0] - facing[3] * x,
                facing[1] - facing[3] * y,
                facing[2] - facing[3] * z,
            )
            side = nx * x + ny * y + nz * z
            if side * side <= _SQUARE * _SQUARE * (x * x + y * y + z * z):
                side = nx * _TIE_BREAK[0] + ny * _TIE_BREAK[1] + nz * _TIE_BREAK[2]
            sign = np.copysign(1.0, side) if valid else np.nan
            for axis in range(3):
                normals[position, axis] = sign * scratch[3 + axis, lane]
                eigenvalues[position, axis] = scratch[axis, lane]
            counts[position] = sums[leaf, 0, lane]


@inlined
def _decompose(sums: Array, at: int, out: Array) -> None:
    """Store the descending eigenvalues of the covariance, then the last one's eigenvector."""
    n, x, y, z = load(sums, at), load(sums, at + 1), load(sums, at + 2), load(sums, at + 3)
    mx, my, mz = x / n, y / n, z / n
    a, b, c = load(sums, at + 4) - mx * x, load(sums, at + 5) - my * y, load(sums, at + 6) - mz * z
    trace = a + b + c
    unit = where(trace > 0.0, 1.0 / trace, 0.0)  # At trace 1, no square overflows or underflows.
    a, b, c = a * unit, b * unit, c * unit
    ab = (load(sums, at + 7) - mx * y) * unit
    ac = (load(sums, at + 8) - mx * z) * unit
    bc = (load(sums, at + 9) - my * z) * unit
    zero, one = spread(0.0), spread(1.0)
    u, v, w = (one, zero, zero), (zero, one, zero), (zero, zero, one)
    for _ in range(_MOST_ROTATIONS):
        if not count(absolute(ab) + absolute(ac) + absolute(bc) > _CONVERGED):
            break
        half = 0.5 * (b - a)
        root = sqrt(half * half + ab * ab)
        tangent = where(root > 0.0, ab / where(half < 0.0, half - root, half + root), 0.0)
        cosine = 1.0 / sqrt(1.0 + tangent * tangent)
        sine = tangent * cosine
        # Clear the entry ab, then rename the axes in a cycle, so that bc is cleared next.
        a, b, c = b + tangent * ab, c, a - tangent * ab
        ab, ac, bc = sine * ac + cosine * bc, zero, cosine * ac - sine * bc
        u, v, w = _mix(sine, u, cosine, v), w, _mix(cosine, u, 0.0 - sine, v)
    scale, least = trace / upper(n - 1.0, 1.0), lower(lower(a, b), c)
    store(out, 0, scale * upper(upper(a, b), c))
    store(out, 1, scale * upper(upper(lower(a, b), lower(upper(a, b), c)), 0.0))
    store(out, 2, scale * upper(least, 0.0))
    for axis in range(3):
        store(out, 3 + axis, where(a == least, u[axis], where(b == least, v[axis], w[axis])))


@inlined
def _mix(p: Lanes, u: Triple, q: Lanes, v: Triple) -> Triple:
    return p * u[0] + q * v[0], p * u[1] + q * v[1], p * u[2] + q * v[2]
