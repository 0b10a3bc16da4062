"""Rows that come in batches, from a ``DataLoader``, a generator or a list.

They are read once, because a second pass could bring other rows or none. Beyond a size they are
kept in an unnamed temporary file, which the engine reads block by block.
"""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from eigenlens.core.devices import device_library, to_host
from eigenlens.core.errors import InputError, InputTypeError
from eigenlens.core.typing import Data
from eigenlens.frames.columns import match_columns
from eigenlens.frames.kinds import as_pandas, frame_kind, frame_names

_HELD_BYTES = 2**28


def is_batches(X: Data, sample_axes: float = 1) -> bool:
    """Whether ``X`` is an iterable of batches. A list is, if its items are more than rows."""
    if isinstance(X, list | tuple):
        first = X[0][0] if X and isinstance(X[0], list | tuple) and X[0] else X[0] if X else None
        return len(getattr(first, "shape", ())) > sample_axes
    whole = hasattr(type(X), "shape") or hasattr(X, "shape") or hasattr(X, "__array__")
    return isinstance(X, Iterable) and not (whole or isinstance(X, str | bytes | Mapping))


def each_batch(batches: Iterable[Any]) -> Iterator[Data]:
    """The rows of each batch. Of a pair such as ``(inputs, labels)`` that is the first."""
    number = 0
    for number, batch in enumerate(batches, 1):
        if isinstance(batch, Mapping):
            raise InputTypeError(
                f"batch {number} is a mapping with the keys {', '.join(map(str, batch))}; pass the "
                "rows alone, as in (batch[key] for batch in loader)"
            )
        if isinstance(batch, list | tuple) and batch and len(getattr(batch[0], "shape", ())) > 1:
            batch = batch[0]
        if not hasattr(batch, "shape"):
            batch = np.asarray(batch)
        if len(batch.shape) < 2:
            raise InputTypeError(
                f"batch {number} has the shape {tuple(batch.shape)}; each needs rows and columns"
            )
        yield batch
    if not number:
        raise InputError("there are no batches; a generator that has been read is empty")


def gathered(batches: Iterable[Any]) -> Data:
    """All the rows, in the kind of container that the first batch is; or as a memory map."""
    pending = each_batch(batches)
    first = next(pending)
    checked = (_like_first(x, first, n) for n, x in enumerate(chain([first], pending), 1))
    if frame_kind(first):
        import pandas as pd

        return pd.concat(map(as_pandas, checked))
    if sparse.issparse(first):
        return sparse.vstack(list(checked), format="csr")
    held, size = [], 0
    for batch in checked:
        # A loader may use one buffer for every batch.
        held.append(batch.detach().clone() if device_library(batch) == "torch" else batch.copy())
        if (size := size + batch.nbytes) > _HELD_BYTES:
            return _spooled(held, checked)
    if device_library(first) == "torch":
        import torch

        return torch.cat([torch.as_tensor(batch) for batch in held])
    return np.concatenate([to_host(batch) for batch in held])


def _like_first(batch: Data, first: Data, number: int) -> Data:
    if frame_kind(first) != frame_kind(batch):
        raise InputTypeError(f"batch {number} is not the kind of table that the first is")
    if (names := frame_names(first)) is not None and (given := frame_names(batch)) is not None:
        return match_columns(batch, given, list(names), f"batch {number}", "of the first batch")
    if batch.shape[1:] != first.shape[1:]:
        raise InputError(
            f"batch {number} has the shape {tuple(batch.shape)} and the first has "
            f"{tuple(first.shape)}; give every batch the same columns"
        )
    return batch


def _spooled(held: list[Data], rest: Iterator[Data]) -> Data:
    first = np.asarray(to_host(held[0]))
    dtype, rows = np.result_type(first.dtype, np.float32), 0
    with tempfile.TemporaryFile() as file:
        for batch in chain((held.pop(0) for _ in range(len(held))), rest):
            file.write(np.ascontiguousarray(to_host(batch), dtype).data)
            rows += len(batch)
        file.flush()
        return np.memmap(file, dtype, "r", shape=(rows, *first.shape[1:]))
