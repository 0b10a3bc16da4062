"""Time, peak memory and quality of the six variants of PCA beside their peers.

python benchmarks/variants.py [--only NAME ...] [--no-peers] [--seeds N]

Peers that are not installed (pyrpca, tensorly) and the autoencoder without PyTorch are skipped.
"""

import argparse
import warnings
from importlib.util import find_spec

import numpy as np
from harness import duration, measure, print_header, print_row
from sklearn import datasets, decomposition
from sklearn.covariance import MinCovDet

import eigenlens as el


def compare(case, ours, peers, quality):
    """Print a row for us and one for each peer. ``quality`` words a result's error."""
    own = measure(ours)
    print_row(
        [case, "eigenlens", duration(own.seconds), f"{own.megabytes:.0f}", quality(own.result), ""]
    )
    for name, call in peers.items() if ARGUMENTS.peers else ():
        peer = measure(call, repeat_seconds=0.5)
        cells = [duration(peer.seconds), f"{peer.megabytes:.0f}", quality(peer.result)]
        print_row(["", name, *cells, f"{peer.seconds / own.seconds:.1f}x"])


def kernel():
    X = np.random.default_rng(0).standard_normal((5000, 20))
    exact = el.KernelPCA(10, kernel="rbf", tol=1e-24).fit(X).eigenvalues_

    def peer(solver):
        return lambda: decomposition.KernelPCA(10, kernel="rbf", eigen_solver=solver).fit(X)

    compare(
        "kernel: 5,000 x 20, k = 10, RBF",
        lambda: el.KernelPCA(10, kernel="rbf").fit(X),
        {"scikit-learn": peer("auto"), "scikit-learn, ARPACK": peer("arpack")},
        lambda model: f"eigenvalues {np.abs(model.eigenvalues_ / exact - 1).max():.0e}",
    )


def landmarks():
    X = np.random.default_rng(0).standard_normal((1_000_000, 20))
    compare(
        "kernel: 1,000,000 x 20, k = 10, RBF",
        lambda: el.KernelPCA(10, kernel="rbf").fit(X),
        {},
        lambda model: f"eigenvalues {model.variance_error_:.0e} (estimated)",
    )


def robust():
    random = np.random.default_rng(0)
    low = random.standard_normal((2000, 10)) @ random.standard_normal((10, 500))
    X = low + (random.random(low.shape) < 0.05) * random.uniform(-50, 50, low.shape)
    peers = {}
    if find_spec("pyrpca"):
        from pyrpca import rpca_pcp_ialm

        peers["pyrpca"] = lambda: rpca_pcp_ialm(X, 2000**-0.5, verbose=False)[0]
    compare(
        "robust: 2,000 x 500, rank 10, 5% spikes",
        lambda: el.RobustPCA().fit(X).low_rank_,
        peers,
        lambda found: f"L {np.linalg.norm(found - low) / np.linalg.norm(low):.0e}",
    )


def resistant():
    random = np.random.default_rng(0)
    X = random.standard_normal((20_000, 20)) * np.r_[10, 7, 5, np.ones(17)]
    X[:4000, 10] += 40
    X = X @ np.linalg.qr(random.standard_normal((20, 20)))[0]
    clean = el.PCA(3).fit(X[4000:]).components_.T
    compare(
        "resistant: 20,000 x 20, k = 3, 20% far",
        lambda: el.ResistantPCA(3).fit(X).components_.T,
        {
            "MinCovDet + eigh": lambda: np.linalg.eigh(
                MinCovDet(random_state=0).fit(X).covariance_
            )[1][:, -3:]
        },
        lambda found: f"angle {np.degrees(el.principal_angles(found, clean).max()):.2f}°",
    )


def sparse():
    random = np.random.default_rng(0)
    planted = np.zeros((8, 300))
    for row in planted:
        row[random.choice(300, 20, replace=False)] = random.standard_normal(20)
    X = random.standard_normal((1000, 8)) @ planted + random.standard_normal((1000, 300))
    compare(
        "sparse: 1,000 x 300, k = 8",
        lambda: el.SparsePCA(8).fit(X),
        {"scikit-learn": lambda: decomposition.SparsePCA(8, random_state=0).fit(X)},
        lambda model: f"objective {model.error_[-1]:,.2f}",
    )


def tensor():
    random = np.random.default_rng(0)
    rows, columns = (np.linalg.qr(random.standard_normal((64, rank)))[0] for rank in (8, 6))
    X = rows @ random.standard_normal((2000, 8, 6)) @ columns.T
    X += 0.1 * random.standard_normal(X.shape)
    X -= X.mean(axis=0)
    peers = {}
    if find_spec("tensorly"):
        from tensorly.decomposition import partial_tucker

        peers["TensorLy"] = lambda: [f.T for f in partial_tucker(X, (8, 6), modes=[1, 2])[0][1]]

    def error(factors):
        kept = np.square(factors[0] @ X @ factors[1].T).sum() / np.square(X).sum()
        return f"relative error {np.sqrt(1 - kept):.9f}"

    case = "tensor: 2,000 x 64 x 64, ranks 8 and 6"
    compare(case, lambda: el.TensorPCA((8, 6)).fit(X).factors_, peers, error)


def autoencoder():
    """The median over seeds of the held-out error, as a share of PCA's."""
    if not find_spec("torch"):
        return
    digits = datasets.load_digits().data
    cases = {
        "Swiss roll": lambda seed: datasets.make_swiss_roll(2000, noise=0.1, random_state=seed)[0],
        "digits": lambda seed: np.random.default_rng(seed).permutation(digits),
    }
    for name, draw in cases.items():
        runs = [held_out_run(draw(seed), seed) for seed in range(ARGUMENTS.seeds)]
        seconds, megabytes, share = np.median(runs, axis=0)
        cells = [duration(seconds), f"{megabytes:.0f}", f"{share:.1%} of PCA's error", ""]
        print_row([f"autoencoder: {name}, k = 2", "eigenlens", *cells])


def held_out_run(X, seed):
    train, test = np.split(X, [len(X) * 4 // 5])
    run = measure(lambda: el.Autoencoder(2, random_state=seed).fit(train), repeat_seconds=0)
    errors = [
        model.reconstruction_error(test).mean() for model in (run.result, el.PCA(2).fit(train))
    ]
    return run.seconds, run.megabytes, errors[0] / errors[1]


CASES = {
    case.__name__: case
    for case in (kernel, landmarks, robust, resistant, sparse, tensor, autoencoder)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--no-peers", dest="peers", action="store_false")
    parser.add_argument("--seeds", type=int, default=5)
    ARGUMENTS = parser.parse_args()
    warnings.simplefilter("ignore")
    print_header("Case", "Library", "Time", "Peak MB", "Quality", "Times ours")
    for chosen in ARGUMENTS.only:
        CASES[chosen]()
