"""The same matrix in each place where data may live. Each takes the matrix and a folder."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import eigenlens as el


def named(X):
    return pd.DataFrame(X, columns=[f"x{column}" for column in range(X.shape[1])])


def memory_map(X, folder):
    np.save(folder / "map.npy", X)
    return np.load(folder / "map.npy", mmap_mode="r")


def npy(X, folder):
    """By rows if the width is odd, and else by columns."""
    np.save(folder / "data.npy", np.array(X, order="C" if X.shape[1] % 2 else "F"))
    return el.scan_table(folder / "data.npy")


def zarr(X, folder):
    chunks = (len(X) // 3, X.shape[1] // 2 + 1)
    return pytest.importorskip("zarr").create_array(folder / "zarr", data=X, chunks=chunks)


def hdf5(X, folder):
    return pytest.importorskip("h5py").File(folder / "data.h5", "w").create_dataset("X", data=X)


def _h5ad(matrix, folder):
    anndata = pytest.importorskip("anndata")
    anndata.AnnData(matrix).write_h5ad(folder / "data.h5ad")
    return folder / "data.h5ad"


def csv(X, folder):
    named(X.astype(float)).to_csv(folder / "data.csv", index=False)
    return el.scan_table(folder / "data.csv")


def parquet_folder(X, folder):
    (folder / "parts").mkdir()
    cut = len(X) // 8
    named(X[:cut]).to_parquet(folder / "parts" / "part.2.parquet", row_group_size=20)
    named(X[cut:]).to_parquet(folder / "parts" / "part.10.parquet")
    return el.scan_table(folder / "parts")


def dask_array(X, _=None):
    return da.from_array(X, chunks=(len(X) // 3, X.shape[1] // 2 + 1))


def dask_unknown(X, _=None):
    """Rows chosen by a mask, which leaves the first chunk empty."""
    padded = da.from_array(np.vstack([X[:5], X]), chunks=((5, 1, 7, len(X) - 8), -1))
    return padded[da.arange(len(padded), chunks=padded.chunks[0]) >= 5]


def dask_sparse(X, _=None):
    return da.from_array(X, chunks=(len(X) // 3, -1)).map_blocks(sparse.csr_matrix)


def tensor(X, _=None):
    return pytest.importorskip("torch").from_numpy(X)


CONTAINERS = {
    "memory map": memory_map,
    "npy": npy,
    "zarr": zarr,
    "hdf5": hdf5,
    "h5ad": lambda X, folder: el.scan_table(_h5ad(sparse.csr_matrix(X), folder)),
    "backed csc": lambda X, folder: pytest.importorskip("anndata").read_h5ad(
        _h5ad(sparse.csc_matrix(X), folder), backed="r"
    ),
    "csv": csv,
    "parquet": parquet_folder,
    "dask": dask_array,
    "dask unknown": dask_unknown,
    "dask sparse": dask_sparse,
    "dask frame": lambda X, _=None: dd.from_pandas(named(X), npartitions=3),
    "tensor": tensor,
}
