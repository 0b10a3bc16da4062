"""The data on which the monitor is measured, for its benchmark and its tests alike."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import eigenlens as el

#: Rows, columns and kind of the simulated training sets.
SHAPES = (
    (500, 5, "Gaussian"),
    (75, 285, "Gaussian"),
    (60, 20, "Gaussian"),
    (500, 10, "t(3)"),
    (500, 10, "AR(0.9)"),
)
#: Faults 3, 9 and 15 leave the measurements all but unchanged.
FAULTS = [fault for fault in range(1, 22) if fault not in (3, 9, 15)]
#: Each faulty run starts with this many normal rows.
ONSET = 160
_BURN_IN = 100


def simulate(rows: int, columns: int, kind: str, seed: int, new: int = 1000):
    """Training rows and the good rows that follow them: a few factors, noise, and odd units."""
    random = np.random.default_rng(seed)
    factors = min(5, columns // 2)
    draws = random.standard_normal((_BURN_IN + rows + new, factors + columns))
    if kind == "t(3)":
        draws /= np.sqrt(random.chisquare(3, (len(draws), 1)) / 3)
    elif kind == "AR(0.9)":
        draws = lfilter([1], [1, -0.9], draws, axis=0)
    data = draws[:, :factors] @ random.standard_normal((factors, columns))
    data += 0.5 * draws[:, factors:]
    data = data[_BURN_IN:] * random.lognormal(0, 2, columns) + random.normal(0, 50, columns)
    return data[:rows], data[rows:]


def alarm_rate(monitor, rows) -> float:
    """The share of the rows that alarm."""
    return float(np.mean(monitor.predict(rows) == -1))


def false_alarm_rates(shape, sets: int, **options) -> np.ndarray:
    """The rate on new good rows, for each of several training sets."""
    pairs = (simulate(*shape, seed) for seed in range(sets))
    return np.array([alarm_rate(el.Monitor(**options).fit(good), new) for good, new in pairs])


def first_cause_rate(monitor, good, new) -> float:
    """How often a shift of 3 standard deviations in one sensor is ranked first in its alarms."""
    hits = []
    for sensor, deviation in enumerate(good.std(axis=0, ddof=1)):
        faulty = new.copy()
        faulty[:, sensor] += (-1) ** sensor * 3 * deviation
        shares = monitor.explain(faulty).to_numpy()[monitor.predict(faulty) == -1]
        hits += list(shares.argmax(axis=1) == sensor)
    return float(np.mean(hits))


def tennessee_eastman(data: Path):
    """The training run, the normal test run, and the faulty rows of each fault."""
    folder = data / "tennessee_eastman"
    faults = [np.loadtxt(folder / f"d{fault:02}_te.dat")[ONSET:] for fault in FAULTS]
    return np.loadtxt(folder / "d00.dat").T, np.loadtxt(folder / "d00_te.dat"), faults


def beans(data: Path):
    """For each variety: a random half in file order, the other half, and all other beans."""
    table = pd.read_excel(data / "grains" / "Dry_Bean_Dataset.xlsx", engine="calamine")
    values, random = table.drop(columns="Class").to_numpy(float), np.random.default_rng(0)
    for variety in table["Class"].unique():
        own = (table["Class"] == variety).to_numpy()
        half = random.random(len(table)) < 0.5
        yield variety, values[own & half], values[own & ~half], values[~own]


def pump_run(path: Path) -> pd.DataFrame:
    """One run of SKAB's water pump, with any answers in its last two columns."""
    return pd.read_csv(path, sep=";", index_col=0, parse_dates=True)


def skab(data: Path, folder: str) -> np.ndarray:
    """True alarms, false alarms, misses and true passes, each run trained on its first 400 rows."""
    counts = np.zeros(4, int)
    for path in sorted((data / "plant" / "skab" / folder).glob("*.csv")):
        run = pump_run(path)
        sensors, faulty = run.iloc[:, :8], run["anomaly"].to_numpy()[400:] > 0
        alarm = el.Monitor().fit(sensors[:400]).predict(sensors[400:]) == -1
        counts += np.bincount(2 * ~alarm + ~faulty, minlength=4)
    return counts


def f1_and_false_alarms(counts) -> tuple[float, float]:
    """SKAB's two measures, from what ``skab`` gives."""
    true, false, missed, passed = counts
    return 2 * true / (2 * true + false + missed), false / (false + passed)


def historian(data: Path):
    """The export's first four days, and the rows after them until the plant changes its state."""
    table = el.read_table(data / "plant" / "real_process_data.csv", odd_cells="missing").values
    later = pd.to_datetime(table.index) >= "2017-12-28"
    return table[~later], table[later][:200]


def sensors_that_alarm(monitor, good, new, deviations: float) -> float:
    """The share of the live sensors on which a bias of that size alarms in most rows."""
    spread = good.std()[good.std() > 0]
    biased = (new.assign(**{name: new[name] + deviations * sd}) for name, sd in spread.items())
    return float(np.mean([alarm_rate(monitor, rows) > 0.5 for rows in biased]))


def plant_with_modes(count: int, rows: int, columns: int, seed: int, memory: float = 0.0):
    """Training rows, new good rows, and rows halfway between two modes.

    With a ``memory``, the rows are an AR(1) series that visits each mode twice.
    """
    random = np.random.default_rng(seed)
    centers = 8 * random.standard_normal((count, columns))
    loadings = random.standard_normal((count, 2, columns))

    def scatter(modes):
        draws = random.standard_normal((rows, 2 + columns))
        draws = lfilter([np.sqrt(1 - memory**2)], [1, -memory], draws, axis=0)
        return np.einsum("ij,ijk->ik", draws[:, :2], loadings[modes]) + 0.5 * draws[:, 2:]

    modes = np.arange(rows) * 2 * count // rows % count
    modes = modes if memory else random.permutation(modes)
    good, new = (centers[modes] + scatter(modes) for _ in range(2))
    return good, new, centers[:2].mean(axis=0) + scatter(0 * modes)
