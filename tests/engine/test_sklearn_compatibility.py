"""scikit-learn's own tests and estimator checks."""

import pytest
from sklearn.utils import estimator_checks

import eigenlens as el
from tests.sklearn_swap import run_sklearn_tests

# The deliberate differences that docs/pca.md lists.
DIFFERENCES = {
    "test_sparse_pca_solver_error": "every solver takes sparse data",
    "test_pca_validation": "no solver restricts k, and messages differ",
    "test_n_components_mle_error": 'every solver takes "mle"',
    "test_pca_score": "whitening does not change the likelihood",
    "test_pca_zero_noise_variance_edge_cases": "a singular likelihood is refused",
    "test_pca_svd_solver_auto": "reads a private attribute",
    "test_feature_names_out": "components are named PC1, PC2, ...",
}


def test_scikit_learns_own_tests(tmp_path):
    passed, failed = run_sklearn_tests("test_pca", "PCA", tmp_path)
    assert {name.split("[")[0] for name in failed} == set(DIFFERENCES)
    assert len(passed) > 300


def expected_failures(model):
    reason = "a weighted fit keeps rank_ components, and the repeated rows keep min(n, p)"
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(names, reason) if model.n_components is None else {}


@estimator_checks.parametrize_with_checks(
    [el.PCA(), el.PCA(2, preprocess="standardize", whiten=True)],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_global_set_output_transform_polars,
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_output_and_name_checks(check):
    check("PCA", el.PCA())
