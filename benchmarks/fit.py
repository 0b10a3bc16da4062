"""Time, peak memory and error of ``PCA.fit`` beside its peers.

    python benchmarks/fit.py [--set SET...] [--peers none|default|all] [--only TEXT...] [--each]
    python benchmarks/fit.py --peak

The sets ``tuning`` and ``held-out`` are the real matrices of matrices.py; the others are
simulated.
"""

import argparse
import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np
from harness import duration, geometric_mean, measure, power_law, print_header, print_row
from matrices import HELD_OUT, TUNING, Case, rice_patches
from scipy import sparse
from sklearn import decomposition
from sklearn.preprocessing import StandardScaler

import eigenlens as el

# By the size of the data's floats: the promised tolerance, and the least variance that it covers.
PROMISES = {8: (1e-8, 1e-14), 4: (1e-4, 1e-5)}
# A peer setting that needs more operations than this takes many seconds, and cannot be the fastest.
HOPELESS = 1e10
# A run that takes longer than this averages over the machine's drift by itself.
QUICK_SECONDS = 1
REPEAT_SECONDS = 0.2


def simulated(rows, columns, k, dtype="f8", standardize=False, density=None, flat=False):
    def make():
        if flat:
            return np.random.default_rng(0).standard_normal((rows, columns), dtype) + 0.5
        if density is None:
            return power_law(rows, columns, dtype)
        # The largest cells of power-law data, so that the columns stay correlated.
        data = power_law(rows, columns, "f4")
        data -= data.mean(axis=0)
        data[data < np.quantile(data[:2000], 1 - density)] = 0
        return sparse.csr_array(data).astype(dtype)

    return Case("Noise" if flat else "Power law", make, k, standardize)


SETS = {
    "tuning": TUNING,
    "held-out": HELD_OUT,
    "main": [
        simulated(150, 4, 2),
        simulated(1_000, 50, 5),
        simulated(5_000_000, 10, 3),
        simulated(1_000_000, 100, 10),
        simulated(1_000_000, 100, 10, standardize=True),
        simulated(70_000, 784, 50, "f4"),
        simulated(100_000, 1_536, 256, "f4"),
        simulated(5_000, 5_000, 20),
        simulated(20_000, 2_000, 50, "f4"),
        simulated(500, 50_000, 10),
        simulated(500, 50_000, None),
        simulated(5_000, 1_000, None),
        simulated(8_000, 2_000, 0.9),
        simulated(50_000, 2_000, 50, "f4", density=0.065),
    ],
    "other": [
        simulated(60, 300, 5),
        simulated(20_000, 30, None),
        simulated(3_000, 600, 100),
        simulated(2_000, 20_000, 30, "f4"),
        simulated(10_000, 6_000, 5, "f4"),
        simulated(200_000, 3_000, 20, density=0.005),
        simulated(4_000, 3_000, 20, flat=True),
        simulated(30_000, 1_000, 10, "f4", flat=True),
    ],
}


def described(case, data):
    k = "all" if case.k is None else f"{case.k:.0%}" if case.k < 1 else case.k
    kind = "sparse " * sparse.issparse(data) + str(getattr(data, "dtype", "frame"))
    parts = [case.name, f"{data.shape[0]:,} x {data.shape[1]:,}", kind, f"k = {k}"]
    return ", ".join(parts + ["standardised"] * case.standardize)


def true_variances(data, case):
    """From the explicitly centred float64 data; these spectra are tame enough to square."""
    rows, columns = data.shape
    if sparse.issparse(data):
        exact = decomposition.PCA(case.k, svd_solver="arpack", random_state=0)
        return exact.fit(data.astype("f8")).explained_variance_
    data = np.asarray(data)
    mean = data.mean(axis=0, dtype="f8")
    scale = data.std(axis=0, dtype="f8", ddof=1) if case.standardize else 1
    gram = 0
    for start in range(0, rows, 10_000):
        part = (data[start : start + 10_000] - mean) / scale
        gram = gram + (part @ part.T if rows < columns else part.T @ part)
    return np.linalg.eigvalsh(gram)[::-1] / (rows - 1)


def peers(case, data, count, everyone):
    """Each peer setting as a function from data to variances."""

    def estimator(kind, **settings):
        return lambda X: kind(case.k, **settings).fit(X).explained_variance_

    found = {"scikit-learn": estimator(decomposition.PCA, random_state=0)}
    if not everyone:
        return found
    rows, columns = data.shape
    short, long = sorted(data.shape)
    # On very tall data, an iteration takes many times as long as forming the covariance.
    tall = rows > 100 * columns and short**2 * long > HOPELESS and not sparse.issparse(data)
    few = isinstance(case.k, int) and case.k < short / 2 and not tall
    solvers = ["covariance_eigh"] * (columns**3 < HOPELESS) + ["arpack"] * few
    solvers += ["full"] * (short**2 * long < HOPELESS and not sparse.issparse(data))
    for solver in solvers:
        found[f"scikit-learn {solver}"] = estimator(decomposition.PCA, svd_solver=solver)
    if columns**3 < HOPELESS and getattr(data, "dtype", None) == "f4":
        widened = found["scikit-learn covariance_eigh"]
        found["scikit-learn in float64"] = lambda X: widened(X.astype("f8"))
    with suppress(ImportError):
        import scanpy

        def with_scanpy(X):
            return scanpy.pp.pca(X, count, return_info=True, dtype=data.dtype)[3]

        if few and sparse.issparse(data):  # On dense data it calls scikit-learn's ARPACK route.
            found["scanpy"] = with_scanpy
    if sparse.issparse(data):
        return found
    for steps in (2, 4, 7, 12, 20) if few and short > 150 else ():
        settings = {"svd_solver": "randomized", "iterated_power": steps, "random_state": 0}
        found[f"scikit-learn randomized {steps}"] = estimator(
            decomposition.PCA, n_oversamples=case.k, **settings
        )
    with suppress(ImportError):
        from sklearnex.decomposition import PCA

        if columns**3 < HOPELESS or few:  # Otherwise it runs out of memory on wide data.
            found["intelex"] = estimator(PCA)
        if columns**3 < HOPELESS:
            found["intelex covariance_eigh"] = estimator(PCA, svd_solver="covariance_eigh")
    with suppress(ImportError):
        import faiss

        def with_faiss(X):
            model = faiss.PCAMatrix(columns, count)
            model.max_points_per_d = rows
            model.train(np.ascontiguousarray(X, "f4"))
            return faiss.vector_to_array(model.eigenvalues)[:count] / (rows - 1)

        if getattr(data, "dtype", None) == "f4":  # It computes in float32, so it cannot reach 1e-8.
            found["FAISS"] = with_faiss
    return found


