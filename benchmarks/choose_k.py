"""How often each rule finds a planted k, and the speed of parallel analysis.

python benchmarks/choose_k.py [accuracy] [speed] [large]
"""

import sys
from collections import defaultdict

import numpy as np
from harness import duration, measure, print_header, print_row
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import eigenlens as el

SEEDS = 20
# Rows, columns, ratio of the largest to the smallest noise deviation, boost of the first
# component's variance, and share of missing cells. Pure noise has no component.
PROBLEMS = {
    "tall": (1000, 30, 1, 1, 0),
    "few columns": (200, 12, 1, 1, 0),
    "wide": (60, 400, 1, 1, 0),
    "unequal noise": (1000, 30, 6, 1, 0),
    "unequal noise, wide": (60, 400, 6, 1, 0),
    "one dominant": (500, 40, 1, 1000, 0),
    "15% missing": (300, 20, 1, 1, 0.15),
    "pure noise": (300, 40, 1, 0, 0),
    "pure unequal noise": (300, 40, 6, 0, 0),
}


def planted(rows, columns, unequal, boost, missing, seed):
    """A table whose 2 to 6 components have 3 to 12 times the top variance of its noise."""
    random = np.random.default_rng(seed)
    k = int(random.integers(2, min(7, columns // 3 + 1))) if boost else 0
    deviations = unequal ** random.uniform(-0.5, 0.5, columns)
    noise = random.standard_normal((rows, columns)) * deviations
    top = np.linalg.norm(noise, 2) ** 2 / rows if min(rows, columns) < 500 else 4.0
    variances = top * random.uniform(3, 12, k)
    variances[:1] *= boost
    directions = np.linalg.qr(random.standard_normal((columns, k)))[0].T
    X = noise + (random.standard_normal((rows, k)) * np.sqrt(variances)) @ directions
    X[random.random(X.shape) < missing] = np.nan
    return X, k


def accuracy():
    """The share of seeds on which each rule is exactly right."""
    for preprocess in ("center", "standardize"):
        for number, (name, problem) in enumerate(PROBLEMS.items()):
            right = defaultdict(int)
            for seed in range(SEEDS):
                X, k = planted(*problem, [number, seed])
                choice = el.choose_k(X, preprocess)
                quick = el.choose_k(X, preprocess, quick=True)
                answers = {"**k**": choice.k, "quick": quick.k, "k_predictive": choice.k_predictive}
                for method, answer in (answers | dict(choice.by_method)).items():
                    right[method] += answer == k
            if number == 0:
                print_header(preprocess, *right)
            print_row([name, *(f"{count / SEEDS:.0%}" for count in right.values())])


def pipeline_loop(X, permutations):
    """Parallel analysis as a scikit-learn user would write it."""
    random = np.random.default_rng(0)

    def variances(table):
        return make_pipeline(StandardScaler(), PCA()).fit(table)[-1].explained_variance_

    null = [variances(random.permuted(X, axis=0)) for _ in range(permutations)]
    return int(np.argmin(variances(X) > np.quantile(null, 0.95, axis=0)))


def speed():
    """The whole of choose_k, with all its other rules, against the loop alone."""
    print_header("table", "permutations", "choose_k", "MB", "k", "loop", "MB", "k", "ratio")
    for rows, columns in ((75, 285), (100_000, 50)):
        X, k = planted(rows, columns, 1, 1, 0, 0)
        ours = measure(lambda X=X: el.choose_k(X, "standardize", n_permutations=100).k)
        theirs = measure(lambda X=X: pipeline_loop(X, 100))
        cells = [(duration(x.seconds), f"{x.megabytes:.0f}", x.result) for x in (ours, theirs)]
        ratio = f"{theirs.seconds / ours.seconds:.1f}x"
        print_row([f"{rows:,} x {columns}, k = {k}", 100, *cells[0], *cells[1], ratio])


def clustered_counts(rows, columns, groups):
    """Sparse counts in which each group of rows favours columns of its own: k = groups − 1."""
    random = np.random.default_rng(0)
    row = np.repeat(np.arange(rows), 100)
    column = random.integers(columns, size=len(row))
    own = random.random(len(row)) < 0.3
    column[own] = row[own] % groups * 200 + random.integers(200, size=own.sum())
    return sparse.csr_array((np.ones(len(row)), (row, column)), (rows, columns)), groups - 1


def large():
    """The effort stays bounded."""
    print_header("table", "planted", "full", "MB", "k", "quick", "MB", "k")
    for name, make in {
        "178 x 13": lambda: planted(178, 13, 1, 1, 0, 0),
        "1,000,000 x 50": lambda: planted(1_000_000, 50, 1, 1, 0, 0),
        "1,000,000 x 50, 10% missing": lambda: planted(1_000_000, 50, 1, 1, 0.1, 0),
        "200 x 50,000": lambda: planted(200, 50_000, 1, 1, 0, 0),
        "100,000 x 20,000, sparse": lambda: clustered_counts(100_000, 20_000, 6),
    }.items():
        X, k = make()
        cells = [name, k]
        for quick in (False, True):
            run = measure(lambda X=X, quick=quick: el.choose_k(X, quick=quick).k, 0.1)
            cells += [duration(run.seconds), f"{run.megabytes:.0f}", run.result]
        print_row(cells)


if __name__ == "__main__":
    for part in (accuracy, speed, large):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
