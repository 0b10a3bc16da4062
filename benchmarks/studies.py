"""The studies: speed beside a loop over scikit-learn pipelines, and error rates by simulation.

    python benchmarks/studies.py [speed] [large] [intervals] [rates]

Without arguments, all four run.
"""

import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
from harness import duration, measure, print_header, print_row
from scipy.signal import lfilter
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import eigenlens as el

K = 3
# An IQR of a Gaussian column, in standard deviations.
GAUSSIAN_IQR = 1.349


@dataclass(frozen=True)
class Problem:
    """Three planted variances over noise of variance about 1."""

    name: str
    rows: int
    columns: int
    variances: tuple[float, ...]
    preprocess: str = "center"
    unequal: float = 0.0
    tails: int | None = None
    missing: float = 0.0
    repeats: int = 1
    trials: int = 200

    def population(self):
        random = np.random.default_rng(0)
        axes = np.linalg.qr(random.standard_normal((self.columns, K)))[0].T
        noise = np.exp(self.unequal * random.standard_normal(self.columns))
        return axes * np.sqrt(np.subtract(self.variances, 1))[:, None], noise

    def truth(self):
        """The preprocessed population's variances and loadings."""
        weights, noise = self.population()
        covariance = weights.T @ weights + np.diag(noise**2)
        if self.preprocess != "center":
            scale = np.sqrt(covariance.diagonal()) * GAUSSIAN_IQR ** (self.preprocess == "iqr")
            covariance /= np.outer(scale, scale)
        variances, axes = np.linalg.eigh(covariance)
        return variances[::-1][:K], (axes * np.sqrt(variances)).T[::-1][:K]

    def draw(self, random):
        weights, noise = self.population()
        shape = (self.rows, K)
        latent = random.normal(size=shape)
        if self.tails:
            latent = random.standard_t(self.tails, shape) * np.sqrt(1 - 2 / self.tails)
        X = latent @ weights + noise * random.standard_normal((self.rows, self.columns))
        if self.missing:
            X[random.random(X.shape) < self.missing] = np.nan
        return X.repeat(self.repeats, axis=0)


WIDE, TALL = (75, 285, (100, 35, 12)), (200, 12, (25, 10, 4))
PROBLEMS = [
    Problem("75 x 285", *WIDE),
    Problem("75 x 285", *WIDE, "standardize"),
    Problem("75 x 285", *WIDE, "iqr"),
    Problem("75 x 285, unequal noise", 75, 285, (200, 70, 22), unequal=0.25),
    Problem("75 x 285, each row 3 times, by group", *WIDE, repeats=3),
    Problem("75 x 285, 20% missing", *WIDE, missing=0.2),
    Problem("200 x 12", *TALL),
    Problem("200 x 12", *TALL, "standardize"),
    Problem("200 x 12, t(6) tails", *TALL, tails=6),
    Problem("200 x 12, t(3) tails, 1,000 tables", *TALL, tails=3, trials=1000),
    Problem("200 x 12, 20% missing", *TALL, missing=0.2),
    Problem("75 x 285, PC2 = PC3", 75, 285, (60, 15, 15)),
    Problem("200 x 12, PC2 = PC3", 200, 12, (25, 6, 6)),
]


def pipeline_loop(X, preprocess, resamples):
    """What a user would write: the components of each resample."""
    random = np.random.default_rng(0)
    found = []
    for _ in range(resamples):
        steps = [StandardScaler()] if preprocess == "standardize" else []
        rows = random.integers(len(X), size=len(X))
        found.append(make_pipeline(*steps, PCA(K)).fit(X[rows])[-1].components_)
    return found


def speed():
    print_header(
        "stability", "resamples", "eigenlens", "MB", "angle", "scikit-learn", "MB", "angle", "ratio"
    )
    for rows, columns, resamples in ((75, 285, 200), (100_000, 50, 60)):
        X = Problem("", rows, columns, (100, 35, 12)).draw(np.random.default_rng(0))
        for preprocess in ("center", "standardize"):
            compare_speed(X, preprocess, resamples)


def compare_speed(X, preprocess, resamples):
    ours = measure(lambda: el.stability(X, K, preprocess, n_resamples=resamples), 0.5)
    peers = []
    for threads in (1, None):  # Threads can slow small fits down; the peer gets its better time.
        with threadpool_limits(threads):
            peers.append(measure(lambda: pipeline_loop(X, preprocess, resamples), 0.25))
    peer = min(peers, key=lambda timing: timing.seconds)
    fitted = el.PCA(K, preprocess=preprocess).fit(X).components_.T
    angle = np.degrees(np.median([el.principal_angles(fitted, x.T)[-1] for x in peer.result]))
    cells = [f"{len(X):,} x {X.shape[1]}, {preprocess}", resamples]
    for timing, degrees in ((ours, ours.result.subspace_angle_deg), (peer, angle)):
        cells += [duration(timing.seconds), f"{timing.megabytes:.0f}", f"{degrees:.2f}°"]
    print_row([*cells, f"{peer.seconds / ours.seconds:.1f}x"])


def large():
    print_header("table", "stability", "associate", "compare_routes", "six_views", "interpret")
    for rows, columns in ((178, 13), (1_000_000, 50), (500, 50_000)):
        variances = tuple(columns * np.array([2, 1, 0.5]))
        timings = time_studies(Problem("", rows, columns, variances).draw(np.random.default_rng(0)))
        cells = [f"{duration(x.seconds)}, {x.megabytes:.0f} MB" for x in timings]
        print_row([f"{rows:,} x {columns:,}", *cells])


