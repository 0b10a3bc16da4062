"""The reports on point clouds."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from eigenlens.cloud import Alignment, Box, Cloud, Normals, Plane
from eigenlens.cloud.normals import FEATURES
from eigenlens.cloud.points import spelt
from eigenlens.cloud.segmentation import Segmentation
from eigenlens.core.typing import Array
from eigenlens.core.wording import counted
from eigenlens.plot import cloud as views
from eigenlens.report.content import Figure, Finding, Grid, Report, Section

# Enough digits for millimetres at map coordinates.
_EXACT = dict.fromkeys("xyz", ".10g")
# A street has hundreds of objects. The JSON has them all.
_MOST_LISTED = 20


def plane_report(name: str, cloud: Cloud, plane: Plane) -> Report:
    """Describe a fitted plane."""
    summary, finite = _plane_summary(plane), int(cloud.valid.sum())
    inliers, robust = summary["n_inliers"], plane.threshold is not None
    summary |= {"robust": robust, "thick": plane.thick, "n_outliers": finite - inliers}
    rows = [("Normal", *_rounded(plane.normal)), ("Point", *plane.point)]

    def figures() -> Iterator[Figure]:
        yield Figure("plane", views.plane_view(cloud, plane))
        yield Figure("distances", views.distance_histogram(cloud, plane))

    findings = list(_plane_findings(plane, inliers, finite, summary["tilt_deg"]))
    grid = Grid(["", *"xyz"], rows, formats=_EXACT)
    return _report(f"Plane of {name}", [cloud], summary, findings, grid, figures)


def planes_report(name: str, cloud: Cloud, planes: Sequence[Plane], labels: Array) -> Report:
    """Describe the planes of a scene."""
    entries = [_plane_summary(plane) for plane in planes]
    share = float(np.mean(labels[cloud.valid] > 0))
    text = f"{share:.1%} of the points lie on {counted(len(planes), 'plane')}."
    if not planes:
        text = "No part of the cloud is a real plane."
    keys = "tilt_deg", "rms", "threshold"
    rows = [
        (number, x["n_inliers"], spelt(x["normal"], ".3f"), *(x[key] for key in keys))
        for number, x in enumerate(entries, 1)
    ]
    formats = {"Tilt (°)": ".1f", "Rms": ".3g", "Threshold": ".3g"}
    grid = Grid(["Plane", "Points", "Normal", *formats], rows, formats=formats)
    summary = {"n_planes": len(planes), "planes": entries}
    findings = [Finding("planes", text, value=share)]
    figures = _lazily("planes", views.planes_view, cloud, labels)
    return _report(f"Planes of {name}", [cloud], summary, findings, grid, figures)


def objects_report(name: str, cloud: Cloud, scene: Segmentation, labels: Array) -> Report:
    """Describe the supporting plane and the objects on it."""
    support = _plane_summary(scene.support)
    keys = "center", "axes", "extents", "volume", "corners"
    entries = [
        {"object": number, "n_points": len(thing.indices)} | {x: getattr(thing, x) for x in keys}
        for number, thing in enumerate(scene.objects, 1)
    ]
    plane = (
        f"The supporting plane faces {spelt(support['normal'], '.3f')}, and holds "
        f"{counted(support['n_inliers'], 'point')} within {support['threshold']:.3g}."
    )
    found = f"It carries {counted(len(entries), 'object')}, with a gap of {scene.gap:.3g}."
    findings = [Finding("support", plane), Finding("objects", found, value=len(entries))]
    decimals = 2 - int(np.floor(np.log10(scene.gap)))
    rows = [
        (number, len(thing.indices), *np.round(thing.center, decimals), *thing.extents)
        for number, thing in enumerate(scene.objects[:_MOST_LISTED], 1)
    ]
    formats = _EXACT | dict.fromkeys(["Length", "Width", "Height"], ".3g")
    which = "Each box's" if len(rows) == len(entries) else f"The {len(rows)} with most points:"
    grid = Grid(["Object", "Points", *formats], rows, f"{which} centre and size", formats)
    summary = {"support": support, "gap": scene.gap, "n_objects": len(entries), "objects": entries}
    up = scene.support.normal
    figures = _lazily("objects", views.objects_view, cloud, labels, scene.objects, up)
    return _report(f"Objects in {name}", [cloud], summary, findings, grid, figures)


def thinning_report(name: str, cloud: Cloud, thinned: Cloud, voxel: float) -> Report:
    """Describe what is left of a cloud."""
    text = f"Cubes of side {voxel:g} leave {counted(len(thinned), 'point')}."
    summary = {"voxel": voxel, "n_kept": len(thinned)}
    findings = [Finding("kept", text, value=len(thinned))]
    figures = _lazily("thinned", views.points_view, thinned)
    return _report(f"{name}, thinned", [cloud], summary, findings, None, figures)


def box_report(name: str, cloud: Cloud, box: Box) -> Report:
    """Describe a bounding box."""
    keys = "method", "center", "axes", "extents", "volume", "corners", "eigenvalues", "tied"
    summary = {key: getattr(box, key) for key in keys}
    sides = " × ".join(f"{extent:.5g}" for extent in box.extents)
    text = f"The box measures {sides}, a volume of {box.volume:.5g}."
    findings = [Finding("size", text, value=box.volume)]
    if box.tied and box.method == "pca" and box.extents[1] > 0:
        pairs = "; ".join(" and ".join(pair) for pair in box.tied)
        text = (
            f"Axes with about equal variance ({pairs}) point in arbitrary directions, so this box "
            "may be far from tight. Use --method minimal."
        )
        findings.append(Finding("tied_axes", text, "caution"))
    rows = [(f"Axis {i + 1}", *_rounded(box.axes[i]), box.extents[i]) for i in range(3)]
    rows.append(("Centre", *box.center, None))
    grid = Grid(["", *"xyz", "Extent"], rows, formats=_EXACT | {"Extent": ".6g"})
    title = f"{'PCA' if box.method == 'pca' else 'Minimal'} box of {name}"
    figures = _lazily("box", views.points_view, cloud, box)
    return _report(title, [cloud], summary, findings, grid, figures)


def normals_report(
    name: str, cloud: Cloud, normals: Normals, k: int | None, radius: float | None
) -> Report:
    """Describe the normals that were estimated with this ``k`` and ``radius``."""
    columns = {key: getattr(normals, key) for key in FEATURES} | {"neighbours": normals.counts}
    spreads = {key: _deciles(values[normals.valid]) for key, values in columns.items()}
    keys = "n_invalid", "oriented", "towards", "suggested_radius"
    summary: dict[str, Any] = {"n_valid": len(cloud) - normals.n_invalid}
    summary |= {"k": k, "radius": radius} | {key: getattr(normals, key) for key in keys}
    summary |= {"medians": {key: values[1] for key, values in spreads.items()}}

    def figures() -> Iterator[Figure]:
        caption = "Colour gives the normal: more red for +x, green for +y and blue for +z."
        yield Figure("normals", views.normals_view(cloud, normals), caption)
        if normals.valid.any():
            yield Figure("curvature", views.curvature_view(cloud, normals))

    rows = [(key.capitalize(), *_rounded(values)) for key, values in spreads.items()]
    grid = Grid(["Where there is a normal", "10%", "Median", "90%"], rows)
    findings = list(_normals_findings(cloud, normals, k, radius))
    return _report(f"Normals of {name}", [cloud], summary, findings, grid, figures)


def alignment_report(
    names: Sequence[str], source: Cloud, target: Cloud, alignment: Alignment
) -> Report:
    """Describe how the source was brought onto the target."""
    keys = "matrix", "angle_deg", "rms", "overlap", "tolerance", "ambiguous", "reasons"
    summary = {key: getattr(alignment, key) for key in keys}
    summary |= {"motions": [asdict(motion) for motion in alignment.motions]}
    summary |= {"source": _sizes(source), "target": _sizes(target)}
    text = (
        f"After a turn of {alignment.angle_deg:.2f}°, {alignment.overlap:.1%} of the source lies "
        f"within {alignment.tolerance:.3g} of the target"
    )
    text += f", at an rms distance of {alignment.rms:.3g}." if alignment.overlap else "."
    findings = [Finding("fit", text, value=alignment.overlap)]
    findings += [Finding(reason, text, "caution") for reason, text in alignment.doubts.items()]
    rows = [(x, *row) for x, row in zip(("x′", "y′", "z′"), alignment.matrix, strict=False)]
    caption = "The motion, from source to target coordinates"
    grid = Grid(["", *"xyz1"], rows, caption, dict.fromkeys("xyz1", "z.12f") | {"1": "z.6f"})

    def figures() -> Iterator[Figure]:
        shift = views.shift_into_view(source, target)
        before = views.pair_view(source, target, lambda points: points + shift, "Source")
        caption = f"The source lies far off, and is drawn shifted by {spelt(shift)}."
        yield Figure("before", before, caption if shift.any() else "")
        yield Figure("after", views.pair_view(source, target, alignment.apply, "Source, aligned"))

    title = f"Alignment of {names[0]} onto {names[1]}"
    return _report(title, [source, target], summary, findings, grid, figures)


def label_parts(size: int, parts: Sequence[Array], first: int) -> Array:
    """Each point's part, counted from ``first``. Points of no part get the number before that."""
    labels = np.full(size, first - 1, np.int32)
    for number, rows in enumerate(parts, first):
        labels[rows] = number
    return labels


