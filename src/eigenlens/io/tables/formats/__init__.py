"""A file per table format."""
