"""``analyze --adjust``: remove labels first, and show the samples before and after."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import orth

from eigenlens.commands.pca.describe import Request, analysis_of
from eigenlens.commands.pca.result import Analysis
from eigenlens.commands.pca.settings import Settings
from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.core.wording import in_words, quoted, shell_word
from eigenlens.frames.variables import Variable, read_variables
from eigenlens.models.adjusted import Adjusted
from eigenlens.report.content import Finding
from eigenlens.sources.sampling import random_positions
from eigenlens.study.associate import require_labels

# A label is lost when the adjustment takes this share of it, and weakened beyond the second.
_LOST, _WEAKENED = 0.9, 0.25
# Among this few groups, one that has batches to itself is lost too.
_FEW_GROUPS, _ALIASED = 6, 0.99
# The overlap of two labels is judged on this many rows.
_MOST_ROWS = 10_000


def adjusted_analysis(request: Request) -> Analysis:
    """The analysis of the adjusted table, with its model wrapped."""
    settings, table = request.settings, request.table
    names = list(settings.adjust)
    if measured := [name for name in names if name in table.values]:
        table = replace(table, labels=pd.concat([table.labels, table.values[measured]], axis=1))
        table = table.with_columns(~table.values.columns.isin(measured))
    require_labels("adjust", names, table.labels)
    model = Adjusted(None, names, preprocess=settings.preprocess)
    rows = model.learn_adjustment(pd.concat([table.values, table.labels[names]], axis=1))
    cautions = list(_overlaps(model, table.labels, settings.order))
    plain = Settings(settings.preprocess, order=settings.order, groups=settings.groups, quick=True)
    before = analysis_of(replace(request, table=table, settings=plain))
    adjusted = replace(table.with_columns(table.values.columns.isin(rows.columns)), values=rows)
    earlier = before.scores, before.variance["share"].to_numpy()
    after = analysis_of(replace(request, table=adjusted), earlier)
    model.model_, model.estimator = after.model, type(after.model)(**after.model.get_params())

    labels = in_words(map(quoted, names))
    text = (
        f"The effect of {labels} was removed before the fit: {model.removed_share_:.0%} of a "
        "variable's variance, on average. New rows need that label too."
    )
    # Another recipe acts before the adjustment, so it is judged on the table as given.
    findings = [
        Finding("adjusted", text, value=model.removed_share_),
        *cautions,
        *(x for x in before.findings if "preprocess" in x.advice),
        *(x for x in after.findings if "preprocess" not in x.advice and x.topic != "no_batch"),
    ]
    report = replace(
        after.report,
        subtitle=f"{after.report.subtitle}; adjusted for {labels}",
        summary={**after.report.summary, "adjust": names, "removed_share": model.removed_share_},
        findings=findings,
    )
    tables = {**after.tables, "scores_before.csv": before.scores}
    return replace(after, model=model, report=report, tables=tables)


def _overlaps(model: Adjusted, labels: pd.DataFrame, order: Any) -> Iterator[Finding]:
    """Refuse an adjustment that takes another label along, and warn of one that weakens it."""
    rows = random_positions(len(labels), _MOST_ROWS)
    labels, adjusted = labels.iloc[rows], in_words(map(quoted, model.levels_))
    regressors = model.design(labels).toarray()
    for variable in read_variables(labels, order)[0]:
        if variable.name in model.levels_ or variable.technical:
            continue
        shares, chance = _shares(variable, regressors)
        name, share = quoted(variable.name), float(shares.mean())
        if share >= _LOST or (len(shares) < _FEW_GROUPS and shares.max() >= _ALIASED):
            raise InputError(
                f"{adjusted} cannot be told from {name}: they are confounded, so removing one "
                f"would remove {'the other' if share >= _LOST else 'a group of the other'} too. "
                f"Leave out --adjust, or add --adjust {shell_word(str(variable.name))} to lose both"
            )
        if share - chance >= _WEAKENED * (1 - chance):
            text = (
                f"{name} is unevenly spread over {adjusted}, so about {share:.0%} of its own "
                "effect was removed too."
            )
            yield Finding("adjusted_overlap", text, "caution", share)


def _shares(variable: Variable, regressors: Array) -> tuple[Array, float]:
    """The squared canonical correlations of a label with the regressors; their mean by chance."""
    known = ~np.isnan(variable.values)
    values = variable.values[known]
    own = values[:, None] == np.unique(values) if variable.kind == "unordered" else values[:, None]
    own, others = (orth(x - x.mean(axis=0)) for x in (own.astype(float), regressors[known]))
    shares = np.zeros(own.shape[1])
    found = np.linalg.svd(own.T @ others, compute_uv=False) ** 2
    shares[: len(found)] = found
    return shares, others.shape[1] / (len(values) - 1)
