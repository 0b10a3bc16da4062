"""``monitor fit`` and ``monitor check`` on photos: their verdicts, findings and pages."""

import heapq
import warnings
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.errors import InputError, UnsupportedRateWarning
from eigenlens.core.typing import Array
from eigenlens.core.wording import counted, listed, percent
from eigenlens.image.monitor import ImageMonitor, Inspection
from eigenlens.image.photos import Photo, Photos, as_bytes, attempt, preview, resized
from eigenlens.io.tables.read import read_table
from eigenlens.plot.chart import Axis, Chart, Points, Rule
from eigenlens.plot.pictures import data_address, painted
from eigenlens.plot.style import BLUE, RED
from eigenlens.report.content import Column, Figure, Finding, Grid, Listing, Report, Section

# A page shows so many alarms in so many pixels, or else the highest few; a terminal names so many.
_MOST_SHOWN, _SHOWN_PIXELS, _FEWEST_SHOWN, _NAMED = 200, 260**2, 4, 10
_MOST_LISTED, _MOST_CLASSES = 1000, 30
# A shorter axis would get ticks between whole numbers.
_FEWEST_PLACES = 12
# Heat starts to show at this share of the limit, is hottest at the second, and hides at most the
# third of the photo. Weak and strong alarms thus look different.
_COOL, _HOT, _OPACITY = 0.6, 1.5, 0.7
_HEAT = ("#F0E442", "#E69F00", "#D50000")


@dataclass(frozen=True, eq=False)
class Checked:
    """A row for each photo, and the report."""

    verdicts: pd.DataFrame
    report: Report


def fit_photos(monitor: ImageMonitor, photos: Photos, groups: str | None) -> Report:
    """``groups`` is "label" for the subfolders, or a file that gives each photo's group."""
    labels = _groups(photos, groups)
    with warnings.catch_warnings(action="ignore", category=UnsupportedRateWarning):
        warnings.filterwarnings("ignore", "Left out")  # The findings say both.
        monitor.fit(photos, groups=labels)
    scores, calibration = monitor.held_out_scores_, monitor.calibration_
    summary = {
        "n_samples": calibration.n_rows,
        **_settings(monitor),
        "calibration": {**asdict(calibration), "supported_rate": calibration.supported_rate},
        "unreadable": np.array(photos.names)[np.isnan(scores)],
    }
    supported = f"These photos support a rate of {percent(calibration.supported_rate)} or more."
    findings = [
        Finding("rule", _rule(monitor), value=monitor.limit_),
        *(Finding("calibration", note) for note in (*monitor.notes_, supported)),
        *_cautions(monitor),
    ]

    def sections() -> list[Section]:
        highest = [n for n in np.argsort(-scores)[: 2 * _FEWEST_SHOWN] if scores[n] >= 0]
        shown = [Inspection(photos.items[n], scores[n]) for n in highest]
        caption = "They decide the limit. If one is not good, take it out and fit again."
        return [
            _score_section(scores, monitor.limit_, "Each photo's score when it was held out."),
            Section("The most unusual good photos", [_listing(shown, monitor.limit_, caption)]),
        ]

    size = counted(calibration.n_rows, "photo")
    return Report(f"Monitor of {photos.name}", size, summary, findings, (), photos.notes, sections)


def check_photos(monitor: ImageMonitor, photos: Photos) -> Checked:
    """Judge each photo. Only the worst keep their heat maps."""
    rows, worst = [], list[tuple[float, int, Inspection]]()
    for place, found in enumerate(monitor.inspect(photos)):
        verdict = (
            "unreadable" if found.fault else "normal" if found.score <= monitor.limit_ else "alarm"
        )
        rows.append((verdict, np.nan if found.fault else found.score, *_peak(found), found.fault))
        if not found.fault:
            push = heapq.heappush if len(worst) < _MOST_SHOWN else heapq.heappushpop
            push(worst, (found.score, -place, found))
    names = pd.Index(photos.names, name="image")
    verdicts = pd.DataFrame(rows, names, ["verdict", "score", "x", "y", "fault"])
    if any(labels := [photo.label for photo in photos.items]):
        verdicts["label"] = labels
    shown = [found for _, _, found in sorted(worst, reverse=True)]
    return Checked(verdicts, _check_report(monitor, photos, verdicts, shown))


