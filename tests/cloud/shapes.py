"""Made-up clouds, and plain slow references."""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

UTM = np.array([5e5, 5e6, 100.0])


def rng(seed=0):
    return np.random.default_rng(seed)


def turned(points, seed=0):
    return Rotation.random(None, seed).apply(points)


def wavy(size, seed=0):
    points = rng(seed).random((size, 3))
    points[:, 2] = 0.1 * np.sin(6 * points[:, 0]) * np.cos(4 * points[:, 1]) + 1e-3 * points[:, 2]
    return points


def sphere(size, seed=0):
    points = rng(seed).normal(size=(size, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def potato(size, seed=0):
    """A closed surface without any symmetry."""
    directions = sphere(size, seed)
    x, y, z = directions.T
    bumps = 0.25 * np.sin(3 * x + 1) * np.cos(2 * y + 0.5) + 0.2 * np.sin(4 * z + 2 * y + 2)
    return directions * (1 + bumps)[:, None] * [1.6, 1.1, 0.8]


def crate(size, sides, seed=0):
    """Points on the faces of a box about the origin, and the faces' outward normals."""
    random, sides = rng(seed), np.array(sides, float)
    axis = random.choice(3, size, p=(1 / sides) / (1 / sides).sum())
    normals = np.eye(3)[axis] * random.choice([-1, 1], (size, 1))
    return np.where(normals, normals / 2, random.random((size, 3)) - 0.5) * sides, normals


def tube(seed):
    angle, height = rng(seed).uniform(0, 2 * np.pi, (2, 1500))
    return np.column_stack([np.cos(angle), np.sin(angle), height])


#: Crates on a table: x, y, the turn about z, length, width and height.
THINGS = np.array(
    [
        [0.5, 0.5, 0.4, 0.3, 0.2, 0.25],
        [1.2, 0.8, 2.0, 0.25, 0.12, 0.15],
        [1.5, 0.3, 1.0, 0.15, 0.1, 0.08],
    ]
)


def tabletop(seed=0):
    """A noisy table with ``THINGS`` on it, and each point's thing, counted from 1."""
    parts = [rng(seed).random((12_000, 3)) * [2, 1.2, 0]]
    for x, y, angle, *sides in THINGS:
        points, normals = crate(int(12_000 * sides[2]), sides, seed)
        points = Rotation.from_euler("z", angle).apply(points[normals[:, 2] >= 0])
        parts.append(points + np.array([x, y, sides[2] / 2]))
    points = np.vstack(parts)
    owners = np.repeat(range(len(parts)), list(map(len, parts)))
    return points + rng(seed).normal(0, 0.001, points.shape), owners


def degrees_between(first, second):
    """The angle between lines, so that signs do not count."""
    sines = np.linalg.norm(np.cross(first, second), axis=-1)
    return np.degrees(np.arctan2(sines, np.abs(np.vecdot(first, second))))


def local_pca(points, k, radius=None, rows=slice(None)):
    """Normals, eigenvalues and counts; then where the neighbours, and the normal, are certain."""
    queries, reach = points[rows], radius or np.inf
    tree = KDTree(points)
    k = min(k or tree.query_ball_point(queries, radius, return_length=True).max(), len(points))
    distances, near = tree.query(queries, np.arange(1, k + 2))
    inside = distances[:, :k] <= reach
    counts = inside.sum(axis=1)
    offsets = (points[near[:, :k]] - queries[:, None]) * inside[..., None]
    offsets = (offsets - (offsets.sum(axis=1) / counts[:, None])[:, None]) * inside[..., None]
    scatter = offsets.mT @ offsets / np.maximum(counts - 1, 1)[:, None, None]
    values, vectors = np.linalg.eigh(scatter)
    untied = (distances[:, k] > distances[:, k - 1] * (1 + 1e-9)) | (counts < k)
    untied &= (np.abs(distances - (radius or -1)) > 1e-9 * (radius or 1)).all(axis=1)
    sharp = untied & (values[:, 1] - values[:, 0] > 1e-8 * values[:, 2])
    return vectors[..., 0], values[:, ::-1], counts, untied, sharp
