"""Tables that the tests of several studies share."""

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def planted(random):
    """Draws rows with these leading variances over unit noise; also gives the true loadings."""

    def draw(rows, columns, variances):
        axes = np.linalg.qr(np.random.default_rng(1).normal(size=(columns, len(variances))))[0].T
        signal = random.normal(size=(rows, len(axes))) * np.sqrt(np.subtract(variances, 1))
        X = signal @ axes + random.normal(size=(rows, columns))
        return X, axes * np.sqrt(variances)[:, None]

    return draw


@pytest.fixture
def table(planted):
    """A positive 120 x 8 frame with three clear components."""
    X = planted(120, 8, [64, 16, 5])[0] + 40
    return pd.DataFrame(X, [f"S{number}" for number in range(120)], list("abcdefgh"))


@pytest.fixture
def with_missing_cells(table, random):
    return table.mask(random.random(table.shape) < 0.1)


@pytest.fixture(scope="session")
def metabolites(shared_data):
    folder = shared_data / "six_views"
    X = pd.read_csv(folder / "abundances.tsv", sep="\t", index_col=0).T
    return X, pd.read_csv(folder / "samples.tsv", sep="\t", index_col=0)
