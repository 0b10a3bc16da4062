"""Metadata that cannot be told apart: a component that follows one of them follows the other."""

import re
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eigenlens.core.typing import Array, Data
from eigenlens.core.wording import listed
from eigenlens.frames.join import as_frame, is_numbering
from eigenlens.frames.variables import Order, Variable, read_variables, sample_ids
from eigenlens.sources.sampling import random_positions
from eigenlens.stats.tests import cramers_v, q_values
from eigenlens.study.effects import effects, membership, ranks
from eigenlens.study.significance import f_p_values

#: Stands for the second variable when one follows the order of the sample IDs.
ID_ORDER = "sample ID order"
CRAMER = "Cramér's V"

# A pair is flagged when it is both beyond chance and at least a medium effect by Cohen's scale.
_RATE, _LEAST_STRENGTH = 0.05, 0.3
# The pairs grow as the square of the variables, so only so many variables are compared, and their
# pairs share a budget of rows.
_MOST_VARIABLES = 60
_MOST_PAIR_ROWS, _FEWEST_ROWS, _MOST_ROWS = 5_000_000, 1000, 20_000
# A variable counts as groups when it has this few values, with this many rows for each.
_MOST_LEVELS, _ROWS_PER_LEVEL = 10, 5
# A run is cut into this many stretches, to see whether the groups are spread over them.
_STRETCHES = 4
# Digits in an ID are padded to this width, so that S2 sorts before S10.
_DIGITS = 24
NO_TECHNICAL = "No batch or run order was given, so technical effects could not be checked."


# The results are named tuples because pandas writes a frame's attrs to Parquet as JSON.
class Confounded(NamedTuple):
    """Two variables that go together.

    Attributes
    ----------
    first, second
        Their names.
    strength : float
        From 0 to 1.
    measure : str
        What the strength is: Cramér's V, eta on ranks, or |rho|.
    q_value : float
    """

    first: Any
    second: Any
    strength: float
    measure: str
    q_value: float


class Confounding(NamedTuple):
    """What a sample sheet can and cannot tell apart.

    Attributes
    ----------
    pairs : tuple of Confounded
        Variables confounded with each other, strongest first.
    with_id_order : tuple of Confounded
        Variables (``first``) that follow the order of the sample IDs, often the run order.
    technical : tuple
        The columns that record a batch or run order, by their names or by being dates. If there
        is none, technical effects could not be checked.
    notes : tuple of str
        All of this in sentences.
    """

    pairs: tuple[Confounded, ...]
    with_id_order: tuple[Confounded, ...]
    technical: tuple[Any, ...]
    notes: tuple[str, ...]

    def __deepcopy__(self, memo: Any) -> "Confounding":
        return self  # It cannot change, and pandas copies a frame's attrs at every step.


def confounding(metadata: Data, order: Order | None = None) -> Confounding:
    """Find metadata columns that are confounded with each other or with the sample IDs.

    Parameters
    ----------
    metadata : frame, indexed by sample ID
    order : dict, optional
        As for ``associate``.

    Returns
    -------
    Confounding

    Examples
    --------
    >>> import pandas as pd
    >>> import eigenlens as el
    >>> sheet = pd.DataFrame({"group": list("AB") * 20, "batch": list("xy") * 20})
    >>> [(pair.first, pair.second) for pair in el.confounding(sheet).pairs]
    [('group', 'batch')]
    """
    frame = as_frame(metadata, "the metadata")
    return confounding_among(read_variables(frame, order)[0], sample_ids(frame))[0]


