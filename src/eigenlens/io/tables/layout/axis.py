"""Telling a header of numbers, such as wavelengths or years, from a first row of data."""

import numpy as np

from eigenlens.core.typing import Array

# An axis is evenly spaced to within this share of its step.
_EVEN = 0.05
# So many evenly spaced numbers in a row do not arise by chance.
_LONG = 6
# Lying this many ranges from the rows below, in nearly every column, is no chance either. The
# range of two or three rows says little, so they need more.
_FAR, _FAR_FROM_FEW = 3, 30
_YEARS = (1800, 2200)


def runs_one_way(values: Array) -> bool:
    """Whether each value is above the last, or each below."""
    steps = np.diff(values)
    return bool((steps > 0).all() or (steps < 0).all())


def is_axis(first: Array, below: Array, has_words: bool) -> bool:
    """Whether ``first``, which runs one way, is unlike the rows ``below``.

    ``has_words`` says that the row also has a word where the others have none, or a different one.
    """
    steps = np.diff(first)
    low, high = np.fmin.reduce(below), np.fmax.reduce(below)
    outside = np.maximum(low - first, first - high)
    far = outside > (high - low) * (_FAR if len(below) > 3 else _FAR_FROM_FEW)
    if far.mean() > 0.9 and len(below) > 1 and (has_words or len(first) > 2):
        return True
    whole = bool((first % 1 == 0).all())
    rounder = whole and 2 * np.count_nonzero(below % 1 > 0) > np.isfinite(below).sum()
    if len(first) == 2:
        return bool(rounder and list(first) == [0, 1])  # What pandas calls unnamed columns.
    if not _evenly_spaced(first) or any(map(_evenly_spaced, below[:3])):
        return False
    years = whole and _YEARS[0] < first.min() and first.max() < _YEARS[1] and abs(steps[0]) == 1
    return bool(len(first) >= _LONG or has_words or rounder or years)


def _evenly_spaced(values: Array) -> bool:
    steps = np.diff(values)
    return bool(np.ptp(steps) < _EVEN * abs(steps.mean()))
