"""Contributions, cos², correlations, supplementary points and unusual rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import eigenlens as el
from tests.reference import preprocessed

RECIPES = ["center", "standardize", "log+iqr", "row-sum+log1p", "snv+pareto"]


def read(X, k, preprocess="center"):
    return el.interpret(el.PCA(k, preprocess=preprocess).fit(X), X)


def test_published_decathlon(shared_data):
    events = pd.read_csv(shared_data / "tables" / "data_PCA_Decathlon.csv", sep=";", index_col=0)
    found = read(events.iloc[:, :10], 5, "standardize")
    # FactoMineR standardises with the divisor n, and its first axis points the other way.
    assert -found.scores["PC1"]["Sebrle"] * np.sqrt(41 / 40) == pytest.approx(4.038, abs=5e-4)
    for frame, label, published in [
        (found.row_contributions, "Sebrle", 12.158),
        (found.row_cos2, "Sebrle", 0.695),
        (-found.correlations, "100m", -0.775),
        (found.column_contributions, "100m", 18.344),
        (found.column_cos2, "100m", 0.600),
    ]:
        assert frame["PC1"][label] == pytest.approx(published, abs=5e-4)


@given(st.sampled_from(RECIPES), st.sampled_from([(30, 5), (6, 20)]), st.integers(0, 99))
def test_shares_add_up_and_correlations_are_plain(recipe, shape, seed):
    X = np.random.default_rng(seed).lognormal(size=shape)
    found = read(X, 1.0, recipe)
    for contributions in (found.row_contributions, found.column_contributions):
        np.testing.assert_allclose(contributions.sum(), 100)
    for cos2 in (found.row_cos2, found.column_cos2):
        np.testing.assert_allclose(cos2.sum(axis=1), 1)
    plain = np.corrcoef(preprocessed(X, recipe).T, found.scores.T)[: shape[1], shape[1] :]
    np.testing.assert_allclose(found.correlations, plain, atol=1e-9)
    assert found.unusual_rows["reason"].isin(["score"]).all()


@pytest.mark.parametrize("recipe", RECIPES)
def test_copies_of_active_rows_and_columns_land_on_them(table, recipe):
    found = read(table, 3, recipe)
    columns = found.supplementary_columns(table[["c", "a"]][::-1])
    np.testing.assert_allclose(columns.coordinates, found.correlations.loc[["c", "a"]])
    rows = found.supplementary_rows(table.iloc[[7], ::-1])
    pd.testing.assert_frame_equal(rows.coordinates, found.scores.iloc[[7]])
    pd.testing.assert_frame_equal(rows.cos2, found.row_cos2.iloc[[7]])


def test_supplementary_columns_with_gaps_or_bad_values(table):
    found = read(table, 2, "log")
    half = found.supplementary_columns(table["a"][:60]).coordinates["PC1"].iloc[0]
    assert half == pytest.approx(np.log(table["a"][:60]).corr(found.scores["PC1"]))
    with pytest.raises(el.InputError, match='column "a" is infinite or undefined'):
        found.supplementary_columns(-table["a"])
    with pytest.raises(el.InputError, match="5 rows"):
        found.supplementary_columns(np.ones((5, 2)))


def test_correlations_are_the_tables_under_a_weighted_fit(table, random):
    model = el.PCA(2, whiten=True).fit(table, sample_weight=random.integers(5, size=120))
    found = el.interpret(model, table)
    np.testing.assert_allclose(found.correlations["PC2"], table.corrwith(found.scores["PC2"]))


@pytest.mark.parametrize("most_dense", [0, 10**8])
def test_sparse_tables_give_the_dense_result(random, monkeypatch, most_dense):
    X = random.poisson(0.3, size=(50, 30)) * (np.arange(30) > 0)
    expected = read(X, 3, "log1p+standardize")
    monkeypatch.setattr("eigenlens.study.diagnostics._DENSE_CELLS", most_dense)
    found = read(sparse.csr_array(X), 3, "log1p+standardize")
    for name in ("row_cos2", "correlations", "distances"):
        pd.testing.assert_frame_equal(getattr(found, name), getattr(expected, name))
    assert not found.correlations.iloc[0].any()


def test_missing_cells_give_the_models_own_correlations(with_missing_cells):
    with_missing_cells.iloc[5, :3] = [40, 60, np.nan]
    model = el.ProbabilisticPCA(3).fit(with_missing_cells)
    found = el.interpret(model, with_missing_cells)
    np.testing.assert_allclose(found.scores, model.transform(with_missing_cells), atol=1e-9)
    observed = with_missing_cells.corrwith(found.scores["PC1"])
    np.testing.assert_allclose(found.correlations["PC1"], observed, atol=0.03)
    assert found.column_cos2.sum(axis=1).max() <= 1
    assert found.unusual_rows.index[0] == "S5"


@pytest.mark.parametrize(("shape", "k"), [((75, 285), 3), ((75, 285), 1), ((200, 6), 3)])
def test_few_clean_rows_are_unusual(planted, shape, k):
    found = [read(planted(*shape, [40, 20, 10])[0], k) for _ in range(100)]
    assert np.mean([len(each.unusual_rows) for each in found]) <= 0.15
    assert not any(each.notes for each in found)


def test_a_point_just_off_a_line_is_ranked_first(random):
    X = np.vstack([random.normal(size=(500, 1)).repeat(2, axis=1), [0.5, -0.5]])
    assert read(X, 1).unusual_rows["reason"].head(1).to_dict() == {500: "residual"}


def test_both_distances_are_watched_on_wide_data(planted, random):
    X, loadings = planted(75, 285, [100, 50, 30])
    X[3] += 9 * loadings[0]
    X[10:16] += 1.3 * random.normal(size=(6, 285))
    reasons = read(X, 3).unusual_rows["reason"].to_dict()
    assert reasons == {3: "score", **dict.fromkeys(range(10, 16), "residual")}


def test_a_component_that_one_row_carries_is_named(table):
    table.loc["S9", "a"] += 400
    found = read(table, 3)
    assert found.carriers["carried"].tolist() == [True, False, False]
    assert found.notes == ['Half of the variance of PC1 comes from 1 row: "S9".']


def test_fewer_components_can_be_read(table):
    few = el.interpret(el.PCA().fit(table), table, n_components=2)
    pd.testing.assert_frame_equal(few.distances, read(table, 2).distances)
    none = read(table, 0)
    assert none.correlations.shape == (8, 0)
    assert none.notes == []
    lengths = np.linalg.norm(preprocessed(table), axis=1)
    np.testing.assert_allclose(none.distances["orthogonal_distance"], lengths)
