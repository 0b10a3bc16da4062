"""The whole ``analyze`` process: its start-up on a small table, and its effort on large ones.

python benchmarks/analyze.py
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import duration, measure, power_law, print_header, print_row

import eigenlens as el

WINE = Path(__file__).parent.parent / "examples" / "wine.csv"
ROUNDS = 5


def start_up(folder):
    commands = {
        "import pandas, sklearn.decomposition": ["-c", "import pandas, sklearn.decomposition"],
        "eigenlens analyze wine.csv": ["-m", "eigenlens", "analyze", WINE, "--out", folder],
        "eigenlens --help": ["-m", "eigenlens", "--help"],
    }
    best = dict.fromkeys(commands, np.inf)
    for _ in range(ROUNDS):
        for name, arguments in commands.items():
            start = time.perf_counter()
            subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
            best[name] = min(best[name], time.perf_counter() - start)
    print_header("Process", "Time", "Over the import")
    for name, seconds in best.items():
        print_row([name, duration(seconds), f"{seconds / next(iter(best.values())):.2f}x"])


def large_tables(folder):
    print_header("el.analyze and all its files", "Time", "Memory", "Page", "Error")
    for rows, columns in ((1_000_000, 50), (500, 50_000)):
        X = power_law(rows, columns, decay=1)
        for quick in (False, True):

            def run(X=X, quick=quick):
                analysis = el.analyze(X, quick=quick)
                analysis.write(folder)
                return analysis.model

            found = measure(run, 0)
            scores = (X - X.mean(axis=0)) @ (found.result.components_[0] / X.std(axis=0, ddof=1))
            error = abs(found.result.explained_variance_[0] / scores.var(ddof=1) - 1)
            page = Path(folder, "report.html").stat().st_size / 1e6
            name = f"{rows:,} x {columns:,}{', quick' * quick}"
            cells = duration(found.seconds), f"{found.megabytes:.0f} MB", f"{page:.1f} MB"
            print_row([name, *cells, f"{error:.0e}"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        start_up(scratch)
        large_tables(scratch)
