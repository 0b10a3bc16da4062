"""``analyze``: from a table to a fitted model and its report."""
