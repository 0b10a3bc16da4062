"""Moving each class of the source towards its own rows in the target, by one affine map.

The target's classes are estimated by self-training, as in joint distribution adaptation (Long et
al., 2013). The map acts on the discriminant directions.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import nnls
from scipy.special import softmax

from eigenlens.core.linalg import safe_divide
from eigenlens.core.typing import Array
from eigenlens.models.pca import PCA

# Classes are estimated on this many components of both domains, each divided by this power of its
# variance (0.5 would whiten), in this many rounds.
_COMPONENTS, _WHITENING, _ROUNDS = 128, 0.3, 10
# The discriminant scores are given this deviation, since under a shift their own is not calibrated.
_SHARPNESS = 4.0
# A row's class probabilities are averaged with those of this many neighbours in the target.
_NEIGHBOURS = 5
# Estimated classes are often wrong, so a class moves at most this share of the way.
_STEP = 0.5
# Class means must classify the source nearly as well as its neighbours do, or they are not used.
_MOST_ACCURACY_LOST = 0.2
# Classes that lie this much closer together than others are not told apart by the map.
_CLOSE_CLASSES = 1e-3


def class_map(
    source: Array, members: Array, target: Array, shares: Array
) -> Callable[[float], tuple[Array, Array]] | None:
    """The map's matrix and offset, given how much it keeps of the other directions' length.

    ``members`` has a 1 for each source row's class, and ``shares`` are the target's. The result is
    None if class means do not describe the source.
    """
    pooled = np.vstack([source, target])
    model = PCA(min(_COMPONENTS, *pooled.shape)).set_output(transform="default").fit(pooled)
    scores = model.transform(pooled)[:, : model.rank_]
    scores = scores / model.explained_variance_[: model.rank_] ** _WHITENING
    scores /= scores.std()
    # The constant keeps a row's length readable where there are few columns.
    known, unknown = np.split(unit_rows(np.c_[scores, np.ones(len(scores))]), [len(source)])
    if not _means_classify(scores[: len(source)], known, members):
        return None
    weights = _self_trained(known, members, unknown, shares)
    centre, own = source.mean(axis=0), members.mean(axis=0)
    centred, means = source - centre, class_means(source, members) - centre
    # A class that is rare in the target is estimated mostly from its neighbours' strays.
    trust = np.minimum(weights.mean(axis=0) / own, 1)
    moves = _STEP * trust[:, None] * (class_means(target, weights) - centre - means)
    # Ridge LDA reads a row as a mixture of the class means.
    scatter, identity = centred.T @ centred, np.eye(len(centre))
    directions = np.linalg.solve(scatter + scatter.trace() / min(centred.shape) * identity, means.T)
    mixture = directions @ np.linalg.pinv(means @ directions, _CLOSE_CLASSES, hermitian=True)

    def keeping(kept: float) -> tuple[Array, Array]:
        matrix = kept * identity + mixture @ (moves - own @ moves + (1 - kept) * means)
        return matrix, centre + own @ moves - centre @ matrix

    return keeping


def class_means(rows: Array, members: Array) -> Array:
    """A mean for each column of ``members``, which holds the rows' weights."""
    return safe_divide(members.T @ rows, members.sum(axis=0)[:, None])


def matching_shares(rows: Array, members: Array, mean: Array) -> Array:
    """The class shares that bring the rows' mean nearest to ``mean``, by Mahalanobis distance."""
    means, within = _scatter(rows - mean, members)
    whitened = np.linalg.solve(np.linalg.cholesky(within), means.T)
    # Any weight on the sum gives the same shares, once they are rescaled.
    shares = nnls(np.vstack([whitened, np.ones(len(means))]), np.r_[np.zeros(len(mean)), 1])[0]
    return safe_divide(shares, shares.sum())


def unit_rows(rows: Array) -> Array:
    """Each row over its length."""
    return safe_divide(rows, np.linalg.norm(rows, axis=1, keepdims=True))


def _scatter(rows: Array, weights: Array) -> tuple[Array, Array]:
    """The class means, and the covariance within classes with its mean variance added."""
    means = class_means(rows, weights)
    within = (rows.T @ rows - (means.T * weights.sum(axis=0)) @ means) / len(rows)
    ridge = max(np.trace(within), np.finfo(np.float32).eps) / len(within)
    return means, within + ridge * np.eye(len(within))


def _discriminants(rows: Array, means: Array, within: Array) -> Array:
    directions = np.linalg.solve(within, means.T)
    return rows @ directions - np.vecdot(means, directions.T) / 2


def _means_classify(rows: Array, directions: Array, members: Array) -> bool:
    """Judged on a third of the rows, which are in random order."""
    held, labels = len(rows) // 3, members.argmax(axis=1)
    by_means = _discriminants(rows[:held], *_scatter(rows[held:], members[held:])).argmax(axis=1)
    by_neighbour = labels[held:][(directions[:held] @ directions[held:].T).argmax(axis=1)]
    accuracy, rival = (np.mean(x == labels[:held]) for x in (by_means, by_neighbour))
    chance = members.mean(axis=0) @ members.mean(axis=0)
    return bool(accuracy > max(rival - _MOST_ACCURACY_LOST, chance + 1 / np.sqrt(held) / 2))


def _self_trained(known: Array, members: Array, unknown: Array, shares: Array) -> Array:
    """Class probabilities of the ``unknown`` rows, from an LDA that both domains train equally."""
    similarity = unknown @ unknown.T
    np.fill_diagonal(similarity, -np.inf)
    count = min(_NEIGHBOURS, len(unknown) - 1)
    neighbours = np.argpartition(-similarity, count - 1, axis=1)[:, :count]
    prior = np.log(shares + 1 / len(unknown))

    def probabilities(scores: Array) -> Array:
        scores = scores - scores.mean(axis=1, keepdims=True)
        own = softmax(scores * (_SHARPNESS / (scores.std() or 1)) + prior, axis=1)
        return (own + own[neighbours].mean(axis=1)) / 2

    means, within = _scatter(known, members)
    weights = probabilities(_discriminants(unknown, means, within))
    for _ in range(_ROUNDS):
        found, spread = _scatter(unknown, weights)
        both = (within + spread) / 2
        # A row's pull on its own class's mean is taken out, or errors would confirm themselves.
        solved = np.linalg.solve(both, unknown.T).T
        pull = np.vecdot(solved, unknown)[:, None] - solved @ found.T
        pull *= weights / np.maximum(weights.sum(axis=0), 1) / 2
        weights = probabilities(_discriminants(unknown, (means + found) / 2, both) - pull)
    return weights
