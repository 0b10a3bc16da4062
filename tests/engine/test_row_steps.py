"""The row steps l2, clr, msc and median-ratio, against their definitions written row by row."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import eigenlens as el

STEPS = ["l2", "clr", "msc", "median-ratio"]


def counts(rows, columns, seed=0):
    """Counts at unequal depths, with two patterns, and zeros in the last third of the columns."""
    random = np.random.default_rng(0)
    levels = np.where(np.arange(columns) < 2 * columns / 3, random.uniform(5, 7, columns), 0.5)
    patterns = random.normal(size=(2, columns)) * [[0.4], [0.2]]
    random = np.random.default_rng(seed + 1)
    logs = levels + random.normal(size=(rows, 2)) @ patterns + 0.3 * random.normal(size=(rows, 1))
    return random.poisson(np.exp(logs)).astype(float)


def stepped(step, X, training=None):
    training = X if training is None else training

    def one(row):
        seen = ~np.isnan(row)
        if step == "l2":
            return row / np.linalg.norm(row[seen]) * np.sqrt(seen.mean())
        if step == "msc":
            slope, intercept = np.polyfit(np.nanmean(training, axis=0)[seen], row[seen], 1)
            return (row - intercept) / slope
        if step == "clr":
            shares = training / np.nansum(training, axis=1, keepdims=True)
            zero = min(0.65 * shares[shares > 0].min(), 1 / (3 * len(row)))
            rest = row / row[seen].sum() * (1 - zero * np.sum(row == 0))
            logs = np.log(np.where(row == 0, zero, rest))
            return logs - logs[seen].mean()
        used = ~(training <= 0).any(axis=0) & (row > 0)
        ratios = np.log(row[used]) - np.nanmean(np.log(training[:, used]), axis=0)
        return row / np.exp(np.median(ratios))

    return np.array([one(row) for row in X])


def on_disk(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def scanned(X, folder):
    pd.DataFrame(X).add_prefix("v").to_csv(folder / "X.csv", index=False)
    return el.scan_table(folder / "X.csv")


CONTAINERS = {
    "array": lambda X, _: X,
    "sparse": lambda X, _: sparse.csr_array(X),
    "memory map": on_disk,
    "scan": scanned,
    "tensor": lambda X, _: pytest.importorskip("torch").tensor(X),
    "dask": lambda X, _: pytest.importorskip("dask.array").from_array(X, (17, 7)),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("shape", [(90, 12), (20, 300)])
@pytest.mark.parametrize("step", STEPS)
def test_every_container_gives_the_definition(step, shape, container, tmp_path):
    X = counts(*shape)
    model = el.PCA(2, preprocess=f"{step}+pareto").fit(CONTAINERS[container](X, tmp_path))
    plain = el.PCA(2, preprocess="pareto").fit(stepped(step, X))
    np.testing.assert_allclose(model.explained_variance_, plain.explained_variance_, rtol=1e-8)
    np.testing.assert_allclose(model.components_, plain.components_, atol=1e-6)


@pytest.mark.parametrize("step", STEPS)
def test_a_saved_model_takes_new_rows_by_the_training_reference(step, tmp_path):
    X, new = counts(40, 12), counts(5, 12, seed=1) * np.linspace(1, 3, 12)
    el.save(el.PCA(3, preprocess=step).fit(X), tmp_path / "m.npz")
    expected = el.PCA(3).fit(stepped(step, X)).transform(stepped(step, new, X))
    np.testing.assert_allclose(el.load(tmp_path / "m.npz").transform(new), expected, atol=1e-7)


@pytest.mark.parametrize("step", STEPS)
def test_all_components_rebuild_the_original_units(step):
    X = counts(40, 9) + 1
    np.testing.assert_allclose(el.PCA(preprocess=step).fit(X).reconstruct(X), X, rtol=1e-7)


@pytest.mark.parametrize("step", STEPS)
def test_a_weight_counts_as_repeated_rows(step):
    X, weights = counts(30, 9), np.arange(30) % 3
    X[0, 0] = 0
    weighted = el.PCA(2, preprocess=step).fit(X, sample_weight=weights)
    repeated = el.PCA(2, preprocess=step).fit(X.repeat(weights, axis=0))
    np.testing.assert_allclose(weighted.explained_variance_, repeated.explained_variance_)


def test_clr_allows_for_the_parts_that_a_row_lacks():
    truth = counts(200, 12)[:, :9] + 1
    X = truth.copy()
    X[:40, 8] = np.nan  # The smallest part by far.
    found = el.ProbabilisticPCA(2, preprocess="clr").fit(X).mean_
    np.testing.assert_allclose(found, stepped("clr", truth).mean(axis=0), atol=0.05)


@pytest.mark.parametrize("step", ["l2", "msc", "median-ratio"])
def test_missing_cells_are_skipped(step):
    X = counts(60, 12)
    X[np.random.default_rng(0).random(X.shape) < 0.05] = np.nan
    model = el.ProbabilisticPCA(2, preprocess=step).fit(X)
    plain = el.ProbabilisticPCA(2).fit(stepped(step, X))
    np.testing.assert_allclose(model.explained_variance_, plain.explained_variance_, rtol=1e-4)


@pytest.mark.parametrize("recipe", ["row-sum+msc", "msc+row-sum"])
def test_each_step_learns_from_what_the_earlier_ones_leave(recipe):
    X = Y = counts(30, 9)
    for step in recipe.split("+"):
        totals = Y.sum(axis=1, keepdims=True)
        Y = stepped(step, Y) if step == "msc" else Y / totals * np.median(totals)
    found = el.PCA(2, preprocess=recipe).fit(X).explained_variance_
    np.testing.assert_allclose(found, el.PCA(2).fit(Y).explained_variance_)


USES = {
    "kernel": lambda X, r: el.KernelPCA(2, kernel="linear", preprocess=r).fit_transform(X),
    "sparse": lambda X, r: el.SparsePCA(2, preprocess=r).fit(X).components_,
    "robust": lambda X, r: el.RobustPCA(preprocess=r).fit(X).components_[0],
    "resistant": lambda X, r: el.ResistantPCA(2, preprocess=r).fit(X).components_,
    "choose_k": lambda X, r: el.choose_k(X, r).k,
    "stability": lambda X, r: el.stability(X, 2, r).variances,
    "monitor": lambda X, r: el.Monitor(n_components=2, preprocess=r).fit(X).statistics(X[:9])["t2"],
    "gap": lambda X, r: el.domain_gap(X[:50], X[50:], preprocess=r).mean_shift,
    "analyze": lambda X, r: el.analyze(X, n_components=2, preprocess=r).scores,
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("step", STEPS)
def test_estimators_and_studies_see_the_stepped_rows(step, use):
    X = counts(80, 12)
    found = USES[use](X, f"{step}+standardize")
    np.testing.assert_allclose(found, USES[use](stepped(step, X), "standardize"), atol=1e-5)


@pytest.mark.parametrize("step", STEPS)
def test_an_aligner_takes_both_domains_by_one_reference(step):
    source, target = counts(60, 12), counts(50, 12, seed=1) * np.linspace(1, 2, 12)
    aligner = el.CovarianceAligner(preprocess=step).fit(source, target=target)
    moved, aim = aligner.transform(source), aligner.transform_target(target)
    if step == "clr":
        moved, aim = np.log(moved), np.log(aim)
    np.testing.assert_allclose(moved.mean(axis=0), aim.mean(axis=0), atol=1e-7)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_l2_ignores_the_unit_and_keeps_an_empty_row(unit):
    model = el.PCA(preprocess="l2").fit(unit * np.array([[3.0, 4], [0, 0], [-5, 12]]))
    np.testing.assert_allclose(model.mean_, [(0.6 - 5 / 13) / 3, (0.8 + 12 / 13) / 3])


def changed(place, value):
    X = counts(20, 6)
    X[place] = value
    return X


@pytest.mark.parametrize(
    ("recipe", "X", "message"),
    [
        ("clr", changed((3, 1), -1), "row 3 has a negative value or only zeros"),
        ("clr", changed(3, 0), "row 3 has a negative value or only zeros"),
        ("msc", changed(3, 7), "row 3 has no slope"),
        ("msc", changed((3, 1), np.inf), "column 1 has 1 infinite value"),
        ("log+msc", counts(20, 6), '"log" is undefined'),
        ("median-ratio", changed(3, 0), 'no such column; use "row-sum"'),
        ("median-ratio", changed((3, 1), np.nan), "column 1 has 1 missing value"),
        ("l2", changed((3, 1), np.inf), "column 1 has 1 infinite value"),
        ("msc+clr", counts(20, 6), 'negative value or only zeros after "msc"'),
    ],
)
def test_an_undefined_step_names_the_cause(recipe, X, message):
    with pytest.raises(el.InputError, match=message):
        el.PCA(2, preprocess=recipe).fit(X)


def test_a_stream_refuses_a_reference_but_takes_l2():
    X = counts(40, 6)
    with pytest.raises(el.InputError, match="all the training rows"):
        el.IncrementalPCA(2, preprocess="msc").partial_fit(X)
    model = el.IncrementalPCA(2, preprocess="l2").partial_fit(X[:9]).partial_fit(X[9:])
    expected = el.PCA(2).fit(stepped("l2", X)).explained_variance_
    np.testing.assert_allclose(model.explained_variance_, expected)
