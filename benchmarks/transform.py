"""Time, peak memory and error of applying a fitted PCA, beside scikit-learn.

    python benchmarks/transform.py [simulated] [tuning] [held_out]

The last two are the real matrices of matrices.py.
"""

import sys
from functools import partial

import numpy as np
from harness import duration, measure, power_law, print_header, print_row
from matrices import HELD_OUT, TUNING
from scipy import sparse
from sklearn import decomposition

import eigenlens as el

CASES = [(1_000_000, 100, 10, "f8"), (70_000, 784, 50, "f4"), (2_000, 20_000, 20, "f8")]
CHECKED_ROWS = 200


def compare(name, ours, theirs, truth):
    cells, times = [name], []
    for call in (ours, theirs):
        found = measure(call, 0.2)
        error = (
            np.abs(np.abs(found.result[: len(truth)]) - np.abs(truth)).max() / np.abs(truth).max()
        )
        cells.append(f"{duration(found.seconds)}, {found.megabytes:.0f} MB, {error:.0e}")
        times.append(found.seconds)
    print_row([*cells, f"{times[1] / times[0]:.1f}x"])


def run(rows, columns, k, dtype):
    X = power_law(rows, columns, dtype)
    ours, theirs = el.PCA(k).fit(X), decomposition.PCA(k).fit(X[: 2 * k])
    # Both apply the same model, so that the errors are those of applying it.
    theirs.components_, theirs.mean_ = ours.components_, ours.mean_.astype(dtype)
    centred = X[:CHECKED_ROWS] - ours.mean_
    scores = centred @ ours.components_.T
    errors = np.square(centred - scores @ ours.components_).sum(axis=1)
    name, row = f"{rows:,} x {columns:,}, k = {k}{', float32' * (dtype == 'f4')}", X[:1]

    def idiom():
        return np.square(X - theirs.inverse_transform(theirs.transform(X))).sum(axis=1)

    compare(f"transform {name}", lambda: ours.transform(X), lambda: theirs.transform(X), scores)
    compare("  one row", lambda: ours.transform(row), lambda: theirs.transform(row), scores[:1])
    compare("  reconstruction_error", lambda: ours.reconstruction_error(X), idiom, errors)


def real(case):
    X = case.make()
    ours, theirs = el.PCA(case.k), decomposition.PCA(case.k, random_state=0)
    head = X[:CHECKED_ROWS].toarray() if sparse.issparse(X) else np.asarray(X)[:CHECKED_ROWS]
    scores = (head - ours.fit(X).mean_) @ ours.components_.T
    name = f"{case.name}, k = {ours.n_components_}"
    compare(f"fit_transform {name}", *(partial(x.fit_transform, X) for x in (ours, theirs)), scores)
    compare("  transform", *(partial(x.transform, X) for x in (ours, theirs)), scores)


if __name__ == "__main__":
    print_header("Call", "eigenlens", "scikit-learn", "Ratio")
    parts = {"simulated": CASES, "tuning": TUNING, "held_out": HELD_OUT}
    for part in sys.argv[1:] or parts:
        for case in parts[part]:
            run(*case) if part == "simulated" else real(case)
