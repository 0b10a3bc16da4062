"""What kind of table it is, and that each recommendation runs and mends what it names."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import eigenlens as el


def frame(values):
    return pd.DataFrame(values).add_prefix("x")


def related(rows=120, columns=6, seed=0):
    random = np.random.default_rng(seed)
    return frame(2 * random.normal(size=(rows, 1)) + random.normal(size=(rows, columns)))


def topics(analysis):
    return {finding.topic: finding for finding in analysis.findings}


def followed(table, finding):
    flags = dict(finding.advice)
    reading = {flag: flags.pop(flag) for flag in ("label", "drop_row") if flag in flags}
    return el.analyze(el.read_table(table, **reading), **flags)


def counts():
    random = np.random.default_rng(0)
    depth, level = random.uniform(1, 4, (24, 1)), random.lognormal(3, 1, 200)
    return frame(random.poisson(depth * level))


def slipped():
    table = related() + 20
    table.iloc[7, 2] *= 100
    return table


def sized():
    random = np.random.default_rng(0)
    return frame(random.uniform(1, 3, (80, 1)) * random.lognormal(0, 0.03, (80, 5)))


@pytest.mark.parametrize(
    ("table", "topic", "level", "flag"),
    [
        (counts(), "library_size", "caution", "--preprocess median-ratio+log1p+standardize"),
        (
            related().assign(block=np.arange(120) % 7 + 41),
            "code_column",
            "caution",
            "--label block",
        ),
        (related().assign(oven=np.arange(120) % 4 + 5), "code_column", "caution", "--label oven"),
        (
            related().assign(V7=np.repeat([1, 2, 5], [50, 60, 10])),
            "code_column",
            "caution",
            "--label V7",
        ),
        (
            related(40, 50).assign(Brix=np.linspace(9, 15, 40)),
            "stray_column",
            "caution",
            "--label Brix",
        ),
        (slipped(), "gross_value", "caution", "--drop-row 7"),
        (np.exp(related()), "skewed", "caution", "--preprocess log+standardize"),
        (sized(), "overall_level", "info", "--preprocess log+row-center"),
        (sized().div(sized().sum(axis=1), axis=0), "composition", "info", "--preprocess clr"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_following_the_advice_ends_the_finding(table, topic, level, flag):
    finding = topics(el.analyze(table))[topic]
    assert finding.level == level
    assert flag in finding.text
    assert topic not in topics(followed(table, finding))


def test_a_cycle_numbered_from_one_needs_no_advice():
    analysis = el.analyze(related().assign(oven=np.arange(120) % 4 + 1))
    assert list(analysis.model.feature_names_in_) == list(related())
    assert "code_column" not in topics(analysis)


def test_a_clean_table_gets_no_caution():
    assert not [x.text for x in el.analyze(related()).findings if x.level == "caution"]


def test_two_correlated_columns_have_a_component():
    assert el.choose_k(related(columns=2), "standardize").k == 1


def test_the_count_survives_derived_columns():
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 3)) @ random.normal(size=(3, 20)) + random.normal(size=(300, 20))
    one_hot = np.eye(5)[random.integers(5, size=300)]
    for extra in ((1.8 * X[:, :7] + 32).round(2), one_hot, X[:, :4].sum(axis=1)):
        assert el.choose_k(np.c_[X, extra], "standardize").k == 3


def test_an_automatic_count_of_zero_warns():
    X = np.random.default_rng(0).normal(size=(200, 4)) * [100, 30, 1, 1]
    with pytest.warns(UserWarning, match="keeps none"):
        assert el.PCA("auto").fit(X).n_components_ == 0


def test_a_label_is_tested_against_components_that_are_not_kept():
    table, species = related(), np.arange(120) % 2
    table[["x0", "x1"]] += np.outer(species, [2.5, -2.5])
    analysis = el.analyze(table.assign(species=np.array(["a", "b"])[species]), n_components=1)
    text = topics(analysis)["association"].text
    assert 'The groups of "species" separate along PC2' in text
    assert "not kept" in text


def test_a_large_effect_that_drift_could_explain_is_named_but_not_claimed():
    steps, dose = np.random.default_rng(0).normal(size=(200, 4)), np.arange(200) // 20
    table = frame(dose[:, None] + 0.5 * steps.cumsum(axis=0))
    found = topics(el.analyze(table, pd.DataFrame({"dose": dose}), quick=True))
    assert "association" not in found
    assert 'The effect of "dose" on PC' in found["no_association"].text
    assert "drift" in found["no_association"].text


def test_many_small_groups_come_after_a_label_that_explains_more_than_chance():
    table, arm = related(), np.arange(120) % 2
    table += 5 * arm[:, None]
    table = table.assign(arm=np.array(["a", "b"])[arm], farm=[f"f{x % 60}" for x in range(120)])
    texts = [x.text for x in el.analyze(table, quick=True).findings if x.topic == "association"]
    assert '"arm"' in texts[0]
    assert "60 groups would give η² = 0.50 by chance" in texts[1]


def test_permanova_on_one_score_is_anova():
    random = np.random.default_rng(3)
    labels = np.arange(90) % 3
    scores = random.normal(size=90) + 0.25 * labels
    (test,) = el.associate(scores, {"arm": labels.astype(str)}).attrs["overall"]
    anova = stats.f_oneway(*(scores[labels == level] for level in range(3)))
    assert test.r_squared == pytest.approx(1 / (1 + 87 / (2 * anova.statistic)))
    assert test.p_value == pytest.approx(anova.pvalue, abs=0.03)


def test_rare_flags_and_mostly_zero_scores_keep_the_rate():
    hits = []
    for seed in range(300):
        random = np.random.default_rng(seed)
        scores = (random.permutation(100) < 5) * random.lognormal(size=100)
        flag = np.where(random.permutation(100) < 3, "yes", "no")
        hits.append(el.associate(scores, {"flag": flag})["p_value"].iloc[0] < 0.05)
    assert np.mean(hits) <= 0.07


def test_a_repeating_id_label_does_not_upset_the_join(tmp_path):
    related().assign(kind="a", ID=np.arange(120) // 4 + 1).to_csv(tmp_path / "a.csv", index=False)
    analysis = el.analyze(tmp_path / "a.csv")
    tests = el.associate(analysis.scores, analysis.studies.table.labels)
    assert set(tests["n"]) == {120}


def test_spectra_are_described_by_bands():
    random, axis = np.random.default_rng(0), np.arange(400, 600, 2)
    peak = np.exp(-np.square((axis - 500) / 20))
    spectra = random.normal(size=(50, 1)) * peak + 0.01 * random.normal(size=(50, 100))
    text = topics(el.analyze(pd.DataFrame(spectra, columns=axis), preprocess="center"))[
        "drivers"
    ].text
    # The half maximum lies 20 √ln 2 = 16.7 from the peak.
    assert 'the band "484" to "516"' in text


def test_variances_are_covered_under_heavy_tails():
    truth, covered = np.array([16, 6, 2.5, 0.5, 0.5]), []
    for seed in range(60):
        X = np.random.default_rng(seed).standard_t(3, (200, 5)) * np.sqrt(truth / 3)
        found = el.stability(X, 3).variances
        covered.append((found["low"] <= truth[:3]) & (truth[:3] <= found["high"]))
    assert np.mean(covered) >= 0.9


def test_correlation_intervals_stay_within_one():
    loadings = el.stability(related(rows=15), 2, "standardize").loadings
    assert loadings[["low", "high"]].abs().max().max() <= 1 + 1e-12


def test_new_rows_are_judged_by_the_models_limits():
    model = el.PCA(1).fit(related())
    foreign = related(rows=20, seed=1) + 10 * np.array([1, -1] * 3)
    assert len(el.interpret(model, foreign).unusual_rows) == 20
    assert not len(el.interpret(model, related(rows=20, seed=1)).unusual_rows)


def test_the_shrinkage_of_new_scores_on_wide_data():
    random = np.random.default_rng(0)
    X = random.normal(size=(2040, 2000))
    X[:, 0] += 8 * np.resize([1, -1], len(X))
    model = el.PCA(1).fit(X[:40])
    measured = model.transform(X[40:]).std() / model.transform(X[:40]).std()
    assert model.score_shrinkage_[0] == pytest.approx(measured, rel=0.15)
    assert measured < 0.7


def test_rotation_contributions_and_distances_from_the_command_line(cli, wine_csv):
    summary = cli("analyze", wine_csv, "--rotate", "varimax", "--out", "a", "--json").json
    assert "parallel analysis (Horn, 1965)" in summary["methods"]
    assert "varimax" in summary["methods"]
    read = {
        name: pd.read_csv(f"a/{name}.csv", index_col=0)
        for name in ("contributions", "cos2", "loadings", "rotated_loadings", "variance")
    }
    np.testing.assert_allclose(read["contributions"].sum(), 100)
    np.testing.assert_allclose(read["cos2"], read["loadings"] ** 2)
    np.testing.assert_allclose(
        (read["rotated_loadings"] ** 2).sum(axis=1), read["cos2"].sum(axis=1)
    )

    assert cli("transform", "a/model.npz", wine_csv, "--distances", "--out", "s.csv").status == 0
    rows, variances = pd.read_csv("s.csv", index_col=0), read["variance"]["variance"]
    np.testing.assert_allclose(rows["t2"], (rows[variances.index] ** 2 / variances).sum(axis=1))
    assert rows["spe"].sum() / 177 == pytest.approx(13 - variances.sum())


def test_a_resistant_analysis_tests_the_regular_rows(wine_csv):
    table = pd.read_csv(wine_csv, index_col=0)
    clean = el.analyze(table, method="resistant").report.summary["associations"]
    numeric = table.columns.drop("cultivar")
    table[numeric] = table[numeric].mul(np.where(np.arange(178) % 60 == 5, 4, 1), axis=0)
    spoilt = el.analyze(table, method="resistant").report.summary["associations"]
    assert spoilt[0]["effect"] == pytest.approx(clean[0]["effect"], abs=0.05)


def with_masked_values(count):
    """Each planted value is ten times the next, and so hides it."""
    table = related(300, 12) - 100
    table.iloc[:count, 0] = 10.0 ** np.arange(count + 3, 3, -1)
    return table


def test_the_advice_names_the_outliers_that_the_first_one_hides():
    table = with_masked_values(3)
    finding = topics(el.analyze(table))["gross_value"]
    assert finding.advice == {"drop_row": ["0", "1", "2"]}
    assert "gross_value" not in topics(followed(table, finding))


def test_harmless_outliers_do_not_hide_those_that_make_a_later_component():
    table = related(600)
    table.iloc[:4] += 25
    height = np.random.default_rng(1).normal(size=(600, 1))
    height[[50, 51, 52]] = 200
    table[["low", "mean", "high"]] = height + 0.01 * related(600, 3, seed=2).to_numpy()
    finding = topics(el.analyze(table))["try_resistant"]
    assert finding.text.startswith("99% of the variance of PC2")
    assert finding.level == "caution"


def test_no_rows_are_advised_away_where_that_would_not_end():
    finding = topics(el.analyze(with_masked_values(8)))["gross_value"]
    assert (finding.level, finding.advice) == ("caution", {})


def test_kernel_pca_is_not_advised_for_a_table_that_it_would_refuse():
    random = np.random.default_rng(0)
    turn = random.uniform(0, 2 * np.pi, 400)
    ring = np.c_[np.cos(turn), np.sin(turn)] @ random.normal(size=(2, 6))
    table = frame(ring + 0.02 * random.normal(size=ring.shape))
    assert topics(el.analyze(table))["try_nonlinear"].advice == {"method": "kernel"}
    table.iloc[0, 0] = np.nan
    assert not topics(el.analyze(table))["try_nonlinear"].advice


def test_an_autoencoders_variances_are_those_of_its_scores():
    pytest.importorskip("torch")
    analysis = el.analyze(np.exp(related() / 3), method="autoencoder", n_components=2, quick=True)
    np.testing.assert_allclose(analysis.variance["variance"], analysis.scores.var(), rtol=1e-6)
