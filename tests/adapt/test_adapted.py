"""SubspaceAligner, Adapted, and the guards against shifting target rows twice."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import is_classifier, is_regressor
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import eigenlens as el
from eigenlens.core.errors import WrongDomainWarning

ALIGNERS = [el.CovarianceAligner(), el.CovarianceAligner(method="transport"), el.SubspaceAligner(2)]
pytestmark = pytest.mark.filterwarnings("error::eigenlens.WrongDomainWarning")


@pytest.fixture
def task():
    """Two classes; the target has other gains and a large offset."""
    random = np.random.default_rng(0)

    def sample(rows):
        labels = np.arange(rows) % 2
        return random.standard_normal((rows, 4)) + 6 * labels[:, None] * [1, 0.5, 0, 0], labels

    (source, labels), (target, truth) = sample(400), sample(200)
    return source, labels, target * [1.5, 2, 1, 0.5] + 20, truth


def test_subspace_alignment_is_two_projections(domains):
    source, target = domains
    start, goal = (el.PCA(2).fit(rows) for rows in domains)
    aligner = el.SubspaceAligner(2).fit(source, target=target)
    found = aligner.transform(source)
    assert_allclose(found, (start.reconstruct(source) - source.mean(0)) @ goal.components_.T)
    assert_allclose(source @ aligner.coefficients_.T + aligner.intercept_, found)
    assert_allclose(aligner.transform_target(target), goal.transform(target))
    assert_allclose(aligner.to_target_units(goal.transform(target)), goal.reconstruct(target))
    cosines = np.linalg.svd(aligner.alignment_, compute_uv=False)
    assert_allclose(np.cos(np.radians(aligner.angles_deg_)), cosines)


def test_subspace_sizes(domains):
    source, target = domains
    shares = np.cumsum(np.linalg.eigvalsh(np.cov(source.T))[::-1]) / source.var(0, ddof=1).sum()
    assert el.SubspaceAligner().fit(source, target=target).n_components_ == 1 + sum(shares < 0.99)
    with pytest.raises(el.InputError, match="target varies in only 2 directions"):
        el.SubspaceAligner(3).fit(source, target=target[:3])
    with pytest.raises(el.InputError, match="n_components=0"):
        el.SubspaceAligner(0).fit(source, target=target)


@pytest.mark.parametrize("aligner", ALIGNERS)
def test_adapted_trains_on_one_domain_and_predicts_on_the_other(task, aligner):
    source, labels, target, truth = task
    model = el.Adapted(aligner, LogisticRegression()).fit(source, labels, target=target[:100])
    assert LogisticRegression().fit(source, labels).score(target, truth) < 0.6
    assert model.score(target[100:], truth[100:]) > 0.97
    assert np.array_equal(model.predict_proba(target).argmax(1), model.predict(target))
    assert list(model.classes_) == [0, 1]
    assert is_classifier(model)
    assert not hasattr(aligner, "recipe_")


def test_adapted_offers_what_the_estimator_does_and_passes_weights(task):
    source, labels, target, _ = task
    model = el.Adapted(el.CovarianceAligner(), LinearRegression())
    assert is_regressor(model)
    assert not hasattr(model, "predict_proba")
    model.fit(source, labels, target=target, sample_weight=labels)
    assert_allclose(model.predict(target), 1)
    with pytest.raises(el.InputError, match="the estimator second"):
        el.Adapted(LinearRegression(), el.CovarianceAligner()).fit(source, labels, target=target)


def test_the_estimator_sees_column_names(task):
    source, labels, target, truth = task
    frames = [pd.DataFrame(rows, columns=list("abcd")) for rows in (source, target)]
    by_name = make_pipeline(make_column_transformer(("passthrough", ["a"])), LogisticRegression())
    model = el.Adapted(el.CovarianceAligner(), by_name).fit(frames[0], labels, target=frames[1])
    assert model.score(frames[1].iloc[:, ::-1], truth) == model.score(target, truth) > 0.97


@pytest.mark.parametrize("aligner", ALIGNERS)
@pytest.mark.parametrize("last", [LogisticRegression(), KMeans(2)])
def test_a_bare_aligner_in_a_pipeline_is_refused(task, aligner, last):
    source, labels, target, _ = task
    pipeline = make_pipeline(aligner, last)
    params = {f"{pipeline.steps[0][0]}__target": target}
    with pytest.raises(el.InputError, match=r"el\.Adapted"):
        pipeline.fit(source, labels if is_classifier(last) else None, **params)


def test_adapted_is_safe_as_a_step(task):
    source, labels, target, truth = task
    step = el.Adapted(el.CovarianceAligner(), FunctionTransformer())
    pipeline = make_pipeline(step, LogisticRegression()).fit(source, labels, adapted__target=target)
    assert pipeline.score(target, truth) > 0.97


@pytest.mark.parametrize("kind", [el.CovarianceAligner, el.SubspaceAligner])
def test_rows_of_the_wrong_domain_draw_a_warning(task, kind):
    source, labels, target, _ = task
    aligner = kind().fit(source, target=target[:100])
    frozen = make_pipeline(FrozenEstimator(aligner), LogisticRegression()).fit(source, labels)
    with pytest.warns(WrongDomainWarning, match="a second time"):
        frozen.predict(target[100:])
    with pytest.warns(WrongDomainWarning, match="look like the source's"):
        aligner.transform_target(source)


def test_parts_of_the_right_domain_draw_no_warning(task):
    source, labels, target, _ = task
    for other in (target, source[::3], source[::3] + 0.1):
        aligner = el.CovarianceAligner().fit(source, target=other)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for rows in (source[:1], source[:12], source[labels == 0], source[labels == 1]):
                aligner.transform(rows)
        assert caught == []


def test_earlier_steps_can_be_applied_to_the_target_too(task):
    source, labels, target, truth = task
    with config_context(enable_metadata_routing=True):
        last = el.Adapted(el.CovarianceAligner(), LogisticRegression()).set_fit_request(target=True)
        pipeline = make_pipeline(StandardScaler(), last, transform_input=["target"])
        assert pipeline.fit(source, labels, target=target).score(target, truth) > 0.97
