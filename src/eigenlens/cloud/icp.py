"""Scans thinned evenly to any voxel size, and iterative closest points from many poses at once."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from eigenlens.cloud.geometry import sample_rows
from eigenlens.cloud.kernels.local_pca import local_pca
from eigenlens.cloud.kernels.registration import closest, linearize
from eigenlens.cloud.kernels.simd import WIDTH
from eigenlens.cloud.kernels.tree import Tree, build_tree
from eigenlens.cloud.kernels.voxels import voxelize
from eigenlens.cloud.points import UP
from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array
from eigenlens.stats.spectrum import EPS

#: Fewer points than this are no surface, and are fitted point to point.
HANDFUL = 24
#: In voxels: points farther apart than this are not on the same patch of surface.
REACH = 1.5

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
# A first, wider reach falls by this factor each step.
_TIGHTENING = 0.75
# Pairs this many mean heights off their plane get half weight (Cauchy's function).
_HALF_WEIGHT = 2.5
# Levenberg's damping, as a share of the weight: a motion that nothing resists is not made.
_DAMPING = 1e-4
# A pose has settled when a step moves the points by less than this share of their mean height.
_CONVERGED = 0.1
# In voxels: a mean height below this is rounding.
_EXACT = 1e-9


@dataclass(frozen=True, eq=False)
class Surface:
    """A ``tree``'s records, or some of them, with normals that are zero where there is none."""

    tree: Tree
    records: Array
    normals: Array
    voxel: float

    def __len__(self) -> int:
        return len(self.normals)

    @property
    def points(self) -> Array:
        """The coordinates."""
        return self.records[:, :3]

    def sample(self, most: int, shares: Array | None = None) -> "Surface":
        """At most this many points, evenly or by their ``shares``. They cannot be searched."""
        if len(self) <= most:
            return self
        shares = np.full(len(self), 1 / len(self)) if shares is None else shares
        totals = np.cumsum(np.minimum(most * shares, 1))
        rows = np.searchsorted(totals, np.arange(0.5, totals[-1]))
        return Surface(
            self.tree, self.records.take(rows, 0), self.normals.take(rows, 0), self.voxel
        )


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

    def thinned(self, voxel: float) -> tuple[Surface, Surface, Array]:
        """The means of the voxels, with the normals of their nearest means.

        Also the scan's own points with those normals, and shares that give each voxel one vote.
        """
        side = voxel if len(self.tree.records) > _FEW else _APART * voxel
        voxels = voxelize(self.tree.records, side, side * _CORNER)
        tree = build_tree(centroids := voxels.centroids())
        normals = local_pca(centroids, _NEIGHBOURS, None, np.array([*UP, 0.0]), EPS)[0]
        normals[np.isnan(normals) | (len(normals) < HANDFUL)] = 0.0
        means = Surface(tree, tree.records, normals[tree.records[:, 3].astype(np.intp)], voxel)
        whole = Surface(self.tree, self.tree.records, normals.take(voxels.labels, 0), voxel)
        return means, whole, (1 / len(means) / voxels.counts).take(voxels.labels)

    def distances(self, moving: "Scan", pose: Array, limit: float) -> Array:
        """The squared distances to this scan of the ``moving`` points that lie within ``limit``."""
        halves = np.array_split(moving.tree.records, 2)
        found = ordered_map(lambda half: closest(self.tree, half, pose[None], limit), halves)
        return np.concatenate([squares[rows >= 0] for squares, rows in found])


@dataclass(frozen=True, eq=False)
class Pairs:
    """For each pose and moving point: its closest fixed row (or −1), and the squared distance.

    ``terms`` is ``(poses, 8, points)``, as ``linearize`` fills it.
    """

    rows: Array
    squares: Array
    terms: Array

    @property
    def heights(self) -> Array:
        """The distance between the two surfaces, along their normal."""
        return np.abs(self.terms[:, 6])

    @property
    def cosines(self) -> Array:
        """The unsigned cosine between the normals; zero where there is no pair."""
        return self.terms[:, 7]


def pair(
    poses: Array, moving: Surface, fixed: Surface, limit: float, beyond: float = -1.0
) -> Pairs:
    """Pair each moving point, in each pose, with the closest fixed one within ``limit``."""
    squares, rows = closest(fixed.tree, moving.records, poses, limit, beyond)
    terms = np.zeros((len(poses), 8, len(moving)))
    linearize((moving.records, moving.normals), (fixed.records, fixed.normals), poses, rows, terms)
    return Pairs(rows, squares, terms)


def refine(
    poses: Array, moving: Surface, fixed: Surface, points: int, steps: int, reach: float
) -> Array:
    """Improve 4 x 4 poses by Gauss-Newton steps, at first pairing points ``reach`` voxels apart."""
    poses, moving, active = poses.copy(), moving.sample(points), np.arange(len(poses))
    scales = np.full(len(poses), reach * fixed.voxel / _HALF_WEIGHT / 2)
    for _ in range(steps):
        limit = reach * fixed.voxel
        pairs = pair(poses[active], moving, fixed, limit)
        heights = pairs.heights
        weights = ((1 - pairs.squares / limit**2) * pairs.cosines**2) ** 2
        weights /= 1 + (heights / (_HALF_WEIGHT * scales[active, None])) ** 2
        totals = np.maximum(weights.sum(axis=1), np.finfo(float).eps)  # With no pairs, stay put.
        sums = (pairs.terms[:, :6] * weights[:, None]) @ pairs.terms[:, :7].mT
        sums /= totals[:, None, None]
        motions = -np.linalg.solve(sums[..., :6] + _DAMPING * np.eye(6), sums[..., 6:])[..., 0]
        turns = Rotation.from_rotvec(motions[:, :3]).as_matrix()
        poses[active, :3, :3] = turns @ poses[active, :3, :3]
        poses[active, :3, 3] += motions[:, 3:]
        scales[active] = np.maximum(np.vecdot(weights, heights) / totals, _EXACT * fixed.voxel)
        if reach <= REACH:
            active = active[np.linalg.norm(motions, axis=1) > _CONVERGED * scales[active]]
        reach = max(reach * _TIGHTENING, min(reach, REACH))
        if not len(active):
            break
    return poses


def _spacing(tree: Tree) -> float:
    records = tree.records
    starts = np.arange(0, len(records), WIDTH)
    # Leaves within a pile of copies of one point, such as a sensor's misses, have no say.
    varied = starts[(records[::WIDTH, :3] != records[starts - 1, :3]).any(axis=1) | (starts == 0)]
    rows = (varied[sample_rows(len(varied), _SPACING_LEAVES), None] + np.arange(WIDTH)).ravel()
    sample = records[rows[rows < len(records)]]
    gaps = np.sort(closest(tree, sample, np.eye(4)[None], np.inf, beyond=0.0)[0][0]) ** 0.5
    return float(min(2 * gaps[int(_COVERED * len(gaps))], _MOST_MEDIANS * gaps[len(gaps) // 2]))
