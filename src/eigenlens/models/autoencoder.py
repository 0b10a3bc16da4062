"""A nonlinear encoder and decoder that start as the PCA."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.memory import require_memory
from eigenlens.core.parameters import check_float, check_fraction, check_int, generator
from eigenlens.core.saving import saves
from eigenlens.core.typing import Array, Data
from eigenlens.export.stages import Formula, Scale, Stage
from eigenlens.models.encoder_decoder import BlockMap, EncoderDecoder
from eigenlens.solvers.autoencoder import Schedule, forward, open_device, starting_layers, train
from eigenlens.solvers.decompose import as_solved, decompose
from eigenlens.sources.sampling import random_positions
from eigenlens.sources.source import Source

# More validation rows than this would cost more than the training between two validations.
_MOST_VALIDATION = 5000
# Training must beat the start by this share, which float32 rounding cannot account for.
_REAL_GAIN = 1e-4


@dataclass(eq=False, repr=False)
class Autoencoder(EncoderDecoder):
    """A nonlinear reduction to ``n_components`` numbers per row, and the way back.

    Training starts at the PCA of all rows and keeps the best weights on a validation set, so the
    model is never worse than PCA there. ``fit`` needs the extra ``torch``; nothing else does.

    Parameters
    ----------
    n_components : int
    preprocess : str
        As for ``PCA``.
    hidden : sequence of ints
        The widths of the encoder's layers. The decoder mirrors them.
    learning_rate, batch_size
        Of Adam.
    max_steps, patience : int
        Training ends after ``max_steps`` batches, or after ``patience`` batches in which the
        validation error has not fallen by 1%.
    validation_fraction : float
        The share of rows held out, up to 5,000 rows.
    device : str
        Where to train, such as ``"cpu"`` or ``"cuda"``.
    random_state
        None is a fixed seed. PyTorch's global generator is neither used nor changed.

    Attributes
    ----------
    validation_rows_ : array
        The positions of the held-out rows.
    validation_error_, pca_error_ : float
        Their mean ``reconstruction_error`` under this model and under the PCA.
    explained_share_ : float
        The share of their squared size, in preprocessed units, that the model reproduces.
    history_ : array
        The validation error at the start and after every 100 steps.
    encoder_, decoder_ : lists of arrays
    converged_, n_iter_
        Whether patience ran out before ``max_steps``, and the steps taken.

    Examples
    --------
    >>> import numpy as np
    >>> import eigenlens as el
    >>> angle = np.linspace(0, 4, 300)
    >>> arc = np.c_[np.cos(angle), np.sin(angle)]
    >>> model = el.Autoencoder(1, max_steps=500).fit(arc)
    >>> bool(model.validation_error_ < model.pca_error_ / 2)
    True
    """

    n_components: int = 2
    _: KW_ONLY
    preprocess: str = "center"
    hidden: Sequence[int] = (128, 128)
    learning_rate: float = 5e-3
    batch_size: int = 128
    max_steps: int = 20_000
    patience: int = 2000
    validation_fraction: float = 0.1
    device: str = "cpu"
    random_state: Any = None

    saved = saves(
        *("encoder_", "decoder_", "unit_", "code_scale_", "validation_rows_", "history_"),
        *("validation_error_", "pca_error_", "explained_share_", "converged_", "n_iter_"),
    )

    def decode(self, scores: Array) -> Array:
        """The rows that have these scores, in preprocessed units.

        Parameters
        ----------
        scores : array of shape (n, k)

        Returns
        -------
        array of shape (n, p)
        """
        self._check_fitted()
        return self._decoder(np.float64)(scores)

    def _fit(self, X: Data) -> None:
        rate = check_float("learning_rate", self.learning_rate, strict=True)
        counts = {
            x: check_int(x, getattr(self, x)) for x in ("batch_size", "max_steps", "patience")
        }
        hidden = [check_int("hidden", width) for width in np.atleast_1d(self.hidden).tolist()]
        if not hidden:
            raise InputError("hidden is empty; give at least one layer's width, or use PCA")
        share = check_fraction("validation_fraction", self.validation_fraction)
        source = self._open_training(X, self.preprocess)
        rows, columns = source.shape
        k = check_int("n_components", self.n_components, 1, min(rows, columns))
        require_memory(
            4 * rows * columns + 100 * columns * hidden[0],
            f"training on a dense {rows:,} x {columns:,} table",
            "fit on a sample of the rows, or reduce the columns with PCA first",
        )
        schedule = Schedule(rate, device=open_device(self.device), **counts)
        spectrum = decompose(source, k)
        source = as_solved(source, spectrum).in_float64()
        unit = float(np.sqrt(spectrum.total / columns)) or 1.0
        data = source.map(
            lambda tile, _: source.preprocess(tile) / unit, (columns,), "f4", source.tile_size()
        )
        random = generator(self.random_state)
        count = min(max(1, round(share * rows)), rows - 1, _MOST_VALIDATION)
        validation = random_positions(rows, count, random)
        # The networks see codes of unit variance; a component without variance keeps the data's.
        scale = np.where(np.arange(k) < spectrum.rank, np.sqrt(spectrum.variances), unit)
        start = starting_layers(spectrum.components.T * (unit / scale), hidden, random)
        start += starting_layers(
            spectrum.components * (scale / unit)[:, None], hidden[::-1], random
        )
        layers, history, steps, converged = train(start, data, validation, schedule, random)
        if (best := history.min()) >= (1 - _REAL_GAIN) * history[0] - np.finfo(np.float32).eps:
            layers, best = start, history[0]
        self.encoder_, self.decoder_ = layers[: len(layers) // 2], layers[len(layers) // 2 :]
        self.unit_, self.code_scale_ = unit, scale
        self.n_components_, self.validation_rows_ = k, validation
        self.history_ = history * (columns * unit**2)
        self.validation_error_ = float(best * (columns * unit**2))
        self.pca_error_ = float(self.history_[0])
        self.explained_share_ = float(1 - best / (np.square(data[validation]).mean() or 1.0))
        self._remember(source)
        self._record_convergence(converged, steps, "raise max_steps")

    def _encoding(self) -> list[Stage]:
        return [Scale(gain=1 / self.unit_), _network(self.encoder_), Scale(gain=self.code_scale_)]

    def _decoding(self) -> list[Stage]:
        return [Scale(gain=1 / self.code_scale_), _network(self.decoder_), Scale(gain=self.unit_)]

    def _encoder(self, source: Source) -> BlockMap:
        layers, unit, scale = self.encoder_, self.unit_, self.code_scale_
        return lambda block: forward(layers, block / unit) * scale

    def _decoder(self, dtype: Any) -> BlockMap:
        layers, unit, scale = self.decoder_, self.unit_, self.code_scale_
        return lambda scores: forward(layers, scores / scale) * unit


def _network(layers: Any) -> Stage:
    return Formula(
        "a neural network", lambda x: forward(layers, x, lambda h: h * h.apply("Sigmoid"))
    )
