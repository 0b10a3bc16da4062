"""domain_gap: its values, its baselines, and the level and power of its test."""

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import eigenlens as el
from eigenlens.adapt.trial import held_out_trial


def sample(random, rows, columns=8):
    return random.standard_normal((rows, columns)) / np.sqrt(np.arange(1, columns + 1))


def plain(source, target, k):
    """The mean angle, the mean shift and the Bures distance, by the book."""
    start, goal = np.cov(source.T), np.cov(target.T)
    bases = [np.linalg.eigh(matrix)[1][:, -k:] for matrix in (start, goal)]
    cross = (source - source.mean(0)) @ (target - target.mean(0)).T
    fidelity = np.linalg.norm(cross, "nuc") / np.sqrt((len(source) - 1) * (len(target) - 1))
    return (
        np.degrees(scipy.linalg.subspace_angles(*bases)).mean(),
        np.linalg.norm(source.mean(0) - target.mean(0)),
        np.sqrt(np.trace(start + goal) - 2 * fidelity),
    )


def test_values(domains, wide_domains):
    for source, target in (domains, wide_domains):
        gap = el.domain_gap(source, target, 2)
        assert_allclose(gap.measures["value"][:3], plain(source, target, 2))
        assert_allclose(gap.features.sort_index()["target_sd"], target.std(0, ddof=1))
    source, target = domains
    gap, step = el.domain_gap(source, target, 2), target.mean(0) - source.mean(0)
    start, goal = np.cov(source.T), np.cov(target.T)
    fid = step @ step + np.trace(start + goal - 2 * scipy.linalg.sqrtm(start @ goal).real)
    assert gap.frechet_distance**2 == pytest.approx(fid)
    mahalanobis = np.sqrt(step @ np.linalg.solve((299 * start + 119 * goal) / 418, step))
    assert gap.measures.at["whitened_shift", "value"] == pytest.approx(mahalanobis)


@pytest.mark.parametrize("shape", [(300, 40, 8), (40, 300, 8), (150, 30, 90), (40, 40, 100)])
@pytest.mark.parametrize("shift", [0, 5])
def test_baselines_are_what_fresh_samples_of_one_distribution_give(shape, shift):
    n, m, columns = shape
    random = np.random.default_rng(0)
    pairs = [(sample(random, n, columns), sample(random, m, columns)) for _ in range(25)]
    expected = np.mean([plain(*pair, 2) for pair in pairs], axis=0)
    gaps = [el.domain_gap(a, b + shift, 2, n_permutations=19) for a, b in pairs[:5]]
    assert_allclose(np.mean([x.measures["baseline"][:3] for x in gaps], 0), expected, rtol=0.25)


@pytest.mark.parametrize(("rows", "columns", "shape"), [(60, 4, np.exp), (12, 30, np.asarray)])
def test_one_distribution_is_rarely_called_two(rows, columns, shape):
    random = np.random.default_rng(1)
    pairs = (
        (shape(sample(random, rows, columns)), shape(sample(random, 9, columns)))
        for _ in range(150)
    )
    found = np.array([el.domain_gap(*pair, 2, n_permutations=59).p_value for pair in pairs])
    assert np.mean(found < 0.05) <= 0.08
    assert 0.4 < found.mean() < 0.6


def test_a_modest_rotation_is_found():
    random = np.random.default_rng(2)
    turn = scipy.linalg.expm(np.radians(20) * (np.eye(8, k=7) - np.eye(8, k=-7)))
    gap = el.domain_gap(sample(random, 1000), sample(random, 150) @ turn, 1)
    assert gap.p_value < 0.05
    assert gap.mean_angle_deg > gap.baseline_deg


def test_a_modest_shift_is_found_named_and_not_blamed_on_the_covariance():
    random = np.random.default_rng(3)
    source, target = (pd.DataFrame(sample(random, n), columns=list("abcdefgh")) for n in (900, 120))
    target["g"] += 0.6 * source["g"].std()
    gap = el.domain_gap(source, target.iloc[:, ::-1], 2)
    assert gap.p_value < 0.05
    assert list(gap.features.index[gap.features["p_value"] < 0.05]) == ["g"]
    assert gap.measures.at["covariance_distance", "p_value"] > 0.05


