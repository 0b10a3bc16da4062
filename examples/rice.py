"""Simulated camera measurements of rice grains. Run it to write the two rice tables beside it."""

from pathlib import Path

import numpy as np
import pandas as pd

FEATURES = ["length", "width", "aspect_ratio", "brightness", "chalkiness"]

#: The mean and covariance of each kind of grain. Sizes are in pixels, brightness is from 0 to
#: 255, and chalkiness is a share of the grain's area.
KINDS = {
    "good": (
        [320, 85, 3.8, 180, 0.05],
        [
            [400, 60, 3.5, -20, 0],
            [60, 40, 0.8, -8, 0],
            [3.5, 0.8, 0.08, -0.5, 0],
            [-20, -8, -0.5, 600, 0],
            [0, 0, 0, 0, 0.005],
        ],
    ),
    "chalky": ([300, 83, 3.6, 195, 0.45], np.diag([300, 35, 0.06, 400, 0.003])),
    "broken": ([160, 78, 2.1, 175, 0.08], np.diag([200, 50, 0.05, 500, 0.002])),
    "discoloured": ([315, 84, 3.75, 115, 0.06], np.diag([350, 38, 0.07, 300, 0.002])),
}


def grains(kind: str, count: int, random: np.random.Generator) -> pd.DataFrame:
    """Fresh grains of one kind."""
    mean, covariance = KINDS[kind]
    values = random.multivariate_normal(mean, covariance, count, method="cholesky")
    values[:, -1] = values[:, -1].clip(0, 1)
    return pd.DataFrame(values, columns=FEATURES)


def tables() -> tuple[pd.DataFrame, pd.DataFrame]:
    """500 good grains for training, and a mixed batch of 1,000 with the kind of each."""
    random = np.random.default_rng(208)
    good = grains("good", 500, random)
    counts = {"chalky": 60, "broken": 50, "discoloured": 50, "good": 840}
    batch = pd.concat(grains(kind, n, random).assign(kind=kind) for kind, n in counts.items())
    batch = batch.iloc[random.permutation(len(batch))]
    return _numbered(good, "G"), _numbered(batch, "B")


def _numbered(table: pd.DataFrame, prefix: str) -> pd.DataFrame:
    names = pd.Index([f"{prefix}{row:04}" for row in range(1, len(table) + 1)], name="grain")
    return table.set_axis(names)


if __name__ == "__main__":
    for name, table in zip(("rice-good.csv", "rice-batch.csv"), tables(), strict=True):
        table.to_csv(Path(__file__).with_name(name), float_format="%.6g")
