"""Figures, model files, tables and the whole analysis."""

from functools import partial

import joblib
import pandas as pd
import polars as pl
from cases.shared import (
    Calls,
    K,
    case,
    resampled,
    sheet,
    sizes,
    variances,
)
from sklearn import decomposition

import eigenlens as el


@case("`plot.scores`", "Plotly Express")
def _(inputs):
    from plotly import express

    groups = sheet(len(inputs.X))["group"]

    def plain():
        x, y = inputs.peer.transform(inputs.X)[:, :2].T
        return express.scatter(x=x, y=y, color=groups)

    return Calls(partial(el.plot.scores, inputs.model, inputs.X, groups), plain)


@case("`plot`: the other figures of a model", "Plotly Express, 6 scatters")
def _(inputs):
    from plotly import express

    model, X, plot = inputs.model, inputs.X, el.plot

    def ours():
        alone = [draw(model) for draw in (plot.scree, plot.cumulative, plot.loadings)]
        return alone + [draw(model, X) for draw in (plot.biplot, plot.residuals, plot.unexplained)]

    return Calls(ours, lambda: express.scatter(x=X[:, 0], y=X[:, 1]), times=6)


@case("`plot.scores(ax=)`, saved as PNG", "Matplotlib")
def _(inputs):
    from matplotlib.figure import Figure

    groups = sheet(len(inputs.X))["group"]

    def saved(draw):
        draw((figure := Figure()).subplots())
        figure.savefig(inputs.folder / "scores.png")

    def plain(ax):
        scores = inputs.peer.transform(inputs.X)
        for name in groups.unique():
            ax.scatter(*scores[groups == name, :2].T, label=name)
        ax.legend(loc="upper left")

    return Calls(
        partial(saved, lambda ax: el.plot.scores(inputs.model, inputs.X, groups, ax=ax)),
        partial(saved, plain),
    )


@case("`to_sklearn`, `to_torch` and `to_onnx`")
def _(inputs):
    model, path = inputs.model, inputs.folder / "model.onnx"
    return Calls(lambda: (model.to_sklearn(), model.to_torch(), model.to_onnx(path)))


@case("`save`", "joblib")
def _(inputs):
    ours, theirs = inputs.folder / "model.npz", inputs.folder / "model.joblib"
    return Calls(partial(el.save, inputs.model, ours), partial(joblib.dump, inputs.peer, theirs))


@case("`load`", "joblib")
def _(inputs):
    el.save(inputs.model, ours := inputs.folder / "model.npz")
    joblib.dump(inputs.peer, theirs := inputs.folder / "model.joblib")
    return Calls(partial(el.load, ours), partial(joblib.load, theirs), variances)


def _written(inputs, suffix):
    path, frame = inputs.folder / f"table{suffix}", inputs.frame.round(5)
    if suffix == ".csv":
        pl.from_pandas(frame.reset_index()).write_csv(path)
        return path, partial(pd.read_csv, path, index_col=0)
    frame.to_parquet(path)
    return path, partial(pd.read_parquet, path)


def _reading(suffix, inputs):
    path, peer = _written(inputs, suffix)
    return Calls(lambda: el.read_table(path).values, peer, sizes)


def _scanning(suffix, inputs):
    path, peer = _written(inputs, suffix)
    return Calls(
        lambda: el.PCA(K).fit(el.scan_table(path)), lambda: decomposition.PCA(K).fit(peer())
    )


for _suffix, _name in {".csv": "CSV", ".parquet": "Parquet"}.items():
    case(f"`read_table`, {_name}", "pandas")(partial(_reading, _suffix))
    case(f"`scan_table` and `fit`, {_name}", "pandas, scikit-learn")(partial(_scanning, _suffix))


@case("`analyze`", "NumPy, its 300 refits alone")
def _(inputs):
    return Calls(partial(el.analyze, inputs.frame), partial(resampled, inputs.X), times=300)
