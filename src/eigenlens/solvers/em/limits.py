"""Telling whether cells are missing because they are low, and fitting the limits if so.

There are two signs. Columns with a low level lack more cells, as under one detection limit for
all; or the rest of its row predicts a low value for a missing cell, as under a limit for each
column. The second, or a weak first, is believed only if the censored model then explains which
cells are missing.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit, log_expit, log_ndtr, xlogy

from eigenlens.core.linalg import safe_divide
from eigenlens.core.typing import Array
from eigenlens.solvers.em.variational import moderated
from eigenlens.sources.sampling import random_positions
from eigenlens.stats.completion import DetectionLimits
from eigenlens.stats.gaussians import GaussianMixture
from eigenlens.stats.ppca import NOISE_FLOOR, PPCAParams

# A sign counts beyond this many standard errors, which chance gives once in four thousand times.
_CLEAR = 3.5
# A weaker correlation has other causes, as when good films are rated more often.
_LEAST_TREND = 0.4
# A few columns cannot show a clear trend, so one limit for all is tried beyond this many.
_WORTH_TRYING = 1.0
# Two columns lack the same rows by design if chance gives such a pair in this share of tables.
_COINCIDENCE = 0.01
# The limits are fitted on about this many cells, but on no fewer rows.
_CELLS, _FEWEST_ROWS = 100_000, 200
# Observed cells are predicted from the other columns in this many turns.
_FOLDS = 10
_EM_STEPS, _CURVE_ROUNDS, _CURVE_TRIALS, _NEWTON_STEPS = 15, 3, 60, 8
# The priors, in rows: the noise is near that of the observed cells, and the slope near 1.
_NOISE_ROWS, _SLOPE_ROWS = 4, 4
# The censored model may miss this share of what a free logistic regression explains, and this much
# log-likelihood more by chance.
_SHORTFALL, _SLACK = 0.25, 3.0
_LEAST_CHANCE, _FIRST_CHANCE = 1e-6, 0.01


def find_limits(
    block: Array, model: GaussianMixture | PPCAParams, levels: Array, units: Array, certain: bool
) -> DetectionLimits | None:
    """The limits of standardised columns, whose values are ``levels + units * block``.

    With ``certain``, every column that lacks cells has one. No floor is set here.
    """
    sample = block[random_positions(len(block), max(_CELLS // block.shape[1], _FEWEST_ROWS))]
    shares = (blank := np.isnan(sample)).mean(axis=0)
    apart = ~_missing_by_design(blank)
    by_level = _level_sign(levels[apart], shares[apart], len(sample))
    # How far each column's fills lie above its observed mean, which is 0, in standard errors.
    fills = model.conditional_mean(sample) * blank
    errors = np.sqrt(safe_divide(np.square(fills).sum(axis=0), 1 - shares))
    signs = safe_divide(fills.sum(axis=0), errors)
    overall = signs.sum() / np.sqrt(np.count_nonzero(signs) or 1) < -_CLEAR
    if not (certain or by_level < -_WORTH_TRYING or overall or signs.min() < -_CLEAR):
        return None
    table = _Table(sample, np.nanmin(block, axis=0), model)
    own = table.fitted(table.own_limits(), each_chance=not certain)
    fits, lacking = table.pattern_likelihoods(own), shares > 0
    free, plain = table.logistic_likelihoods()
    explains = fits > free - _SHORTFALL * (free - plain) - _SLACK
    censored = lacking & explains & (own.chance < shares / 2)
    # Weak signs add up only if most columns agree.
    agreeing = overall and (censored & (signs < 0)).sum() >= lacking.sum() / 2
    if by_level < -_WORTH_TRYING:
        common = table.common_limit(levels, units)
        # A clear trend needs no rival beaten but limits that most columns have of their own.
        rival = fits[lacking].sum() if agreeing or by_level >= -_CLEAR else -np.inf
        rival = max(rival, free.sum() if by_level >= -_CLEAR else -np.inf)
        # Akaike's penalty: the other models have two parameters for each column.
        fit = table.pattern_likelihoods(common).sum() + 2 * lacking.sum()
        if fit > rival and common.chance[0] < shares.mean() / 2:
            return common
    if certain:
        return replace(own, censored=lacking)
    if not agreeing:
        censored &= signs < -_CLEAR
    return replace(own, censored=censored) if censored.any() else None


def _missing_by_design(blank: Array) -> Array:
    """The columns that lack just the same rows as another, where chance would never do that.

    A skipped block of questions does so, or the changes in a panel's first year. A limit does not.
    """
    (rows, width), shares = blank.shape, blank.mean(axis=0)
    _, pattern, counts = np.unique(np.packbits(blank.T, axis=1), False, True, True, axis=0)
    log_chance = rows * np.log(shares**2 + (1 - shares) ** 2)
    return np.asarray((counts[pattern] > 1) & (log_chance < np.log(_COINCIDENCE / width**2)))


def _level_sign(levels: Array, shares: Array, rows: int) -> float:
    """The correlation of the missing share with the level's rank, in standard errors.

    It is 0 if the shares differ by no more than chance, or fall only weakly with the level.
    """
    if not shares.any():
        return 0.0
    chance = shares.mean() * (1 - shares.mean()) / rows
    if not shares.var() > chance * (1 + _CLEAR * np.sqrt(2 / len(shares))):
        return 0.0
    ranks, shares = np.argsort(np.argsort(levels)) - (len(levels) - 1) / 2, shares - shares.mean()
    link = float(safe_divide(ranks @ shares, float(np.sqrt((ranks @ ranks) * (shares @ shares)))))
    if link > -_LEAST_TREND:
        return 0.0
    return float(np.arctanh(0.999 * link) * np.sqrt(max(len(levels) - 3, 0)))


class _Table:
    """Some rows, the least value of each column in all rows, and a model without censoring."""

    def __init__(self, values: Array, least: Array, model: GaussianMixture | PPCAParams) -> None:
        self.values, self.least, self.blank = values, least, np.isnan(values)
        self.places = np.nonzero(self.blank)
        # Each cell's expectation, given the rest of its row but for its fold of columns.
        self.predictions = np.empty_like(values)
        for fold in range(min(_FOLDS, values.shape[1])):
            hidden = values.copy()
            hidden[:, fold::_FOLDS] = np.nan
            self.predictions[:, fold::_FOLDS] = model.conditional_mean(hidden)[:, fold::_FOLDS]
        counts = np.count_nonzero(~self.blank, axis=0)
        errors = safe_divide(np.nansum(np.square(values - self.predictions), axis=0), counts)
        self.noise = np.maximum(moderated(errors, counts - 1.0), NOISE_FLOOR)

    def own_limits(self) -> DetectionLimits:
        """The start: a hard limit at each column's least value."""
        ones = np.ones(len(self.least))
        line, curve = (0 * ones, ones, self.noise), (self.least, 0 * ones, _FIRST_CHANCE * ones)
        return DetectionLimits(ones > 0, *line, *curve, -np.inf * ones)

    def fitted(self, limits: DetectionLimits, each_chance: bool = False) -> DetectionLimits:
        """The limits with each column's regression fitted by EM."""
        rows, width = self.values.shape
        columns, values = self.places[1], self.values.copy()
        middle = self.predictions.mean(axis=0)
        centred = self.predictions - middle
        squares, missing = np.square(centred).sum(axis=0), self.predictions[self.places]
        for _ in range(2 * _EM_STEPS if each_chance else _EM_STEPS):
            unseen = limits.unseen(missing, columns)
            values[self.places] = unseen.means
            means = values.mean(axis=0)
            prior = _SLOPE_ROWS * limits.noise
            slope = ((centred * values).sum(axis=0) + prior) / (squares + prior)
            errors = np.square(values - means - slope * centred).sum(axis=0)
            errors += np.bincount(columns, unseen.variances, width) + _NOISE_ROWS * self.noise
            noise = errors / (rows + _NOISE_ROWS - 1)
            limits = replace(limits, intercept=means - slope * middle, slope=slope, noise=noise)
            if each_chance:
                random = np.bincount(columns, unseen.at_random, width)
                chance = safe_divide(random, random + rows - self.blank.sum(axis=0))
                limits = replace(limits, chance=np.clip(chance, _LEAST_CHANCE, 1 - _LEAST_CHANCE))
        return limits

    def common_limit(self, levels: Array, units: Array) -> DetectionLimits:
        """One dropout curve for all columns, fitted in turn with their regressions."""
        from scipy.optimize import minimize

        typical, lowest = np.median(units), np.min(levels + units * self.least)
        levels, units = (levels - lowest) / typical, units / typical
        observed = (levels + units * self.values)[~self.blank]
        missing, columns = self.predictions[self.places], self.places[1]

        def with_curve(limits: DetectionLimits, point: Array) -> DetectionLimits:
            chance = np.full(len(units), np.clip(expit(point[2]), _LEAST_CHANCE, 0.99))
            limit, softness = (point[0] - levels) / units, np.exp(point[1]) / units
            return replace(limits, limit=limit, softness=softness, chance=chance)

        def loss(point: Array, limits: DetectionLimits) -> float:
            limits = with_curve(limits, point)
            seen = log_ndtr((observed - point[0]) / np.exp(point[1])) + np.log1p(-limits.chance[0])
            return -float(seen.sum() + limits.unseen(missing, columns).log_probabilities.sum())

        # The two starts are a hard limit at the least value, and a soft one amid the low values.
        low = np.quantile(observed, self.blank.mean() / 2)
        starts = np.array([[0.0, -6.0, -5.0], [low, np.log(observed.std() / 2), -5.0]])
        tried = [self.fitted(with_curve(self.own_limits(), start)) for start in starts]
        point, limits = min(zip(starts, tried, strict=True), key=lambda pair: loss(*pair))
        for _ in range(_CURVE_ROUNDS):
            steps = np.vstack([np.zeros(3), np.diag([-np.exp(point[1]), 0.5, 1.5])])
            options = {"maxfev": _CURVE_TRIALS, "initial_simplex": point + steps}
            point = minimize(loss, point, (limits,), "Nelder-Mead", options=options).x
            limits = self.fitted(with_curve(limits, point))
        return limits

    def pattern_likelihoods(self, limits: DetectionLimits) -> Array:
        """For each column, the log-likelihood of which cells are missing."""
        margins = limits.limit - limits.intercept - limits.slope * self.predictions
        margins /= np.sqrt(limits.noise + limits.softness**2)
        seen = log_ndtr(-margins) + np.log1p(-limits.chance)
        unseen = limits.unseen(self.predictions[self.places], self.places[1])
        seen[self.places] = unseen.log_probabilities
        return seen.sum(axis=0)

    def logistic_likelihoods(self) -> tuple[Array, Array]:
        """The same under a logistic regression on the predictions, and under a plain rate."""
        design = np.stack([np.ones_like(self.predictions), self.predictions])
        coefficients = np.zeros((self.values.shape[1], 2))
        for _ in range(_NEWTON_STEPS):
            chances = expit(np.einsum("aij,ja->ij", design, coefficients))
            gradient = np.einsum("aij,ij->ja", design, self.blank - chances)
            hessian = np.einsum("aij,bij->jab", design, design * (chances * (1 - chances)))
            coefficients += np.linalg.solve(hessian + 0.01 * np.eye(2), gradient[..., None])[..., 0]
        odds = np.einsum("aij,ja->ij", design, coefficients)
        rate = self.blank.mean(axis=0)
        plain = len(odds) * (xlogy(rate, rate) + xlogy(1 - rate, 1 - rate))
        return log_expit(np.where(self.blank, odds, -odds)).sum(axis=0), plain
