"""Training an autoencoder with PyTorch. Every draw follows from the caller's generator."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from eigenlens.core.errors import InputError, require
from eigenlens.core.progress import track
from eigenlens.core.typing import Array
from eigenlens.solvers.autoencoder.network import forward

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


@dataclass(frozen=True)
class Schedule:
    """How long and how fast to train. ``patience`` counts steps without progress."""

    learning_rate: float
    batch_size: int
    max_steps: int
    patience: int
    device: str


@dataclass(frozen=True, eq=False)
class Trained:
    """The best encoder and decoder seen, and the error at each validation."""

    encoder: list[Array]
    decoder: list[Array]
    history: list[float]
    steps: int
    converged: bool


def open_device(name: str) -> Any:
    """The PyTorch device with this name, if it can be used here."""
    torch = require("torch", "torch")
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f'device={name!r} cannot be used ({reason}); use "cpu"') from error
    return torch.device(name)


def train(
    encoder: list[Array],
    decoder: list[Array],
    rows: Array,
    validation: Array,
    schedule: Schedule,
    random: np.random.Generator,
) -> Trained:
    """Minimise the squared error on the rows outside ``validation``, by Adam."""
    torch = require("torch", "torch")
    device = open_device(schedule.device)
    work = min(schedule.batch_size, len(rows)) * sum(part.size for part in (*encoder, *decoder))
    with torch.inference_mode(False), torch.enable_grad(), _threads(torch, work):
        data = torch.as_tensor(rows, dtype=torch.float32, device=device)
        model = _Networks(torch, [*encoder, *decoder], len(encoder), device)
        optimiser = torch.optim.Adam([model.weights], schedule.learning_rate, fused=True)
        held_out = data[torch.as_tensor(validation, device=device)]
        training = np.setdiff1d(np.arange(len(rows)), validation)
        batches = _batches(training, schedule.batch_size, random)
        draws = torch.Generator(device).manual_seed(int(random.integers(2**31)))
        history, best = [model.validate(held_out)], model.average.clone()
        mark, marked, steps = history[0], 0, 0
        for _ in track(range(0, schedule.max_steps, CHECK_STEPS), "Training"):
            for _ in range(min(CHECK_STEPS, schedule.max_steps - steps)):
                batch = data[torch.as_tensor(next(batches), device=device)]
                noise = torch.randn(batch.shape, generator=draws, dtype=batch.dtype, device=device)
                model.step(optimiser, batch, noise.mul_(_NOISE * min(history) ** 0.5))
                steps += 1
            history.append(model.validate(held_out))
            if history[-1] < min(history[:-1]):
                best = model.average.clone()
            if history[-1] < (1 - _PROGRESS) * mark:
                mark, marked = history[-1], steps
            if steps - marked >= schedule.patience:
                break
    layers = [part.numpy().astype(np.float64) for part in model.parts(best.cpu())]
    converged = steps - marked >= schedule.patience
    return Trained(layers[: len(encoder)], layers[len(encoder) :], history, steps, converged)


class _Networks:
    """All weights in one flat tensor: a step on a small network costs mostly calls, per tensor."""

    def __init__(self, torch: Any, arrays: list[Array], split: int, device: Any) -> None:
        self.torch, self.split = torch, split
        self.shapes = [array.shape for array in arrays]
        self.sizes = [array.size for array in arrays]
        flat = np.concatenate([array.ravel() for array in arrays])
        self.average = torch.as_tensor(flat, dtype=torch.float32, device=device)
        self.weights = self.average.clone().requires_grad_()

    def parts(self, flat: Any) -> list[Any]:
        pieces = flat.split(self.sizes)
        return [piece.view(shape) for piece, shape in zip(pieces, self.shapes, strict=True)]

    def error(self, flat: Any, rows: Any, noise: Any = 0.0) -> Any:
        functions, parts = self.torch.nn.functional, self.parts(flat)
        codes = forward(parts[: self.split], rows + noise, functions.silu)
        return functions.mse_loss(forward(parts[self.split :], codes, functions.silu), rows)

    def step(self, optimiser: Any, rows: Any, noise: Any) -> None:
        (gradient,) = self.torch.autograd.grad(self.error(self.weights, rows, noise), self.weights)
        self.weights.grad = gradient.div_((gradient.norm() / _LONGEST_GRADIENT).clamp_(min=1))
        optimiser.step()
        self.average.lerp_(self.weights.detach(), _AVERAGING)

    def validate(self, rows: Any) -> float:
        parts = rows.split(_VALIDATION_TILE_ROWS)
        error = float(sum(self.error(self.average, part) * len(part) for part in parts)) / len(rows)
        return error if np.isfinite(error) else np.inf


@contextmanager
def _threads(torch: Any, work: int) -> Iterator[None]:
    allowed = torch.get_num_threads()
    torch.set_num_threads(allowed if work > _THREADED_WORK else 1)
    try:
        yield
    finally:
        torch.set_num_threads(allowed)


def _batches(rows: Array, size: int, random: np.random.Generator) -> Iterator[Array]:
    while True:
        yield from np.array_split(random.permutation(rows), -(-len(rows) // size))
