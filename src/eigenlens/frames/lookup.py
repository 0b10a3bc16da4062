"""Names of rows and columns: finding the ones a flag means, and settling repeats."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.core.wording import listed, shell_word
from eigenlens.frames.vocabulary import DESCRIBED, plain_name


def find(spec: str, names: Sequence[str]) -> Sequence[int] | None:
    """The positions that a name, a number from 1, ``FIRST:LAST`` or a pattern stands for."""
    if (single := position(spec, names)) is not None:
        return range(single, single + 1)
    # A name may itself hold a colon, as the fatty acid C18:1 does.
    for colon in (place for place, character in enumerate(spec) if character == ":"):
        left, right = spec[:colon], spec[colon + 1 :]
        first = position(left, names) if left else 0
        last = position(right, names) if right else len(names) - 1
        if first is not None and last is not None:
            return range(min(first, last), max(first, last) + 1)
    pattern = spec.replace("[", "[[]")  # Names hold units in brackets.
    vector = f"{pattern}[[]*]"  # The entries of a vector column are called name[1], name[2], …
    matches = (fnmatchcase(name, pattern) or fnmatchcase(name, vector) for name in names)
    return [place for place, match in enumerate(matches) if match] or None


def find_all(specs: Iterable[str], names: Sequence[str], flag: str | None = None) -> set[int]:
    """The positions that the values stand for. If their ``flag`` is given, each must have some."""
    positions: set[int] = set()
    for spec in specs:
        if (places := find(spec, names)) is None and flag:
            raise unknown(flag, spec, names)
        positions.update(places or ())
    return positions


def position(name: str, names: Sequence[str]) -> int | None:
    """Where a name is. A number that is no name counts from 1."""
    name = name.strip()
    if name in names:
        return names.index(name)
    if DESCRIBED in "".join(names) and name in (plain := [*map(plain_name, names)]):
        return plain.index(name)
    counts = name.isdecimal() and len(name) < 10 and 1 <= int(name) <= len(names)
    return int(name) - 1 if counts else None


def locate(name: str, names: Sequence[str], flag: str, noun: str = "column") -> int:
    """The ``position`` of a name that a flag gave, which must have one."""
    if (place := position(name, names)) is None:
        raise unknown(flag, name, names, noun)
    return place


def choose_key(key: str | None, ways: Sequence[str], noun: str) -> str:
    """The one of several things in a file that ``--key`` names, or the only one."""
    if key is None and len(ways) > 1:
        flags = " or ".join(f"--key {shell_word(name)}" for name in ways[:10])
        raise InputError(f"there are several {noun}s; choose one with {flags}")
    return ways[0 if key is None else locate(key, ways, "--key", noun)]


def unknown(flag: str, name: str, names: Iterable[object], noun: str = "column") -> InputError:
    """The error for a flag that names something absent."""
    known = [str(each) for each in names]
    close = get_close_matches(name, known[:50_000], 1)
    advice = f'did you mean "{close[0]}"?' if close else f"there are {listed(known, 10) or 'none'}"
    return InputError(f'{flag} names "{name}", which is no {noun} here; {advice}')


def deduplicate_names(names: pd.Index, rule: str, noun: str) -> tuple[pd.Index, Array, list[str]]:
    """Names after ``--duplicates``, a mask of those to keep, and a note if any was repeated.

    Symbols repeat in the standard references of genes, so a "feature name" is no reason to stop.
    """
    if names.is_unique:
        return names, np.ones(len(names), bool), []
    repeats = names.duplicated()
    which = listed(names[repeats].unique())
    if rule == "error" and noun != "feature name":
        raise InputError(
            f"the {noun} {which} is repeated; pass --duplicates rename to number the repeats, or "
            "--duplicates first to leave them out"
        )
    if rule == "first":
        note = f"Left out {repeats.sum():,} for a repeated {noun} (--duplicates first): {which}."
        return _renamed(names, repeats), ~repeats, [note]
    note = f"Numbered the repeats of the {noun} {which}; --duplicates first leaves them out."
    return _renamed(names, repeats), np.ones(len(names), bool), [note]


def _renamed(names: pd.Index, repeats: Array) -> pd.Index:
    renamed, taken = names.to_numpy(object, copy=True), set(names)
    counts: dict[str, int] = {}
    for place in np.flatnonzero(repeats):
        name = new = renamed[place]
        while new in taken:
            counts[name] = counts.get(name, 1) + 1
            new = f"{name} ({counts[name]})"
        taken.add(new)
        renamed[place] = new
    return pd.Index(renamed, name=names.name)
