"""Removing a batch or a covariate, and the recipe that the report gives for counts."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import eigenlens as el

NAMES = [f"v{j}" for j in range(12)]


def batched(rows=60):
    """A strong batch effect and a covariate over a weak group effect."""
    random = np.random.default_rng(0)
    batch, group, age = np.arange(rows) % 3, np.arange(rows) // 3 % 2, random.normal(50, 9, rows)
    cells = 5 * random.normal(size=(3, 12))[batch] + random.normal(size=(2, 12))[group]
    cells += np.outer(age, 0.02 * random.normal(size=12)) + 0.3 * random.normal(size=cells.shape)
    labels = {"batch": [f"b{x}" for x in batch], "group": [f"g{x}" for x in group], "age": age}
    return pd.DataFrame(cells + 30, columns=NAMES).assign(**labels)


def strength(analysis, variable):
    tests = analysis.studies.associations.set_index(["component", "variable"])
    return tests.loc["PC1", variable]


@pytest.mark.parametrize("recipe", ["center", "log+standardize"])
def test_the_fit_is_that_of_the_least_squares_residuals(recipe):
    frame = batched().drop(columns="group")
    cells = np.log(frame[NAMES]) if "log" in recipe else frame[NAMES]
    design = np.c_[pd.get_dummies(frame["batch"]), frame["age"]].astype(float)
    residuals = cells - design @ np.linalg.lstsq(design, cells)[0]
    model = el.Adjusted(el.PCA(3), ["batch", "age"], preprocess=recipe).fit(frame)
    plain = el.PCA(3, preprocess=recipe.split("+")[-1]).fit(residuals)
    np.testing.assert_allclose(model.transform(frame), plain.transform(residuals), atol=1e-8)
    assert model.removed_share_ == pytest.approx(1 - (residuals.var() / cells.var()).mean())


def test_all_components_rebuild_the_rows_and_missing_cells_get_their_batchs_level():
    frame = batched().drop(columns=["group", "age"])
    rebuilt = el.Adjusted(el.PCA(), "batch", preprocess="log").fit(frame).reconstruct(frame)
    pd.testing.assert_frame_equal(rebuilt, frame[NAMES])
    holed = frame.assign(v0=frame["v0"].mask(frame.index < 6))
    filled = el.Adjusted(by="batch").fit(holed).impute(holed)
    np.testing.assert_allclose(filled, frame[NAMES], atol=1.2)


def test_the_group_shows_once_the_batch_is_gone(cli):
    frame = batched().drop(columns="age")
    frame.to_csv("t.csv", index=False)
    assert strength(el.analyze(frame, quick=True), "group")["effect"] < 0.1
    assert strength(el.analyze(frame, adjust="batch", quick=True), "group")["effect"] > 0.9
    assert cli("analyze", "t.csv", "--adjust", "batch", "--out", "o", "--quick").status == 0
    assert "Before and after" in Path("o/report.html").read_text("utf-8")
    frame[:7].to_csv("new.csv", index=False)
    assert cli("transform", "o/model.npz", "new.csv", "--out", "s.csv").status == 0
    np.testing.assert_allclose(pd.read_csv("s.csv")["PC1"], pd.read_csv("o/scores.csv")["PC1"][:7])


def test_a_batch_that_is_the_group_is_refused_by_both_names():
    frame = batched().drop(columns="age")
    frame["group"] = np.where(frame["batch"] == "b0", "control", "treated")
    with pytest.raises(el.InputError, match='"batch" cannot be told from "group"'):
        el.analyze(frame, adjust="batch")
    assert el.analyze(frame, adjust=["batch", "group"], quick=True).model.removed_share_ > 0.5


def test_a_new_or_missing_batch_is_refused():
    frame = batched()[[*NAMES, "batch"]]
    model = el.Adjusted(el.PCA(2), "batch").fit(frame)
    with pytest.raises(el.InputError, match='"b9", and the model knows'):
        model.transform(frame.assign(batch="b9"))
    with pytest.raises(el.InputError, match='"batch" is missing in 60 rows'):
        model.transform(frame.assign(batch=None))


def test_four_adjusted_pairs_of_noise_are_seldom_associated():
    pairs, treated, found = np.repeat(list("abcd"), 2), ["no", "yes"] * 4, []
    for seed in range(200):
        scores = np.repeat(np.random.default_rng(seed).standard_t(3, 4), 2) * np.tile([1, -1], 4)
        found.append(el.associate(scores, {"treated": treated}, groups=pairs)["p_value"][0] < 0.05)
    assert np.mean(found) <= 0.08


def test_the_recommended_recipe_makes_the_treatment_pc1_of_airway(shared_data):
    lab = shared_data / "lab"
    table = el.read_table(lab / "airway_scaledcounts.csv", samples_in_columns=True)
    sheet = lab / "airway_metadata.csv"
    findings = el.analyze(table, sheet, quick=True).findings
    advice = next(finding.advice for finding in findings if finding.topic == "library_size")
    assert strength(el.analyze(table, sheet, quick=True, **advice), "dex")["effect"] >= 0.8
    paired = el.analyze(table, sheet, adjust="celltype", quick=True, **advice)
    assert strength(paired, "dex")["q_value"] < 0.05
