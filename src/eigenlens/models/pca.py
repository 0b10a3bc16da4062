"""Principal component analysis."""

from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np

from eigenlens.core.errors import InputError, warn
from eigenlens.core.parameters import check_choice
from eigenlens.core.typing import Data
from eigenlens.models.linear import LinearModel
from eigenlens.selection.evidence import Evidence
from eigenlens.selection.rules import minka_k
from eigenlens.solvers.decompose import SOLVERS, decompose
from eigenlens.sources.learning import learn, learn_steps
from eigenlens.sources.source import Source
from eigenlens.stats.spectrum import Spectrum

# scikit-learn's solver names. They run our counterpart on to machine precision.
_SKLEARN_SOLVERS = {
    "full": "svd",
    "covariance_eigh": "covariance",
    "arpack": "krylov",
    "randomized": "krylov",
}
_SOLVER_NAMES = ("auto", *SOLVERS, *_SKLEARN_SOLVERS)


@dataclass(eq=False, repr=False)
class PCA(LinearModel):
    """Principal component analysis, a drop-in for ``sklearn.decomposition.PCA``.

    Every variance agrees with a float64 SVD to 1e-8 (1e-4 for float32 data), whatever the offset
    or units of the columns, and the same input always gives the same output.

    Parameters
    ----------
    n_components : int, float, "auto", "mle" or None
        A count; a share of the variance, above 0 and up to 1.0; the count that ``choose_k``
        recommends, which is 0 for pure noise; Minka's choice; or all.
    preprocess : str
        Steps joined by ``+``: any of ``log``, ``log2``, ``log10``, ``log1p``, ``sqrt``,
        ``row-center``, ``row-sum``, ``snv``, ``l2``, ``clr``, ``msc``, ``median-ratio``,
        ``half-min``, ``top(500)``, ``observed(0.7)``, ``savgol(11,2,1)``; then one of ``center``,
        ``standardize``, ``pareto``, ``iqr``, ``range``, ``uncentered``.
    whiten : bool
        Give the scores unit variance. Nothing else changes.
    svd_solver : str
        ``"auto"`` picks by cost among ``"covariance"``, ``"gram"`` and ``"krylov"``; ``"svd"`` is
        the reference. scikit-learn's names are accepted, and iterate to machine precision.
    copy, tol, iterated_power, n_oversamples, power_iteration_normalizer, random_state
        Accepted for scikit-learn's sake, without effect: the input is never changed, and
        iterations end on a residual test.

    Attributes
    ----------
    components_ : array of shape (k, p)
        Orthonormal rows, each with its largest entry positive.
    explained_variance_, explained_variance_ratio_, singular_values_ : arrays of shape (k,)
    loadings_ : array of shape (k, p)
        The components times their standard deviations.
    coefficients_, intercept_ : arrays of shape (k, p) and (k,)
        The scores as a linear function of the columns in their original units.
    mean_, scale_ : arrays of shape (p,)
    total_variance_, noise_variance_ : float
        The variance of all columns, and the mean variance of the components left out.
    score_shrinkage_ : array of shape (k,)
        On wide data, new rows' scores are about this many times those of like fitted rows.
    rank_ : int
        How many of the kept components have variance above rounding.
    solver_, solver_reason_ : str
        What ran, and why. ``+refine`` marks an extra pass for small variances.
    variance_error_ : float
        The estimated worst relative error of the kept variances.
    kept_features_ : list
        The columns that ``top`` and ``observed`` keep. The others have zero weight.
    constant_features_, zero_iqr_features_ : list
        Columns that did not vary, and columns that ``iqr`` scaled by their standard deviation.

    See Also
    --------
    ProbabilisticPCA : For data with missing cells.
    IncrementalPCA : For rows that arrive in batches.

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> model = el.PCA(2, preprocess="standardize").fit(X)
    >>> model.explained_variance_ratio_.round(3)
    array([0.73 , 0.229])
    >>> model.transform(X).shape
    (150, 2)
    """

    n_components: int | float | str | None = None
    _: KW_ONLY
    preprocess: str = "center"
    copy: bool = True
    whiten: bool = False
    svd_solver: str = "auto"
    tol: float = 0.0
    iterated_power: int | str = "auto"
    n_oversamples: int = 10
    power_iteration_normalizer: str = "auto"
    random_state: Any = None

    # scikit-learn's takes no weights, so a pipeline routes none here unless that is asked for.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sample_weight": False}

    def fit(self, X: Data, y: object = None, sample_weight: Data | None = None) -> Self:
        """Find the components.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        y : ignored
        sample_weight : array of shape (n,), optional
            Frequencies: a weight of 3 counts as three equal rows. With weights,
            ``n_components=None`` keeps ``rank_`` components.

        Returns
        -------
        self
        """
        check_choice("svd_solver", self.svd_solver, _SOLVER_NAMES)
        check_choice("whiten", self.whiten, (True, False))
        source = self._open_training(X, self.preprocess, sample_weight)
        self._store(source, self._spectrum(source))
        return self

    def _spectrum(self, source: Source) -> Spectrum:
        wanted: Any = self.n_components
        if source.recipe.steps:
            source = learn_steps(source)
        rows, columns = source.kept_shape
        most = min(rows, columns)
        if wanted is None and source.weights is None:
            # scikit-learn's ARPACK route keeps one fewer, and programs count on that shape.
            return self._decompose(source, most - (self.svd_solver == "arpack"))
        if wanted is None or (isinstance(wanted, float) and wanted == 1):
            whole = self._decompose(source, most)
            return whole.head(max(whole.rank, 1))
        if isinstance(wanted, str) and wanted == "auto":
            source = learn(source)
            if not (k := Evidence.of(source).recommended().k):
                warn(
                    'n_components="auto" finds no component that the columns share, so the model '
                    "keeps none; give a count or a share of the variance to keep some anyway"
                )
            return self._decompose(source, min(k, most))
        if isinstance(wanted, str) and wanted == "mle":
            if rows < columns:
                raise InputError(
                    "n_components='mle' is only supported if n_samples >= n_features, and the "
                    f"data is {rows} x {columns}; give a count or a variance share"
                )
            whole = self._decompose(source, most)
            real = whole.variances * (np.arange(most) < whole.rank)
            return whole.head(minka_k(real, source.weight))
        if isinstance(wanted, Integral) and not isinstance(wanted, bool):
            if not 0 <= int(wanted) <= most:
                raise InputError(
                    f"n_components={wanted} must be between 0 and min(n_samples, n_features)="
                    f"{most} for data of {rows} x {columns}; ask for at most {most}"
                )
            return self._decompose(source, int(wanted))
        if isinstance(wanted, Real) and 0 < float(wanted) < 1:
            return self._decompose(source, float(wanted))
        raise InputError(
            f"n_components={wanted!r} is not understood; give a whole number, a variance share "
            'above 0 and up to 1.0, "auto", "mle" or None'
        )

    def _decompose(self, source: Source, k: int | float) -> Spectrum:
        solver = _SKLEARN_SOLVERS.get(self.svd_solver, self.svd_solver)
        return decompose(source, k, solver, exhaustive=self.svd_solver in _SKLEARN_SOLVERS)
