"""``monitor fit`` and ``monitor check`` on photos: their verdicts, findings and pages."""

import heapq
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.commands.excess import excess_finding
from eigenlens.core.errors import InputError, UnsupportedRateWarning
from eigenlens.core.typing import Array
from eigenlens.core.wording import counted, listed, percent
from eigenlens.image.monitor import ImageMonitor, Inspection
from eigenlens.image.photos import Photo, Photos, as_bytes, resized, with_channels, within
from eigenlens.io.tables.read import read_table
from eigenlens.plot.chart import Axis, Chart, Points, Rule
from eigenlens.plot.pictures import data_address, painted
from eigenlens.plot.style import BLUE, RED
from eigenlens.report.content import Column, Figure, Finding, Grid, Listing, Report, Section

# A page shows so many alarms in so many pixels, or else the highest few; a terminal names so many.
_MOST_SHOWN, _SHOWN_PIXELS, _FEWEST_SHOWN, _NAMED = 200, 260**2, 4, 10
_MOST_LISTED, _MOST_CLASSES = 1000, 30
# Heat starts to show at this share of the limit, is hottest at the second, and hides at most the
# third of the photo. Weak and strong alarms thus look different.
_COOL, _HOT, _OPACITY = 0.6, 1.5, 0.7
_HEAT = ("#F0E442", "#E69F00", "#D50000")


def fit_photos(monitor: ImageMonitor, photos: Photos, groups: str | None) -> Report:
    """``groups`` is "label" for the subfolders, or a file that gives each photo's group."""
    labels = None if groups is None else _groups(photos, groups)
    with warnings.catch_warnings(action="ignore", category=UnsupportedRateWarning):
        warnings.filterwarnings("ignore", "Left out")  # The findings say both.
        monitor.fit(photos, groups=labels)
    scores, calibration, limit = monitor.held_out_scores_, monitor.calibration_, monitor.limit_
    summary = _settings(monitor) | {
        "n_samples": calibration.n_rows,
        "calibration": {**asdict(calibration), "supported_rate": calibration.supported_rate},
        "unreadable": np.array(photos.names)[np.isnan(scores)],
    }
    supported = f"These photos support a rate of {percent(calibration.supported_rate)} or more."
    findings = [
        Finding("rule", _rule(monitor), value=limit),
        *(Finding("calibration", note) for note in (*monitor.notes_, supported)),
        *(Finding("limit", text, "caution") for text in monitor.cautions_),
    ]

    def sections() -> list[Section]:
        items = photos.with_white(monitor.white_).items
        highest = [n for n in np.argsort(-scores)[: 2 * _FEWEST_SHOWN] if scores[n] >= 0]
        shown = [Inspection(items[n], scores[n]) for n in highest]
        caption = "They decide the limit. If one is not good, take it out and fit again."
        return [
            _score_section(scores, limit, "Each photo's score when it was held out."),
            Section("The most unusual good photos", [_listing(shown, limit, caption)]),
        ]

    size = counted(calibration.n_rows, "photo")
    return Report(f"Monitor of {photos.name}", size, summary, findings, (), photos.notes, sections)


def check_photos(monitor: ImageMonitor, photos: Photos) -> tuple[pd.DataFrame, Report]:
    """A verdict for each photo, and the report. Only the worst keep their heat maps."""
    rows: list[tuple[Any, ...]] = []

    def readable() -> Iterator[Inspection]:
        for found in monitor.inspect(photos):
            if found.fault:
                rows.append(("unreadable", np.nan, np.nan, np.nan, found.fault))
                continue
            verdict = "normal" if found.score <= monitor.limit_ else "alarm"
            rows.append((verdict, found.score, *_peak(found), ""))
            yield found

    worst = heapq.nlargest(_MOST_SHOWN, readable(), key=lambda x: x.score)
    names = pd.Index(photos.names, name="image")
    verdicts = pd.DataFrame(rows, names, ["verdict", "score", "x", "y", "fault"])
    verdicts[list(photos.labels)] = photos.labels.to_numpy()
    return verdicts, _check_report(monitor, photos, verdicts, worst)


