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
        alarms = faulty[monitor.predict(faulty) == -1]
        if len(alarms):
            hits += list(monitor.explain(alarms).to_numpy().argmax(axis=1) == sensor)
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
