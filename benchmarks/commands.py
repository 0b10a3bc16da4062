"""Every command as a whole process, beside the short script that a user would write instead.

    python benchmarks/commands.py [WORD ...]

A cell gives our time and peak resident memory, then the script's time over ours. The scripts use
pandas, scikit-learn, scikit-image or Open3D, and make no report. There is a photo of 35 grains for
each 3,000 rows. Linux and macOS only.
"""

import os
import runpy
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from harness import duration, power_law, print_header, print_row

ROWS, COLUMNS, RUNS = (300, 30_000, 300_000), 48, 2

TABLES = """
import joblib, numpy as np, pandas as pd
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
X = pd.read_csv("a.csv", index_col=0)
"""
FIT = TABLES + "model = make_pipeline(StandardScaler(), PCA(5)).fit(X); joblib.dump(model, 'p')\n"
LOAD = TABLES + "model = joblib.load('p')\n"
SCORES = "pd.DataFrame(model.transform(X), X.index).to_csv('peer.csv')"
ERRORS = "np.square(X - model.inverse_transform(model.transform(X))).sum(axis=1).to_csv('peer.csv')"
FIGURE = """
from matplotlib.figure import Figure
(figure := Figure()).subplots().scatter(*model.transform(X)[:, :2].T, rasterized=True)
figure.savefig("peer.pdf")
"""
LABELLED = TABLES.replace("a.csv", "c.csv")
MIXED = LABELLED + "import prince; prince.FAMD(n_components=5).fit_transform(X).to_csv('peer.csv')"
ADJUSTED = (
    LABELLED
    + "X = X.drop(columns='batch') - X.groupby('batch').transform('mean')\n"
    + FIT.removeprefix(TABLES)
    + SCORES
)
GRAINS = """
import glob, pandas as pd
from skimage import color, filters, io, measure
found = []
for path in glob.glob("photos/*"):
    grey = color.rgb2gray(photo := io.imread(path))
    parts = measure.label(grey > filters.threshold_otsu(grey))
    wanted = ["area", "axis_major_length", "axis_minor_length", "intensity_mean"]
    found.append(pd.DataFrame(measure.regionprops_table(parts, photo, wanted)))
pd.concat(found).to_csv("peer.csv")
"""
TARGET = TABLES + "Y = pd.read_csv('b.csv', index_col=0)\nfrom scipy import linalg\n"
ANGLES = "print(linalg.subspace_angles(*(PCA(5).fit(x).components_.T for x in (X, Y))))"
CORAL = """
turn = np.linalg.solve(linalg.sqrtm(X.cov()), linalg.sqrtm(Y.cov()))
((X - X.mean()) @ turn + Y.mean().to_numpy()).to_csv("peer.csv")
"""
CLOUD = "import numpy as np; P = np.loadtxt('a.xyz'); P -= P.mean(0)\n"
AXES = CLOUD + "print(np.ptp(P @ np.linalg.eigh(P.T @ P)[1], axis=0))"
NORMALS = (
    CLOUD
    + """
from scipy.spatial import KDTree
near = P[KDTree(P).query(P, 20, workers=-1)[1]]
near -= near.mean(1, keepdims=True)
np.save("peer.npy", np.linalg.eigh(near.mT @ near)[1][:, :, 0])
"""
)
OPEN3D = "import open3d as o3d; cloud = o3d.io.read_point_cloud('a.xyz')\n"
VOXELS = "o3d.io.write_point_cloud('peer.ply', cloud.voxel_down_sample(0.05))"
PLANE = "plane, inliers = cloud.segment_plane(0.01, 3, 1000)\n"
CLUSTERS = "cloud.select_by_index(inliers, True).cluster_dbscan(8 / len(cloud.points) ** 0.5, 5)"

