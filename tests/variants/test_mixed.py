"""MixedPCA against FAMD and MCA as the textbooks define them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.utils import estimator_checks

import eigenlens as el

LIKERT = ["never", "seldom", "often", "always"]


def survey(rows=120, seed=0):
    random = np.random.default_rng(seed)
    trait = random.normal(size=(rows, 1)) + 0.7 * random.normal(size=(rows, 5))
    return pd.DataFrame(
        {
            "height": 170 + 9 * trait[:, 0],
            "town": np.array(list("abc"))[np.digitize(trait[:, 1], [-0.8, 0.3])],
            "income": np.exp(trait[:, 2]),
            "member": trait[:, 3] > 0.5,
            "answer": np.array(LIKERT)[np.digitize(trait[:, 4], [-1, 0, 1])],
        }
    )


def famd(frame):
    """Eigenvalues and row coordinates, with FactoMineR's divisor n."""
    numbers = frame.select_dtypes("number")
    indicators = pd.get_dummies(frame.drop(columns=numbers.columns).astype(str)).astype(float)
    matrix = np.c_[
        (numbers - numbers.mean()) / numbers.std(ddof=0),
        (indicators - indicators.mean()) / np.sqrt(indicators.mean()),
    ]
    left, values, _ = np.linalg.svd(matrix, full_matrices=False)
    return values**2 / len(frame), left * values


@pytest.mark.parametrize("seed", range(3))
def test_the_variances_and_scores_are_those_of_famd(seed):
    frame = survey(seed=seed)
    model, (values, coordinates) = el.MixedPCA().fit(frame), famd(frame)
    assert model.n_components_ == 2 + 2 + 1 + 3
    np.testing.assert_allclose(model.explained_variance_, values[:8])
    np.testing.assert_allclose(model.explained_variance_ratio_, values[:8] / values.sum())
    scores = model.transform(frame) * np.sqrt(120 / 119)
    np.testing.assert_allclose(np.abs(scores), np.abs(coordinates[:, :8]), atol=1e-8)


def test_an_array_in_the_other_byte_order_reads_the_same():
    X = np.random.default_rng(0).lognormal(size=(60, 4))
    swapped = X.astype(X.dtype.newbyteorder())
    np.testing.assert_array_equal(*(el.MixedPCA(2).fit_transform(x) for x in (X, swapped)))
    pd.testing.assert_frame_equal(*(el.analyze(x).scores for x in (X, swapped)))


def test_categories_alone_give_correspondence_analysis():
    frame = survey()[["town", "member", "answer"]]
    shares = pd.get_dummies(frame.astype(str)).to_numpy() / frame.size
    expected = np.outer(shares.sum(axis=1), shares.sum(axis=0))
    inertias = np.linalg.svd((shares - expected) / np.sqrt(expected), compute_uv=False) ** 2
    np.testing.assert_allclose(el.MixedPCA(4).fit(frame).explained_variance_ / 3, inertias[:4])


def test_points_are_mean_scores_and_relations_are_shares_of_variance():
    frame = survey()
    model = el.MixedPCA(2).set_output(transform="pandas").fit(frame)
    scores = model.transform(frame)
    means = scores.groupby(frame["town"])
    np.testing.assert_allclose(model.category_points_.loc["town"], means.mean())
    np.testing.assert_allclose(
        model.relations_.loc["town"], means.transform("mean").var() / scores.var()
    )
    np.testing.assert_allclose(
        model.relations_.loc["height"], scores.corrwith(frame["height"]) ** 2
    )


def test_ordered_answers_count_as_their_ranks():
    frame = survey()
    ranked = frame.assign(answer=frame["answer"].map(LIKERT.index))
    model = el.MixedPCA(3, order={"answer": LIKERT}).fit(frame)
    np.testing.assert_allclose(model.transform(frame), el.MixedPCA(3).fit_transform(ranked))
    with pytest.raises(el.InputError, match='"always", which its order'):
        el.MixedPCA(order={"answer": LIKERT[:3]}).fit(frame)


def test_a_saved_model_matches_columns_by_name_and_names_a_new_level(tmp_path):
    frame, model = survey(), el.MixedPCA(3, order={"answer": LIKERT})
    el.save(model.fit(frame), tmp_path / "m.npz")
    loaded = el.load(tmp_path / "m.npz")
    np.testing.assert_allclose(loaded.transform(frame.iloc[:, ::-1]), model.transform(frame))
    with pytest.warns(UserWarning, match='"town" has "z"'):
        unknown = loaded.transform(frame[:1].assign(town="z"))
    each = np.vstack([loaded.transform(frame[:1].assign(town=town)) for town in "abc"])
    shares = frame["town"].value_counts(normalize=True).sort_index()
    np.testing.assert_allclose(unknown[0], shares @ each)


def test_missing_numbers_are_estimated_and_missing_categories_are_a_level():
    frame = survey(300)
    holed = frame.assign(height=frame["height"].mask(frame.index % 10 == 0))
    found, whole = (el.MixedPCA(1).fit_transform(x)[:, 0] for x in (holed, frame))
    assert np.corrcoef(found, whole)[0, 1] > 0.99
    holed["town"] = holed["town"].mask(frame.index % 7 == 0)
    assert clone(el.MixedPCA(1)).fit(holed).levels_["town"] == ["a", "b", "c", "not given"]


def test_the_report_recommends_the_method_and_the_command_runs_it(cli):
    frame = survey().assign(colour=list("rgb") * 40, member=["yes", "no"] * 60)
    frame.to_csv("survey.csv", index=False)
    advice = [finding.advice for finding in el.analyze("survey.csv", quick=True).findings]
    assert {"method": "mixed"} in advice
    summary = cli("analyze", "survey.csv", "--method", "mixed", "-k", 3, "--out", "o", "--json")
    np.testing.assert_allclose(summary.json["explained_variance"], famd(frame)[0][:3])
    assert cli("transform", "o/model.npz", "survey.csv", "--out", "s.csv").status == 0
    names = ["PC1", "PC2", "PC3"]
    np.testing.assert_allclose(pd.read_csv("s.csv")[names], pd.read_csv("o/scores.csv")[names])


@estimator_checks.parametrize_with_checks([el.MixedPCA()])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("width", [2, 6], ids=["mostly indicators", "mostly numbers"])
def test_an_unknown_level_scores_as_the_mean_of_the_known_ones(width):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(60, width))).add_prefix("x")
    frame["site"] = np.tile(list("abc"), 20)
    model = el.MixedPCA(3).fit(frame)
    known = [np.asarray(model.transform(frame.assign(site=level))) for level in "abc"]
    with pytest.warns(UserWarning, match="unknown"):
        unknown = model.transform(frame.assign(site="d"))
    np.testing.assert_allclose(unknown, np.mean(known, axis=0), atol=1e-12)
