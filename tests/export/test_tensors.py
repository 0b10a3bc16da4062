"""Tensors, gradients and batches; and what scikit-learn's PCA takes."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

import eigenlens as el
from eigenlens.sources.containers import batches

RANDOM = np.random.default_rng(0)
ROWS = np.exp(RANDOM.normal(size=(90, 6)) @ RANDOM.normal(size=(6, 6)) / 5)

SMOOTH = [
    el.PCA(3, whiten=True, preprocess="log+standardize"),
    el.IncrementalPCA(3),
    el.ProbabilisticPCA(2),
    el.ResistantPCA(2),
    el.SparsePCA(2, alpha=0.1),
    el.KernelPCA(2, kernel="rbf", fit_inverse_transform=True),
    el.Autoencoder(2, hidden=(4,), max_steps=20),
    el.TensorPCA(2),
    el.Whitener(),
    el.CovarianceAligner(preprocess="l2"),
    el.SubspaceAligner(2),
    el.Aligner(),
]
METHODS = ["transform", "transform_target", "reconstruct", "residuals", "reconstruction_error"]
pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore::eigenlens.WrongDomainWarning",
    "error:no gradient",
)


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


def fitted(model, rows):
    options = {"target": 2 * rows} if hasattr(model, "transform_target") else {}
    return clone(model).fit(rows, **options)


@pytest.mark.parametrize("model", SMOOTH, ids=lambda model: type(model).__name__)
def test_gradients_match_finite_differences(torch, model):
    model = fitted(model, torch.tensor(ROWS, requires_grad=True))
    rows = torch.tensor(ROWS[:2], requires_grad=True)
    for name in filter(lambda name: hasattr(model, name), METHODS):
        assert torch.autograd.gradcheck(getattr(model, name), rows, fast_mode=True)
    if hasattr(model, "inverse_transform"):
        scores = model.transform(rows).detach().requires_grad_()
        assert torch.autograd.gradcheck(model.inverse_transform, scores, fast_mode=True)


@pytest.mark.parametrize("model", [*SMOOTH, el.RobustPCA()], ids=lambda model: type(model).__name__)
def test_bfloat16_comes_back_as_bfloat16(torch, model):
    rows = torch.tensor(ROWS).bfloat16()
    found = fitted(model, rows).transform(rows)
    expected = fitted(model, rows.float().numpy()).transform(rows.float().numpy())
    assert found.dtype == torch.bfloat16
    assert_allclose(found.float(), expected, rtol=0.01, atol=0.01)


def test_an_encoder_trains_through_a_fit_and_under_autocast(torch):
    encoder, rows = torch.nn.Linear(6, 6), torch.tensor(ROWS).float()
    with torch.autocast("cpu", torch.bfloat16):
        scores = el.PCA(3).fit_transform(encoder(rows))
    scores.square().sum().backward()
    assert encoder.weight.grad.abs().min() > 0
    with torch.no_grad():
        assert not el.PCA(3).fit_transform(encoder(rows)).requires_grad


def test_a_gradient_that_cannot_flow_is_said(torch):
    rows = torch.tensor(ROWS, requires_grad=True)
    with pytest.warns(UserWarning, match="no gradient flows through RobustPCA.transform"):
        el.RobustPCA().fit(rows).transform(rows[:2])
    with pytest.warns(UserWarning, match="the result is no tensor"):
        frame = el.PCA(2).set_output(transform="pandas").fit_transform(rows)
    assert_allclose(frame, el.PCA(2).fit_transform(list(rows)).detach())
    assert_allclose(el.principal_angles(rows[:, :2], rows[:, :2]), 0, atol=1e-7)


def test_the_module_takes_tokens_too(torch):
    model = el.PCA(2, preprocess="top(5)+snv").fit(ROWS)
    found = model.to_torch()(torch.tensor(ROWS).reshape(9, 10, 6))
    assert_allclose(found.reshape(90, 2), model.transform(ROWS), atol=1e-12)


def test_stacks_monitors_and_adapted_models_give_tensors(torch):
    rows = torch.tensor(ROWS).bfloat16().requires_grad_()
    stack = rows.reshape(-1, 2, 3)
    back = el.TensorPCA(2).fit(stack).reconstruct(stack)
    assert (back.shape, back.dtype, back.requires_grad) == (stack.shape, stack.dtype, True)
    assert torch.is_tensor(el.Monitor(0.1).fit(rows).predict(rows))
    classes = rows[:, 0] > 1
    model = el.Adapted(LogisticRegression()).fit(rows, classes, target=2 * rows)
    assert (model.predict(2 * rows) == classes).float().mean() > 0.8
    weighted = el.PCA(2).fit(rows, sample_weight=torch.full((90,), 2.0).bfloat16())
    assert_allclose(weighted.components_, el.PCA(2).fit(rows).components_, atol=1e-5)


def test_fold_takes_and_gives_a_layers_parameters(torch):
    rows, layer = torch.tensor(ROWS).float(), torch.nn.Linear(6, 2)
    aligner = el.CovarianceAligner().fit(rows, target=2 * rows + 1)
    folded = torch.nn.functional.linear(rows, *aligner.fold(layer.weight, layer.bias))
    assert_allclose(folded, layer(aligner.transform(rows)).detach(), atol=1e-5)


@pytest.mark.parametrize(
    "model", [el.PCA(3, preprocess="iqr"), el.IncrementalPCA(6), el.Whitener()]
)
def test_a_shuffling_loader_is_one_table(torch, model):
    data = torch.utils.data.TensorDataset(torch.tensor(ROWS), torch.arange(90))
    found = fitted(model, torch.utils.data.DataLoader(data, 16, shuffle=True))
    assert_allclose(found.components_, fitted(model, ROWS).components_, atol=1e-9)


@pytest.mark.parametrize("held", [2**28, 1000])
@pytest.mark.parametrize("kind", [np.array, pd.DataFrame, sparse.csr_array])
@pytest.mark.parametrize("container", [iter, list])
def test_any_iterable_of_batches(monkeypatch, held, kind, container):
    monkeypatch.setattr(batches, "_HELD_BYTES", held)
    found = el.PCA(3).fit_transform(container([kind(x) for x in np.array_split(ROWS, 7)]))
    assert_allclose(found, el.PCA(3).fit_transform(ROWS), atol=1e-9)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([], "no batches"),
        ([ROWS, ROWS[:, :2]], "batch 2 has the shape"),
        ([{"pixels": ROWS}], "keys pixels"),
        ([ROWS[0]], "rows and columns"),
    ],
)
def test_bad_batches_are_named(given, message):
    with pytest.raises(el.InputError, match=message):
        el.PCA(2).fit(iter(given))


@pytest.mark.parametrize("kind", [el.PCA, el.IncrementalPCA])
def test_the_mean_can_be_set(kind):
    ours, theirs = kind(2).fit(ROWS), PCA(2).fit(ROWS)
    ours.mean_ = theirs.mean_ = np.arange(6.0)
    assert_allclose(ours.transform(ROWS), theirs.transform(ROWS), atol=1e-9)


def test_weights_are_routed_only_if_asked_and_the_model_still_saves(tmp_path):
    weights = np.arange(1.0, 91)
    with sklearn.config_context(enable_metadata_routing=True):
        for model, given in (
            (el.PCA(2), None),
            (el.PCA(2).set_fit_request(sample_weight=True), weights),
        ):
            last = Ridge().set_fit_request(sample_weight=True)
            make_pipeline(model, last).fit(ROWS, ROWS[:, 0], sample_weight=weights)
            el.save(model, tmp_path / "m.npz")
            assert_allclose(el.load(tmp_path / "m.npz").mean_, np.average(ROWS, 0, given))


def test_decimals_are_numbers():
    frame = pd.DataFrame(ROWS).map(lambda value: Decimal(str(value)))
    assert_allclose(el.PCA(2).fit(frame).components_, el.PCA(2).fit(ROWS).components_)


def test_uncentered_pca_replaces_truncated_svd():
    rows = sparse.random_array((60, 30), density=0.2, rng=0).tocsr()
    theirs = TruncatedSVD(3, algorithm="arpack").fit_transform(rows)
    assert_allclose(el.PCA(3, preprocess="uncentered").fit_transform(rows), theirs, atol=1e-9)
