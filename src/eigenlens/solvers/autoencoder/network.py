"""An autoencoder as PCA plus two small networks, on NumPy arrays or PyTorch tensors alike.

The networks' last layers start at zero, so the starting model is exactly the PCA.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from eigenlens.core.typing import Array

#: A linear map, then each layer's weights and biases in turn.
LayerStack = Sequence[Any]


def _silu(values: Array) -> Array:
    # NumPy's exp is vectorised, and several times as fast as SciPy's expit.
    with np.errstate(over="ignore"):
        return np.asarray(values / (1 + np.exp(-values)))


def forward(layers: LayerStack, rows: Any, activation: Callable[[Any], Any] = _silu) -> Any:
    """Rows through an encoder or a decoder: its linear map, plus its network."""
    hidden = rows
    for position in range(1, len(layers) - 2, 2):
        hidden = activation(hidden @ layers[position] + layers[position + 1])
    return rows @ layers[0] + hidden @ layers[-2] + layers[-1]


def starting_layers(
    linear: Array, hidden: Sequence[int], random: np.random.Generator
) -> list[Array]:
    """Layers that compute ``rows @ linear``, for entries of about unit variance."""
    layers = [linear]
    for inputs, outputs in pairwise([linear.shape[0], *hidden]):
        layers.append(random.standard_normal((inputs, outputs)) * np.sqrt(2 / inputs))
        layers.append(random.uniform(-1, 1, outputs))
    return [*layers, np.zeros((hidden[-1], linear.shape[1])), np.zeros(linear.shape[1])]
