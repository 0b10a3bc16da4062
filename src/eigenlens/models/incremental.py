"""PCA of a stream, exact however the rows are batched."""

from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.memory import require_memory
from eigenlens.core.parameters import check_choice, check_count_or_fraction, check_float, check_int
from eigenlens.core.saving import saves
from eigenlens.core.typing import Array, Data
from eigenlens.frames.columns import column_positions
from eigenlens.models.linear import LinearModel
from eigenlens.solvers.streaming.stream import Stream, StreamSource, solve_summary
from eigenlens.solvers.streaming.summary import SketchConfig
from eigenlens.sources.containers.batches import each_batch, is_batches
from eigenlens.sources.learning import learn_steps, require_two_rows
from eigenlens.sources.open import container, open_source, with_weights
from eigenlens.sources.source import Source
from eigenlens.stats.recipe import Recipe

# Up to this width the factor is kept whole: it then takes at most 0.5 GB.
_EXACT_WIDTH = 8192
# A sketch has this many rows for each component, and no fewer than the second number.
_SKETCH_SPARE, _LEAST_SKETCH = 4, 512
# Copies of the factor that are alive while it is condensed.
_COPIES = 6
_PLAIN = Recipe()

_RESULTS = (
    *("recipe_", "n_samples_", "n_components_", "components_", "explained_variance_", "rank_"),
    *("explained_variance_ratio_", "singular_values_", "total_variance_", "noise_variance_"),
    *("solver_", "solver_reason_", "variance_error_", "quantile_error_", "var_"),
)


