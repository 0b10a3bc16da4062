"""Large data and few components: block Krylov on the data itself, forming no square matrix."""

from dataclasses import replace
from functools import partial

import numpy as np

from eigenlens.solvers.choose import Plan, iterates_on_rows
from eigenlens.solvers.lanczos import Eigenpairs, block_krylov
from eigenlens.solvers.refine import refine_left, refine_right, solved
from eigenlens.sources import products
from eigenlens.sources.source import Source
from eigenlens.stats.spectrum import EPS, Accuracy, Spectrum

# Each stage of a deflated search keeps the values within this ratio of its largest. Their vectors
# are then exact enough not to leak into variances 1e-14 times smaller.
_STAGE_SPAN = 1e-4


def solve_krylov(source: Source, k: int, accuracy: Accuracy, plan: Plan) -> Spectrum | None:
    """The leading ``k`` components of a learnt source; None if the plan's budget is spent."""
    on_rows = iterates_on_rows(*source.shape, source.stored_per_row, source.access)
    size, single = source.shape[0 if on_rows else 1], source.rounding > EPS
    search = partial(block_krylov, products.squared(source, on_rows), size, budget=plan.budget)
    tolerance = 0.0 if accuracy.exhaustive else accuracy.tolerance / 2
    pairs = search(k, tolerance, width=plan.width, rounding=source.rounding, single=single)
    if pairs is None:
        return None
    if (pairs.errors <= accuracy.tolerance * pairs.values).all():
        error = accuracy.worst(pairs.errors, pairs.values)
        if not on_rows:
            return solved(source, pairs.values, pairs.vectors, "krylov", error)
        refined = refine_left(source, pairs.vectors, k, accuracy, "krylov")
        return replace(refined, solver="krylov", error=error)
    if single:
        return solve_krylov(source.in_float64(), k, accuracy, plan)
    # The values span too many decades for one search. A product's rounding error lies mostly along
    # the largest components, so once those are locked, the smaller ones come into view.
    locked = search(k, 0.0, span=_STAGE_SPAN)
    while locked and len(locked.values) < k:
        stage = search(k - len(locked.values), 0.0, locked=locked, span=_STAGE_SPAN)
        locked = stage and Eigenpairs(*map(np.concatenate, zip(locked, stage, strict=True)))
    refine = refine_left if on_rows else refine_right
    return refine(source, locked.vectors, k, accuracy, "krylov") if locked else None
