import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def plant():
    """Gives rows a minute apart: two sensors share a random walk, four are steady."""

    def rows(count=3000, seed=0):
        random = np.random.default_rng(seed)
        walk, load = random.normal(size=count).cumsum(), random.normal(size=count)
        noise = 0.3 * random.normal(size=(6, count))
        columns = np.array([walk, 2 * walk, load, -load, load / 2, 0 * load]) + noise + 50
        names = ["inlet", "outlet", "flow", "pressure", "current", "level"]
        times = pd.date_range("2024-03-01", periods=count, freq="min", name="time")
        return pd.DataFrame(columns.T, times, names)

    return rows
