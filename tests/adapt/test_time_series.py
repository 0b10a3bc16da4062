"""The gap between time series, whose rows are not independent."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

import eigenlens as el
from eigenlens.adapt.dependence import Units
from eigenlens.adapt.permutations import Permutations
from eigenlens.adapt.trial import held_out_trial


def series(random, rows=400):
    return lfilter([1], [1, -0.6], random.normal(size=(rows + 50, 5)), axis=0)[50:]


def test_runs_of_rows_keep_the_rate_and_the_power():
    random = np.random.default_rng(0)
    found = []
    for _ in range(20):
        source, target = series(random), series(random)
        plain = el.domain_gap(source, target, 2, n_permutations=39, block=1)
        tests = [el.domain_gap(source, target + x, 2) for x in (0, 1)]
        found.append([gap.p_value <= 0.05 for gap in (plain, *tests)])
    by_rows, by_runs, shifted = np.mean(found, axis=0)
    assert by_rows > 0.5
    assert by_runs <= 0.2
    assert shifted == 1


@pytest.mark.parametrize("shift", [0, 50])
@pytest.mark.parametrize(("block", "factor"), [(1, 1), ("auto", 2)])
def test_a_features_baseline_is_the_shift_that_sampling_gives(shift, block, factor):
    """An AR(1) series' mean varies √((1 + 0.6) / (1 − 0.6)) = 2 times as much as that of draws."""
    random = np.random.default_rng(0)
    gap = el.domain_gap(series(random, 2000), series(random, 1000) + shift, 2, block=block)
    independent = np.sqrt(2 / np.pi * (1 / 2000 + 1 / 1000))
    assert gap.features["shift_baseline"].mean() == pytest.approx(factor * independent, rel=0.15)


def in_classes(random):
    return random.normal(size=(300, 5)) + np.repeat(3 * np.eye(3, 5), 100, axis=0)


def by_a_column(random):
    rows = random.normal(size=(300, 5)) + random.normal(size=(300, 1))
    return rows[np.argsort(rows[:, 0])]


@pytest.mark.parametrize("draw", [in_classes, by_a_column])
def test_sorted_rows_are_still_permuted_singly(draw):
    random = np.random.default_rng(3)
    gap = el.domain_gap(draw(random), draw(random), 2)
    assert gap.block == 1 < gap.suggested_block


def test_one_wandering_column_among_many_is_enough():
    source, target = np.random.default_rng(4).normal(size=(2, 1000, 40))
    target[:, 7] = lfilter([1], [1, -0.9], target[:, 7])
    assert el.domain_gap(source, target, 2).block > 1


def test_the_trial_does_not_tell_two_stretches_of_one_process_apart():
    random = np.random.default_rng(5)
    pairs = lfilter([1], [1, -0.95], random.normal(size=(6, 2, 2000, 5)), axis=2)[:, :, 100:]
    told = [
        [
            (trial := held_out_trial(el.CovarianceAligner(), *pair, block=block)).before.accuracy
            > trial.chance_limit
            for pair in pairs
        ]
        for block in (1, "auto")
    ]
    assert all(told[0])
    assert sum(told[1]) <= 1


def test_the_command_says_how_it_permuted_the_rows(cli):
    random = np.random.default_rng(1)
    np.save("a.npy", series(random))
    np.save("b.npy", series(random) + 1)
    runs, plain = (cli("gap", "a.npy", "b.npy", "--json", *x).json for x in ([], ["--block", 1]))
    assert runs["block"] == plain["suggested_block"] > plain["block"]
    assert any("time series" in note for note in runs["notes"])
    topics = [[finding["topic"] for finding in x["findings"]] for x in (plain, runs)]
    assert ["serial_rows" in each for each in topics] == [True, False]


def test_independent_rows_need_no_runs_and_long_runs_are_refused():
    source, target = np.random.default_rng(2).normal(size=(2, 200, 5))
    assert el.domain_gap(source, target, 2).suggested_block == 1
    with pytest.raises(el.InputError, match="from 1 to 40"):
        el.domain_gap(source, target, 2, block=100)


@given(st.integers(2, 60), st.integers(2, 60), st.integers(1, 12))
def test_every_permutation_has_the_sizes_of_the_domains(rows, others, block):
    units = [Units(block=block)] * 2
    drawn = Permutations.draw((rows, others), 9, units, np.random.default_rng(0))
    assert (drawn.to_target(0, rows + others).sum(axis=1) == others).all()


def test_time_stamps_settle_that_rows_are_a_series():
    random = np.random.default_rng(0)
    plain = [pd.DataFrame(in_classes(random)) for _ in range(2)]
    dated = [x.set_axis(pd.date_range("2024-01-01", periods=len(x), freq="min")) for x in plain]
    assert el.domain_gap(*plain, 2).block == 1 < el.domain_gap(*dated, 2).block
