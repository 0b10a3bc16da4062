"""The public figures, by both renderers."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from matplotlib.image import imread
from matplotlib.text import Text
from numpy.testing import assert_allclose

import eigenlens as el
from eigenlens.plot.plane import ellipses, farthest
from eigenlens.plot.render_matplotlib import write_chart
from eigenlens.plot.studies import agreement_chart
from eigenlens.plot.style import shortened

NASTY = r"_$\bad$<b>x</b>"


@pytest.fixture(scope="module")
def wine(wine_csv):
    table = el.read_table(wine_csv)
    model = el.PCA(3, preprocess="standardize").fit(table.values)
    return model, table.values, table.labels["cultivar"]


def axes(**options):
    return Figure((6, 5), layout="constrained").add_subplot(**options)


def test_the_figures_show_the_models_numbers(wine):
    model, X, labels = wine
    scores = model.transform(X)
    assert_allclose(el.plot.scree(model).data[0].y, model.explained_variance_ratio_)
    assert len(el.plot.scree(model, el.choose_k(X, "standardize")).data) == 2
    assert_allclose(el.plot.cumulative(model).data[0].y[-1], model.explained_variance_ratio_.sum())

    first_group = el.plot.scores(model, X, labels.iloc[::-1], components=(1, 3)).data[0]
    assert_allclose(first_group.y, scores[labels == "A", 2])
    assert_allclose(el.plot.scores(model, X, components=(3, 1, 2)).data[0].z, scores[:, 1])

    bars = el.plot.loadings(model, 2, el.stability(X, 3, "standardize")).data[0]
    assert_allclose(bars.x, np.sort(model.loadings_[1]))
    assert min(bars.error_x.array) > 0
    assert_allclose(
        el.plot.loadings_scatter(model, components=(3, 1)).data[0].x, model.loadings_[2]
    )
    assert_allclose(
        el.plot.residuals(model, X).data[0].y[0] ** 2, model.reconstruction_error(X).iloc[0]
    )
    assert_allclose(
        max(el.plot.unexplained(model, X).data[0].x), 1 - (model.loadings_**2).sum(0).min()
    )
    tests = el.associate(scores, labels.to_frame())
    assert np.shape(el.plot.associations(tests).data[0].z) == (1, 3)
    assert_allclose(np.diag(el.plot.routes(el.compare_routes(X, ["center", "iqr"])).data[0].z), 1)


def test_every_figure_draws_on_the_axes_that_it_is_given(wine):
    _, X, labels = wine
    X, labels = X.rename(columns={"proline": NASTY}), labels.replace("A", NASTY)
    model = el.PCA(3, preprocess="standardize").fit(X)
    arguments = {
        "associations": [el.associate(model.transform(X), labels.rename(NASTY).to_frame())],
        "routes": [el.compare_routes(X, ["center", "iqr"])],
        "components_as_images": [model, (13, 1)],
        "contributions": [model, X, "W019"],
        **dict.fromkeys(["scores", "biplot"], (model, X, labels)),
        **dict.fromkeys(["residuals", "unexplained"], (model, X)),
    }
    unnamed = {"routes", "components_as_images", "residuals", "scree", "cumulative"}
    for name in el.plot.__all__:
        ax = axes()
        assert getattr(el.plot, name)(*arguments.get(name, [model]), ax=ax) is ax
        ax.figure.draw_without_rendering()  # It would fail on text that is read as mathematics.
        assert ax.has_data()
        texts = [x.get_text() for x in ax.findobj(lambda x: hasattr(x, "get_text"))]
        assert (NASTY in texts) == (name not in unnamed), name


def test_colour_shape_and_new_rows(wine):
    model, X, labels = wine
    batch = pd.Series(np.resize(["D10", "D2", "D1"], len(X)), X.index, name="day")
    figure = el.plot.scores(model, X, labels, batch, new=X[:4] + 1, ellipses=False)
    legend = [trace.name for trace in figure.data if trace.showlegend]
    assert legend == ["A", "B", "C", "day: D1", "day: D2", "day: D10", "new rows"]
    assert figure.data[0].marker.symbol[:3].tolist() == ["triangle-up", "square", "circle"]
    assert_allclose(figure.data[-1].x, model.transform(X[:4] + 1)[:, 0])
    assert not any(trace.fill for trace in figure.data)
    ax = el.plot.scores(model, X, labels, batch, ax=axes(projection="3d"), components=(1, 2, 3))
    assert sum(len(x.get_offsets()) > 1 for x in ax.collections) == 3 * 3


def test_names_hide_no_point_and_no_other_name(wine):
    model, X, labels = wine
    figure = Figure((12, 5), layout="constrained")
    ax = figure.subfigures(1, 2)[1].add_subplot()
    el.plot.scores(model, X[::3], labels, names=True, ax=ax)
    figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert len(boxes) > 45
    points = ax.transData.transform(model.transform(X[::3])[:, :2])
    assert not any(box.count_contains(points) for box in boxes)
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_a_biplot_arrow_is_the_move_it_claims(wine):
    model, X, _ = wine
    figure = el.plot.biplot(model, X)
    step = float(re.search(r"times ([\d.]+)", figure.layout.title.text)[1])
    arrow, name = figure.layout.annotations[0], figure.data[-1].text[0].strip()
    moved = X.assign(**{name: X[name] + step * X[name].std()})
    assert_allclose([arrow.x, arrow.y], (model.transform(moved) - model.transform(X))[0, :2])
    assert figure.layout.yaxis.scaleanchor == "x"


def test_the_circle_shows_correlations_under_any_scaling(wine):
    X = wine[1]
    model = el.PCA(2, preprocess="pareto").fit(X)
    tips = el.plot.correlation_circle(model).data[1]
    expected = np.corrcoef(model.transform(X).T, X[list(tips.hovertext)].T)[:2, 2:]
    assert_allclose([tips.x, tips.y], expected, atol=1e-10)


def test_contributions_find_a_planted_cell_and_split_the_combined_index(wine):
    model, X, _ = wine
    X = X.iloc[:, :12].copy()
    X.loc["W050", "hue"] -= 2
    model = el.PCA(3, preprocess="standardize").fit(X)
    bars = el.plot.contributions(model, X, "W050").data[0]
    assert bars.hovertext[-1] == "hue"
    assert bars.x[-1] < -0.5
    limits, P = el.interpret(model, X).limits, model.components_
    inside = P.T / model.explained_variance_ @ P / limits.score_distance**2
    values, vectors = np.linalg.eigh(
        inside + (np.eye(12) - P.T @ P) / limits.orthogonal_distance**2
    )
    parts = vectors * values**0.5 @ vectors.T @ ((X - X.mean()) / X.std()).loc["W050"]
    assert_allclose(np.abs(bars.x), np.sort(parts**2) / (parts**2).sum(), atol=1e-10)
    assert el.plot.contributions(model, X, 49).data[0].x.tolist() == bars.x.tolist()


def test_components_as_images_are_the_components():
    pattern = np.zeros((4, 6))
    pattern[0, 1], pattern[3, 5] = 1, -0.9
    X = np.outer(np.random.default_rng(0).normal(size=30), pattern.ravel())
    model = el.PCA(1).fit(X)
    pixels = el.plot.components_as_images(model, (4, 6), ax=axes()).images[0].get_array()
    assert (pixels.min(axis=2) < 250).tolist() == (pattern != 0).tolist()
    assert pixels[0, 1, 0] > pixels[0, 1, 2]
    assert len(el.plot.components_as_images(model, (4, 2, 3)).layout.images) == 1


def test_headers_with_a_unit_give_a_wavelength_axis():
    waves = np.arange(600, 700, 2)
    X = np.outer(np.random.default_rng(0).normal(size=20), np.sin(waves / 20))
    model = el.PCA(1).fit(pd.DataFrame(X, columns=[f"{x} nm" for x in waves]))
    figure = el.plot.loadings(model)
    assert figure.data[0].x.tolist() == waves.tolist()
    assert figure.layout.xaxis.title.text == "Wavelength (nm)"


def test_sampling_keeps_every_flagged_row():
    X = np.random.default_rng(0).standard_t(4, (45_000, 4))
    model = el.PCA(2).fit(X)
    flagged = set(el.interpret(model, X).unusual_rows.index.astype(str))
    traces = [x for x in el.plot.residuals(model, X).data if x.hovertext is not None]
    drawn = {name for trace in traces for name in trace.hovertext}
    assert len(flagged) > 100
    assert flagged < drawn
    assert len(drawn) < 25_000


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, X: el.plot.scores(m, X, components=(1, 4)), "the model has 3"),
        (lambda m, X: el.plot.biplot(m, X, components=(1, 2, 3)), "give two"),
        (lambda m, X: el.plot.scores(m, X, shape=X["ash"]), "more levels than the 7 symbols"),
        (lambda m, X: el.plot.scores(m, X, components=(1, 2, 3), ax=axes()), 'projection="3d"'),
        (lambda m, X: el.plot.scree(m, ax=Figure()), "ax is a Figure"),
        (lambda m, X: el.plot.contributions(m, X, "W999"), 'no row "W999"'),
        (lambda m, X: el.plot.components_as_images(m, (4, 4)), "16 values and the model has 13"),
        (lambda m, X: el.plot.components_as_images(m, 13), "give \\(height, width\\)"),
    ],
)
def test_wrong_arguments_are_named(wine, call, message):
    with pytest.raises(el.InputError, match=message):
        call(*wine[:2])


@given(st.integers(0, 10_000))
def test_an_ellipse_lies_at_one_mahalanobis_distance(seed):
    random = np.random.default_rng(seed)
    points = random.normal(size=(3, 3)) @ random.normal(size=(3, 30)) + 5
    x, y = ellipses(points, 2)
    pair = points[[2, 0]]
    offsets = np.array([x[2], y[2, 0]]) - pair.mean(axis=1)[:, None]
    assert_allclose((offsets * np.linalg.solve(np.cov(pair), offsets)).sum(axis=0), 4, 1e-6)
    assert farthest(points, 4)[2, 0].tolist() == np.argsort(-np.hypot(*pair))[:4].tolist()


@given(st.lists(st.tuples(st.integers(0, 60), st.text("ab", max_size=3), st.integers(0, 60))))
def test_shortened_names_stay_distinct(parts):
    names = {"x" * before + middle + "y" * after for before, middle, after in parts}
    assert len(set(shortened(names))) == len(names)


def test_long_names_keep_the_part_that_differs():
    start, end = "Concentration in the upper layer of ", " after the second wash, in mg/l"
    short = shortened([start + "lead" + end, start + "zinc" + end, start + "tin"])
    assert max(map(len, short)) <= 30
    assert [word in name for word, name in zip(("lead", "zinc", "tin"), short, strict=True)] == [
        True
    ] * 3


def test_matplotlib_is_loaded_only_when_it_is_asked_for(wine_csv):
    code = (
        f"import sys, eigenlens as el; a = el.analyze({str(wine_csv)!r}, quick=True); a.to_html();"
        "el.plot.correlation_circle(a.model); assert 'matplotlib' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_long_recipes_leave_room_for_their_heat_map(tmp_path):
    routes = ["median-ratio+log1p+standardize", "median-ratio+log1p+center"]
    chart = agreement_chart(pd.DataFrame(np.eye(2), routes, routes))
    write_chart(chart, tmp_path / "routes.png", "png", wide=True)
    red, _, blue, _ = imread(tmp_path / "routes.png").T
    assert (blue > red + 0.2).any(axis=0).sum() / 600 * 25.4 > 15  # millimetres


def test_the_biplots_scale_is_clear_of_its_legend(wine):
    model, X, labels = wine
    ax = el.plot.biplot(model, X, "a long name of cultivar " + labels, ax=axes())
    ax.figure.draw_without_rendering()
    (scale,) = [x for x in ax.findobj(Text) if x.get_text().startswith("Arrows")]
    others = [x.get_window_extent() for x in (ax.get_legend(), ax.xaxis.label)]
    assert not scale.get_window_extent().count_overlaps(others)
    assert scale.get_window_extent().y0 >= 0


def test_a_biplot_of_many_columns_draws_those_of_the_stronger_component():
    random = np.random.default_rng(0)
    X = random.normal(size=(50, 2))[:, [0] * 300 + [1] * 30] * np.r_[[1.2] * 300, [1] * 30]
    X += 0.01 * random.normal(size=X.shape)
    arrows = el.plot.biplot(el.PCA(2).fit(X), X).layout.annotations
    assert all(abs(x.x) > abs(x.y) for x in arrows if x.text == "")
