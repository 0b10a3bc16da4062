"""Time, peak memory and error of ``PCA.fit`` beside its peers.

python benchmarks/fit.py [--set main|other] [--peers none|default|all] [--only TEXT] [--each]
"""

import argparse
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from harness import duration, geometric_mean, measure, power_law, print_header, print_row
from scipy import sparse
from sklearn import decomposition
from sklearn.preprocessing import StandardScaler

import eigenlens as el

TOLERANCE = {"f8": 1e-8, "f4": 1e-4}
# A peer setting that needs more operations than this takes minutes, and cannot be the fastest.
HOPELESS = 3e10
# A run that takes longer than this averages over the machine's drift by itself.
QUICK_SECONDS = 2


@dataclass(frozen=True)
class Case:
    rows: int
    columns: int
    k: int | float | None
    dtype: str = "f8"
    standardize: bool = False
    density: float | None = None
    decay: float = 0.5

    def __str__(self):
        k = "all" if self.k is None else f"{self.k:.0%}" if self.k < 1 else self.k
        extras = [
            "float32" * (self.dtype == "f4"),
            "standardised" * self.standardize,
            f"sparse {self.density:.1%}" if self.density else "",
            "flat" * (self.decay == 0),
        ]
        return ", ".join([f"{self.rows:,} x {self.columns:,}", f"k = {k}", *filter(None, extras)])


SETS = {
    "main": [
        Case(150, 4, 2),
        Case(1_000, 50, 5),
        Case(5_000_000, 10, 3),
        Case(1_000_000, 100, 10),
        Case(1_000_000, 100, 10, standardize=True),
        Case(70_000, 784, 50, "f4"),
        Case(100_000, 1_536, 256, "f4"),
        Case(5_000, 5_000, 20),
        Case(20_000, 2_000, 50, "f4"),
        Case(500, 50_000, 10),
        Case(500, 50_000, None),
        Case(5_000, 1_000, None),
        Case(8_000, 2_000, 0.9),
        Case(50_000, 2_000, 50, "f4", density=0.065),
    ],
    "other": [
        Case(60, 300, 5),
        Case(20_000, 30, None),
        Case(300_000, 256, 32, "f4"),
        Case(3_000, 600, 100),
        Case(2_000, 20_000, 30, "f4"),
        Case(10_000, 6_000, 5, "f4"),
        Case(12_000, 3_000, 10),
        Case(200_000, 3_000, 20, density=0.005),
        Case(4_000, 3_000, 20, decay=0),
        Case(30_000, 1_000, 10, "f4", decay=0),
    ],
}


def make_data(case):
    if case.decay == 0:
        shape = (case.rows, case.columns)
        return np.random.default_rng(0).standard_normal(shape, case.dtype) + 0.5
    if case.density is None:
        return power_law(case.rows, case.columns, case.dtype)
    # The largest cells of power-law data, so that the columns stay correlated.
    data = power_law(case.rows, case.columns, "f4")
    data -= data.mean(axis=0)
    data[data < np.quantile(data[:2000], 1 - case.density)] = 0
    return sparse.csr_array(data).astype(case.dtype)


def true_variances(data, case):
    """From the explicitly centred float64 data; these spectra are tame enough to square."""
    wide = case.rows < case.columns
    mean = np.asarray(data.astype("f8").mean(axis=0))
    gram = 0
    for start in range(0, case.rows, 10_000):
        part = data[start : start + 10_000]
        part = (part.toarray() if sparse.issparse(part) else part) - mean
        gram = gram + (part @ part.T if wide else part.T @ part)
    if case.standardize:
        scale = np.sqrt(np.diag(gram) / (case.rows - 1))
        gram = gram / np.outer(scale, scale)
    return np.linalg.eigvalsh(gram)[::-1] / (case.rows - 1)


