"""The reports on a scene that is thinned or taken apart."""

from collections.abc import Sequence

import numpy as np

from eigenlens.cloud import Cloud, Plane
from eigenlens.cloud.segmentation import Segmentation
from eigenlens.commands.cloud.parts import EXACT, cloud_report, plane_summary, sizes, spelt, view
from eigenlens.core.typing import Array
from eigenlens.core.wording import counted
from eigenlens.plot import cloud as views
from eigenlens.report.content import Finding, Grid, Report, Section

# A street has hundreds of objects. The JSON has them all.
_MOST_LISTED = 20


def planes_report(name: str, cloud: Cloud, planes: Sequence[Plane]) -> Report:
    """Describe the planes of a scene."""
    counts, entries = sizes(cloud), [plane_summary(plane) for plane in planes]
    share = sum(entry["n_inliers"] for entry in entries) / counts["n_finite"]
    text = f"{share:.1%} of the points lie on {counted(len(planes), 'plane')}."
    if not planes:
        text = "No part of the cloud is a real plane."
    rows = [
        (number, x["n_inliers"], spelt(x["normal"], ".3f"), x["tilt_deg"], x["rms"], x["threshold"])
        for number, x in enumerate(entries, 1)
    ]
    formats = {"Tilt (°)": ".1f", "Rms": ".3g", "Threshold": ".3g"}
    grid = Grid(["Plane", "Points", "Normal", *formats], rows, formats=formats)

    def sections() -> list[Section]:
        return [view("Planes", views.planes_view(cloud, planes), cloud)]

    summary = {**counts, "n_planes": len(planes), "planes": entries}
    findings = [Finding("planes", text, value=share)]
    return cloud_report(f"Planes of {name}", [cloud], summary, findings, grid, sections)


def objects_report(name: str, cloud: Cloud, scene: Segmentation) -> Report:
    """Describe the supporting plane and the objects on it."""
    support, keys = plane_summary(scene.support), ("center", "axes", "extents", "volume", "corners")
    entries = [
        {"object": number, "n_points": len(thing.indices)} | {x: getattr(thing, x) for x in keys}
        for number, thing in enumerate(scene.objects, 1)
    ]
    plane = (
        f"The supporting plane faces {spelt(support['normal'], '.3f')}, and holds "
        f"{counted(support['n_inliers'], 'point')} within {support['threshold']:.3g}."
    )
    found = (
        f"It carries {counted(len(entries), 'object')}; closer than {scene.gap:.3g}, parts join."
    )
    findings = [Finding("support", plane), Finding("objects", found, value=len(entries))]
    rows = [
        (number, len(thing.indices), *np.round(thing.center, _decimals(scene.gap)), *thing.extents)
        for number, thing in enumerate(scene.objects[:_MOST_LISTED], 1)
    ]
    formats = EXACT | dict.fromkeys(["Length", "Width", "Height"], ".3g")
    which = "Each box's" if len(rows) == len(entries) else f"The {len(rows)} with most points:"
    grid = Grid(["Object", "Points", *formats], rows, f"{which} centre and size", formats)

    def sections() -> list[Section]:
        return [view("Objects", views.objects_view(cloud, scene.support, scene.objects), cloud)]

    summary = {**sizes(cloud), "support": support, "gap": scene.gap}
    summary |= {"n_objects": len(entries), "objects": entries}
    return cloud_report(f"Objects in {name}", [cloud], summary, findings, grid, sections)


def thinning_report(name: str, cloud: Cloud, thinned: Cloud, voxel: float) -> Report:
    """Describe what is left of a cloud."""
    text = f"Cubes of side {voxel:g} leave {counted(len(thinned), 'point')}."
    summary = {**sizes(cloud), "voxel": voxel, "n_kept": len(thinned)}

    def sections() -> list[Section]:
        return [view("Thinned", views.points_view(thinned), thinned)]

    findings = [Finding("kept", text, value=len(thinned))]
    return cloud_report(f"{name}, thinned", [cloud], summary, findings, None, sections)


def plane_labels(cloud: Cloud, planes: Sequence[Plane]) -> Array:
    """Each point's plane, counted from 1; 0 for none."""
    labels = np.zeros(len(cloud), np.int32)
    for number, plane in enumerate(planes, 1):
        labels[plane.inliers] = number
    return labels


def object_labels(scene: Segmentation) -> Array:
    """Each point's object, counted from 1; 0 on the support, and −1 elsewhere."""
    labels = scene.support.inliers.astype(np.int32) - 1
    for number, thing in enumerate(scene.objects, 1):
        labels[thing.indices] = number
    return labels


def _decimals(gap: float) -> int:
    """Two digits finer than the gap."""
    return 2 - int(np.floor(np.log10(gap)))
