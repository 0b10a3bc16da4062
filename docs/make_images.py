"""Draw the pictures of variants.md into docs/images. Needs the extras test and torch.

python docs/make_images.py
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright
from sklearn import datasets

import eigenlens as el
from eigenlens.plot.methods import BARE, pictures
from eigenlens.plot.private_figure import as_plotly
from eigenlens.plot.style import BLUE, INK, ORANGE, axis, figure

WIDTH, HEIGHT = 720, 230
TWO_GROUPS = [[0, BLUE], [1, ORANGE]]


def points(values, colours, scale=TWO_GROUPS):
    marker = {"color": np.asarray(colours, float), "colorscale": scale, "size": 4}
    return {"mode": "markers", "x": values[:, 0], "y": values[:, 1], "marker": marker}


def first_axis(model, reach):
    x, y = (model.mean_ + np.outer([-reach, reach], model.components_[0])).T
    return {"mode": "lines", "x": x, "y": y, "line": {"color": INK, "width": 2}}


def panels(titled):
    """One panel for each title, with that title's traces."""
    traces, axes = [], {}
    for suffix, (title, own) in zip(("", "2", "3"), titled.items(), strict=False):
        traces += [{**trace, "xaxis": f"x{suffix}", "yaxis": f"y{suffix}"} for trace in own]
        axes |= {f"xaxis{suffix}": axis(title, **BARE), f"yaxis{suffix}": axis(**BARE)}
    return figure(
        traces, grid={"rows": 1, "columns": len(titled), "pattern": "independent"}, **axes
    )


def scores_by(title, model, values, colours, scale=TWO_GROUPS):
    return {title: [points(model.fit_transform(values), colours, scale)]}


def units(random):
    values, cultivar = datasets.load_wine(return_X_y=True)
    scaled = el.PCA(2, preprocess="standardize")
    return panels(
        scores_by("Raw units", el.PCA(2), values, cultivar, "Viridis")
        | scores_by("Standardised", scaled, values, cultivar, "Viridis")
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
    return panels({name: [points(rows, along, "Viridis")] for name, rows in views.items()})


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
    bar = {"type": "bar", "marker": {"color": BLUE}}
    return panels(
        {name: [{**bar, "y": m.fit(values).components_[0]}] for name, m in models.items()}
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


def main():
    folder = Path(__file__).parent / "images"
    folder.mkdir(exist_ok=True)
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as scratch:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(offline=True)
        for draw in (units, relevance, rings, roll, outliers, spikes, weights, stack):
            chart = as_plotly(draw(np.random.default_rng(0)))
            chart.update_layout(width=WIDTH, height=HEIGHT, showlegend=False)
            chart.update_layout(margin={"l": 5, "r": 5, "t": 5, "b": 30}, coloraxis_showscale=False)
            file = Path(scratch, f"{draw.__name__}.html")
            chart.write_html(file, config={"staticPlot": True})
            page.goto(file.as_uri())
            page.wait_for_selector(".main-svg .xtitle")
            page.locator(".svg-container").screenshot(path=folder / f"limit-{draw.__name__}.png")


if __name__ == "__main__":
    main()