def peers(case, count, everyone):
    """Each peer setting as a function from data to variances."""

    def estimator(kind, **settings):
        return lambda X: kind(case.k, **settings).fit(X).explained_variance_

    found = {"scikit-learn": estimator(decomposition.PCA, random_state=0)}
    if not everyone:
        return found
    short, long = sorted((case.rows, case.columns))
    few = isinstance(case.k, int) and case.k < short / 2
    solvers = ["covariance_eigh"] * (case.columns**3 < HOPELESS) + ["arpack"] * few
    solvers += ["full"] * (short**2 * long < HOPELESS and not case.density)
    for solver in solvers:
        found[f"scikit-learn {solver}"] = estimator(decomposition.PCA, svd_solver=solver)
    if case.density:
        return found
    for steps in (7, 12, 20) if few and short > 500 else ():
        settings = {"svd_solver": "randomized", "iterated_power": steps, "random_state": 0}
        found[f"scikit-learn randomized {steps}"] = estimator(
            decomposition.PCA, n_oversamples=case.k, **settings
        )
    with suppress(ImportError):
        from sklearnex.decomposition import PCA

        if case.columns <= 5000 or few:  # Otherwise it runs out of memory on wide data.
            found["intelex"] = estimator(PCA)
        if case.columns <= 5000:
            found["intelex covariance_eigh"] = estimator(PCA, svd_solver="covariance_eigh")
    with suppress(ImportError):
        import faiss

        def with_faiss(X):
            model = faiss.PCAMatrix(case.columns, count)
            model.max_points_per_d = case.rows
            model.train(np.ascontiguousarray(X, "f4"))
            return faiss.vector_to_array(model.eigenvalues)[:count] / (case.rows - 1)

        if case.dtype == "f4":  # It computes in float32, so it cannot reach 1e-8.
            found["FAISS"] = with_faiss
    with suppress(ImportError):
        import fbpca

        def with_fbpca(steps):
            return lambda X: fbpca.pca(X, count, n_iter=steps, l=2 * count)[1] ** 2 / (len(X) - 1)

        for steps in (2, 4, 7, 12) if few and short > 500 else ():
            found[f"fbpca {steps}"] = with_fbpca(steps)
    return found


def run(case, level, each):
    data = make_data(case)
    truth = true_variances(data, case)

    def error(variances):
        real = min(len(variances), case.rows - 1)
        return float(np.abs(np.asarray(variances[:real], "f8") / truth[:real] - 1).max())

    def scaled(fit):
        if not case.standardize:
            return lambda: fit(data)
        return lambda: fit(StandardScaler().fit_transform(data)) * (1 - 1 / case.rows)

    def fit_ours():
        return el.PCA(case.k, preprocess="standardize" if case.standardize else "center").fit(data)

    def faster(first, second):
        return replace(first, seconds=min(first.seconds, second.seconds))

    ours = measure(fit_ours)
    model = ours.result
    runs = {}
    if level != "none":
        for name, fit in peers(case, model.n_components_, level == "all").items():
            family = name.rstrip("0123456789")
            accurate = [n for n, r in runs.items() if error(r.result) <= TOLERANCE[case.dtype]]
            if family != name and any(other.startswith(family) for other in accurate):
                continue  # More iterations of an accurate setting only take longer.
            runs[name] = measure(scaled(fit))
            if each:
                print(f"    {name}: {duration(runs[name].seconds)}, {error(runs[name].result):.0e}")
    if runs:  # Machines drift, so time ours on both sides of the peers, and the default likewise.
        ours = faster(ours, measure(fit_ours))
        default = scaled(peers(case, model.n_components_, False)["scikit-learn"])
        if runs["scikit-learn"].seconds < QUICK_SECONDS:
            runs["scikit-learn"] = faster(runs["scikit-learn"], measure(default))
    accurate = [name for name in runs if error(runs[name].result) <= TOLERANCE[case.dtype]]
    best = min(accurate, key=lambda name: runs[name].seconds, default=None)

    def cell(found, variances):
        return f"{duration(found.seconds)}, {found.megabytes:.0f} MB, {error(variances):.0e}"

    cells, ratios = [case, model.solver_, cell(ours, model.explained_variance_)], []
    for name in ("scikit-learn", best):
        ratio = runs[name].seconds / ours.seconds if name in runs else np.nan
        label = f"{name}: " if ratios else ""
        cells += [label + cell(runs[name], runs[name].result) if name in runs else "-"]
        cells += [f"{ratio:.2f}x" if name in runs else "-"]
        ratios.append(ratio)
    print_row(cells)
    return ratios


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=SETS, default="main")
    parser.add_argument("--peers", choices=["none", "default", "all"], default="all")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the cases' names")
    parser.add_argument("--each", action="store_true", help="print every peer setting")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print_header(
        "Data",
        "Solver",
        "eigenlens",
        "scikit-learn default",
        "Ratio",
        "Best accurate peer",
        "Ratio",
    )
    cases = [case for case in SETS[options.set] if any(x in str(case) for x in options.only)]
    ratios = np.array([run(case, options.peers, options.each) for case in cases])
    default, best = (geometric_mean(column[~np.isnan(column)]) for column in ratios.T)
    print_row(["Geometric mean", "", "", "", f"{default:.2f}x", "", f"{best:.2f}x"])


if __name__ == "__main__":
    main()
