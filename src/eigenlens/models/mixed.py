"""PCA of numbers and categories together."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from eigenlens.core.errors import InputError, InputTypeError, warn
from eigenlens.core.parameters import check_count_or_fraction
from eigenlens.core.saving import saves
from eigenlens.core.typing import Array, Data
from eigenlens.core.wording import component_names, listed, quoted
from eigenlens.frames.kinds import frame_names
from eigenlens.models.labelled import (
    NOT_GIVEN,
    LabelledModel,
    design,
    known_codes,
    level_text,
    levels_of,
    named_frame,
)
from eigenlens.models.probabilistic import ProbabilisticPCA
from eigenlens.sources.learning import learn, require_two_rows
from eigenlens.sources.missing import find_missing
from eigenlens.sources.open import open_source
from eigenlens.sources.source import Source
from eigenlens.stats.recipe import Recipe


@dataclass(eq=False, repr=False)
class MixedPCA(LabelledModel):
    """Factor analysis of mixed data (FAMD); with only categories, multiple correspondence analysis.

    Each level of a category is an indicator over the root of its frequency, so that a category
    weighs on a component no more than a standardised number does. The variances are those of
    FactoMineR's ``FAMD``; its ``MCA`` divides them by the number of categories. ``X`` is a frame,
    whose text, boolean and categorical columns are categories. NaN marks a missing cell. In
    new rows, a level that the fit never saw adds nothing, and is named.

    Parameters
    ----------
    n_components : int, float or None
        A count; a share of the variance; or all.
    preprocess : str
        The recipe of the numeric columns, as for ``PCA``. It should end in a scaling.
    order : dict, optional
        Columns of ordered answers, each with its answers from first to last. They are scored
        1, 2, … and then count as numbers.

    Attributes
    ----------
    components_, loadings_ : arrays of shape (k, columns and levels)
        Their columns are named by ``encoded_features_``, such as ``"island=Dream"``.
    explained_variance_, explained_variance_ratio_ : arrays of shape (k,)
    levels_ : dict
        The levels of each category. Rows that lack it form the level ``"not given"``.
    category_points_ : frame
        The mean scores of each level's rows.
    relations_ : frame
        How each column goes with each component: r² for a number, η² for a category.

    References
    ----------
    Pagès (2004), "Analyse factorielle de données mixtes".

    Examples
    --------
    >>> import pandas as pd
    >>> import eigenlens as el
    >>> frame = pd.DataFrame({"kind": list("aaabbb"), "size": [1, 2, 1, 8, 9, 8]})
    >>> el.MixedPCA(1).fit(frame).relations_["PC1"].round(2).to_dict()
    {'size': 1.0, 'kind': 1.0}
    """

    n_components: int | float | None = None
    _: KW_ONLY
    preprocess: str = "standardize"
    order: Mapping[str, Sequence[Any]] | None = None

    saved = saves("frequencies_")

    def _fit(self, X: Data) -> None:
        frame, recipe = self._scored(named_frame(X)), Recipe.parse(self.preprocess)
        if not frame.size:
            open_source(np.empty(frame.shape), recipe)  # This words the refusal.
        require_two_rows(len(frame))
        if not frame.columns.is_unique:
            repeated = frame.columns[frame.columns.duplicated()].unique()
            raise InputError(f"the column {listed(repeated)} is repeated; give each its own name")
        kinds = {name: dtype.kind for name, dtype in frame.dtypes.items()}
        if times := [name for name, kind in kinds.items() if kind in "Mmc"]:
            raise InputTypeError(
                f"column {listed(times)} is neither a number nor a category; convert or drop it"
            )
        coded = {name: levels_of(frame[name]) for name in frame if kinds[name] not in "iuf"}
        numbers = frame.drop(columns=list(coded))
        source = learn(_opened(numbers, recipe)) if numbers.shape[1] else None
        frequencies = {name: np.bincount(codes) for name, (codes, _) in coded.items()}
        encoded = _encoded(source, [codes for codes, _ in coded.values()], frequencies)
        most = max(min(len(frame) - 1, encoded.shape[1] - len(coded)), 1)
        wanted: Any = self.n_components
        k = most if wanted in (None, 1.0) and not isinstance(wanted, int) else wanted
        k = check_count_or_fraction("n_components", k, most)
        self.model_ = ProbabilisticPCA(k, censored=False).set_output(transform="default")
        self.model_.fit(encoded)
        self.levels_ = {name: levels for name, (_, levels) in coded.items()}
        self.frequencies_ = frequencies
        self._remember_columns(frame.shape[1], frame_names(X) and frame.columns)
        self.recipe_ = source.recipe if source else Recipe()

    def _transform(self, X: Data) -> Array:
        frame = self._scored(self._frame(X))
        source = _opened(frame[self.measurements_], self.recipe_) if self.measurements_ else None
        every = []
        for name, levels in self.levels_.items():
            codes, unknown = known_codes(frame[name], levels)
            every.append(codes)
            if unknown:
                warn(
                    f"{quoted(name)} has {listed(unknown)}, unknown to the fit, so it adds nothing"
                )
        return self.model_.transform(_encoded(source, every, self.frequencies_))

    @property
    def encoded_features_(self) -> list[str]:
        """The numeric columns, and then each level of each category."""
        levels = [f"{name}={level}" for name, each in self.levels_.items() for level in each]
        return [*self.measurements_, *levels]

    @property
    def category_points_(self) -> pd.DataFrame:
        """The mean scores of each level's rows, indexed by category and level."""
        weights = np.concatenate([[], *map(_weights, self.frequencies_.values())])
        points = (self.components_.T * self.explained_variance_)[len(self.measurements_) :]
        pairs = [(name, level) for name, each in self.levels_.items() for level in each]
        index = pd.MultiIndex.from_tuples(pairs, names=["category", "level"])
        return pd.DataFrame(points * weights[:, None], index, component_names(self.n_components_))

    @property
    def relations_(self) -> pd.DataFrame:
        """Each column's r² or η² with each component. They add up to its variance."""
        owners = [*self.measurements_, *(name for name, x in self.levels_.items() for _ in x)]
        names = component_names(self.n_components_)
        squares = pd.DataFrame(self.loadings_.T**2, pd.Index(owners, name="feature"), names)
        return squares.groupby(level=0, sort=False).sum()

    def _scored(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The frame with its ordered answers as numbers."""
        scores = {}
        for name, answers in (self.order or {}).items():
            if name not in frame:
                raise InputError(
                    f"order names {quoted(name)}, which the data lacks; check the name"
                )
            codes, unknown = known_codes(frame[name], [level_text(x) for x in answers])
            if unknown := [level for level in unknown if level != NOT_GIVEN]:
                raise InputError(
                    f"column {quoted(name)} holds {listed(unknown)}, which its order "
                    f"({listed(answers)}) lacks; add to the order or correct the spelling"
                )
            scores[name] = np.where(codes < 0, np.nan, codes + 1.0)
        return frame.assign(**scores) if scores else frame


def _opened(numbers: pd.DataFrame, recipe: Recipe) -> Source:
    return find_missing(open_source(numbers, recipe))[0].in_float64()


def _weights(counts: Array) -> Array:
    """What each level's indicator is multiplied by. Variances divide by n − 1."""
    return np.sqrt((counts.sum() - 1) / counts)


def _encoded(source: Source | None, codes: list[Array], frequencies: Mapping[str, Array]) -> Any:
    """The preprocessed numbers, and the weighted indicators."""
    numbers = np.empty((len(codes[0]), 0)) if source is None else source.preprocessed()
    if not codes:
        return numbers
    # Numbers that outnumber the indicators are cheaper in a dense table.
    dense = numbers.shape[1] > sum(map(len, frequencies.values()))
    inside = numbers[:, :0] if dense else numbers
    columns = [(np.zeros(1, int), cells, 1) for cells in inside.T]
    for places, counts in zip(codes, frequencies.values(), strict=True):
        columns.append(
            (np.maximum(places, 0), _weights(counts)[places] * (places >= 0), len(counts))
        )
    encoded = design(columns, len(numbers))
    if any(places.min() < 0 for places in codes):
        # A row with an unknown level takes the mean of each indicator.
        means = [sparse.csr_array(inside.shape)]
        for places, counts in zip(codes, frequencies.values(), strict=True):
            mean = sparse.csr_array([_weights(counts) * counts / counts.sum()])
            means.append(sparse.csr_array((places < 0)[:, None].astype(float)) @ mean)
        encoded += sparse.hstack(means, format="csr")
    return np.hstack([numbers, encoded.toarray()]) if dense else encoded
