"""Checking new rows, a table at a time, and keeping count."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.commands.monitor.kept import PlotSample, Readings
from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.frames.columns import match_table, model_features
from eigenlens.frames.table import Table
from eigenlens.frames.vocabulary import calendar_part
from eigenlens.monitor.events import MOST_CAUSES, EventLog
from eigenlens.monitor.monitor import Monitor
from eigenlens.monitor.review import Review, Reviewer
from eigenlens.sources import tiles
from eigenlens.sources.open import open_source
from eigenlens.sources.stamps import row_stamps

#: The summary lists this many alarms, and keeps this many notes, so that a stream may be endless.
MOST_LISTED, _MOST_NOTES = 1000, 100
# A label with more values than this names rows, not classes.
_MOST_CLASSES = 30
# Of more events than twice this, the shortest are only counted.
_MOST_EVENTS = 50_000
# A sparse table is made dense for the page in blocks of this many cells.
_BLOCK_CELLS = 2**21
_CAUSES = 3


class CheckAccumulator:
    """The running account of a file or a stream, the same however it is cut into tables.

    Alarms are counted by the ``labels``, or else by any with few values. Unreadable rows count as
    alarms too. ``causes`` counts the alarms that each position and direction leads, ``empty`` the
    readable rows that lack each feature, and ``primed`` the rows of history before the first.
    ``keep`` is for a page; the photos of measured objects are then sought from ``folder``.
    """

    def __init__(
        self,
        monitor: Monitor,
        labels: Sequence[str] = (),
        keep: bool = False,
        folder: Path = Path(),
    ) -> None:
        self.monitor, self.name = monitor, "standard input"
        self.notes: list[str] = []
        self.rows = self.alarms = self.unreadable = self.incomplete = self.primed = 0
        self.causes: Counter[tuple[int, str]] = Counter()
        self.empty: Counter[Any] = Counter()
        self.listed: list[dict[str, Any]] = []
        self.log = EventLog(monitor.features_, monitor.baselines_, _MOST_EVENTS)
        self.kept, self.readings = PlotSample(), Readings(monitor.n_features_in_)
        self.rejects: Any = None
        self._labels, self._keep, self._folder = labels, keep, folder
        self._history = np.empty((0, monitor.n_features_in_))
        self._counts: dict[str, Counter[tuple[str, bool]] | None] = {}

    def remember(self, table: Table) -> None:
        """Take these rows to come just before the first that is checked."""
        if not self.monitor.history_rows_:
            raise InputError(
                "this monitor has no lags, run rule, drift or moving average, and judges each row "
                "alone; leave out --history"
            )
        self._remember(match_table(table, model_features(self.monitor)))
        self.primed = len(self._history)

    def add(self, table: Table) -> pd.DataFrame:
        """The verdicts on the next rows."""
        monitor, stamps = self.monitor, row_stamps(table.labels)
        values = match_table(table, model_features(monitor))
        source = open_source(values, monitor.recipe_, missing=True)
        review = Reviewer(source, monitor.baselines_, self._history).review(MOST_CAUSES)
        columns = review.columns(monitor.features_, monitor.n_modes_ > 1, _CAUSES)
        verdicts, alarm = pd.DataFrame(columns, values.index), review.verdict > 0
        self.log.add(source, stamps, review)
        self.name = table.name
        self.notes += table.notes[: _MOST_NOTES - len(self.notes)]
        self.rows += len(alarm)
        self.alarms += int(alarm.sum())
        self.unreadable += int(np.sum(review.verdict == 2))
        if (incomplete := (review.missing > 0) & (review.verdict < 2)).any():
            self.incomplete += int(incomplete.sum())
            self.empty += Counter(values[incomplete].isna().sum().to_dict())
        caused = review.verdict == 1
        leading = review.features[caused, 0].tolist()
        self.causes.update(zip(leading, columns["direction_1"][caused], strict=True))
        for row in np.flatnonzero(alarm)[: MOST_LISTED - len(self.listed)]:
            self.listed.append({"id": values.index[row], **_record(columns, row)})
        self._count_classes(table.labels, alarm)
        if self._keep:
            self._keep_for_page(table, values, stamps, review, verdicts)
        self._remember(values)
        return verdicts

    def classes(self) -> dict[str, dict[str, dict[str, Any]]]:
        """For each label that forms classes: each class's ``rows``, ``alarms`` and ``rate``."""
        by_label: dict[str, dict[str, dict[str, Any]]] = {}
        for label, counts in self._counts.items():
            names = {name for name, _ in counts or ()}
            if counts and (label in self._labels or 1 < len(names) <= self.rows / 2):
                by_label[label] = own = {}
                for name in sorted(names, key=lambda x: (len(x) * x[:1].isdigit(), x)):
                    rows = counts[name, False] + (alarms := counts[name, True])
                    own[name] = {"rows": rows, "alarms": alarms, "rate": alarms / rows}
        return by_label

    def _remember(self, values: pd.DataFrame) -> None:
        if needed := self.monitor.history_rows_:
            latest = values.iloc[-needed:].to_numpy(float)
            self._history = np.vstack([self._history, latest])[-needed:]

    def _keep_for_page(
        self,
        table: Table,
        values: pd.DataFrame,
        stamps: pd.Index,
        review: Review,
        verdicts: pd.DataFrame,
    ) -> None:
        """The statistics, ``stamp``, scores and labels, and each cause's place, share and value."""
        if "photo" in table.labels:  # Only then is the code for pictures loaded.
            from eigenlens.commands.image.rejects import Rejects

            self.rejects = self.rejects or Rejects(self._folder)
            self.rejects.add(table, verdicts)
        columns = {x: getattr(review, x) for x in ("verdict", "score", "t2", "spe", "mode")}
        columns |= {f"label:{x}": table.labels[x].array for x, kept in self._counts.items() if kept}
        if len(self.monitor.covariance_.variances) > 1:
            scores = self.monitor.project(values, 2, history=self._history)
            columns |= {name: column.to_numpy() for name, column in scores.items()}
        own = np.empty((places := review.features[:, :_CAUSES]).shape)
        for rows in tiles.spans(len(values), 1 + _BLOCK_CELLS // values.shape[1]):
            self.readings.add(cells := values.iloc[rows].to_numpy(float), stamps[rows])
            own[rows] = np.take_along_axis(cells, places[rows], axis=1)
        for rank in range(places.shape[1]):
            named = verdicts[f"share_{rank + 1}"].notna().to_numpy()
            columns[f"cause_{rank}"] = np.where(named, places[:, rank], -1)
            columns[f"share_{rank}"] = np.where(named, review.shares[:, rank], np.nan)
            columns[f"value_{rank}"] = np.where(named, own[:, rank], np.nan)
        self.kept.add(pd.DataFrame(columns | {"stamp": stamps.to_numpy()}, values.index))

    def _count_classes(self, labels: pd.DataFrame, alarm: Array) -> None:
        named = [label for label in labels if label in self._labels]
        for label in named or [x for x in labels if not calendar_part(str(x))]:
            if (counts := self._counts.setdefault(label, Counter())) is not None:
                counts.update(zip(class_names(labels[label]), alarm.tolist(), strict=True))
                if not named and len({name for name, _ in counts}) > _MOST_CLASSES:
                    self._counts[label] = None


def class_names(column: pd.Series) -> list[str]:
    """Each row's class, as text."""
    return list(column.astype("string").fillna("(none)"))


def _record(columns: dict[str, Array], row: int) -> dict[str, Any]:
    cells = {name: column[row] for name, column in columns.items()}
    causes = [
        {"feature": cells[f"cause_{x}"], "direction": cells[f"direction_{x}"], "share": share}
        for x in range(1, _CAUSES + 1)
        if (share := cells.get(f"share_{x}", 0)) > 0
    ]
    return {"verdict": cells["verdict"], "score": cells["score"], "causes": causes}
