"""Intervals that cover, ties that are flagged, and resamples that equal a plain refit."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import eigenlens as el
from eigenlens.study.stability import refit, resamples
from tests.reference import preprocessed


def coverage(found, variances, loadings):
    columns = found.loadings[["estimate", "low", "high"]].to_numpy().T
    estimate, low, high = columns.reshape(3, *loadings.shape)
    loadings = loadings * np.sign(np.vecdot(loadings, estimate))[:, None]
    inside = (found.variances["low"] <= variances) & (variances <= found.variances["high"])
    return inside, np.mean((low <= loadings) & (loadings <= high), axis=1)


def widths(found):
    return (found.loadings["high"] - found.loadings["low"]).mean()


def refits(X, k, recipe, groups):
    fit = resamples.fit_for_resampling(X, k, recipe)
    draws = resamples.draw_resamples(fit, k, groups, 4, 0)
    refitter = refit.Refitter(fit, k, draws)
    with refitter.each(lambda batch: batch, "") as batches:
        (found,) = batches
    tables = [X.repeat(counts[draws.units].astype(int), axis=0) for counts in draws.counts]
    return found, [preprocessed(rows, recipe) for rows in tables], refitter.axes


RECIPES = ["center", "standardize", "pareto", "log+iqr", "range", "uncentered", "snv"]


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("grouped", [False, True])
def test_a_narrow_resample_is_a_plain_refit(table, random, recipe, grouped):
    groups = pd.factorize(random.integers(30, size=120))[0] if grouped else np.arange(120)
    found, resamples, _ = refits(table.to_numpy(), 3, recipe, groups)
    for variances, axes, rows in zip(found.variances, found.axes, resamples, strict=True):
        _, singular, directions = np.linalg.svd(rows)
        np.testing.assert_allclose(variances[:3], singular[:3] ** 2 / (len(rows) - 1), rtol=1e-8)
        np.testing.assert_allclose(np.abs(np.vecdot(axes, directions))[:3], 1, rtol=1e-8)


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_wide_resample_is_close_to_a_plain_refit(planted, recipe):
    X = planted(60, 150, [400, 100])[0] + 30
    found, resamples, own = refits(X, 2, recipe, np.arange(60))
    for along, axes, rows in zip(found.along, found.axes, resamples, strict=True):
        scores = rows @ own.T
        np.testing.assert_allclose(along, scores.T @ scores / 59, atol=1e-9 * along.max())
        directions = np.linalg.svd(rows, full_matrices=False)[2]
        assert np.degrees(el.principal_angles(axes[:2].T, directions[:2].T)[-1]) < 2


@pytest.mark.parametrize(
    ("shape", "variances", "missing"),
    [((75, 285), [100, 35, 12], 0), ((200, 12), [25, 10, 4], 0), ((200, 12), [25, 10, 4], 0.2)],
)
def test_intervals_cover_each_separated_component(planted, random, shape, variances, missing):
    covered = []
    for _ in range(100):
        X, loadings = planted(*shape, variances)
        X[random.random(shape) < missing] = np.nan
        covered.append(coverage(el.stability(X, 3, n_resamples=60), variances, loadings))
    shares = np.mean(covered, axis=0)
    assert shares.min() >= 0.9
    assert shares[1].max() < 0.99


@pytest.mark.parametrize("shape", [(300, 12), (150, 200)])
def test_planted_ties_are_flagged_and_clear_gaps_are_not(planted, shape):
    found = [el.stability(planted(*shape, [60, 15, 15])[0], 3, n_resamples=60) for _ in range(40)]
    assert np.mean([each.tied == [("PC2", "PC3")] for each in found]) >= 0.9
    assert found[0].axes["separated"].tolist() == [True, False, False]
    assert found[0].subspace_angle_deg < found[0].axes["angle_high_deg"]["PC2"]


def test_a_tie_across_the_boundary_unsettles_the_subspace(planted):
    X = planted(2000, 10, [30, 8, 8])[0]
    split, whole = el.stability(X, 2), el.stability(X, 3)
    assert split.tied == [("PC2", "PC3")]
    assert split.boundary_gap < 0.15 < 0.8 < whole.boundary_gap
    assert split.subspace_angle_deg > 4 * whole.subspace_angle_deg


def test_a_huge_gap_is_clear_in_few_rows(planted):
    assert el.stability(planted(15, 4, [400])[0], 1).tied == []


def test_repeated_rows_drawn_by_group_add_no_precision(table):
    repeated = table.loc[table.index.repeat(6)].reset_index(drop=True)
    subjects = pd.Series(table.index.repeat(6)).sample(frac=1, random_state=0)
    once = widths(el.stability(table, 3))
    assert widths(el.stability(repeated, 3, groups=subjects)) == pytest.approx(once, rel=0.15)
    assert widths(el.stability(repeated, 3)) == pytest.approx(once, rel=0.15)
    assert widths(el.stability(repeated, 3, groups=np.arange(len(repeated)))) < 0.5 * once


def test_estimates_are_the_models(table):
    found = el.stability(table, 3, "log+standardize")
    model = el.PCA(3, preprocess="log+standardize").fit(table)
    np.testing.assert_allclose(found.loadings["estimate"], model.loadings_.ravel())
    np.testing.assert_allclose(found.variances["estimate"], model.explained_variance_)
    assert found.loadings.iloc[9, :2].tolist() == ["PC2", "b"]


def test_a_given_model_with_missing_cells_is_used(with_missing_cells):
    model = el.ProbabilisticPCA(2).fit(with_missing_cells)
    found = el.stability(with_missing_cells, 2, model=model)
    np.testing.assert_array_equal(found.loadings["estimate"], model.loadings_.ravel())
    assert "Missing cells" in found.notes[0]
    with pytest.raises(el.InputError, match="own n_components and preprocess"):
        el.stability(with_missing_cells, 2, "standardize", model=model)


@pytest.mark.parametrize("columns", [20, 90])
def test_sparse_tables_give_the_dense_result(random, columns):
    X = random.poisson(random.gamma(0.5, size=(80, 2)) @ random.random((2, columns))).astype(float)
    expected = el.stability(X, 2, "log1p+standardize")
    for table in (sparse.csr_array(X), pd.DataFrame(X).astype(pd.SparseDtype(float, 0))):
        found = el.stability(table, 2, "log1p+standardize")
        pd.testing.assert_frame_equal(found.loadings, expected.loadings, atol=1e-6)


@given(st.sampled_from([1e-100, 1e-17, 1e9, 1e100]), st.sampled_from([6, 70]), st.integers(0, 99))
def test_units_and_offsets_change_nothing(unit, columns, seed):
    X = np.random.default_rng(seed).normal(size=(30, columns)) * np.geomspace(9, 1, columns)
    plain = el.stability(X, 2, n_resamples=20)
    moved = el.stability((X + 1e4) * unit, 2, n_resamples=20)
    assert moved.tied == plain.tied
    assert moved.subspace_angle_deg == pytest.approx(plain.subspace_angle_deg, abs=1e-4)
    np.testing.assert_allclose(moved.loadings["high"] / unit, plain.loadings["high"], atol=1e-5)


@given(st.integers(3, 9), st.sampled_from([1, 2, 5, 70]), st.sampled_from([*RECIPES[:3], "iqr"]))
def test_degenerate_tables_give_ordered_finite_intervals(rows, columns, recipe):
    X = np.random.default_rng(rows).integers(3, size=(rows, columns)) * (np.arange(columns) != 1)
    found = el.stability(X, min(rows, columns), recipe, n_resamples=20)
    for frame in (found.loadings, found.variances):
        assert np.isfinite(frame[["low", "high"]]).all(axis=None)
        assert (frame["low"] <= frame["high"]).all()
    assert 0 <= found.subspace_angle_deg <= 90


@pytest.mark.parametrize("recipe", ["center", "standardize", "iqr"])
@pytest.mark.parametrize("columns", [10, 80])
def test_a_sample_of_the_rows_gives_the_whole_tables_errors(planted, monkeypatch, columns, recipe):
    X = planted(4000, columns, [40, 12])[0]
    whole = el.stability(X, 2, recipe)
    monkeypatch.setattr(resamples, "_MOST_CELLS", 700 * columns)
    for module in (resamples, refit):
        monkeypatch.setattr(module, "LARGE_CELLS", 1000)
    part = el.stability(X, 2, recipe)
    assert "700 of 4,000 rows" in part.notes[0]
    assert widths(part) == pytest.approx(widths(whole), rel=0.15)
    assert part.subspace_angle_deg == pytest.approx(whole.subspace_angle_deg, rel=0.15)


@pytest.mark.parametrize("variances", [[60, 20], [60, 20, 20]])
def test_rough_spare_axes_give_the_same_verdict(planted, monkeypatch, variances):
    X = planted(300, 200, variances)[0]
    exact = el.stability(X, 2)
    for module in (resamples, refit):
        monkeypatch.setattr(module, "LARGE_CELLS", 1000)
    rough = el.stability(X, 2, model=el.PCA(2).fit(X))
    assert rough.tied == exact.tied == [("PC2", "PC3")] * (len(variances) - 2)
    assert rough.boundary_gap == pytest.approx(exact.boundary_gap, abs=0.005)
    np.testing.assert_allclose(rough.variances, exact.variances, rtol=0.02)


def test_iqrs_from_counts_vary_like_sorted_ones(planted, monkeypatch):
    X = planted(600, 10, [40, 12])[0]
    exact = el.stability(X, 2, "iqr")
    monkeypatch.setattr(refit, "_SORTED_CELLS", 0)
    counted = el.stability(X, 2, "iqr")
    assert "quartiles" in counted.notes[0]
    assert widths(counted) == pytest.approx(widths(exact), rel=0.1)


def test_a_large_table_with_missing_cells_is_fitted_on_a_stated_sample(
    planted, random, monkeypatch
):
    monkeypatch.setattr(resamples, "_MOST_CELLS_WITH_MISSING", 6000)
    covered = []
    for _ in range(20):  # One table's intervals hit or miss together.
        X, loadings = planted(3000, 10, [40, 12])
        X[random.random(X.shape) < 0.1] = np.nan
        found = el.stability(X, 2)
        assert "a random 600 of 3,000 rows" in found.notes[0]
        covered.append(coverage(found, [40, 12], loadings)[1])
    assert np.mean(covered) >= 0.9


def test_results_repeat_and_the_input_is_unchanged(table):
    before = table.copy()
    pd.testing.assert_frame_equal(el.stability(table, 2).loadings, el.stability(table, 2).loadings)
    pd.testing.assert_frame_equal(table, before)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_components": 9}, "from 1 to 8"),
        ({"level": 95}, "level=95"),
        ({"n_resamples": 1}, "n_resamples=1"),
        ({"groups": [0, 1] * 60}, "only 2 rows or groups"),
        ({"groups": [0, 1, 2]}, "3 rows and the data has 120"),
        ({"groups": [None, *range(119)]}, 'first "S0"'),
    ],
)
def test_bad_arguments_are_named(table, arguments, message):
    with pytest.raises(el.InputError, match=message):
        el.stability(table, **{"n_components": 2, **arguments})
