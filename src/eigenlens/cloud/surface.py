"""A cloud as alignment sees it: about its own middle, and thinned evenly to any voxel size."""

from dataclasses import dataclass, replace

import numpy as np

from eigenlens.cloud.kernels.closest import closest
from eigenlens.cloud.kernels.local_pca import local_pca
from eigenlens.cloud.kernels.simd import WIDTH
from eigenlens.cloud.kernels.tree import Tree, build_tree
from eigenlens.cloud.kernels.voxels import voxelize
from eigenlens.cloud.points import UP, sample_rows
from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array
from eigenlens.stats.spectrum import EPS

#: Fewer points than this are no surface, and are fitted point to point.
HANDFUL = 24

# Among evenly thinned points, this many reach about two voxels.
_NEIGHBOURS = 12
# Leaves in which the distances between neighbours are measured.
_SPACING_LEAVES = 64
# The spacing is twice the gap to the nearest point for this share of the points, but at most this
# many median gaps: in a fresh sample of the surface, few points lie farther out.
_COVERED, _MOST_MEDIANS = 0.9, 8.0
# A voxel size will do when it leaves the wanted number of points to within this factor.
_CLOSE_ENOUGH, _MOST_TRIES = 1.25, 8
# The first try takes the surface to be a square with this side, which errs on the small side.
_FIRST_VOXEL = 1.0
# Up to this many points have none to spare: only those within this share of a voxel are merged.
_FEW, _APART = 500, 0.01
# An odd corner keeps flat and gridded clouds from lying along the faces of the voxels.
_CORNER = np.array([0.382, 0.414, 0.447])
_BLOCK = 2**13


@dataclass(frozen=True, eq=False)
class Surface:
    """Points in their tree's order, with their normals, which are zero where there is none."""

    tree: Tree
    normals: Array
    voxel: float

    def __len__(self) -> int:
        return len(self.normals)

    @property
    def points(self) -> Array:
        """The coordinates."""
        return self.tree.records[:, :3]

    def sample(self, most: int) -> "Surface":
        """At most this many of the points, evenly spread. They can be moved, but not searched."""
        return self if len(self) <= most else self.at(np.arange(most) * len(self) // most)

    def at(self, rows: Array) -> "Surface":
        """The points in these rows. They can be moved, but not searched."""
        tree = replace(self.tree, records=self.tree.records.take(rows, axis=0))
        return Surface(tree, self.normals.take(rows, axis=0), self.voxel)


@dataclass(frozen=True, eq=False)
class Thinned:
    """A scan's ``surface`` with a point for each voxel, and the ``whole`` with the same normals.

    ``crowding`` is the number of points in each point's voxel.
    """

    surface: Surface
    whole: Surface
    crowding: Array

    def even_sample(self, size: int) -> Surface:
        """About this many of the scan's own points, as many from each voxel as it can give."""
        totals = np.cumsum(np.minimum(size / len(self.surface) / self.crowding, 1))
        return self.whole.at(np.searchsorted(totals, np.arange(0.5, totals[-1])))


@dataclass(frozen=True, eq=False)
class Scan:
    """A cloud's points in a tree. Few points of the same surface lie ``spacing`` from them all."""

    tree: Tree
    spacing: float

    @classmethod
    def of(cls, points: Array, middle: Array, unit: float, farthest: float) -> "Scan":
        """From finite points, without those beyond ``farthest`` from the ``middle``."""
        points = np.subtract(points.T, middle[:, None], order="C").T
        if max(points.max(), -points.min()) > farthest:
            points = points[np.abs(points).max(axis=1) <= farthest]
        tree = build_tree(np.divide(points, unit, order="C"))
        return cls(tree, _spacing(tree))

    @property
    def finest(self) -> float:
        """The voxel size below which most points have one to themselves."""
        return self.spacing / 2

    def voxel_for(self, size: int) -> float:
        """The voxel size that leaves about ``size`` points, or else the finest."""
        voxel, records = max(_FIRST_VOXEL / np.sqrt(size), self.finest), self.tree.records
        for _ in range(_MOST_TRIES):
            voxels = voxelize(records, voxel, voxel * _CORNER)
            if (ratio := len(voxels) / size) > 1:  # Larger voxels can be counted from these.
                records = voxels.centroids()
            voxel *= np.sqrt(ratio)
            if voxel <= self.finest or 1 / _CLOSE_ENOUGH < ratio < _CLOSE_ENOUGH:
                break
        return float(max(voxel, self.finest))

    def thinned(self, voxel: float) -> Thinned:
        """The mean of each voxel's points, and the normal of its nearest means."""
        side = voxel if len(self.tree.records) > _FEW else _APART * voxel
        voxels = voxelize(self.tree.records, side, side * _CORNER)
        tree = build_tree(centroids := voxels.centroids())
        normals = local_pca(centroids, _NEIGHBOURS, None, np.array([*UP, 0.0]), EPS)[0]
        normals[np.isnan(normals) | (len(normals) < HANDFUL)] = 0.0
        surface = Surface(tree, normals[tree.records[:, 3].astype(np.intp)], voxel)
        whole = Surface(self.tree, normals.take(voxels.labels, axis=0), voxel)
        return Thinned(surface, whole, voxels.counts.take(voxels.labels))

    def distances(self, moving: "Scan", pose: Array, limit: float) -> Array:
        """The squared distances to this scan of the ``moving`` points that lie within ``limit``."""

        def measure(records: Array) -> Array:
            squares, rows = closest(self.tree, records, pose[None], limit)
            return squares[rows >= 0]

        records = moving.tree.records
        blocks = [records[start : start + _BLOCK] for start in range(0, len(records), _BLOCK)]
        return np.concatenate(ordered_map(measure, blocks))


def _spacing(tree: Tree) -> float:
    records = tree.records
    starts = np.arange(0, len(records), WIDTH)
    # Leaves within a pile of copies of one point, such as a sensor's misses, have no say.
    varied = starts[(records[::WIDTH, :3] != records[starts - 1, :3]).any(axis=1) | (starts == 0)]
    rows = (varied[sample_rows(len(varied), _SPACING_LEAVES), None] + np.arange(WIDTH)).ravel()
    sample = records[rows[rows < len(records)]]
    gaps = np.sort(closest(tree, sample, np.eye(4)[None], np.inf, beyond=0.0)[0][0]) ** 0.5
    return float(min(2 * gaps[int(_COVERED * len(gaps))], _MOST_MEDIANS * gaps[len(gaps) // 2]))
