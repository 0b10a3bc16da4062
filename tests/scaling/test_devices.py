"""Tensors and CuPy arrays: on the CPU and a stand-in device, and on a GPU if there is one."""

import numpy as np
import pytest

import eigenlens as el
from eigenlens.core.devices import to_host
from eigenlens.sources.containers import device
from tests.engine import test_accuracy
from tests.reference import assert_promise, with_spectrum

torch = pytest.importorskip("torch")


@pytest.fixture(params=["cpu", "standin", "cuda", "cupy"])
def put(request, monkeypatch):
    """Moves an array to the device, on which reduced precision is allowed."""
    if request.param in ("cuda", "cupy") and not torch.cuda.is_available():
        pytest.skip("no GPU")
    if request.param == "standin" and torch.cuda.is_available():
        pytest.skip("PyTorch takes one kind of accelerator at a time")
    monkeypatch.setattr(device, "_GPU_TILE_BYTES", 2**18)
    if request.param == "standin":
        from tests.stand_in_device import DEVICE

        yield lambda X: torch.as_tensor(X, device=DEVICE)
        return
    if request.param == "cupy":
        yield pytest.importorskip("cupy").asarray
        return
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    with torch.autocast(request.param, torch.bfloat16):
        yield lambda X: torch.as_tensor(X, device=request.param)
    torch.set_float32_matmul_precision(before)


def check(X, data, k, solver="auto", recipe="center"):
    model = el.PCA(k, svd_solver=solver, preprocess=recipe).fit(data)
    scores = model.transform(data)
    assert (type(scores), scores.device) == (type(data), data.device)
    if torch.is_tensor(data) and data.element_size() == 2:
        exact = model.transform(data.float())
        assert torch.equal(scores, exact.to(data.dtype))
        scores = exact
    assert to_host(scores).dtype == X.dtype
    assert_promise(model, X, to_host(scores), recipe)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("solver", ["covariance", "gram", "krylov"])
@pytest.mark.parametrize("name", ["offset 1e9", "condition 1e4", "misleading sample"])
def test_reduced_precision_modes_change_nothing(name, solver, dtype, put):
    X = test_accuracy.hard_case(name, "wide" if solver == "gram" else "tall").astype(dtype)
    check(X, put(X), 12, solver)


@pytest.mark.parametrize("shape", [(300, 20), (40, 500)])
@pytest.mark.parametrize("recipe", ["row-sum+log1p+iqr", "log10+snv+standardize", "sqrt+range"])
def test_recipes_on_whole_numbers(recipe, shape, put):
    X = np.ceil(20 * np.exp(with_spectrum(*shape, 0.8 ** np.arange(20))))
    check(X, put(X.astype(np.int32)), 3, recipe=recipe)


@pytest.mark.parametrize("kind", ["float16", "bfloat16"])
def test_half_precision_is_taken_as_it_is_stored(kind, put):
    data = put(with_spectrum(3000, 40, 100 * 0.8 ** np.arange(40)) + 300)
    if not torch.is_tensor(data):
        data = data.astype("float16")
        check(data.get().astype("float32"), data, 5)
    else:
        data = data.to(getattr(torch, kind))
        check(to_host(data.float()), data, 5)


@pytest.mark.parametrize("shape", [(2000, 30), (50, 2000)])
def test_the_data_stays_on_its_device(shape, put, monkeypatch):
    fetched, fetch = [], device.DeviceSource._fetched
    monkeypatch.setattr(
        device.DeviceSource,
        "_fetched",
        lambda self, cells: fetched.append(len(cells)) or fetch(self, cells),
    )
    X = with_spectrum(*shape, 0.8 ** np.arange(30))
    data = put(X.copy())
    el.PCA(3, preprocess="snv+standardize").fit_transform(data)
    assert sum(fetched) <= 63
    np.testing.assert_array_equal(to_host(data), X)


def test_streams_weights_and_the_way_back(put):
    X, weights = with_spectrum(40_000, 8, np.logspace(0, -6, 8)) + 5, np.arange(40_000) % 3
    reference, model = el.PCA(3).fit(X, sample_weight=weights), el.IncrementalPCA(3)
    for rows in (slice(0, 5), slice(5, None)):
        model.partial_fit(put(X[rows]), sample_weight=put(weights[rows]))
    np.testing.assert_allclose(model.components_, reference.components_, atol=1e-10)
    back = model.inverse_transform(model.transform(data := put(X)))
    assert (type(back), back.device) == (type(data), data.device)
    np.testing.assert_allclose(to_host(back), reference.reconstruct(X))


JOBS = {
    "aligner": lambda X, Y, _: el.Aligner().fit(X, target=Y).transform(X),
    "coral": lambda X, Y, _: el.CovarianceAligner().fit(X, target=Y).transform(X),
    "subspaces": lambda X, Y, _: el.SubspaceAligner(2).fit(X, target=Y).transform(X),
    "gap": lambda X, Y, _: el.domain_gap(X, Y).p_value,
    "kernel": lambda X, Y, _: el.KernelPCA(2, kernel="rbf").fit(X).transform(Y),
    "monitor": lambda X, Y, y: el.Monitor().fit(X, groups=y).update(Y).score_samples(Y),
    "choose_k": lambda X, *_: el.choose_k(X).variances,
    "associate": lambda X, _, y: el.associate(X[:, :2], y).select_dtypes(float),
    "plot": lambda X, Y, y: el.plot.scores(el.PCA(2).fit(X), X, y, new=Y).data[0].x,
}


@pytest.mark.filterwarnings("ignore::eigenlens.UnsupportedRateWarning")
@pytest.mark.parametrize("shape", [(120, 8), (30, 90)])
@pytest.mark.parametrize("job", JOBS)
def test_other_jobs_give_what_they_give_for_numpy(job, shape, put):
    X = with_spectrum(*shape, 0.8 ** np.arange(8))
    X += np.random.default_rng(0).normal(0, 0.1 * X.std(), shape)
    data = X, 2 * X[::-1, ::-1] + X.std(), np.arange(len(X)) // 2
    found, expected = JOBS[job](*map(put, data)), JOBS[job](*data)
    np.testing.assert_allclose(to_host(found), expected, rtol=1e-6, atol=1e-8)


def test_booleans(put):
    X = with_spectrum(200, 6, 0.8 ** np.arange(6)) > 0
    check(X.astype(float), put(X), 3)


def test_a_bad_cell_is_named(put):
    X = with_spectrum(100, 5, np.ones(5))
    model, X[70, 2] = el.PCA(2).fit(X), np.inf
    for call in (el.PCA(2).fit, model.transform):
        with pytest.raises(el.InputError, match=r"column 2 has 1 infinite value .first in row 70"):
            call(put(X))


def test_tensors_that_track_gradients_or_cannot_be_used():
    X = with_spectrum(100, 5, 0.5 ** np.arange(5))
    check(X, torch.tensor(X, requires_grad=True), 2)
    data = torch.tensor(X)
    for bad, words in [(data[0], "2D"), (data + 1j, "Complex"), (data.to_sparse(), "to_dense")]:
        with pytest.raises(el.InputError, match=words):
            el.PCA(1).fit(bad)
