"""Rules for k that read the variances: Horn's, the elbow, Gavish and Donoho's, and Minka's."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import gammaln

from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array
from eigenlens.selection.spectra import noise_quantiles
from eigenlens.sources.tiles import spans

# The baseline is the level that unrelated columns stay below this often.
_LEVEL = 0.95
# Permutations are made in batches, and long columns in pieces, of about this many cells.
_PIECE_CELLS = 2**18
# Variances below this share of the largest are zero; it also floors the noise and the gaps.
_ZERO = 1e-28


def permutation_baseline(
    table: Array, permutations: int, random: np.random.Generator, circular: bool = False
) -> Array:
    """Parallel analysis: for each squared singular value, the level that unrelated columns reach.

    Each column is permuted on its own (Buja and Eyuboglu), which keeps its variance and its tails,
    or shifted circularly, which also keeps its autocorrelation. Missing cells stay in place, as 0.
    """
    rows, width = table.shape
    unit = np.nanmax(np.abs(table))
    columns, every = table.T / unit, np.arange(width)
    seen = columns == columns
    # Any rotation of a shuffled column is a uniformly random permutation of it, and costs a copy.
    twice = np.empty((width, 2 * rows), np.float32)
    columns = columns if circular else random.permuted(columns, axis=1)
    if complete := seen.all():
        twice[:, :rows] = twice[:, rows:] = columns
        rotations = sliding_window_view(twice, rows, axis=1)
        shifts = random.integers(rows, size=(permutations, width))
    else:
        counts = seen.sum(axis=1)
        cycles = (counts.cumsum() - counts)[:, None] + np.arange(2 * rows) % counts[:, None]
        twice[:] = columns[columns == columns][cycles]
        places = seen.cumsum(axis=1) + 2 * rows * every[:, None]
        shifts = random.integers(counts, size=(permutations, width))
    batches = np.array_split(shifts, min(permutations, -(-shifts.size * rows // _PIECE_CELLS)))

    def gram(batch: Array, span: slice) -> Array:
        if complete:
            piece = rotations[every, batch, span]
        else:
            piece = twice.take(batch[..., None] + places[:, span]) * seen[:, span]
        return np.asarray(piece.mT @ piece if rows < width else piece @ piece.mT, np.float64)

    def spectra(batch: Array) -> Array:
        pieces = spans(rows, max(_PIECE_CELLS // width, 4 * width))
        return np.linalg.eigvalsh(sum(gram(batch, span) for span in pieces))[:, ::-1]

    permuted = ordered_map(spectra, batches, "Permuting the columns")
    levels = np.quantile(np.vstack(permuted), _LEVEL, axis=0, method="weibull")
    return np.asarray(np.maximum(levels, 0) * unit**2)


def count_above(squares: Array, baseline: Array) -> int:
    """The components before the first that fails to beat the baseline."""
    beats = squares > baseline[: len(squares)]
    return int(np.append(beats, False).argmin())


def elbow_k(variances: Array) -> int:
    """The components before the point of the scree plot that lies farthest below its chord."""
    chord = np.linspace(variances[0], variances[-1], len(variances))
    return max(int((chord - variances).argmax()), 1)


def gavish_donoho_k(variances: Array, short: int, long: int) -> int:
    """The components above the best hard threshold for equal noise of unknown size.

    The noise is estimated from the median singular value. ``short`` and ``long`` are the sides of
    the table. Gavish and Donoho, "The optimal hard threshold for singular values is 4/√3" (2014).
    """
    beta = short / long
    known = 2 * (beta + 1) + 8 * beta / (beta + 1 + np.sqrt(beta**2 + 14 * beta + 1))
    median = np.median(np.sqrt(np.pad(variances, (0, short - len(variances))))) ** 2
    noise = median / noise_quantiles(np.array([0.5]), beta)[0]
    return int(np.count_nonzero(variances > known * noise))


def minka_k(variances: Array, n_samples: float) -> int:
    """The k from 1 to p − 1 with the most evidence, given all p variances."""
    return int(np.argmax(minka_evidence(variances, n_samples))) + 1 if len(variances) > 1 else 1


def minka_evidence(variances: Array, n_samples: float) -> Array:
    """The log evidence of k = 1 … p − 1, up to a constant, in O(p²) and in any unit.

    Minka, "Automatic choice of dimensionality for PCA" (2000).
    """
    p = len(variances)
    values = np.maximum(variances / (variances[0] or 1.0), _ZERO)
    k = np.arange(1, p)
    noise = np.cumsum(values[::-1])[::-1][1:] / (p - k)
    logs = np.log(values)
    free = p * k - k * (k + 1) / 2

    def log_gaps(gaps: Array) -> float:
        return float(np.log(np.maximum(gaps, _ZERO)).sum())

    # The Hessian's determinant: over i ≤ k and j > i, n (λi − λj) (1/λ̂j − 1/λ̂i), where λ̂ is
    # the noise variance beyond k.
    gaps = np.cumsum([log_gaps(values[i] - values[i + 1 :]) for i in range(p - 1)])
    inside = np.cumsum([log_gaps(1 / values[j] - 1 / values[:j]) for j in range(p - 1)])
    outside = (p - k) * [log_gaps(1 / noise[i - 1] - 1 / values[:i]) for i in k]
    hessian = gaps + inside + outside + free * np.log(n_samples)

    halves = (p - k + 1) / 2
    prior = np.cumsum(gammaln(halves) - halves * np.log(np.pi) - np.log(2))
    likelihood = -n_samples / 2 * (np.cumsum(logs)[:-1] + (p - k) * np.log(noise))
    volume = (free + k) / 2 * np.log(2 * np.pi) - hessian / 2 - k / 2 * np.log(n_samples)
    return np.where(values[:-1] > _ZERO, prior + likelihood + volume, -np.inf)
