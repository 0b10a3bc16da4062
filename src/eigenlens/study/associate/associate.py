"""Components against metadata."""

from dataclasses import replace

import numpy as np
import pandas as pd

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array, Data
from eigenlens.core.wording import component_names, listed
from eigenlens.frames.join import join_sheet
from eigenlens.frames.variables import Order, Variable, read_variables, sample_ids
from eigenlens.sources import tiles
from eigenlens.sources.dependence import row_dependence
from eigenlens.sources.open import open_source
from eigenlens.sources.sampling import random_positions, take
from eigenlens.stats.dependence import Dependence, one_row_each
from eigenlens.stats.recipe import Recipe
from eigenlens.stats.tests import q_values
from eigenlens.study.associate.confounding import confounding_among
from eigenlens.study.associate.effects import (
    EFFECT_NAMES,
    MOST_ROWS,
    effects,
    p_values,
    permutation_p_values,
    ranks,
)
from eigenlens.study.associate.grouped import grouped_p_values
from eigenlens.study.associate.permanova import permanova

# Rows times components times variables that are tested at most, down to this many rows.
_MOST_WORK, _FEWEST_ROWS = 20_000_000, 10_000
# In fewer rows, even perfectly separated pairs give a test on ranks no small p-value.
_FEWEST_RANKED = 14

_COLUMNS = {
    "component": object,
    "variable": object,
    "kind": object,
    "effect": float,
    "p_value": float,
    "q_value": float,
    "effect_name": object,
    "strength": float,
    "n": int,
}


def associate(
    scores: Data, metadata: Data, *, order: Order | None = None, groups: Data | None = None
) -> pd.DataFrame:
    """Test each component against each metadata column.

    Parameters
    ----------
    scores : array or frame of shape (n, k)
    metadata : frame, series, dict or array
        Joined by ID if both have IDs, else paired in order. Missing values are left out
        variable by variable. Constant and ID-like columns are skipped, with a note.
    order : dict, optional
        Declares columns as ordered: ``{"group": ["Control", "Mild", "Severe"]}``. Dates and
        ordered categoricals are so already.
    groups : array or series of shape (n,), optional
        Rows with one label, such as the repeats of a subject, are not taken as independent. By
        default, replicates and a time order are detected in the scores.

    Returns
    -------
    frame with a row per component and variable
        ``component``, ``variable``; ``kind`` (``"numeric"``, ``"ordered"`` or ``"unordered"``);
        ``effect`` and ``effect_name`` (Pearson r, Spearman rho or eta squared); ``strength``,
        the effect from 0 to 1 on a correlation's scale; ``p_value``; ``q_value``, adjusted over
        the whole frame; ``n``. ``attrs["notes"]`` lists what was skipped, unmatched or sampled,
        ``attrs["confounding"]`` is the result of ``confounding`` on the joined metadata, and
        ``attrs["overall"]`` has a ``variable``, ``r_squared`` and ``p_value`` for each variable,
        from a PERMANOVA on all the scores. ``attrs["levels"]`` counts each one's distinct values.

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_iris
    >>> X, species = load_iris(return_X_y=True)
    >>> tests = el.associate(el.PCA(1).fit_transform(X), {"species": species.astype(str)})
    >>> tests[["effect_name", "effect"]].round(2).values.tolist()
    [['eta squared', 0.93]]
    """
    source = open_source(np.asarray(scores)[:, None] if _is_vector(scores) else scores, Recipe())
    if isinstance(scores, pd.Series):
        names = None if scores.name is None else [scores.name]
        source = source.with_(index=scores.index, names=names)
    joined = join_sheet(metadata, source.index, source.shape[0])
    frame, notes = joined.frame, joined.notes
    dependence = row_dependence(source, groups)
    if dependence.description:
        notes.append(f"{dependence.description}.")
    affordable = _MOST_WORK // max(source.shape[1] * frame.shape[1], 1)
    rows = random_positions(len(frame), min(max(affordable, _FEWEST_ROWS), MOST_ROWS))
    if len(rows) < len(frame):
        notes.append(
            f"Associations were measured on a random {len(rows):,} of {len(frame):,} rows."
        )
        frame, dependence = frame.iloc[rows], dependence.take(rows)
    values = np.asarray(tiles.dense(take(source, rows)).T, float, order="C")
    names = list(source.names or component_names(len(values)))
    if not np.isfinite(values).all():
        bad = names[int(np.isfinite(values).all(axis=1).argmin())]
        raise InputError(f'the scores of "{bad}" hold NaN or infinity; drop those rows')
    variables, skipped = read_variables(frame, order)
    ranked = ranks(values)
    tests = {variable: _test(variable, values, ranked, dependence) for variable in variables}
    if untested := [x for x, (_, probabilities) in tests.items() if np.isnan(probabilities).any()]:
        names_of = listed(variable.name for variable in untested)
        skipped.append(f"Not tested, having about as many values as there are groups: {names_of}.")
        tests = {variable: test for variable, test in tests.items() if variable not in untested}
    result = _as_frame(names, tests)
    result.attrs["levels"] = {
        str(x.name): len(np.unique(x.values[~np.isnan(x.values)])) for x in tests
    }
    result.attrs["overall"] = permanova(list(tests), values, dependence)
    single = one_row_each(dependence.units(len(frame)))
    result.attrs["confounding"], coverage = confounding_among(
        [variable.take(single) for variable in tests], sample_ids(frame)[single]
    )
    result.attrs["notes"] = notes + skipped + coverage
    return result


