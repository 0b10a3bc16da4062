import io

import pytest

import eigenlens as el


@pytest.fixture
def read():
    """Read a table from its text."""
    return lambda text, **options: el.read_table(io.BytesIO(text.encode()), **options)
