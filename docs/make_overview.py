"""Draw the README's picture, a panel for each kind of user. Needs the extra cloud."""

from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from scipy import ndimage
from scipy.spatial.transform import Rotation
from sklearn import datasets

import eigenlens as el

DOCS = Path(__file__).parent
GREY, SKY, BLUE = "#b4bcc4", "#56b4e9", "#0072b2"
ORANGE, RED, GREEN = "#e69f00", "#d55e00", "#009e73"
ROOM = np.array([6, 6, 2.2])
# The place, the turn about the vertical, and half of the extents.
CRATES = [
    ((4.2, 1.6, 0), 0.4, (0.7, 0.4, 0.7)),
    ((3.6, 3.9, 0), 0.1, (0.4, 0.5, 1.3)),
    ((1.5, 3.6, 0), 0.55, (0.5, 0.4, 0.5)),
]


def example(name):
    return el.read_table(DOCS.parent / "examples" / f"{name}.csv")


def components(ax):
    wine = example("wine")
    model = el.PCA(2, preprocess="standardize").fit(wine.values)
    el.plot.scores(model, wine.values, wine.labels["cultivar"], ax=ax)
    ax.get_legend().remove()


def alarms(ax):
    monitor, batch = el.Monitor().fit(example("rice-good").values), example("rice-batch").values
    statistics = monitor.statistics(batch[:150])
    score, alarm = statistics["score"].to_numpy(), statistics["alarm"].to_numpy()
    ax.scatter(range(len(score)), score, 7, np.where(alarm, RED, BLUE))
    ax.axhline(monitor.limit_, color="black", lw=0.8, ls="--")
    cause = monitor.explain(batch[:150]).iloc[worst := score.argmax()].idxmax()
    ax.annotate(
        f"cause: {cause}", (worst, score[worst]), (0, 5), textcoords="offset points", ha="left"
    )
    ax.set(yscale="log", xlabel="Grain of rice", ylabel="Score", ylim=(None, 3 * score.max()))


def scanned_room():
    """Rays from one scanner, stopped by the walls, the floor and the crates."""
    turn, dip = np.meshgrid(np.linspace(-0.15, 1.72, 420), np.linspace(-1.0, 0.1, 110))
    rays = np.column_stack([np.cos(turn.ravel()), np.sin(turn.ravel()), np.tan(dip.ravel())])
    eye = np.array([0.3, 0.3, 2.6])
    reach = (np.where(rays > 0, ROOM * [1, 1, 4] - eye, -eye) / rays).min(axis=1)
    for place, angle, half in CRATES:
        axes = Rotation.from_euler("z", angle).as_matrix()
        faces = np.multiply.outer([-1, 1], half)[:, None] - (eye - place) @ axes
        near, far = np.sort(faces / (rays @ axes), axis=0)
        hit = near.max(axis=1) < far.min(axis=1)
        reach[hit] = np.minimum(near.max(axis=1), reach)[hit]
    scan = eye + rays * np.random.default_rng(0).normal(reach, 0.004)[:, None]
    return scan[scan[:, 2] < ROOM[2]]


def scene(ax):
    scan = scanned_room()
    for plane, colour in zip(el.cloud.planes(scan), [GREY, SKY, BLUE], strict=False):
        ax.plot(*scan[plane.inliers].T, ".", ms=0.3, color=colour)
    edges = [[a, a | bit] for a in range(8) for bit in (1, 2, 4) if not a & bit]
    for crate, colour in zip(el.cloud.objects(scan), [RED, ORANGE, GREEN], strict=False):
        ax.plot(*scan[crate.indices].T, ".", ms=0.6, color=colour)
        for edge in edges:
            ax.plot(*crate.corners[edge].T, color="black", lw=0.7)
    ax.view_init(42, -122)
    ax.set(xlim=(0, ROOM[0]), ylim=(0, ROOM[1]), zlim=(0, ROOM[2]))
    ax.set_box_aspect(tuple(ROOM), zoom=0.97)
    ax.axis("off")
    ax.set_anchor("N")


def domains(ax):
    digits = datasets.load_digits().images
    target = digits[::2].reshape(-1, 64)
    source = ndimage.gaussian_filter(np.roll(digits[1::2], 1, axis=2), (0, 0.7, 0.7)).reshape(
        -1, 64
    )
    moved = el.CovarianceAligner().fit(source, target=target).transform(source)
    model = el.PCA(2).fit(np.vstack([source, target]))
    drawn = {"target": (target, BLUE), "source": (source, GREY), "aligned": (moved, ORANGE)}
    for name, (rows, colour) in drawn.items():
        ax.scatter(*model.transform(rows[::2]).T, 4, colour, label=name, linewidths=0)
    ax.legend(
        ncols=3,
        loc="upper center",
        frameon=False,
        handletextpad=0,
        columnspacing=0.6,
        markerscale=2,
    )
    ax.set(xlabel="PC1 of digit images", ylabel="PC2")
    ax.margins(y=0.15)


def main():
    panels = {
        "What the components mean": components,
        "Alarms, and their cause": alarms,
        "Planes and objects in a scan": scene,
        "A domain gap, closed": domains,
    }
    style = {"font.size": 7, "axes.spines.top": False, "axes.spines.right": False}
    with rc_context(style):
        figure = Figure((10, 2.5), 170, layout="constrained")
        for place, (title, panel) in zip(figure.add_gridspec(1, 4), panels.items(), strict=True):
            solid = {"projection": "3d", "computed_zorder": False} if panel is scene else {}
            panel(ax := figure.add_subplot(place, **solid))
            ax.set_title(title, fontweight="bold", fontsize=9, loc="center")
        figure.savefig(DOCS / "images" / "overview.png")


if __name__ == "__main__":
    main()
