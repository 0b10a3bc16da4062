"""How many components to keep: every usual rule, and one recommendation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from eigenlens.core.parameters import check_float, check_fraction, check_int, integer_seed
from eigenlens.core.typing import Array, Data
from eigenlens.core.wording import counted
from eigenlens.selection.budget import budget_k
from eigenlens.selection.evidence import (
    BIC,
    CIRCULAR,
    FEWEST_PERMUTATIONS,
    HORN,
    PERMUTATIONS,
    SHARE,
    Evidence,
)
from eigenlens.selection.rules import elbow_k, gavish_donoho_k, minka_k
from eigenlens.sources.learning import learn, open_training
from eigenlens.sources.missing import find_missing
from eigenlens.stats.recipe import Recipe

# A scree plot shows at least this many variances, and twice the recommended count.
_SHOWN = 30


@dataclass(frozen=True, eq=False)
class Choice:
    """A recommended number of components, and the evidence for it.

    Attributes
    ----------
    k : int
        The components worth reading; 0 if none stands above the noise.
    k_predictive : int
        The components for predicting cells, as ``ProbabilisticPCA`` chooses them. It exceeds
        ``k`` where weak components still help.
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

    def with_variances(self, variances: Array, total: float) -> "Choice":
        """The same choice, showing the variances of a model that was fitted to missing cells.

        Its own are those of a randomly completed table, and one figure should show one estimate.

        Parameters
        ----------
        variances : array
        total : float

        Returns
        -------
        Choice
        """
        shown = min(len(self.variances), len(variances))
        baseline = self.baseline[:shown] * (total / (self.total or 1))
        return replace(self, variances=variances[:shown], baseline=baseline, total=total)

    def __repr__(self) -> str:
        rules = [f"  {name:<22}{k:>4}" for name, k in self.by_method.items()]
        return "\n".join([f"k = {self.k}. {self.reason}", *rules, *self.notes])


def choose_k(
    X: Data,
    preprocess: str | Recipe = "center",
    *,
    groups: Data | None = None,
    share: float = SHARE,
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
        k, error = budget_k(source, float(max_error))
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


def _by_method(evidence: Evidence, share: float) -> dict[str, int]:
    squares = evidence.squares
    if not len(squares):
        return {}
    counts = {"variance share": evidence.share_k(share), "elbow": elbow_k(squares)}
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
