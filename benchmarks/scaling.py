"""Streams, files, Dask and GPU arrays, beside their peers.

    python benchmarks/scaling.py [stream] [dask] [files] [gpu] [--gigabytes 0.8] [--folder DIR]

Files are fitted in a fresh process, whose whole peak resident memory is reported. They are read
from the page cache as far as it holds them.
"""

import argparse
import importlib.util
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from harness import _status, duration, measure, power_law, print_header, print_row

import eigenlens as el

ROWS, COLUMNS, K, BATCH = 1_000_000, 100, 10, 10_000
FILE_ROWS = 250_000
GPU_SHAPES = [
    (10_000_000, 100, 10),
    (1_000_000, 1000, 20),
    (100_000, 10_000, 20),
    (2000, 500_000, 20),
]


def reference(X, k=K):
    return np.linalg.eigvalsh(np.cov(X.T))[::-1][:k]


def error(variances, truth):
    return f"{np.abs(np.asarray(variances) / truth - 1).max():.0e}"


def compare(title, truth, contenders):
    ours = None
    for name, call in contenders.items():
        try:
            found = measure(call)
        except RuntimeError as failure:
            print_row([title, name, f"fails: {str(failure)[:60]}", "", "", ""])
            continue
        ours = ours or found.seconds
        cells = duration(found.seconds), f"{found.megabytes:.0f}", error(found.result, truth)
        print_row([title, name, *cells, f"{found.seconds / ours:.1f}x"])


def streams(_):
    from sklearn.decomposition import IncrementalPCA

    def fed(kind, X, size):
        model = kind(K).partial_fit(X[: max(size, K)])
        for start in range(max(size, K), len(X), size):
            model.partial_fit(X[start : start + size])
        return model.explained_variance_

    print_header("stream", "library", "time", "MB", "error", "ratio")
    X = power_law(ROWS, COLUMNS)
    for title, rows, size in (
        ("1,000,000 x 100 by 10,000", X, BATCH),
        ("3,000 x 100 by 1", X[:3000], 1),
    ):
        kinds = {"eigenlens": el.IncrementalPCA, "scikit-learn": IncrementalPCA}
        calls = {name: lambda a=(kind, rows, size): fed(*a) for name, kind in kinds.items()}
        compare(title, reference(rows), calls)
    X[:, 0] = X[:, 1] + X[:, 2]
    compare(
        "the first, rank 99", reference(X), {"eigenlens": lambda: fed(el.IncrementalPCA, X, BATCH)}
    )