@dataclass(eq=False, repr=False)
class IncrementalPCA(LinearModel):
    """PCA of rows that arrive in batches, a drop-in for scikit-learn's ``IncrementalPCA``.

    The result is that of ``PCA`` on all the rows, to the same accuracy, whatever the size or
    order of the batches. Nothing is solved until a result is asked for.

    Parameters
    ----------
    n_components : int, float or None
        A count; a share of the variance, between 0 and 1; or all. It may be changed at any time.
    preprocess : str
        As for ``PCA``. On long streams ``iqr`` and ``row-sum`` rest on approximate quantiles.
    whiten : bool
        Give the scores unit variance.
    forgetting : float
        Each new row multiplies the weight of all earlier ones by this; 1 forgets nothing. The
        model then rests on about the last ``1 / (1 - forgetting)`` rows.
    sketch_size : int or None
        Keep only this many directions, if there are more columns. None keeps all up to 8,192
        columns, and beyond that 4 for each component, but at least 512.
    row_total : float or None
        What ``row-sum`` rescales rows to. None takes the median total of the first rows.
    copy, batch_size
        Accepted for scikit-learn's sake, without effect on the result.

    Attributes
    ----------
    n_samples_seen_ : int
    var_ : array of shape (p,)
        Each column's variance, divided by n as in scikit-learn.
    solver_ : str
        ``"factor"``, which is exact, or ``"sketch"`` once directions have been dropped.
    variance_error_ : float
        The worst relative error of the kept variances. For a sketch, this is a bound.
    quantile_error_ : float
        The most by which a quartile or the median total is misplaced, as a share of the rows.

    The other attributes are those of ``PCA``.

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> model = el.IncrementalPCA(2).partial_fit(X[:10]).partial_fit(X[10:])
    >>> model.explained_variance_.round(3)
    array([4.228, 0.243])
    """

    n_components: int | float | None = None
    _: KW_ONLY
    preprocess: str = "center"
    whiten: bool = False
    forgetting: float = 1.0
    sketch_size: int | None = None
    row_total: float | None = None
    copy: bool = True
    batch_size: int | None = None

    saved = saves("stream_", "n_samples_seen_", "batch_size_", "var_", "quantile_error_")

    _fits_batches = True
    # scikit-learn's takes no weights, so a pipeline routes none here unless that is asked for.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sample_weight": False}

    def fit(self, X: Data, y: object = None, sample_weight: Data | None = None) -> Self:
        """Forget what was seen, and take in ``X`` in one pass. It may be all that ``PCA`` takes.

        Steps that learn from the rows, such as ``msc`` and ``top``, take passes of their own, and
        later batches keep what they learnt here.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        y : ignored
        sample_weight : array of shape (n,), optional
            Frequencies: a weight of 3 counts as three equal rows.

        Returns
        -------
        self
        """
        fresh = type(self)(**self.get_params())
        asked = self._asked()
        learning = asked.ready_steps < len(asked.steps)
        if is_batches(X) and sample_weight is None and not learning:
            for batch in each_batch(X):
                fresh.partial_fit(batch)
            if not fresh.__sklearn_is_fitted__():
                raise InputError("the batches have no rows; pass at least two samples")
        else:
            source = open_source(X, _PLAIN, sample_weight)
            if learning:
                source = learn_steps(source.with_(recipe=asked))
                fresh._advance(Stream(source.recipe), source.width, source.names)
            fresh._take(source, sample_weight)
        require_two_rows(fresh.n_samples_seen_)
        fresh._solve()
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(fresh.__dict__)
        return self

    def partial_fit(
        self, X: Data, y: object = None, check_input: bool = True, sample_weight: Data | None = None
    ) -> Self:
        """Take in one more batch, of any number of rows. One that is refused changes nothing.

        Parameters
        ----------
        X : anything that ``PCA.fit`` takes, of shape (n, p)
        y, check_input : ignored
        sample_weight : array of shape (n,), optional
            Frequencies: a weight of 3 counts as three equal rows.

        Returns
        -------
        self
        """
        source = container(self._matched(X) if "stream_" in self.__dict__ else X)
        if "stream_" in self.__dict__:
            self._check_width(source.width)
        if not source.counted or source.shape[0]:
            self._take(open_source(source, _PLAIN), sample_weight)
        return self

    def merge(self, other: "IncrementalPCA") -> Self:
        """Take in all that ``other`` has seen, as if it came next. ``other`` stays as it is.

        Parameters
        ----------
        other : IncrementalPCA
            With the same recipe and columns; columns are matched by name.

        Returns
        -------
        self
        """
        if not isinstance(other, IncrementalPCA):
            raise InputError(f"only an IncrementalPCA can be merged, not a {type(other).__name__}")
        if "stream_" not in other.__dict__:
            return self
        stream, later = self._stream(), other.stream_
        if (str(stream.recipe), self.forgetting) != (str(later.recipe), other.forgetting):
            raise InputError(
                f'one model has preprocess="{stream.recipe}" and forgetting={self.forgetting}, '
                f'the other "{later.recipe}" and {other.forgetting}; give both the same'
            )
        if any(reference is not None for reference in later.recipe.references):
            raise InputError(
                f'each model has learnt "{later.recipe}" from its own rows, so they cannot be '
                "merged; pass the other's rows to partial_fit"
            )
        if "stream_" in self.__dict__:
            later = later.take(self._order_of(other))
        stream = stream.merge(later, self._config(other.n_features_in_))
        names = other.__dict__.get("feature_names_in_")
        self._advance(stream, other.n_features_in_, names)
        return self

    def saved_state(self) -> dict[str, Any]:
        # The results and the stream's statistics are saved, but not its rows.
        if not self.__sklearn_is_fitted__():
            return {}
        if "recipe_" not in self.__dict__:
            with suppress(InputError):  # Weights that sum to 1 or less give no result yet.
                self._solve()
        stream = self.stream_.without_rows(self._config(self.n_features_in_))
        return super().saved_state() | {"stream_": stream}

    def __setattr__(self, name: str, value: Any) -> None:
        """The results follow a new stream or count, and are solved when they are next asked for."""
        if name in ("stream_", "n_components") and "recipe_" in self.__dict__:
            for result in _RESULTS:
                self.__dict__.pop(result, None)
        super().__setattr__(name, value)

    def __getattr__(self, name: str) -> Any:
        if name not in _RESULTS or not self.__sklearn_is_fitted__():
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        self._solve()
        return self.__dict__[name]

    def __sklearn_is_fitted__(self) -> bool:
        return "stream_" in self.__dict__

    def _take(self, batch: Source, weights: Data | None) -> None:
        if weights is not None:
            batch = with_weights(batch, weights)
        stream = self._stream().with_batch(batch, self._config(batch.width))
        self._advance(stream, batch.width, batch.names)

    def _advance(self, stream: Stream, width: int, names: Any) -> None:
        if "stream_" not in self.__dict__:
            self._remember_columns(width, names)
            self.batch_size_ = self.batch_size or 5 * width
        self.stream_: Stream = stream
        self.n_samples_seen_ = stream.count

    def _solve(self) -> None:
        """The stream is left as it is, so that looking at a result never changes a later one."""
        config = self._config(self.n_features_in_)
        names = self.__dict__.get("feature_names_in_")
        source = StreamSource(self.stream_, config).with_(names=names)
        summary = source.summary
        k = self._wanted(source.width) or min(summary.count, config.size)
        spectrum = solve_summary(source, k)
        with np.errstate(over="ignore"):
            self.var_ = np.square(summary.lengths / np.sqrt(summary.weight))
        median = 0.0 if self.row_total else float(summary.sides.max()) - summary.weight / 2
        quartiles = summary.quantiles.slack if summary.quantiles else 0.0
        self.quantile_error_ = max(median, quartiles) / summary.weight
        self._store(source, spectrum)

    def _wanted(self, width: int) -> int | float:
        """A count or a share; 0 for all."""
        wanted = self.n_components
        return 0 if wanted is None else check_count_or_fraction("n_components", wanted, width)

    def _config(self, width: int) -> SketchConfig:
        check_choice("whiten", self.whiten, (True, False))
        if self.batch_size is not None:
            check_int("batch_size", self.batch_size)
        if self.forgetting != 1:
            check_float("forgetting", self.forgetting, 0, 1, strict=True)
        count = max(int(self._wanted(width)), 1)
        if self.sketch_size is not None:
            size = check_int("sketch_size", self.sketch_size, count)
        else:
            size = width if width <= _EXACT_WIDTH else max(_SKETCH_SPARE * count, _LEAST_SKETCH)
        size = min(size, width)
        require_memory(8 * _COPIES * size * width, "the summary", "give a smaller sketch_size")
        return SketchConfig(Recipe.parse(self.preprocess).scaling, size, float(self.forgetting))

    def _stream(self) -> Stream:
        """The stream so far, or an empty one."""
        asked = self._asked()
        if "stream_" in self.__dict__:
            used = self.stream_.recipe
            if (used.steps, used.scaling) != (asked.steps, asked.scaling):
                raise InputError(
                    f'preprocess is "{asked}", but the rows so far were taken with "{used}"; '
                    "set it back, or start again with fit"
                )
            return self.stream_
        if asked.ready_steps < len(asked.steps):
            raise InputError(
                f'"{asked.steps[asked.ready_steps]}" learns from all the training rows, which a '
                "stream never holds; start with fit on rows that stand for the rest, or use el.PCA"
            )
        return Stream(asked)

    def _asked(self) -> Recipe:
        asked = Recipe.parse(self.preprocess)
        if self.row_total is None or "row-sum" not in asked.steps:
            return asked
        return replace(asked, row_total=check_float("row_total", self.row_total, strict=True))

    def _order_of(self, other: "IncrementalPCA") -> Array:
        """Where this model's columns are in ``other``."""
        ours, theirs = (list(getattr(each, "feature_names_in_", ())) for each in (self, other))
        order = np.arange(self.n_features_in_)
        if ours and theirs and ours != theirs:
            order = np.array(column_positions(theirs, ours, "the other model", "of this one"))
        if self.n_features_in_ != other.n_features_in_:
            raise InputError(
                f"one model has {self.n_features_in_:,} columns and the other "
                f"{other.n_features_in_:,}; fit both on the same columns"
            )
        return order
