"""Robust PCA: a low-rank table plus sparse corruptions."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.memory import require_memory
from eigenlens.core.parameters import check_float, check_fraction, check_int
from eigenlens.core.saving import saves
from eigenlens.core.typing import Array, Data, Tile
from eigenlens.core.wording import counted, listed
from eigenlens.models.encoder_decoder import BlockMap, EncoderDecoder
from eigenlens.solvers.robust.pcp import learn_robustly, principal_component_pursuit, project_rows
from eigenlens.sources import tiles
from eigenlens.sources.source import Source
from eigenlens.stats.spectrum import fix_signs

# Arrays of the data's size that exist at once: the data twice, two of the solver's, and scratch.
_COPIES = 6


@dataclass(eq=False, repr=False)
class RobustPCA(EncoderDecoder):
    """Principal component pursuit: split X into a low-rank L and a sparse S, with no rank given.

    It minimises ``‖L‖* + sparse_weight·‖S‖₁``. NaN marks a missing cell, which L fills in.
    Multiplying X by a number multiplies L and S by it. For whole rows that are outliers, see
    ``ResistantPCA``.

    Parameters
    ----------
    sparse_weight : float or None
        Larger values leave fewer cells in S. None is 1/√(max(n, p)·share of cells observed).
    preprocess : str
        As for ``PCA``, with medians and robust deviations in place of means and standard ones.
        The default leaves X as it is: a common level is simply one more rank of L.
    tol : float
        The allowed ‖X − L − S‖, relative to L's variation.
    max_iter : int

    Attributes
    ----------
    low_rank_, sparse_ : arrays of shape (n, p)
        L and S in original units. They add up to X within ``tol``; S is zero in missing cells.
    components_ : array of shape (rank, p)
        L's right singular vectors, in preprocessed units.
    singular_values_, explained_variance_, explained_variance_ratio_ : arrays of shape (rank,)
        Of L, about the recipe's centre. The ratios are shares of L, so they sum to 1.
    rank_, n_components_ : int
    objective_, sparse_weight_ : float
    converged_, n_iter_

    References
    ----------
    Candès, Li, Ma and Wright (2011), "Robust principal component analysis?".

    Examples
    --------
    >>> import numpy as np
    >>> import eigenlens as el
    >>> random = np.random.default_rng(0)
    >>> low = random.normal(size=(100, 2)) @ random.normal(size=(2, 60))
    >>> model = el.RobustPCA().fit(low + 50 * (random.random(low.shape) < 0.03))
    >>> model.rank_, np.allclose(model.low_rank_, low, atol=1e-3)
    (2, True)
    """

    sparse_weight: float | None = None
    _: KW_ONLY
    preprocess: str = "uncentered"
    tol: float = 1e-7
    max_iter: int = 5000

    _allows_missing = True

    saved = saves(
        *("low_rank_", "sparse_", "components_", "singular_values_", "explained_variance_"),
        *("explained_variance_ratio_", "rank_", "objective_", "sparse_weight_"),
        *("converged_", "n_iter_"),
    )

    def fit_transform(self, X: Data, y: object = None) -> Array:
        """Fit, and give the scores of the rows of L.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        y : ignored

        Returns
        -------
        array of shape (n, rank)
        """
        return self._fit(X)

    @property
    def loadings_(self) -> Array:
        """The components times their root mean square scores, shape (rank, p)."""
        return self.components_ * np.sqrt(self.explained_variance_)[:, None]

    def impute(self, X: Data) -> Any:
        """``X`` with its missing cells taken from the reconstruction.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)

        Returns
        -------
        array or frame of shape (n, p)
        """
        source = self._open_rows(X)
        rebuilt = self._reconstructor(source)

        def filled(tile: Tile) -> Array:
            cells = tiles.dense(tile)
            return np.where(np.isnan(cells), rebuilt(tile), cells)

        return self._like_input(self._rows_out(source, filled), X)

    def _fit(self, X: Data) -> Array:
        tol, max_iter = check_fraction("tol", self.tol), check_int("max_iter", self.max_iter)
        weight = self.sparse_weight
        if weight is not None and check_float("sparse_weight", weight, strict=True) > 1:
            raise InputError(
                f"sparse_weight={weight:g} would leave S empty whatever the data; give at most "
                "1, or leave it out. RobustPCA takes no n_components: it finds the rank"
            )
        source = self._open_training(X, self.preprocess, missing=True)
        rows, columns = source.shape
        require_memory(
            8 * _COPIES * rows * columns,
            f"splitting a {rows:,} x {columns:,} table into dense L and S",
            "fit on a sample of the rows, then pass the others to reconstruct",
        )
        source = learn_robustly(source.in_float64())
        data = source.preprocessed()
        _refuse_empty_rows(source, observed := np.count_nonzero(~np.isnan(data), axis=1))
        weight = float(weight or (max(rows, columns) * observed.sum() / data.size) ** -0.5)
        solution = principal_component_pursuit(data, weight, tol, max_iter)
        components = np.array(solution.components, order="C")
        fix_signs(components)
        scores = solution.scores * np.sign(np.vecdot(components, solution.components))
        low, sparse = scores @ components, np.empty(source.shape, source.precision)

        def restore(tile: Tile, span: slice) -> Array:
            """L and S in original units. S is exactly zero where the solver left it so."""
            restored = source.recipe.undo(low[span].copy(), source.run_steps(tile)[1])
            sparse[span] = np.where(solution.clean[span], 0, source.restorable(tile) - restored)
            return restored

        self.objective_ = float(solution.values.sum() + weight * np.nansum(np.abs(data - low)))
        self.low_rank_ = source.map(restore, (columns,), source.precision, source.tile_size())
        self.sparse_, self.sparse_weight_ = sparse, weight
        self.components_, self.singular_values_ = components, solution.values
        self.explained_variance_ = solution.values**2 / (rows - 1)
        shares = np.square(solution.values / solution.values.max(initial=0))
        self.explained_variance_ratio_ = shares / shares.sum()
        self.n_components_ = self.rank_ = len(components)
        self._remember(source)
        self._record_convergence(solution.converged, solution.iterations)
        return np.asarray(scores, source.precision)

    def _open_rows(self, X: Data) -> Source:
        source = super()._open_rows(X)
        observed = source.map(
            lambda tile, _: (~np.isnan(tiles.dense(tile))).sum(axis=1), (), int, source.tile_size()
        )
        _refuse_empty_rows(source, observed)
        return source

    def _encoder(self, source: Source) -> BlockMap:
        fitted = self.components_, self.singular_values_, self.sparse_weight_
        stopping = self.tol, self.max_iter
        return lambda block: project_rows(block, *fitted, *stopping)


def _refuse_empty_rows(source: Source, observed: Array) -> None:
    if len(empty := np.flatnonzero(observed == 0).tolist()):
        raise InputError(
            f"no value is observed in row {listed(source.row_label(row) for row in empty)} "
            f"({counted(len(empty), 'row')} in all), so nothing can be said of it; drop it"
        )
