"""Checking new rows, a table at a time, and keeping count."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.commands.image.rejects import Rejects
from eigenlens.commands.monitor.plot_sample import PlotSample
from eigenlens.commands.monitor.readings import Readings
from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.frames.columns import match_table, model_features
from eigenlens.frames.table import Table
from eigenlens.frames.vocabulary import calendar_part
from eigenlens.monitor.monitor import Monitor
from eigenlens.monitor.stamps import row_stamps
from eigenlens.monitor.watch import Watch

#: The summary lists this many alarms, and keeps this many notes, so that a stream may be endless.
MOST_LISTED, _MOST_NOTES = 1000, 100
# A label with more values than this names rows, not classes.
_MOST_CLASSES = 30
# Of more events than twice this, the shortest are only counted.
_MOST_EVENTS = 50_000
# A sparse table is made dense for the page in blocks of this many cells.
_BLOCK_CELLS = 2**21
LABEL = "label:"


class CheckAccumulator:
    """The running account of a file or a stream.

    Parameters
    ----------
    monitor
    labels
        The label columns to count alarms by. By default, any with few values.
    keep
        Keep rows for a page.

    Attributes
    ----------
    rows, alarms, unreadable, incomplete : int
        Unreadable rows count as alarms too; incomplete ones were scored without some cells.
    causes : Counter
        How many alarms each (feature, direction) leads.
    empty : Counter
        How many readable rows lack each feature.
    listed : list of dict
        The first alarms.
    primed : int
        How many rows of history came before the first.
    readings : Readings
        The sensors' traces, if rows are kept.
    """

    def __init__(self, monitor: Monitor, labels: Sequence[str] = (), keep: bool = False) -> None:
        self.monitor = monitor
        self.name = "standard input"
        self.notes: list[str] = []
        self.rows = self.alarms = self.unreadable = self.incomplete = 0
        self.causes: Counter[tuple[Any, str]] = Counter()
        self.empty: Counter[Any] = Counter()
        self.listed: list[dict[str, Any]] = []
        self.primed = 0
        self.rejects = Rejects()
        self.watch = Watch(monitor, _MOST_EVENTS)
        self.readings = Readings(monitor.n_features_in_)
        self._labels = tuple(labels)
        self._counts: dict[str, Counter[tuple[str, bool]] | None] = {}
        self._kept = PlotSample() if keep else None

    @property
    def expected(self) -> float:
        """The mean number of alarms on so many good rows."""
        return self.rows * self.monitor.rule_.false_alarm

    @property
    def most_expected(self) -> int:
        """The most alarms that so many good rows plausibly give."""
        return self.monitor.calibration_.most_alarms(self.rows)

    @property
    def excess(self) -> bool:
        """Whether there are more alarms than that."""
        return self.alarms > self.most_expected

    @property
    def silent(self) -> list[Any]:
        """The features that most rows lack, as when a sensor has died."""
        return [name for name, count in self.empty.most_common() if 2 * count > self.rows]

    def remember(self, table: Table) -> None:
        """Take these rows to come just before the first that is checked."""
        if not self.monitor.history_rows_:
            raise InputError(
                "this monitor has no lags, run rule, drift or moving average, and judges each row "
                "alone; leave out --history"
            )
        self.watch.remember(self._values(table))
        self.primed = len(self.watch.history)

    def add(self, table: Table) -> pd.DataFrame:
        """The verdicts on the next rows."""
        values, stamps, before = self._values(table), row_stamps(table.labels), self.watch.history
        verdicts = self.watch.judge(values, stamps)
        self.name = table.name
        self.notes += table.notes[: _MOST_NOTES - len(self.notes)]
        alarm = (verdicts["verdict"] != "normal").to_numpy()
        unreadable = (verdicts["verdict"] == "unreadable").to_numpy()
        self.rows += len(alarm)
        self.alarms += int(alarm.sum())
        self.unreadable += int(unreadable.sum())
        if (incomplete := (verdicts["missing"].to_numpy() > 0) & ~unreadable).any():
            self.incomplete += int(incomplete.sum())
            n_missing = values[incomplete].isna().sum()
            self.empty.update(n_missing[n_missing > 0].to_dict())
        if alarm.any():
            caused = verdicts[alarm & ~unreadable]
            self.causes.update(zip(caused["cause_1"], caused["direction_1"], strict=True))
            self.listed += _records(verdicts[alarm].iloc[: MOST_LISTED - len(self.listed)])
        self._count_classes(table.labels, alarm)
        if self._kept is not None:
            self.rejects.add(table, verdicts)
            self._kept.add(self._for_page(verdicts, values, before, table.labels, stamps))
        return verdicts

    def classes(self) -> dict[str, list[tuple[str, int, int]]]:
        """For each label that forms classes: each class with its rows and its alarms."""
        by_label = {}
        for label, counts in self._counts.items():
            names = list(dict.fromkeys(name for name, _ in counts or ()))
            if counts and (label in self._labels or 1 < len(names) <= self.rows / 2):
                by_label[label] = [
                    (name, counts[name, False] + counts[name, True], counts[name, True])
                    for name in sorted(
                        names, key=lambda name: (len(name) if name[:1].isdigit() else 0, name)
                    )
                ]
        return by_label

    def kept(self) -> pd.DataFrame:
        """Verdicts for the page, with ``position``, ``stamp``, ``PC1``, ``PC2`` and the labels.

        A label's name follows ``LABEL``, and each cause has its ``value``.
        """
        assert self._kept is not None
        return self._kept.rows()

    def positions_of(self, features: Any) -> Array:
        """Each feature's place among the monitor's; -1 for None."""
        return pd.Index(self.monitor.features_, dtype=object).get_indexer(features)

    def _for_page(
        self,
        verdicts: pd.DataFrame,
        values: pd.DataFrame,
        before: Array,
        labels: pd.DataFrame,
        stamps: pd.Index,
    ) -> pd.DataFrame:
        columns = {f"{LABEL}{x}": labels[x].array for x, known in self._counts.items() if known}
        if len(self.monitor.covariance_.variances) > 1:
            scores = self.monitor.project(values, 2, history=before)
            columns |= {name: column.to_numpy() for name, column in scores.items()}
        causes = [name for name in verdicts if name.startswith("cause_")]
        places = np.column_stack([self.positions_of(verdicts[name]) for name in causes])
        own, step = np.empty(places.shape), 1 + _BLOCK_CELLS // values.shape[1]
        for rows in (slice(start, start + step) for start in range(0, len(values), step)):
            self.readings.add(cells := values.iloc[rows].to_numpy(float), stamps[rows])
            own[rows] = np.take_along_axis(cells, places[rows], axis=1)
        own[places < 0] = np.nan
        columns |= {
            name.replace("cause", "value"): x for name, x in zip(causes, own.T, strict=True)
        }
        return verdicts.assign(stamp=stamps.to_numpy(), **columns)

    def _values(self, table: Table) -> pd.DataFrame:
        return match_table(table, model_features(self.monitor))

    def _count_classes(self, labels: pd.DataFrame, alarm: Array) -> None:
        named = [label for label in labels if label in self._labels]
        for label in named or [x for x in labels if not calendar_part(str(x))]:
            counts = self._counts.setdefault(label, Counter())
            if counts is not None:
                counts.update(zip(class_names(labels[label]), alarm.tolist(), strict=True))
                if not named and len({name for name, _ in counts}) > _MOST_CLASSES:
                    self._counts[label] = None


def class_names(column: pd.Series) -> list[str]:
    """Each row's class, as text."""
    return list(column.astype("string").fillna("(none)"))


def _records(verdicts: pd.DataFrame) -> list[dict[str, Any]]:
    ranks = [name.removeprefix("cause_") for name in verdicts if name.startswith("cause_")]
    return [
        {
            "id": name,
            "verdict": row["verdict"],
            "score": row["score"],
            "causes": [
                {
                    "feature": row[f"cause_{rank}"],
                    "direction": None if pd.isna(way := row[f"direction_{rank}"]) else way,
                    "share": row[f"share_{rank}"],
                }
                for rank in ranks
                if row[f"share_{rank}"] > 0
            ],
        }
        for name, row in zip(verdicts.index, verdicts.to_dict("records"), strict=True)
    ]
