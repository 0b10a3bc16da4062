"""Public data sets read with no flags but orientation and column choice, and give known figures."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import eigenlens as el

TURNED = {"samples_in_columns": True}
PBMC = "single_cell/10x_pbmc68k_reduced.h5ad"

# The file, its options, its shape, the recipe, and the leading variances.
CASES = [
    ("tables/data_PCA_Decathlon.csv", {"columns": "100m:1500m"}, (41, 10), "standardize", [3.2719]),
    ("tables/Temp_Tunisie.csv", {"columns": "Janv:Dec"}, (16, 12), "standardize", [8.0791, 3.7268]),
    ("tables/orange.csv", {"columns": "2:8"}, (6, 7), "standardize", [4.7437, 1.3333]),
    ("tables/ozone.txt", {}, (112, 11), "standardize", [6.2095, 1.8876]),
    ("tables/kamyr.csv", {}, (96, 10), "standardize", [2.7681, 2.2081]),
    ("tables/tablet-spectra.csv", {}, (460, 650), "standardize", [478.8872, 120.4457]),
    ("six_views/movielens_genres.csv", {}, (313, 12), "center", [2.1906723]),
    ("six_views/abundances.tsv", TURNED, (75, 285), "log1p+iqr", [47.46933]),
    ("six_views/LI_ST002477_intensity_matrix.tsv", TURNED, (75, 287), "log1p+iqr", [47.6122]),
    ("grains/Rice_Cammeo_Osmancik.arff", {}, (3810, 7), "standardize", [4.5790, 1.4998]),
    ("grains/Dry_Bean_Dataset.xlsx", {}, (13611, 16), "standardize", [8.874630, 4.228956]),
    ("tennessee_eastman/d00.dat", TURNED, (500, 52), "standardize", [6.607444, 3.933236]),
    (PBMC, {}, (700, 765), "center", [40.3512, 26.1970]),
    (PBMC, {"key": "raw"}, (700, 765), "center", [62.2790, 25.6147]),
    (PBMC, {"where": "highly_variable=True"}, (700, 309), "center", [30.92807, 21.18244]),
    ("single_cell/filtered_feature_bc_matrix", {}, (1107, 507), "log1p", [2.188902, 0.599301]),
]


@pytest.mark.parametrize(("name", "options", "shape", "recipe", "variances"), CASES)
def test_known_variances(shared_data, name, options, shape, recipe, variances):
    if name == PBMC:
        pytest.importorskip("anndata")
    values = el.read_table(shared_data / name, **options).values
    assert values.shape == shape
    complete = values.dropna() if "kamyr" in name else values
    model = el.PCA(len(variances), preprocess=recipe).fit(complete)
    assert_allclose(model.explained_variance_, variances, rtol=2e-5, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "options", "shape", "missing_cells"),
    [
        ("tables/ozoneNA.csv", {}, (112, 11), 292),
        ("tables/kamyr.csv", {}, (96, 10), 53),
        ("tables/Automobiles PCA w MD.xlsx", {}, (406, 5), 180),
        ("tables/Automobiles PCA w MD.xlsx", {"sheet": "Performance"}, (406, 2), 8),
        ("tables/Automobiles PCA w MD.xlsx", {"sheet": "CLASSID"}, (406, 0), 0),
        ("six_views/movielens_counts.csv", {}, (313, 12), 0),
        ("office_caltech10/amazon_SURF_L10.mat", {}, (958, 800), 0),
        ("office_caltech10/Caltech10_SURF_L10.mat", {}, (1123, 800), 0),
        ("office_caltech10/dslr_SURF_L10.mat", {}, (157, 800), 0),
        ("office_caltech10/webcam_SURF_L10.mat", {}, (295, 800), 0),
    ],
)
def test_known_shapes_and_missing_cells(shared_data, name, options, shape, missing_cells):
    values = el.read_table(shared_data / name, **options).values
    assert (values.shape, values.isna().sum().sum()) == (shape, missing_cells)


def test_every_tennessee_eastman_run_equals_numpys_reading(shared_data):
    paths = sorted(shared_data.glob("tennessee_eastman/d*_te.dat"))
    assert len(paths) == 22
    for path in paths:
        assert_array_equal(el.read_table(path).values, np.loadtxt(path))


def test_the_sample_sheet_joins_a_table_in_another_order(shared_data):
    path = shared_data / "six_views" / "LI_ST002477_intensity_matrix.tsv"
    sheet = path.with_name("samples.tsv")
    table = el.read_table(path, metadata=sheet, id="metabolite_name", **TURNED)
    assert table.labels["group"].value_counts().to_dict() == {
        "Mild": 30,
        "Severe": 26,
        "Control": 19,
    }
    assert table.labels.loc["PMN_74", "group"] == "Control"
    assert '"Hydroxyphenyllactate" repeats "Homovanillate"' in " ".join(table.notes)
    with pytest.raises(el.InputError, match="--samples-in-columns"):
        el.read_table(path, metadata=sheet)
