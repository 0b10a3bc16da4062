"""The autoencoder against PCA. Runs are short; benchmarks/variants.py trains with the defaults."""

import sys

import numpy as np
import pytest
from sklearn import datasets

import eigenlens as el
from tests.variants.planted import low_rank


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def without_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)


@pytest.mark.parametrize(
    ("values", "steps", "most"),
    [
        (datasets.make_swiss_roll(2000, noise=0.1, random_state=0)[0], 1200, 1 / 8),
        (np.random.default_rng(0).permutation(datasets.load_digits().data), 600, 0.62),
    ],
    ids=["swiss roll", "digits"],
)
def test_curved_data_is_reconstructed_far_better_than_by_pca(torch, values, steps, most):
    train, test = np.split(values, [len(values) * 4 // 5])
    models = el.Autoencoder(2, max_steps=steps).fit(train), el.PCA(2).fit(train)
    ours, plain = (model.reconstruction_error(test).mean() for model in models)
    assert ours <= most * plain
    assert not models[0].converged_


@pytest.mark.parametrize("rate", [1e-3, 1e6])
def test_it_is_never_worse_than_pca_on_its_validation_rows(torch, rate):
    values = low_rank(100, 6, 6) * 1e-20
    model = el.Autoencoder(2, hidden=(8,), patience=100, learning_rate=rate).fit(values)
    held_out = values[model.validation_rows_]
    plain = el.PCA(2).fit(values).reconstruction_error(held_out).mean()
    own = model.reconstruction_error(held_out).mean()
    assert model.converged_
    assert own <= plain * (1 + 1e-12)
    np.testing.assert_allclose([model.validation_error_, model.pca_error_], [own, plain], rtol=1e-4)


def test_flat_data_keeps_the_pca_exactly(torch):
    values = low_rank(60, 5, 2) + 1e4
    scores = el.Autoencoder(2, hidden=(8,), patience=100).fit_transform(values)
    np.testing.assert_allclose(scores, el.PCA(2).fit_transform(values), atol=1e-9)


def test_a_saved_model_works_without_pytorch(torch, tmp_path, monkeypatch):
    values = datasets.make_s_curve(200, random_state=0)[0]
    state = torch.get_rng_state()
    with torch.no_grad():
        model = el.Autoencoder(1, hidden=(16,), max_steps=200).fit(values)
    assert torch.equal(state, torch.get_rng_state())
    assert model.validation_error_ < 0.9 * model.pca_error_
    el.save(model, tmp_path / "model.npz")
    without_torch(monkeypatch)
    loaded = el.load(tmp_path / "model.npz")
    errors = loaded.reconstruction_error(values[model.validation_rows_])
    assert errors.mean() == pytest.approx(model.validation_error_, rel=1e-4)


def test_fitting_without_pytorch_says_what_to_install(monkeypatch):
    without_torch(monkeypatch)
    with pytest.raises(el.EigenlensError, match=r'pip install "eigenlens\[torch\]"'):
        el.Autoencoder().fit(low_rank(20, 3, 2))


def test_an_unknown_device_is_refused(torch):
    with pytest.raises(el.InputError, match="device='abacus' cannot be used"):
        el.Autoencoder(device="abacus").fit(low_rank(20, 3, 2))


def test_training_on_a_gpu(torch):
    if not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    values = datasets.make_s_curve(500, random_state=0)[0]
    model = el.Autoencoder(2, max_steps=500, device="cuda").fit(values)
    assert model.reconstruction_error(values).mean() < model.pca_error_ / 4