def test_a_wider_target_is_not_blamed_on_the_mean():
    random = np.random.default_rng(4)
    gap = el.domain_gap(sample(random, 500), 3 * sample(random, 30), 2)
    assert gap.measures.at["covariance_distance", "p_value"] < 0.05
    assert gap.measures.loc[["mean_shift", "whitened_shift"], "p_value"].min() > 0.05


@pytest.mark.parametrize("preprocess", ["standardize", "iqr", "log+range", "row-sum+pareto"])
def test_one_recipe_is_shared(domains, preprocess):
    source, target = (np.exp(rows / 10) for rows in domains)
    model = el.PCA(preprocess=preprocess).fit(np.vstack([source, target]))
    expected = plain(model.transform(source), model.transform(target), 2)
    gap = el.domain_gap(source, target, 2, preprocess=preprocess, n_permutations=19)
    assert_allclose(gap.measures["value"][:3], expected)


@pytest.mark.parametrize("factor", [1e-9, 1e9, 1e-100, 1e100])
def test_units_change_nothing(factor):
    random = np.random.default_rng(5)
    source, target = sample(random, 80), sample(random, 30)
    gap, scaled = el.domain_gap(source, target), el.domain_gap(source * factor, target * factor)
    assert scaled.p_value == gap.p_value
    assert_allclose(scaled.measures["p_value"], gap.measures["p_value"])
    assert_allclose(
        scaled.measures["baseline"] / [1, factor, factor, 1, 1, 1], gap.measures["baseline"]
    )


def test_identical_tables_and_other_containers(domains):
    source, target = domains
    same = el.domain_gap(source, source, 2)
    assert same.p_value == 1
    assert same.mean_angle_deg + same.frechet_distance < 1e-6
    other = el.domain_gap(sparse.csr_array(source), target.astype("f4"), 2)
    assert_allclose(other.measures, el.domain_gap(source, target, 2).measures, rtol=1e-4)


@settings(max_examples=60)
@given(st.integers(2, 12), st.integers(2, 12), st.integers(1, 15), st.integers(0, 9))
def test_tiny_tables_of_counts_give_finite_figures(n, m, columns, seed):
    random = np.random.default_rng(seed)
    source, target = random.poisson(0.4, (n, columns)), random.poisson(0.4, (m, columns))
    source[0, 0] = target[0, 0] = 9
    gap = el.domain_gap(source, target, preprocess="standardize", n_permutations=19)
    assert np.isfinite(gap.measures.to_numpy()).all()
    assert 0.05 <= gap.p_value <= 1


def test_bad_input(domains):
    source, target = domains
    holed = pd.DataFrame(target, [f"r{row}" for row in range(120)])
    holed.iloc[7, 2] = np.inf
    for other, params, message in [
        (holed, {}, 'in the target, column 2 has 1 infinite value .*row "r7"'),
        (target[:3], {"n_components": 3}, "target varies in only 2 directions"),
        (np.ones((4, 5)), {}, "rows of the target are all the same"),
        (target, {"n_permutations": 5}, "at least 19"),
    ]:
        with pytest.raises(el.InputError, match=message):
            el.domain_gap(source, other, **params)


def test_the_trial_does_not_reward_matching_the_fitted_rows():
    random = np.random.default_rng(6)
    source, target = random.standard_normal((300, 20)), random.standard_normal((45, 20))
    trial = held_out_trial(el.CovarianceAligner(0), source, target, 2)
    assert trial.after.gap.covariance_distance > trial.before.gap.covariance_distance


def test_the_classifier_sees_what_second_moments_leave_behind():
    random = np.random.default_rng(7)
    source, other = random.standard_normal((2, 600, 3))
    gaussian = held_out_trial(el.CovarianceAligner(), source, 2 * other + 4)
    assert gaussian.before.accuracy > 0.9
    assert gaussian.after.accuracy < gaussian.chance_limit
    clustered = held_out_trial(el.CovarianceAligner(), source, np.sign(other) + 0.1 * other)
    assert clustered.after.accuracy > 0.8