def time_studies(X):
    random = np.random.default_rng(1)
    sheet = pd.DataFrame(
        {"group": random.choice(list("abc"), len(X)), "age": random.random(len(X))}
    )
    model = el.PCA(K, preprocess="standardize").fit(X)
    scores = model.transform(X)

    def read():
        found = el.interpret(model, X)
        return found.unusual_rows, found.correlations, found.notes

    calls = [
        lambda: el.stability(X, K, "standardize"),
        lambda: el.associate(scores, sheet),
        lambda: el.compare_routes(X, ["center", "standardize", "pareto"], sheet),
        lambda: el.six_views(model, X),
        read,
    ]
    return [measure(call, 0.1) for call in calls]


def intervals():
    print_header("problem", "recipe", "variances covered", "loadings covered", "called tied")
    for problem in PROBLEMS:
        random, truth = np.random.default_rng(1), problem.truth()
        trials = [one_trial(problem, random, *truth) for _ in range(problem.trials)]
        cells = [" ".join(f"{x:.0%}" for x in shares) for shares in np.mean(trials, axis=0)]
        print_row([problem.name, problem.preprocess, *cells])


def one_trial(problem, random, variances, loadings):
    """For each component: its variance covered, its loadings covered, and a tie below it."""
    groups = np.arange(problem.rows).repeat(problem.repeats)
    found = el.stability(problem.draw(random), K, problem.preprocess, groups=groups)
    estimate, low, high = found.loadings[["estimate", "low", "high"]].to_numpy().T.reshape(3, K, -1)
    loadings = loadings * np.sign(np.vecdot(loadings, estimate))[:, None]
    return (
        (found.variances["low"] <= variances) & (variances <= found.variances["high"]),
        np.mean((low <= loadings) & (loadings <= high), axis=1),
        [(f"PC{j + 1}", f"PC{j + 2}") in found.tied for j in range(K)],
    )


def rates():
    print_header("false finding", "stated rate", "share of tables", "tables")
    random = np.random.default_rng(2)
    checks = {
        "unrelated metadata, Gaussian scores": lambda: unrelated(random, random.normal),
        "unrelated metadata, log-normal scores": lambda: unrelated(random, random.lognormal),
        "confounding among unrelated metadata": lambda: confounded(random),
        "an unusual row, clean 75 x 285": lambda: unusual(random, Problem("", *WIDE)),
        "an unusual row, clean 200 x 12": lambda: unusual(random, Problem("", *TALL)),
        "a clear difference between equally good routes": lambda: routes_differ(random),
        "an association of unrelated AR(0.95) series": lambda: unrelated_series(random),
        "an association on shuffled triplicates": lambda: unrelated_replicates(random),
        "a gap between shuffled triplicates": lambda: gap_of_replicates(random),
    }
    for name, check in checks.items():
        trials = 200 if "routes" in name or "gap" in name else 1000
        print_row([name, "5%", f"{np.mean([check() for _ in range(trials)]):.1%}", trials])


def unrelated_sheet(random, rows=75):
    columns = {
        "group": random.choice(list("abc"), rows),
        "dose": pd.Categorical(random.integers(4, size=rows), ordered=True),
        "age": random.normal(size=rows),
        "marker": random.lognormal(size=rows),
        "rare": random.random(rows) < 0.1,
    }
    return pd.DataFrame(columns, [f"S{number}" for number in range(rows)])


def unrelated(random, draw):
    return (el.associate(draw(size=(75, K)), unrelated_sheet(random))["q_value"] < 0.05).any()


def unrelated_series(random):
    X = lfilter([1], [1, -0.95], random.normal(size=(400, 9)), axis=0)
    return (el.associate(X[:, :8], {"wet": X[:, 8] > 0})["q_value"] < 0.05).any()


def triplicates(random, samples):
    codes = random.permutation(np.repeat(np.arange(samples), 3))
    return random.normal(size=(samples, 8))[codes] + 0.3 * random.normal(
        size=(len(codes), 8)
    ), codes


def unrelated_replicates(random):
    X, codes = triplicates(random, 40)
    arm = random.permutation(list("ab") * 20)[codes]
    return (el.associate(X, {"arm": arm})["q_value"] < 0.05).any()


def gap_of_replicates(random):
    source, target = triplicates(random, 100)[0], triplicates(random, 20)[0]
    return el.domain_gap(source, target, n_permutations=99).p_value <= 0.05


def confounded(random):
    found = el.associate(random.normal(size=75), unrelated_sheet(random)).attrs["confounding"]
    return bool(found.pairs or found.with_id_order)


def unusual(random, problem):
    X = problem.draw(random)
    return len(el.interpret(el.PCA(K).fit(X), X).unusual_rows) > 0


def routes_differ(random):
    """All columns are alike, so scaling them changes nothing in the population."""
    level = random.normal(size=(75, 1))
    X, sheet = level + random.normal(size=(75, 20)), level + random.normal(size=(75, 1))
    return el.compare_routes(X, ["center", "iqr"], sheet).differences["clear"].any()


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, large, intervals, rates)}
    for name in sys.argv[1:] or parts:
        parts[name]()
