"""A monitor's verdicts on rows that come a block at a time."""

import numpy as np
import pandas as pd

from eigenlens.monitor.events import MOST_CAUSES, EventLog
from eigenlens.monitor.monitor import Monitor
from eigenlens.monitor.review import Reviewer, verdict_columns
from eigenlens.sources.open import open_source

_CAUSES = 3


class Watch:
    """Carries the history and the events from block to block, so that the cuts change nothing.

    The blocks have the monitor's columns, in its order. About ``most_events`` events are kept.
    """

    def __init__(self, monitor: Monitor, most_events: int = 0) -> None:
        self.monitor = monitor
        self.history = np.empty((0, monitor.n_features_in_))
        self.log = EventLog(monitor.features_, monitor.baselines_, most_events)

    def remember(self, values: pd.DataFrame) -> None:
        """Take these rows to come just before the next."""
        if needed := self.monitor.history_rows_:
            latest = values.iloc[-needed:].to_numpy(float)
            self.history = np.vstack([self.history, latest])[-needed:]

    def judge(self, values: pd.DataFrame, stamps: pd.Index) -> pd.DataFrame:
        """The verdicts on the next rows, which events call by their ``stamps``."""
        monitor = self.monitor
        source = open_source(values, monitor.recipe_, missing=True)
        before = self.history if len(self.history) else None
        review = Reviewer(source, monitor.baselines_, before).review(MOST_CAUSES)
        self.log.add(source, stamps, review)
        self.remember(values)
        columns = verdict_columns(review, monitor.features_, monitor.n_modes_ > 1, _CAUSES)
        return pd.DataFrame(columns, values.index)
