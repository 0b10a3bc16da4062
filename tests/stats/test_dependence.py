"""Replicates and series are found and allowed for, and independent rows are left alone."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.signal import lfilter

import eigenlens as el
from eigenlens.stats.dependence import effective_rows, find_replicates, series_lag


def series(random, shape, correlation=0.95):
    return lfilter([1], [1, -correlation], random.normal(size=shape), axis=0)


def replicated(random, samples, columns, copies=3, noise=0.3):
    """Shuffled replicates, and the sample that each row is of."""
    codes = random.permutation(np.repeat(np.arange(samples), copies))
    rows = random.normal(size=(samples, columns))[codes]
    return rows + noise * random.normal(size=rows.shape), codes


@pytest.mark.parametrize(("columns", "copies", "noise"), [(200, 3, 0.3), (20, 2, 0), (30, 6, 0.2)])
def test_replicates_are_grouped_as_planted(columns, copies, noise):
    X, codes = replicated(np.random.default_rng(0), 40, columns, copies, noise)
    groups = find_replicates(X)
    np.testing.assert_array_equal(groups[:, None] == groups, codes[:, None] == codes)


@given(
    st.integers(20, 300),
    st.integers(2, 40),
    st.sampled_from(["normal", "lognormal", "poisson"]),
    st.integers(0, 99),
)
def test_independent_rows_show_no_dependence(rows, columns, law, seed):
    X = getattr(np.random.default_rng(seed), law)(size=(rows, columns)).astype(float)
    assert find_replicates(X) is None
    assert series_lag(X) == 0


def test_rows_sorted_by_size_within_classes_are_no_series():
    random = np.random.default_rng(0)
    size = np.concatenate([np.sort(random.normal(size=50)) for _ in range(4)])
    X = size[:, None] + 0.3 * random.normal(size=(200, 4))
    assert series_lag(np.c_[np.tile(np.arange(50), 4), size, X]) == 0


def test_a_wide_table_in_the_order_of_its_dendrogram_is_no_series():
    random = np.random.default_rng(0)
    classes, kinds = random.normal(size=(12, 300)), random.normal(size=(36, 300))
    X = classes.repeat(9, axis=0) + kinds.repeat(3, axis=0) + random.normal(size=(108, 300))
    X = X[leaves_list(linkage(X, "average"))]
    assert series_lag(X) == 0
    assert series_lag(X, dated=True) > 0


@pytest.mark.parametrize("correlation", [0.4, 0.6, 0.95])
def test_a_wide_series_is_one_however_short_its_memory(correlation):
    assert series_lag(series(np.random.default_rng(0), (108, 300), correlation)) > 0


def test_the_effective_rows_of_two_ar1_series():
    first, second = series(np.random.default_rng(0), (50_000, 2), 0.8).T
    expected = 50_000 * (1 - 0.64) / (1 + 0.64)
    assert effective_rows(first[None], second[None])[0] == pytest.approx(expected, rel=0.08)


def test_unrelated_series_are_associated_at_about_the_stated_rate():
    hits, overall = [], []
    for seed in range(150):
        X = series(np.random.default_rng(seed), (400, 4))
        tests = el.associate(X[:, :3], {"weather": np.where(X[:, 3] > 0, "wet", "dry")})
        hits.append((tests["q_value"] < 0.05).any())
        overall.append(tests.attrs["overall"][0].p_value <= 0.05)
    assert max(np.mean(hits), np.mean(overall)) <= 0.08


def test_a_real_link_between_series_is_still_found():
    X = series(np.random.default_rng(0), (1000, 3), 0.9)
    assert el.associate(X[:, :2], {"load": X[:, 0] + X[:, 2]})["q_value"].iloc[0] < 0.01


def test_replicates_do_not_make_associations():
    hits = []
    for seed in range(100):
        random = np.random.default_rng(seed)
        X, codes = replicated(random, 30, 8, noise=0.2)
        arm = random.permutation(list("ab") * 15)[codes]
        hits.append((el.associate(X, {"arm": arm})["q_value"] < 0.05).any())
    assert np.mean(hits) <= 0.08


def test_replicates_do_not_make_a_gap():
    hits = []
    for seed in range(50):
        random = np.random.default_rng(seed)
        (source, first), (target, second) = replicated(random, 60, 8), replicated(random, 20, 8)
        hits.append(el.domain_gap(source, target, n_permutations=99).p_value <= 0.05)
    assert np.mean(hits) <= 0.08
    assert el.domain_gap(source, target, groups=(first, second)).n_groups == 80
    with pytest.raises(el.InputError, match="pair"):
        el.domain_gap(source, target, groups=first)


def test_a_monitor_holds_replicates_out_together():
    rates = []
    for seed in range(4):
        random = np.random.default_rng(seed)
        mixing = np.eye(200) + random.normal(size=(200, 3)) @ random.normal(size=(3, 200)) / 14
        good, codes = replicated(random, 40, 200)
        good, new = good @ mixing, replicated(random, 2000, 200, copies=1)[0] @ mixing
        monitors = [el.Monitor().fit(good, groups=x) for x in (None, codes, np.arange(120))]
        assert "40 sets" in monitors[0].notes_[0]
        rates.append([np.mean(monitor.predict(new) < 0) for monitor in monitors])
    detected, given_, singly = np.mean(rates, axis=0)
    assert max(detected, given_) < 0.04
    assert singly > 0.2


def test_unrelated_series_support_hardly_any_component():
    choices = [
        el.choose_k(series(np.random.default_rng(s), (400, 8)), "standardize") for s in range(10)
    ]
    assert [choice.k for choice in choices].count(1) >= 9
    assert np.median([choice.by_method["parallel analysis"] for choice in choices]) > 1


def test_the_intervals_of_a_series_are_wider():
    X = series(np.random.default_rng(0), (1000, 3), 0.9) * [4, 2, 1]
    widths = [
        np.log(found.variances["high"] / found.variances["low"]).iloc[0]
        for found in (el.stability(X, 1), el.stability(X, 1, groups=np.arange(1000)))
    ]
    # The variance of an AR(1) process's variance is (1 + ρ²) / (1 − ρ²) times as large.
    assert widths[0] / widths[1] == pytest.approx(np.sqrt(1.81 / 0.19), rel=0.3)


def test_analyze_takes_a_repeating_subject_for_the_groups():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        random.normal(size=(60, 1)) + random.normal(size=(60, 4)), columns=[*"abcd"]
    )
    analysis = el.analyze(frame.assign(patient=[f"P{x}" for x in np.arange(60) % 15]))
    assert [(x.level, x.value) for x in analysis.findings if x.topic == "repeated_rows"] == [
        ("info", 15)
    ]
    assert "15 whole groups" in " ".join(analysis.notes)


def test_time_stamps_as_ids_reveal_a_slow_noisy_drift():
    random, times = np.random.default_rng(0), pd.date_range("2026-01-01", periods=600, freq="s")
    drift = np.sin(np.arange(600)[:, None] / [90, 130, 170, 210])
    X = pd.DataFrame(drift + 0.2 * random.normal(size=drift.shape))

    def is_series(table):
        return "serial_rows" in [x.topic for x in el.analyze(table, quick=True).findings]

    assert not is_series(X)  # Sorted rows look the same.
    assert is_series(X.set_axis(times))
    assert is_series(X.set_axis(times.astype(str)))
    assert is_series(X.assign(at=times.insert(0, times[0])[:-1]))
    assert "circular shifts" in el.choose_k(X.set_axis(times)).by_method
    assert not is_series(X.sample(frac=1, random_state=0).set_axis(times))
