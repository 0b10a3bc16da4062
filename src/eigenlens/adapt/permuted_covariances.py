"""How the two groups of a permutation differ in their leading subspaces and covariances.

The work is done on the pooled rows' principal components. Those do not depend on the labels, so
keeping only the leading ones leaves a permutation test exact.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from eigenlens.adapt.permutations import Permutations
from eigenlens.core.memory import require_memory
from eigenlens.core.progress import track
from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array
from eigenlens.solvers.symmetric import first_pairs
from eigenlens.sources import products
from eigenlens.sources.sampling import take
from eigenlens.sources.source import Source
from eigenlens.stats.spectrum import EPS, SINGLE, Spectrum

# Every permutation is measured on this many pooled components, or three per component compared.
_TESTED_COMPONENTS = 64
# Where there are more components, the baselines come from this many permutations on all of them:
# the fewest whose maximum is a 95% limit.
_FULL_PERMUTATIONS = 19
#: Whitening takes one direction for every this many pooled rows. With as many directions as rows,
#: the statistic would be the same for all permutations.
ROWS_PER_WHITENED = 4
# Angles come from their cosines, which cannot tell smaller ones than this from zero.
_ANGLE_DECIMALS = 6
# Below this many components, a permutation takes less time than handing it to a thread.
_THREADED_COMPONENTS = 32
# A large group is summed in parts of this many rows, which stay in the cache.
_CACHED_ROWS = 1024

_Scores = Callable[[Array], Iterator[Array]]


class CovarianceStats(NamedTuple):
    """For each permutation: principal angles, Bures distance, whitened covariance difference."""

    angles: Array
    bures: Array
    whitened: Array


def covariance_stats(
    pooled: Source,
    spectrum: Spectrum,
    permutations: Permutations,
    shift: Array,
    removed: float,
    k: int,
) -> tuple[CovarianceStats, CovarianceStats]:
    """Every permutation on the leading components, for the tests; random ones on all, as baseline.

    The share ``removed`` of the ``shift`` is first taken out of the pool.
    """
    (n, m), count = permutations.sizes, len(permutations.bits)
    basis = spectrum.components[: spectrum.rank] / pooled.unit
    shift = spectrum.components[: spectrum.rank] @ shift
    scatter = np.diag(spectrum.variances[: spectrum.rank] / pooled.unit**2 * (n + m - 1))
    rounding = EPS * scatter[0, 0] / (n + m - 1)
    scatter -= np.outer(shift, shift * (1 - (1 - removed) ** 2) * n * m / (n + m))

    steps = np.outer([m, -n], shift * removed / (n + m))

    def measure(which: range, scores: _Scores, whitening: Array) -> CovarianceStats:
        size = len(whitening)

        def one(permutation: int) -> tuple[Array, float, float]:
            parts = scores(permutations.smaller_group(permutation))
            return _compare(parts, scatter[:size, :size], n + m, k, whitening)

        if size >= _THREADED_COMPONENTS:
            results = ordered_map(one, which, "Permuting the rows")
        else:
            results = list(map(one, track(which, "Permuting the rows", len(which))))
        return CovarianceStats(*map(np.array, zip(*results, strict=True)))

    size = min(max(_TESTED_COMPONENTS, 3 * k), spectrum.rank)
    require_memory(8 * (n + m) * size, "the pooled scores", "pass fewer rows")
    scores = products.project(pooled, basis[:size], np.float64)
    scores[:n] += steps[0, :size]
    scores[n:] += steps[1, :size]
    variances, directions = np.linalg.eigh(scatter[:size, :size] / (n + m - 1))
    kept = variances > size * rounding
    kept[: -whitened_count(pooled, size)] = False
    whitening = directions[:, kept] / np.sqrt(variances[kept])

    def leading_scores(group: Array) -> Iterator[Array]:
        parts = np.array_split(group, 1 + len(group) // max(_CACHED_ROWS, size))
        return (scores.take(part, axis=0) for part in parts)

    tested = measure(range(count), leading_scores, whitening)
    if size == spectrum.rank:
        return tested, CovarianceStats(*(each[1:] for each in tested))
    require_memory(32 * min(n, m) * pooled.width, "permuting the rows", "pass fewer rows")

    def all_scores(group: Array) -> Iterator[Array]:
        # Few rows of a tile are picked, so tiles are as long as they may be.
        tile_size = pooled.tile_size(n + m)
        picked = take(pooled, group, lambda tile: pooled.preprocess(tile) @ basis.T, tile_size)
        yield picked + steps[(group >= n).astype(int)]

    which = range(1, min(_FULL_PERMUTATIONS + 1, count))
    return tested, measure(which, all_scores, np.empty((spectrum.rank, 0)))


def whitened_count(pooled: Source, rank: int) -> int:
    """How many directions the whitened measures cover."""
    return max(1, min(_TESTED_COMPONENTS, rank, pooled.shape[0] // ROWS_PER_WHITENED))


def _compare(
    parts: Iterator[Array], scatter: Array, rows: int, k: int, whitening: Array
) -> tuple[Array, float, float]:
    """One group against the rest of ``rows`` rows, which sum to zero and have this scatter."""
    count, size = 0, len(scatter)
    total, own = np.zeros(size), np.zeros_like(scatter)
    for group in parts:
        count, total = count + len(group), total + np.ones(len(group)) @ group
        own += group.T @ group
    mean = total / count
    own -= np.outer(total, mean)
    rest = scatter - own
    rest -= np.outer(mean * (count * rows / (rows - count)), mean)
    rest /= rows - count - 1
    own /= count - 1
    if count < size:
        # The small Gram matrix turns the rows into the components times their deviations.
        group = group - mean
        root = np.linalg.eigh(group @ group.T)[1].T[::-1] @ group / np.sqrt(count - 1)
        leading = np.linalg.qr(root[:k].T)[0].T
    else:
        variances, vectors = np.linalg.eigh(own)
        leading = vectors.T[::-1][:k]
        root = np.sqrt(np.maximum(variances, 0))[:, None] * vectors.T
    other = first_pairs(rest, k, SINGLE, EPS).vectors[:k]
    cosines = np.linalg.svd(leading @ other.T, compute_uv=False)
    fidelity = np.sqrt(np.maximum(np.linalg.eigvalsh(root @ rest @ root.T), 0)).sum()
    # The rotation of one component shows in its row, and would be lost in the whole matrix's norm.
    whitened = whitening.T @ own @ whitening - whitening.T @ rest @ whitening
    return (
        np.arccos(np.minimum(cosines, 1)).round(_ANGLE_DECIMALS),
        float(np.sqrt(max(own.trace() + rest.trace() - 2 * fidelity, 0))),
        float(np.linalg.norm(whitened, axis=1).max(initial=0)),
    )
