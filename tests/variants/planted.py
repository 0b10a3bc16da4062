"""Data with a known answer."""

import numpy as np


def low_rank(rows, columns, rank, seed=0):
    random = np.random.default_rng(seed)
    return random.normal(size=(rows, rank)) @ random.normal(size=(rank, columns))


def spiked(values, share=0.05, size=40.0, seed=1):
    """The values plus spikes of either sign in a share of the cells, and the spikes."""
    random = np.random.default_rng(seed)
    sizes = size * random.uniform(0.5, 1, values.shape) * random.choice([-1, 1], values.shape)
    spikes = sizes * (random.random(values.shape) < share)
    return values + spikes, spikes


def with_cluster(rows, columns, distance=60.0, spread=1.0, axis=3, seed=0):
    """Three strong components in unit noise, with every fifth row in a far cluster; its mask."""
    random = np.random.default_rng(seed)
    axes = np.linalg.qr(random.normal(size=(columns, 4)))[0].T
    values = random.normal(size=(rows, 3)) * [12, 9, 6] @ axes[:3]
    values += random.normal(size=values.shape)
    far = np.arange(rows) % 5 == 0
    values[far] = spread * values[far] + distance * axes[axis]
    return values, far
