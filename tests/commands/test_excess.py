"""What a check says of its number of alarms."""

import pytest

from eigenlens.commands.excess import excess_finding
from eigenlens.monitor.calibration import Calibration


@pytest.mark.parametrize(
    ("dependence", "alarms", "words"),
    [
        (200, 0, "no excess"),
        (200, 50, "no excess"),
        (200, 100, "cannot tell: its training rows are worth about 10 independent"),
        (200, 280, "cannot tell"),
        (200, 650, "is an excess"),
        (1, 100, "is an excess"),
    ],
)
def test_many_alarms_are_never_called_no_excess(dependence, alarms, words):
    calibration = Calibration("tail", "shuffled", 2000, dependence, 0.05, 0.05)
    finding = excess_finding(calibration, alarms, 700, "row")
    assert words in finding.text
    assert (finding.level == "caution") == (words != "no excess")
