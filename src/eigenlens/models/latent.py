"""What the Gaussian latent model says about rows with missing cells: fills, posterior, draws."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from eigenlens.core.errors import InputError, warn
from eigenlens.core.memory import require_memory
from eigenlens.core.parameters import check_int
from eigenlens.core.saving import saves
from eigenlens.core.typing import Array, Data, Tile
from eigenlens.core.wording import component_names, listed
from eigenlens.frames.kinds import labelled
from eigenlens.models.linear import LinearModel
from eigenlens.sources import tiles
from eigenlens.sources.checks import checked
from eigenlens.sources.missing import find_missing, posterior_tile_size
from eigenlens.sources.source import Source
from eigenlens.stats.ppca import LatentPosterior, ObservedCells
from eigenlens.stats.row_steps import ROW_STEPS


class Posterior(NamedTuple):
    """What each row's observed cells say about its latent coordinates, whose prior is N(0, I).

    Attributes
    ----------
    mean : array or frame of shape (rows, k)
    covariance : array of shape (rows, k, k)
    """

    mean: Any
    covariance: Array


class LatentModel(LinearModel):
    """A linear model whose methods take NaN for a missing cell.

    An incomplete row is completed by its conditional mean under the Gaussian model, and then
    treated like any other.
    """

    noise_floored_: bool
    _allows_missing = True

    saved = saves("noise_floored_")

    @property
    def weights_(self) -> Array:
        """The model's ``Wᵀ``: each component times the deviation that it has beyond the noise."""
        latent, unit = self._latent()
        return latent.weights * unit

    def impute(self, X: Data, *, return_std: bool = False) -> Any:
        """Replace each missing cell by the model's prediction, in original units.

        After ``log`` or ``sqrt`` steps the prediction is a median, and its deviation is half the
        width of its 68% interval.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        return_std : bool
            Also give each cell's predictive standard deviation.

        Returns
        -------
        filled : array or frame of shape (n, p)
        std : array or frame of shape (n, p)
            Only with ``return_std``. It is zero where a cell was observed.
        """
        source = self._open_rows(X)
        (latent, unit), recipe = self._latent(), source.recipe

        def predicted(tile: Tile) -> tuple[LatentPosterior, Array, Callable[[Array], Array]]:
            stepped, factors = source.run_steps(tile)
            posterior = latent.infer(ObservedCells.of(source.scaled(stepped), unit))
            return (
                posterior,
                latent.fitted(posterior.means) * unit,
                partial(recipe.undo, factors=factors),
            )

        def filled(tile: Tile) -> Array:
            (_, fitted, undo), given = predicted(tile), tiles.dense(tile)
            return np.where(np.isnan(given), undo(fitted), given)

        def deviations(tile: Tile) -> Array:
            posterior, fitted, undo = predicted(tile)
            spread = np.sqrt((1 + latent.leverages(posterior)) * latent.noise)
            spread *= unit * ~recipe.columns.constant * np.isnan(tiles.dense(tile))
            if not recipe.steps:
                return spread * recipe.columns.scale
            return (undo(fitted + spread) - undo(fitted - spread)) / 2

        def result(work: Callable[[Tile], Array]) -> Any:
            return self._like_input(self._rows_out(source, work), X)

        return (result(filled), result(deviations)) if return_std else result(filled)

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

    def _open_rows(self, X: Data) -> Source:
        source, counts = find_missing(self._open(X))
        empty_rows(source, counts)
        return source

    def _likelihoods(self, source: Source) -> Callable[[Tile], Array]:
        if not self.noise_floored_:
            complete = super()._likelihoods(source)  # This refuses a model without noise.
            if not source.missing:
                return complete
        latent, unit = self._latent()

        def likelihoods(tile: Tile) -> Array:
            cells = ObservedCells.of(source.preprocess(tile), unit)
            return latent.infer(cells).likelihoods - cells.observed.sum(axis=1) * np.log(unit)

        return likelihoods


def empty_rows(source: Source, n_missing: Array) -> list[Any]:
    """Name the rows without any value. They get the mean, unless a row step needs their level."""
    rows = np.flatnonzero(n_missing == source.width)
    if not len(rows):
        return []
    labels = rows.tolist() if source.index is None else [_plain(x) for x in source.index[rows]]
    complaint = f"no value is observed in {'row' if len(rows) == 1 else 'rows'} {listed(labels)}"
    if steps := [step for step in source.recipe.steps if step in ROW_STEPS]:
        raise InputError(f'{complaint}, so "{steps[0]}" is undefined there; drop the empty rows')
    warn(f"{complaint}; an empty row scores zero and is imputed by the mean")
    return labels


def _plain(label: object) -> int | str:
    return int(label) if isinstance(label, Integral) else str(label)
