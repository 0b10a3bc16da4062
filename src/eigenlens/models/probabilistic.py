"""Probabilistic PCA: components, scores and imputed values for a table with missing cells."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from eigenlens.core.errors import warn
from eigenlens.core.linalg import gram_root
from eigenlens.core.memory import require_memory
from eigenlens.core.parameters import check_choice, check_count_or_fraction, check_float, check_int
from eigenlens.core.saving import saves
from eigenlens.core.typing import Array, Data, Tile
from eigenlens.core.wording import component_names, counted
from eigenlens.frames.kinds import labelled
from eigenlens.models.linear import LinearModel, empty_rows
from eigenlens.selection.evidence import Evidence
from eigenlens.selection.factors import count_factors
from eigenlens.solvers.decompose import decompose
from eigenlens.solvers.em.iteration import MOST_PASSES, TOLERANCE, Stopping
from eigenlens.solvers.em.solve import NO_NOISE, Censored, ExpectedTable, solve_em
from eigenlens.sources.checks import checked
from eigenlens.sources.learning import learn, learn_steps
from eigenlens.sources.missing import find_missing, posterior_tile_size
from eigenlens.sources.source import Source, TileMap
from eigenlens.stats.ppca import ObservedCells, PPCAParams
from eigenlens.stats.spectrum import count_for_share

# With missing cells, at least this many variances are kept for a scree plot.
_LEADING = 30


class Posterior(NamedTuple):
    """What each row's observed cells say about its latent coordinates, whose prior is N(0, I).

    Attributes
    ----------
    mean : array or frame of shape (rows, k)
    covariance : array of shape (rows, k, k)
    """

    mean: Any
    covariance: Array


@dataclass(eq=False, repr=False)
class ProbabilisticPCA(LinearModel):
    """PCA of a table with missing cells, which it also fills in.

    NaN marks a missing cell, in every method. A regularised model of the observed cells completes
    the rows, and the components are those of the covariance that it expects of the whole table.
    Complete data has the components, variances and scores of ``PCA``. ``posterior``, ``sample`` and
    ``score`` use the Gaussian model ``x = mean + W z + noise`` of the kept components.

    Parameters
    ----------
    n_components : int, float, "auto" or None
        A count; a share of the variance; those that help to predict cells; or all. With missing
        cells in the training data, "auto" keeps those worth reading, and the count changes neither
        the fills nor any component.
    preprocess : str
        As for ``PCA``. The recipe is learnt from the observed cells.
    censored : "auto" or bool
        Whether cells are missing because they are low, as under a detection limit, and so are
        filled from the low end. ``"auto"`` decides from the data.
    tol : float
        EM stops once a step changes the log-likelihood per observed cell by less than this. A wide
        table allows that for each column to a row, up to 100 times as much.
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

    n_components: int | float | str | None = "auto"
    _: KW_ONLY
    preprocess: str = "center"
    censored: Censored = "auto"
    tol: float = TOLERANCE
    max_iter: int = MOST_PASSES

    _allows_missing = True

    saved = saves(
        *("converged_", "n_iter_", "n_missing_", "empty_rows_", "noise_floored_"),
        *("completion_", "leading_variances_", "unseen_variance_"),
    )

    @property
    def censored_features_(self) -> list[Any]:
        """The columns whose missing cells are filled from the low end."""
        completion, mask = self._completion(), np.zeros(self.n_features_in_, bool)
        if completion.limits is not None:
            mask[completion.columns] = completion.limits.censored
        return self._column_labels(mask)

    @property
    def weights_(self) -> Array:
        """The model's ``Wᵀ``: each component times the deviation that it has beyond the noise."""
        latent, unit = self._latent()
        return latent.weights * unit

    def posterior(self, X: Data) -> Posterior:
        """The distribution of each row's latent coordinates, given its observed cells.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)

        Returns
        -------
        Posterior
        """
        source, (latent, unit), k = self._open_rows(X), self._latent(), self.n_components_

        def moments(tile: Tile, _: slice) -> Array:
            posterior = latent.infer(ObservedCells.of(source.preprocess(tile), unit))
            return np.concatenate([posterior.means[None], posterior.covariances]).transpose(2, 0, 1)

        source.require_room((k + 1, k), float)
        stacked = source.map(moments, (k + 1, k), float, posterior_tile_size(source.width, k))
        stacked = checked(stacked, source)
        return Posterior(labelled(stacked[:, 0], X, component_names(k)), stacked[:, 1:])

    def sample(self, n_samples: int = 1, random_state: Any = 0) -> Array:
        """Draw new rows from the model, in original units. Row steps stay applied.

        Parameters
        ----------
        n_samples : int
        random_state : int, Generator, RandomState or None

        Returns
        -------
        array of shape (n_samples, p)
        """
        latent, unit = self._latent()
        n_samples = check_int("n_samples", n_samples)
        size = 24 * n_samples * self.n_features_in_
        require_memory(size, f"drawing {n_samples:,} rows", "draw fewer at a time")
        given = isinstance(random_state, np.random.Generator)
        random = random_state if given else check_random_state(random_state)
        rows = latent.sample_centred(n_samples, random)
        rows *= unit * ~(self.recipe_.columns.constant & self.recipe_.centers)
        return self.recipe_.undo(rows)

    def _fit(self, X: Data) -> None:
        tol, max_iter = (
            check_float("tol", self.tol, strict=True),
            check_int("max_iter", self.max_iter),
        )
        check_choice("censored", self.censored, ("auto", True, False))
        source, n_missing = find_missing(self._open_training(X, self.preprocess))
        empty, source = empty_rows(source, n_missing), learn_steps(source)
        width, most, k = source.kept_shape[1], min(source.kept_shape), self.n_components
        if isinstance(k, str):
            check_choice("n_components", k, ("auto",))
        elif k is None or (isinstance(k, float) and k == 1):
            k = most
        else:
            k = check_count_or_fraction("n_components", k, most, least=0)
        if source.missing:
            expected, fit = solve_em(source, Stopping(tol, max_iter), self.censored)
            if isinstance(k, str):
                k = min(_factor_count(expected, 1 - n_missing.mean() / source.width), most)
            leading = expected.spectrum(
                most if isinstance(k, float) else min(max(k, _LEADING), most)
            )
            k = count_for_share(leading.variances, leading.total, k) if isinstance(k, float) else k
            spectrum, ending = (
                replace(leading.head(k), error=fit.change),
                (fit.converged, fit.passes),
            )
            self.completion_, self.leading_variances_ = expected.completion, leading.variances
            self.unseen_variance_ = expected.spread_evenly * expected.source.unit**2
        else:
            if isinstance(k, str):
                k = Evidence.of(source := learn(source)).predictive()
            spectrum, ending = decompose(source, k), (True, 1)
            for name in ("completion_", "leading_variances_", "unseen_variance_"):
                self.__dict__.pop(name, None)
        self._store(source, spectrum)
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

    def _likelihoods(self, source: Source) -> TileMap:
        if not self.noise_floored_:
            complete = super()._likelihoods(source)  # This refuses a model without noise.
            if not source.missing:
                return complete
        latent, unit = self._latent()

        def likelihoods(tile: Tile) -> Array:
            cells = ObservedCells.of(source.preprocess(tile), unit)
            return latent.infer(cells).likelihoods - cells.observed.sum(axis=1) * np.log(unit)

        return likelihoods


def _factor_count(expected: ExpectedTable, seen: float) -> int:
    model, source = expected.completion.model, expected.source
    if isinstance(model, PPCAParams) and not expected.tall:
        return model.depth + (not source.recipe.centers)
    root = gram_root(expected.covariance)[:, expected.variances > 0]
    if root.shape[1] < 2:
        return int(root.shape[1])
    # A factor's weight rests on the rows that have its column, and a covariance needs two columns.
    rows = source.shape[0] * seen ** (1 if isinstance(model, PPCAParams) else 2)
    # BIC is strict, so a table is not called noise until parallel analysis agrees.
    count = count_factors(root, False, max(rows, 2.0)).count
    return count or Evidence.of(source, quick=True).recommended().k
