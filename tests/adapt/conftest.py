"""Two small domains with different means and covariances."""

import numpy as np
import pytest


@pytest.fixture
def domains():
    random = np.random.default_rng(0)

    def sample(rows):
        mixing = random.standard_normal((5, 5)) + 2 * np.eye(5)
        return random.standard_normal((rows, 5)) @ mixing + 5 * random.standard_normal(5)

    return sample(300), sample(120)


@pytest.fixture
def wide_domains():
    random = np.random.default_rng(1)
    return random.standard_normal((12, 30)), random.standard_normal((10, 30)) * 2 + 1
