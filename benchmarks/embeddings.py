"""A million embeddings from Parquet to reduced Parquet, against a script of pyarrow and FAISS.

python benchmarks/embeddings.py FOLDER [--rows N] [-k K] [--only NAME ...]

The vectors are unit-length mixtures of real MiniLM ones, from $EIGENLENS_TEST_DATA/embeddings. Each
contender is a process of its own, timed from its start; the better of two runs counts.
 Recall is that of the 10 nearest neighbours
among all the rows, under whichever of cosine and Euclidean distance suits the contender better.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from harness import duration, print_header, print_row
from pyarrow import parquet

FAISS = """
import sys, faiss, pyarrow as pa, pyarrow.parquet as pq
source, out, k = sys.argv[1], sys.argv[2], int(sys.argv[3])
table = pq.read_table(source)
X = table["embedding"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
pca = faiss.PCAMatrix(X.shape[1], k)
pca.train(X)
vectors = pa.FixedSizeListArray.from_arrays(pca.apply(X).ravel(), k)
pq.write_table(pa.table({"id": table["id"], "embedding": vectors}), out)
"""
LIBRARY = """
import sys, eigenlens as el
from eigenlens.cli.main import main
source, out, k = sys.argv[1], sys.argv[2], int(sys.argv[3])
el.save(el.PCA(k, preprocess="uncentered").fit(el.scan_table(source)), out + ".npz")
sys.exit(main(["transform", out + ".npz", source, "--out", out]))
"""
GROUP_ROWS, QUERIES, NEIGHBOURS, RUNS = 20_000, 200, 10, 2


def write_vectors(path, rows):
    real = np.load(Path(os.environ["EIGENLENS_TEST_DATA"], "embeddings", "minilm_4000.npy"))
    random = np.random.default_rng(0)
    schema = pa.schema({"id": pa.int64(), "embedding": pa.list_(pa.float32(), real.shape[1])})
    with parquet.ParquetWriter(path, schema) as writer:
        for start in range(0, rows, GROUP_ROWS):
            count = min(GROUP_ROWS, rows - start)
            mixed = sum(real[random.integers(len(real), size=count)] * x for x in (1, 0.7, 0.5))
            mixed /= np.linalg.norm(mixed, axis=1, keepdims=True)
            vectors = pa.FixedSizeListArray.from_arrays(mixed.ravel(), real.shape[1])
            writer.write_table(pa.table([np.arange(start, start + count), vectors], schema=schema))


def neighbours(path):
    """Those of the first rows, by cosine and by Euclidean distance."""
    queries, best, start = None, [[], []], 0
    for batch in parquet.ParquetFile(path).iter_batches(GROUP_ROWS, columns=["embedding"]):
        rows = batch[0].flatten().to_numpy().reshape(len(batch), -1)
        queries = rows[:QUERIES].copy() if queries is None else queries
        products, squares = queries @ rows.T, np.vecdot(rows, rows)
        if not start:
            np.fill_diagonal(products, -np.inf)
        for held, scores in zip(
            best, (products / np.sqrt(squares), products - squares / 2), strict=True
        ):
            top = np.argpartition(scores, -NEIGHBOURS)[:, -NEIGHBOURS:]
            held.append(np.array([np.take_along_axis(scores, top, 1), top + start]))
        start += len(rows)
    merged = (np.concatenate(held, axis=2) for held in best)
    return np.array([np.take_along_axis(at, x.argsort()[:, -NEIGHBOURS:], 1) for x, at in merged])


def run(command, output):
    """The seconds and the peak megabytes of a process, which does not pay for an earlier one."""
    output.unlink(missing_ok=True)
    os.sync()
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("-k", type=int, default=128)
    parser.add_argument("--only", nargs="*")
    parser.add_argument("--skip", choices=["runs", "recall"])
    arguments = parser.parse_args()
    folder, k = arguments.folder, arguments.k
    source = folder / f"vectors-{arguments.rows}.parquet"
    if not source.exists():
        write_vectors(source, arguments.rows)
    outputs = {
        "faiss": folder / "faiss.parquet",
        "library": folder / "library.parquet",
        "analyze": folder / "analyzed" / "scores.parquet",
    }
    commands = {
        "faiss": ["-c", FAISS, source, outputs["faiss"], k],
        "library": ["-c", LIBRARY, source, outputs["library"], k],
        "analyze": ["-m", "eigenlens", "analyze", source, "-k", k, "--quick"],
    }
    commands["analyze"] += ["--out", outputs["analyze"].parent]
    names = commands if arguments.only is None else arguments.only
    runs = range(0 if arguments.skip == "runs" else RUNS)
    costs = {x: min((run(commands[x], outputs[x]) for _ in runs), default=(0, 0)) for x in names}
    true = None if arguments.skip == "recall" else neighbours(source)[0]
    print_header("Contender", "Time", "Peak memory", "File", "Recall")
    for name, (seconds, megabytes) in costs.items():
        recall = np.nan
        if true is not None:
            found = neighbours(outputs[name])
            recall = (found[..., None] == true[:, None]).any(axis=-1).mean(axis=(1, 2)).max()
        size = f"{outputs[name].stat().st_size / 1e6:,.0f} MB"
        print_row([name, duration(seconds), f"{megabytes:,.0f} MB", size, f"{recall:.3f}"])


if __name__ == "__main__":
    main()
