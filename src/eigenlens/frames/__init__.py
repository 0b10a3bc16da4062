"""Labelled tables: the roles of columns, matching by name, and joining a sample sheet."""
