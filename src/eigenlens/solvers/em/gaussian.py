"""A full covariance for a table with many more rows than columns, by EM (Little and Rubin).

An inverse-Wishart prior adds two rows for each column. Its scale is each column's own variance
given all the others, so exact relations stay exact while chance correlations shrink. Every two
steps are extrapolated by SQUAREM (Varadhan and Roland, 2008).
"""

import numpy as np

from eigenlens.core.progress import track
from eigenlens.core.typing import Array
from eigenlens.solvers.em.iteration import PROGRESS, Fit, Stopping, Sweep
from eigenlens.stats.gaussians import GaussianMixture, IncompleteRows

# Added to each standardised variance. Less would cost the precision matrix its digits.
_FLOOR = 1e-8
# The longest extrapolation, in EM steps, grows by this factor on success and shrinks on failure.
_STEP_GROWTH = 4
# The prior is worth this many rows for each column.
_PRIOR_ROWS = 2
# A relation that few rows show may be chance, so the prior's scale is at least this times (p / n)².
_DOUBT = 0.01
# A mixture has up to this many components, and starts from clusters of at least so many rows.
_COMPONENTS, _FEWEST_ROWS = 4, 4
# Further steps would overfit: the mixture is meant to bend the one Gaussian, not to find clusters.
_MIXTURE_STEPS = 2
# Each component's covariance has a prior of this many rows of the whole's, for each column.
_POOLING = 0.5
# A column is not normal when Jarque and Bera's test rejects at this level, shared by all columns.
_NORMALITY_LEVEL = 0.01


def fit_gaussian(sweep: Sweep, start: GaussianMixture, stopping: Stopping) -> Fit[GaussianMixture]:
    observed = float(sweep(lambda rows: rows.observed.sum()))
    iterates, longest, best, gain, passes = [start], float(_STEP_GROWTH), -np.inf, np.inf, 0
    before = after = start
    for _ in track(range(stopping.most_passes), PROGRESS):
        passes += 1
        extrapolating = len(iterates) == 3
        point, length = _extrapolated(iterates, longest) if extrapolating else (iterates[-1], 1.0)
        following, likelihood = _step(sweep, point)
        if extrapolating and not likelihood >= best:
            iterates, longest = iterates[-1:], max(length / _STEP_GROWTH, 1.0)
            continue
        gain, best, before, after = abs(likelihood - best) / observed, likelihood, point, following
        if extrapolating:
            iterates, longest, gain = [following], max(longest, length * _STEP_GROWTH), np.inf
        elif gain < stopping.tolerance:
            break
        else:
            iterates.append(following)
    change = np.abs(before.covariances[0].diagonal() / after.covariances[0].diagonal() - 1).max()
    return Fit(after, passes, bool(gain < stopping.tolerance), float(change))


def independent_columns(width: int) -> GaussianMixture:
    """The start for standardised columns."""
    return _single(np.zeros(width), np.eye(width))


def looks_normal(block: Array) -> bool:
    """Whether the observed cells of every centred column pass for normal."""
    counts = np.count_nonzero(block == block, axis=0)
    values = np.nan_to_num(block)
    squares = values * values
    second, third, fourth = (
        x.sum(axis=0) / counts for x in (squares, squares * values, squares**2)
    )
    statistics = counts / 6 * (third**2 / second**3 + (fourth / second**2 - 3) ** 2 / 4)
    # Columns with a few distinct values escape the test in small tables.
    ordered = np.sort(block, axis=0)
    distinct = 1 + np.count_nonzero(ordered[1:] > ordered[:-1], axis=0)
    limit = -2 * np.log(_NORMALITY_LEVEL / block.shape[1])
    return bool((statistics < limit).all() and (2 * distinct > np.minimum(counts, 20)).all())


