"""Large data and few components: block Krylov on the data itself, forming no square matrix."""

from dataclasses import replace

import numpy as np

from eigenlens.core.threads import single_blas
from eigenlens.core.typing import Array
from eigenlens.solvers.choose import iterates_on_rows
from eigenlens.solvers.lanczos import Eigenpairs, Operator, block_krylov
from eigenlens.solvers.refine import refine_left, refine_right
from eigenlens.sources import learning, products
from eigenlens.sources.source import Source
from eigenlens.stats.spectrum import EPS, Accuracy, Spectrum

# Each stage of a deflated search keeps the values within this ratio of its largest. Their vectors
# are then exact enough not to leak into variances 1e-14 times smaller.
_STAGE_SPAN = 1e-4


def solve_krylov(
    source: Source, k: int, accuracy: Accuracy, budget: float = np.inf, width: int | None = None
) -> Spectrum | None:
    """The leading ``k`` components, or None if ``budget`` passes were not enough."""
    with single_blas():
        source = learning.learn(source)
        on_rows = iterates_on_rows(*source.shape, source.stored_per_row, source.access)
        size = source.shape[0 if on_rows else 1]
        operator = products.squared(source, on_rows)
        tolerance = 0.0 if accuracy.exhaustive else accuracy.tolerance / 2
        rounding = source.rounding
        pairs = block_krylov(
            operator,
            size,
            k,
            tolerance,
            width=width,
            rounding=rounding,
            single=rounding > EPS,
            budget=budget,
        )
        if pairs is None:
            return None
        if (pairs.errors <= accuracy.tolerance * pairs.values).all():
            error = accuracy.worst(pairs.errors, pairs.values)
            if not on_rows:
                return Spectrum(
                    pairs.values, pairs.vectors, "krylov", error, source.recipe, source.dtype
                )
            refined = refine_left(source, pairs.vectors, k, accuracy, "krylov")
            return replace(refined, solver="krylov", error=error)
        if rounding > EPS:
            return solve_krylov(source.in_float64(), k, accuracy, budget, width)
        vectors = _by_stages(operator, size, k, budget)
        if vectors is None:
            return None
        return (refine_left if on_rows else refine_right)(source, vectors, k, accuracy, "krylov")


def _by_stages(operator: Operator, size: int, k: int, budget: float) -> Array | None:
    """Vectors whose values span too many decades for one search.

    A product's rounding error lies mostly along the largest components. Once those are locked
    and projected out, the smaller ones come into view.
    """
    locked = None
    while locked is None or len(locked.values) < k:
        left = k if locked is None else k - len(locked.values)
        stage = block_krylov(
            operator, size, left, 0.0, budget=budget, locked=locked, span=_STAGE_SPAN
        )
        if stage is None:
            return None
        if locked is not None:
            stage = Eigenpairs(
                np.concatenate([locked.values, stage.values]),
                np.vstack([locked.vectors, stage.vectors]),
                np.concatenate([locked.errors, stage.errors]),
            )
        locked = stage
    return locked.vectors
