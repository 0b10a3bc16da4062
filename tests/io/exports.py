"""Small tables in the layouts that instruments and programs write, all around one matrix."""

import numpy as np

MATRIX = np.random.default_rng(0).uniform(10, 90, (16, 4)).round(2)
COUNTS = np.random.default_rng(1).poisson(np.arange(1, 17)[:, None] ** 2 * 20, (16, 4))
DAYS = [f"2024-01-{day:02}" for day in range(1, 17)]


def rows(start="S{}", matrix=MATRIX, end="", mark=","):
    """A line for each row. ``start`` and ``end`` give a cell for each, or a pattern for it."""

    def cell(cells, row):
        return cells.format(row) if isinstance(cells, str) else str(cells[row])

    lines = ([cell(start, n), *map(str, row), cell(end, n)] for n, row in enumerate(matrix))
    return "".join(mark.join(filter(None, line)) + "\n" for line in lines)
