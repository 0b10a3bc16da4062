"""The rule that recommends k. Each piece of evidence is computed only if it is asked for.

Parallel analysis decides, unless factor analysis finds as many factors or more that end in a clear
drop to the noise. Parallel analysis cannot see weak components beside a strong one; factor analysis
misses those of two variables, and counts ever more of them where the variances tail off.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from eigenlens.core.linalg import safe_divide
from eigenlens.core.typing import Array, Data
from eigenlens.core.wording import counted
from eigenlens.selection import sample
from eigenlens.selection.cross_validation import FEWEST_ROWS, Curve, cross_validate
from eigenlens.selection.factors import Factors, count_factors
from eigenlens.selection.rules import count_above, permutation_baseline
from eigenlens.selection.spectra import NULL_SHARE, squared_singular_values
from eigenlens.sources.dependence import row_dependence
from eigenlens.sources.learning import learn
from eigenlens.sources.source import Source
from eigenlens.stats.dependence import Dependence, effective_rows

#: The names of the rules that can decide.
HORN, CIRCULAR, BIC, RANK = "parallel analysis", "circular shifts", "factor analysis BIC", "rank"
#: Permutations for a table of moderate size. The fewest still give a 95% point.
PERMUTATIONS, FEWEST_PERMUTATIONS = 100, 19
# Operations that all permutations together may take: about a second.
_PERMUTATION_WORK = 5e10
# After a drop this large, in this many rows, cross-validation has nothing to add.
_DECISIVE_DROP, _DECISIVE_ROWS = 6, 500
# Components beyond a clear drop must cut the error by this factor; chance alone gives about half.
_REAL_GAIN = 1.02
# Below this many rows, nothing can be told from noise.
_FEWEST_TESTED = 4
# Weiszfeld's steps towards the spatial median.
_MEDIAN_STEPS = 5


class Verdict(NamedTuple):
    """The number of components, the rule that decided, and the reason as a sentence."""

    k: int
    rule: str
    reason: str


@dataclass(frozen=True, eq=False)
class Evidence:
    """A sample of a table, and what it says about k."""

    sample: sample.Sample
    quick: bool = False
    asked_permutations: int | None = None
    seed: int = 0

    @classmethod
    def of(
        cls,
        source: Source,
        quick: bool = False,
        permutations: int | None = None,
        seed: int = 0,
        groups: Data | None = None,
    ) -> "Evidence":
        """The evidence in a sample of a source. Weighted rows count as independent copies."""
        source = learn(source)
        effort = sample.QUICK if quick else sample.WITH_MISSING if source.missing else sample.FULL
        dependence = row_dependence(source, groups) if source.weights is None else Dependence()
        drawn = sample.draw_sample(source, effort, dependence, np.random.default_rng(seed))
        return cls(drawn, quick, permutations, seed)

    def recommended(self) -> Verdict:
        """The number of components worth reading."""
        verdict = self._on_all_rows()
        if self._trimmed is None or verdict.rule != HORN:
            return verdict
        if (trimmed := self._trimmed._on_all_rows()).k <= verdict.k:
            return verdict
        aside = counted(len(self.sample.values) - len(self._trimmed.sample.values), "row")
        reason = (
            f"Apart from {aside} with an outlier, {trimmed.reason[0].lower()}{trimmed.reason[1:]}"
        )
        return trimmed._replace(reason=reason)

    @cached_property
    def _trimmed(self) -> "Evidence | None":
        """One outlying cell dilutes its column's correlations, which hides weak components."""
        rest = self.sample.without_outlying_rows() if self.testable else None
        return None if rest is None else replace(self, sample=rest)

    def _on_all_rows(self) -> Verdict:
        if not self.sample.values.size:
            return Verdict(0, RANK, "No column varies, so there is no component.")
        if not self.testable:
            few = "A single variable" if self.sample.values.shape[1] == 1 else "So small a table"
            return Verdict(1, RANK, f"{few} allows no test, so one component is kept.")
        count, ending = self.factors.count, self.factors.ending
        if ending == "exact":
            return Verdict(count, RANK, f"The data has rank {count}, and no noise beyond it.")
        # Derived columns would pass for components, and one below the mean is not worth permuting.
        more = not self.factors.derived and (self.squares[count:] > self.squares.mean()).any()
        if ending != "clear" or (more and self._by_permutation.k > count):
            return self._by_permutation
        return self._by_factors(", and no sign that the variables share more")

    def _by_factors(self, why: str) -> Verdict:
        found = counted(self.factors.count, "component")
        return Verdict(self.factors.count, BIC, f"Factor analysis (BIC) finds {found}{why}.")

    @cached_property
    def _by_permutation(self) -> Verdict:
        count, (rows, width) = self.factors.count, self.sample.values.shape
        if width > rows and count < self.horn_k and (k := self._equal_rows_k) < self.horn_k:
            why = f"; Horn's {self.horn_k} would also count samples that are noisier than others"
            if k <= count:
                return self._by_factors(why)
            kept = f"keeps {counted(k, 'component')} once the samples are scaled to one length"
            return Verdict(k, HORN, f"Parallel analysis {kept}{why}.")
        if not self.horn_k:
            return Verdict(0, HORN, "Parallel analysis finds no component beyond chance.")
        if not self.sample.lag:
            kept = counted(self.horn_k, "component")
            return Verdict(self.horn_k, HORN, f"Parallel analysis (Horn) keeps {kept}.")
        if not self.circular_k:
            return Verdict(
                1,
                CIRCULAR,
                "One component describes these rows, but parallel analysis by circular shifts "
                "shows that unrelated series would give as much.",
            )
        k = min(self.circular_k, self.horn_k)
        kept = counted(k, "component")
        return Verdict(k, CIRCULAR, f"Parallel analysis for series (circular shifts) keeps {kept}.")

    def predictive(self) -> int:
        """The number of components for predicting cells, where weak ones help too."""
        if self.sample.lag:  # What holds only within this stretch still predicts its cells.
            return replace(self, sample=replace(self.sample, lag=0)).predictive()
        if self._trimmed is not None and self.recommended().k > self._on_all_rows().k:
            return self._trimmed.predictive()
        factors = self.factors
        count, sharp = factors.count, factors.ending != "gradual"
        decisive = factors.drop >= _DECISIVE_DROP and len(factors.table) >= _DECISIVE_ROWS
        if factors.ending == "exact" or (sharp and decisive) or self.curve is None:
            return self.recommended().k
        if sharp and self.curve.k <= count:
            return count
        if sharp or not count:
            # Spare components gain a little by mimicking unequal noise. They are real only if they
            # still gain once the noise is made equal.
            white = factors.table / np.sqrt(factors.noise)
            errors = cross_validate(white, self.sample.centers, count, self._random(3)).errors
            if errors[: count + 1].min() <= _REAL_GAIN * errors.min():
                return count
        best = int(self.curve.errors.argmin())
        still_falling = best == len(self.curve.errors) - 1
        return max(best, self.recommended().k) if still_falling else best

    @property
    def testable(self) -> bool:
        """Whether the table is large enough for any test."""
        rows, width = self.sample.values.shape
        return rows >= _FEWEST_TESTED and width >= 2

    @cached_property
    def factors(self) -> Factors:
        """What factor analysis finds."""
        values = self.sample.values
        if not self.testable:
            return Factors(0, "gradual", np.nan_to_num(values), np.ones(values.shape[1]))
        independent = float(len(values) - self.sample.centers)
        if self.sample.lag:
            series = np.nan_to_num(values.T)
            independent = max(float(np.median(effective_rows(series, series))), _FEWEST_TESTED)
        return count_factors(values, self.sample.centers, independent, self._random(1))

    @cached_property
    def squares(self) -> Array:
        """The squared singular values above rounding, descending."""
        squares = squared_singular_values(self.factors.table)
        return squares[squares > NULL_SHARE * squares.max(initial=0)]

    @property
    def permutations(self) -> int:
        """How many permutations parallel analysis makes."""
        short, long = sorted(self.sample.values.shape)
        affordable = 0 if self.quick else _PERMUTATION_WORK / (short**2 * (long + 8 * short))
        return self.asked_permutations or int(
            np.clip(affordable, FEWEST_PERMUTATIONS, PERMUTATIONS)
        )

    @cached_property
    def baseline(self) -> Array:
        """The level that unrelated columns, or series, reach for each of ``squares``."""
        return self._null_levels(circular=self.sample.lag > 0)

    @cached_property
    def horn_k(self) -> int:
        """The components that beat the permuted columns."""
        levels = self._null_levels(circular=False) if self.sample.lag else self.baseline
        return count_above(self.squares, levels)

    @property
    def circular_k(self) -> int:
        """The components of a series that beat the circularly shifted columns."""
        return count_above(self.squares, self.baseline)

    @cached_property
    def _equal_rows_k(self) -> int:
        """Parallel analysis of the rows' spatial signs, which all have one length."""
        seen = ~np.isnan(self.sample.values)
        table, counts = np.nan_to_num(self.sample.values), seen.sum(axis=1)

        def inverse_lengths() -> Array:
            return np.sqrt(safe_divide(counts, np.vecdot(table, table)))

        for _ in range(_MEDIAN_STEPS if self.sample.centers else 0):
            weights = inverse_lengths()
            table -= safe_divide(weights @ table, weights @ seen) * seen
        signs = np.where(seen, table * inverse_lengths()[:, None], np.nan)
        levels = permutation_baseline(signs, FEWEST_PERMUTATIONS, self._random(4))
        return count_above(squared_singular_values(signs), levels)

    def _null_levels(self, circular: bool) -> Array:
        if not self.testable:
            return self.squares
        values, count = self.sample.values, len(self.squares)
        levels = permutation_baseline(values, self.permutations, self._random(2), circular)
        if np.isfinite(values.sum()):
            return levels
        # Cells drawn from a fitted model repeat its chance correlations, so the test is made on the
        # observed cells alone. Each level then keeps its ratio to the value that it tests.
        tested = squared_singular_values(values)[:count]
        return levels[:count] * self.squares / np.maximum(tested, NULL_SHARE * tested[0])

    @cached_property
    def curve(self) -> Curve | None:
        """The cross-validation curve, unless it is skipped."""
        if self.quick or not self.testable or len(self.sample.values) < FEWEST_ROWS:
            return None
        guess = 0 if self.factors.ending == "gradual" else self.factors.count
        return cross_validate(self.factors.table, self.sample.centers, guess, self._random(3))

    def _random(self, stream: int) -> np.random.Generator:
        """A stream for each study, so that none depends on which others have run."""
        return np.random.default_rng([self.seed, stream])
