"""The statistical figures in docs/evidence.md.

python benchmarks/adapt_quality.py [gap|series|shrinkage|new_rows ...]
"""

import sys

import numpy as np
from harness import print_row
from scipy.signal import lfilter
from scipy.stats import ortho_group

import eigenlens as el


def table(*names):
    print()
    print_row(names)
    print_row(["---"] * len(names))


def gaussian(random, rows, columns=20):
    """Variances 1/j."""
    return random.standard_normal((rows, columns)) / np.sqrt(np.arange(1, columns + 1))


def turn(columns, first, second, degrees):
    matrix, angle = np.eye(columns), np.radians(degrees)
    matrix[np.ix_([first, second], [first, second])] = [
        [np.cos(angle), np.sin(angle)],
        [-np.sin(angle), np.cos(angle)],
    ]
    return matrix


def gap():
    def unchanged(rows):
        return rows

    cases = {
        "One Gaussian": (400, 1000, 100, 20, unchanged, unchanged),
        "One log-normal": (400, 200, 30, 10, np.exp, np.exp),
        "One Gaussian, wide": (200, 40, 15, 200, unchanged, unchanged),
        "PC1 shifted by 0.5 SD": (60, 1000, 100, 20, unchanged, lambda x: x + np.eye(20)[0] / 2),
        "PC20 shifted by 0.5 SD": (
            *(60, 1000, 100, 20, unchanged),
            lambda x: x + np.eye(20)[19] / 2 / np.sqrt(20),
        ),
        "PC1 turned 15° towards PC10": (
            *(60, 1000, 100, 20, unchanged),
            lambda x: x @ turn(20, 0, 9, 15),
        ),
    }
    table("Domains", "Rows", "Columns", "Trials", "p < 0.05")
    for name, (trials, n, m, columns, first, second) in cases.items():
        random = np.random.default_rng(0)
        draws = (
            (first(gaussian(random, n, columns)), second(gaussian(random, m, columns)))
            for _ in range(trials)
        )
        found = np.mean([el.domain_gap(*pair, 3).p_value < 0.05 for pair in draws])
        print_row([name, f"{n:,} and {m}", columns, trials, f"{found:.1%}"])


def series():
    table("Correlation of neighbours", "Rows", "Trials", "By rows", "By default")
    for memory, n, m in ((0.5, 500, 500), (0.8, 2000, 200), (0.9, 1000, 500)):
        random, found = np.random.default_rng(0), []
        for _ in range(200):
            pair = [lfilter([1], [1, -memory], gaussian(random, x + 99, 8), 0)[99:] for x in (n, m)]
            found.append([el.domain_gap(*pair, 3, block=x).p_value for x in (1, "auto")])
        rates = (f"{rate:.1%}" for rate in np.mean(np.less(found, 0.05), axis=0))
        print_row([memory, f"{n:,} and {m}", len(found), *rates])


def shrinkage():
    table("Target rows", "Error with shrinkage 0", "Error by default")
    for rows in (15, 50, 200):
        random, errors = np.random.default_rng(0), []
        for _ in range(200):
            basis = np.linalg.qr(random.standard_normal((20, 20)))[0]
            truth = (basis.T / np.arange(1, 21)) @ basis
            source, target = random.standard_normal((2000, 20)), gaussian(random, rows) @ basis
            moved = (
                el.CovarianceAligner(x).fit_transform(source, target=target) for x in (0, "auto")
            )
            errors.append([np.linalg.norm(np.cov(x.T) - truth) for x in moved])
        print_row([rows, *(f"{x:.3f}" for x in np.mean(errors, axis=0))])


def new_rows():
    table("Source rows", "Variance of the fitted rows", "Of new rows")
    for rows in (100, 300, 500, 2000):
        random, found = np.random.default_rng(0), []
        for _ in range(10):
            turned = ortho_group.rvs(400, random_state=random)
            source, new, target = (gaussian(random, n, 400) @ turned for n in (rows, 2000, 100))
            aligner = el.CovarianceAligner().fit(source, target=target)
            found.append([aligner.transform(each).var(axis=0).sum() for each in (source, new)])
        shares = np.mean(found, axis=0) / np.sum(1 / np.arange(1, 401))
        print_row([f"{rows:,}", *(f"{share:.0%}" for share in shares)])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (gap, series, shrinkage, new_rows)}
    for name in sys.argv[1:] or parts:
        parts[name]()
