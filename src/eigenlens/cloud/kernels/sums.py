"""The ten sums that describe a neighbourhood, taken about the point whose neighbourhood it is.

That origin lies among the neighbours, so map coordinates cost no digits.
"""

from typing import TypeAlias

from eigenlens.cloud.kernels.jit import inlined
from eigenlens.cloud.kernels.simd import Lanes, multiply_add, spread, store, where
from eigenlens.core.typing import Array

#: The count; x, y, z; then xx, yy, zz, xy, xz, yz.
Sums: TypeAlias = tuple[Lanes, ...]
SUMS = 10


@inlined
def no_sums() -> Sums:
    """The sums of no points."""
    zero = spread(0.0)
    return zero, zero, zero, zero, zero, zero, zero, zero, zero, zero


@inlined
def add_point(sums: Sums, inside: Lanes, x: Lanes, y: Lanes, z: Lanes) -> Sums:
    """Add the offset ``(x, y, z)`` in the lanes where it is ``inside``."""
    x, y, z = where(inside, x, 0.0), where(inside, y, 0.0), where(inside, z, 0.0)
    return (
        where(inside, sums[0] + 1.0, sums[0]),
        sums[1] + x,
        sums[2] + y,
        sums[3] + z,
        multiply_add(x, x, sums[4]),
        multiply_add(y, y, sums[5]),
        multiply_add(z, z, sums[6]),
        multiply_add(x, y, sums[7]),
        multiply_add(x, z, sums[8]),
        multiply_add(y, z, sums[9]),
    )


@inlined
def store_sums(out: Array, leaf: int, sums: Sums) -> None:
    """Write into an array of shape ``(leaves, SUMS, WIDTH)``."""
    for position in range(SUMS):
        store(out, leaf * SUMS + position, sums[position])