def _is_vector(scores: Data) -> bool:
    return isinstance(scores, list | np.ndarray | pd.Series) and np.ndim(scores) == 1


def _as_frame(names: list[str], tests: dict[Variable, tuple[Array, Array]]) -> pd.DataFrame:
    records = []
    for position, name in enumerate(names):
        for variable, (effect_sizes, probabilities) in tests.items():
            effect, kind = effect_sizes[position], variable.kind
            strength = np.sqrt(effect) if kind == "unordered" else abs(effect)
            count = np.count_nonzero(~np.isnan(variable.values))
            test = (effect, probabilities[position], np.nan, EFFECT_NAMES[kind], strength, count)
            records.append((name, variable.name, kind, *test))
    result = pd.DataFrame(records, columns=list(_COLUMNS))
    if not records:
        result = result.astype(_COLUMNS)
    result["q_value"] = q_values(result["p_value"].to_numpy())
    return result


def _test(
    variable: Variable, scores: Array, ranked: Array, dependence: Dependence
) -> tuple[Array, Array]:
    """The effects, and the larger of the p-values from values and from ranks.

    The test on values alone finds associations too often where both sides have outliers.
    """
    effect_sizes = effects(variable, scores)
    by_rank = (
        variable
        if variable.kind == "unordered"
        else replace(variable, kind="numeric", values=ranks(variable.values))
    )
    pairs = [(by_rank, ranked)]
    if variable.kind != "ordered":
        pairs.append((variable, scores))
    if dependence.groups is not None:
        used = pairs if scores.shape[1] >= _FEWEST_RANKED else pairs[-1:]
        tests = [grouped_p_values(*pair, dependence.groups, dependence.given) for pair in used]
        # Clusters that were detected may be the variable's own levels, and then are no repeats.
        if dependence.given or not np.isnan(tests).any():
            return effect_sizes, np.max(tests, axis=0)
    sizes = [effects(by_rank, ranked), effect_sizes]
    tests = [
        p_values(each, size, outcomes if dependence.lag else None)
        for (each, outcomes), size in zip(pairs, sizes, strict=False)
    ]
    return effect_sizes, np.max([*tests, permutation_p_values(by_rank, ranked, sizes[0])], axis=0)