def _check_report(
    monitor: ImageMonitor, photos: Photos, verdicts: pd.DataFrame, worst: list[Inspection]
) -> Report:
    count, limit, rate = len(verdicts), monitor.limit_, monitor.calibration_.false_alarm
    failed, faults = verdicts["verdict"] != "normal", verdicts["fault"][verdicts["fault"] != ""]
    alarms = verdicts[failed].sort_values("score", ascending=False, na_position="first")
    most, over = monitor.calibration_.most_alarms(count), [x for x in worst if x.score > limit]
    classes = []
    if "label" in verdicts and verdicts["label"].nunique() <= _MOST_CLASSES:
        by_label = failed.groupby(verdicts["label"].fillna("(none)").to_numpy())
        classes = [(x, len(y), int(y.sum()), y.mean()) for x, y in by_label]
    records = alarms[["verdict", "score", "x", "y"]].rename_axis("id").reset_index()
    summary = _settings(monitor) | {
        "n_samples": count,
        "n_alarms": len(alarms),
        "alarm_rate": len(alarms) / count,
        "expected_alarms": count * rate,
        "most_expected": most,
        "excess": len(alarms) > most,
        "n_unreadable": len(faults),
        "by_class": {"label": {x: {"rows": n, "alarms": y, "rate": z} for x, n, y, z in classes}},
        "alarms": records.head(_MOST_LISTED).to_dict("records"),
    }
    size = f"{counted(len(alarms), 'alarm')} in {counted(count, 'photo')}"
    findings = [excess_finding(monitor.calibration_, len(alarms), count, "photo")]
    if len(faults):
        text = f"Unreadable, and counted as alarms: {listed(faults.index)}. {faults.iloc[0]}."
        findings.append(Finding("unreadable", text, "caution", len(faults)))
    findings += [Finding("limit", text, "caution") for text in monitor.cautions_]
    named = [(x.photo.name, x.score / limit, *_peak(x)) for x in over[:_NAMED]]
    grids = [
        Grid(("Folder", "Photos", "Alarms", "Rate"), classes, formats={"Rate": ".1%"}),
        Grid(("Photo", "Times the limit", "x", "y"), named, "The worst alarms", brief=True),
    ]

    def sections() -> list[Section]:
        caption = "Worst first." if over else "No readable photo alarms. These came nearest."
        if len(over) < len(alarms) - len(faults):
            caption = f"The {len(over)} worst, in order. verdicts.csv has them all."
        shown = over or worst[:_FEWEST_SHOWN]
        return [
            Section("Alarms", [_listing(shown, limit, caption)] if shown else []),
            Section("Unreadable files", list(faults[:_MOST_LISTED])),
            _score_section(verdicts["score"].to_numpy(), limit, "The dashed line is the limit."),
            Section("The monitor", [" ".join([_rule(monitor), *monitor.notes_])]),
        ]

    filled = [grid for grid in grids if grid.rows]
    return Report(
        f"Check of {photos.name}", size, summary, findings, filled, photos.notes, sections
    )


def _groups(photos: Photos, groups: str) -> Any:
    if groups == "label":
        return [photo.label or None for photo in photos.items]
    if not Path(groups).is_file():
        raise InputError(
            f'--groups got "{groups}"; for photos give "label" for the subfolders, or a table with '
            "each file's name and its group"
        )
    table = read_table(groups, id="1", header=True)
    columns = table.labels.join(table.values).dropna(axis=1, how="all")
    if columns.shape[1] != 1:
        raise InputError(f"{table.name} must have two columns: a file's name, and its group")
    return dict(zip(columns.index.astype(str), columns.iloc[:, 0], strict=True))


def _settings(monitor: ImageMonitor) -> dict[str, Any]:
    spec = monitor.features_
    return {
        "false_alarm": monitor.calibration_.false_alarm,
        "limit": monitor.limit_,
        "backbone": spec.title,
        "revision": spec.revision,
        "layer": spec.layer,
        "resolution": spec.resolution,
        "n_modes": len(monitor.modes_),
    }


def _rule(monitor: ImageMonitor) -> str:
    return (
        f"A photo alarms when its worst patches score above {monitor.limit_:.4g}, which is "
        f"meant to happen to {percent(monitor.calibration_.false_alarm)} of good photos. "
        f"A patch scores its residual in {counted(len(monitor.modes_), 'local PCA')} of layer "
        f"{monitor.features_.layer} of {monitor.features_.title}."
    )


def _peak(found: Inspection) -> list[int]:
    """The x and y of its worst patch, in the photo's pixels."""
    grid = np.asarray(found.patches)
    middle = np.add(np.unravel_index(grid.argmax(), grid.shape), 0.5)
    return (middle / grid.shape * found.photo.shape[:2]).astype(int).tolist()[::-1]


def _score_section(scores: Array, limit: float, caption: str) -> Section:
    places, over = np.arange(1, len(scores) + 1), scores > limit
    marks = [
        Points(places[~over], scores[~over], colour=BLUE, name="within the limit"),
        Points(places[over], scores[over], colour=RED, name="over the limit"),
        Rule(y=limit),
    ]
    across = Axis("Photo", whole=True, range=(0, len(scores) + 1))
    chart = Chart(marks, across, Axis("Score", zero=True), height=320)
    return Section("Scores", [Figure("scores", chart, caption, lead=True)])


def _listing(shown: list[Inspection], limit: float, caption: str) -> Listing:
    photos = [found.photo for found in shown]
    columns = [
        Column("Photo", np.array([photo.name for photo in photos], object), "text"),
        Column("Times the limit", np.array([found.score / limit for found in shown])),
        picture_column("Picture", photos),
    ]
    if heats := [x.patches / limit for x in shown if x.patches is not None]:
        columns.append(picture_column("Heat map", photos, heats))
    return Listing("photos", columns, caption=caption)


def picture_column(title: str, photos: list[Photo], heats: Sequence[Array] = ()) -> Column:
    """Small pictures for a listing, each under its heat map if given."""

    def address(place: int) -> str:
        try:
            levels = photos[place].levels(within(photos[place].shape, _SHOWN_PIXELS))
        except InputError:  # The file has changed since it was judged.
            return ""
        pixels = with_channels(as_bytes(255 * levels), True)
        if heats:
            heat = resized(heats[place], pixels.shape[:2])
            opacity = np.interp(heat, (_COOL, 1), (0, _OPACITY))[..., None]
            pixels = as_bytes((1 - opacity) * pixels + opacity * painted(heat, _HEAT, _COOL, _HOT))
        return data_address(pixels)

    return Column(title, np.array([address(n) for n in range(len(photos))], object), "picture")
