"""Serial dependence between rows, and telling a time series from a table that is merely sorted."""

import numpy as np

from eigenlens.core.typing import Array

# The order is judged from at most this many cells, and rows.
_ORDER_CELLS, _ORDER_ROWS = 2**22, 4096
# A column is autocorrelated above this lag-one correlation, if that is so many errors from zero.
_AUTOCORRELATION, _SIGNIFICANT_Z = 0.2, 4
# A row's step to its neighbour is compared with its step to the row this far off.
_FAR = 4
# A column that moves one way in this share of its steps is a clock, or what the rows are sorted by.
_ONE_WAY = 0.9

# Alarms are too few to show how they cluster, so that is measured on this top share of the scores.
_CLUSTER_SHARE = 0.1

# A column is sorted when this share of its changes go one way; several sorted runs qualify too.
_SORTED_SHARE = 0.98

# A column that the sort key explains to within this share of its variance is a function of it.
_FUNCTION_SHARE = 0.02

_KEY_DEGREE = 3

# From this many columns on, no ordering of independent rows gives them a longer lag than this.
_WIDE, _SERIATED_LAG = 100, 5
# Such an ordering joins unrelated rows, with a cosine under the first, at this share of its steps.
_UNRELATED, _JOINS = 0.1, 0.05


def middle_stretch(shape: tuple[int, int]) -> slice:
    """The rows of a table from which its order is judged."""
    count = min(shape[0], _ORDER_ROWS, max(_ORDER_CELLS // shape[1], 64))
    start = (shape[0] - count) // 2
    return slice(start, start + count)


def is_autocorrelated(cells: Array) -> bool:
    """Whether centred rows have a lag-one autocorrelation beyond chance."""
    standard_error = 1 / np.sqrt(len(cells))
    alike = np.vecdot(cells[1:].T, cells[:-1].T)
    energy = np.vecdot(cells.T, cells.T)
    singly = alike > max(_AUTOCORRELATION, _SIGNIFICANT_Z * standard_error) * energy
    # With few rows no single column is significant, so the pooled correlation is tested too.
    return bool(singly.any() or alike.sum() > (_AUTOCORRELATION + standard_error) * energy.sum())


def decorrelation_lag(cells: Array) -> int:
    """The lag at which an AR(1) process falls below the threshold of autocorrelation.

    Its coefficient is the upper quartile of the columns' lag-one autocorrelations.
    """
    energy = np.vecdot(cells.T, cells.T)
    alike = np.vecdot(cells[1:].T, cells[:-1].T)[energy > 0] / energy[energy > 0]
    decay = np.clip(np.quantile(alike, 0.75), _AUTOCORRELATION, 1 - 1 / len(cells))
    return int(np.ceil(np.log(_AUTOCORRELATION) / np.log(decay)))


def is_time_series(cells: Array) -> bool:
    """Whether the variogram grows with the lag, by a sign test.

    Independent rows that are sorted are autocorrelated too, but within a short stretch their order
    makes no difference. Counting only signs keeps a few jumps from deciding.
    """
    if len(cells) <= _FAR:
        return False
    near, far = cells[1 : 1 - _FAR] - cells[:-_FAR], cells[_FAR:] - cells[:-_FAR]
    ups, downs = (near > 0).sum(axis=0), (near < 0).sum(axis=0)
    free = np.maximum(ups, downs) < _ONE_WAY * (ups + downs)
    if not free.any():
        return False
    growth = np.square(far[:, free]) - np.square(near[:, free])
    together = np.sign(growth @ (1 / np.vecdot(cells.T, cells.T)[free]))
    singly = np.sign(growth, out=growth)
    standard_error = np.sqrt(np.count_nonzero(singly, axis=0) * 2 * np.log(2 * free.sum()))
    return bool(
        together.sum() > _SIGNIFICANT_Z * np.sqrt(len(together))
        or (singly.sum(axis=0) > standard_error + _SIGNIFICANT_Z * np.sqrt(len(singly))).any()
    )


def is_seriated(cells: Array) -> bool:
    """Whether a wide table's rows may be in the order of a dendrogram, or of many small classes.

    These drift apart like a short series, but the chain breaks where one cluster meets the next.
    """
    if cells.shape[1] < max(len(cells), _WIDE) or decorrelation_lag(cells) > _SERIATED_LAG:
        return False
    lengths = np.linalg.norm(cells, axis=1)
    unrelated = np.vecdot(cells[1:], cells[:-1]) < _UNRELATED * lengths[1:] * lengths[:-1]
    return bool(unrelated.mean() >= _JOINS)


def exceedance_dependence(scores: Array) -> float:
    """The integrated autocorrelation of high scores, summed until it first turns negative."""
    high = (scores > np.quantile(scores, 1 - _CLUSTER_SHARE)).astype(float)
    if not high.any():
        return 1.0
    from scipy import fft

    spectrum = fft.rfft(high - high.mean(), fft.next_fast_len(2 * len(high), real=True))
    covariances = fft.irfft(np.abs(spectrum) ** 2)[: len(high)]
    end = int(np.argmax(covariances <= 0))
    return float(1 + 2 * covariances[1:end].sum() / covariances[0])


def sorted_column(cells: Array) -> int | None:
    """The column that rises or falls most steadily, if the rows are sorted by one."""
    steps = np.diff(cells, axis=0)
    rises, falls = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    along = np.maximum(rises, falls)
    along[along < _SORTED_SHARE * (rises + falls)] = 0
    return int(along.argmax()) if along.any() else None


def detrended(cells: Array, key: int) -> Array:
    """The residuals of each column on a cubic in column ``key``, less those that it explains."""
    powers = np.vander(cells[:, key] / (np.abs(cells[:, key]).max() or 1), _KEY_DEGREE + 1)
    rest = cells - powers @ np.linalg.lstsq(powers, cells)[0]
    return rest[:, np.vecdot(rest.T, rest.T) > _FUNCTION_SHARE * np.vecdot(cells.T, cells.T)]
