"""How many components to keep: every usual rule, and one recommendation."""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from eigenlens.core.parameters import check_float, check_fraction, check_int, integer_seed
from eigenlens.core.typing import Array, Data, Tile
from eigenlens.core.wording import counted
from eigenlens.selection.evidence import (
    BIC,
    CIRCULAR,
    FEWEST_PERMUTATIONS,
    HORN,
    PERMUTATIONS,
    Evidence,
)
from eigenlens.selection.rules import elbow_k, gavish_donoho_k, minka_k
from eigenlens.solvers.decompose import as_solved, decompose
from eigenlens.solvers.em.iteration import Stopping
from eigenlens.solvers.em.solve import solve_em
from eigenlens.sources.learning import learn, open_training
from eigenlens.sources.missing import find_missing, posterior_tile_size
from eigenlens.sources.source import Source
from eigenlens.stats.completion import Completion
from eigenlens.stats.recipe import Recipe
from eigenlens.stats.spectrum import Spectrum, count_for_share

# A scree plot shows at least this many variances, and twice the recommended count.
_SHOWN = 30
# The data is decomposed for at least this many components at once; fewer cost the same.
_FIRST_COUNT = 16


@dataclass(frozen=True, eq=False)
class Choice:
    """A recommended number of components, and the evidence for it.

    Attributes
    ----------
    k : int
        The components worth reading; 0 if none stands above the noise.
    k_predictive : int
        The components for predicting cells. It exceeds ``k`` where weak components still help.
    by_method : mapping of str to int
        What each rule alone would keep.
    rule, reason : str
        The rule that decided ``k``, and why, in one sentence.
    variances, baseline : arrays of equal length
        The leading variances, and what parallel analysis sets against each, in preprocessed units.
    total : float
        The variance of all columns.
    cv_error : array
        The cross-validated mean squared error per cell for k = 0, 1, …; empty if it was skipped.
    notes : tuple of str
        What was sampled or skipped.
    preprocess : str
    """

    k: int
    by_method: Mapping[str, int]
    rule: str
    reason: str
    variances: Array
    baseline: Array
    total: float
    cv_error: Array
    notes: tuple[str, ...]
    preprocess: str
    _predictive: Callable[[], int]

    @cached_property
    def k_predictive(self) -> int:
        """It can take a second cross-validation, so it is found when first asked for."""
        return self._predictive()

    @property
    def disagreeing(self) -> dict[str, int]:
        """The rules that would keep another number."""
        return {name: k for name, k in self.by_method.items() if k != self.k}

    def __repr__(self) -> str:
        rules = [f"  {name:<22}{k:>4}" for name, k in self.by_method.items()]
        return "\n".join([f"k = {self.k}. {self.reason}", *rules, *self.notes])


def choose_k(
    X: Data,
    preprocess: str | Recipe = "center",
    *,
    groups: Data | None = None,
    share: float = 0.9,
    max_error: float | None = None,
    n_permutations: int | None = None,
    quick: bool = False,
    random_state: Any = 0,
) -> Choice:
    """Recommend a number of components, and say what each usual rule would keep.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n, p)
        NaN marks a missing cell. A large table is sampled, and the notes say so.
    preprocess : str
        As for ``PCA``. A fitted model's ``recipe_`` saves learning it again.
    groups : array or series of shape (n,), optional
        Rows with one label count once. By default, replicates and a time order are detected.
    share : float
        The share of the variance for the ``"variance share"`` rule.
    max_error : float, optional
        An error budget: the RMS reconstruction error allowed per cell, in the data's own units.
        When given, it decides ``k``.
    n_permutations : int, optional
        For parallel analysis. By default 100, and as few as 19 on a large table.
    quick : bool
        Take a smaller sample and 19 permutations, and skip cross-validation.
    random_state : int or Generator
        Seeds the sample, the permutations and the folds.

    Returns
    -------
    Choice

    Examples
    --------
    >>> import numpy as np
    >>> import eigenlens as el
    >>> random = np.random.default_rng(0)
    >>> signal = random.normal(size=(300, 3)) @ random.normal(size=(3, 20))
    >>> el.choose_k(signal + 0.3 * random.normal(size=(300, 20))).k
    3
    """
    if share != 1:
        check_fraction("share", share)
    if max_error is not None:
        check_float("max_error", max_error, strict=True)
    if n_permutations is not None:
        check_int("n_permutations", n_permutations, FEWEST_PERMUTATIONS)
    seed = integer_seed(random_state)
    recipe = preprocess if isinstance(preprocess, Recipe) else Recipe.parse(preprocess)
    source, counts = find_missing(open_training(X, recipe))
    source, n_missing = learn(source), int(counts.sum())
    evidence = Evidence.of(source, quick, n_permutations, seed, groups)
    k, rule, reason = evidence.recommended()
    by_method = _by_method(evidence, share)
    if max_error is not None:
        k, error = _budget_k(source, float(max_error))
        by_method[rule := "error budget"] = k
        reason = (
            f"The error budget of {max_error:g} per cell takes {counted(k, 'component')}, "
            f"for an RMS error of {error:.3g}."
        )
    shown = min(max(_SHOWN, 2 * k), len(evidence.squares))
    square_unit = evidence.sample.unit**2
    to_variance = square_unit / max(len(evidence.sample.values) - 1, 1)
    return Choice(
        k=k,
        by_method=by_method,
        rule=rule,
        reason=reason,
        variances=evidence.squares[:shown] * to_variance,
        baseline=evidence.baseline[:shown] * to_variance,
        total=float(evidence.squares.sum()) * to_variance,
        cv_error=np.empty(0) if evidence.curve is None else evidence.curve.errors * square_unit,
        notes=_notes(evidence, n_missing),
        preprocess=str(recipe),
        _predictive=evidence.predictive,
    )