def dask_arrays(_):
    import dask.array as da

    print_header("Dask array", "library", "time", "MB", "error", "ratio")
    X = power_law(ROWS, COLUMNS)
    chunked = da.from_array(X, chunks=(ROWS // 10, -1))
    contenders = {"eigenlens": lambda: el.PCA(K).fit(chunked).explained_variance_}
    if importlib.util.find_spec("dask_ml"):
        from dask_ml.decomposition import PCA

        contenders["dask-ml"] = lambda: PCA(K, svd_solver="full").fit(chunked).explained_variance_
    compare("1,000,000 x 100", reference(X), contenders)


def files(arguments):
    print_header("file", "rows", "read", "fit in memory", "scan", "ratio", "peak MB", "error")
    block = power_law(FILE_ROWS, COLUMNS)
    copies = max(round(arguments.gigabytes * 1e9 / block.nbytes), 1)
    for kind in arguments.formats:
        for count in sorted({max(copies // 10, 1), copies}):
            rows = count * FILE_ROWS
            truth = reference(block) * (FILE_ROWS - 1) * count / (rows - 1)
            with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
                path = written(kind, block, count, Path(folder))
                os.sync()  # Or writing back would run beside the timings.
                reading, fitting = afresh(read_and_fit, kind, path)
                seconds, megabytes, variances = afresh(scanned, path)
            ratio = f"{seconds / max(reading, fitting):.2f}"
            times = map(duration, (reading, fitting, seconds))
            print_row(
                [kind, f"{rows:,}", *times, ratio, f"{megabytes:.0f}", error(variances, truth)]
            )


def written(kind, block, count, folder):
    """``count`` copies of the block: the spectrum is known, and the writing is quick."""
    import pyarrow as pa
    from pyarrow import csv, parquet

    table = pa.table(list(block.T), names=[f"x{column}" for column in range(COLUMNS)])
    sink = pa.BufferOutputStream()
    if kind == "parquet":
        parquet.write_table(table, sink)
        body = sink.getvalue()
        for number in range(count):
            (folder / f"part.{number}.parquet").write_bytes(body)
        return folder
    with (folder / f"data.{kind}").open("wb") as file:
        if kind == "npy":
            header = {
                "descr": "<f8",
                "fortran_order": False,
                "shape": (count * len(block), COLUMNS),
            }
            np.lib.format.write_array_header_1_0(file, header)
            file.writelines([block.data] * count)
        else:
            csv.write_csv(table, sink, csv.WriteOptions(include_header=False))
            file.writelines(
                [",".join(table.column_names).encode(), b"\n", *[sink.getvalue()] * count]
            )
    return folder / f"data.{kind}"


def afresh(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def read_and_fit(kind, path):
    """Reading keeps nothing, and so is as quick as it can be. The fit is scaled from 1M rows."""
    from pyarrow import csv, parquet

    el.PCA(K).fit(np.eye(COLUMNS))  # Loads the libraries, which is no part of either time.
    importlib.import_module("pyarrow.dataset")
    start = time.perf_counter()
    if kind == "npy":
        with path.open("rb", buffering=0) as file:
            buffer = bytearray(2**22)
            while file.readinto(buffer):
                pass
        rows = len(np.load(path, mmap_mode="r"))
    elif kind == "parquet":
        rows = sum(len(parquet.read_table(file)) for file in path.iterdir())
    else:
        rows = sum(len(batch) for batch in csv.open_csv(path))
    reading = time.perf_counter() - start
    X = np.tile(power_law(FILE_ROWS // 10, COLUMNS), (10 * min(rows, ROWS) // FILE_ROWS, 1))
    return reading, measure(lambda: el.PCA(K).fit(X), 0.5).seconds * rows / len(X)


def scanned(path):
    model, scan_table = el.PCA(K), el.scan_table
    start = time.perf_counter()
    model.fit(scan_table(path))
    return time.perf_counter() - start, _status("VmHWM"), model.explained_variance_


def gpu(_):
    import torch

    if not torch.cuda.is_available():
        return
    print(f"\n{torch.cuda.get_device_name()}, float32, TF32 allowed")
    print_header("shape", "library", "time", "host MB", "error", "ratio")
    for rows, columns, k in GPU_SHAPES:
        torch.manual_seed(0)
        rank = min(rows, columns, 1000)
        axes = torch.linalg.qr(torch.randn(columns, rank, device="cuda"))[0].T
        X = (
            torch.randn(rows, rank, device="cuda") * torch.arange(1, rank + 1).cuda() ** -0.5
        ) @ axes
        X += torch.rand(columns, device="cuda")
        centred = X.double() - X.double().mean(0)
        square = centred.T @ centred if rows > columns else centred @ centred.T
        truth = torch.linalg.eigvalsh(square).flip(0)[:k].cpu().numpy() / (rows - 1)
        del centred, square

        def variances(singular, k=k, rows=rows):
            return singular[:k].double().cpu().numpy() ** 2 / (rows - 1)

        contenders = {
            "eigenlens": lambda X=X, k=k: el.PCA(k).fit(X).explained_variance_,
            "torch.pca_lowrank": lambda X=X, k=k: variances(torch.pca_lowrank(X, k + 10)[1]),
            "torch.linalg.svd": lambda X=X: variances(
                torch.linalg.svd(X - X.mean(0), full_matrices=False)[1]
            ),
        }
        torch.set_float32_matmul_precision("high")
        compare(f"{rows:,} x {columns:,}, k = {k}", truth, contenders)
        torch.set_float32_matmul_precision("highest")


PARTS = {"stream": streams, "dask": dask_arrays, "files": files, "gpu": gpu}
NEEDS = {"dask": "dask", "gpu": "torch"}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--gigabytes", type=float, default=2.0)
    parser.add_argument("--formats", nargs="+", default=["npy", "parquet"], help="also: csv")
    parser.add_argument("--folder", help="where the files are written, and deleted again")
    given = parser.parse_args()
    for part in given.parts:
        if importlib.util.find_spec(NEEDS.get(part, "numpy")):
            PARTS[part](given)
