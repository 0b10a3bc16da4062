"""Two folders of photos as tables of features, and the photos that differ most."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import pairwise_distances_argmin_min

from eigenlens.commands.image.inspection import picture_column, small_picture
from eigenlens.core.errors import InputError
from eigenlens.core.wording import counted, listed
from eigenlens.frames.table import Table
from eigenlens.image.backbone import BACKBONE, RESOLUTION, Backbone, open_backbone
from eigenlens.image.photos import Photos, as_photos
from eigenlens.report.content import Column, Finding, Listing, Report, Section

_SHOWN, _NAMED = 10, 3
_ROLES = ("source", "target")


@dataclass(frozen=True, eq=False)
class PhotoDomains:
    """The source's and the target's photos, and a row of features for each photo."""

    photos: tuple[Photos, Photos]
    tables: tuple[Table, Table]

    @classmethod
    def of(cls, source: Any, target: Any, backbone: str | None) -> "PhotoDomains":
        """A photo's features are the mean of its patches' features."""
        first, second = as_photos(source).readable(), as_photos(target).readable()
        network = open_backbone(backbone or BACKBONE, None, RESOLUTION, None)
        return cls((first, second), (_described(first, network), _described(second, network)))

    def added_to(self, report: Report) -> Report:
        """The report, with the photos that are farthest from any in the other folder."""
        listings, farthest = [], {}
        for own in (1, 0):
            rows, others = self.tables[own].values, self.tables[1 - own].values
            nearest, distances = pairwise_distances_argmin_min(rows, others)
            order = np.argsort(-distances, kind="stable")[:_SHOWN]
            farthest[_ROLES[own]] = list(rows.index[order])
            pictures = [small_picture(self.photos[own].items[n]) for n in order]
            matches = [small_picture(self.photos[1 - own].items[n]) for n in nearest[order]]
            columns = [
                Column("Photo", np.array(farthest[_ROLES[own]], object), "text"),
                Column("Distance", distances[order]),
                picture_column("Picture", pictures),
                picture_column(f"Nearest in the {_ROLES[1 - own]}", matches),
            ]
            caption = f"The {_ROLES[own]}'s photos that the {_ROLES[1 - own]} covers least."
            listings.append(Listing(f"{_ROLES[own]}-photos", columns, caption=caption))
        text = f"Least like any source photo: {listed(farthest['target'][:_NAMED])}."
        return replace(
            report,
            summary={**report.summary, "most_different": farthest},
            findings=[
                *(x for x in report.findings if x.topic != "features"),
                Finding("most_different", text),
            ],
            sections=lambda: [Section("The photos that differ most", listings), *report.sections()],
        )


def _described(photos: Photos, backbone: Backbone) -> Table:
    rows = []
    with backbone.mapping(
        lambda _, features: features.mean(axis=(0, 1)), photos.items, f"Reading {photos.name}"
    ) as results:
        for result in results:
            if isinstance(result, InputError):
                raise result
            rows.append(result)
    ids = pd.Index(photos.names, name="image")
    values = pd.DataFrame(
        np.array(rows, float), ids, [f"feature {n + 1}" for n in range(len(rows[0]))]
    )
    labels = pd.DataFrame({"label": [photo.label or None for photo in photos.items]}, ids)
    note = (
        f"Described {counted(len(ids), 'photo')} of {photos.name} by the mean of layer "
        f"{backbone.spec.layer} of {backbone.spec.title}."
    )
    return Table(values, labels.dropna(axis=1, how="all"), (note, *photos.notes), photos.name)
