"""How well a pose fits, and whether the clouds could as well lie together another way."""

from dataclasses import dataclass

import numpy as np

from eigenlens.cloud.axes import principal_axes
from eigenlens.cloud.icp import Surface, plane_jacobian, transform
from eigenlens.cloud.points import sample_rows
from eigenlens.core.typing import Array

#: Principal axes say little about scans that share less than this.
LEAST_OVERLAP = 0.5

# Poses are different when they part the points by this many tolerances, or by this share of the
# target's size (the unit here), whichever is less.
_DIFFERENT, _FAR = 3.0, 0.5
# A rival pose fits as well if it keeps this fraction of the overlap, with at most this many times
# the rms point-to-plane residual.
_SAME_OVERLAP, _SAME_ROUGHNESS = 0.97, 1.5
# Roughness below this share of the tolerance is what ICP leaves on an exact surface.
_SMOOTH = 0.02
# A motion is unconstrained when its eigenvalue in the point-to-plane normal equations is below this
# fraction of the largest.
_FREE = 3e-3
# In a volume, a third of the squared step to a neighbour is along the normal; on a surface, little.
_FILLED = 0.15
_SELF_SAMPLE = 2000


@dataclass(frozen=True)
class PoseFit:
    """The share of points on the target, their rms height over it, and one score of both."""

    overlap: float
    roughness: float
    misfit: float


def ambiguities(best: Array, others: Array, points: Array, surface: Surface) -> tuple[str, ...]:
    """The reasons why ``best`` may be the wrong pose of ``points``."""
    fit, itself = assess(best, points, surface), _self_fit(surface)
    # An exact copy matches point for point in one pose only, even if its shape is symmetric. So a
    # rival need only do as well as a fresh sample of the target would. A scatter that fills a
    # volume is no sample of a surface: unless its axes are tied, it is judged by its points.
    filled = itself.roughness**2 > _FILLED * itself.misfit * surface.tolerance**2
    scatter = filled and not principal_axes(points).tied
    bar = fit if scatter else itself
    overlap = _SAME_OVERLAP * min(fit.overlap, bar.overlap)
    roughness = _SAME_ROUGHNESS * max(fit.roughness, bar.roughness, _SMOOTH * surface.tolerance)
    apart = min(_DIFFERENT * surface.tolerance, _FAR)
    rivals = [assess(x, points, surface) for x in others if separation(best, x, points) > apart]
    poor = fit.overlap < LEAST_OVERLAP
    reasons = {
        "overlap": poor,
        "symmetry": not poor
        and any(x.overlap >= overlap and x.roughness <= roughness for x in rivals),
        "sliding": not (poor or scatter) and _can_slide(transform(best, points), surface),
    }
    return tuple(reason for reason, applies in reasons.items() if applies)


def assess(pose: Array, points: Array, surface: Surface) -> PoseFit:
    """How well ``points`` lie on the surface in this pose."""
    moved = transform(pose, points)
    return _fit(moved, *surface.nearest(moved, surface.tolerance), surface)


def separation(first: Array, second: Array, points: Array) -> float:
    """The median distance between where two poses put a point."""
    return float(np.median(np.linalg.norm(transform(first - second, points), axis=1)))


def _fit(points: Array, distances: Array, rows: Array, surface: Surface) -> PoseFit:
    paired = distances <= surface.tolerance
    heights = surface.heights(points[paired], rows[paired])
    roughness = np.sqrt(np.sum(heights**2) / max(len(heights), 1))
    misfit = np.mean(np.minimum(distances / surface.tolerance, 1) ** 2)
    return PoseFit(float(paired.mean()), float(roughness), float(misfit))


def _self_fit(surface: Surface) -> PoseFit:
    """How the target's own points fit it when each is left out."""
    points = surface.tree.data[sample_rows(surface.tree.n, _SELF_SAMPLE)]
    distances, rows = surface.tree.query(points, 2)
    return _fit(points, distances[:, 1], rows[:, 1], surface)


def _can_slide(moved: Array, surface: Surface) -> bool:
    """Whether some motion keeps the points on the surface, as on a plane, cylinder or sphere."""
    distances, rows = surface.nearest(moved, surface.tolerance)
    paired = np.isfinite(distances)
    arms = moved[paired] - moved[paired].mean(axis=0)
    jacobian = plane_jacobian(arms, surface.normals[rows[paired]])
    # Measure each turn by how far it moves the points, so that a long object is not penalised.
    inertias, axes = np.linalg.eigh(np.sum(arms**2) * np.eye(3) - arms.T @ arms)
    if inertias[0] <= np.finfo(float).eps * inertias[2]:
        return True
    jacobian[:, :3] = jacobian[:, :3] @ (axes / np.sqrt(inertias / len(arms)))
    stiffness = np.linalg.eigvalsh(jacobian.T @ jacobian)
    return bool(stiffness[0] <= _FREE * stiffness[-1])