def confounding_among(variables: list[Variable], ids: pd.Index) -> tuple[Confounding, list[str]]:
    """The same for variables that are already read; and the notes on what it did not cover."""
    technical = tuple(variable.name for variable in variables if variable.technical)
    others = [variable for variable in variables if not variable.technical]
    left_out = others[max(_MOST_VARIABLES - len(technical), _MOST_VARIABLES // 2) :]
    variables = [variable for variable in variables if variable not in left_out]
    affordable = _MOST_PAIR_ROWS // max(len(variables) ** 2, 1)
    rows = random_positions(len(ids), min(max(affordable, _FEWEST_ROWS), _MOST_ROWS))
    sampled = [_in_levels(variable.take(rows)) for variable in variables]
    # A file without IDs has its rows numbered, and is often merely sorted by a label.
    numbered = is_numbering(ids) or (ids.name == "row" and ids.dtype.kind in "iu")
    places = _id_places(ids[rows]) if variables and not numbered else None
    candidates = list(combinations(sampled, 2))
    if places is not None:
        sequence = Variable(ID_ORDER, "ordered", places, technical=True)
        # A batch or run order that follows the IDs is as it should be.
        candidates += [(variable, sequence) for variable in sampled if not variable.technical]
    measured = [_measure(*pair) for pair in candidates]
    adjusted = q_values(np.array([p_value for *_, p_value in measured]))
    flagged = [
        Confounded(first.name, second.name, strength, measure, float(q))
        for (first, second), (strength, measure, _), q in zip(
            candidates, measured, adjusted, strict=True
        )
        if q < _RATE and strength >= _LEAST_STRENGTH
    ]
    flagged.sort(key=lambda pair: -pair.strength)
    pairs = tuple(pair for pair in flagged if pair.second != ID_ORDER)
    with_ids = tuple(pair for pair in flagged if pair.second == ID_ORDER)
    coverage = []
    if left_out:
        coverage.append(f"Not checked for confounding: {listed(x.name for x in left_out)}.")
    if variables and len(rows) < len(ids):
        coverage.append(f"Confounding was measured on a random {len(rows):,} rows.")
    notes = [confounded_sentence(pair) for pair in (*pairs, *with_ids)]
    notes += coverage if technical else [NO_TECHNICAL, *coverage]
    return Confounding(pairs, with_ids, technical, tuple(notes)), coverage


def _in_levels(variable: Variable) -> Variable:
    """A variable with few values as plain groups: confounding need not be monotone."""
    observed = variable.values[~np.isnan(variable.values)]
    few = len(np.unique(observed)) <= min(_MOST_LEVELS, len(observed) / _ROWS_PER_LEVEL)
    return replace(variable, kind="unordered") if few else variable


def _id_places(ids: pd.Index) -> Array:
    """Each ID's place in natural order."""
    if ids.dtype.kind not in "iufMm":
        ids = pd.Index([re.sub(r"\d+", lambda run: run[0].zfill(_DIGITS), str(x)) for x in ids])
    return np.asarray(pd.factorize(ids, sort=True)[0], float)


def _measure(first: Variable, second: Variable) -> tuple[float, str, float]:
    """The strength of the link between two variables, its name, and its p-value."""
    both = np.flatnonzero(~np.isnan(first.values + second.values))
    first, second = sorted((first.take(both), second.take(both)), key=lambda x: x.kind)[::-1]
    levels = [len(np.unique(variable.values)) for variable in (first, second)]
    grouped = first.kind == "unordered"
    if min(levels) < 2 or len(both) <= (levels[0] if grouped else 2):
        return 0.0, "", 1.0
    if second.kind == "unordered":
        return _cramer(first.values, second.values)
    first, ranked = first if grouped else replace(first, kind="ordered"), ranks(second.values)
    effect, p_value = effects(first, ranked[None]), float(f_p_values(first, ranked[None])[0])
    if not grouped:
        return float(abs(effect[0])), "|rho|", p_value
    by_mean = (float(np.sqrt(effect[0])), "eta on ranks", p_value)
    if not second.technical:
        return by_mean
    # A group measured in the middle of a run has the same mean place as those around it.
    stretches = (ranked - 1) * _STRETCHES // len(both)
    strength, measure, p_value = min(by_mean, _cramer(first.values, stretches), key=lambda x: x[2])
    return strength, measure, min(2 * p_value, 1.0)


def _cramer(first: Array, second: Array) -> tuple[float, str, float]:
    strength, p_value = cramers_v(membership(first).T @ membership(second))
    return strength, CRAMER, p_value


def confounded_sentence(pair: Confounded) -> str:
    """What a confounded pair means for the reader."""
    figure = f"({pair.measure} = {pair.strength:.2f})"
    if pair.second == ID_ORDER:
        return (
            f'"{pair.first}" is confounded with the order of the sample IDs {figure}; if they were '
            "measured in that order, drift would look the same."
        )
    return (
        f'"{pair.first}" and "{pair.second}" are confounded {figure}, so an association with one '
        "may belong to the other."
    )