def _report(
    title: str,
    clouds: Sequence[Cloud],
    summary: Mapping[str, Any],
    findings: Sequence[Finding],
    grid: Grid | None,
    figures: Callable[[], Iterable[Figure]],
) -> Report:
    """A report with the clouds' sizes and notes, and a section for each figure."""
    hint = "Drag to turn and scroll to zoom; on a touch screen, tap it first."
    if max(map(len, clouds)) > views.MOST_SHOWN:
        hint += f" Each set of points is drawn from a sample of at most {views.MOST_SHOWN:,}."

    def section(figure: Figure) -> Section:
        caption = f"{figure.caption} {hint}".strip() if getattr(figure.chart, "z", None) else ""
        return Section(figure.name.capitalize(), [replace(figure, caption=caption)])

    subtitle = " onto ".join(counted(len(cloud), "point") for cloud in clouds)
    summary = {**_sizes(clouds[0]), **summary} if len(clouds) == 1 else summary
    grids, notes = [grid] if grid and grid.rows else [], [x for y in clouds for x in y.notes]
    return Report(
        title, subtitle, summary, findings, grids, notes, lambda: list(map(section, figures()))
    )


def _lazily(name: str, view: Callable[..., Any], *arguments: Any) -> Callable[[], list[Figure]]:
    return lambda: [Figure(name, view(*arguments))]


