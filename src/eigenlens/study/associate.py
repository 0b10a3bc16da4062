"""Components against metadata."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Data
from eigenlens.core.wording import component_names, listed
from eigenlens.frames.join import join_sheet
from eigenlens.frames.variables import Order, Variable, read_variables, sample_ids
from eigenlens.sources import tiles
from eigenlens.sources.dependence import row_dependence
from eigenlens.sources.open import open_source
from eigenlens.sources.sampling import random_positions, take
from eigenlens.stats.dependence import one_row_each
from eigenlens.stats.recipe import Recipe
from eigenlens.stats.tests import q_values
from eigenlens.study.confounding import confounding_among
from eigenlens.study.effects import EFFECT_NAMES, MOST_ROWS, effects, ranks
from eigenlens.study.significance import p_values, permanova

# Rows times components times variables that are tested at most, down to this many rows.
_MOST_WORK, _FEWEST_ROWS = 20_000_000, 10_000
_COLUMNS = "component", "variable", "kind", "effect", "p_value", "effect_name", "strength", "n"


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
    groups : array or series of shape (n,), or a column of the metadata, optional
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
        from a PERMANOVA on all the scores. ``attrs["levels"]`` counts each one's distinct values,
        and ``attrs["variances"]`` has each component's variance.

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_iris
    >>> X, species = load_iris(return_X_y=True)
    >>> tests = el.associate(el.PCA(1).fit_transform(X), {"species": species.astype(str)})
    >>> tests[["effect_name", "effect"]].round(2).values.tolist()
    [['eta squared', 0.93]]
    """
    vector = isinstance(scores, list | np.ndarray | pd.Series) and np.ndim(scores) == 1
    source = open_source(np.asarray(scores)[:, None] if vector else scores, Recipe())
    if isinstance(scores, pd.Series):
        names = None if scores.name is None else [scores.name]
        source = source.with_(index=scores.index, names=names)
    joined = join_sheet(metadata, source.index, source.shape[0])
    frame, notes = joined.frame, joined.notes
    dependence = row_dependence(source, groups_in(frame, groups))
    if groups is None and dependence.description:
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
    tests = {variable: p_values(variable, values, ranked, dependence) for variable in variables}
    if untested := [variable.name for variable, p in tests.items() if np.isnan(p).any()]:
        skipped.append(
            f"Not tested, having about as many values as there are groups: {listed(untested)}."
        )
    variables = [variable for variable in variables if variable.name not in untested]
    sizes = {variable: effects(variable, values) for variable in variables}
    records = [
        _record(name, variable, sizes[variable][place], tests[variable][place])
        for place, name in enumerate(names)
        for variable in variables
    ]
    result = pd.DataFrame(records, columns=_COLUMNS)
    result = result.astype({"effect": float, "p_value": float, "strength": float, "n": int})
    result.insert(5, "q_value", q_values(result["p_value"].to_numpy()))
    single = one_row_each(dependence.units(len(frame)))
    confounding, coverage = confounding_among(
        [variable.take(single) for variable in variables], sample_ids(frame)[single]
    )
    result.attrs = {
        "levels": {str(x.name): pd.Series(x.values).nunique() for x in variables},
        "variances": dict(zip(names, values.var(axis=1, ddof=1).tolist(), strict=True)),
        "overall": tuple(filter(None, (permanova(x, values, dependence) for x in variables))),
        "confounding": confounding,
        "notes": notes + skipped + coverage,
    }
    return result


def groups_in(labels: pd.DataFrame, groups: Data | None) -> Data | None:
    """``groups`` as a label per row, if it names a column. A row without a value stands alone."""
    if not isinstance(groups, str):
        return groups
    require_labels("groups", [groups], labels)
    codes, known = pd.factorize(labels[groups])
    return pd.factorize(np.where(codes < 0, len(known) + np.arange(len(codes)), codes))[0]


def require_labels(setting: str, names: Iterable[str], labels: pd.DataFrame) -> None:
    """Refuse a setting that names a label which is not there."""
    if unknown := [name for name in names if name not in labels]:
        raise InputError(
            f"{setting} names {listed(unknown)}, which is not among the labels "
            f"({listed(labels.columns) or 'there are none'}); check the spelling, give the "
            "metadata, or make a numeric column a label with --label"
        )


def _record(component: str, variable: Variable, effect: float, p_value: float) -> tuple[Any, ...]:
    kind, count = variable.kind, np.count_nonzero(~np.isnan(variable.values))
    strength = np.sqrt(effect) if kind == "unordered" else abs(effect)
    return component, variable.name, kind, effect, p_value, EFFECT_NAMES[kind], strength, count
