"""Rows drawn at random from a file's blocks: the same each time, and in the file's order."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from eigenlens.frames.table import Table
from eigenlens.io.tables.layout.blocks import ParsedBlock
from eigenlens.sources.containers.stored import Numbered
from eigenlens.sources.sampling import random_positions


def reservoir_sample(blocks: Iterable[Table], count: int) -> Table:
    """The rows with the lowest random keys, which takes one pass and no count of the rows."""
    held: list[Table] = []
    random, keys, bar = np.random.default_rng(0), np.empty(0), 1.0
    for block in blocks:
        draws = random.random(len(block.values))
        if (low := draws < bar).any():
            held.append(block.with_rows(low))
            keys = np.concatenate([keys, draws[low]])
        if len(keys) > 2 * count:
            bar = np.partition(keys, count)[count]
            held, keys = [_joined(held).with_rows(keys < bar)], keys[keys < bar]
    return _joined(held).with_rows(np.argsort(np.argsort(keys)) < count)


def matrix_sample(
    chunks: Any,
    sizes: Sequence[int],
    read: Callable[[Any], ParsedBlock],
    mapper: Callable[..., Iterable[ParsedBlock]],
    count: int,
) -> ParsedBlock:
    """Rows of a matrix are picked before they become a frame, which is slow if it is sparse."""
    edges = np.cumsum([0, *sizes])
    picks = random_positions(int(edges[-1]), count, np.random.default_rng(0))
    cuts = np.searchsorted(picks, edges)

    def take(item: tuple[int, Any]) -> ParsedBlock:
        number, chunk = item
        return read(chunk).take(picks[cuts[number] : cuts[number + 1]] - edges[number])

    parts = list(mapper(take, Numbered(chunks, np.flatnonzero(np.diff(cuts)).tolist())))
    stack = sparse.vstack if sparse.issparse(parts[0].numbers) else np.vstack
    lines = np.concatenate([part.lines for part in parts])
    return ParsedBlock(stack([part.numbers for part in parts]), [], lines)


def _joined(tables: Sequence[Table]) -> Table:
    values = pd.concat([table.values for table in tables])
    return replace(tables[0], values=values, labels=pd.concat([table.labels for table in tables]))
