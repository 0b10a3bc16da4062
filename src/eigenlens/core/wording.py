"""Small pieces of the sentences in errors, notes and findings."""

import os
import re
import shlex
import subprocess
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from typing import Any

#: A message names this many items and counts the rest.
MOST_NAMED = 5
#: A spreadsheet runs text that starts like this as a formula.
FORMULA = r"^\s*[=+\-@]|^[\t\r]"
#: Numbers and bare signs, such as the genotype -/-, can call nothing.
HARMLESS = r"^[+-]?[\d.,]+([eE][+-]?\d+)?%?$|^[+\-/ ]+$"


def component_names(count: int) -> list[str]:
    """``["PC1", "PC2", ...]``."""
    return [f"PC{number}" for number in range(1, count + 1)]


def counted(count: int, noun: str) -> str:
    """``"1 row"``, ``"1,200 rows"``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(rate: float) -> str:
    """``"1%"``, ``"0.025%"``."""
    return f"{100 * rate:.3g}%"


def correlation(value: float) -> str:
    """``"0.62"``, with more digits where two would round to 1."""
    return f"{value:.2f}" if value < 0.995 else f"{value:.4f}"


def quoted(label: object) -> str:
    """A name in quotes, or a position without them."""
    return str(label) if isinstance(label, Integral) else f'"{label}"'


def in_words(parts: Iterable[str]) -> str:
    """``"a, b and c"``."""
    *first, last = parts
    return f"{', '.join(first)} and {last}" if first else last


def listed(labels: Iterable[object], most: int = MOST_NAMED) -> str:
    """``'"a", "b" and 3 more'``."""
    return first_few(list(labels), most, quoted)


def first_few(items: Sequence[Any], most: int = MOST_NAMED, say: Callable[[Any], str] = str) -> str:
    """``"a, b and 3 more"``."""
    shown = ", ".join(map(say, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def shell_word(word: str) -> str:
    """Double quotes where those mean the same to a POSIX shell and to cmd.exe."""
    if re.search(r'["$`!\n]|\\\\|\\$|%.*%', word):
        return subprocess.list2cmdline([word]) if os.name == "nt" else shlex.quote(word)
    return word if re.fullmatch(r"[\w@%+=:,./-]+", word, re.ASCII) else f'"{word}"'