def run(case, level, each):
    data = case.make()
    truth = true_variances(data, case)
    tolerance, floor = PROMISES[4 if getattr(data, "dtype", None) == "f4" else 8]

    def error(variances):
        real = min(len(variances), data.shape[0] - 1, np.count_nonzero(truth > floor * truth[0]))
        return float(np.abs(np.asarray(variances[:real], "f8") / truth[:real] - 1).max())

    def timed(call):
        return measure(call, REPEAT_SECONDS)

    def scaled(fit):
        if not case.standardize:
            return lambda: fit(data)
        return lambda: fit(StandardScaler().fit_transform(data)) * (1 - 1 / len(data))

    def fit_ours():
        return el.PCA(case.k, preprocess="standardize" if case.standardize else "center").fit(data)

    def faster(first, second):
        return replace(first, seconds=min(first.seconds, second.seconds))

    ours = timed(fit_ours)
    model = ours.result
    runs = {}
    if level != "none":
        for name, fit in peers(case, data, model.n_components_, level == "all").items():
            family = name.rstrip("0123456789")
            accurate = [n for n, r in runs.items() if error(r.result) <= tolerance]
            if family != name and any(other.startswith(family) for other in accurate):
                continue  # More iterations of an accurate setting only take longer.
            runs[name] = timed(scaled(fit))
            if each:
                print(f"    {name}: {duration(runs[name].seconds)}, {error(runs[name].result):.0e}")
    if runs:  # Machines drift, so time ours on both sides of the peers, and the default likewise.
        ours = faster(ours, timed(fit_ours))
        default = scaled(peers(case, data, model.n_components_, False)["scikit-learn"])
        if runs["scikit-learn"].seconds < QUICK_SECONDS:
            runs["scikit-learn"] = faster(runs["scikit-learn"], timed(default))
    accurate = [name for name in runs if error(runs[name].result) <= tolerance]
    best = min(accurate, key=lambda name: runs[name].seconds, default=None)

    def cell(found, variances):
        return f"{duration(found.seconds)}, {found.megabytes:.0f} MB, {error(variances):.0e}"

    cells, ratios = (
        [described(case, data), model.solver_, cell(ours, model.explained_variance_)],
        [],
    )
    for name in ("scikit-learn", best):
        ratio = runs[name].seconds / ours.seconds if name in runs else np.nan
        label = f"{name}: " if ratios else ""
        cells += [label + cell(runs[name], runs[name].result) if name in runs else "-"]
        cells += [f"{ratio:.2f}x" if name in runs else "-"]
        ratios.append(ratio)
    print_row(cells)
    return ratios


def share_of_peak():
    """The rate of a tall fit, counting only its covariance product, over BLAS's best."""
    print_header("Data", "GFLOP/s", "Of a square product", "Share")
    for dtype in ("f8", "f4"):
        square, data = np.ones((2500, 2500), dtype), rice_patches(dtype)
        peak = 2 * len(square) ** 3 / measure(lambda x=square: x @ x, 1).seconds / 1e9
        seconds = measure(lambda x=data: el.PCA(10, svd_solver="covariance").fit(x), 1).seconds
        rate = data.size * data.shape[1] / seconds / 1e9
        print_row([f"Patches, {data.dtype}", f"{rate:.0f}", f"{peak:.0f}", f"{rate / peak:.0%}"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=SETS, nargs="+", default=["tuning", "held-out"])
    parser.add_argument("--peers", choices=["none", "default", "all"], default="all")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the cases' names")
    parser.add_argument("--each", action="store_true", help="print every peer setting")
    parser.add_argument("--peak", action="store_true", help="give the share of BLAS's peak instead")
    options = parser.parse_args()
    if options.peak:
        share_of_peak()
        return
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
    cases = [case for name in options.set for case in SETS[name]]
    cases = [case for case in cases if any(x in f"{case.name} {case.k}" for x in options.only)]
    ratios = np.array([run(case, options.peers, options.each) for case in cases])
    default, best = (geometric_mean(column[~np.isnan(column)]) for column in ratios.T)
    print_row(["Geometric mean", "", "", "", f"{default:.2f}x", "", f"{best:.2f}x"])


if __name__ == "__main__":
    main()
