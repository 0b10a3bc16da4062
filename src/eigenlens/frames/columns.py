"""Matching columns by name: one rule and one message, wherever two sets of columns meet."""

from collections import Counter
from collections.abc import Sequence

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Data
from eigenlens.core.wording import counted, listed
from eigenlens.frames.kinds import take_columns

# A message lists this many of the absent columns.
_MOST_ABSENT = 10


def match_columns(
    frame: Data,
    given: Sequence[str],
    wanted: Sequence[str],
    holder: str = "the data",
    wanted_by: str = "that the model was fitted on",
) -> Data:
    """The frame's columns named ``wanted``, in that order. Others are left out."""
    if given == wanted:
        return frame
    return take_columns(frame, column_positions(given, wanted, holder, wanted_by))


def column_positions(
    given: Sequence[str], wanted: Sequence[str], holder: str, wanted_by: str
) -> list[int]:
    """Where each of ``wanted`` is among ``given``. The other arguments word a refusal."""
    counts, needed = Counter(given), Counter(wanted)
    if absent := [name for name in wanted if name not in counts]:
        raise absent_columns(absent, given, holder, wanted_by)
    if repeated := [name for name in needed if counts[name] > 1 or needed[name] > 1]:
        raise InputError(
            f"columns cannot be matched by name, because {listed(repeated)} is repeated; "
            "give each column its own name"
        )
    positions = {name: position for position, name in enumerate(given)}
    return [positions[name] for name in wanted]


def absent_columns(
    absent: Sequence[str],
    given: Sequence[str],
    holder: str,
    wanted_by: str = "that the model was fitted on",
    advice: str | None = None,
) -> InputError:
    """The error for columns that ``holder`` lacks."""
    folded = {name.casefold(): name for name in given}
    if near := [folded[name.casefold()] for name in absent if name.casefold() in folded]:
        advice = advice or f"it has {listed(near)}, in another letter case. Rename them"
    return InputError(
        f"{holder} lacks {counted(len(absent), 'column')} {wanted_by}: "
        f"{listed(absent, _MOST_ABSENT)}; {advice or f'it has {listed(given)}. Add or rename them'}"
    )
