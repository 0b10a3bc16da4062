"""Small data, sent down the road that large data takes."""

import pytest

from eigenlens.io.tables.formats import columnar, delimited
from eigenlens.sources import learning
from eigenlens.sources.containers import chunked, device, stored


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(stored, "BLOCK_BYTES", 2**17)
    monkeypatch.setattr(stored, "_MOST_ROWS", 150)
    monkeypatch.setattr(stored, "_MAPPED_BLOCKS", 1)
    monkeypatch.setattr(stored, "_SMALL_MAP_BYTES", 0)
    monkeypatch.setattr(chunked, "PANEL_BYTES", 2**18)
    monkeypatch.setattr(learning, "_SORTED_ROWS", 0)
    monkeypatch.setattr(device, "_CPU_TILE_BYTES", 2**16)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2**13)
    monkeypatch.setattr(columnar, "_WHOLE_COLUMN", 0)


@pytest.fixture
def passes(monkeypatch):
    """A function that says how many times a call has a table of so many rows fetched."""
    fetched, part = [], chunked.PartedSource.part

    def counting(self, block, number):
        opened = part(self, block, number)
        fetched.append(opened.shape[0])
        return opened

    def count(call, rows):
        fetched.clear()
        call()
        return sum(fetched) / rows

    monkeypatch.setattr(chunked.PartedSource, "part", counting)
    return count
