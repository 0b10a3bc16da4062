"""What a model file holds, and what it does not."""

import json
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose

import eigenlens as el
from tests.io.test_released_models import FILES, FITS, ROWS, kept

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

LINEAR = {
    "PCA": lambda X: el.PCA(2, preprocess="standardize", whiten=True).fit(X),
    "IncrementalPCA": lambda X: el.IncrementalPCA(2, preprocess="pareto").partial_fit(X),
    "ProbabilisticPCA": lambda X: el.ProbabilisticPCA(2).fit(X),
    "ResistantPCA": lambda X: el.ResistantPCA(2, preprocess="iqr").fit(X),
    "SparsePCA": lambda X: el.SparsePCA(2, preprocess="standardize").fit(X),
    "Whitener": lambda X: el.Whitener().fit(X),
    "CovarianceAligner": lambda X: el.CovarianceAligner().fit(X, target=X[::2, ::-1]),
    "SubspaceAligner": lambda X: el.SubspaceAligner(2).fit(X, target=X[::2, ::-1]),
}


def arrays_of(model, folder):
    el.save(model, folder / "model.npz")
    with np.load(folder / "model.npz") as file:
        return {name: file[name] for name in file.files if name != "eigenlens.json"}


def holds_a_row(arrays, X):
    """Whether any array has one of the rows, as it is or centred, in its leading columns."""
    rows = np.vstack([X, X - X.mean(axis=0)])
    return any(
        np.isclose(array[:, None, : X.shape[1]], rows, rtol=1e-6).all(axis=2).any()
        for array in arrays.values()
        if array.ndim == 2 and array.shape[1] >= X.shape[1]
    )


@pytest.mark.parametrize("name", LINEAR)
def test_numpy_alone_applies_a_linear_model(name, tmp_path):
    model = LINEAR[name](ROWS)
    file = arrays_of(model, tmp_path)
    assert_allclose(
        ROWS @ file["coefficients_"].T + file["intercept_"], model.transform(ROWS), atol=1e-10
    )


@pytest.mark.parametrize("shape", [(120, 6), (9, 6), (8, 40)])
@pytest.mark.parametrize(
    "options",
    [{}, {"preprocess": "iqr"}, {"preprocess": "iqr", "forgetting": 0.99}, {"sketch_size": 5}],
)
def test_a_saved_stream_holds_no_row(shape, options, tmp_path):
    X = np.random.default_rng(0).normal(50, 10, shape)
    assert not holds_a_row(arrays_of(el.IncrementalPCA(2, **options).fit(X), tmp_path), X)


@pytest.mark.parametrize("name", sorted(FITS.keys() - {"Autoencoder", "RobustPCA"}))
def test_only_kernel_pca_needs_the_rows_themselves(name, tmp_path):
    assert holds_a_row(arrays_of(FITS[name](), tmp_path), ROWS) == (name == "KernelPCA")


@pytest.mark.parametrize("name", sorted(FITS.keys() - {"Autoencoder"}))
def test_every_fitted_attribute_is_stated(name, tmp_path):
    model = FITS[name]()
    el.save(model, tmp_path / "model.npz")
    assert vars(el.load(tmp_path / "model.npz")).keys() == vars(model).keys()


@pytest.mark.parametrize("name", kept(1))
def test_a_file_of_format_1_opens_whole(name):
    path = FILES / "format-1" / f"{name}.npz"
    written = json.loads(zipfile.ZipFile(path).read("eigenlens.json"))["model"]["state"]
    model = el.load(path)
    if name == "Monitor":
        assert model.row_order == written.setdefault("row_order", written.pop("order"))
    later_parameters = model.get_params(deep=False).keys() - written.keys()
    # A monitor's covariance and rule became one baseline, beside its updates and reading flags.
    gained = int(name == "Monitor")
    assert len(vars(model).keys() - later_parameters) == len(written) + gained


def test_a_model_is_saved_after_metadata_routing_was_set(tmp_path):
    import sklearn

    with sklearn.config_context(enable_metadata_routing=True):
        model = el.PCA(2).set_fit_request(sample_weight=True).fit(ROWS)
    el.save(model, tmp_path / "model.npz")
    assert_allclose(el.load(tmp_path / "model.npz").transform(ROWS), model.transform(ROWS))
