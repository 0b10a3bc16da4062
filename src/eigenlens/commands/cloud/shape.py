"""The reports on a cloud's plane, box and normals."""

from collections.abc import Iterator

import numpy as np

from eigenlens.cloud import Box, Cloud, Normals, Plane
from eigenlens.cloud.normals import FEATURES
from eigenlens.commands.cloud.parts import (
    EXACT,
    cloud_report,
    plane_summary,
    rounded,
    sizes,
    spelt,
    view,
)
from eigenlens.core.typing import Array
from eigenlens.core.wording import counted
from eigenlens.plot import cloud as views
from eigenlens.report.content import Figure, Finding, Grid, Report, Section


def plane_report(name: str, cloud: Cloud, plane: Plane) -> Report:
    """Describe a fitted plane."""
    summary = sizes(cloud) | plane_summary(plane)
    inliers, finite, tilt = (summary[key] for key in ("n_inliers", "n_finite", "tilt_deg"))
    summary |= {"robust": plane.threshold is not None, "thick": plane.thick}
    summary["n_outliers"] = finite - inliers

    def sections() -> list[Section]:
        histogram = Figure("distances", views.distance_histogram(cloud, plane))
        return [
            view("Plane", views.plane_view(cloud, plane), cloud),
            Section("Distances near the plane", [histogram]),
        ]

    rows = [("Normal", *rounded(plane.normal)), ("Point", *plane.point)]
    grid = Grid(["", *"xyz"], rows, formats=EXACT)
    findings = list(_plane_findings(plane, inliers, finite, tilt))
    return cloud_report(f"Plane of {name}", [cloud], summary, findings, grid, sections)


def box_report(name: str, cloud: Cloud, box: Box) -> Report:
    """Describe a bounding box."""
    keys = "method", "center", "axes", "extents", "volume", "corners", "eigenvalues", "tied"
    summary = {**sizes(cloud), **{key: getattr(box, key) for key in keys}}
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
    rows = [(f"Axis {i + 1}", *rounded(box.axes[i]), box.extents[i]) for i in range(3)]
    rows.append(("Centre", *box.center, None))
    grid = Grid(["", *"xyz", "Extent"], rows, formats=EXACT | {"Extent": ".6g"})
    title = f"{'PCA' if box.method == 'pca' else 'Minimal'} box of {name}"

    def sections() -> list[Section]:
        return [view("Box", views.box_view(cloud, box), cloud)]

    return cloud_report(title, [cloud], summary, findings, grid, sections)


def normals_report(
    name: str, cloud: Cloud, normals: Normals, k: int | None, radius: float | None
) -> Report:
    """Describe the normals that were estimated with this ``k`` and ``radius``."""
    spreads = {key: _deciles(getattr(normals, key)[normals.valid]) for key in FEATURES}
    spreads["neighbours"] = _deciles(normals.counts[normals.valid])
    summary = {
        **sizes(cloud),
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
        shown = [view("Normals", views.normals_view(cloud, normals), cloud, caption)]
        if normals.valid.any():
            shown.append(view("Curvature", views.curvature_view(cloud, normals), cloud))
        return shown

    rows = [(key.capitalize(), *rounded(values)) for key, values in spreads.items()]
    grid = Grid(["Where there is a normal", "10%", "Median", "90%"], rows)
    findings = list(_normals_findings(cloud, normals, k, radius))
    return cloud_report(f"Normals of {name}", [cloud], summary, findings, grid, sections)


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
    place = "" if normals.towards is None else spelt(normals.towards)
    text = {
        "viewpoint": f"They face the viewpoint {place}.",
        "direction": f"Each was given the sign that faces the direction {place}.",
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


def _deciles(values: Array) -> Array:
    return np.quantile(values, [0.1, 0.5, 0.9]) if len(values) else np.full(3, np.nan)
