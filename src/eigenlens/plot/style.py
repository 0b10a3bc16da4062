"""The colours and symbols that all figures share, and the shortening of long names."""

from collections import Counter
from collections.abc import Iterable
from itertools import takewhile

#: Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#F0E442")
BLUE, ORANGE, GREEN, PINK, SKY, RED = PALETTE[:6]
INK, MUTED, GRID, ZERO = "#1f2933", "#8592a3", "#e9edf2", "#c3ccd8"
SYMBOLS = ("circle", "square", "triangle-up", "diamond", "cross", "triangle-down", "star")
#: The stops of colour scales.
VIRIDIS = (
    *("#440154", "#472d7b", "#3b528b", "#2c728e", "#21918c"),
    *("#28ae80", "#5ec962", "#addc30", "#fde725"),
)
DIVERGING, GREYS = (BLUE, "#ffffff", RED), ("#000000", "#ffffff")
BLUES = ("#ffffff", "#e3edf7", "#c6dbef", "#7db8da", "#08519c")

_LONGEST_NAME = 30


def shortened(names: Iterable[str]) -> list[str]:
    """Long names cut in the middle, or else where they agree, so that they stay distinct."""
    names, half = list(names), _LONGEST_NAME // 2
    alike: dict[str, set[str]] = {}
    for name in names:
        if len(name) > _LONGEST_NAME:
            alike.setdefault(f"{name[: half - 1]}…{name[-half:]}", set()).add(name)
    cut: dict[str, str] = {}
    for short, same in alike.items():
        agreed = len(list(takewhile(lambda x: len(set(x)) == 1, zip(*same, strict=False))))
        start = max(agreed - 4, half // 2)
        own = {x: f"{x[: half // 2]}…{x[start : start + half + 6]}…" for x in same}
        cut |= dict.fromkeys(same, short) if len(same) == 1 else own
    counts = Counter(cut.values())
    return [cut[x] if x in cut and counts[cut[x]] == 1 else x for x in names]
