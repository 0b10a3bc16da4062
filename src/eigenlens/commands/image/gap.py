"""Two folders of photos as tables of features, and the photos that differ most."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import pairwise_distances_argmin_min

from eigenlens.commands.image.inspection import picture_column
from eigenlens.core.errors import InputError
from eigenlens.core.wording import counted, listed
from eigenlens.frames.table import Table
from eigenlens.image.backbone import BACKBONE, RESOLUTION, Backbone, open_backbone
from eigenlens.image.photos import Photos, as_photos
from eigenlens.report.content import Column, Finding, Listing, Report, Section

_SHOWN, _NAMED = 10, 3


@dataclass(frozen=True, eq=False)
class PhotoDomains:
    """The source's and the target's photos, and a row of features for each photo."""

    photos: tuple[Photos, Photos]
    tables: tuple[Table, Table]

    @classmethod
    def of(cls, source: Any, target: Any, backbone: str | None) -> "PhotoDomains":
        """A photo's features are the mean of its patches' features."""
        first, second = (as_photos(x).readable().with_white() for x in (source, target))
        network = open_backbone(backbone or BACKBONE, None, RESOLUTION, None)
        return cls((first, second), (_described(first, network), _described(second, network)))

    def added_to(self, report: Report) -> Report:
        """The report, with the photos that are farthest from any in the other folder."""
        listings, farthest = [], {}
        for own, role, other in ((1, "target", "source"), (0, "source", "target")):
            rows, others = self.tables[own].values, self.tables[1 - own].values
            nearest, distances = pairwise_distances_argmin_min(rows, others)
            order = np.argsort(-distances, kind="stable")[:_SHOWN]
            farthest[role] = rows.index[order].to_numpy(object)
            matches = [self.photos[1 - own].items[n] for n in nearest[order]]
            columns = [
                Column("Photo", farthest[role], "text"),
                Column("Distance", distances[order]),
                picture_column("Picture", [self.photos[own].items[n] for n in order]),
                picture_column(f"Nearest in the {other}", matches),
            ]
            caption = f"The {role}'s photos that the {other} covers least."
            listings.append(Listing(f"{role}-photos", columns, caption=caption))
        text = f"Least like any source photo: {listed(farthest['target'][:_NAMED])}."
        kept = [finding for finding in report.findings if finding.topic != "features"]
        return replace(
            report,
            summary={**report.summary, "most_different": farthest},
            findings=[*kept, Finding("most_different", text)],
            sections=lambda: [Section("The photos that differ most", listings), *report.sections()],
        )


def _described(photos: Photos, backbone: Backbone) -> Table:
    rows = []
    for _, row in backbone.map(lambda _, x: x.mean((0, 1)), photos.items, f"Reading {photos.name}"):
        if isinstance(row, InputError):
            raise row
        rows.append(row)
    values = pd.DataFrame(rows, photos.labels.index, dtype=float)
    note = (
        f"Described {counted(len(rows), 'photo')} of {photos.name} by the mean of layer "
        f"{backbone.spec.layer} of {backbone.spec.title}."
    )
    values.columns = [f"feature {n + 1}" for n in values]
    return Table(values, photos.labels, (note, *photos.notes), photos.name)
