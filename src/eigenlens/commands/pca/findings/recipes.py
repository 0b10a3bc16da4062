"""Findings on what kind of table it is, and on the recipe and the columns that would suit it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.commands.pca.findings.trials import SAME, Trials, correlations
from eigenlens.commands.pca.studies import repeating_subjects
from eigenlens.core.typing import Array
from eigenlens.core.wording import MOST_NAMED, correlation, in_words, listed, quoted, shell_word
from eigenlens.frames.pixels import picture_shape
from eigenlens.frames.table import Table, is_sparse
from eigenlens.frames.vocabulary import names_a_clock, names_a_code, names_a_subject, names_an_id
from eigenlens.plot.columns import is_spectrum
from eigenlens.report.content import Finding
from eigenlens.sources.open import open_source
from eigenlens.stats.row_steps import ROW_STEPS

# PC1 is the overall level when this share of its squared loadings has one sign, it spreads over
# this share of the variables, and it correlates this well with the rows' means.
_ONE_SIGN, _WIDE_SPREAD, _LEVEL = 0.95, 0.5, 0.98
# A few variables must also correlate this well on average.
_LEVEL_SHARE = 0.4
# Subtracting a row's mean makes sense only among variables whose spreads are within this factor.
_LIKE_SPREADS = 10
# A recipe has removed an axis when its PC1 shares less than half of its variance with that.
_REMOVED = 0.5**0.5
# A table with more columns than this holds genes or channels, whose names are no codes.
_MOST_NAMED_COLUMNS = 300
# Equal numbers of rows at this many consecutive integers, in this many rows, are a design. So are
# up to the third number of integers that the rows are sorted by.
_FEWEST_LEVELS, _FEWEST_DESIGNED, _MOST_CLASSES = 3, 12, 10
# This many columns of whole numbers are counts; with names that differ by a number, a series.
_MANY_COLUMNS = 30
# Parts of a whole have totals within the first share of each other, as rounded percentages do,
# which vary by less than the second share of what unrelated parts would give.
_CLOSED, _CANCELS = 0.02, 0.2
# A label with more levels than this is a name or a free text, and no category.
_MOST_LEVELS = 100
# Size factors need this many columns without a zero, which single cells lack.
_FEWEST_REFERENCES = 20


def column_findings(trials: Trials) -> Iterator[Finding]:
    """Columns that were measured and look like labels, and labels that may deserve more."""
    studies, table = trials.studies, trials.studies.table
    values, width = table.values, table.values.shape[1]
    if width <= _MOST_NAMED_COLUMNS and not is_sparse(values):
        codes = [x for x, cells in zip(values, trials.cells.T, strict=True) if _is_code(x, cells)]
    else:
        codes = []
    if codes:
        looks = "looks like a code or a time" if len(codes) == 1 else "look like codes or times"
        yield _no_measurement("code_column", codes, looks, width)
    if strays := [name for name in _outside_the_series(values.columns) if name not in codes]:
        first, last = values.columns.drop(strays)[[0, -1]]
        outside = f"outside the series {quoted(first)} to {quoted(last)}"
        verb = "stands" if len(strays) == 1 else "stand"
        yield _no_measurement("stray_column", strays, f"{verb} {outside}", width)
    independent = studies.dependence.groups is None and not studies.dependence.lag
    for name, count in [*repeating_subjects(table.labels).items()][:independent]:
        text = (
            f"{quoted(name)} has only {count:,} different values, and rows were taken as "
            f"independent. If they are repeats, pass --groups {shell_word(str(name))}, or "
            "associations and intervals look surer than they are."
        )
        yield Finding("repeated_rows", text, "caution", count, {"groups": name})
    mixable = table.labels.shape[1] > width and not studies.settings.adjust
    if mixable and len(names := categories_of(table)) > width:
        text = (
            f"Most columns are categories ({listed(names)}), and took no part. --method mixed "
            "analyses them together with the numbers."
        )
        level: Any = "caution" if width == 1 else "info"  # One variable leaves nothing to reduce.
        yield Finding("try_mixed", text, level, len(names), {"method": "mixed"})


def _no_measurement(topic: str, names: list[str], why: str, width: int) -> Finding:
    was, shapes, it = ("was", "shapes", "it") if len(names) == 1 else ("were", "shape", "them")
    named = in_words(map(quoted, names)) if len(names) <= MOST_NAMED else listed(names)
    text = f"{named} {why}, but {was} measured, and so {shapes} the components."
    if len(names) == width:
        text += " Nothing else is numeric, so PCA may not suit this table."
        return Finding(topic, text, "caution", width)
    flags = " ".join(f"--label {shell_word(str(name))}" for name in names)
    text += f" To test {it} against the components instead: {flags}"
    return Finding(topic, text, "caution", len(names), {"label": names})


def _is_code(name: object, cells: Array) -> bool:
    """Whether a column is named like a code or a clock, or numbers a design or the classes."""
    cells = cells[~np.isnan(cells)]
    if len(cells) < _FEWEST_LEVELS or not np.ptp(cells):
        return False
    rising = (np.diff(cells) >= 0).all()
    if (cells != np.rint(cells)).any():
        return bool(rising and names_a_clock(name))
    levels, counts = np.unique(cells, return_counts=True)
    balanced = np.ptp(counts) == 0 and np.ptp(levels) == len(levels) - 1
    classes = rising and len(levels) <= _MOST_CLASSES and counts.min() >= _FEWEST_LEVELS
    designed = len(levels) >= _FEWEST_LEVELS and len(cells) >= _FEWEST_DESIGNED
    return bool(
        (designed and (balanced or classes))
        or names_a_code(name)
        or (rising and names_a_clock(name))
    )


def _outside_the_series(names: pd.Index) -> list[str]:
    """The few columns, such as a response beside a spectrum, that break the pattern of names."""
    if len(names) <= _MANY_COLUMNS:
        return []
    patterns = names.astype(str).str.replace(r"-?\d+([.,]\d+)?", "#", regex=True)
    strays = names[patterns != patterns[len(names) // 2]]
    return list(strays) if len(strays) <= min(MOST_NAMED, len(names) - _MANY_COLUMNS) else []


def categories_of(table: Table) -> list[str]:
    """The labels that sort its rows into a few groups. Dates and IDs do not."""
    most = min(_MOST_LEVELS, max(len(table.labels) // 2, 2))
    return [
        name
        for name, cells in table.labels.items()
        if cells.dtype.kind not in "Mm"
        and 1 < cells.nunique() <= most
        and not (names_an_id(name) or names_a_subject(name))
    ]


def recipe_finding(trials: Trials) -> Finding | None:
    """Counts, compositions and a size axis, each with a recipe that was tried on the table."""
    model = trials.studies.model
    if not model.rank_ or model.n_features_in_ < 3 or ROW_STEPS.keys() & model.recipe_.steps:
        return None
    if picture_shape(trials.studies.table.values.columns):  # Whole numbers, but no counts.
        return None
    totals = np.nansum(trials.cells, axis=1)
    if trials.lowest < 0 or totals.min() <= 0:
        return _overall_level(trials)
    return _library_size(trials, totals) or _composition(trials, totals) or _overall_level(trials)


def _library_size(trials: Trials, totals: Array) -> Finding | None:
    if trials.cells.shape[1] < _MANY_COLUMNS or np.nanmax(trials.cells % 1):
        return None
    link = float(correlations(trials.own[:, 0], np.c_[totals, np.log1p(totals)]).max())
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


def _composition(trials: Trials, totals: Array) -> Finding | None:
    # One large and steady column also keeps the totals steady, but then nothing cancels.
    cancels = totals.std() <= _CANCELS * np.linalg.norm(np.nanstd(trials.cells, axis=0))
    closed = cancels and np.ptp(totals) <= _CLOSED * totals.max()
    if not closed or "sqrt" in trials.studies.model.recipe_.steps:
        return None
    total, zeros = float(np.median(totals)), "" if trials.lowest else ", with zeros replaced"
    text = (
        f"Each sample adds up to about {total:.4g}, so these are compositions, and one part rising "
        f"makes the others fall. --preprocess clr analyses centred log-ratios{zeros}."
    )
    return Finding("composition", text, value=total, advice={"preprocess": "clr"})


def _overall_level(trials: Trials) -> Finding | None:
    studies = trials.studies
    first = studies.model.components_[0].astype(float)
    shares = first**2
    if shares[first > 0].sum() < _ONE_SIGN or 1 / (shares @ shares) < _WIDE_SPREAD * len(first):
        return None
    # Any few variables that correlate a little have a PC1 close to their mean.
    least = _LEVEL_SHARE + (1 - _LEVEL_SHARE) / len(first)
    if len(first) < _MANY_COLUMNS and studies.model.explained_variance_ratio_[0] < least:
        return None
    rows = open_source(studies.table.values.iloc[trials.rows], studies.model.recipe_, missing=True)
    means = pd.DataFrame(rows.preprocessed()).mean(axis=1).to_numpy()
    if (link := float(correlations(trials.own[:, 0], means)[0, 0])) < _LEVEL:
        return None
    text = (
        "PC1 is the overall size or level of each sample: the variables rise together on it, and "
        f"it follows their mean at |r| = {correlation(link)}."
    )
    spectra = is_spectrum(pd.DataFrame(studies.model.components_.T, studies.table.values.columns))
    spread = studies.model.recipe_.columns.spread
    alike = spectra or spread.max() <= _LIKE_SPREADS * np.median(spread)
    for recipe in ["snv" if spectra else "log+row-center", *(["row-center"] if alike else [])]:
        other = trials.scores(recipe, 1)
        if other is not None and correlations(trials.own[:, 0], other)[0, 0] < _REMOVED:
            text += f" --preprocess {recipe} removes it, and leaves the shape."
            return Finding("overall_level", text, value=link, advice={"preprocess": recipe})
    return Finding("overall_level", text, value=link)