# Later commands use the files that earlier ones write.
COMMANDS = {
    "--help": None,
    "analyze a.csv -k 5 --quick": FIT + SCORES,
    "analyze a.csv -k 5": FIT + SCORES,
    "analyze a.csv -k 5 --quick --figures pdf": FIT + SCORES + FIGURE,
    "analyze c.csv -k 5 --quick --method mixed": MIXED,
    "analyze c.csv -k 5 --quick --adjust batch": ADJUSTED,
    "transform a-pca/model.npz a.csv --out s.csv": LOAD + SCORES,
    "transform a-pca/model.npz a.csv --out s.parquet": LOAD + SCORES.replace("csv", "parquet"),
    "export a-pca/model.npz --out m.onnx": None,
    "monitor fit a.csv --out m.npz": FIT + ERRORS,
    "monitor check m.npz a.csv --out check": LOAD + ERRORS,
    "monitor update m.npz b.csv --out n.npz": None,
    "measure photos --out grains.csv": GRAINS,
    "gap a.csv b.csv --quick": TARGET + ANGLES,
    "gap a.csv b.csv --out gap": TARGET + ANGLES,
    "adapt a.csv b.csv --quick --out s.csv": TARGET + CORAL,
    "adapt a.csv b.csv --out s.csv": TARGET + CORAL,
    "cloud plane a.xyz": AXES,
    "cloud box a.xyz": AXES,
    "cloud normals a.xyz --out n.ply": NORMALS,
    "cloud downsample a.xyz --voxel 0.05 --out d.ply": OPEN3D + VOXELS,
    "cloud planes scene.xyz": OPEN3D.replace("a.xyz", "scene.xyz") + PLANE,
    "cloud objects scene.xyz": OPEN3D.replace("a.xyz", "scene.xyz") + PLANE + CLUSTERS,
    "cloud align b.xyz a.xyz": None,
}


def write_inputs(folder, rows):
    import polars as pl

    X = power_law(rows, COLUMNS, decay=0.8, seed=12).round(5)
    for name, values in (("a", X), ("b", 1.25 * X[: max(rows // 10, 100), ::-1])):
        pl.DataFrame(values, orient="row").with_row_index("id").write_csv(f"{folder}/{name}.csv")
    batches = pl.Series("batch", np.random.default_rng(0).choice(list("xyz"), rows))
    pl.read_csv(f"{folder}/a.csv").with_columns(batches).write_csv(f"{folder}/c.csv")
    photos = runpy.run_path(str(Path(__file__).parents[1] / "examples/photos.py"))
    trays = (photos["grains"](photos["tray"](seed)) for seed in range(max(rows // 3000, 1)))
    photos["save"](Path(folder, "photos"), trays)
    x, y = np.random.default_rng(0).uniform(0, [[3], [2]], (2, rows))
    points = np.column_stack([x, y, np.sin(x * x) * y / 4])
    np.savetxt(f"{folder}/a.xyz", points, "%.5f")
    heights = 0.3 * ((x % 1 > 0.5) & (y % 1 > 0.5)) + np.random.default_rng(1).normal(0, 2e-3, rows)
    np.savetxt(f"{folder}/scene.xyz", np.column_stack([x, y, heights]), "%.5f")
    np.savetxt(f"{folder}/b.xyz", points[:, [1, 2, 0]] + 1, "%.5f")


def run(arguments, folder):
    """The best time of a process, and its peak resident megabytes."""
    found = []
    for _ in range(RUNS):
        start, quiet = time.perf_counter(), subprocess.DEVNULL
        child = subprocess.Popen(
            [sys.executable, *arguments], cwd=folder, stdout=quiet, stderr=quiet
        )
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            raise RuntimeError(f"{arguments} failed")
        size = usage.ru_maxrss / 1024 ** (1 + (sys.platform == "darwin"))
        found.append((time.perf_counter() - start, size))
    return min(found)


def cell(command, script, folder):
    seconds, megabytes = run(["-m", "eigenlens", *command.split()], folder)
    text = f"{duration(seconds)}, {megabytes:.0f} MB"
    if script is None:
        return text
    ratio = run(["-c", script], folder)[0] / seconds
    return f"{text}; {ratio:.1f}x" if ratio >= 0.95 else f"{text}; **{ratio:.1f}x**"


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folders = [tempfile.mkdtemp(dir=scratch) for _ in ROWS]
        # A child inherits its parent's peak memory, so the inputs are made in another process.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            list(pool.map(write_inputs, folders, ROWS))
        print_header("Command", *(f"{rows:,} rows" for rows in ROWS))
        for command, script in COMMANDS.items():
            if any(word in command for word in sys.argv[1:] or [""]):
                print_row([f"`{command}`", *(cell(command, script, each) for each in folders)])


if __name__ == "__main__":
    main()
