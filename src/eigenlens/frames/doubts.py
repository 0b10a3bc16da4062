"""Tables that can be read, but probably not as they were meant. Each stops with its way out."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from eigenlens.core.errors import InputError
from eigenlens.core.threads import read_ahead
from eigenlens.core.typing import Array
from eigenlens.core.wording import MOST_NAMED, in_words, listed, quoted, shell_word
from eigenlens.frames import vocabulary as words
from eigenlens.frames.cells import shape_of
from eigenlens.frames.lookup import find_all
from eigenlens.frames.options import Options
from eigenlens.frames.table import Table, is_sparse

# A code lies so many times the range of the other values away from them.
_CODE_GAP = 2
# The range of fewer different values than this says nothing.
_FEWEST_OTHERS = 3
# Every code is at least this far below or above zero.
_LOW_CODE, _HIGH_CODE = -9, 99
# A code that is no whole number ends in 9.9 or more.
_NINES = 9.89
# The test for a code looks at no more values than this at each end of a column.
_END_VALUES = 6
# Samples are compared on this many features, evenly spread, and on no fewer than the second.
_MOST_FEATURES, _FEWEST_FEATURES = 1000, 10
# Two families of names are two quantities if their typical values are this many times apart.
_OTHER_QUANTITY = 50
# Samples rank the features much alike. A column that does not is no sample.
_ALIKE, _UNLIKE = 0.7, 0.35
_MOST_FAMILIES = 8
# So many cells stay in the cache.
_TILE_CELLS = 2**18


def refuse_missing_codes(numbers: Array, names: Sequence[str], options: Options) -> None:
    """Stop at a value such as -999 that lies far from the rest of its column."""
    if not (found := missing_codes(numbers, names, options)):
        return
    codes, columns = (list(dict.fromkeys(each)) for each in zip(*found, strict=True))
    measured = [f"--numeric {shell_word(x)}" for x in columns] if len(columns) <= MOST_NAMED else []
    raise InputError(
        f"{in_words(codes)} in {listed(columns)} is far from the other values, like a code for a "
        f"missing one; pass {' '.join(f'--missing={code}' for code in codes)}, or "
        f"{' '.join(measured) or '--missing NaN'} if it was measured"
    )


def missing_codes(numbers: Array, names: Sequence[str], options: Options) -> list[tuple[str, str]]:
    """Each such value, and its column. ``--missing NaN`` says that there is none."""
    told = options.keeps_every_row or "nan" in map(str.lower, options.missing)
    if told or not isinstance(numbers, np.ndarray) or not numbers.size:
        return []
    found = []
    lowest, highest = _extremes(numbers)
    for ends, far in ((lowest, lowest <= _LOW_CODE), (highest, highest >= _HIGH_CODE)):
        with np.errstate(invalid="ignore"):
            far &= (ends % 1 == 0) | (np.abs(ends) % 10 > _NINES)
        for place in np.flatnonzero(far).tolist():
            if _is_missing_code(ends[place], numbers[:, place]):
                found.append((str(ends[place]).removesuffix(".0"), place))
    meant = find_all(options.numeric, list(names)) if found else set()
    return [(code, names[place]) for code, place in found if place not in meant]


def _extremes(numbers: Array) -> tuple[Array, Array]:
    """Each column's least and greatest value. Threads take a tile each, and read it only once."""
    axis = int(numbers.flags.f_contiguous)
    tiles = np.array_split(numbers, min(1 + numbers.size // _TILE_CELLS, numbers.shape[axis]), axis)
    ends = read_ahead(lambda tile: (np.fmin.reduce(tile), np.fmax.reduce(tile)), tiles)
    lows, highs = zip(*ends, strict=True)
    if axis:
        return np.concatenate(lows), np.concatenate(highs)
    return np.fmin.reduce(lows), np.fmax.reduce(highs)


def column_ends(column: Array) -> Array:
    """As much of a column as shows whether it holds a code. Those of several blocks add up."""
    values, counts = np.unique(column[np.isfinite(column)], return_counts=True)
    counts[_END_VALUES:-_END_VALUES] = 0
    return np.repeat(values, np.minimum(counts, _END_VALUES))


def _is_missing_code(value: float, column: Array) -> bool:
    known = bool(words.MISSING_CODE.fullmatch(str(value).removesuffix(".0")))
    if not (known or (value < 0 and value % 1 == 0)):
        return False
    coded = column == value
    # Only the codes that everybody uses count on a single appearance.
    if coded.sum() < (1 if known and (value < -99 or value > 9999) else 2 if known else 3):
        return False
    others = np.unique(column[~coded & np.isfinite(column)])
    # A survey may have several codes, such as 997 and 999.
    near = np.abs(others - value) < abs(value) / 50
    others = others[~near] if known and near.sum() <= 2 else others
    if len(others) < _FEWEST_OTHERS:
        return False
    gap = max(others[0] - value, value - others[-1])
    return bool(gap > _CODE_GAP * np.ptp(others) or (known and value < -99 and others[0] >= 0))


def refuse_mixed_samples(table: Table, options: Options) -> None:
    """Stop if the columns that would become samples are of more than one kind."""
    values = table.values
    if options.columns or not table.has_header or is_sparse(values) or values.shape[1] < 3:
        return
    meant = {table.header[place] for place in find_all(options.numeric, table.header)}
    values = values.iloc[:: 1 + len(values) // _MOST_FEATURES].dropna(axis=1, how="all")
    if families := _families(values, meant):
        ways = [f"--columns {shell_word(x)} ({count})" for x, count in families.items()]
        raise InputError(
            "the columns hold more than one quantity, so they cannot all be samples; choose "
            f"{' or '.join(ways[:_MOST_FAMILIES])}, or pass --columns : to take them all"
        )
    if strays := [name for name in _strays(values) if name not in meant]:
        raise InputError(
            f"unlike the other columns, and so probably no sample: {listed(strays)}; "
            f"pass {' '.join(f'--label {shell_word(name)}' for name in strays)}, or "
            "--columns : to take all as samples"
        )


def _families(values: pd.DataFrame, meant: Collection[str]) -> dict[str, int]:
    """Patterns for names that share a beginning or an end, with their counts; the best first."""
    members: dict[str, dict[str, str]] = defaultdict(dict)
    for name in values.columns:
        for cut in (mark.end() for mark in re.finditer(r"[ _.:|(\[-]+", name)):
            members[f"{name[:cut]}*"][name] = name[cut:]
            members[f"*{name[cut - 1 :]}"][name] = name[: cut - 1]
    # Of the patterns that match the same names, the longest says the most.
    shared = sorted((x for x in members if len(members[x]) > 1), key=len)
    longest = {(frozenset(members[x]), bool(words.QUANTITY.search(x))): x for x in shared}
    patterns = list(longest.values())
    twins: dict[frozenset[str], list[str]] = defaultdict(list)
    for pattern in patterns:
        twins[frozenset(members[pattern].values())].append(pattern)
    sizes = values.abs().where(values != 0).median()
    found = list(filter(words.QUANTITY.search, patterns))
    for group in (group for group in twins.values() if len(group) > 1):
        typical = np.array([sizes[list(members[x])].max() for x in group])
        if typical.max() > _OTHER_QUANTITY * typical.min():
            found += group
    # "LFQ intensity WT *" is only a part of "LFQ intensity *".
    names = {x: set(members[x]) for x in found}
    said = {
        x: {*words.QUANTITY.findall(x.lower()), *words.QUALIFIER.findall(x.lower())} for x in names
    }
    whole = [x for x in names if not any(names[x] < names[y] and said[x] == said[y] for y in names)]
    whole = [x for x in whole if len(names[x]) < values.shape[1] - len(meant)]
    levels, usual = values.nunique(), max((len(names[x]) for x in whole), default=0) / 2
    whole.sort(key=lambda x: -levels[list(names[x])].median())
    whole.sort(key=lambda x: (not words.PREFERRED.search(x), len(names[x]) < usual))
    return {x: len(names[x]) for x in whole}


def _strays(values: pd.DataFrame) -> list[str]:
    """Columns at either end that are named unlike the rest, and rank the features otherwise.

    One that gives every feature the same number is no sample either, unless it is a blank.
    """
    if len(values) < _FEWEST_FEATURES:
        return []
    lowest = values.min()
    constant = (lowest == values.max()) & (lowest != 0) & (values.count() >= _FEWEST_FEATURES)
    if constant.any() and 2 * constant.sum() < len(constant):
        return list(values.columns[constant])
    shapes = pd.Series([shape_of(name) for name in values.columns])
    usual = np.flatnonzero(shapes.duplicated(keep=False) & shapes.str.contains("9"))
    if 2 * len(usual) <= len(shapes) or np.ptp(usual) + 1 == len(shapes):
        return []
    ranks = values.rank(pct=True)
    with np.errstate(all="ignore"):
        alike = ranks.loc[:, ranks.nunique() > 1].corrwith(ranks.iloc[:, usual].median(axis=1))
    alike = alike.reindex(values.columns).fillna(0)
    if alike.iloc[usual].median() < _ALIKE:
        return []
    outer = alike.drop(alike.index[usual[0] : usual[-1] + 1])
    # A blank is unlike the samples too, but is named as they are: "blank.mzML Peak area".
    shared = set.intersection(*(_words(name) for name in values.columns[usual]))
    foreign = [x for x in outer.index if 2 * len(shared & _words(x)) <= len(shared)]
    unlike = alike.index.isin(foreign) & (alike < _UNLIKE).to_numpy()
    # Annotations stand together, so those before the last are annotations however they rank.
    unlike[: np.flatnonzero(unlike[: usual[0]]).max(initial=0)] = True
    return list(alike.index[unlike & alike.index.isin(foreign)])


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", name))


def refuse_long_table(table: Table, options: Options) -> None:
    """Stop if the only measurement is called "value", and a label says of what."""
    values, labels = table.values, table.labels
    if options.columns or options.features or values.shape[1] != 1:
        return
    if not words.VALUE_NAME.fullmatch(value := values.columns[0]):
        return
    levels = labels.nunique()
    keys = [name for name in labels if 1 < levels[name] < len(labels)]
    if len(keys) < 2 or labels.duplicated(keys).any():
        return
    variable = next(filter(words.VARIABLE_NAME.search, keys), "")
    # Codes repeat what names say, and flags say nothing: only the keys that are needed are kept.
    for name in sorted(keys, key=lambda x: (x == variable, labels[x].count(), -keys.index(x))):
        if len(keys) > 2 and not labels.duplicated([x for x in keys if x != name]).any():
            keys.remove(name)
    variable = variable if variable in keys else min(reversed(keys), key=levels.get)
    spec = ",".join([*(name for name in keys if name != variable), variable, value])
    raise InputError(
        f"this is a long table, with one {quoted(value)} to a row; pass --pivot {shell_word(spec)} "
        f"to give each {quoted(variable)} a column, or --columns {shell_word(value)} to keep it so"
    )
