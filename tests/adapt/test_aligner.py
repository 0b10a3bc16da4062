"""The default aligner, and the verdict of ``adapt``."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.io import loadmat
from scipy.ndimage import gaussian_filter
from scipy.stats import ortho_group
from sklearn.datasets import load_digits, make_circles
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier

import eigenlens as el

CLASSIFIERS = [LogisticRegression(max_iter=300), KNeighborsClassifier()]


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(X))
    return X[order[:600]] / 16, y[order[:600]], X[order[-500:]] / 16, y[order[-500:]]


def hazy(rows):
    return 0.3 + 0.6 * gaussian_filter(rows.reshape(-1, 8, 8), (0, 1, 1)).reshape(-1, 64)


def gain(classifier, source, labels, target, truth, aligner=None):
    adapted = el.Adapted(aligner, classifier).fit(source, labels, target=target)
    return adapted.score(target, truth) - classifier.fit(source, labels).score(target, truth)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("preprocess", ["center", "standardize"])
def test_it_takes_the_steps_that_were_planted(seed, preprocess):
    random = np.random.default_rng(seed)
    source, more = random.normal(size=(2, 800, 4)) * [1, 2, 3, 4]
    source[:, 3] = more[:, 3] = 7

    def moved(target):
        return el.Aligner(preprocess=preprocess).fit_transform(source, target=target)

    assert_allclose(moved(more), source, atol=1e-12)
    assert_allclose(moved(more + 3), source - source.mean(0) + more.mean(0) + 3, atol=1e-12)
    stretched = more * [3, 0.5, 1, 1] + 3
    assert_allclose(np.cov(moved(stretched).T), np.cov(stretched.T), rtol=0.05, atol=0.4)


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_units_do_not_matter(digits, unit):
    source, labels, target, _ = digits
    plain, scaled = (
        el.Aligner().fit(x * source, labels, target=x * hazy(target)).transform(x * source) / x
        for x in (1, unit)
    )
    assert_allclose(scaled, plain, atol=1e-5)


@pytest.mark.parametrize("labelled", [True, False])
def test_other_class_shares_are_no_shift(digits, labelled):
    source, labels, target, truth = digits
    target = target[(truth < 3) | (np.arange(len(truth)) % 8 == 0)]
    aligner = el.Aligner().fit(source, labels if labelled else None, target=target)
    assert_allclose(aligner.transform(source), source, atol=1e-12)
    assert not labelled or aligner.class_shares_[:3].sum() > 0.7


@pytest.mark.parametrize("classifier", CLASSIFIERS)
def test_it_helps_after_a_shift_also_with_other_class_shares(digits, classifier):
    source, labels, target, truth = digits
    assert gain(classifier, source, labels, hazy(target), truth) > 0.15
    kept = (truth < 3) | (np.arange(len(truth)) % 8 == 0)
    rest = classifier, source, labels, hazy(target)[kept], truth[kept]
    assert gain(*rest) > max(gain(*rest, el.CovarianceAligner()), 0)


@pytest.mark.parametrize("seed", range(3))
def test_other_shares_of_overlapping_classes_are_no_shift(seed):
    random = np.random.default_rng(seed)
    labels, truth = random.random(2000) < 0.5, random.random(1500) < 0.9
    source, target = (random.normal(size=(len(y), 8)) + 0.45 * y[:, None] for y in (labels, truth))
    aligner = el.Aligner().fit(source, labels, target=target)
    assert aligner.extent_ == "nothing"
    assert_allclose(aligner.class_shares_, [0.1, 0.9], atol=0.06)


def test_a_narrow_target_is_not_taken_for_a_few_classes():
    X, y = load_digits(return_X_y=True)
    faint = 0.5 * np.roll(X[1::2].reshape(-1, 8, 8), 1, axis=2).reshape(-1, 64)
    shares = el.Aligner().fit(X[::2], y[::2], target=faint).class_shares_
    assert shares is None or shares.max() < 0.2


def test_without_labels_a_shift_is_told_from_other_class_shares():
    random, truth = np.random.default_rng(0), np.repeat([0, 1, 2], [240, 30, 30])
    centres = 6 * np.eye(3, 5)
    source = random.normal(size=(300, 5)) + centres[np.arange(300) % 3]
    target = random.normal(size=(300, 5)) + centres[truth] + 4
    moved = el.Aligner().fit_transform(source, target=target)
    # Matching the means would be off by 2.8 in the first column.
    assert_allclose(moved.mean(0) - source.mean(0), 4, atol=0.5)


def test_a_shift_along_a_quiet_direction_is_found():
    random = np.random.default_rng(0)
    source, target = (random.normal(size=(n, 6)) * [10, 8, 1, 1, 1, 1] for n in (400, 30))
    target[:, 5] += 3
    assert el.Aligner().fit_transform(source, target=target)[:, 5].mean() > 2.5


def test_a_glitch_in_the_target_moves_nothing():
    source, target = np.random.default_rng(0).normal(size=(2, 500, 4))
    target += 3
    expected = source - source.mean(0) + target[1:].mean(0)
    target[0, 2] = 1e5
    assert_allclose(el.Aligner().fit_transform(source, target=target), expected, atol=1e-9)


def test_only_a_classifier_gets_classes_that_are_drawn_together(digits):
    source, labels, target, truth = digits

    def spread(rows, classes):
        return np.sqrt(pd.DataFrame(rows).groupby(classes).var().mean().sum())

    plain = el.Aligner().fit(source, labels, target=hazy(target))
    inner = el.Adapted(KNeighborsClassifier()).fit(source, labels, target=hazy(target)).aligner_
    own, drawn = (spread(x.transform(source), labels) for x in (plain, inner))
    # The source is wider, and goes most of the way.
    assert 1 < own / spread(hazy(target), truth) < 1.3
    assert (inner.extent_, drawn < 0.9 * own) == ("discriminant", True)


def test_classes_that_means_cannot_tell_apart_are_left_whole():
    X, y = make_circles(600, noise=0.06, factor=0.5, random_state=0)
    model = el.Adapted(KNeighborsClassifier()).fit(X[:300], y[:300], target=2 * X[300:] + 1)
    assert model.aligner_.extent_ == "covariance"
    assert model.score(2 * X[300:] + 1, y[300:]) > 0.97


def test_the_map_with_classes_is_one_affine_map(digits, tmp_path):
    source, labels, target, _ = digits
    aligner = el.Aligner(preprocess="standardize").fit(source, labels, target=hazy(target))
    moved = aligner.transform(source)
    assert aligner.extent_ == "classes"
    assert_allclose(source @ aligner.coefficients_.T + aligner.intercept_, moved, atol=1e-10)
    weight, bias = aligner.fold(np.eye(64), layer="previous")
    assert_allclose(source @ weight.T + bias, moved, atol=1e-10)
    el.save(aligner, tmp_path / "map.npz")
    assert_allclose(el.load(tmp_path / "map.npz").transform(source), moved)


def test_a_regressors_values_are_not_classes_and_bad_labels_are_named(digits):
    source, labels, target, _ = digits
    model = el.Adapted(estimator=Ridge()).fit(source, labels, target=hazy(target))
    assert model.aligner_.extent_ == "covariance"
    with pytest.raises(el.InputError, match="5 labels for 600"):
        el.Aligner().fit(source, labels[:5], target=target)
    with pytest.raises(el.InputError, match="needs an estimator"):
        el.Adapted().fit(source, labels, target=target)


def test_both_domains_keep_the_same_columns(digits):
    source, _, target, _ = digits
    aligner = el.CovarianceAligner(preprocess="top(10)").fit(source, target=hazy(target))
    assert list(aligner.recipe_.kept) == list(aligner.target_recipe_.kept)


def test_new_rows_of_a_wide_source_get_the_targets_variance():
    random = np.random.default_rng(0)
    root = ortho_group.rvs(400, random_state=random) / np.sqrt(np.arange(1, 401))[:, None]
    source, new, target = (random.normal(size=(n, 400)) @ root for n in (100, 1000, 100))
    moved = el.CovarianceAligner().fit(source, target=target).transform(new)
    assert moved.var(0).sum() == pytest.approx(target.var(0).sum(), rel=0.15)


def office(shared_data, name):
    content = loadmat(shared_data / "office_caltech10" / f"{name}_SURF_L10.mat")
    return content["fts"] / content["fts"].sum(1, keepdims=True), content["labels"].ravel()


def test_photos_stored_by_class_are_no_time_series(shared_data):
    amazon, dslr, webcam = (office(shared_data, x)[0] for x in ("amazon", "dslr", "webcam"))
    assert el.domain_gap(amazon, webcam, n_permutations=19).block == 1
    cameras = el.domain_gap(dslr, webcam, n_permutations=19)
    assert (cameras.block, cameras.p_value) == (1, 0.05)
    shuffled = map(np.random.default_rng(0).permutation, (dslr, webcam))
    assert el.domain_gap(*shuffled, n_permutations=19).suggested_block == 1


@pytest.mark.parametrize("aligner", [el.Aligner(), el.SubspaceAligner()])
def test_the_defaults_do_no_harm_between_two_cameras(shared_data, aligner):
    (source, labels), (target, truth) = (office(shared_data, x) for x in ("dslr", "webcam"))
    gains = [gain(x, 300 * source, labels, 300 * target, truth, aligner) for x in CLASSIFIERS]
    assert np.mean(gains) > 0


def write(digits, change, known):
    source, labels, target, truth = digits
    pd.DataFrame(source).add_prefix("p").assign(digit=labels).to_csv("source.csv", index=False)
    answers = np.where(np.arange(len(truth)) < known, truth, np.nan)
    table = pd.DataFrame(change(target)).add_prefix("p").assign(digit=answers)
    table.to_csv("target.csv", index=False)
    return "adapt", "source.csv", "target.csv", "--out", "moved.csv", "--classes", "digit"


@pytest.mark.parametrize(
    ("change", "known", "flags", "answer"),
    [
        (hazy, 300, ["--preprocess", "center"], "helped"),
        (hazy, 2, [], "cannot tell"),
        (hazy, 0, [], "cannot tell"),
        (np.asarray, 0, ["--report", "page.html"], "did not help"),
        (np.asarray, 500, ["--method", "subspace", "-k", 2], "did not help"),
    ],
)
def test_adapt_answers_in_one_sentence(cli, digits, change, known, flags, answer):
    summary = cli(*write(digits, change, known), *flags, "--json").json
    first = summary["findings"][0]
    assert summary["verdict"] == answer
    assert answer in first["text"].lower()
    assert (summary["accuracy"] is None) == (known == 0)
    assert ("--method" in first["text"]) == ("subspace" in flags)
    assert Path("moved.csv").is_file()


def test_groups_are_permuted_whole(cli):
    random = np.random.default_rng(0)
    for name in "ab":
        subjects = random.permutation(np.repeat(np.arange(20), 12))
        rows = random.normal(size=(20, 4))[subjects] + random.normal(size=(240, 4))
        pd.DataFrame(rows).add_prefix("x").assign(unit=subjects).to_csv(f"{name}.csv", index=False)
    assert cli("gap", "a.csv", "b.csv", "--exclude", "unit", "--json").json["p_value"] <= 0.01
    for command in (["gap"], ["adapt", "--out", "moved.csv"]):
        summary = cli(*command, "a.csv", "b.csv", "--groups", "unit", "--json").json
        assert (summary["p_value"] > 0.05, summary["n_features"]) == (True, 4)
    assert "neither table" in cli("gap", "a.csv", "b.csv", "--groups", "absent").err
    assert (
        cli("adapt", "a.csv", "b.csv", "--out", "m.csv", "--block", 4, "--json").json["block"] == 4
    )
