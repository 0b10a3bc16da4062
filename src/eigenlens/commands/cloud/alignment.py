"""The report on an alignment."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from eigenlens.cloud import Alignment, Cloud, Motion
from eigenlens.commands.cloud.parts import cloud_report, sizes, spelt, view
from eigenlens.plot import cloud as views
from eigenlens.report.content import Finding, Grid, Report, Section

_DOUBTS = {
    "overlap": "Too little of the two surfaces agrees, so this pose may be wrong. Crop both clouds "
    "to the part that they share, and check that their units agree.",
    "symmetry": "A different pose fits about as well: the shape is symmetric or repeats itself.",
    "sliding": "The shape does not fix the whole pose. Without leaving the target, the source can",
    "mirror": "The source's mirror image fits far better, so one cloud is left-handed. Check "
    "whether two of its axes are swapped, or one is reversed.",
    "initial": "A pose far from the initial one fits better. Leave out --initial to find it.",
}


def alignment_report(
    names: Sequence[str], source: Cloud, target: Cloud, alignment: Alignment
) -> Report:
    """Describe how the source was brought onto the target."""
    keys = "matrix", "angle_deg", "rms", "overlap", "tolerance", "ambiguous", "reasons"
    summary = {key: getattr(alignment, key) for key in keys}
    summary |= {"motions": [asdict(motion) for motion in alignment.motions]}
    summary |= {"source": sizes(source), "target": sizes(target)}
    text = (
        f"After a turn of {alignment.angle_deg:.2f}°, {alignment.overlap:.1%} of the source lies "
        f"within {alignment.tolerance:.3g} of the target"
    )
    text += f", at an rms distance of {alignment.rms:.3g}." if alignment.overlap else "."
    findings = [Finding("fit", text, value=alignment.overlap)]
    motions = f" {'; or '.join(map(_in_words, alignment.motions))}."
    for reason in alignment.reasons:
        text = _DOUBTS[reason] + (motions if reason == "sliding" else "")
        findings.append(Finding(reason, text, "caution"))
    rows = [(x, *row) for x, row in zip(("x′", "y′", "z′"), alignment.matrix, strict=False)]
    caption = "The motion, from source to target coordinates"
    grid = Grid(["", *"xyz1"], rows, caption, dict.fromkeys("xyz1", "z.12f") | {"1": "z.6f"})

    def sections() -> list[Section]:
        larger = max(source, target, key=len)
        before, shift = views.before_view(source, target)
        moved = f"The source lies far off, and is drawn shifted by {spelt(shift)}."
        return [
            view("Before", before, larger, moved if np.any(shift) else ""),
            view("After", views.alignment_view(source, target, alignment), larger),
        ]

    title = f"Alignment of {names[0]} onto {names[1]}"
    return cloud_report(title, [source, target], summary, findings, grid, sections)


def _in_words(motion: Motion) -> str:
    if motion.kind == "slide":
        return f"slide along {spelt(motion.axis, '.3f')}"
    return f"turn about the axis {spelt(motion.axis, '.3f')} through {spelt(motion.point)}"
