"""A file per format. ``files`` chooses among them by suffix."""
