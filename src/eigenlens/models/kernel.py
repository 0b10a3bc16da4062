"""Kernel PCA."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import NotFittedError

from eigenlens.core.errors import InputError
from eigenlens.core.memory import memory_limit, require_memory
from eigenlens.core.parameters import check_choice, check_float, check_int, generator
from eigenlens.core.saving import saves
from eigenlens.core.typing import Array, Data, Tile
from eigenlens.export.graph import Node
from eigenlens.export.stages import Formula, Linear, Scale, Stage
from eigenlens.models.encoder_decoder import BlockMap, EncoderDecoder
from eigenlens.solvers.kernel import kernels
from eigenlens.solvers.kernel.eigen import (
    DENSE_COPIES,
    solve_kernel,
    solve_landmarks,
)
from eigenlens.sources import learning, tiles
from eigenlens.sources.sampling import random_positions, stepped_rows, take
from eigenlens.sources.source import Source

# The exact route may hold this many bytes, and at most this share of the machine's memory.
_EXACT_BYTES, _EXACT_SHARE = 4e9, 0.5
# Landmarks: at least this many, and this many per component.
_LANDMARKS, _LANDMARKS_PER_COMPONENT = 1000, 4
# Rows that measure the bandwidth, the landmarks' error, and that anchor the pre-images.
_BANDWIDTH_ROWS, _PROBES, _ANCHORS = 600, 2000, 4000
# When no RBF exponent is larger than this, exp would spend its digits on the leading 1.
_WIDE_KERNEL = 0.01
# Cells of the kernel between new rows and training rows that one thread holds at a time.
_TILE_CELLS = 2**19


@dataclass(eq=False, repr=False)
class KernelPCA(EncoderDecoder):
    """PCA in the feature space of a kernel; a drop-in for ``sklearn.decomposition.KernelPCA``.

    Parameters
    ----------
    n_components : int or None
        None keeps every component whose eigenvalue is not zero.
    kernel : str or callable
        ``linear``, ``poly``, ``rbf``, ``laplacian``, ``sigmoid``, ``cosine`` or ``precomputed``.
    gamma : float, "auto", "median" or None
        None is 1/p. ``"auto"`` is one over the squared distance within which a quarter of the
        pairs of rows lie, which resolves rings and clusters; ``"median"`` is smoother.
    preprocess : str
        As for ``PCA``. By default the kernel sees the rows as given.
    n_landmarks : int, "auto" or None
        Approximate the kernel from this many random rows. ``"auto"`` does so, with 1,000 or
        more, only when the exact route would need over 4 GB; None never does.
    fit_inverse_transform : bool
        Learn pre-images, by kernel ridge regression with the ridge ``alpha``.
    eigen_solver : str
        ``"dense"`` is LAPACK. The others let block Krylov run where it is faster.
    tol, max_iter
        Krylov's relative error (0 is 1e-14), and its products before LAPACK takes over.
    random_state
        Draws the landmarks. None is a fixed seed.
    degree, coef0, kernel_params, alpha, remove_zero_eig
        As in scikit-learn.
    iterated_power, copy_X, n_jobs
        Accepted without effect.

    Attributes
    ----------
    eigenvalues_, eigenvectors_ : arrays of shape (k,) and (n, k)
        Of the centred kernel matrix.
    explained_variance_, explained_variance_ratio_ : arrays of shape (k,)
        The variances of the scores, and their shares of the variance in feature space.
    X_fit_ : array or sparse matrix
        The preprocessed rows that new rows are compared with.
    landmarks_ : array or None
        The positions of the landmark rows.
    solver_ : str
        ``"dense"``, ``"krylov"`` or ``"landmarks"``.
    variance_error_ : float
        The estimated worst relative error of the eigenvalues, landmarks included.
    gamma_, converged_

    References
    ----------
    Schölkopf, Smola and Müller (1997), "Kernel principal component analysis".

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import make_circles
    >>> rings, inner = make_circles(200, factor=0.3, noise=0.03, random_state=0)
    >>> first = el.KernelPCA(2, kernel="rbf", gamma="auto").fit_transform(rings)[:, 0]
    >>> len(set(zip(first > 0, inner)))  # the sign of PC1 tells the rings apart
    2
    """

    n_components: int | None = None
    _: KW_ONLY
    kernel: str | Callable[..., float] = "linear"
    gamma: float | str | None = None
    degree: float = 3
    coef0: float = 1
    kernel_params: dict[str, Any] | None = None
    alpha: float = 1.0
    fit_inverse_transform: bool = False
    eigen_solver: str = "auto"
    tol: float = 0
    max_iter: int | None = None
    iterated_power: int | str = "auto"
    remove_zero_eig: bool = False
    random_state: Any = None
    copy_X: bool = True
    n_jobs: int | None = None
    preprocess: str = "uncentered"
    n_landmarks: int | str | None = "auto"

    saved = saves(
        *("eigenvalues_", "eigenvectors_", "explained_variance_", "explained_variance_ratio_"),
        *("rows_", "landmarks_", "sparse_origin_", "row_weights_", "offsets_"),
        *("gamma_", "minus_one_", "solver_", "variance_error_", "converged_"),
        *("X_transformed_fit_", "dual_coef_", "preimage_intercept_", "preimage_gamma_"),
    )

    def fit_transform(self, X: Data, y: object = None) -> Array:
        """Fit, and give the scores of the training rows without another pass.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        y : ignored

        Returns
        -------
        array of shape (n, k)
        """
        vectors = self.fit(X).eigenvectors_
        return np.asarray(vectors * np.sqrt(self.eigenvalues_), vectors.dtype)

    @property
    def X_fit_(self) -> Tile:
        """The preprocessed training rows, or the landmarks among them."""
        if not isinstance(self.rows_, tuple):
            return self.rows_
        matrix = sparse.csr_array(self.rows_, (len(self.rows_[2]) - 1, self.n_features_in_))
        matrix.check_format()
        return matrix

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def _fit(self, X: Data) -> None:
        self._check_parameters()
        source = self._open_training(X, self.preprocess).in_float64()
        (size, width), random = source.shape, generator(self.random_state)
        if self.kernel == "precomputed" and (size != width or str(source.recipe) != "uncentered"):
            raise InputError(
                f"a precomputed kernel must be a square matrix and takes no preprocessing; got "
                f'shape {source.shape} and preprocess="{self.preprocess}"'
            )
        if (shift_free := self.kernel in kernels.SHIFT_FREE) and not source.recipe.centers:
            # The result is the same, and an offset then costs no digits.
            source = source.with_(recipe=source.recipe.unlearnt("center"))
        source = learning.learn(source)
        origin = kernels.sparse_origin(source, shift_free)
        prepared = partial(kernels.kernel_rows, source, origin)

        def rows(count: int) -> tuple[Array, Tile]:
            positions = random_positions(size, count, random)
            cells = len(positions) * (width if origin is None else 1)
            require_memory(16 * cells, f"holding {len(positions):,} rows", "set n_landmarks")
            if len(positions) == size and origin is None:
                return positions, source.preprocessed()
            return positions, prepared(take(source, positions).astype(np.float64, copy=False))

        gamma = 1 / width if self.gamma is None else self.gamma
        if isinstance(gamma, str):
            gamma = kernels.bandwidth(self.kernel, gamma, rows(_BANDWIDTH_ROWS)[1])
        wide = 2 * gamma * source.recipe.columns.variances.sum() < _WIDE_KERNEL
        kernel = self._kernel(float(gamma), self.kernel == "rbf" and bool(wide))
        k = min(self.n_components or size, size)
        positions, kept = rows(count := self._landmark_count(size, k))
        if count < size:
            found = solve_landmarks(source, prepared, kernel, kept, rows(_PROBES)[1], min(k, count))
        else:
            budget = 0 if self.eigen_solver == "dense" else self.max_iter or np.inf
            blocks, itemsize = kernel.within(kept), source.precision.itemsize
            found = solve_kernel(blocks, size, k, itemsize, tol=self.tol, budget=budget)
        drop_zeros = self.remove_zero_eig or self.n_components is None
        k = int(np.count_nonzero(found.values)) if drop_zeros else len(found.values)
        values, vectors = found.values[:k], found.vectors[:, :k]
        if self.fit_inverse_transform:
            self._fit_preimage(source, vectors * np.sqrt(values), kernel.gamma, random)
        else:
            self.__dict__.pop("dual_coef_", None)
        self.n_components_, self.gamma_, self.minus_one_ = k, kernel.gamma, kernel.minus_one
        self.eigenvalues_, self.explained_variance_ = values, values / (size - 1)
        self.explained_variance_ratio_ = values / (max(found.trace, values.sum()) or 1.0)
        self.eigenvectors_ = np.ascontiguousarray(vectors, source.precision)
        self.row_weights_, self.offsets_ = found.coefficients[:, :k].copy(), found.offsets[:k]
        self.solver_, self.variance_error_ = found.solver, found.error
        self.converged_ = True  # Krylov hands over to LAPACK rather than stop short.
        self.landmarks_, self.sparse_origin_ = positions if count < size else None, origin
        # A model file holds only plain arrays.
        kept = (kept.data, kept.indices, kept.indptr) if sparse.issparse(kept) else kept
        self.rows_: Any = None if self.kernel == "precomputed" else kept
        self._remember(source)

    def _check_parameters(self) -> None:
        if not callable(self.kernel):
            check_choice("kernel", self.kernel, kernels.KERNELS)
        check_choice("eigen_solver", self.eigen_solver, ("auto", "dense", "arpack", "randomized"))
        for name in ("fit_inverse_transform", "remove_zero_eig"):
            check_choice(name, getattr(self, name), (True, False))
        for name in ("degree", "alpha", "tol"):
            check_float(name, getattr(self, name))
        check_float("coef0", self.coef0, -np.inf)
        if isinstance(self.gamma, str):
            check_choice("gamma", self.gamma, kernels.BANDWIDTH_RULES)
        elif self.gamma is not None:
            check_float("gamma", self.gamma)
        for name in ("n_components", "max_iter"):
            if getattr(self, name) is not None:
                check_int(name, getattr(self, name))
        if self.n_landmarks not in ("auto", None):
            check_int("n_landmarks", self.n_landmarks, max(2, self.n_components or 0))
        if self.fit_inverse_transform and self.kernel == "precomputed":
            raise InputError("Cannot fit_inverse_transform with a precomputed kernel; pass rows")

    def _kernel(self, gamma: float, minus_one: bool = False) -> kernels.Kernel:
        options = self.kernel_params or {}
        return kernels.Kernel(self.kernel, gamma, self.degree, self.coef0, options, minus_one)

    def _landmark_count(self, size: int, k: int) -> int:
        """How many rows to keep: all of them, on the exact route."""
        if self.kernel == "precomputed":
            return size
        if self.n_landmarks not in ("auto", None):
            return min(int(self.n_landmarks or 0), size)
        in_full = self.eigen_solver == "dense" or 10 * k > size
        needed = 8 * size**2 * (DENSE_COPIES if in_full else 0.5)
        if self.n_landmarks is None:
            what = f"the kernel matrix of {size:,} rows"
            require_memory(needed, what, 'use n_landmarks="auto"')
        elif needed > min(_EXACT_BYTES, _EXACT_SHARE * memory_limit()):
            return min(size, max(_LANDMARKS, _LANDMARKS_PER_COMPONENT * (self.n_components or 0)))
        return size

    def _fit_preimage(self, source: Source, scores: Array, gamma: float, random: Any) -> None:
        positions = random_positions(len(scores), _ANCHORS, random)
        what = f"learning pre-images of {source.shape[1]:,} columns"
        require_memory(24 * len(positions) * source.shape[1], what, "use fewer columns")
        if not scores.shape[1]:
            scores = np.zeros((len(scores), 1))
        if isinstance(self.gamma, str):
            sample = scores[random_positions(len(scores), _BANDWIDTH_ROWS, random)]
            gamma = kernels.bandwidth(self.kernel, self.gamma, sample)
        total = source.reduce_tiles(
            lambda tile, _: source.preprocess(tile).sum(axis=0), source.tile_size()
        )
        targets = source.scaled(stepped_rows(source, positions))
        self.X_transformed_fit_, self.dual_coef_, self.preimage_intercept_ = kernels.fit_preimage(
            self._kernel(gamma), scores, positions, targets, total / len(scores), self.alpha
        )
        self.preimage_gamma_ = gamma

    def _tile_size(self, source: Source) -> int:
        return max(32, min(super()._tile_size(source), _TILE_CELLS // len(self.row_weights_)))

    def _scores(self, source: Source) -> Array:
        """Sparse rows stay sparse here."""
        project, origin, k = self._projector(), self.sparse_origin_, self.n_components_
        return self._output(source, lambda x: project(kernels.kernel_rows(source, origin, x)), (k,))

    def _encoder(self, source: Source) -> BlockMap:
        project, columns = self._projector(), self.recipe_.columns
        if self.sparse_origin_ is None:
            return project
        shift = (columns.center - self.sparse_origin_ + columns.center_low) * columns.inverse_scale
        return lambda block: project(block + shift)

    def _encoding(self) -> list[Stage]:
        columns, origin = self.recipe_.columns, self.sparse_origin_
        shift = 0.0 if origin is None else (origin - columns.center) * columns.inverse_scale
        kernel = self._kernel_stage(self.X_fit_, self.gamma_, self.minus_one_)
        return [Scale(shift), kernel, Linear.of(self.row_weights_), Scale(self.offsets_)]

    def _decoding(self) -> list[Stage]:
        if "dual_coef_" not in self.__dict__:
            raise self._no_formula("pre-images")
        kernel = self._kernel_stage(self.X_transformed_fit_, self.preimage_gamma_, False)
        return [kernel, Linear.of(self.dual_coef_), Scale(-self.preimage_intercept_)]

    def _kernel_stage(self, rows: Tile, gamma: float, minus_one: bool) -> Stage:
        if self.kernel not in ("rbf", "poly", "sigmoid", "linear"):
            raise self._no_formula(f"the kernel {self.kernel!r}")
        name, degree, constant, anchors = self.kernel, self.degree, self.coef0, tiles.dense(rows)

        def formula(x: Node) -> Node:
            products = x @ anchors.T
            if name == "rbf":
                exponents = (products * 2 - x.squares() - np.vecdot(anchors, anchors)) * gamma
                return exponents.apply("Exp") - float(minus_one)
            if name == "linear":
                return products
            inner = products * gamma + constant
            return inner.apply("Tanh") if name == "sigmoid" else inner.apply("Pow", degree)

        return Formula("a kernel on given rows", formula)

    def _projector(self) -> Callable[[Tile], Array]:
        """From rows as the kernel sees them to their scores."""
        to_training = self._kernel(self.gamma_, self.minus_one_).against(self.X_fit_)
        weights, offsets = self.row_weights_, self.offsets_
        return lambda rows: kernels.finite(to_training(rows) @ weights - offsets)

    def _decoder(self, dtype: Any) -> BlockMap:
        if "dual_coef_" not in self.__dict__:
            raise NoPreimageError(
                "this KernelPCA has learnt no pre-images; fit it with fit_inverse_transform=True"
            )
        to_anchors = self._kernel(self.preimage_gamma_).against(self.X_transformed_fit_)
        weights, intercept = self.dual_coef_, self.preimage_intercept_

        def decode(scores: Array) -> Array:
            scores = scores if scores.shape[1] else np.zeros((len(scores), 1))
            return to_anchors(scores) @ weights + intercept

        return decode


class NoPreimageError(InputError, NotFittedError):
    """The way back from scores was not asked for when the model was fitted."""
