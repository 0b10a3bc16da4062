"""Sparse PCA: components that each use few columns."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.memory import require_memory
from eigenlens.core.parameters import check_choice, check_float, check_int
from eigenlens.core.saving import saves
from eigenlens.core.typing import Array, Data
from eigenlens.models.encoder_decoder import BlockMap, times_matrix
from eigenlens.models.linear import AffineModel
from eigenlens.solvers.sparse_pca import DataOperator, SparseConfig, best_fit, starts, unit_rows
from eigenlens.sources.learning import learn
from eigenlens.sources.source import Source
from eigenlens.stats.ppca import ObservedCells
from eigenlens.stats.spectrum import fix_signs

# Arrays with a row per component that the solver holds at once.
_COPIES = 12


@dataclass(eq=False, repr=False)
class SparsePCA(AffineModel):
    """Components with few non-zero weights; a drop-in for ``sklearn.decomposition.SparsePCA``.

    Parameters
    ----------
    n_components : int or None
        None is one per column.
    alpha : float
        The L1 penalty, in scikit-learn's units: those of a centred column's length.
    n_nonzero : int, sequence of ints or None
        The number of columns in each component. It replaces ``alpha``, and needs no units.
    preprocess : str
        As for ``PCA``.
    ridge_alpha : float
        Scores are the ridge regression of a row on the components, with this ridge.
    max_iter, tol
        The most sweeps, and the relative fall of the objective at which they end.
    U_init, V_init : arrays of shape (n, k) and (k, p), optional
        A start, used when both are given.
    method, n_jobs, verbose, random_state
        Accepted without effect: there is one solver, and it draws nothing.

    Attributes
    ----------
    components_ : array of shape (k, p)
        Unit rows, not orthogonal, by falling variance unless counts or a start fix their order.
        A component that the penalty has emptied is all zeros.
    explained_variance_, explained_variance_ratio_ : arrays of shape (k,)
        Adjusted: what each projection adds to the earlier ones, so nothing is counted twice.
    error_ : list
        The objective after each sweep.
    coefficients_, intercept_, mean_, scale_, converged_, n_iter_

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> (el.SparsePCA(2, n_nonzero=2).fit(X).components_ != 0).sum(axis=1)
    array([2, 2])
    """

    n_components: int | None = None
    _: KW_ONLY
    alpha: float = 1
    n_nonzero: int | Sequence[int] | None = None
    preprocess: str = "center"
    ridge_alpha: float = 0.01
    max_iter: int = 1000
    tol: float = 1e-8
    method: str = "lars"
    n_jobs: int | None = None
    U_init: Array | None = None
    V_init: Array | None = None
    verbose: bool = False
    random_state: Any = None

    saved = saves(
        *("components_", "explained_variance_", "explained_variance_ratio_", "projection_"),
        *("error_", "converged_", "n_iter_"),
    )

    def _fit(self, X: Data) -> None:
        alpha, tol = check_float("alpha", self.alpha), check_float("tol", self.tol)
        ridge = check_float("ridge_alpha", self.ridge_alpha)
        max_iter = check_int("max_iter", self.max_iter, 0)
        check_choice("method", self.method, ("lars", "cd"))
        source = self._open_training(X, self.preprocess)
        rows, columns = source.shape
        k = columns if self.n_components is None else check_int("n_components", self.n_components)
        held, side = source.stored_per_row is None, min(rows, 2 * columns)
        require_memory(
            8 * (held * side * columns + _COPIES * k * (k + columns + side)),
            f"finding {k:,} sparse components of a {rows:,} x {columns:,} table",
            "ask for fewer components",
        )
        counts, given = (
            self._counts(k, columns),
            self.U_init is not None and self.V_init is not None,
        )
        source = learn(source.in_float64())
        operator = DataOperator.of(source, reduce=not given)
        unit, penalty = operator.unit, alpha if counts is None else 0.0
        pairs = [self._given_start(source, k, unit)] if given else starts(source, operator, k)
        solution = best_fit(operator, pairs, SparseConfig(penalty / unit, counts, tol, max_iter))
        components = unit_rows(solution.components)
        if not given and np.ndim(self.n_nonzero) == 0:  # type: ignore[arg-type]
            sizes = np.linalg.norm(operator.times(components), axis=1)
            components = components[np.argsort(-sizes, kind="stable")]
        fix_signs(components)
        components += 0.0  # No weight shows as -0.
        # The variance that each projection adds to the earlier ones (Zou and others, 2006).
        added = np.square(np.diag(np.linalg.qr(operator.times(components).T, mode="r")))
        added = np.pad(added, (0, k - len(added)))
        gram = components @ components.T + ridge * np.eye(k)
        self.projection_ = np.linalg.pinv(gram, hermitian=True) @ components
        self.components_, self.n_components_ = components.astype(source.precision), k
        self.explained_variance_ = added * (unit**2 / (rows - 1))
        self.explained_variance_ratio_ = added / (operator.squares.sum() or 1.0)
        self.error_ = [objective * unit**2 for objective in solution.objectives]
        self._remember(source)
        self._record_convergence(solution.converged, len(solution.objectives))

    def _counts(self, k: int, columns: int) -> Array | None:
        wanted: Any = self.n_nonzero
        if wanted is None:
            return None
        wanted = [wanted] * k if np.ndim(wanted) == 0 else wanted
        if len(wanted) != k:
            raise InputError(
                f"n_nonzero has {len(wanted)} counts for {k} components; give one, or one for each"
            )
        return np.array([check_int("n_nonzero", count, 1, columns) for count in wanted])

    def _given_start(self, source: Source, k: int, unit: float) -> tuple[Array, Array]:
        left, right = np.array(self.U_init, float).T, np.array(self.V_init, float)
        rows, columns = source.shape
        shaped = (left.shape, right.shape) == ((k, rows), (k, columns))
        if not (shaped and np.isfinite(left).all() and np.isfinite(right).all()):
            raise InputError(
                f"U_init has shape {left.T.shape} and V_init {right.shape}; give finite arrays "
                f"of shape {(rows, k)} and {(k, columns)}"
            )
        lengths = np.linalg.norm(left, axis=1, keepdims=True)
        return unit_rows(left), right * np.where(lengths > 0, lengths, 1) / unit

    def _projection(self) -> Array:
        return self.projection_

    def _encoder(self, source: Source) -> BlockMap:
        if not source.missing:
            return times_matrix(self.projection_.T, source.dtype)
        components = self.components_.astype(np.float64)
        ridge = self.ridge_alpha * np.eye(len(components))

        def regress(block: Array) -> Array:
            """The same ridge regression, on each row's observed cells."""
            cells = ObservedCells.of(block)
            normal = np.einsum("aj,ij,bj->iab", components, cells.observed, components) + ridge
            right = cells.values @ components.T
            return np.vecdot(np.linalg.pinv(normal, hermitian=True), right[:, None])

        return regress
