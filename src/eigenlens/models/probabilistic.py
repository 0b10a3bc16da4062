"""Probabilistic PCA: components, scores and imputed values for a table with missing cells."""

from dataclasses import replace
from functools import cache
from typing import Any, Self

from eigenlens.core.errors import warn
from eigenlens.core.parameters import check_choice, check_count_or_fraction, check_float, check_int
from eigenlens.core.saving import saves
from eigenlens.core.typing import Data
from eigenlens.core.wording import counted
from eigenlens.models.latent import LatentModel, empty_rows
from eigenlens.selection.budget import fewest
from eigenlens.selection.evidence import Evidence
from eigenlens.solvers.decompose import decompose
from eigenlens.solvers.em import MOST_PASSES, TOLERANCE, EMFit, recentred, solve_em
from eigenlens.sources.learning import learn
from eigenlens.sources.missing import find_missing
from eigenlens.sources.source import Source
from eigenlens.stats.spectrum import Spectrum


class ProbabilisticPCA(LatentModel):
    """PCA as the Gaussian model ``x = mean + W z + noise``, fitted to the observed cells.

    NaN marks a missing cell, in every method. Complete data is solved in closed form, and has the
    components, variances and scores of ``PCA``.

    Parameters
    ----------
    n_components : int, float, "auto" or None
        A count; a share of the variance; the count that best predicts held-out cells; or all.
    preprocess : str
        As for ``PCA``. The recipe is learnt from the observed cells.
    tol : float
        EM stops once a step adds less than this to the log-likelihood per observed cell.
    max_iter : int
        The most passes of EM over the data.

    Attributes
    ----------
    All those of ``PCA``, and:

    variance_error_ : float
        After EM, the largest relative change of a variance in the last step.
    weights_ : array of shape (k, p)
        The model's ``Wᵀ``, in preprocessed units.
    converged_, n_iter_ : bool, int
        Whether EM met ``tol``, and its passes. The closed form counts as one.
    noise_floored_ : bool
        Whether EM fitted the observed cells exactly, so that the noise was set to its floor.
    n_missing_ : int
        The missing cells of the training data.
    empty_rows_ : list
        The training rows without any value.

    References
    ----------
    Tipping and Bishop (1999), "Probabilistic principal component analysis".

    Examples
    --------
    >>> import numpy as np
    >>> import eigenlens as el
    >>> random = np.random.default_rng(0)
    >>> X = random.normal(size=(200, 1)) * [1, 2, 3] + 0.01 * random.normal(size=(200, 3))
    >>> el.ProbabilisticPCA(1).fit(X).impute([[1.0, np.nan, 3.0]]).round(1)
    array([[1., 2., 3.]])
    """

    saved = saves("converged_", "n_iter_", "n_missing_", "empty_rows_")

    def __init__(
        self,
        n_components: int | float | str | None = "auto",
        *,
        preprocess: str = "center",
        tol: float = TOLERANCE,
        max_iter: int = MOST_PASSES,
    ) -> None:
        self.n_components = n_components
        self.preprocess = preprocess
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: Data, y: object = None) -> Self:
        """Fit the model to the observed cells.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
            NaN marks a missing cell.
        y : ignored

        Returns
        -------
        self
        """
        check_float("tol", self.tol, strict=True)
        check_int("max_iter", self.max_iter)
        source, n_missing = find_missing(self._open_training(X, self.preprocess))
        empty = empty_rows(source, n_missing)
        if self.n_components == "auto":
            source = learn(source)
        spectrum, fit = self._solve(source, self._count(source))
        self._store(source, spectrum)
        left_out = source.shape[1] - self.n_components_
        self.noise_variance_ = spectrum.residual / left_out if left_out else 0.0
        self.noise_floored_ = fit is not None and fit.floored
        self.n_missing_, self.empty_rows_ = int(n_missing.sum()), empty
        self._report(fit)
        return self

    def _report(self, fit: EMFit | None) -> None:
        components = counted(self.n_components_, "component")
        if fit is None or not fit.floored:
            remedy = f"raise max_iter, or ask for fewer than {components}"
            self._record_convergence(*((fit.converged, fit.passes) if fit else (True, 1)), remedy)
            return
        self.converged_, self.n_iter_ = fit.converged, fit.passes
        warn(
            f"with {components} the observed cells are fitted exactly, so the noise "
            "variance was set to its floor and the uncertainties are too small; if the data has "
            "noise, ask for fewer components, or standardise columns of very different size"
        )

    def _count(self, source: Source) -> int | float:
        wanted: Any = self.n_components
        most = min(source.shape)
        if isinstance(wanted, str):
            check_choice("n_components", wanted, ("auto",))
            return Evidence.of(source).predictive()
        if wanted is None or (isinstance(wanted, float) and wanted == 1):
            return most
        return check_count_or_fraction("n_components", wanted, most, least=0)

    def _solve(self, source: Source, k: int | float) -> tuple[Spectrum, EMFit | None]:
        if not source.missing:
            return decompose(source, k), None
        source = learn(source.in_float64())

        @cache
        def solve(count: int) -> tuple[Spectrum, EMFit]:
            return solve_em(source, count, self.tol, self.max_iter)

        if isinstance(k, float):
            share = k
            k = fewest(lambda count: solve(count)[0].shares.sum() > share, min(source.shape))
        spectrum, fit = solve(k)
        return replace(spectrum, recipe=recentred(spectrum.recipe, fit.latent)), fit
