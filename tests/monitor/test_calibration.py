"""The false-alarm rate holds on new good rows, whatever the training rows are like."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import eigenlens as el
from benchmarks.monitor_cases import SHAPES, alarm_rate, false_alarm_rates, simulate
from eigenlens.core.errors import UnsupportedRateWarning
from eigenlens.stats.limits import jackson_mudholkar_limit
from eigenlens.stats.tail import upper_limit

pytestmark = pytest.mark.filterwarnings("ignore::eigenlens.monitor.monitor.UnsupportedRateWarning")


def with_missing_cells(rows, share, seed=0):
    return np.where(np.random.default_rng(seed).random(rows.shape) < share, np.nan, rows)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_mean_rate_over_100_training_sets(shape):
    assert 0.004 <= false_alarm_rates(shape, 100, n_components=2).mean() <= 0.02


def test_a_limit_set_on_wide_training_rows_fails_and_the_fit_says_so():
    good, new = simulate(75, 285, "Gaussian", 0)
    textbook = el.Monitor(n_components=10, statistic="spe", limits="training").fit(good)
    assert alarm_rate(textbook, new) > 0.3
    assert "of held-out training rows" in textbook.cautions_[0]
    assert alarm_rate(el.Monitor().fit(good), new) < 0.04


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("Gaussian", {"statistic": "t2"}),
        ("Gaussian", {"statistic": "spe"}),
        ("Gaussian", {"statistic": "either"}),
        ("Gaussian", {"preprocess": "iqr"}),
        ("Gaussian", {"run": 3}),
        ("AR(0.9)", {"run": 3, "smoothing": 1}),
        ("AR(0.9)", {}),
        ("AR(0.9)", {"lags": 2}),
    ],
    ids=str,
)
def test_options_keep_the_overall_rate(kind, options):
    rates = false_alarm_rates((1000, 6, kind), 15, false_alarm=0.05, n_components=2, **options)
    assert 0.035 < rates.mean() < 0.065


@pytest.mark.parametrize("shape", [(500, 10, "Gaussian"), (60, 150, "Gaussian")], ids=str)
def test_missing_cells_keep_the_rate(shape):
    found = []
    for seed in range(8):
        good, new = simulate(*shape, seed, new=400)
        whole, gappy = (
            el.Monitor(0.1).fit(rows) for rows in (good, with_missing_cells(good, 0.1, seed))
        )
        found.append([alarm_rate(whole, with_missing_cells(new, 0.25)), alarm_rate(gappy, new)])
    assert (np.abs(np.log2(np.mean(found, axis=0) / 0.1)) < 1).all()


def test_sparse_counts_move_new_columns_without_flooding_the_alarms():
    random = np.random.default_rng(0)
    counts = random.poisson(1 / np.arange(1, 401), (1200, 400))
    good, new = counts[:200], counts[200:]
    monitor = el.Monitor(0.05).fit(sparse.csr_array(good))
    assert new[:, ~good.any(axis=0)].any(axis=1).mean() > 0.3
    assert 0.015 < alarm_rate(monitor, sparse.csr_array(new)) < 0.1
    assert monitor.limit_ == pytest.approx(el.Monitor(0.05).fit(good).limit_)


@pytest.mark.parametrize("law", [stats.chi2(5), stats.chi2(200), stats.f(10, 3), stats.lognorm(1)])
@pytest.mark.parametrize(("count", "rate"), [(100, 0.01), (1000, 0.001), (100, 0.3)])
def test_the_tail_gives_its_rate_for_light_and_heavy_laws(law, count, rate):
    samples = law.rvs((60, count), random_state=0)
    assert 0.5 < np.mean([law.sf(upper_limit(sample, rate)) for sample in samples]) / rate < 2


def test_a_rate_beyond_the_rows_is_stated():
    good, _ = simulate(100, 4, "Gaussian", 0)
    with pytest.warns(UnsupportedRateWarning, match="at least 2,500 rows"):
        monitor = el.Monitor(1e-4).fit(good)
    assert monitor.calibration_.supported_rate == pytest.approx(0.0025)
    assert monitor.limit_ > el.Monitor().fit(good).limit_
    assert el.Monitor().fit(good).cautions_ == []


def test_sorted_rows_are_shuffled_and_time_series_are_not():
    good, _ = simulate(600, 6, "Gaussian", 0)
    ordered = pd.DataFrame(good, columns=list("abcdef")).sort_values("c", ascending=False)
    monitor = el.Monitor().fit(ordered)
    assert monitor.calibration_.order == "shuffled"
    assert 'sorted by column "c"' in monitor.notes_[0]
    assert monitor.limit_ == pytest.approx(el.Monitor().fit(good).limit_, rel=0.1)
    assert el.Monitor(row_order="time").fit(ordered).limit_ > 1.05 * monitor.limit_

    series, _ = simulate(600, 6, "AR(0.9)", 0)
    clocked = np.column_stack([np.arange(600), series])
    assert el.Monitor().fit(clocked).calibration_.order == "time"
    assert el.Monitor(row_order="shuffled").fit(series).limit_ < el.Monitor().fit(series).limit_


@pytest.mark.parametrize("kind", ["Gaussian", "AR(0.9)"])
def test_good_batches_seldom_exceed_the_most_alarms(kind):
    found = []
    for seed in range(40):
        good, new = simulate(400, 4, kind, seed)
        monitor = el.Monitor(n_components=1).fit(good)
        found.append([np.sum(monitor.predict(new) == -1), monitor.calibration_.most_alarms(1000)])
    alarms, most = np.transpose(found)
    assert np.sum(alarms > most) <= 2
    assert np.median(most) < 2 * alarms.max()


@pytest.mark.parametrize("variances", [np.ones(10), np.r_[10.0, np.ones(60)]])
def test_the_spe_limit_against_simulation(variances):
    draws = np.random.default_rng(0).chisquare(1, (40_000, len(variances))) @ variances
    assert jackson_mudholkar_limit(variances, 0.01) == pytest.approx(np.quantile(draws, 0.99), 0.1)


@pytest.mark.parametrize("shape", [(500, 20), (80, 200)], ids=str)
@pytest.mark.parametrize("missing_cells", [0, 0.02])
def test_a_robust_fit_finds_a_group_of_bad_rows(shape, missing_cells):
    good, new = simulate(*shape, "Gaussian", 1)
    shift = 3 * good.std(axis=0) * np.random.default_rng(0).choice([-1, 1], shape[1])
    planted = np.arange(len(good)) % 12 == 5
    spoilt = with_missing_cells(good + planted[:, None] * shift, missing_cells)
    monitor = el.Monitor(robust=True).fit(spoilt)
    assert (monitor.outliers_ == planted).all()
    assert alarm_rate(monitor, new + shift) == 1
    assert alarm_rate(monitor, new) < 0.04
    assert alarm_rate(el.Monitor().fit(spoilt), new + shift) < 0.5


def test_a_robust_fit_spares_clean_rows_and_a_plain_fit_names_a_bad_one():
    good, _ = simulate(300, 8, "Gaussian", 2)
    assert el.Monitor(robust=True).fit(good).limit_ == pytest.approx(el.Monitor().fit(good).limit_)
    good[17, 3] += 50 * good[:, 3].std()
    assert "1 row (17) far beyond" in el.Monitor().fit(good).cautions_[0]
