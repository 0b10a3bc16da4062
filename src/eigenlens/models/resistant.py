"""PCA that outlying rows cannot capture."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from eigenlens.core.parameters import check_count_or_fraction, check_float
from eigenlens.core.saving import saves
from eigenlens.core.typing import Array, Data
from eigenlens.frames.kinds import labelled
from eigenlens.models.linear import LinearModel
from eigenlens.solvers.robust.robpca import fit_resistant, row_distances
from eigenlens.sources.checks import raise_for_bad_cells

# Without a count, the components hold this share of the regular rows' variance, as in ROBPCA.
_DEFAULT_SHARE = 0.8


@dataclass(eq=False, repr=False)
class ResistantPCA(LinearModel):
    """The PCA of the regular rows, and which rows are not regular. For tall and wide data.

    Centre, scale and components all come from the regular rows alone. For corrupted cells
    scattered over many rows, see ``RobustPCA``.

    Parameters
    ----------
    n_components : int, float or None
        A count, or a share of the regular rows' variance (None is 0.8). A share gives at most
        10 components.
    preprocess : str
        As for ``PCA``.
    support_fraction : float
        At least this share of the rows is taken to be regular; from 0.5 to 1.
    false_alarm : float
        The share of clean Gaussian rows that may be flagged.

    Attributes
    ----------
    outliers_ : boolean array of shape (n,)
        The rows beyond either limit.
    score_distances_, orthogonal_distances_ : arrays of shape (n,)
        The axes of the outlier map: the Mahalanobis distance within the subspace, and the
        distance from it, adjusted for the row's leverage.
    score_limit_, orthogonal_limit_ : float
    support_ : boolean array of shape (n,)
        The rows that the components were fitted to: the regular ones, and borderline outliers.
    converged_, n_iter_
        Whether the set of regular rows settled, and after how many rounds.

    The attributes and methods of ``PCA`` are there too, and describe the regular rows.

    References
    ----------
    Hubert, Rousseeuw and Vanden Branden (2005), "ROBPCA: a new approach to robust principal
    component analysis".

    Examples
    --------
    >>> import numpy as np
    >>> import eigenlens as el
    >>> random = np.random.default_rng(0)
    >>> X = random.normal(size=(100, 4)) * [5, 1, 1, 1]
    >>> X[:3, 1] += 30
    >>> np.flatnonzero(el.ResistantPCA(1).fit(X).outliers_)
    array([0, 1, 2])
    """

    n_components: int | float | None = None
    _: KW_ONLY
    preprocess: str = "center"
    support_fraction: float = 0.75
    false_alarm: float = 0.002

    saved = saves(
        *("support_", "outliers_", "score_distances_", "orthogonal_distances_"),
        *("score_limit_", "orthogonal_limit_", "converged_", "n_iter_"),
    )

    def _fit(self, X: Data) -> None:
        share = check_float("support_fraction", self.support_fraction, 0.5, 1)
        false_alarm = check_float("false_alarm", self.false_alarm, 0, 0.5, strict=True)
        source = self._open_training(X, self.preprocess)
        wanted = _DEFAULT_SHARE if self.n_components is None else self.n_components
        most = min(source.shape[0] - 1, source.width)
        k = check_count_or_fraction("n_components", wanted, most)
        fit = fit_resistant(source, k, share, false_alarm)
        self.support_ = fit.support
        self.outliers_ = np.asarray((fit.distances > fit.limits).any(axis=1))
        self.score_distances_, self.orthogonal_distances_ = fit.distances.T.copy()
        self.score_limit_, self.orthogonal_limit_ = fit.limits.tolist()
        self._store(source.with_(weights=fit.support.astype(np.float64)), fit.spectrum)
        self._record_convergence(fit.converged, fit.rounds, "try another support_fraction")

    def distances(self, X: Data) -> Any:
        """The score distance and the orthogonal distance of new rows.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)

        Returns
        -------
        array or frame of shape (n, 2)
        """
        return labelled(self._distances(X), X, ["score_distance", "orthogonal_distance"])

    def is_outlier(self, X: Data) -> Any:
        """Which new rows are beyond either limit.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)

        Returns
        -------
        boolean array or series of shape (n,)
        """
        beyond = self._distances(X) > [self.score_limit_, self.orthogonal_limit_]
        return labelled(beyond[:, 0] | beyond[:, 1], X, None, "outlier")

    def _distances(self, X: Data) -> Array:
        source = self._open(X).in_float64()
        components = self.components_[: self.rank_].astype(np.float64)
        variances = self.explained_variance_[: self.rank_]
        distances = row_distances(source, components, variances, int(self.support_.sum()))
        if not np.isfinite(distances).all():
            raise_for_bad_cells(source)
        return distances
