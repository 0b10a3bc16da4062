"""What the reports on clouds share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from eigenlens.cloud import Cloud, Plane
from eigenlens.core.typing import Array
from eigenlens.core.wording import counted
from eigenlens.plot import cloud as views
from eigenlens.plot.chart import Chart
from eigenlens.report.content import Figure, Finding, Grid, Report, Section

#: Enough digits for millimetres at map coordinates.
EXACT = dict.fromkeys("xyz", ".10g")


def cloud_report(
    title: str,
    clouds: Sequence[Cloud],
    summary: Mapping[str, Any],
    findings: Sequence[Finding],
    grid: Grid | None,
    sections: Callable[[], Sequence[Section]],
) -> Report:
    """A report that carries the clouds' sizes and notes."""
    subtitle = " onto ".join(counted(len(cloud), "point") for cloud in clouds)
    notes = [note for cloud in clouds for note in cloud.notes]
    return Report(
        title, subtitle, summary, findings, [grid] if grid and grid.rows else [], notes, sections
    )


def view(title: str, chart: Chart, cloud: Cloud, caption: str = "") -> Section:
    """A section with one 3D figure."""
    words = [caption, "Drag to turn and scroll to zoom; on a touch screen, tap it first."]
    if len(cloud) > views.MOST_SHOWN:
        words.append(f"Each set of points is drawn from a sample of at most {views.MOST_SHOWN:,}.")
    return Section(title, [Figure(title.lower(), chart, " ".join(words).strip())])


def sizes(cloud: Cloud) -> dict[str, int]:
    """The counts that every summary begins with."""
    return {"n_points": len(cloud), "n_finite": int(np.count_nonzero(cloud.valid))}


def rounded(shares: Array) -> Array:
    """Six decimals, so that a rounding error does not show as 1e-17."""
    return np.round(shares, 6) + 0.0


def plane_summary(plane: Plane) -> dict[str, Any]:
    """A plane's figures for ``--json``."""
    keys = "normal", "point", "offset", "rms", "eigenvalues", "threshold"
    tilt = np.degrees(np.arctan2(np.hypot(*plane.normal[:2]), abs(plane.normal[2])))
    extras = {"n_inliers": int(np.count_nonzero(plane.inliers)), "tilt_deg": float(tilt)}
    return {key: getattr(plane, key) for key in keys} | extras


def spelt(vector: Array, digits: str = ".10g") -> str:
    """A point or direction in a sentence."""
    return f"({', '.join(format(x, f'z{digits}') for x in vector)})"
