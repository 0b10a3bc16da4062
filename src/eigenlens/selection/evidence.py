"""The rule that recommends k. Each piece of evidence is computed only if it is asked for."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eigenlens.core.typing import Array
from eigenlens.core.wording import counted
from eigenlens.selection import parallel, sample
from eigenlens.selection.cross_validation import FEWEST_ROWS, Curve, cross_validate
from eigenlens.selection.noise_floor import NoiseFloor, find_floor
from eigenlens.selection.rules import elbow_k
from eigenlens.selection.spectra import NULL_SHARE, short_gram
from eigenlens.sources.source import Source
from eigenlens.stats.spectrum import count_for_share

#: The share of the variance that the rule of that name asks for.
SHARE = 0.9
#: Permutations for a table of moderate size. The fewest still give a 95% point.
PERMUTATIONS, FEWEST_PERMUTATIONS = 100, 19
# Operations that all permutations together may take: about a second.
_PERMUTATION_WORK = 5e10
# Components this many times the next one would hide it, and are deflated.
_DOMINANT_GAP = 3
# After a floor with a gap this wide, cross-validation has nothing to add.
_DECISIVE_GAP = 6
# Components beyond a clear floor must cut the error by this factor; chance alone gives about half.
_REAL_GAIN = 1.02
# Below this many rows, nothing can be told from noise.
_FEWEST_TESTED = 4


@dataclass(frozen=True, eq=False)
class Evidence:
    """A sample of a table, and what it says about k."""

    sample: sample.Sample
    quick: bool = False
    asked_permutations: int | None = None
    seed: int = 0

    @classmethod
    def of(
        cls, source: Source, quick: bool = False, permutations: int | None = None, seed: int = 0
    ) -> "Evidence":
        """The evidence in a sample of a source."""
        effort = sample.QUICK if quick else sample.WITH_MISSING if source.missing else sample.FULL
        drawn = sample.draw_sample(source, effort, np.random.default_rng(seed))
        return cls(drawn, quick, permutations, seed)

    def recommended(self) -> tuple[int, str]:
        """The number of components worth reading, and the reason as a sentence."""
        k, reason = self._on_all_rows()
        if self._trimmed is None or (trimmed := self._trimmed._on_all_rows())[0] <= k:
            return k, reason
        aside = counted(len(self.sample.values) - len(self._trimmed.sample.values), "row")
        return trimmed[0], f"{trimmed[1]} That leaves out {aside} with a gross value."

    @cached_property
    def _trimmed(self) -> "Evidence | None":
        """An outlying cell looks like unequal noise, which would hide the weaker components."""
        rest = self.sample.without_outlying_rows() if self.testable else None
        return None if rest is None else replace(self, sample=rest)

    def _on_all_rows(self) -> tuple[int, str]:
        if not self.sample.values.size:
            return 0, "No column varies, so there is no component."
        if not self.testable:
            return 1, "The table is too small to tell components from noise, so one is kept."
        count, ending = self.floor.count, self.floor.ending
        components = counted(count, "component")
        if ending == "exact":
            return count, f"The data has rank {count}: nothing is left after {components}."
        if count == 0:
            return 0, "No component stands above what unrelated columns give by chance."
        if ending == "clear":
            return (
                count,
                f"After {components} the variance drops clearly, to the level of the noise.",
            )
        votes = {"parallel analysis": self.parallel_k, "the elbow": elbow_k(self.squares)}
        if ending == "saturated":
            votes[f"{SHARE:.0%} of the variance"] = self.share_k(SHARE)
        rule = max(votes, key=votes.__getitem__)
        if ending == "gradual" and votes[rule] >= count:
            return count, f"After {components}, what is left cannot be told from noise."
        return votes[rule], (
            f"The variances fall off with no clear noise floor, so {rule} decides: it keeps "
            f"{counted(votes[rule], 'component')}, and weaker ones may hold structure too."
        )

    def predictive(self) -> int:
        """The number of components for predicting cells, where weak ones help too."""
        if self._trimmed is not None and self.recommended()[0] > self._on_all_rows()[0]:
            return self._trimmed.predictive()
        count = self.floor.count
        if (count and self.floor.gap >= _DECISIVE_GAP) or self.curve is None:
            return self.recommended()[0]
        if self.floor.sharp and self.curve.k <= count:
            return count
        if self.floor.sharp:
            # Spare components gain a little by mimicking unequal noise. They are real only if they
            # still gain once the noise is made equal.
            white = self.sample.values / np.sqrt(self.floor.noise)
            errors = cross_validate(white, self.sample.centers, count, self._random(3)).errors
            if errors[: count + 1].min() <= _REAL_GAIN * errors.min():
                return count
        best = int(self.curve.errors.argmin())
        return max(best, self.recommended()[0]) if self.curve.still_falling else best

    @property
    def testable(self) -> bool:
        """Whether the table is large enough for any test."""
        rows, width = self.sample.values.shape
        return rows >= _FEWEST_TESTED and width >= 2

    @cached_property
    def floor(self) -> NoiseFloor:
        """How many components stand above the noise."""
        values = self.sample.values
        if not self.testable:
            return NoiseFloor(0, "saturated", np.nan_to_num(values), np.ones(values.shape[1]))
        return find_floor(values, self.sample.centers, self._random(1))

    @cached_property
    def squares(self) -> Array:
        """The squared singular values above rounding, descending."""
        squares = np.linalg.eigvalsh(short_gram(self.floor.table))[::-1]
        return squares[squares > NULL_SHARE * squares.max(initial=0)]

    def share_k(self, share: float) -> int:
        """The fewest components that hold this share of the variance."""
        return count_for_share(self.squares, float(self.squares.sum()), share)

    @cached_property
    def deflated(self) -> int:
        """The leading components that parallel analysis sets aside."""
        squares = self.squares
        if self.floor.sharp:
            return min(self.floor.count, len(squares))
        mean = squares.sum() / min(self.floor.table.shape)
        dominant = (squares[:-1] > _DOMINANT_GAP * squares[1:]) & (squares[:-1] > mean)
        return int(np.flatnonzero(dominant[: self.floor.count]).max(initial=-1)) + 1

    @property
    def permutations(self) -> int:
        """How many permutations parallel analysis makes."""
        short, long = sorted(self.sample.values.shape)
        affordable = _PERMUTATION_WORK / (short**2 * (long + 8 * short))
        return self.asked_permutations or int(
            np.clip(affordable, FEWEST_PERMUTATIONS, PERMUTATIONS)
        )

    @cached_property
    def baseline(self) -> Array:
        """The level that chance reaches for each of ``squares``."""
        if not self.testable:
            return self.squares
        table, deflated = self.floor.table, self.deflated
        if self.quick:
            return parallel.formula_baseline(table, deflated, self.sample.centers)
        return parallel.permutation_baseline(
            table, deflated, self.sample.centers, self.permutations, self._random(2)
        )

    @property
    def parallel_k(self) -> int:
        """The components that beat the baseline."""
        return parallel.count_above(self.squares, self.baseline)

    @cached_property
    def curve(self) -> Curve | None:
        """The cross-validation curve, unless it is skipped."""
        values = self.sample.values
        if self.quick or not self.testable or len(values) < FEWEST_ROWS:
            return None
        guess = self.floor.count if self.floor.sharp else 0
        return cross_validate(values, self.sample.centers, guess, self._random(3))

    def _random(self, stream: int) -> np.random.Generator:
        """A stream for each study, so that none depends on which others have run."""
        return np.random.default_rng([self.seed, stream])
