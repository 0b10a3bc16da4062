"""``eigenlens transform``, and the reading flags that all commands share."""

import io
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eigenlens as el
from eigenlens.cli.main import app
from eigenlens.cli.reading import Reading


@pytest.fixture
def wine(wine_csv):
    return pd.read_csv(wine_csv, index_col=0).iloc[:, :-1].astype(float)


@pytest.fixture
def scores(wine, tmp_path):
    """A model of the wines in model.npz, and the scores that a plain SVD gives them."""
    model = el.PCA(3, preprocess="standardize").fit(wine)
    el.save(model, tmp_path / "model.npz")
    standard = ((wine - wine.mean()) / wine.std()).to_numpy()
    directions = np.linalg.svd(standard, full_matrices=False)[2][:3]
    return standard @ directions.T * np.sign((directions * model.components_).sum(axis=1))


def run(cli, *flags, table="new.csv"):
    outcome = cli("transform", "model.npz", table, "--out", "out.csv", *flags)
    assert outcome.status == 0, outcome.err
    return pd.read_csv("out.csv", index_col=0)


def refusal(cli, *flags):
    outcome = cli("transform", "model.npz", "new.csv", "--out", "out.csv", *flags)
    assert outcome.status == 2
    return outcome.err


def test_dialect_order_and_orientation_are_per_file(cli, wine, scores):
    shuffled = wine.iloc[:, ::-1].assign(extra=["<1", *range(177)])
    shuffled.to_csv("new.csv", sep=";", decimal=",", encoding="utf-16")
    result = run(cli)
    assert (list(result.index), list(result.columns)) == (list(wine.index), ["PC1", "PC2", "PC3"])
    assert_allclose(result, scores)
    wine.T[::-1].to_csv("new.csv", sep="\t")
    assert "--samples-in-columns" in refusal(cli)
    assert_allclose(run(cli, "--samples-in-columns"), scores)


def test_one_headerless_row_on_standard_input(cli, wine, scores, monkeypatch):
    line = wine[:1].to_csv(header=False, index=False).encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(line)))
    assert_allclose(run(cli, table="-"), scores[:1])


@pytest.mark.parametrize("names", [None, [f"V{number}" for number in range(1, 14)]])
def test_a_model_without_names_matches_by_position(cli, wine, scores, names):
    data = wine.to_numpy() if names is None else wine.set_axis(names, axis=1)
    el.save(el.PCA(3, preprocess="standardize").fit(data), "model.npz")
    wine.to_csv("new.csv")
    assert_allclose(run(cli), scores)
    assert list(run(cli, "--reconstruct").columns) == list(wine.columns)
    wine.iloc[:, 1:].to_csv("new.csv", header=False)
    assert "12 numeric columns and the model was fitted on 13" in refusal(cli)


def test_a_feature_that_happens_to_count_the_rows_is_measured(cli, wine, scores):
    rows = wine[:3].assign(alcohol=[1, 2, 3])
    rows.to_csv("new.csv", index=False)
    assert_allclose(run(cli), el.load("model.npz").transform(rows))


@pytest.mark.usefixtures("scores")
def test_missing_columns_are_named(cli, wine):
    wine.drop(columns=["ash", "hue"]).to_csv("new.csv")
    assert 'lacks 2 columns that the model was fitted on: "ash", "hue"' in refusal(cli)


@pytest.mark.usefixtures("scores")
def test_missing_cells_are_estimated_unless_the_model_cannot(cli, wine):
    wine.to_csv("new.csv")
    whole = run(cli).to_numpy()
    wine.loc["W002", "ash"] = np.nan
    wine.to_csv("new.csv")
    np.testing.assert_allclose(run(cli), whole, atol=0.7)
    el.save(el.KernelPCA(2).fit(wine.dropna().select_dtypes("number")), "model.npz")
    assert 'row "W002", column "ash"' in refusal(cli)
    assert "exclude each other" in refusal(cli, "--impute", "--residuals")
    assert len(run(cli, "--drop-row", "W002")) == 177


def test_imputing_keeps_observed_cells_and_recovers_planted_ones(cli):
    random = np.random.default_rng(0)
    truth = random.normal(size=(200, 2)) @ random.normal(size=(2, 6))
    frame = pd.DataFrame(truth + 0.01 * random.normal(size=truth.shape), columns=list("abcdef"))
    el.save(el.ProbabilisticPCA(2).fit(frame), "model.npz")
    frame[:2].assign(c=np.nan).to_csv("new.csv", index=False)
    filled = run(cli, "--impute")
    assert_allclose(filled.drop(columns="c"), frame[:2].drop(columns="c"), rtol=1e-14)
    assert_allclose(filled["c"], truth[:2, 2], atol=0.05)
    assert run(cli).notna().to_numpy().all()


@pytest.mark.parametrize(
    "make",
    [
        lambda wine: el.SparsePCA(2).fit(wine),
        lambda wine: el.KernelPCA(2).fit(wine),
        lambda wine: el.Whitener().fit(wine),
        lambda wine: el.CovarianceAligner().fit(wine, target=wine[:90]),
        lambda wine: el.SubspaceAligner(2).fit(wine, target=wine[:90]),
    ],
)
def test_any_model_that_transforms(cli, wine, make):
    model = make(wine)
    el.save(model, "model.npz")
    wine.iloc[:, ::-1].to_csv("new.csv", index=False)
    assert_allclose(run(cli), model.transform(wine), atol=1e-8)


def test_flags_repeat_a_reading():
    reading = Reading(
        samples_in_columns=True,
        label=("a b", "-c"),
        header=False,
        skip_rows=0,
        decimal=",",
        missing=("-999",),
    )
    _, bound, _ = app.parse_args(["transform", "m", "t", "--out", "o", *reading.flags()])
    assert bound.arguments["reading"] == reading
    assert (Reading().flags(), Reading().options()) == ([], {})
    assert Reading(label=("a",), no_id=True).options() == {"no_id": True, "label": ["a"]}
