"""Time, peak memory and error of ``CovarianceAligner`` beside skada's CORAL, and of the gap.

python benchmarks/adapt.py [--peers none|default] [--only TEXT] [--gap]

Each contender is fitted on both domains and maps the source. The error is the Frobenius distance
between the mapped rows' covariance and the true target covariance, relative to the latter.
"""

import argparse
from importlib.util import find_spec

import numpy as np
from harness import duration, measure, print_header, print_row

import eigenlens as el

# Source rows, target rows, columns, type.
CASES = [
    (100_000, 5_000, 512, "f8"),
    (100_000, 5_000, 512, "f4"),
    (2_000, 200, 4_096, "f8"),
    (2_000, 200, 4_096, "f4"),
]
SIGNAL_RANK, NOISE = 256, 0.02


def domain(rows, columns, dtype, seed):
    """Rows with variances 1/j along random directions plus noise, and their true covariance."""
    random = np.random.default_rng(seed)
    directions = np.linalg.qr(random.standard_normal((columns, SIGNAL_RANK)))[0].T
    loadings = directions / np.sqrt(np.arange(1, SIGNAL_RANK + 1))[:, None]
    data = random.standard_normal((rows, SIGNAL_RANK), dtype) @ loadings.astype(dtype)
    data += NOISE * random.standard_normal(data.shape, dtype)
    data += random.uniform(0, 1, columns).astype(dtype)
    return data, loadings.T @ loadings + NOISE**2 * np.eye(columns)


def contenders(source, target, peers):
    yield "eigenlens", lambda: el.CovarianceAligner().fit_transform(source, target=target)
    if peers != "none" and find_spec("skada"):
        from skada import CORALAdapter

        # Stacking is left out of skada's time. Its result also holds the centred target rows.
        both = np.vstack([source, target])
        labels = np.repeat([1, -1], [len(source), len(target)])
        yield "skada", lambda: CORALAdapter().fit_transform(both, sample_domain=labels)


def error(rows, truth):
    centred = rows - rows.mean(axis=0, dtype=float).astype(rows.dtype)
    return np.linalg.norm(centred.T @ centred / (len(rows) - 1) - truth) / np.linalg.norm(truth)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", choices=["none", "default"], default="default")
    parser.add_argument("--only", default="", help="run the cases whose name holds this text")
    parser.add_argument("--gap", action="store_true", help="also time domain_gap")
    options = parser.parse_args()
    # A slow call is timed only once, so imports and thread pools must be paid for beforehand.
    small = domain(600, SIGNAL_RANK, "f8", 0)[0]
    for _, call in contenders(small, small, options.peers):
        call()
    print_header("Case", "Method", "Time", "Peak MB", "Error", "Time / ours")
    for source_rows, target_rows, columns, dtype in CASES:
        name = f"{source_rows:,} and {target_rows:,} x {columns:,}, {np.dtype(dtype)}"
        if options.only not in name:
            continue
        source, _ = domain(source_rows, columns, dtype, 0)
        target, truth = domain(target_rows, columns, dtype, 1)
        ours = None
        for method, call in contenders(source, target, options.peers):
            found = measure(call)
            ours = ours or found.seconds
            distance = error(found.result[:source_rows], truth)
            cost = duration(found.seconds), f"{found.megabytes:,.0f}"
            print_row([name, method, *cost, f"{distance:.3f}", f"{found.seconds / ours:.1f}"])
        if dtype == "f8" and options.gap:
            found = measure(lambda s=source, t=target: el.domain_gap(s, t, 10))
            print_row(
                [name, "domain_gap", duration(found.seconds), f"{found.megabytes:,.0f}", "", ""]
            )


if __name__ == "__main__":
    main()
