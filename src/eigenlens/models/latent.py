"""What the Gaussian latent model says about incomplete rows: posterior, likelihood, draws."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from eigenlens.core.memory import require_memory
from eigenlens.core.parameters import check_int
from eigenlens.core.saving import saves
from eigenlens.core.typing import Array, Data, Tile
from eigenlens.core.wording import component_names
from eigenlens.frames.kinds import labelled
from eigenlens.models.linear import LinearModel
from eigenlens.sources.checks import checked
from eigenlens.sources.missing import posterior_tile_size
from eigenlens.sources.source import Source
from eigenlens.stats.ppca import ObservedCells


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
    """A linear model whose methods take NaN for a missing cell."""

    noise_floored_: bool
    _allows_missing = True

    saved = saves("noise_floored_")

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
