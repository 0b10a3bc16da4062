"""A learnt recipe as stages, forwards and backwards."""

import math

import numpy as np

from eigenlens.core.memory import require_memory
from eigenlens.core.typing import Array
from eigenlens.export.graph import Node
from eigenlens.export.stages import Formula, Linear, NotExportableError, Scale, Stage
from eigenlens.stats.column_steps import SELECTIONS, arguments_of, differentiates, name_of, savgol
from eigenlens.stats.recipe import SCALINGS, Recipe

_LOG = Formula("log", lambda x: x.apply("Log"))
_EXP = Formula("exp", lambda x: x.apply("Exp"))
_SQRT = Formula("sqrt", lambda x: x.apply("Sqrt"))

_CELL_STEPS: dict[str, tuple[list[Stage], list[Stage]]] = {
    "log": ([_LOG], [_EXP]),
    "log2": ([_LOG, Scale(gain=1 / math.log(2))], [Scale(gain=math.log(2)), _EXP]),
    "log10": ([_LOG, Scale(gain=1 / math.log(10))], [Scale(gain=math.log(10)), _EXP]),
    "log1p": ([Scale(-1.0), _LOG], [_EXP, Scale(1.0)]),
    "sqrt": ([_SQRT], [Formula('undoing "sqrt"', lambda x: x.apply("Max", 0) * x)]),
}


def step_stages(recipe: Recipe, width: int) -> list[Stage]:
    """The steps before the last scaling. They give only the columns that the recipe keeps."""
    stages: list[Stage] = []
    for step, learnt in zip(recipe.steps, recipe.step_values, strict=True):
        if name_of(step) in SELECTIONS:
            stages.append(_narrowing(kept := np.flatnonzero(learnt.reference[0]), width))
            width = len(kept)
        else:
            stages += _step(step, learnt.reference, width)
    return stages


def preprocessing(recipe: Recipe, width: int) -> list[Stage]:
    """The whole recipe. Columns that it drops come out as zeros."""
    columns, kept = recipe.columns, recipe.kept
    stages = step_stages(recipe, width)
    stages.append(Scale(columns.center[kept], columns.inverse_scale[kept]))
    return stages if isinstance(kept, slice) else [*stages, _widening(~recipe.dropped(width))]


def undoing(recipe: Recipe) -> list[Stage]:
    """``Recipe.undo``, which leaves row steps applied."""
    columns, kept = recipe.columns, recipe.kept
    stages: list[Stage] = [Scale(gain=columns.scale), Scale(-columns.center)]
    if not isinstance(kept, slice):
        stages.append(_narrowing(kept, len(columns.center)))
    for step, learnt in reversed(list(zip(recipe.steps, recipe.step_values, strict=True))):
        reference = learnt.reference
        if differentiates(step):
            break
        if step in _CELL_STEPS or step == "clr":
            stages += _CELL_STEPS.get(step, _CELL_STEPS["log"])[1]
        elif name_of(step) in SELECTIONS:
            chosen = reference[0] > 0
            stages += [_widening(chosen), Scale(-np.where(chosen, 0, reference[1]))]
        elif step in SCALINGS:
            stages += [Scale(gain=reference[2]), Scale(-reference[0])]
    return stages


def _step(step: str, reference: Array, width: int) -> list[Stage]:
    centring = Linear(lambda: _identity(width) - 1 / width, lambda x: x - x.total() / width)
    match name_of(step):
        case name if name in _CELL_STEPS:
            return _CELL_STEPS[name][0]
        case name if name in SCALINGS:
            return [Scale(reference[0], reference[1])]
        case "row-center":
            return [centring]
        case "l2":
            return [Formula("l2", _unit_length)]
        case "snv":
            return [centring, Formula("l2", _unit_length), Scale(gain=math.sqrt(width - 1))]
        case "savgol":
            return [
                Linear(lambda: savgol(_identity(width), step), lambda x: _filter(x, step, width))
            ]
        case "row-sum":
            return [Formula('the step "row-sum"', lambda x: x / _positive(x.total()) * reference)]
        case "clr":
            return [Formula('the step "clr"', lambda x: _log_parts(x, reference)), centring]
        case "msc":
            return [Formula('the step "msc"', lambda x: _scatter_corrected(x, reference))]
        case "half-min":
            return [Formula('the step "half-min"', lambda x: _half_min(x, reference))]
    raise NotExportableError(
        f'the step "{step}" cannot be exported; apply it beforehand, and fit without it'
    )


def _identity(width: int) -> Array:
    require_memory(16 * width**2, f"a {width:,} x {width:,} matrix", "use to_onnx or to_torch")
    return np.eye(width)


def _narrowing(kept: Array, width: int) -> Linear:
    return Linear(lambda: np.equal.outer(np.arange(width), kept) * 1.0, lambda x: x.columns(kept))


def _widening(kept: Array) -> Linear:
    """The columns go to the places that are marked, with zeros between."""
    places = np.maximum(np.cumsum(kept) - 1, 0)
    return Linear(
        lambda: (np.arange(kept.sum())[:, None] == places) * kept.astype(float),
        lambda x: x.columns(places) * kept.astype(float),
    )


def _positive(values: Node) -> Node:
    return (values > 0).where(values, np.nan)


def _unit_length(rows: Node) -> Node:
    squares = rows.squares()
    return rows / (squares > 0).where(squares, 1).apply("Sqrt")


def _filter(rows: Node, step: str, width: int) -> Node:
    """Each column is a weighted sum of its window, which at the ends lies to one side."""
    window = int(arguments_of(step)[0])
    starts = np.clip(np.arange(width) - window // 2, 0, width - window)
    weights = savgol(np.eye(window), step)[:, np.arange(width) - starts]
    first, *rest = (rows.columns(starts + place) * each for place, each in enumerate(weights))
    return sum(rest, first)


def _log_parts(rows: Node, share: Array) -> Node:
    zero = rows.apply("Equal", 0)
    replacement = rows.total() * share / (zero.where(-share, 0).total() + 1)
    return zero.where(replacement, rows).apply("Log")


def _scatter_corrected(rows: Node, reference: Array) -> Node:
    shape = reference - reference.mean()
    deviations = rows - rows.total() / len(reference)
    return deviations / (deviations @ (shape / (shape @ shape))[:, None]) + reference.mean()


def _half_min(rows: Node, halves: Array) -> Node:
    return (rows > 0).where(rows, (rows < 0).where(np.nan, halves))
