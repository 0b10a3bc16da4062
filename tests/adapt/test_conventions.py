"""scikit-learn's checks, pickling and model files."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils import estimator_checks

import eigenlens as el


class OwnTarget:
    """The checks know no second domain, so the source serves as its own target."""

    def fit(self, X, y=None):
        return super().fit(X, y, target=X)


class OwnTargetAligner(OwnTarget):
    def fit_transform(self, X, y=None):
        return self.fit(X).transform(X)


class Covariance(OwnTargetAligner, el.CovarianceAligner):
    pass


class Default(OwnTargetAligner, el.Aligner):
    pass


class Subspace(OwnTargetAligner, el.SubspaceAligner):
    pass


class Wrapped(OwnTarget, el.Adapted):
    pass


TRANSFORMERS = [
    el.Whitener(),
    el.Whitener("pca", shrinkage="auto"),
    Covariance(),
    Subspace(),
    Default(),
]
WRAPPED = [Wrapped(el.CovarianceAligner(), inner) for inner in (LogisticRegression(), Ridge())]


@estimator_checks.parametrize_with_checks([*TRANSFORMERS, *WRAPPED])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", TRANSFORMERS)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_output_and_name_checks(estimator, check):
    check(type(estimator).__name__, estimator)


@pytest.mark.parametrize(
    "model",
    [
        el.Whitener(shrinkage="auto"),
        el.CovarianceAligner(preprocess="standardize"),
        el.CovarianceAligner(method="transport"),
        el.SubspaceAligner(2),
        el.Aligner(preprocess="standardize"),
        el.Adapted(el.CovarianceAligner(), el.PCA(2)),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_saving_and_pickling_keep_the_map(model, domains, wide_domains, tmp_path):
    for source, target in (domains, wide_domains):
        source.flags.writeable = target.flags.writeable = False
        params = {} if isinstance(model, el.Whitener) else {"target": target}
        fitted = clone(model).fit(source, **params)
        el.save(fitted, tmp_path / "model.npz")
        for copy in (el.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(fitted))):
            assert_allclose(copy.transform(source), fitted.transform(source), atol=1e-12)


def test_a_foreign_estimator_is_refused_by_save(domains, tmp_path):
    source, target = domains
    model = el.Adapted(el.CovarianceAligner(), Ridge()).fit(source, np.arange(300), target=target)
    with pytest.raises(el.InputError, match="Ridge; use pickle"):
        el.save(model, tmp_path / "model.npz")
