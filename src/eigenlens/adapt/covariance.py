"""Giving source rows the target's mean and covariance."""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from eigenlens.adapt.base import AffineAligner
from eigenlens.adapt.linear_map import LinearMap
from eigenlens.adapt.pair import in_domain
from eigenlens.adapt.shrinkage import (
    calibrated_divisor,
    check_shrinkage,
    estimate_covariance,
    varying,
)
from eigenlens.core.parameters import check_choice
from eigenlens.core.saving import saves
from eigenlens.core.typing import Data
from eigenlens.sources.source import Source
from eigenlens.stats.covariance import SpikedCovariance
from eigenlens.stats.recipe import Recipe

METHODS = ("coral", "transport")


@dataclass(eq=False, repr=False)
class CovarianceAligner(AffineAligner):
    """Maps source rows so that they have the target's mean and covariance.

    ``transform`` always takes source rows. To train on them and predict on target rows, use
    ``Adapted``. When both domains have fewer rows than columns, no p x p matrix is built.

    Parameters
    ----------
    shrinkage : "auto" or float from 0 to 1
        How far each domain's covariance is moved towards that of uncorrelated columns.
        ``"auto"`` chooses from the data; 0 matches the sample covariances exactly.
    method : "coral" or "transport"
        ``"coral"`` whitens with the source's covariance and colours with the target's.
        ``"transport"`` reaches the same covariance while moving the rows least.
    preprocess : str
        A recipe, as for ``PCA``. Each domain learns its own, and the target's is undone on the
        result. What a row step removed is not put back.

    Attributes
    ----------
    coefficients_, intercept_ : arrays of shape (p, p) and (p,)
        The map as ``X @ coefficients_.T + intercept_``, between rows that have had the recipe's
        steps. The matrix is built when asked for; ``fold`` does without it.
    source_shrinkage_, target_shrinkage_ : float
        The intensities used.
    source_rank_, target_rank_ : int
        The number of directions in which each domain varied.

    References
    ----------
    Sun, Feng and Saenko (2017), "Correlation alignment for unsupervised domain adaptation".

    Examples
    --------
    >>> import numpy as np
    >>> import eigenlens as el
    >>> random = np.random.default_rng(0)
    >>> source = random.normal(size=(500, 3))
    >>> target = 5 + 2 * random.normal(size=(200, 3))
    >>> moved = el.CovarianceAligner(shrinkage=0).fit_transform(source, target=target)
    >>> np.allclose(np.cov(moved.T), np.cov(target.T))
    True
    """

    saved = saves("source_shrinkage_", "target_shrinkage_", "source_rank_", "target_rank_")

    shrinkage: float | str = "auto"
    _: KW_ONLY
    method: str = "coral"
    preprocess: str = "center"

    def _align(self, source: Source, target: Source, y: Data) -> tuple[Recipe, Recipe]:
        check_shrinkage(self.shrinkage)
        check_choice("method", self.method, METHODS)
        with in_domain("source"):
            start = estimate_covariance(source, self.shrinkage, divisor=True)
        with in_domain("target"):
            goal = estimate_covariance(target, self.shrinkage, divisor=False)
        wide = max(source.shape[0], target.shape[0]) < source.shape[1]
        solve = _coral if self.method == "coral" else transport_map
        divisor = start.covariance
        if self.shrinkage == "auto":
            divisor = calibrated_divisor(
                divisor, goal.covariance, source.with_(recipe=start.recipe)
            )
        linear = solve(divisor, goal.covariance, wide)
        # The noise variance must not give a constant column any variation.
        linear = linear.scaled(varying(start.recipe), varying(goal.recipe))
        self.map_ = linear.astype(np.result_type(source.precision, target.precision))
        self.source_shrinkage_, self.target_shrinkage_ = start.intensity, goal.intensity
        self.source_rank_, self.target_rank_ = (len(x.covariance.variances) for x in (start, goal))
        return start.recipe, goal.recipe


def _coral(start: SpikedCovariance, goal: SpikedCovariance, wide: bool) -> LinearMap:
    """``S^(−1/2) T^(1/2)``, on rows."""
    both = LinearMap.power(start, -0.5).then(LinearMap.power(goal, 0.5))
    return both if wide else LinearMap((both.matrix(),))


def transport_map(start: SpikedCovariance, goal: SpikedCovariance, wide: bool) -> LinearMap:
    """``S^(−1/2) (S^(1/2) T S^(1/2))^(1/2) S^(−1/2)``, without squaring anything.

    It is the CORAL map with a rotation in the middle: the polar factor of ``S^(1/2) T^(1/2)``.
    Outside the joint span of the components, both covariances are multiples of the identity.
    """
    if wide:
        basis = np.linalg.qr(np.vstack([start.components, goal.components]).T)[0].T
    else:
        basis = np.eye(start.components.shape[1])
    inner_start, inner_goal = (replace(x, components=x.components @ basis.T) for x in (start, goal))
    colour = LinearMap.power(inner_goal, 0.5)
    left, _, right = np.linalg.svd(colour(LinearMap.power(inner_start, 0.5).matrix()))
    inside = colour(LinearMap.power(inner_start, -0.5).matrix() @ (left @ right))
    if not wide:
        return LinearMap((inside,))
    outside = float(np.sqrt(goal.noise) / np.sqrt(start.noise)) if start.noise else 0.0
    return LinearMap.on_span(basis, inside, outside)
