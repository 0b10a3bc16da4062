"""The recommendation: planted ranks, awkward noise, containers, and bad input."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import eigenlens as el
from eigenlens.selection import sample
from tests.reference import CONTAINERS, preprocessed


def planted(rows, columns, variances, seed=0, noise=1.0):
    random = np.random.default_rng(seed)
    directions = np.linalg.qr(random.standard_normal((columns, len(variances))))[0].T
    scores = random.standard_normal((rows, len(variances))) * np.sqrt(variances)
    return scores @ directions + random.standard_normal((rows, columns)) * noise


PROBLEMS = {
    "tall": (600, 20, [30, 15, 8], 1.0),
    "wide": (40, 300, [150, 90, 60, 45], 1.0),
    "unequal noise": (600, 20, [90, 50, 25], np.geomspace(0.3, 2.5, 20)),
    "one dominant": (300, 25, [1e5, 16, 8], 1.0),
    "no gap between components": (600, 25, 6 * 2.0 ** np.arange(6), 1.0),
    "pure noise": (200, 30, [], 1.0),
    "pure unequal noise": (200, 30, [], np.geomspace(0.1, 10, 30)),
}


@pytest.mark.parametrize("preprocess", ["center", "standardize"])
@pytest.mark.parametrize("problem", PROBLEMS)
def test_planted_rank_is_found_nine_times_in_ten(problem, preprocess):
    rows, columns, variances, noise = PROBLEMS[problem]
    tables = [planted(rows, columns, variances, seed, noise) for seed in range(10)]
    full = [el.PCA("auto", preprocess=preprocess).fit(X).n_components_ for X in tables]
    quick = [el.choose_k(X, preprocess, quick=True).k for X in tables]
    assert full.count(len(variances)) >= 9
    assert quick.count(len(variances)) >= 9


@pytest.mark.parametrize(
    "noise",
    [
        lambda random: random.standard_t(3, (400, 40)),
        lambda random: random.lognormal(0, 1.5, (60, 300)),
        lambda random: random.poisson(0.01, (600, 100)),
        lambda random: random.normal(size=(80, 200)) * random.uniform(0.3, 2, (80, 1)),
    ],
    ids=["heavy tails", "skewed", "rare counts", "unequal rows"],
)
def test_awkward_noise_holds_no_component(noise):
    tables = [noise(np.random.default_rng(seed)) for seed in range(10)]
    assert [el.choose_k(X, "standardize", quick=True).k for X in tables].count(0) >= 9


def test_a_component_of_two_variables_counts_beside_a_clear_factor():
    random = np.random.default_rng(0)
    factors = random.normal(size=(60, 2))[:, [0, 0, 0, 0, 0, 1, 1]]
    choice = el.choose_k(
        factors + random.normal(size=(60, 7)) * np.r_[[0.3] * 5, 0.8, 0.8], "standardize"
    )
    assert choice.by_method["factor analysis BIC"] == 1
    assert (choice.k, choice.rule) == (2, "parallel analysis")


def test_a_gross_outlier_does_not_hide_the_components():
    X = planted(200, 20, [40, 25, 15])
    X[0] += 300 * np.random.default_rng(1).standard_normal(20)
    assert el.choose_k(X).k == 4


def test_noise_free_data_gives_its_rank():
    choice = el.choose_k(planted(100, 12, [1e6, 1, 1e-2], noise=0))
    assert choice.k == choice.k_predictive == 3
    assert "rank 3" in choice.reason


@pytest.mark.parametrize("preprocess", ["center", "standardize"])
def test_missing_cells_do_not_change_the_count(preprocess):
    X = planted(300, 16, [3000, 40, 20])
    X[np.random.default_rng(1).random(X.shape) < 0.2] = np.nan
    choice = el.choose_k(X, preprocess, quick=True)
    assert choice.k == 3
    assert f"{np.isnan(X).sum():,} missing cells" in choice.notes[0]


@pytest.mark.parametrize(
    "recipe", ["center", "log1p+iqr", "sqrt+pareto", "snv", "row-sum+range", "uncentered"]
)
def test_variances_are_those_of_the_preprocessed_table(recipe):
    X = np.exp(planted(80, 12, [20, 8]) / 4)
    choice = el.choose_k(X, recipe)
    expected = np.linalg.svd(preprocessed(X, recipe), compute_uv=False) ** 2 / 79
    np.testing.assert_allclose(choice.variances, expected[: len(choice.variances)], rtol=1e-8)
    assert choice.total == pytest.approx(expected.sum())
    assert choice.baseline.shape == choice.variances.shape
    assert el.PCA("auto", preprocess=recipe).fit(X).n_components_ == choice.k


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_choice(container):
    X = np.maximum(planted(120, 15, [40, 20]), 0)
    expected, found = el.choose_k(X, "log1p"), el.choose_k(CONTAINERS[container](X), "log1p")
    assert found.by_method == expected.by_method
    np.testing.assert_allclose(found.baseline, expected.baseline, rtol=1e-4)


@settings(max_examples=15)
@given(st.integers(-140, 140), st.floats(-1e6, 1e6), st.integers(0, 99))
def test_units_and_offsets_change_nothing(exponent, offset, seed):
    X, unit = planted(60, 8, [30, 12], seed), 10.0**exponent
    expected, found = el.choose_k(X), el.choose_k((X + offset) * unit)
    assert (found.k, found.by_method) == (expected.k, expected.by_method)
    np.testing.assert_allclose(found.cv_error / unit**2, expected.cv_error, rtol=1e-6)


@given(st.integers(2, 12), st.integers(1, 12), st.integers(0, 99), st.booleans())
def test_any_small_table_gets_a_usable_answer(rows, columns, seed, missing_cells):
    random = np.random.default_rng(seed)
    X = random.integers(0, 3, (rows, columns)).astype(float)
    X[1:][random.random((rows - 1, columns)) < 0.2 * missing_cells] = np.nan
    choice = el.choose_k(X, "standardize", n_permutations=19)
    assert all(0 <= k <= min(X.shape) for k in (choice.k, *choice.by_method.values()))
    assert np.isfinite([*choice.baseline, *choice.variances, *choice.cv_error]).all()


def test_a_learnt_recipe_can_be_passed_and_the_input_is_kept():
    X = planted(100, 10, [30, 10])
    before, model = X.copy(), el.PCA(preprocess="iqr").fit(X)
    found, expected = el.choose_k(X, model.recipe_), el.choose_k(X, "iqr")
    np.testing.assert_allclose(found.baseline, expected.baseline, rtol=1e-5)
    np.testing.assert_array_equal(X, before)


def test_half_the_cells_missing_hides_no_clear_component():
    random = np.random.default_rng(0)
    for _ in range(3):
        X = random.normal(size=(300, 3)) @ random.normal(size=(3, 20))
        X = np.where(random.random(X.shape) < 0.5, np.nan, X + random.normal(size=X.shape))
        assert el.choose_k(X).k == 3


def test_missing_cells_make_no_component_of_noise():
    random = np.random.default_rng(0)
    tables = np.where(random.random((60, 300, 6)) < 0.5, np.nan, random.normal(size=(60, 300, 6)))
    found = [el.choose_k(X, preprocess="standardize").k > 0 for X in tables]
    assert sum(found) <= 7  # A test at 5% gives more once in a hundred times.


def test_a_wide_table_shows_its_component_through_three_cells_in_ten():
    random = np.random.default_rng(0)
    for _ in range(5):
        X = random.normal(size=(16, 400)) + np.outer([-0.9, 0.9] * 8, random.normal(size=400))
        X[random.random(X.shape) < 0.7] = np.nan
        assert el.choose_k(X[:, ~np.isnan(X).all(axis=0)], preprocess="standardize").k == 1


def test_a_small_incomplete_table_keeps_its_component():
    random = np.random.default_rng(0)
    for _ in range(10):
        X = random.normal(size=(20, 8)) + np.tile([[-1], [1]], (10, 1))
        X[:, 1:][random.random((20, 7)) < 0.4] = np.nan
        assert el.ProbabilisticPCA(preprocess="standardize").fit(X).n_components_ == 1


def test_pca_with_automatic_k_still_refuses_missing_cells():
    X = planted(30, 5, [9])
    X[3, 1] = np.nan
    with pytest.raises(el.InputError, match="ProbabilisticPCA"):
        el.PCA("auto").fit(X)


def test_weights_count_as_copies():
    X = np.vstack([planted(200, 12, [40, 20]), planted(50, 12, [500] * 3, seed=1)])
    assert el.PCA("auto").fit(X).n_components_ == 5
    assert el.PCA("auto").fit(X, sample_weight=np.arange(250) < 200).n_components_ == 2


@pytest.mark.parametrize(
    ("shape", "words"), [((3000, 20), "of the 3,000 rows"), ((40, 3000), "3,000 varying columns")]
)
def test_a_large_table_is_sampled_and_says_so(monkeypatch, shape, words):
    monkeypatch.setattr(sample, "FULL", sample.Effort(20_000, 50))
    X = planted(*shape, np.array([3, 2, 1]) * shape[1]) * np.linspace(0.5, 2, shape[1])
    choice, model = el.choose_k(X), el.PCA(3).fit(X)
    assert choice.k == 3
    assert words in choice.notes[0]
    np.testing.assert_allclose(choice.variances[:3], model.explained_variance_, rtol=0.2)
    assert choice.total == pytest.approx(model.total_variance_, rel=0.1)


def test_sparse_groups_are_found_in_a_sample(monkeypatch):
    monkeypatch.setattr(sample, "FULL", sample.Effort(100_000, 100))
    random = np.random.default_rng(0)
    rates = np.where(np.arange(2000)[:, None] % 4 == np.arange(400) // 30, 0.8, 0.03)
    choice = el.choose_k(sparse.csr_array(random.poisson(rates)), "log1p")
    assert choice.k == 3
    assert "1,000 of the 2,000 rows and 100 of the 400" in choice.notes[0]


def test_constant_data_has_no_component():
    assert el.choose_k(np.full((20, 4), 14.62), "standardize").k == 0


def test_quick_mode_says_what_it_skipped():
    choice = el.choose_k(planted(100, 10, [30]), quick=True)
    assert "cross-validation" not in choice.by_method
    assert "skipped" in choice.notes[0]


def test_disagreement_is_shown(wine_csv):
    choice = el.choose_k(pd.read_csv(wine_csv).select_dtypes("number").iloc[:, -13:], "standardize")
    assert choice.k == 3
    assert choice.disagreeing["variance share"] == 8
    assert "parallel analysis" not in choice.disagreeing
    assert all(name in repr(choice) for name in choice.by_method)


def test_tennessee_eastman_keeps_the_published_eleven(shared_data):
    X = np.loadtxt(shared_data / "tennessee_eastman" / "d00.dat").T
    assert el.choose_k(X, "standardize").k == 11


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"share": 90}, "share=90"),
        ({"max_error": 0}, "max_error=0"),
        ({"n_permutations": 5}, "at least 19"),
        ({"random_state": "a"}, "random_state"),
        ({"preprocess": "log"}, '"log" is undefined'),
    ],
)
def test_bad_settings_are_named(options, words):
    with pytest.raises(el.InputError, match=words):
        el.choose_k(planted(30, 5, [9]), **options)


@pytest.mark.parametrize("learnt", [False, True])
def test_an_infinite_cell_is_named(learnt):
    X = planted(30, 5, [9])
    recipe = el.PCA().fit(X).recipe_ if learnt else "center"
    X[7, 2] = np.inf
    with pytest.raises(el.InputError, match="column 2 has 1 infinite value"):
        el.choose_k(X, recipe)
