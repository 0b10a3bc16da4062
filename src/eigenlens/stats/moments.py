"""Weight, mean and centred scatter: all that PCA needs of the rows, in a form that merges."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eigenlens.core.typing import Array


@dataclass(frozen=True)
class Moments:
    """The first two moments of a set of rows.

    The mean is ``origin + offset``, kept in two parts so that a large common level costs no
    digits. ``scatter`` is the sum of centred outer products, or only its diagonal. With a
    diagonal, ``weight`` may differ from column to column, as it does when cells are missing.
    """

    weight: Any
    origin: Array
    offset: Array
    scatter: Array

    @classmethod
    def from_sums(cls, weight: Any, origin: Array, sums: Array, products: Array) -> "Moments":
        """Build from the sums and products of rows that had ``origin`` subtracted."""
        offset = sums / (weight + (weight == 0))
        return cls(weight, origin, offset, products - _outer(sums, offset, products.ndim))

    @property
    def mean(self) -> Array:
        """The mean, rounded to one number per column."""
        return self.origin + self.offset

    @property
    def squares(self) -> Array:
        """Each column's sum of squared deviations."""
        return self.scatter if self.scatter.ndim == 1 else self.scatter.diagonal()

    def merge(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        origin = np.where(self.weight > 0, self.origin, other.origin)
        step = (other.origin - origin) + (other.offset - self.offset)
        share = other.weight / (weight + (weight == 0))
        between = _outer(step * (self.weight * share), step, self.scatter.ndim)
        scatter = self.scatter + other.scatter + between
        return Moments(weight, origin, self.offset + step * share, scatter)


def prescale_for(size: Array | float) -> Array:
    """The power of two that brings each size near 1, so that its square stays in range."""
    return np.asarray(np.ldexp(1.0, np.clip(-np.frexp(size)[1], -1000, 1000)))


def widest(first: Array | None, second: Array | None) -> Array | None:
    """Merge the largest values of two sets of rows, if they are kept."""
    return None if first is None or second is None else np.maximum(first, second)


def _outer(left: Array, right: Array, ndim: int) -> Array:
    return left * right if ndim == 1 else left[:, None] * right
