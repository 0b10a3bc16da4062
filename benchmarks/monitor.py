"""The monitor beside its peers: python benchmarks/monitor.py [speed|rates|detection|causes|rice].

The reference data is read from EIGENLENS_TEST_DATA; without it, those rows are skipped.
"""

import os
import runpy
import sys
import timeit
import warnings
from importlib.util import find_spec
from pathlib import Path

import monitor_cases as cases
import numpy as np
import pandas as pd
from harness import duration, measure, print_header, print_row
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import eigenlens as el
from eigenlens.core.errors import UnsupportedRateWarning

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("EIGENLENS_TEST_DATA", ROOT.parent / "shared" / "data"))
RATE = 0.01
SETS = 100


def speed():
    """T², SPE and the combined score, by us and by a scaler and PCA pipeline."""
    print_header(
        "Rows x columns", "Call", "eigenlens", "MB", "scikit-learn", "MB", "Error", "Ratio"
    )
    for rows, columns in ((2_000_000, 5), (500_000, 52), (100_000, 200)):
        good, new = cases.simulate(10 * max(columns, 50), columns, "Gaussian", 0, rows)
        monitor = el.Monitor().fit(good)
        peer = _pipeline(monitor, good)
        ours = measure(lambda: monitor.statistics(new), 1)  # noqa: B023
        theirs = measure(lambda: peer(new), 1)  # noqa: B023
        error = np.abs(ours.result.iloc[:, :3].to_numpy() / np.transpose(theirs.result) - 1).max()
        cells = [(duration(x.seconds), f"{x.megabytes:.0f}") for x in (ours, theirs)]
        ratio = f"{theirs.seconds / ours.seconds:.1f}x"
        print_row(
            [f"{rows:,} x {columns}", "statistics", *cells[0], *cells[1], f"{error:.0e}", ratio]
        )
        slow = _per_call(peer, new[:1])
        for call in (monitor.predict, monitor.statistics):
            fast = _per_call(call, new[:1])
            times = duration(fast), "", duration(slow), "", ""
            print_row([f"1 x {columns}", call.__name__, *times, f"{slow / fast:.1f}x"])


def _pipeline(monitor, good):
    pipeline = make_pipeline(StandardScaler(), PCA()).fit(good)
    variances, k, a = pipeline[-1].explained_variance_, monitor.n_components_, monitor.shrinkage_
    kept, shrunk = 1 / variances[:k], 1 / ((1 - a) * variances + a * variances.mean())
    # StandardScaler divides by n, and eigenlens by n − 1.
    left_out = np.full(len(variances) - k, 1 - 1 / len(good))

    def statistics(rows):
        squares = pipeline.transform(rows) ** 2
        return squares[:, :k] @ kept, squares[:, k:] @ left_out, squares @ shrunk

    return statistics


def _per_call(call, row):
    return min(timeit.repeat(lambda: call(row), number=200, repeat=7)) / 200


def rates():
    """False alarms on new good rows at a nominal 1%, beside the textbook detector's."""
    print_header("Training rows", "Mean rate", "Middle 80% of sets", "SPE, training percentile")
    for shape in cases.SHAPES:
        ours = cases.false_alarm_rates(shape, SETS)
        usual = cases.false_alarm_rates(shape, SETS // 4, statistic="spe", limits="training")
        spread = "{:.1%} to {:.1%}".format(*np.quantile(ours, [0.1, 0.9]))
        name = "{} x {}, {}".format(*shape)
        print_row([name, f"{ours.mean():.2%}", spread, f"{usual.mean():.1%}"])


def detection():
    """Detection with every detector's limit set to pass exactly 99% of the same good test rows."""
    if not DATA.is_dir():
        return
    detectors = {"eigenlens": _ours, "IsolationForest": _forest}
    detectors |= {"PyOD PCA": _pyod} if find_spec("pyod") else {}
    detectors |= {"process-improve": _process_improve} if find_spec("process_improve") else {}
    good, normal, faults = cases.tennessee_eastman(DATA)
    sets = [("Tennessee Eastman", good, normal, np.vstack(faults)), *cases.beans(DATA)]
    print_header("Good rows", *detectors, "Own limit: false alarms", "Detection", "If shuffled")
    for name, good, normal, bad in sets:
        monitor = el.Monitor().fit(good)
        scorers = [make(good, monitor) for make in detectors.values()]
        found = [np.mean(score(bad) > np.quantile(score(normal), 1 - RATE)) for score in scorers]
        found += [cases.alarm_rate(monitor, normal), cases.alarm_rate(monitor, bad)]
        if name != "Tennessee Eastman":
            shuffled = el.Monitor().fit(np.random.default_rng(0).permutation(good))
            found.append(cases.alarm_rate(shuffled, bad))
        print_row([name.title(), *(f"{share:.1%}" for share in found)])


def _ours(good, monitor):
    return lambda rows: -monitor.score_samples(rows)


def _forest(good, monitor):
    forest = IsolationForest(random_state=0).fit(good)
    return lambda rows: -forest.score_samples(rows)


def _pyod(good, monitor):
    from pyod.models.pca import PCA

    return PCA(random_state=0).fit(good).decision_function


def _process_improve(good, monitor):
    """Its T² and SPE over their own limits, with as many components as the monitor chose."""
    from process_improve.multivariate.methods import PCA, MCUVScaler

    scaler = MCUVScaler().fit(pd.DataFrame(good))
    model = PCA(monitor.n_components_).fit(scaler.transform(pd.DataFrame(good)))

    def score(rows):
        found = model.diagnose(scaler.transform(pd.DataFrame(rows)))
        t2 = found.hotellings_t2.iloc[:, -1] / model.hotellings_t2_limit(conf_level=1 - RATE)
        return np.maximum(t2, (found.spe / model.spe_limit(conf_level=1 - RATE)) ** 2).to_numpy()

    return score


def causes():
    """How often a planted 3-sigma fault is ranked first."""
    print_header("Good rows", "Ranked first")
    for shape in cases.SHAPES:
        pairs = [cases.simulate(*shape, seed, new=4000 // shape[1]) for seed in range(10)]
        found = [cases.first_cause_rate(el.Monitor().fit(good), good, new) for good, new in pairs]
        print_row(["{} x {}, {}".format(*shape), f"{np.mean(found):.1%}"])
    if DATA.is_dir():
        good, normal, _ = cases.tennessee_eastman(DATA)
        found = cases.first_cause_rate(el.Monitor().fit(good), good, normal)
        print_row(["Tennessee Eastman", f"{found:.1%}"])


def rice():
    """The share of fresh grains that alarm, as a mean over training sets of 500."""
    example = runpy.run_path(str(ROOT / "examples" / "rice.py"))
    grains, kinds, random = example["grains"], example["KINDS"], np.random.default_rng(0)
    print_header("Detector", *kinds)
    usual = {"n_components": 2, "statistic": "spe", "limits": "training"}
    for name, options in {"default": {}, "SPE of 2 components, training limit": usual}.items():
        monitors = [el.Monitor(**options).fit(grains("good", 500, random)) for _ in range(SETS)]
        found = [
            [cases.alarm_rate(x, grains(kind, 2000, random)) for kind in kinds] for x in monitors
        ]
        print_row([name, *(f"{share:.2%}" for share in np.mean(found, axis=0))])


if __name__ == "__main__":
    warnings.simplefilter("ignore", UnsupportedRateWarning)
    parts = {part.__name__: part for part in (speed, rates, detection, causes, rice)}
    for name in sys.argv[1:] or parts:
        parts[name]()
