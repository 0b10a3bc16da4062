"""From a source to a finished spectrum: choose, solve, then apply the conventions once."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
from scipy import sparse

from eigenlens.core.errors import ConvergenceError, InputError
from eigenlens.core.memory import fits_in_memory, require_memory
from eigenlens.core.threads import single_blas
from eigenlens.core.typing import Array, Tile
from eigenlens.solvers.choose import Plan, choose_solver, memory_needed
from eigenlens.solvers.direct import solve_covariance, solve_gram, solve_svd
from eigenlens.solvers.krylov import solve_krylov
from eigenlens.sources import products, tiles
from eigenlens.sources.checks import checked
from eigenlens.sources.learning import learn, learn_steps
from eigenlens.sources.open import open_source
from eigenlens.sources.source import Source
from eigenlens.stats.column_steps import widened
from eigenlens.stats.recipe import Recipe
from eigenlens.stats.spectrum import (
    EPS,
    PROMISES,
    ROUNDINGS,
    Accuracy,
    Spectrum,
    count_for_share,
    fix_signs,
)

_DIRECT = {"covariance": solve_covariance, "gram": solve_gram, "svd": solve_svd}
SOLVERS = (*_DIRECT, "krylov")

# float32 arithmetic pays only when products dominate: beyond this short side and this much work.
_SINGLE_SIDE, _SINGLE_WORK = 32, 1e7
# NumPy and SciPy each bring a BLAS, whose threads spin after a call and take cores from the other's
# and from the pool. Below this short side they gain less than that; below this work none starts.
_SERIAL_SIDE, _THREADED_WORK = 900, 2e5
# An exhaustive solve refines whatever is not right to this.
_EXHAUSTIVE_TOLERANCE = 1e-12
# For a variance share, small counts are tried first while they cost under this share of all.
_TRIAL_COUNTS, _TRIAL_COST = (16, 64, 256, 1024), 1 / 8
# Total minus kept variance loses its digits below this many roundings of the total.
_RESIDUAL_ROUNDINGS = 1e4
# A deviation below this many roundings of the largest is the solver's own noise.
_NULL_ROUNDINGS = 16
# The kept columns are copied only if there is this much memory for each of their cells.
_NARROW_CELL_BYTES = 32
# Standard deviations outside this range have no square in float64.
_UNIT_RANGE = (1e-150, 1e153)


def decompose(
    source: Source, k: int | float, solver: str = "auto", *, exhaustive: bool = False
) -> Spectrum:
    """The leading components of a source, to the promised accuracy, and its learnt recipe.

    ``k`` is a count from 0 to the shorter side, or a share of the variance between 0 and 1.
    ``solver`` is ``"auto"`` or one of ``SOLVERS``; ``exhaustive`` goes on to machine precision.
    """
    if source.recipe.steps:
        source = learn_steps(source)
        if _worth_narrowing(source, k):
            return _on_kept_columns(source, k, solver, exhaustive)
    accuracy = PROMISES[source.precision.itemsize]
    if exhaustive:
        accuracy = replace(accuracy, tolerance=_EXHAUSTIVE_TOLERANCE, negligible=0, exhaustive=True)
    short, long = sorted(source.shape)
    small = short <= _SINGLE_SIDE or short * short * long < _SINGLE_WORK
    # Most of a spectrum nearly always spans more than float32 can square.
    if exhaustive or small or source.access.double or 2 * k > short:
        source = source.in_float64()
    if isinstance(k, float):
        return _for_share(source, k, solver, accuracy)
    count = max(k, 1)
    return _run(source, count, _plan(source, count, solver), accuracy).head(k)


def as_solved(source: Source, spectrum: Spectrum) -> Source:
    """The source as the solver saw it: with its recipe learnt, and in its arithmetic."""
    return source.with_(recipe=spectrum.recipe, dtype=spectrum.arithmetic)


def _worth_narrowing(source: Source, k: int | float) -> bool:
    """Whether the steps keep so few columns that a copy of those is small, and spares much work."""
    kept = source.recipe.kept_count(source.width)
    if source.recipe.learnt or not k <= kept <= source.width // 2:
        return False
    return fits_in_memory(_NARROW_CELL_BYTES * source.shape[0] * (source.stored_per_row or kept))


def _on_kept_columns(source: Source, k: int | float, solver: str, exhaustive: bool) -> Spectrum:
    def kept_cells(tile: Tile, _: slice) -> list[Tile]:
        return [sparse.csr_array(source.run_steps(tile, widen=False)[0])]

    if source.stored_per_row is None:
        cells = source.stepped()
    else:
        tile_size = source.product_tile_size()
        cells = tiles.stacked(source.reduce_tiles(kept_cells, tile_size, list.__add__))
    checked(cells.sum(), source)
    narrow = open_source(cells, Recipe((), source.recipe.scaling))
    narrow = narrow.with_(weights=source.weights, precision=source.precision)
    spectrum, width = decompose(narrow, k, solver, exhaustive=exhaustive), source.width
    kept = np.arange(width)[source.recipe.kept]
    recipe = replace(source.recipe, learnt=spectrum.recipe.columns.widened(kept, width))
    return replace(spectrum, components=widened(spectrum.components, kept, width), recipe=recipe)


def _plan(source: Source, k: int, solver: str) -> Plan:
    if solver != "auto":
        return Plan(solver, "asked for by name", 0.0)
    single = source.dtype == np.float32
    return choose_solver(*source.shape, k, source.stored_per_row, single, source.access)


def _for_share(source: Source, share: float, solver: str, accuracy: Accuracy) -> Spectrum:
    short = min(source.shape)
    whole = _plan(source, short, "auto" if solver == "krylov" else solver)
    for count in _TRIAL_COUNTS:
        plan = _plan(source, min(count, short), solver)
        if count >= short or not plan.cost < _TRIAL_COST * whole.cost:
            break
        spectrum = _run(source, count, plan, accuracy)
        if spectrum.shares.sum() > share:
            return spectrum.head(count_for_share(spectrum.variances, spectrum.total, share))
        source = as_solved(source, spectrum)
    spectrum = _run(source, share, whole, accuracy)
    return spectrum.head(max(spectrum.rank, 1))


def _run(source: Source, k: int | float, plan: Plan, accuracy: Accuracy) -> Spectrum:
    count = k if isinstance(k, int) else min(source.shape)
    require_memory(
        memory_needed(plan.solver, *source.shape, count),
        f"finding {count:,} components of a {source.shape[0]:,} x {source.shape[1]:,} table "
        f"with the {plan.solver} solver",
        'ask for fewer components, with the solver "auto"',
    )
    if plan.solver in _DIRECT:
        short, long = sorted(source.shape)
        serial = short < _SERIAL_SIDE and short * short * long > _THREADED_WORK
        with single_blas() if serial else nullcontext():
            return _finish(source, _DIRECT[plan.solver](source, k, accuracy), accuracy, plan.reason)
    with single_blas():
        source = learn(source)  # The fallback needs the recipe too.
        spectrum = solve_krylov(source, count, accuracy, plan)
    if spectrum is not None:
        return _finish(source, spectrum, accuracy, plan.reason)
    if plan.fallback is None:
        raise ConvergenceError(
            f"the Krylov solver did not converge on {count} components; "
            'ask for another number, or use the solver "svd"'
        )
    reason = "the spectrum is too flat for Krylov to finish sooner"
    return _run(source, k, Plan(plan.fallback, reason, plan.cost), accuracy)


def _finish(source: Source, spectrum: Spectrum, accuracy: Accuracy, reason: str) -> Spectrum:
    """Fix signs, count the rank, and return to the data's own unit."""
    source = as_solved(source, spectrum)
    unit = source.unit
    if not _UNIT_RANGE[0] < unit < _UNIT_RANGE[1]:
        raise InputError(
            f"the columns vary by about {unit:.0e}, so their variances do not fit in float64; "
            'change their unit or use preprocess="standardize"'
        )
    variances = np.maximum(spectrum.variances, 0)
    components = np.ascontiguousarray(spectrum.components)
    fix_signs(components, accuracy.tie)
    total = float(np.add.reduce(source.recipe.columns.variances))
    residual = 0.0
    if len(variances) < min(source.shape):
        residual = max(total - float(variances.sum()) * unit**2, 0.0)
        tolerance = _RESIDUAL_ROUNDINGS * source.rounding * total
        # Measuring makes sparse tiles dense, which only a formed matrix has already paid for.
        affordable = source.stored_per_row is None or not spectrum.solver.startswith("krylov")
        if residual < tolerance and affordable:
            residual = products.residual_variance(source, components) * unit**2
    rank = count_rank(source, np.sqrt(variances) * unit, components)
    found = spectrum.solver, spectrum.error, spectrum.recipe, spectrum.arithmetic
    return Spectrum(variances * unit**2, components, *found, total, residual, rank, reason)


def count_rank(source: Source, deviations: Array, components: Array) -> int:
    """How many components stand above the rounding of the solver and of the stored cells."""
    columns = source.recipe.columns
    stored = ROUNDINGS[source.precision.itemsize]
    solver = _NULL_ROUNDINGS * EPS * len(columns.center) ** 0.25 if source.dtype == float else 0
    floor = max(solver, 2 * stored) * deviations[0]
    # Storing a value rounds it by up to half an eps of its size, which an offset makes large.
    sizes = np.abs(columns.center * columns.inverse_scale)
    coarsest = stored / 2 * sizes[sizes.argmax()]
    rank = len(deviations)
    while rank and deviations[rank - 1] <= floor + coarsest:
        along = np.linalg.norm(components[rank - 1] * (stored / 2 * sizes * ~columns.constant))
        if deviations[rank - 1] > floor + along:
            break
        rank -= 1
    return rank