def as_fitted(choice: Choice, model: Any) -> Choice:
    """With the variances of a model of missing cells, so that a figure shows one estimate."""
    if not hasattr(model, "leading_variances_"):
        return choice
    variances, total = model.leading_variances_[: len(choice.variances)], model.total_variance_
    baseline = choice.baseline[: len(variances)] * (total / (choice.total or 1))
    return replace(choice, variances=variances, baseline=baseline, total=total)


def _by_method(evidence: Evidence, share: float) -> dict[str, int]:
    squares = evidence.squares
    if not len(squares):
        return {}
    counts = {
        "variance share": count_for_share(squares, float(squares.sum()), share),
        "elbow": elbow_k(squares),
    }
    if not evidence.testable:
        return counts
    rows, width = evidence.sample.values.shape
    short, long = sorted((rows - evidence.sample.centers, width))
    squares = squares[:short]
    counts[HORN] = evidence.horn_k
    if evidence.sample.lag:
        counts[CIRCULAR] = evidence.circular_k
    if evidence.curve is not None:
        counts["cross-validation"] = evidence.curve.k
    counts["Gavish-Donoho"] = gavish_donoho_k(squares, short, long)
    # Minka's evidence needs more rows than columns, so a wide table is read transposed.
    exact = evidence.factors.ending == "exact"
    counts["Minka"] = len(squares) if exact else minka_k(squares, long)
    counts[BIC] = evidence.factors.count
    return counts


def _notes(evidence: Evidence, n_missing: int) -> tuple[str, ...]:
    notes = list(evidence.sample.notes)
    if n_missing:
        notes.append(
            f"To count the components, {counted(n_missing, 'missing cell')} got random values "
            "from the model."
        )
    if derived := evidence.factors.derived:
        notes.append(
            f"Factor analysis left out {counted(derived, 'column')} that others determine."
        )
    if evidence.quick:
        notes.append("Cross-validation was skipped.")
    elif evidence.curve is None:
        notes.append("The table is too small for cross-validation.")
    elif evidence.asked_permutations is None and evidence.permutations < PERMUTATIONS:
        notes.append(f"Parallel analysis was limited to {evidence.permutations} permutations.")
    return tuple(notes)


def _budget_k(source: Source, max_error: float) -> tuple[int, float]:
    """The fewest components whose RMS error per observed cell is within the budget, and that error.

    A budget is a promise about the table, so all of it is measured, not a sample.
    """
    most = min(source.shape)
    expected = solve_em(source, Stopping())[0] if source.missing else None

    @cache
    def solved(count: int) -> Spectrum:
        return decompose(source, count) if expected is None else expected.spectrum(count)

    @cache
    def error(k: int) -> float:
        spectrum = solved(min(max(1 << max(k - 1, 0).bit_length(), _FIRST_COUNT), most))
        completion = None if expected is None else expected.completion
        return _rms_error(as_solved(source, spectrum), spectrum.components[:k], completion)

    low, high = 0, 0
    while high < most and error(high) > max_error:  # Small counts cost less, so they come first.
        low, high = high + 1, min(max(2 * high, 1), most)
    k = low + bisect_left(range(low, high), True, key=lambda k: error(k) <= max_error)
    return k, error(k)


def _rms_error(source: Source, components: Array, completion: Completion | None) -> float:
    size = float((source.recipe.columns.spread).max()) or 1.0  # Keeps the squares in range.

    def sums(tile: Tile, _: slice) -> tuple[float, int]:
        stepped, factors = source.run_steps(tile)
        block = source.scaled(stepped)
        if completion is not None:
            block = completion.filled(block)
        rebuilt = source.recipe.undo(block @ components.T @ components, factors)
        errors = (source.restorable(tile) - rebuilt) / size
        return float(np.nansum(errors**2)), int(np.count_nonzero(~np.isnan(errors)))

    squares, count = source.reduce_tiles(
        sums, posterior_tile_size(source.shape[1], len(components))
    )
    return size * float(np.sqrt(squares / count))
