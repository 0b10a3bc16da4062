"""Probabilistic PCA: components, scores and imputed values for a table with missing cells."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from eigenlens.core.errors import warn
from eigenlens.core.linalg import gram_root
from eigenlens.core.parameters import check_choice, check_count_or_fraction, check_float, check_int
from eigenlens.core.saving import saves
from eigenlens.core.typing import Data
from eigenlens.core.wording import counted
from eigenlens.models.latent import LatentModel
from eigenlens.models.linear import empty_rows
from eigenlens.selection.evidence import Evidence
from eigenlens.selection.factors import count_factors
from eigenlens.selection.spectra import noise_edge
from eigenlens.solvers.decompose import decompose
from eigenlens.solvers.em.completing import Censored
from eigenlens.solvers.em.iteration import MOST_PASSES, TOLERANCE, Stopping
from eigenlens.solvers.em.solve import NO_NOISE, ExpectedTable, solve_em
from eigenlens.sources.learning import learn, learn_steps
from eigenlens.sources.missing import find_missing
from eigenlens.stats.ppca import PPCAParams
from eigenlens.stats.spectrum import Spectrum, count_for_share

# With missing cells, at least this many variances are kept for a scree plot.
_LEADING = 30


class ProbabilisticPCA(LatentModel):
    """PCA of a table with missing cells, which it also fills in.

    NaN marks a missing cell, in every method. A regularised model of the observed cells completes
    the rows, and the components are those of the covariance that it expects of the whole table.
    Complete data has the components, variances and scores of ``PCA``. ``posterior``, ``sample`` and
    ``score`` use the Gaussian model ``x = mean + W z + noise`` of the kept components.

    Parameters
    ----------
    n_components : int, float, "auto" or None
        A count; a share of the variance; those that help to predict cells; or all. With missing
        cells in the training data, the count changes neither the fills nor any component.
    preprocess : str
        As for ``PCA``. The recipe is learnt from the observed cells.
    censored : "auto" or bool
        Whether cells are missing because they are low, as under a detection limit, and so are
        filled from the low end. ``"auto"`` decides from the data.
    tol : float
        EM stops once a step changes the log-likelihood per observed cell by less than this.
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
        Whether the components fit the observed cells exactly, so that the noise is at its floor.
    n_missing_ : int
        The missing cells of the training data.
    censored_features_ : list
        The columns whose missing cells are taken to be low.
    empty_rows_ : list
        The training rows without any value.

    References
    ----------
    Tipping and Bishop (1999), "Probabilistic principal component analysis". Ilin and Raiko (2010),
    "Practical approaches to principal component analysis in the presence of missing values".

    Examples
    --------
    >>> import numpy as np
    >>> import eigenlens as el
    >>> random = np.random.default_rng(0)
    >>> X = random.normal(size=(200, 1)) * [1, 2, 3] + 0.01 * random.normal(size=(200, 3))
    >>> el.ProbabilisticPCA(1).fit(X).impute([[1.0, np.nan, 3.0]]).round(1)
    array([[1., 2., 3.]])
    """

    saved = saves(
        *("converged_", "n_iter_", "n_missing_", "empty_rows_"),
        *("completion_", "leading_variances_", "unseen_variance_"),
    )

    def __init__(
        self,
        n_components: int | float | str | None = "auto",
        *,
        preprocess: str = "center",
        censored: Censored = "auto",
        tol: float = TOLERANCE,
        max_iter: int = MOST_PASSES,
    ) -> None:
        self.n_components = n_components
        self.preprocess = preprocess
        self.censored = censored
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
        stopping = Stopping(
            check_float("tol", self.tol, strict=True), check_int("max_iter", self.max_iter)
        )
        check_choice("censored", self.censored, ("auto", True, False))
        source, n_missing = find_missing(self._open_training(X, self.preprocess))
        empty, source = empty_rows(source, n_missing), learn_steps(source)
        width = source.recipe.kept_count(source.width)
        k = self._count(min(source.shape[0], width))
        if source.missing:
            expected, fit = solve_em(source, stopping, self.censored)
            leading, k = _leading(expected, k, 1 - n_missing.mean() / source.width)
            spectrum = replace(leading.head(k), error=fit.change)
            self._store(source, spectrum)
            self.completion_, self.leading_variances_ = expected.completion, leading.variances
            self.unseen_variance_ = expected.spread_evenly * expected.source.unit**2
            ending = fit.converged, fit.passes
        else:
            source = learn(source) if k is None else source
            spectrum = decompose(source, Evidence.of(source).predictive() if k is None else k)
            self._store(source, spectrum)
            for name in ("completion_", "leading_variances_", "unseen_variance_"):
                self.__dict__.pop(name, None)
            ending = True, 1
        left_out = width - self.n_components_
        self.noise_variance_ = spectrum.residual / left_out if left_out else 0.0
        least = spectrum.residual if left_out else spectrum.variances[-1]
        self.noise_floored_ = source.missing and bool(least <= NO_NOISE * spectrum.total)
        self.n_missing_, self.empty_rows_ = int(n_missing.sum()), empty
        self._record_convergence(*ending)
        if self.noise_floored_:
            warn(
                f"with {counted(self.n_components_, 'component')} the observed cells are fitted "
                "exactly, so the noise variance was set to its floor; if the data has noise, ask "
                "for fewer components, or standardise columns of very different size"
            )
        return self

    @property
    def censored_features_(self) -> list[Any]:
        """The columns whose missing cells are filled from the low end."""
        completion, mask = self._completion(), np.zeros(self.n_features_in_, bool)
        if completion.limits is not None:
            mask[completion.columns] = completion.limits.censored
        return self._column_labels(mask)

    def _count(self, most: int) -> int | float | None:
        """A count or a share; None to choose."""
        wanted: Any = self.n_components
        if isinstance(wanted, str):
            check_choice("n_components", wanted, ("auto",))
            return None
        if wanted is None or (isinstance(wanted, float) and wanted == 1):
            return most
        return check_count_or_fraction("n_components", wanted, most, least=0)


def _leading(expected: ExpectedTable, k: int | float | None, seen: float) -> tuple[Spectrum, int]:
    """The kept components and some more, and the count. ``seen`` is the share of observed cells."""
    source = expected.source
    most = min(source.kept_shape)
    if isinstance(k, float):
        whole = expected.spectrum(most)
        return whole, count_for_share(whole.variances, whole.total, k)
    if k is None:
        k = min(_factor_count(expected, seen), most)
    return expected.spectrum(min(max(k, _LEADING), most)), k


def _factor_count(expected: ExpectedTable, seen: float) -> int:
    model, source = expected.completion.model, expected.source
    if isinstance(model, PPCAParams) and not expected.tall:
        return model.depth + (not source.recipe.centers)
    root = gram_root(expected.covariance)[:, expected.variances > 0]
    if root.shape[1] < 2:
        return int(root.shape[1])
    # A factor's weight rests on the rows that have its column, and a covariance needs two columns.
    rows = source.shape[0] * seen ** (1 if isinstance(model, PPCAParams) else 2)
    if count := count_factors(root, False, rows := max(rows, 2.0)).count:
        return count
    # BIC is strict, and one weak component may still stand above the noise.
    first = np.linalg.norm(root / np.linalg.norm(root, axis=0), 2) ** 2
    return int(first > noise_edge(rows, root.shape[1]))
