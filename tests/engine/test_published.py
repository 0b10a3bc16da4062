"""Published figures, to the digits shown."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import eigenlens as el


def assert_digits(values, expected, digits):
    assert_array_equal(np.round(values, digits), expected)


def gaussian(seed, rows, covariance, mean):
    noise = np.random.default_rng(seed).standard_normal((rows, len(mean)))
    return noise @ np.linalg.cholesky(covariance).T + mean


def test_textbook_maximum_variance():
    X = gaussian(201, 200, [[9, 2.5, 0.5], [2.5, 4, 1], [0.5, 1, 1]], [5, 3, 8])
    model = el.PCA().fit(X)
    assert_digits(model.explained_variance_, [10.4821, 3.5780, 0.7179], 4)
    assert_digits(model.components_[0], [0.9208, 0.3807, 0.0854], 4)


@pytest.mark.parametrize("solver", ["covariance", "svd"])
def test_textbook_two_routes(solver):
    covariance = [[8, 2, 1.5, 0.5], [2, 3, 0.8, 0.3], [1.5, 0.8, 2, 0.4], [0.5, 0.3, 0.4, 0.8]]
    model = el.PCA(svd_solver=solver).fit(gaussian(202, 300, covariance, [2, -1, 3, 0.5]))
    assert_digits(model.explained_variance_, [10.065265, 2.702712, 1.644119, 0.572248], 6)


def test_textbook_choice_by_share():
    random = np.random.default_rng(203)
    axes = np.linalg.qr(random.standard_normal((8, 8)))[0]
    root = np.linalg.cholesky(axes * [12, 6.5, 3, 0.4, 0.3, 0.25, 0.2, 0.15] @ axes.T)
    model = el.PCA(0.9).fit(random.standard_normal((500, 8)) @ root.T)
    assert_digits(model.explained_variance_, [10.8936, 6.3801, 2.6333], 4)
    assert_digits(model.explained_variance_ratio_, [0.5148, 0.3015, 0.1244], 4)


def test_textbook_reconstruction_error():
    random = np.random.default_rng(204)
    plane = np.linalg.qr(random.standard_normal((5, 5)))[0][:, :2]
    X = random.standard_normal((300, 2)) * [3, 1.5] @ plane.T
    X += 0.4 * random.standard_normal((300, 5))
    assert_digits(el.PCA().fit(X).singular_values_, [53.3908, 26.7632, 6.8861, 6.6799, 6.4969], 4)
    errors = [el.PCA(k).fit(X).reconstruction_error(X).sum() for k in range(1, 6)]
    assert_digits(errors, [850.5158, 134.2484, 86.8305, 42.2093, 0], 4)


def test_movielens_genres(shared_data):
    genres = pd.read_csv(shared_data / "six_views/movielens_genres.csv", index_col=0)
    raw, relative = el.PCA().fit(genres), el.PCA(preprocess="row-center").fit(genres)
    assert_digits(raw.explained_variance_[0], 2.1906723037, 10)
    assert_digits(raw.explained_variance_ratio_[:4], [0.6566, 0.0813, 0.0649, 0.0534], 4)
    assert_digits(relative.explained_variance_ratio_[:5], [0.235, 0.188, 0.158, 0.129, 0.099], 3)
    assert (raw.rank_, relative.rank_) == (12, 11)
    angles = el.principal_angles(raw.components_[1:3].T, relative.components_[:2].T)
    assert_digits(np.degrees(angles), [0.20, 1.33], 2)


def test_metabolites(shared_data):
    X = pd.read_csv(shared_data / "six_views/abundances.tsv", sep="\t", index_col=0).T
    groups = pd.read_csv(shared_data / "six_views/samples.tsv", sep="\t")["group"]
    severity = groups.map({"Control": 0, "Mild": 1, "Severe": 2})
    models = [el.PCA(preprocess=recipe).fit(X) for recipe in ("log1p+iqr", "standardize", "center")]
    logged, standardised, raw = models
    assert_digits(logged.explained_variance_[0], 47.4693303238, 10)
    assert_digits(logged.explained_variance_ratio_[:4], [0.2073, 0.1136, 0.0596, 0.0550], 4)
    assert logged.rank_ == 74
    lost = [
        el.PCA(k, preprocess="log1p+iqr").fit(X).reconstruction_error(X).sum()
        for k in (1, 2, 5, 10)
    ]
    assert_digits(np.divide(lost, 74 * logged.total_variance_), [0.7927, 0.6791, 0.5156, 0.3571], 4)
    links = [abs(np.corrcoef(model.transform(X)[:, 0], severity)[0, 1]) for model in models]
    assert_digits(links, [0.5363, 0.5472, 0.4561], 4)
    assert_digits(standardised.explained_variance_ratio_[0], 0.161, 3)
    assert_digits(raw.explained_variance_ratio_[0], 0.495, 3)
    assert_digits(raw.components_[0, X.columns.get_loc("choline")] ** 2, 0.519, 3)


def test_decathlon_matches_factominer(shared_data):
    events = pd.read_csv(shared_data / "tables/data_PCA_Decathlon.csv", sep=";", index_col=0)
    model = el.PCA(preprocess="standardize").fit(events.iloc[:, :10])
    published = [3.272, 1.737, 1.405, 1.057, 0.685, 0.599, 0.451, 0.397, 0.215, 0.182]
    assert_digits(model.explained_variance_, published, 3)
    assert_digits(100 * model.explained_variance_ratio_[:2], [32.719, 17.371], 3)
    # FactoMineR divides by n, and its first axis points the other way.
    assert_digits(model.transform(events)[0, 0] * np.sqrt(41 / 40), -4.038, 3)
    assert_digits(model.loadings_[0, 0], 0.775, 3)


def test_tablets_match_prcomp(shared_data):
    spectra = pd.read_csv(shared_data / "tables/tablet-spectra.csv", header=None, index_col=0)
    deviations = np.sqrt(el.PCA(4, preprocess="standardize").fit(spectra).explained_variance_)
    assert_digits(deviations[:2], [21.8835, 10.9748], 4)
    assert_digits(deviations[2:], [3.60075, 3.27081], 5)