def fit_mixture(block: Array, whole: GaussianMixture) -> GaussianMixture:
    """A few Gaussians near ``whole``, which follow curves, clusters and unequal spreads."""
    rows = IncompleteRows.of(block)
    given = whole.condition(rows)
    weights = _bisected(given.deviations[0])
    if len(weights) == 1:
        return whole
    completed = given.deviations + whole.means
    unseen = given.summed_covariances() * weights.mean(axis=1)[:, None, None]
    prior = _POOLING * block.shape[1]
    mixture = whole
    for step in range(_MIXTURE_STEPS):
        if step:
            given = mixture.condition(rows)
            # A component of one or two rows would put those rows into the model.
            kept = given.responsibilities.sum(axis=1) >= _FEWEST_ROWS - 1
            weights, unseen = given.responsibilities[kept], given.summed_covariances()[kept]
            completed = (given.deviations + mixture.means[:, None])[kept]
        sizes = weights.sum(axis=1)
        means = ((weights[:, None] @ completed)[:, 0] + whole.means) / (sizes[:, None] + 1)
        deviations = completed - means[:, None]
        scatter = (deviations * weights[..., None]).mT @ deviations + unseen
        covariances = (scatter + prior * whole.covariances) / (sizes + prior)[:, None, None]
        mixture = GaussianMixture(sizes / sizes.sum(), means, covariances)
    return mixture


def _bisected(rows: Array) -> Array:
    """Memberships, by splitting the widest cluster across its first component (Boley, 1998)."""
    clusters = [np.arange(len(rows))]
    while len(clusters) < _COMPONENTS:
        parts = [rows[members] - rows[members].mean(axis=0) for members in clusters]
        sizes = [np.vdot(part, part) * (len(part) >= 2 * _FEWEST_ROWS) for part in parts]
        if not sizes[widest := int(np.argmax(sizes))]:
            break
        members, part = clusters.pop(widest), parts[widest]
        scores = part @ np.linalg.eigh(part.T @ part)[1][:, -1]
        cut = np.clip(np.count_nonzero(scores < 0), _FEWEST_ROWS, len(part) - _FEWEST_ROWS)
        clusters += np.split(members[np.argsort(scores, kind="stable")], [cut])
    weights = np.zeros((len(clusters), len(rows)))
    for row, members in zip(weights, clusters, strict=True):
        row[members] = 1
    return weights


def _single(mean: Array, covariance: Array) -> GaussianMixture:
    return GaussianMixture(np.ones(1), mean[None], covariance[None])


def _step(sweep: Sweep, model: GaussianMixture) -> tuple[GaussianMixture, float]:
    """The next model, and the log-likelihood of this one."""

    def expect(rows: IncompleteRows) -> tuple[float, Array, Array, float]:
        given = model.condition(rows)
        deviations = given.deviations[0]
        scatter = deviations.T @ deviations + given.summed_covariances()[0]
        return len(deviations), deviations.sum(axis=0), scatter, given.likelihood

    count, sums, scatter, likelihood = sweep(expect)
    width, shift = len(sums), sums / count
    covariance = scatter / count - shift[:, None] * shift
    covariance.flat[:: width + 1] += _FLOOR
    ridged = covariance.copy()
    ridged.flat[:: width + 1] += _DOUBT * (width / count) ** 2
    partial = 1 / np.linalg.inv(ridged).diagonal()
    covariance.flat[:: width + 1] += _PRIOR_ROWS * width / count * partial
    covariance *= count / (count + _PRIOR_ROWS * width)
    return _single(model.means[0] + shift, covariance), float(likelihood)


def _extrapolated(iterates: list[GaussianMixture], longest: float) -> tuple[GaussianMixture, float]:
    """The point, and its length in steps. Cholesky factors keep the covariance positive."""
    points = [np.vstack([x.means, np.linalg.cholesky(x.covariances[0])]) for x in iterates]
    step, curvature = points[1] - points[0], points[2] - 2 * points[1] + points[0]
    length = np.sqrt(np.vdot(step, step) / np.vdot(curvature, curvature))
    length = np.fmin(np.fmax(length, 1.0), longest)
    point = points[0] + 2 * length * step + length**2 * curvature
    covariance = point[1:] @ point[1:].T + _FLOOR * np.eye(point.shape[1])
    return _single(point[0], covariance), float(length)
