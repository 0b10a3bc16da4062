"""Findings on what kind of table it is, and on the recipe and the columns that would suit it."""

from collections.abc import Iterator

import numpy as np

from eigenlens.commands.pca.findings.trials import SAME, Trials, correlations
from eigenlens.commands.pca.inputs import categories_of
from eigenlens.core.wording import MOST_NAMED, correlation, in_words, listed, quoted, shell_word
from eigenlens.frames.pixels import picture_shape
from eigenlens.frames.table import is_sparse
from eigenlens.frames.vocabulary import names_a_subject
from eigenlens.plot.columns import by_feature, is_spectrum
from eigenlens.report.content import Finding
from eigenlens.stats.row_steps import ROW_STEPS
from eigenlens.study.data_kind import code_columns
from eigenlens.study.diagnostics import row_mean_correlation

# PC1 is the overall level when this share of its squared loadings has one sign, it spreads over
# this share of the variables, and it correlates this well with the rows' means.
_ONE_SIGN, _WIDE_SPREAD, _LEVEL = 0.95, 0.5, 0.98
# The variables must also correlate this well on average.
_LEVEL_SHARE = 0.4
# Subtracting a row's mean makes sense only among variables whose spreads are within this factor.
_LIKE_SPREADS = 10
# A recipe has removed an axis when its PC1 shares less than half of its variance with that.
_REMOVED = 0.5**0.5
# A table with more columns than this holds genes or channels, whose names are no codes.
_MOST_NAMED_COLUMNS = 300
# Size factors need this many columns without a zero, which single cells lack.
_FEWEST_REFERENCES = 20


def code_findings(trials: Trials) -> Iterator[Finding]:
    """Measured columns that are codes, and labels whose rows may be repeats."""
    table, studies = trials.studies.table, trials.studies
    searched = table.values.shape[1] <= _MOST_NAMED_COLUMNS and not is_sparse(table.values)
    if searched and (codes := code_columns(table.values.iloc[trials.rows])):
        one = len(codes) == 1
        names = in_words(map(quoted, codes)) if len(codes) <= MOST_NAMED else listed(codes)
        text = (
            f"{names} {'looks like a code or a time' if one else 'look like codes or times'}"
            f", but {'was' if one else 'were'} measured, and so {'shapes' if one else 'shape'} "
            "the components."
        )
        if len(codes) == table.values.shape[1]:
            text += " Nothing else is numeric, so PCA may not suit this table."
            yield Finding("code_column", text, "caution", len(codes))
        else:
            flags = " ".join(f"--label {shell_word(str(name))}" for name in codes)
            text += f" To test {'it' if one else 'them'} against the components instead: {flags}"
            yield Finding("code_column", text, "caution", len(codes), {"label": codes})
    if studies.dependence.groups is not None or studies.dependence.lag:
        return
    for name, cells in table.labels.items():
        if names_a_subject(name) and 2 < (count := cells.nunique()) <= cells.count() / 2:
            text = (
                f"{quoted(name)} has only {count:,} different values, and rows were taken as "
                f"independent. If they are repeats, pass --groups {shell_word(str(name))}, or "
                "associations and intervals look surer than they are."
            )
            yield Finding("repeated_rows", text, "caution", count, {"groups": name})
            return


def category_findings(trials: Trials) -> Iterator[Finding]:
    """A table that is mostly categories, of which PCA saw nothing."""
    table, settings = trials.studies.table, trials.studies.settings
    if table.labels.shape[1] <= table.values.shape[1] or settings.adjust:
        return
    if len(names := categories_of(table)) > table.values.shape[1]:
        text = (
            f"Most columns are categories ({listed(names)}), and took no part. --method mixed "
            "analyses them together with the numbers."
        )
        yield Finding("try_mixed", text, value=len(names), advice={"method": "mixed"})


def recipe_finding(trials: Trials) -> Finding | None:
    """Counts, compositions and a size axis, each with a recipe that was tried on the table."""
    model = trials.studies.model
    if not model.rank_ or model.n_features_in_ < 3 or ROW_STEPS.keys() & model.recipe_.steps:
        return None
    if picture_shape(trials.studies.table.values.columns):  # Whole numbers, but no counts.
        return None
    return _library_size(trials) or _composition(trials) or _overall_level(trials)


def _library_size(trials: Trials) -> Finding | None:
    kind = trials.kind
    if not kind.counts:
        return None
    link = float(
        correlations(trials.own[:, 0], np.c_[kind.totals, np.log1p(np.abs(kind.totals))]).max()
    )
    if link < SAME:
        return None
    dense = int(np.count_nonzero(~(trials.cells <= 0).any(axis=0))) >= _FEWEST_REFERENCES
    recipes = ["median-ratio+log1p+standardize"] * dense + ["row-sum+log1p"]
    recipe = next((x for x in recipes if trials.scores(x, 1) is not None), None)
    if recipe is None:
        return None
    text = (
        "These look like counts, and PC1 is each sample's total, or library size: "
        f"|r| = {correlation(link)}. --preprocess {recipe} compares the samples at equal depth."
    )
    return Finding("library_size", text, "caution", link, {"preprocess": recipe})


def _composition(trials: Trials) -> Finding | None:
    kind = trials.kind
    if not kind.composition:
        return None
    if "sqrt" in trials.studies.model.recipe_.steps:
        return None
    recipe, name = "clr", f"centred log-ratios{'' if kind.positive else ', with zeros replaced'}"
    total = float(np.median(kind.totals))
    text = (
        f"Each sample adds up to {total:.4g}, so these are compositions, and one part rising makes "
        f"the others fall. --preprocess {recipe} analyses {name}."
    )
    return Finding("composition", text, value=total, advice={"preprocess": recipe})


def _overall_level(trials: Trials) -> Finding | None:
    studies = trials.studies
    first = studies.model.components_[0].astype(float)
    shares = first**2
    if shares[first > 0].sum() < _ONE_SIGN or 1 / (shares @ shares) < _WIDE_SPREAD * len(first):
        return None
    # Any few variables that correlate a little have a PC1 close to their mean.
    if studies.model.explained_variance_ratio_[0] < _LEVEL_SHARE + (1 - _LEVEL_SHARE) / len(first):
        return None
    scores = studies.reading.scores.to_numpy()[:, 0]
    if (link := abs(row_mean_correlation(studies.reading.fit.source, scores))) < _LEVEL:
        return None
    text = (
        "PC1 is the overall size or level of each sample: the variables rise together on it, and "
        f"it follows their mean at |r| = {correlation(link)}."
    )
    spectra = is_spectrum(by_feature(studies.model, studies.model.components_[:3]))
    spread = studies.model.recipe_.columns.spread
    alike = spectra or spread.max() <= _LIKE_SPREADS * np.median(spread)
    for recipe in ["snv" if spectra else "log+row-center", *(["row-center"] if alike else [])]:
        other = trials.scores(recipe, 1)
        if other is not None and correlations(trials.own[:, 0], other)[0, 0] < _REMOVED:
            text += f" --preprocess {recipe} removes it, and leaves the shape."
            return Finding("overall_level", text, value=link, advice={"preprocess": recipe})
    return Finding("overall_level", text, value=link)
