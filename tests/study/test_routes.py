"""Comparing recipes, against plain fits and published figures."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import eigenlens as el
from tests.reference import preprocessed


def first_scores(X, recipe):
    return np.linalg.svd(preprocessed(X, recipe), full_matrices=False)[0][:, 0]


def test_agreement_is_the_correlation_of_plain_scores(table):
    routes = ["center", "log+standardize", "row-center"]
    found = el.compare_routes(table, routes)
    expected = np.abs(np.corrcoef([first_scores(table, route) for route in routes]))
    np.testing.assert_allclose(found.agreement.loc[routes, routes], expected)
    assert found.differences.empty
    stored = el.compare_routes(sparse.csr_array(table.to_numpy()), routes)
    np.testing.assert_allclose(stored.agreement, expected)


def test_swapped_axes_still_share_a_subspace(random):
    a, b = random.normal(size=(2, 500, 1))
    X = (
        np.hstack([a.repeat(2, axis=1) * 100, b.repeat(6, axis=1)])
        + random.normal(size=(500, 8)) / 9
    )
    found = el.compare_routes(X, {"raw": "center", "scaled": "standardize"})
    assert found.agreement.loc["raw", "scaled"] < 0.2
    assert found.subspace_agreement.loc["raw", "scaled"] > 0.99
    np.testing.assert_allclose(found.concentration["effective_features"], [2, 6], rtol=0.03)


def test_intervals_match_a_plain_paired_bootstrap(table, random):
    X = table.to_numpy() * [3, 1, 1, 1, 1, 1, 1, 1]
    age = first_scores(X, "standardize") * 11 + random.normal(size=120)

    def difference(rows):
        scores = [first_scores(X[rows], route) for route in ("center", "standardize")]
        return np.subtract(*np.abs(np.corrcoef([age[rows], *scores])[0, 1:]))

    whole = difference(np.arange(120))
    moves = [difference(random.integers(120, size=120)) - whole for _ in range(600)]
    found = el.compare_routes(X, ["center", "standardize"], {"age": age}, n_resamples=600)
    row = found.differences.iloc[0]
    assert row["difference"] == pytest.approx(whole)
    assert row["high"] - whole == pytest.approx(np.quantile(np.abs(moves), 0.95), rel=0.2)


def test_a_route_that_loses_the_signal_is_clearly_worse(table, random):
    sheet = pd.DataFrame({"high": first_scores(table, "standardize") > 0}, table.index)[::-1]
    loud = table.assign(noise=1000 * random.normal(size=120))
    routes = {"raw": "center", "scaled": "standardize", "again": "standardize"}
    found = el.compare_routes(loud, routes, sheet)
    assert found.differences["clear"].tolist() == [True, True, False]
    assert found.concentration["top_feature"]["raw"] == "noise"
    quick = el.compare_routes(loud, routes, sheet, n_resamples=0)
    assert quick.n_resamples == 0
    assert quick.differences["low"].isna().all()
    pd.testing.assert_frame_equal(quick.associations, found.associations)


def test_a_sample_of_the_rows_gives_the_whole_tables_interval(planted, random, monkeypatch):
    X = planted(3000, 6, [9, 6])[0] * [3, 1, 1, 1, 1, 1]

    def width():
        found = el.compare_routes(X, ["center", "standardize"], {"x": X[:, 1] + X[:, 2]})
        return found.differences.eval("high - low")[0], found.notes

    whole = width()[0]
    monkeypatch.setattr("eigenlens.study.routes._MOST_RESAMPLED_ROWS", 600)
    part, notes = width()
    assert part == pytest.approx(whole, rel=0.25)
    assert "600 of 3,000 rows" in notes[0]


def test_missing_cells_change_little(table, with_missing_cells):
    routes, sheet = ["center", "standardize"], table[["a"]]
    whole, holed = (el.compare_routes(X, routes, sheet) for X in (table, with_missing_cells))
    np.testing.assert_allclose(holed.agreement, whole.agreement, atol=0.03)
    assert holed.differences["low"][0] < whole.differences["difference"][0]
    assert holed.differences["high"][0] > whole.differences["difference"][0]


def test_a_fitted_model_stands_for_its_recipe(with_missing_cells):
    X, model = with_missing_cells, el.ProbabilisticPCA(2).fit(with_missing_cells)
    given, fresh = (
        el.compare_routes(X, {"own": x, "unit": "standardize"}) for x in (model, "center")
    )
    pd.testing.assert_frame_equal(given.agreement, fresh.agreement)


@pytest.mark.parametrize("routes", ["center", [], ["centre"]])
def test_bad_routes_are_refused(table, routes):
    with pytest.raises(el.InputError, match="cent"):
        el.compare_routes(table, routes)


def test_published_metabolite_routes(metabolites):
    X, sheet = metabolites
    severity = sheet["group"].map({"Control": 0, "Mild": 1, "Severe": 2})
    found = el.compare_routes(X, ["center", "standardize", "log1p+iqr"], severity)
    np.testing.assert_allclose(found.agreement["log1p+iqr"], [0.6159, 0.9811, 1], atol=5.1e-5)
    np.testing.assert_allclose(found.associations["effect"], [0.4561, 0.5472, 0.5363], atol=5e-5)
    raw = found.concentration.loc["center"]
    assert raw["top_feature"] == "choline"
    assert (round(raw["top_share"], 3), round(raw["pc1_share"], 3)) == (0.519, 0.495)
    assert el.PCA(preprocess="log1p+iqr").fit(X).rank_ == 74


def test_published_genre_level(shared_data):
    X = pd.read_csv(shared_data / "six_views" / "movielens_genres.csv", index_col=0)
    raw, level_free = el.PCA().fit(X), el.PCA(preprocess="row-center").fit(X)
    level = el.interpret(raw, X).supplementary_columns(X.mean(axis=1))
    assert round(abs(level.coordinates["PC1"].iloc[0]), 4) == 0.9999
    assert level_free.rank_ == 11
    angles = el.principal_angles(raw.components_[1:3].T, level_free.components_[:2].T)
    assert np.degrees(angles).round(2).tolist() == [0.20, 1.33]
