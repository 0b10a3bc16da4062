"""What the aligners share: two domains, a recipe for each, and guards against mixing them up."""

from typing import Any, Self

import numpy as np

from eigenlens.adapt.pair import learn_together, open_pair
from eigenlens.core.errors import InputError, WrongDomainWarning, warn
from eigenlens.core.saving import saves
from eigenlens.core.typing import Array, Data
from eigenlens.models.base import Transformer
from eigenlens.sources.source import Source
from eigenlens.stats.column_steps import SELECTIONS, name_of
from eigenlens.stats.recipe import Recipe

_NOT_PASSED: Any = object()

# A sample of new rows is taken for the other domain's when two things hold. Its squared distance
# from its own domain exceeds that from the other by a set factor, and it is significant.
_LEAST_ROWS, _SAMPLE_ROWS = 10, 256
_NEARER = 5
_SQUARED_ERRORS = 16

_MIX_UPS = {
    "source": "these rows look like the target's, but transform maps source rows, so they would "
    "be shifted a second time; use transform_target, or el.Adapted to train and predict",
    "target": "these rows look like the source's, but target rows were expected and they are not "
    "being aligned; pass source rows through the aligner's transform",
}


class BaseAligner(Transformer):
    """Maps source rows to where the target's lie. A subclass supplies ``_align``."""

    preprocess: str
    target_recipe_: Recipe

    saved = saves("target_recipe_")

    def fit(self, X: Data, y: object = None, *, target: Data | None = None) -> Self:
        """Learn the map from rows of both domains. The target needs no labels.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
            The source rows.
        y : array of shape (n,), optional
            Their classes. Only ``Aligner`` uses them.
        target : array, sparse matrix or frame of shape (m, p)
            The target rows. If both are frames, columns are matched by name.

        Returns
        -------
        self
        """
        if target is None:
            raise InputError(
                f"{type(self).__name__} needs the target rows by keyword: "
                "call fit(source, target=target)"
            )
        source, other = open_pair(X, target, Recipe.parse(self.preprocess))
        if any(name_of(step) in SELECTIONS for step in source.recipe.steps):
            # Each domain on its own would keep other columns.
            shared = learn_together(source, other).unlearnt(source.recipe.scaling)
            source, other = source.with_(recipe=shared), other.with_(recipe=shared)
        recipe, self.target_recipe_ = self._align(source, other, y)
        self._remember(source, recipe)
        return self

    def fit_transform(self, X: Data, y: object = _NOT_PASSED, *, target: Data | None = None) -> Any:
        """Fit, and map the source rows. It takes no ``y``, and cannot be a step of a Pipeline.

        Parameters
        ----------
        X, target
            As for ``fit``.
        y
            Refused if given.

        Returns
        -------
        array
            What ``transform`` gives for ``X``.
        """
        # scikit-learn's composite estimators always pass y, even when it is None.
        if y is not _NOT_PASSED:
            raise InputError(
                f"{type(self).__name__} cannot be a step of a Pipeline: predict would send target "
                "rows through the map for source rows, and shift them a second time. Use "
                "el.Adapted(aligner, estimator).fit(source, y, target=target). Outside a "
                "Pipeline, call fit_transform(source, target=target), without y"
            )
        return self.fit(X, target=target).transform(X)

    def _align(self, source: Source, target: Source, y: Data) -> tuple[Recipe, Recipe]:
        """Store the map, and give both learnt recipes."""
        raise NotImplementedError

    def _open_rows(self, X: Data, domain: str) -> Source:
        """New rows of one domain, seen through its recipe."""
        rows = self._open(X)
        own, other = self.recipe_, self.target_recipe_
        if domain == "target":
            own, other = other, own
        # Sampling a file or a Dask array would cost a pass of its own.
        if rows.resident and rows.shape[0] >= _LEAST_ROWS and _belongs_elsewhere(rows, own, other):
            warn(_MIX_UPS[domain], WrongDomainWarning)
        return rows.with_(recipe=own)

    def _target_output(self, values: Array, X: Data) -> Any:
        """Transformed target rows, labelled if ``X`` is a frame."""
        return self._labelled(values, X, list(self.get_feature_names_out()))


@np.errstate(all="ignore")
def _belongs_elsewhere(rows: Source, own: Recipe, other: Recipe) -> bool:
    """Whether the columns' means and spreads are plainly those of the ``other`` domain."""
    unit = np.hypot(own.columns.spread, other.columns.spread)
    used = ~(own.columns.constant & other.columns.constant)
    sample = rows.guess_rows(_SAMPLE_ROWS)

    def distance(recipe: Recipe) -> float:
        cells = ((rows.with_(recipe=recipe).apply_steps(sample) - recipe.columns.center) / unit)[
            :, used
        ]
        mean = cells.mean(axis=0) * recipe.centers
        spread = np.sqrt(np.square(cells - mean).mean(axis=0))
        misfit = mean**2 + (spread - (recipe.columns.spread / unit)[used]) ** 2
        return float(misfit.sum() / used.sum())

    away = distance(own)
    return away * len(sample) > _SQUARED_ERRORS and away > _NEARER * distance(other)
