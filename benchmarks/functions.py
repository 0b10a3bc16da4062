"""Every public function beside its peer, or plain NumPy.

    python benchmarks/functions.py [WORD ...] [--shapes small large 500x18 ...]

WORD keeps the cases whose name holds it. A cell gives our time, peak memory and largest relative
difference from the baseline, then the baseline's time over ours. The cases are in cases/.
The named shapes guided the tuning; give others for an independent check.
"""

import argparse
import tempfile
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np
from cases.shared import CASES, Inputs
from harness import duration, keep_freed_memory, measure, print_header, print_row

SHAPES = {
    "small": (300, 14),
    "large": (30_000, 48),
    "tenfold": (300_000, 48),
    "wide": (120, 50_000),
}
SECONDS = 0.25


def cell(case, inputs):
    if (calls := case(inputs)) is None:
        return "–"
    ours = measure(calls.ours, SECONDS)
    text = f"{duration(ours.seconds)}, {ours.megabytes:.0f} MB"
    if calls.baseline is None:
        return text
    theirs = measure(calls.baseline, SECONDS)
    if calls.alike:
        found, expected = (np.asarray(calls.alike(x.result), float) for x in (ours, theirs))
        text += f", {np.abs(found - expected).max() / np.abs(expected).max():.0e}"
    ratio = calls.times * theirs.seconds / ours.seconds
    shown = f"{ratio:.1f}x" if ratio < 10 else f"{ratio:,.0f}x"
    return f"{text}; {shown if ratio >= 0.95 else f'**{shown}**'}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--shapes", nargs="+", default=list(SHAPES))
    arguments = parser.parse_args()
    for module in ("linear", "estimators", "studies", "comparing", "outputs"):
        import_module(f"cases.{module}")
    keep_freed_memory()
    warnings.simplefilter("ignore")
    shapes = [SHAPES.get(x) or tuple(map(int, x.split("x"))) for x in arguments.shapes]
    print_header("Call", "Baseline", *(f"{rows:,} x {columns:,}" for rows, columns in shapes))
    with tempfile.TemporaryDirectory() as folder:
        inputs = [Inputs(shape, Path(folder)) for shape in shapes]
        for (name, baseline), case in CASES.items():
            if any(word in name for word in arguments.words):
                print_row([name, baseline, *(cell(case, each) for each in inputs)])


if __name__ == "__main__":
    main()