def _plane_findings(plane: Plane, inliers: int, finite: int, tilt: float) -> Iterator[Finding]:
    if plane.threshold is not None:
        share = inliers / finite
        text = f"{counted(inliers, 'point')} ({share:.1%}) lie within {plane.threshold:.3g} of it."
        yield Finding("inliers", f"The dominant plane was fitted: {text}", value=share)
    text = f"The rms distance is {plane.rms:.3g}, and the plane is {tilt:.2f}° from level."
    yield Finding("fit", text, value=plane.rms)
    # At map coordinates, the equation holds only with every digit of the normal.
    terms = " ".join(f"{x:+z.15g}{axis}" for x, axis in zip(plane.normal, "xyz", strict=True))
    yield Finding("equation", f"Its equation is {terms.lstrip('+')} {plane.offset:+z.15g} = 0.")
    if plane.thick:
        yield Finding("thick", plane.doubt, "caution", plane.rms)


def _normals_findings(
    cloud: Cloud, normals: Normals, k: int | None, radius: float | None
) -> Iterator[Finding]:
    valid = len(cloud) - normals.n_invalid
    which = f"its {k} nearest points" if k else "all the points"
    which += f" within {radius:g}" if radius else ""
    text = f"{valid:,} of the points have a normal, each from {which}."
    yield Finding("normals", text, value=valid)
    place = "" if normals.towards is None else spelt(normals.towards)
    text = {
        "viewpoint": f"They face the viewpoint {place}.",
        "direction": f"Each was given the sign that faces the direction {place}.",
        "surface": "They agree along the surface, and face its sensor, or else outward or up.",
    }[normals.oriented]
    if valid:
        yield Finding("orientation", text)
    if without := int(cloud.valid.sum()) - valid:
        text = (
            f"No normal for {counted(without, 'finite point')}: the neighbours are too few, or "
            "define no plane. "
        )
        if normals.suggested_radius:
            text += f"The radius is too small for this cloud; try {normals.suggested_radius:g}."
        else:
            text += f"A larger {'radius' if radius else 'k'} may help."
        yield Finding("invalid", text, "caution", without)


def _deciles(values: Array) -> Array:
    return np.quantile(values, [0.1, 0.5, 0.9]) if len(values) else np.full(3, np.nan)


def _sizes(cloud: Cloud) -> dict[str, int]:
    return {"n_points": len(cloud), "n_finite": int(np.count_nonzero(cloud.valid))}


def _rounded(shares: Array) -> Array:
    """Six decimals, so that a rounding error does not show as 1e-17."""
    return np.round(shares, 6) + 0.0


def _plane_summary(plane: Plane) -> dict[str, Any]:
    keys = "normal", "point", "offset", "rms", "eigenvalues", "threshold"
    tilt = np.degrees(np.arctan2(np.hypot(*plane.normal[:2]), abs(plane.normal[2])))
    extras = {"n_inliers": int(np.count_nonzero(plane.inliers)), "tilt_deg": float(tilt)}
    return {key: getattr(plane, key) for key in keys} | extras
