"""Draw the manual's pictures into docs/images. Needs the extras test and torch.

python docs/make_images.py [NAME ...]
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from sklearn import datasets

import eigenlens as el
from eigenlens.plot.chart import Axis, Bars, Chart, Line, Points, Shade
from eigenlens.plot.pictures import gallery, in_grey
from eigenlens.plot.render_matplotlib import draw
from eigenlens.plot.style import BLUE, INK, ORANGE, VIRIDIS

INCHES = 7.2, 2.3
TWO_GROUPS = BLUE, ORANGE


def points(values, colours, scale=TWO_GROUPS):
    shade = Shade(np.asarray(colours, float), None, scale)
    return Points(values[:, 0], values[:, 1], size=4, colour=shade)


def first_axis(model, reach):
    return Line(*(model.mean_ + np.outer([-reach, reach], model.components_[0])).T, colour=INK)


def panels(titled):
    """One chart for each title, with that title's marks."""
    return [Chart(x, Axis(title, bare=True), Axis(bare=True)) for title, x in titled.items()]


def pictures(matrices):
    return [gallery(in_grey(matrices))]


def scores_by(title, model, values, colours, scale=TWO_GROUPS):
    return {title: [points(model.fit_transform(values), colours, scale)]}


def units(random):
    values, cultivar = datasets.load_wine(return_X_y=True)
    scaled = el.PCA(2, preprocess="standardize")
    return panels(
        scores_by("Raw units", el.PCA(2), values, cultivar, VIRIDIS)
        | scores_by("Standardised", scaled, values, cultivar, VIRIDIS)
    )


def relevance(random):
    group = np.arange(400) % 2
    scores = el.PCA().fit_transform(
        random.normal(size=(400, 3)) * [5, 3, 0.3] + np.outer(group, [0, 0, 2])
    )
    return panels(
        {"PC1 and PC2": [points(scores, group)], "PC1 and PC3": [points(scores[:, ::2], group)]}
    )


def rings(random):
    values, inner = datasets.make_circles(400, factor=0.3, noise=0.05, random_state=0)
    return panels(
        scores_by("PCA", el.PCA(2), values, inner)
        | scores_by("KernelPCA", el.KernelPCA(2, kernel="rbf", gamma="auto"), values, inner)
    )


def roll(random):
    values, along = datasets.make_swiss_roll(1500, noise=0.1, random_state=0)
    models = {"PCA": el.PCA(2), "Autoencoder": el.Autoencoder(2, max_steps=3000)}
    views = {"The roll": values}
    views |= {f"{name}, 2 numbers": m.fit(values).reconstruct(values) for name, m in models.items()}
    # A slanted view shows the roll's width as well as its spiral.
    views = {name: rows @ [[1, 0], [0.55, 0.35], [0, 1]] for name, rows in views.items()}
    return panels({name: [points(rows, along, VIRIDIS)] for name, rows in views.items()})


def outliers(random):
    values = random.normal(size=(300, 2)) * [3, 0.6]
    values[:45] = random.normal([5, 11], 0.6, (45, 2))
    plain, resistant = el.PCA(1).fit(values), el.ResistantPCA(1).fit(values)
    return panels(
        {
            "PCA: PC1": [points(values, np.arange(300) < 45), first_axis(plain, 10)],
            "ResistantPCA: PC1": [points(values, resistant.outliers_), first_axis(resistant, 10)],
        }
    )


def spikes(random):
    waves = np.sin(np.outer([1, 2], np.linspace(0, 6, 60)))
    values = waves.T @ waves + random.choice([0, -15, 15], (60, 60), p=[0.92, 0.04, 0.04])
    views = {
        "Rank 2 plus spikes": values,
        "PCA, k = 2": el.PCA(2).fit(values).reconstruct(values),
        "RobustPCA": el.RobustPCA().fit(values).low_rank_,
    }
    return pictures({name: np.clip(cells, -2, 2) for name, cells in views.items()})


def weights(random):
    values = random.normal(size=(80, 40))
    values[:, 5:11] += 1.3 * random.normal(size=(80, 1))
    values[:, 24:30] += 1.3 * random.normal(size=(80, 1))
    models = {"PCA: weights in PC1": el.PCA(2), "SparsePCA": el.SparsePCA(2, n_nonzero=6)}
    return panels(
        {name: [Bars(np.arange(40), m.fit(values).components_[0])] for name, m in models.items()}
    )


def stack(random):
    waves = np.sin(np.outer([1, 2, 3, 4], np.linspace(0, np.pi, 32)))
    clean = waves.T @ random.normal(size=(13, 4, 4)) @ waves
    noisy = clean + random.normal(0, 1.5, clean.shape)
    flat = noisy.reshape(13, -1)
    return pictures(
        {
            "A new sample": noisy[0],
            "PCA of 12 samples": el.PCA().fit(flat[1:]).reconstruct(flat[:1]).reshape(32, 32),
            "TensorPCA of 12": el.TensorPCA(4).fit(noisy[1:]).reconstruct(noisy[:1])[0],
        }
    )


def wine(figure):
    table = el.read_table(Path(__file__).parent.parent / "examples" / "wine.csv")
    model = el.PCA(2, preprocess="standardize").fit(table.values)
    figure.set_size_inches(7.2, 3.6)
    figure.set_dpi(170)
    with rc_context({"font.size": 6.5}):
        left, right = figure.subplots(1, 2)
        el.plot.scores(model, table.values, table.labels["cultivar"], ax=left)
        el.plot.correlation_circle(model, ax=right)


def limit(charts_of):
    def fill(figure):
        charts = charts_of(np.random.default_rng(0))
        for chart, ax in zip(
            charts, figure.subplots(1, len(charts), squeeze=False)[0], strict=True
        ):
            draw(chart, ax)

    return fill


def main():
    limits = units, relevance, rings, roll, outliers, spikes, weights, stack
    images = {"wine-figures": wine} | {f"limit-{x.__name__}": limit(x) for x in limits}
    for name in sys.argv[1:] or images:
        images[name](figure := Figure(INCHES, layout="constrained"))
        figure.savefig(Path(__file__).parent / "images" / f"{name}.png", dpi=figure.dpi)


if __name__ == "__main__":
    main()
