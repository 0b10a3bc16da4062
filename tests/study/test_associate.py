"""Effects that fit each kind of metadata, honest error rates, joins and confounding."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import eigenlens as el
from eigenlens.study.confounding import confounding

IDS = [f"S{number}" for number in range(60)]


@pytest.fixture
def scores(random):
    return pd.DataFrame(random.normal(size=(60, 2)), IDS, ["PC1", "PC2"])


def first(result, variable):
    return result[result["variable"] == variable].iloc[0]


def test_each_kind_has_its_effect_and_test(scores, random):
    x = scores["PC1"]
    age, dose = x + random.normal(size=60), pd.qcut(x + random.normal(size=60), 3)
    sheet = pd.DataFrame({"age": age, "dose": dose, "kind": dose.astype(str)})
    found = el.associate(scores, sheet)
    assert found["kind"].tolist() == ["numeric", "ordered", "unordered"] * 2
    pearson, spearman = stats.pearsonr(x, age), stats.spearmanr(x, dose.cat.codes)
    anovas = [stats.f_oneway(*(x for _, x in y.groupby(sheet["kind"]))) for y in (x, x.rank())]
    eta = 2 * anovas[0].statistic / (2 * anovas[0].statistic + 57)
    np.testing.assert_allclose(found["effect"][:3], [pearson.statistic, spearman.statistic, eta])
    chances = [
        max(pearson.pvalue, stats.spearmanr(x, age).pvalue),
        spearman.pvalue,
        max(anova.pvalue for anova in anovas),
    ]
    np.testing.assert_allclose(found["p_value"][:3], chances)
    np.testing.assert_allclose(found["q_value"], stats.false_discovery_control(found["p_value"]))


@given(st.permutations("ABC"))
def test_renaming_groups_changes_nothing(names):
    values = np.repeat([0, 5, 0], 20) + np.random.default_rng(0).normal(size=60)
    found = el.associate(values, {"g": np.repeat(names, 20)}).iloc[0]
    means = values.reshape(3, 20).mean(axis=1)
    assert found["effect"] == pytest.approx(means.var() / values.var())
    assert found["q_value"] < 1e-10


def test_numbered_batches_are_groups(random):
    values = np.repeat([0, 5, 0], 20) + random.normal(size=60)
    found = el.associate(values, {"Batch": np.repeat([1, 2, 3], 20), "run_order": range(60)})
    assert found["kind"].tolist() == ["unordered", "numeric"]
    assert found["effect"][0] > 0.7


def test_unrelated_metadata_is_flagged_no_more_than_stated(random):
    def flagged():
        sheet = {"g": random.choice(list("abc"), 40), "x": random.lognormal(sigma=2, size=40)}
        return el.associate(random.lognormal(sigma=2, size=(40, 3)), sheet)["q_value"].min() < 0.05

    assert np.mean([flagged() for _ in range(200)]) <= 0.05


def test_a_declared_order_is_used_and_checked(scores):
    levels = np.array(["low", "mid", "high"])
    sheet = pd.DataFrame({"dose": levels[pd.qcut(scores["PC1"], 3, labels=False)]}, IDS)
    assert el.associate(scores, sheet, order={"dose": levels})["effect"][0] > 0.9
    assert el.associate(scores, sheet, order={"dose": levels[::-1]})["effect"][0] < -0.9
    for order, message in [
        ({"dose": ["low", "high"]}, 'holds "mid"'),
        ({"does": levels}, 'given for "does"'),
        ({"dose": ["low", "low"]}, "repeats"),
        ({"dose": "low,high"}, "not understood"),
    ]:
        with pytest.raises(el.InputError, match=message):
            el.associate(scores, sheet, order=order)


def test_odd_columns_are_treated_sensibly(scores):
    x = scores["PC1"]
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(x.rank(), "D")
    sheet = pd.DataFrame(
        {
            "when": dates,
            "typed": dates.dt.strftime("%Y-%m-%d"),
            "flag": x > 0,
            "gaps": x.astype("Float64").mask(np.arange(60) < 10),
            "written": x.map(str),
            "name": IDS,
            "sample_id": range(60),
            "same": 1,
            "empty": np.nan,
        }
    )
    found = el.associate(scores[["PC1"]], sheet)
    assert found["kind"].tolist() == ["ordered", "ordered", "unordered", "numeric", "numeric"]
    np.testing.assert_allclose(found["effect"][[0, 1, 3, 4]], 1)
    assert first(found, "gaps")["n"] == 50
    notes = " ".join(found.attrs["notes"])
    assert all(f'"{name}"' in notes for name in ("name", "sample_id", "same", "empty"))


def test_a_sheet_is_joined_by_id(scores):
    sheet = pd.DataFrame({"copy": scores["PC1"]}).sample(frac=1, random_state=0)
    for given_sheet in (sheet, sheet.rename_axis("who").reset_index(), sheet["copy"]):
        assert el.associate(scores, given_sheet)["effect"][0] == pytest.approx(1)
    partial = pd.concat([sheet.drop("S3"), pd.DataFrame({"copy": [9.0]}, ["other"])])
    found = el.associate(scores, partial)
    assert (found["effect"][0], found["n"][0]) == (pytest.approx(1), 59)
    assert '"S3"' in found.attrs["notes"][0]
    assert '"other"' in found.attrs["notes"][1]


def test_arrays_and_polars_go_by_position(scores):
    found = el.associate(scores.to_numpy(), pl.DataFrame({"copy": scores["PC2"].to_numpy()}))
    assert found.iloc[1][["component", "effect"]].tolist() == ["PC2", pytest.approx(1)]


def test_sheets_that_cannot_be_joined_are_refused(scores):
    sheet = pd.DataFrame({"x": range(60)})
    with pytest.raises(el.InputError, match="shares no ID"):
        el.associate(scores, sheet.set_axis([f"T{x}" for x in range(60)]))
    with pytest.raises(el.InputError, match='rows that differ for the same ID: "S0"'):
        el.associate(scores, sheet.set_axis(["S0", *IDS[:-1]]))
    with pytest.raises(el.InputError, match="59 rows"):
        el.associate(scores.to_numpy(), sheet[1:])
    with pytest.raises(el.InputError, match="NaN"):
        el.associate(scores.mask(scores > 1), sheet)


def test_nothing_to_test_gives_an_empty_frame(scores):
    found = el.associate(scores, pd.DataFrame(index=IDS))
    assert found.empty
    assert {"component", "variable", "kind", "effect", "p_value", "q_value"} <= set(found)


def test_the_result_can_be_written_to_parquet(scores, tmp_path):
    found = el.associate(scores, {"batch": np.repeat([1, 2], 30), "g": np.repeat(["a", "b"], 30)})
    found.to_parquet(tmp_path / "found.parquet")
    assert len(pd.read_parquet(tmp_path / "found.parquet")) == 4


def test_a_batch_that_follows_disease_is_flagged_and_a_balanced_one_is_not():
    sheet = pd.DataFrame({"disease": np.repeat(["no", "yes"], 30), "batch": np.repeat([1, 2], 30)})
    found = confounding(sheet)
    assert found.pairs[0][:3] == ("disease", "batch", pytest.approx(1))
    assert found.technical == ("batch",)
    assert confounding(sheet.assign(batch=[1, 2] * 30)) == ((), (), ("batch",), ())


@pytest.mark.parametrize("blocks", ["aabb", "abba"])
def test_groups_that_follow_the_ids_are_flagged(blocks):
    sheet = pd.DataFrame({"group": np.repeat(list(blocks), 15), "sex": ["f", "m"] * 30}, IDS)
    shuffled = sheet.sample(frac=1, random_state=0)
    for found in map(confounding, (shuffled, shuffled.rename_axis("id").reset_index(drop=False))):
        assert [pair.first for pair in found.with_id_order] == ["group"]
        assert "No batch or run order was given" in found.notes[-1]


def test_large_sheets_are_sampled_and_say_so(random, monkeypatch):
    monkeypatch.setattr("eigenlens.study.associate.MOST_ROWS", 500)
    monkeypatch.setattr("eigenlens.study.confounding._MOST_VARIABLES", 2)
    values = random.normal(size=(2000, 1))
    sheet = pd.DataFrame(values + random.normal(size=(2000, 3)), columns=["x", "y", "date"])
    found = el.associate(values, sheet)
    np.testing.assert_allclose(found["effect"], 0.5**0.5, atol=0.07)
    assert "500 of 2,000 rows" in found.attrs["notes"][0]
    assert [pair[:2] for pair in found.attrs["confounding"].pairs] == [("x", "date")]
    assert found.attrs["confounding"].notes[-1] == 'Not checked for confounding: "y".'


def test_metabolites_follow_the_disease_group(metabolites):
    X, sheet = metabolites
    scores = el.PCA(3, preprocess="log1p+iqr").set_output(transform="pandas").fit_transform(X)
    coded = sheet["group"].map({"Control": 0, "Mild": 1, "Severe": 2}).rename("severity")
    assert abs(el.associate(scores, coded)["effect"][0]) == pytest.approx(0.5363, abs=5e-5)
    found = el.associate(scores, sheet, order={"group": ["Control", "Mild", "Severe"]})
    assert found["q_value"][0] < 1e-4
    assert found.attrs["confounding"].with_id_order[0].first == "group"


def test_a_few_samples_that_separate_are_found_by_their_values():
    scores, arm = np.array([0.1, -0.2, 0.0, 0.15, 5.0, 5.2, 4.9]), list("aaaabbb")
    (p_value,) = el.associate(scores, {"arm": arm})["p_value"]
    assert p_value == pytest.approx(stats.ttest_ind(scores[:4], scores[4:]).pvalue)


def test_confounding_names_its_measures_as_the_manual_does():
    ages = np.arange(60.0)
    sheet = pd.DataFrame({"group": np.repeat(["a", "b"], 30), "age": ages, "weight": ages**2})
    assert {pair.measure for pair in confounding(sheet).pairs} == {"eta on ranks", "|rho|"}
