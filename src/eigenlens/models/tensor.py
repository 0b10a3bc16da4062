"""Multilinear PCA of a stack of matrices or higher arrays."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from eigenlens.core.devices import to_host
from eigenlens.core.errors import InputError
from eigenlens.core.memory import require_memory
from eigenlens.core.parameters import check_count_or_fraction, check_float, check_int
from eigenlens.core.saving import saves
from eigenlens.core.typing import Array, Data
from eigenlens.export.stages import Linear, Stage
from eigenlens.models.encoder_decoder import BlockMap, EncoderDecoder
from eigenlens.solvers.tucker import fit_tucker, multiply
from eigenlens.sources import learning
from eigenlens.sources.source import Source


@dataclass(eq=False, repr=False)
class TensorPCA(EncoderDecoder):
    """One small subspace per mode, in place of one large subspace of the flattened samples.

    ``X`` has shape (n, size₁, size₂, …). Each sample is reduced to a core of shape ``ranks_``.
    ``transform`` gives the cores' entries as columns, by falling variance; ``cores`` gives them
    as arrays.

    Parameters
    ----------
    ranks : int, float, or a sequence with one for each mode
        A count, or the share of the variance that this mode's subspace alone must hold.
    preprocess : str
        As for ``PCA``, with a sample as the row and each of its cells as a column. Messages
        number those columns in C order.
    tol, max_iter
        The relative fall of the squared error at which sweeps end, and the most sweeps.

    Attributes
    ----------
    factors_ : list of arrays of shape (rankᵢ, sizeᵢ)
        Orthonormal rows for each mode.
    ranks_, sample_shape_ : tuples
    core_order_ : array of shape (k,)
        Where each column of scores lies in the flattened core.
    explained_variance_, explained_variance_ratio_ : arrays of shape (k,)
    mean_, scale_ : arrays of shape ``sample_shape_``
    converged_, n_iter_

    References
    ----------
    Kolda and Bader (2009), "Tensor decompositions and applications".

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_digits
    >>> images = load_digits().images
    >>> el.TensorPCA((5, 4)).fit(images).cores(images).shape
    (1797, 5, 4)
    """

    ranks: int | float | Sequence[int | float] = 0.95
    _: KW_ONLY
    preprocess: str = "center"
    tol: float = 1e-7
    max_iter: int = 100

    saved = saves(
        *("factors_", "ranks_", "sample_shape_", "core_order_", "explained_variance_"),
        *("explained_variance_ratio_", "converged_", "n_iter_"),
    )

    _sample_axes = math.inf

    def _fit(self, X: Data) -> None:
        tol, max_iter = check_float("tol", self.tol), check_int("max_iter", self.max_iter)
        table, shape = _flattened(X)
        source = self._open_training(table, self.preprocess)
        shape = shape or source.shape[1:]
        wanted: Any = [self.ranks] * len(shape) if np.ndim(self.ranks) == 0 else self.ranks
        if len(wanted) != len(shape):
            raise InputError(
                f"ranks has {len(wanted)} entries, and samples of shape {shape} have "
                f"{len(shape)} modes; give one for each. The first axis of X counts samples"
            )
        ranks = [check_count_or_fraction(f"ranks[{n}]", x, shape[n]) for n, x in enumerate(wanted)]
        rows, cells = source.shape
        require_memory(24 * rows * cells, f"a stack of {(rows, *shape)}", "fit on fewer samples")
        source = learning.learn(source.in_float64())
        stack, unit = source.preprocessed(), source.unit
        if unit != 1:
            stack /= unit
        tucker = fit_tucker(stack.reshape(rows, *shape), ranks, tol, max_iter)
        energies = np.square(tucker.cores).sum(axis=0).ravel()
        self.factors_, self.ranks_ = tucker.factors, tucker.cores.shape[1:]
        self.core_order_ = np.argsort(-energies, kind="stable")
        self.n_components_, self.sample_shape_ = len(energies), shape
        self.explained_variance_ = energies[self.core_order_] * (unit**2 / (rows - 1))
        self.explained_variance_ratio_ = energies[self.core_order_] / (np.vdot(stack, stack) or 1)
        self._remember(source)
        self._record_convergence(tucker.converged, tucker.sweeps)

    def cores(self, X: Data) -> Array:
        """Each sample's core.

        Parameters
        ----------
        X : array of shape (n, size₁, size₂, …)

        Returns
        -------
        array of shape (n, *ranks_)
        """
        return _as_cores(np.asarray(self.transform(to_host(X))), self.core_order_, self.ranks_)

    def inverse_transform(self, X: Data) -> Array:
        """The samples that have these scores or these cores, in original units.

        Parameters
        ----------
        X : array of shape (n, k) or (n, *ranks_)

        Returns
        -------
        array of shape (n, *sample_shape_)
        """
        self._check_fitted()
        table, shape = _flattened(X)
        if shape and shape != self.ranks_:
            raise InputError(f"the cores have shape {shape}; the model's have {self.ranks_}")
        rows = super().inverse_transform(table[:, self.core_order_] if shape else table)
        return self._as_samples(rows)

    def _like_input(self, values: Array, X: Data) -> Any:
        return self._as_samples(values) if _flattened(X)[1] else super()._like_input(values, X)

    def _open_rows(self, X: Data) -> Source:
        self._check_fitted()
        table, shape = _flattened(X)
        if shape and shape != self.sample_shape_:
            raise InputError(
                f"the samples have shape {shape} and the model was fitted on "
                f"{self.sample_shape_}; pass a stack of shape (n, *{self.sample_shape_})"
            )
        return super()._open_rows(table)

    def _as_samples(self, rows: Array) -> Array:
        return rows.reshape(len(rows), *self.sample_shape_)

    def _encoding(self) -> list[Stage]:
        return [Linear.of(self._decoder(np.float64)(np.eye(self.n_components_)).T)]

    def _encoder(self, source: Source) -> BlockMap:
        factors, order, shape = self.factors_, self.core_order_, self.sample_shape_

        def encode(block: Array) -> Array:
            cores = multiply(block.reshape(len(block), *shape), factors)
            return cores.reshape(len(block), -1)[:, order]

        return encode

    def _decoder(self, dtype: Any) -> BlockMap:
        factors, order, ranks = [each.T for each in self.factors_], self.core_order_, self.ranks_
        return lambda x: multiply(_as_cores(x, order, ranks), factors).reshape(len(x), -1)


def _flattened(X: Data) -> tuple[Data, tuple[int, ...]]:
    """A row per sample, and a sample's shape; that is empty if ``X`` was a table already."""
    if len(getattr(X, "shape", ())) == 2:
        return X, ()
    try:
        stack = np.asanyarray(to_host(X))
    except ValueError as error:
        raise InputError("the samples differ in shape; crop or pad them to one shape") from error
    if stack.ndim < 3:
        return X, ()
    return stack.reshape(len(stack), math.prod(stack.shape[1:])), stack.shape[1:]


def _as_cores(scores: Array, order: Array, ranks: tuple[int, ...]) -> Array:
    return scores[:, np.argsort(order)].reshape(len(scores), *ranks)
