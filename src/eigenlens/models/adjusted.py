"""A model of what is left once batches or covariates are removed."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from eigenlens.core.errors import InputError
from eigenlens.core.memory import require_memory
from eigenlens.core.saving import saves
from eigenlens.core.typing import Array, Data
from eigenlens.core.wording import counted, listed, quoted
from eigenlens.frames.kinds import frame_names
from eigenlens.frames.variables import read_variables
from eigenlens.models.applied import taking_missing
from eigenlens.models.labelled import LabelledModel, design, known_codes, levels_of, named_frame
from eigenlens.models.probabilistic import ProbabilisticPCA
from eigenlens.sources import tiles
from eigenlens.sources.checks import checked
from eigenlens.sources.learning import learn, learn_steps, open_training
from eigenlens.sources.missing import find_missing
from eigenlens.sources.open import open_source
from eigenlens.sources.source import Source
from eigenlens.stats.column_steps import widened
from eigenlens.stats.recipe import Recipe

# Whole numbers with at most this many values number batches, whatever their column is called.
_MOST_NUMBERED = 10
# Directions of the design below this share of the largest are redundant.
_REDUNDANT = 1e-10


@dataclass(eq=False, repr=False)
class Adjusted(LabelledModel):
    """Remove batches or covariates by least squares, then fit a model to the rest.

    The recipe's steps run first, then the adjustment, then the recipe's scaling. That is limma's
    ``removeBatchEffect`` without a design. ``X`` is a frame of the measurements and the labels, in
    ``fit`` and afterwards.

    Parameters
    ----------
    estimator : eigenlens estimator, optional
        By default ``ProbabilisticPCA(None)``. Its own ``preprocess`` is replaced.
    by : str or list of str
        The columns to adjust for. Text, and whole numbers with few values, are batches; other
        numbers are covariates.
    preprocess : str
        As for ``PCA``.

    Attributes
    ----------
    model_ : estimator
        Fitted to the adjusted rows, of the columns that the recipe keeps. Its components and
        variances are this model's too.
    levels_ : dict
        The batches of each label, or None for a covariate.
    removed_share_ : float
        The share of the variance that the labels explained, averaged over the columns.

    Examples
    --------
    >>> import pandas as pd
    >>> import eigenlens as el
    >>> frame = pd.DataFrame({"day": list("aabb"), "x": [1, 3, 11, 13], "y": [2, 6, 0, 4]})
    >>> el.Adjusted(el.PCA(1), "day").fit(frame).adjust(frame)["x"].round(6).tolist()
    [6.0, 8.0, 6.0, 8.0]
    """

    estimator: Any = None
    by: str | Sequence[str] = ()
    _: KW_ONLY
    preprocess: str = "center"

    saved = saves("effects_", "covariate_scales_", "design_mean_", "removed_share_")

    def learn_adjustment(self, X: Data) -> pd.DataFrame:
        """The first half of ``fit``, for a caller who sets ``model_``.

        Parameters
        ----------
        X : frame of shape (n, p)

        Returns
        -------
        frame
            The adjusted rows.
        """
        frame, names = named_frame(X), [self.by] if isinstance(self.by, str) else list(self.by)
        if not names or not set(names) <= set(frame):
            raise InputError(
                f"by={self.by!r} must name columns of the data; it has {listed(frame)}"
            )
        self.levels_ = {name: batches_of(frame[name]) for name in names}
        self.covariate_scales_ = {
            name: [float(frame[name].mean()), float(frame[name].std()) or 1.0]
            for name in names
            if self.levels_[name] is None
        }
        matrix = self.design(frame)
        source = open_training(frame.drop(columns=names), Recipe.parse(self.preprocess))
        source = learn_steps(find_missing(source)[0])
        cells = _stepped(source)
        if np.linalg.matrix_rank((matrix.T @ matrix).toarray(), hermitian=True) >= len(frame) - 1:
            raise InputError(
                f"adjusting for {listed(names)} would leave nothing of {len(frame):,} rows; "
                "name a label whose values are each shared by several rows"
            )
        self.effects_, self.removed_share_ = _regression(matrix, cells, source)
        self.design_mean_, self.recipe_ = matrix.mean(axis=0), source.recipe
        self._remember_columns(frame.shape[1], frame_names(X) and frame.columns)
        return self._without_effects(cells, matrix, frame.index)

    def design(self, X: Data) -> Any:
        """The regressors: 1, an indicator for each batch, and each standardised covariate.

        Parameters
        ----------
        X : frame with the labels

        Returns
        -------
        sparse array of shape (n, regressors)
        """
        frame, first = named_frame(X), np.zeros(1, int)
        columns: list[tuple[Array, Any, int]] = [(first, 1.0, 1)]
        for name, levels in self.levels_.items():
            cells = frame[name] if levels else pd.to_numeric(frame[name], errors="coerce")
            if (lacking := cells.isna() | cells.isin([np.inf, -np.inf])).any():
                raise InputError(
                    f"{quoted(name)} is missing in {counted(int(lacking.sum()), 'row')} "
                    f"({listed(frame.index[lacking])}), which cannot be adjusted; fill it in, or "
                    "leave those rows out"
                )
            if levels is None:
                center, scale = self.covariate_scales_[name]
                columns.append((first, (cells.to_numpy(float) - center) / scale, 1))
                continue
            codes, unknown = known_codes(cells, levels)
            if unknown:
                raise InputError(
                    f"{quoted(name)} has {listed(unknown)}, and the model knows the effects of "
                    f"{listed(levels)} only; fit again with the new rows among the old"
                )
            columns.append((codes, 1.0, len(levels)))
        return design(columns, len(frame))

    def adjust(self, X: Data) -> pd.DataFrame:
        """The rows after the recipe's steps, less the labels' effects.

        Parameters
        ----------
        X : frame of shape (n, p)

        Returns
        -------
        frame of the measurements that the recipe keeps
        """
        frame = self._frame(X)
        cells = _stepped(self._measured(frame))
        return self._without_effects(cells, self.design(frame), frame.index)

    def reconstruct(self, X: Data) -> pd.DataFrame:
        """Each row's measurements as the model sees them, with the labels' effects put back.

        Parameters
        ----------
        X : frame of shape (n, p)

        Returns
        -------
        frame, in original units
        """
        return self._restored("reconstruct", X)[1]

    def residuals(self, X: Data) -> pd.DataFrame:
        """The measurements less ``reconstruct``.

        Parameters
        ----------
        X : frame of shape (n, p)

        Returns
        -------
        frame, in original units
        """
        source, restored = self._restored("reconstruct", X)
        return source.restorable(source.read(slice(None))) - restored

    def impute(self, X: Data) -> pd.DataFrame:
        """The measurements with each missing cell filled in.

        Parameters
        ----------
        X : frame of shape (n, p)

        Returns
        -------
        frame, in original units
        """
        source, restored = self._restored("impute", X)
        cells = tiles.dense(source.read(slice(None)))
        return restored.where(np.isnan(cells), cells)

    def _fit(self, X: Data) -> None:
        fresh = clone(self)
        rows = fresh.learn_adjustment(X)
        model = ProbabilisticPCA(None) if self.estimator is None else clone(self.estimator)
        fresh.model_ = model.set_params(preprocess=fresh.recipe_.scaling).fit(rows)
        self.__dict__.update(vars(fresh), estimator=self.estimator, by=self.by)

    def _transform(self, X: Data) -> Array:
        return np.asarray(self._inner("transform", self.adjust(X)))

    def _inner(self, method: str, rows: pd.DataFrame) -> Any:
        incomplete = np.isnan(rows.to_numpy()).any()
        model = (taking_missing(self.model_) if incomplete else None) or self.model_
        if not hasattr(model, method):
            raise InputError(f"a {type(model).__name__} cannot {method}; fit a PCA for that")
        return getattr(model, method)(rows)

    def _restored(self, method: str, X: Data) -> tuple[Source, pd.DataFrame]:
        frame = self._frame(X)
        source, matrix = self._measured(frame), self.design(frame)
        rows = self._inner(method, self._without_effects(_stepped(source), matrix, frame.index))
        rows = np.asarray(rows) + (matrix @ self.effects_ - self.design_mean_ @ self.effects_)
        cells = widened(rows, np.arange(source.width)[self.recipe_.kept], source.width)
        cells = self.recipe_.undo_steps(cells, source.row_factors)
        return source, pd.DataFrame(cells, frame.index, self.measurements_)

    def _measured(self, frame: pd.DataFrame) -> Source:
        return find_missing(open_source(frame.drop(columns=list(self.levels_)), self.recipe_))[0]

    def _without_effects(self, cells: Array, matrix: Any, index: pd.Index) -> pd.DataFrame:
        cells -= matrix @ self.effects_
        cells += self.design_mean_ @ self.effects_
        return pd.DataFrame(
            cells, index, pd.Index(self.measurements_)[self.recipe_.kept], copy=False
        )


def batches_of(cells: pd.Series) -> list[str] | None:
    """The levels of a label, or None if it is a covariate."""
    if cells.dtype.kind in "iuf":
        distinct = cells.dropna().unique()
        few = len(distinct) <= min(_MOST_NUMBERED, len(cells) / 2)
        named = any(x.kind == "unordered" for x in read_variables(cells.to_frame(), None)[0])
        if not (named or (few and (distinct == np.rint(distinct)).all())):
            return None
    return levels_of(cells)[1]


def _stepped(source: Source) -> Array:
    rows, kept = source.kept_shape
    what = f"adjusting a {rows:,} x {kept:,} table"
    require_memory(24 * rows * kept, what, 'keep fewer columns, with a step such as "top(2000)"')
    cells = source.stepped()
    if not source.missing:
        checked(cells.sum(), source)
    return cells


def _regression(matrix: Any, cells: Array, source: Source) -> tuple[Array, float]:
    """The coefficients (regressors, p) of each column's observed cells, and the mean R²."""
    names = np.array(source.names, object)[source.recipe.kept]
    plain = open_source(cells, Recipe(), missing=source.missing).with_(names=names)
    centred = learn(plain).preprocessed()
    centred[blank := np.isnan(centred)] = 0
    right, squares = matrix.T @ centred, np.einsum("ij,ij->j", centred, centred)

    def solved(rows: Any, right: Array) -> Array:
        return np.linalg.pinv((rows.T @ rows).toarray(), _REDUNDANT, hermitian=True) @ right

    effects = solved(matrix, right)
    for column in np.flatnonzero(blank.any(axis=0)):
        effects[:, column] = solved(matrix[~blank[:, column]], right[:, column])
    shares = (effects * right).sum(axis=0)[squares > 0] / squares[squares > 0]
    return effects, float(shares.mean()) if len(shares) else 0.0
