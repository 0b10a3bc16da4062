"""The reports on a cloud's plane, box, normals and alignment."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from eigenlens.cloud import Alignment, Box, Cloud, Normals, Plane
from eigenlens.cloud.normals import FEATURES
from eigenlens.core.typing import Array
from eigenlens.core.wording import counted
from eigenlens.plot import cloud as views
from eigenlens.report.content import Figure, Finding, Grid, Report, Section

# Enough digits for millimetres at map coordinates.
_EXACT = dict.fromkeys("xyz", ".10g")
_AMBIGUITIES = {
    "overlap": "Less than half of the source lies on the target, so this pose may be wrong. Crop "
    "both clouds to the part that they share, and check that their units agree.",
    "symmetry": "A different pose fits about as well: the shape is symmetric, or nearly so.",
    "sliding": "The source can slide or turn along the target without leaving it, as on a plane, "
    "a cylinder or a sphere, so part of the pose is not fixed by the shape.",
}


def plane_report(name: str, cloud: Cloud, plane: Plane) -> Report:
    """Describe a fitted plane."""
    inliers, finite = int(plane.inliers.sum()), int(cloud.valid.sum())
    tilt = float(np.degrees(np.arctan2(np.hypot(*plane.normal[:2]), abs(plane.normal[2]))))
    summary = {
        **_sizes(cloud),
        **{key: getattr(plane, key) for key in ("normal", "point", "offset", "rms", "eigenvalues")},
        "robust": plane.threshold is not None,
        "threshold": plane.threshold,
        "n_inliers": inliers,
        "n_outliers": finite - inliers,
        "tilt_deg": tilt,
        "thick": plane.thick,
    }

    def sections() -> list[Section]:
        histogram = Figure("distances", views.distance_histogram(cloud, plane))
        return [
            _view("Plane", views.plane_view(cloud, plane), cloud),
            Section("Distances near the plane", [histogram]),
        ]

    rows = [("Normal", *_rounded(plane.normal)), ("Point", *plane.point)]
    grid = Grid(["", *"xyz"], rows, formats=_EXACT)
    findings = list(_plane_findings(plane, inliers, finite, tilt))
    return _report(f"Plane of {name}", [cloud], summary, findings, grid, sections)


def box_report(name: str, cloud: Cloud, box: Box) -> Report:
    """Describe a bounding box."""
    keys = "method", "center", "axes", "extents", "volume", "corners", "eigenvalues", "tied"
    summary = {**_sizes(cloud), **{key: getattr(box, key) for key in keys}}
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

    def sections() -> list[Section]:
        return [_view("Box", views.box_view(cloud, box), cloud)]

    return _report(title, [cloud], summary, findings, grid, sections)


def normals_report(
    name: str, cloud: Cloud, normals: Normals, k: int | None, radius: float | None
) -> Report:
    """Describe the normals that were estimated with this ``k`` and ``radius``."""
    spreads = {key: _deciles(getattr(normals, key)[normals.valid]) for key in FEATURES}
    spreads["neighbours"] = _deciles(normals.counts[normals.valid])
    summary = {
        **_sizes(cloud),
        "n_valid": len(cloud) - normals.n_invalid,
        "k": k,
        "radius": radius,
        **{
            x: getattr(normals, x) for x in ("n_invalid", "oriented", "towards", "suggested_radius")
        },
        "medians": {key: values[1] for key, values in spreads.items()},
    }

    def sections() -> list[Section]:
        caption = "Colour gives the normal: more red for +x, green for +y and blue for +z."
        shown = [_view("Normals", views.normals_view(cloud, normals), cloud, caption)]
        if normals.valid.any():
            shown.append(_view("Curvature", views.curvature_view(cloud, normals), cloud))
        return shown

    rows = [(key.capitalize(), *_rounded(values)) for key, values in spreads.items()]
    grid = Grid(["Where there is a normal", "10%", "Median", "90%"], rows)
    findings = list(_normals_findings(cloud, normals, k, radius))
    return _report(f"Normals of {name}", [cloud], summary, findings, grid, sections)


def alignment_report(
    names: Sequence[str], source: Cloud, target: Cloud, alignment: Alignment
) -> Report:
    """Describe how the source was brought onto the target."""
    keys = "matrix", "angle_deg", "rms", "overlap", "tolerance", "ambiguous", "reasons"
    summary = {"source": _sizes(source), "target": _sizes(target)}
    summary |= {key: getattr(alignment, key) for key in keys}
    text = (
        f"After a turn of {alignment.angle_deg:.2f}°, {alignment.overlap:.1%} of the source lies "
        f"within {alignment.tolerance:.3g} of the target"
    )
    text += f", at an rms distance of {alignment.rms:.3g}." if alignment.overlap else "."
    findings = [Finding("fit", text, value=alignment.overlap)]
    findings += [Finding(reason, _AMBIGUITIES[reason], "caution") for reason in alignment.reasons]
    rows = [(x, *row) for x, row in zip(("x′", "y′", "z′"), alignment.matrix, strict=False)]
    caption = "The motion, from source to target coordinates"
    grid = Grid(["", *"xyz1"], rows, caption, dict.fromkeys("xyz1", "z.12f") | {"1": "z.6f"})

    def sections() -> list[Section]:
        view = views.alignment_view(source, target, alignment)
        return [_view("Alignment", view, max(source, target, key=len))]

    title = f"Alignment of {names[0]} onto {names[1]}"
    return _report(title, [source, target], summary, findings, grid, sections)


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
    if plane.thick and plane.threshold is None:
        text = "The points do not lie on one thin plane. To find one among clutter, use --robust."
        yield Finding("thick", text, "caution", plane.rms)
    elif plane.thick:
        text = (
            "These inliers are thick for their width, so they may be no real plane. If you know "
            "how flat it should be, give --threshold."
        )
        yield Finding("thick", text, "caution", plane.rms)


def _normals_findings(
    cloud: Cloud, normals: Normals, k: int | None, radius: float | None
) -> Iterator[Finding]:
    valid = len(cloud) - normals.n_invalid
    which = f"its {k} nearest points" if k else "all the points"
    which += f" within {radius:g}" if radius else ""
    yield Finding(
        "normals", f"{valid:,} of the points have a normal, each from {which}.", value=valid
    )
    place = "" if normals.towards is None else ", ".join(f"{x:.10g}" for x in normals.towards)
    text = {
        "viewpoint": f"They face the viewpoint ({place}).",
        "direction": f"Each was given the sign that faces the direction ({place}).",
        "surface": "They agree along the surface, and point out of it where it is closed.",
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


def _report(
    title: str,
    clouds: Sequence[Cloud],
    summary: Mapping[str, Any],
    findings: Sequence[Finding],
    grid: Grid,
    sections: Callable[[], Sequence[Section]],
) -> Report:
    subtitle = " onto ".join(counted(len(cloud), "point") for cloud in clouds)
    notes = [note for cloud in clouds for note in cloud.notes]
    return Report(title, subtitle, summary, findings, [grid], notes, sections)


def _view(title: str, spec: Mapping[str, Any], cloud: Cloud, caption: str = "") -> Section:
    words = [caption, "Drag to turn and scroll to zoom."]
    if len(cloud) > views.MOST_SHOWN:
        words.append(f"Each set of points is drawn from a sample of at most {views.MOST_SHOWN:,}.")
    return Section(title, [Figure(title.lower(), spec, " ".join(words).strip())])


def _sizes(cloud: Cloud) -> dict[str, int]:
    return {"n_points": len(cloud), "n_finite": int(np.count_nonzero(cloud.valid))}


def _rounded(shares: Array) -> Array:
    """Six decimals, so that a rounding error does not show as 1e-17."""
    return np.round(shares, 6) + 0.0


def _deciles(values: Array) -> Array:
    return np.quantile(values, [0.1, 0.5, 0.9]) if len(values) else np.full(3, np.nan)