def _check_report(
    monitor: ImageMonitor, photos: Photos, verdicts: pd.DataFrame, worst: list[Inspection]
) -> Report:
    count, limit, rate = len(verdicts), monitor.limit_, monitor.calibration_.false_alarm
    failed = verdicts["verdict"] != "normal"
    alarms = verdicts[failed].sort_values("score", ascending=False, na_position="first")
    faults = verdicts["fault"][verdicts["fault"] != ""]
    most = monitor.calibration_.most_alarms(count)
    classes = []
    if "label" in verdicts and verdicts["label"].nunique() <= _MOST_CLASSES:
        by_label = failed.groupby(verdicts["label"].to_numpy())
        classes = [(x or "(none)", len(y), int(y.sum()), y.mean()) for x, y in by_label]
    records = alarms[["verdict", "score", "x", "y"]].rename_axis("id").reset_index()
    summary = {
        "n_samples": count,
        "n_alarms": len(alarms),
        "alarm_rate": len(alarms) / count,
        "expected_alarms": count * rate,
        "most_expected": most,
        "excess": len(alarms) > most,
        "n_unreadable": len(faults),
        **_settings(monitor),
        "by_class": {"label": {x: {"rows": n, "alarms": y, "rate": z} for x, n, y, z in classes}},
        "alarms": records.head(_MOST_LISTED).to_dict("records"),
    }
    text = (
        f"{counted(len(alarms), 'alarm')} in {counted(count, 'photo')}, beside {count * rate:.3g} "
        f"expected at {percent(rate)}. Good photos would give up to {most:,}, so this is "
        f"{'an' if len(alarms) > most else 'no'} excess."
    )
    findings = [Finding("alarms", text, "caution" if len(alarms) > most else "info", len(alarms))]
    if len(faults):
        text = f"Unreadable, and counted as alarms: {listed(faults.index)}. {faults.iloc[0]}."
        findings.append(Finding("unreadable", text, "caution", len(faults)))
    grids = [Grid(("Folder", "Photos", "Alarms", "Rate"), classes, "", {"Rate": ".1%"})]
    grids = grids if classes else []
    named = [(x.photo.name, x.score / limit, *_peak(x)) for x in worst[:_NAMED] if x.score > limit]
    top = [Grid(("Photo", "Times the limit", "x", "y"), named, "The worst alarms")] * bool(named)

    def sections() -> list[Section]:
        over = [x for x in worst if x.score > limit]
        caption = "Worst first." if over else "No readable photo alarms. These came nearest."
        if len(over) < len(alarms) - len(faults):
            caption = f"The {len(over)} worst, in order. verdicts.csv has them all."
        shown = [_listing(over or worst[:_FEWEST_SHOWN], limit, caption)] if worst else []
        unreadable = [Section("Unreadable files", list(faults[:_MOST_LISTED]))] * bool(len(faults))
        return [
            Section("Alarms", [*shown, *grids]),
            *unreadable,
            _score_section(verdicts["score"].to_numpy(), limit, "The dashed line is the limit."),
            Section("The monitor", [" ".join([_rule(monitor), *monitor.notes_])]),
        ]

    return Report(
        f"Check of {photos.name}",
        f"{counted(count, 'photo')}, {counted(len(alarms), 'alarm')}",
        summary,
        [*findings, *_cautions(monitor)],
        [*grids, *top],
        photos.notes,
        sections,
    )


def _groups(photos: Photos, groups: str | None) -> Any:
    if groups is None:
        return None
    if groups == "label":
        return [photo.label or None for photo in photos.items]
    if not Path(groups).is_file():
        raise InputError(
            f'--groups got "{groups}"; for photos give "label" for the subfolders, or a table with '
            "each file's name and its group"
        )
    table = read_table(groups, id="1", header=True)
    columns = table.labels.join(table.values)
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
    spec = monitor.features_
    return (
        f"A photo alarms when its worst patches score above {monitor.limit_:.4g}, which is "
        f"meant to happen to {percent(monitor.calibration_.false_alarm)} of good photos. "
        f"A patch scores its residual in {counted(len(monitor.modes_), 'local PCA')} of layer "
        f"{spec.layer} of {spec.title}."
    )


def _cautions(monitor: ImageMonitor) -> list[Finding]:
    return [Finding("limit", text, "caution") for text in monitor.cautions_]


def _peak(found: Inspection) -> tuple[int | None, int | None]:
    """The x and y of its worst patch, in the photo's pixels."""
    if found.patches is None:
        return None, None
    place = np.array(np.unravel_index(found.patches.argmax(), found.patches.shape)) + 0.5
    y, x = place / found.patches.shape * found.photo.shape[:2]
    return int(x), int(y)


def _score_section(scores: Array, limit: float, caption: str) -> Section:
    places, over = np.arange(1, len(scores) + 1), scores > limit
    marks = [
        Points(places[~over], scores[~over], colour=BLUE, name="within the limit"),
        Points(places[over], scores[over], colour=RED, name="over the limit"),
        Rule(y=limit),
    ]
    chart = Chart(
        marks,
        Axis("Photo", whole=True, range=(0, max(len(scores) + 1, _FEWEST_PLACES))),
        Axis("Score", zero=True),
        height=320,
    )
    return Section("Scores", [Figure("scores", chart, caption, lead=True)])


def small_picture(photo: Photo) -> Array | None:
    """For a page; None if the file has become unreadable since."""
    pixels = attempt(lambda x: preview(x, _SHOWN_PIXELS), photo)
    return None if isinstance(pixels, InputError) else pixels


def picture_column(title: str, pictures: list[Array | None]) -> Column:
    """A column of a listing."""
    addresses = ["" if x is None else data_address(x) for x in pictures]
    return Column(title, np.array(addresses, object), "picture")


def _listing(shown: list[Inspection], limit: float, caption: str) -> Listing:
    pictures = [small_picture(found.photo) for found in shown]
    columns = [
        Column("Photo", np.array([found.photo.name for found in shown], object), "text"),
        Column("Times the limit", np.array([found.score / limit for found in shown])),
        picture_column("Picture", pictures),
    ]
    if shown[0].patches is not None:
        maps = [_heated(x, y, limit) for x, y in zip(pictures, shown, strict=True)]
        columns.append(picture_column("Heat map", maps))
    return Listing("photos", columns, caption=caption)


def _heated(pixels: Array | None, found: Inspection, limit: float) -> Array | None:
    if pixels is None or found.patches is None:
        return None
    heat = resized(found.patches / limit, pixels.shape[:2])
    opacity = np.interp(heat, (_COOL, 1), (0, _OPACITY))[..., None]
    return as_bytes(pixels + opacity * (painted(heat, _HEAT, _COOL, _HOT) - np.float32(pixels)))
