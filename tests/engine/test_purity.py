"""A source never changes, so a solver's result does not depend on what ran before."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from eigenlens.core import memory
from eigenlens.solvers.decompose import SOLVERS, decompose
from eigenlens.sources.learning import open_training
from eigenlens.stats.recipe import Recipe

X = np.random.default_rng(0).gamma(2, size=(300, 40)).astype(np.float32)


def uncounted(values):
    array = da.from_array(values, chunks=(100, -1))
    return array[array[:, 0] >= 0]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, uncounted])
@pytest.mark.parametrize("recipe", ["standardize", "row-sum+log1p+iqr"])
def test_solvers_give_the_same_in_any_order(container, recipe):
    def opened():
        return open_training(container(X), Recipe.parse(recipe))

    shared = opened()
    for solver in (*SOLVERS, *reversed(SOLVERS)):
        expected = decompose(opened(), 3, solver)
        assert_array_equal(decompose(shared, 3, solver).components, expected.components)
    assert shared.recipe.learnt is None


def test_a_source_refuses_assignment():
    source = open_training(X, Recipe())
    with pytest.raises(AttributeError, match="immutable"):
        source.dtype = np.dtype(float)
    assert (source.in_float64().dtype, source.dtype) == (np.float64, np.float32)


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "1000"}),
        ("0::/", {"memory.max": "1000"}),
        ("5:cpu:/x\n4:memory:/docker/1", {"memory/memory.limit_in_bytes": "1000"}),
    ],
)
def test_the_memory_limit_of_any_enclosing_control_group_counts(own, files, tmp_path, monkeypatch):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    assert memory.memory_limit.__wrapped__() == 1000
