"""An autoencoder as PCA plus two small networks, and its training with PyTorch.

The networks run on NumPy arrays and tensors alike. Their last layers start at zero, so the
starting model is exactly the PCA. Every draw follows from the caller's generator.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import count, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from eigenlens.core.errors import InputError, require
from eigenlens.core.progress import track
from eigenlens.core.typing import Array

#: Steps between two validations.
CHECK_STEPS = 100
# What is validated and kept is a running average of the weights, which is far less noisy.
_AVERAGING = 0.02
# A validation counts as progress when it beats the last that did by this fraction.
_PROGRESS = 0.01
# A batch's gradient is cut to this length, so that a wild row cannot throw the weights.
_LONGEST_GRADIENT = 1.0
# Inputs get noise of this many times the error still left. It keeps the encoder from memorising
# rows, and fades where the data does lie on a thin surface.
_NOISE = 0.5
_VALIDATION_TILE_ROWS = 4096
# Below this many weights times rows in a batch, threads wait for each other more than they work.
_THREADED_WORK = 3e7


def _silu(values: Array) -> Array:
    # NumPy's exp is vectorised, and several times as fast as SciPy's expit.
    with np.errstate(over="ignore"):
        return values / (1 + np.exp(-values))


def forward(layers: Sequence[Any], rows: Any, activation: Callable[[Any], Any] = _silu) -> Any:
    """Rows through an encoder or a decoder: a linear map, then each layer's weights and biases."""
    hidden = rows
    for position in range(1, len(layers) - 2, 2):
        hidden = activation(hidden @ layers[position] + layers[position + 1])
    return rows @ layers[0] + hidden @ layers[-2] + layers[-1]


def starting_layers(linear: Array, hidden: Sequence[int], random: Generator) -> list[Array]:
    """Layers that compute ``rows @ linear``, for entries of about unit variance."""
    layers = [linear]
    for inputs, outputs in pairwise([linear.shape[0], *hidden]):
        layers.append(random.standard_normal((inputs, outputs)) * np.sqrt(2 / inputs))
        layers.append(random.uniform(-1, 1, outputs))
    return [*layers, np.zeros((hidden[-1], linear.shape[1])), np.zeros(linear.shape[1])]


@dataclass(frozen=True)
class Schedule:
    """How long and how fast to train. ``patience`` counts steps without progress."""

    learning_rate: float
    batch_size: int
    max_steps: int
    patience: int
    device: Any


class Trained(NamedTuple):
    """The best encoder and decoder seen, one after the other, and the error at each validation."""

    layers: list[Array]
    history: Array
    steps: int
    converged: bool


def open_device(name: str) -> Any:
    torch = require("torch", "torch")
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f'device={name!r} cannot be used ({reason}); use "cpu"') from error
    return torch.device(name)


def train(
    start: list[Array], rows: Array, validation: Array, schedule: Schedule, random: Generator
) -> Trained:
    """Minimise the squared error on the rows outside ``validation``, by Adam.

    All weights lie in one flat tensor: a step on a small network costs mostly calls, per tensor.
    """
    torch, device = require("torch", "torch"), schedule.device
    functions, sizes, half = torch.nn.functional, [layer.size for layer in start], len(start) // 2
    training = np.setdiff1d(np.arange(len(rows)), validation)
    per_epoch = -(-len(training) // schedule.batch_size)
    batches = (x for _ in count() for x in np.array_split(random.permutation(training), per_epoch))

    def layers(flat: Any) -> list[Any]:
        return [x.view(like.shape) for x, like in zip(flat.split(sizes), start, strict=True)]

    def error(flat: Any, batch: Any, noise: Any = 0.0) -> Any:
        parts = layers(flat)
        codes = forward(parts[:half], batch + noise, functions.silu)
        return functions.mse_loss(forward(parts[half:], codes, functions.silu), batch)

    def validate() -> float:
        total = float(sum(error(average, part) * len(part) for part in held_out))
        return total / len(validation) if np.isfinite(total) else np.inf

    with torch.inference_mode(False), torch.enable_grad(), ExitStack() as stack:
        if min(schedule.batch_size, len(rows)) * sum(sizes) <= _THREADED_WORK:
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        tensor = partial(torch.as_tensor, device=device)
        data = tensor(rows, dtype=torch.float32)
        average = tensor(np.concatenate([layer.ravel() for layer in start]), dtype=torch.float32)
        weights, best = average.clone().requires_grad_(), average.clone()
        optimiser = torch.optim.Adam([weights], schedule.learning_rate, fused=True)
        held_out = data[tensor(validation)].split(_VALIDATION_TILE_ROWS)
        draws = torch.Generator(device).manual_seed(int(random.integers(2**31)))
        history = [validate()]
        mark, marked, steps = history[0], 0, 0
        for _ in track(range(0, schedule.max_steps, CHECK_STEPS), "Training"):
            for _ in range(min(CHECK_STEPS, schedule.max_steps - steps)):
                batch, steps = data[tensor(next(batches))], steps + 1
                noise = torch.randn(batch.shape, generator=draws, dtype=batch.dtype, device=device)
                loss = error(weights, batch, noise.mul_(_NOISE * min(history) ** 0.5))
                (gradient,) = torch.autograd.grad(loss, weights)
                weights.grad = gradient.div_((gradient.norm() / _LONGEST_GRADIENT).clamp_(min=1))
                optimiser.step()
                average.lerp_(weights.detach(), _AVERAGING)
            history.append(validate())
            if history[-1] < min(history[:-1]):
                best = average.clone()
            if history[-1] < (1 - _PROGRESS) * mark:
                mark, marked = history[-1], steps
            if steps - marked >= schedule.patience:
                break
    found = [layer.numpy().astype(np.float64) for layer in layers(best.cpu())]
    return Trained(found, np.array(history), steps, steps - marked >= schedule.patience)
