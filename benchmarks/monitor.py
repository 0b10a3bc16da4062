"""The monitor beside its peers: python benchmarks/monitor.py [PART ...].

The parts are speed, events, scale, rates, modes, detection, plants, causes and rice.
The reference data is read from EIGENLENS_TEST_DATA; without it, those rows are skipped.
"""

import os
import runpy
import sys
import time
import timeit
import warnings
from functools import partial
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


def events():
    """Scoring, explaining and merging 100,000 x 50, with half of the rows faulty in runs of 10."""
    calls = ("statistics", "explain", "events")
    print_header("Rows", *calls)
    for kind in ("Gaussian", "t(3)", "AR(0.9)"):
        good, new = cases.simulate(2000, 50, kind, 0, 100_000)
        new[np.arange(len(new)) % 20 < 10, 3] += 3 * good[:, 3].std()
        monitor = el.Monitor().fit(good)
        found = [measure(partial(getattr(monitor, call), new), 1) for call in calls]
        print_row([kind, *(f"{duration(x.seconds)}, {x.megabytes:.0f} MB" for x in found)])


def scale():
    """A mixture of 100,000 rows of 384 features, from 12 planted modes."""
    good, new, between = cases.plant_with_modes(12, 100_000, 384, 0)
    start = time.perf_counter()
    monitor = el.Monitor().fit(good)
    fitted = time.perf_counter()
    rates = [f"{cases.alarm_rate(monitor, rows[:20_000]):.1%}" for rows in (new, between)]
    times = duration(fitted - start), duration((time.perf_counter() - fitted) / 40_000)
    print_header("Modes", "Fit", "Score, per row", "False alarms", "Found between modes")
    print_row([str(monitor.n_modes_), *times, *rates])


def modes():
    """Planted operating modes, and rows halfway between two of them."""
    print_header("Modes, rows, columns, memory", "Count right", "False alarms", "Found between")
    for count, rows, columns, memory in ((2, 600, 5, 0), (3, 1500, 20, 0), (4, 2000, 10, 0.8)):
        found = []
        for seed in range(SETS // 5):
            good, *others = cases.plant_with_modes(count, rows, columns, seed, memory)
            monitor = el.Monitor().fit(good)
            found.append(
                [monitor.n_modes_ == count, *(cases.alarm_rate(monitor, x) for x in others)]
            )
        print_row(
            [f"{count}, {rows}, {columns}, {memory}", *map("{:.1%}".format, np.mean(found, 0))]
        )


def plants():
    """A real pump's faults and its normal run, and a real historian export."""
    if not DATA.is_dir():
        return
    counts = {folder: cases.skab(DATA, folder) for folder in ("valve1", "valve2", "other")}
    counts |= {"valve2 and other": counts["valve2"] + counts["other"], "all": sum(counts.values())}
    print_header("SKAB", "F1", "False alarms")
    for name, found in counts.items():
        f1, false_alarms = cases.f1_and_false_alarms(found)
        print_row([name, f"{f1:.3f}", f"{false_alarms:.1%}"])
    run = cases.pump_run(DATA / "plant/skab/anomaly-free/anomaly-free.csv")
    for rows in (1000, 4700, 7000):
        rate = cases.alarm_rate(el.Monitor().fit(run[:rows]), run[rows:])
        print_row([f"The normal run, from {rows:,} rows", "", f"{rate:.1%}"])
    good, new = cases.historian(DATA)
    monitor = el.Monitor().fit(good)
    print_header("Historian: bias in SDs", "Sensors that alarm")
    for size in (5, 10, 20):
        print_row([str(size), f"{cases.sensors_that_alarm(monitor, good, new, size):.0%}"])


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
    parts = {
        part.__name__: part
        for part in (speed, events, scale, rates, modes, detection, plants, causes, rice)
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
